"""Caddy as the HTTPS proxy of `serve --domain`. It obtains and renews the certificate."""

import errno
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any
from urllib.parse import SplitResult, urlsplit

from django.conf import settings

from recommender.errors import InputError
from studysite.environment import normalize_origin
from studysite.server.master import ChildProcess

HOST_NAME = re.compile(r"localhost|([a-z0-9-]+\.)+[a-z][a-z0-9-]+")
START_TIMEOUT_SECONDS = 30
# Caddy has no option to exit with its parent, and would keep the port after a SIGKILL of `serve`.
EXIT_WITH_PARENT = """
(while kill -0 $PPID; do kill -0 $$ || exit; sleep 1; done; kill $$) >/dev/null 2>&1 &
exec "$@"
"""


def parse_domain(domain: str) -> str:
    """Return the https origin of `domain`, which is NAME or NAME:PORT."""
    with suppress(ValueError):
        origin = normalize_origin(f"https://{domain.removeprefix('https://')}")
        if HOST_NAME.fullmatch(urlsplit(origin).hostname or ""):
            return origin
    raise InputError(f"--domain must be a host name like study.example.org, not {domain}")


def start_caddy(origin: str, upstream: str) -> ChildProcess:
    """Proxy `origin` to the HOST:PORT `upstream`. Raise InputError if something is missing."""
    url = urlsplit(origin)
    if not (program := shutil.which("caddy")):
        raise InputError(
            "--domain needs Caddy on the PATH: `apt install caddy`, or `brew install caddy`."
        )
    _check_address(url)
    directory = settings.HOME / "caddy"
    directory.mkdir(mode=0o700, exist_ok=True)
    config_path, log_path = directory / "config.json", directory / "start.log"
    config_path.write_text(json.dumps(build_config(url, upstream)))

    def start_process() -> subprocess.Popen[bytes]:
        with log_path.open("wb") as log:
            return subprocess.Popen(
                ["sh", "-c", EXIT_WITH_PARENT, "sh", program, "run", "--config", config_path],
                stdin=subprocess.DEVNULL,
                stdout=sys.stderr,
                stderr=log,
                env=os.environ
                | dict.fromkeys(["XDG_DATA_HOME", "XDG_CONFIG_HOME"], str(settings.HOME)),
            )

    caddy = ChildProcess(start_process)
    if not _wait_until_listening(caddy.process, url.port or 443):
        caddy.process.kill()
        cause = log_path.read_text().strip().rpartition("\n")[2].removeprefix("Error: ")
        if "permission denied" in cause:
            cause += f". Allow it with `sudo setcap cap_net_bind_service=+ep {program}`"
        raise InputError(f"Caddy did not start: {cause}.")
    return caddy


def build_config(url: SplitResult, upstream: str) -> dict[str, Any]:
    """Return Caddy's JSON configuration. A local name stays on loopback, with Caddy's own CA."""
    is_local = _is_local(url)
    proxy = {
        "handler": "reverse_proxy",
        "upstreams": [{"dial": upstream}],
        # Shorter than CLIENT_TIMEOUT_SECONDS, so that Caddy always closes a connection first.
        "transport": {"protocol": "http", "keep_alive": {"idle_timeout": "30s"}},
    }
    server = {
        "listen": [f"{'127.0.0.1' if is_local else ''}:{url.port or 443}"],
        "routes": [{"match": [{"host": [url.hostname]}], "handle": [proxy]}],
        "automatic_https": {"disable_redirects": is_local},
    }
    apps: dict[str, Any] = {"http": {"servers": {"citestudy": server}, "grace_period": "15s"}}
    if is_local:
        apps["tls"] = {"automation": {"policies": [{"issuers": [{"module": "internal"}]}]}}
        apps["pki"] = {"certificate_authorities": {"local": {"install_trust": False}}}
    # Only certificate errors: the other loggers record participants' links and IP addresses.
    log = {"include": ["tls.obtain", "tls.renew"], "level": "ERROR", "writer": {"output": "stdout"}}
    return {"admin": {"disabled": True}, "logging": {"logs": {"default": log}}, "apps": apps}


def _is_local(url: SplitResult) -> bool:
    return f".{url.hostname}".endswith(".localhost")


def _check_address(url: SplitResult) -> None:
    """Raise InputError if the name has no DNS record, or another program has Caddy's ports."""
    host, ports = "127.0.0.1", [url.port or 443]
    if not _is_local(url):
        host, ports = "", [*ports, 80]
        try:
            socket.getaddrinfo(url.hostname, None)
        except socket.gaierror:
            raise InputError(
                f"{url.hostname} does not resolve. Add a DNS record with this machine's public IP "
                "address, and open ports 80 and 443 in the firewall."
            ) from None
    for port in ports:
        try:
            socket.create_server((host, port)).close()
        except OSError as error:  # Caddy may have a privilege for low ports that we lack.
            if error.errno == errno.EADDRINUSE:
                raise InputError(
                    f"Another program listens on port {port}. If it is Caddy's own service, stop "
                    "it with `sudo systemctl disable --now caddy`. To keep it as the proxy, set "
                    "CITESTUDY_URL instead of --domain."
                ) from None


def _wait_until_listening(process: subprocess.Popen[bytes], port: int) -> bool:
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.2)
            return False
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
            return True
    return False
