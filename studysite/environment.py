"""Read and validate the environment variables. A bad value raises ImproperlyConfigured."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from django.conf.global_settings import LANGUAGES
from django.core.exceptions import ImproperlyConfigured
from django.core.management.utils import get_random_secret_key
from environ import Env
from platformdirs import user_data_dir

from recommender.locks import acquire_file_lock

DEFAULT_URL = "http://127.0.0.1:8000"


def get_variable(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


def create_home() -> Path:
    path = Path(get_variable("CITESTUDY_HOME", user_data_dir("citestudy"))).expanduser().resolve()
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(
            f"CITESTUDY_HOME must name a writable directory ({path}: {error.strerror})."
        ) from error
    return path


def load_secret_key(home: Path) -> str:
    if key := get_variable("SECRET_KEY"):
        return key
    path = home / "secret_key"
    with acquire_file_lock(home / "locks" / "secret-key"):
        path.touch(mode=0o600)
        if not path.read_text():
            path.write_text(get_random_secret_key())
        return path.read_text().strip()


def get_public_url() -> str:
    """Return CITESTUDY_URL in normalized form, or "" if it is not set."""
    if not (text := get_variable("CITESTUDY_URL")):
        return ""
    try:
        return normalize_origin(text)
    except ValueError:
        raise ImproperlyConfigured(
            f"CITESTUDY_URL must be like https://study.example.org, with no path; it is {text}"
        ) from None


def normalize_origin(text: str) -> str:
    """Return the URL `text` as browsers send it in the Origin header, or raise ValueError."""
    url = urlsplit(text.rstrip("/").lower())
    default_port = {"http": 80, "https": 443}.get(url.scheme)
    if not (default_port and url.hostname) or url.username or url.path or url.query or url.fragment:
        raise ValueError(text)
    if url.port == 0:
        raise ValueError(text)
    host = url.netloc.removesuffix(f":{default_port}")
    return f"{url.scheme}://{host.encode('idna').decode()}"


def read_last_url(home: Path) -> str:
    """Return the URL that `serve` last served, so that other commands print working links."""
    path = home / "address"
    return (path.read_text() if path.exists() else "") or DEFAULT_URL


def get_web_process_count() -> int:
    """Default to one per core, from 2 to 4. More would only queue for SQLite's single writer."""
    default = min(max(os.process_cpu_count() or 0, 2), 4)
    return get_positive_int("WEB_CONCURRENCY", "processes", default)


def get_list(name: str) -> list[str]:
    return [item.strip() for item in get_variable(name).split(",") if item.strip()]


def get_positive_int(name: str, unit: str, default: int) -> int:
    text = get_variable(name, str(default))
    if not text.isdecimal() or int(text) < 1:
        raise ImproperlyConfigured(f"{name} must be a number of {unit}, not {text}")
    return int(text)


def get_database_config(home: Path) -> dict[str, Any]:
    persistent = {"CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}
    if not get_variable("DATABASE_URL"):
        return persistent | {
            "ENGINE": "studysite.db.sqlite",
            "NAME": home / "citestudy.sqlite3",
            "OPTIONS": {
                "transaction_mode": "IMMEDIATE",
                "timeout": 30,
                "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;"
                "PRAGMA fullfsync=ON; PRAGMA secure_delete=ON",
            },
        }
    _require_url("DATABASE_URL", {"postgres", "postgresql"}, "postgres://USER:PASSWORD@HOST/NAME")
    if not find_spec("psycopg"):
        raise ImproperlyConfigured("DATABASE_URL needs the driver: pip install 'psycopg[binary]'")
    config = Env.db_url_config(get_variable("DATABASE_URL"))
    # An unreachable server must not block requests indefinitely.
    options = {"connect_timeout": 5, "keepalives_idle": 30, "tcp_user_timeout": 30_000}
    return persistent | config | {"OPTIONS": options | config.get("OPTIONS", {})}


def get_mailers() -> dict[str, Any]:
    """Return Django's MAILERS setting, which is empty without EMAIL_URL."""
    if not get_variable("EMAIL_URL"):
        return {}
    schemes = {"smtp", "smtps", "smtp+tls", "smtp+ssl", "consolemail"}
    _require_url("EMAIL_URL", schemes, "smtp+tls://USER:PASSWORD@HOST:587")
    url = urlsplit(get_variable("EMAIL_URL"))
    if url.scheme == "consolemail":
        return {"default": {"BACKEND": "django.core.mail.backends.console.EmailBackend"}}
    # Port 465 uses implicit TLS, while ports 25 and 587 use STARTTLS.
    use_ssl = {
        "smtp+ssl": True,
        "smtps": url.port not in {25, 587},
        "smtp+tls": url.port == 465,
    }.get(url.scheme, False)
    options = {
        "host": url.hostname or "localhost",
        "port": url.port,
        "username": unquote(url.username or ""),
        "password": unquote(url.password or ""),
        "use_ssl": use_ssl,
        "use_tls": url.scheme != "smtp" and not use_ssl,
        "timeout": 30,
    }
    return {
        "default": {"BACKEND": "django.core.mail.backends.smtp.EmailBackend", "OPTIONS": options}
    }


def get_sender(host: str) -> str:
    """Default to the mail account, because mail servers rarely accept another sender."""
    account = unquote(urlsplit(get_variable("EMAIL_URL")).username or "")
    text = get_variable("EMAIL_FROM", account if "@" in account else f"citestudy@{host}")
    if "@" not in text or "\n" in text:
        raise ImproperlyConfigured(f"EMAIL_FROM must be like Lab <lab@example.org>, not {text!r}")
    return text


def get_language() -> str:
    code = get_variable("CITESTUDY_LANGUAGE", "en").lower().replace("_", "-")
    if code.partition("-")[0] not in {known.partition("-")[0] for known, _ in LANGUAGES}:
        raise ImproperlyConfigured(
            f"CITESTUDY_LANGUAGE must be a code like de or pt-br, not {code}"
        )
    return code


def _require_url(name: str, schemes: set[str], example: str) -> None:
    """Validate the variable `name`. The error omits its value, which may hold a password."""
    try:
        url = urlsplit(get_variable(name))
        if url.scheme not in schemes or url.port == 0 or url.fragment:
            raise ValueError(name)
    except ValueError:
        raise ImproperlyConfigured(
            f"{name} must be like {example}, with any of # / ? @ in the password percent-encoded."
        ) from None
