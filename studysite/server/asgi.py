"""The ASGI application, which runs Django's WSGI handler for gunicorn's event loop.

The loop does all network I/O, so a slow or idle connection holds no thread. Django
gets whole requests, in order of arrival, on a few threads that keep their database connections.
(Django's own ASGI handler opens a thread and a connection for each request.)
"""

import asyncio
from collections.abc import Awaitable, Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from django.core.wsgi import get_wsgi_application
from django.db import connections
from django.urls import Resolver404, resolve

from studysite.middleware import get_upload_limit
from survey.urls import fast_patterns

type Message = dict[str, Any]
type Receive = Callable[[], Awaitable[Message]]
type Send = Callable[[Message], Awaitable[None]]

FAST_VIEWS = {pattern.callback for pattern in fast_patterns}
RESPONSES_PER_RECONNECT = 20
"""One process accepts a whole burst of connections. Closing some rebalances the load."""
BLOCK_SIZE = 2**18


class ThreadedDjangoApplication:
    def __init__(self) -> None:
        self.django = get_wsgi_application()
        # Ratings never queue behind an export. They are quickest on one thread, as a second would
        # take the GIL from the one that holds the database's write lock.
        self.fast_executor = ThreadPoolExecutor(1)
        self.default_executor = ThreadPoolExecutor(4)
        self.response_counter = count(1)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        with SpooledTemporaryFile(2**20) as body:
            size = await _read_body(scope, receive, body)
            if size is None:
                return
            executor = self.fast_executor if _is_fast(scope["path"]) else self.default_executor
            environ = _build_environ(scope, body, size)
            head, content = await asyncio.wrap_future(executor.submit(self._call_django, environ))
        if next(self.response_counter) % RESPONSES_PER_RECONNECT == 0:
            head["headers"].append((b"connection", b"close"))
        await send(head)
        if isinstance(content, bytes):
            await send({"type": "http.response.body", "body": content})
        else:
            await _stream_response(content, send)

    def _call_django(self, environ: dict[str, Any]) -> tuple[Message, Any]:
        """Return the response's head with its body or, if that is large, the response to stream."""
        head: Message = {"type": "http.response.start"}

        def start_response(status: str, headers: list[tuple[str, str]], *rest: Any) -> Any:
            head["status"] = int(status[:3])
            head["headers"] = [(k.encode(), v.strip().encode("latin-1")) for k, v in headers]

        response: Any = self.django(environ, start_response)
        if environ["REQUEST_METHOD"] == "HEAD":
            response.close()
            return head, b""
        if int(response.get("Content-Length", BLOCK_SIZE)) >= BLOCK_SIZE:
            return head, response
        with closing(response):
            return head, b"".join(response)


def _is_fast(path: str) -> bool:
    try:
        return resolve(path).func in FAST_VIEWS
    except Resolver404:
        return False


async def _stream_response(response: Any, send: Send) -> None:
    """Stream on a dedicated thread, which keeps the response's cursor and blocks no page."""
    thread, blocks = ThreadPoolExecutor(1), _iter_blocks(response)
    try:
        while block := await asyncio.wrap_future(thread.submit(next, blocks, b"")):
            await send({"type": "http.response.body", "body": block, "more_body": True})
        await send({"type": "http.response.body"})
    finally:  # Also when gunicorn cancels this, because the client disconnected.
        for cleanup in blocks.close, response.close, connections.close_all:
            thread.submit(cleanup)
        thread.shutdown(wait=False)


def _iter_blocks(chunks: Iterable[bytes]) -> Generator[bytes]:
    """Regroup `chunks` into blocks of BLOCK_SIZE bytes, and a final shorter one."""
    buffer = bytearray()
    for chunk in chunks:
        buffer += chunk
        while len(buffer) >= BLOCK_SIZE:
            yield bytes(buffer[:BLOCK_SIZE])
            del buffer[:BLOCK_SIZE]
    yield bytes(buffer)


def _build_environ(scope: Message, body: IO[bytes], size: int) -> dict[str, Any]:
    """Return the WSGI environ (PEP 3333) of the request."""
    environ: dict[str, Any] = {}
    for name, value in scope["headers"]:
        if b"_" not in name:  # It could be mistaken for a header that the proxy sets.
            key = "HTTP_" + name.decode("latin-1").upper().replace("-", "_")
            text = value.decode("latin-1")
            environ[key] = f"{environ[key]},{text}" if key in environ else text
    body.seek(0)
    return environ | {
        "REQUEST_METHOD": scope["method"],
        "PATH_INFO": scope["path"].encode().decode("latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "CONTENT_TYPE": environ.get("HTTP_CONTENT_TYPE", ""),
        "CONTENT_LENGTH": str(size),
        "SERVER_NAME": scope["server"][0],
        "SERVER_PORT": str(scope["server"][1]),
        "wsgi.url_scheme": "http",
        "wsgi.input": body,
    }


async def _read_body(scope: Message, receive: Receive, body: IO[bytes]) -> int | None:
    """Return the body's size, or None on disconnect. A body past the limit is not read."""
    limit = get_upload_limit(scope["path"])
    size = int(dict(scope["headers"]).get(b"content-length", 0))
    has_more = True
    while has_more and size <= limit:
        message = await receive()
        if message["type"] != "http.request":
            return None
        body.write(message.get("body", b""))
        size, has_more = max(size, body.tell()), message.get("more_body", False)
    return size
