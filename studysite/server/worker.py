"""gunicorn's ASGI worker, with the client timeouts that it lacks."""

import resource
import time
from collections.abc import Awaitable, Callable
from typing import Any

from gunicorn.asgi.protocol import ASGIProtocol
from gunicorn.workers import gasgi

CLIENT_TIMEOUT_SECONDS = 45
"""For a connection's first request head, and for each read or write of a body."""
KEEP_ALIVE_SECONDS = 130
"""Longer than Caddy's two minutes: if the proxy does not close first, it returns a 502."""


class TimeoutProtocol(ASGIProtocol):
    def __init__(self, worker: WebWorker) -> None:
        super().__init__(worker)
        self.django, self.app = self.app, self.handle_request  # type: ignore[has-type]
        self.is_idle = True

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.worker.evict_oldest_connection()
        self.set_deadline(CLIENT_TIMEOUT_SECONDS)

    def connection_lost(self, error: Exception | None) -> None:
        self.worker.deadlines.pop(self, None)
        super().connection_lost(error)

    async def handle_request(self, scope: Any, receive: Any, send: Any) -> None:
        self.is_idle = False
        self.worker.deadlines.pop(self, None)
        try:
            await self.django(scope, self.wrap_with_timeout(receive), self.wrap_with_timeout(send))
        finally:
            self.is_idle = True
            self.set_deadline(KEEP_ALIVE_SECONDS)

    def wrap_with_timeout(
        self, call: Callable[..., Awaitable[Any]]
    ) -> Callable[..., Awaitable[Any]]:
        async def call_with_timeout(*args: Any) -> Any:
            self.set_deadline(CLIENT_TIMEOUT_SECONDS)
            try:
                return await call(*args)
            finally:
                self.worker.deadlines.pop(self, None)

        return call_with_timeout

    def set_deadline(self, seconds: float) -> None:
        if not self.transport.is_closing():
            self.worker.deadlines[self] = time.monotonic() + seconds

    def abort(self) -> None:
        del self.worker.deadlines[self]
        self.transport.abort()


class WebWorker(gasgi.ASGIWorker):
    def init_process(self) -> None:
        gasgi.ASGIProtocol = TimeoutProtocol  # gunicorn has no setting for this.
        # The connections that are waiting for their client, longest wait first.
        self.deadlines: dict[TimeoutProtocol, float] = {}
        self.max_connections = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2
        super().init_process()

    def notify(self) -> None:
        """Abort expired connections. gunicorn calls this once a second."""
        super().notify()
        now = time.monotonic()
        for connection, deadline in list(self.deadlines.items()):
            if deadline < now:
                connection.abort()

    def evict_oldest_connection(self) -> None:
        if len(self.deadlines) >= self.max_connections:
            next(iter(self.deadlines)).abort()

    async def _shutdown(self) -> None:
        """Close idle connections at once. gunicorn would wait for them as for active requests."""
        for connection in self.deadlines:
            if connection.is_idle:
                connection.transport.close()
        await super()._shutdown()
