"""The real settings, with a throwaway home. TEST_DATABASE=postgres adds a throwaway server."""

import atexit
import os
import tempfile

from tests.postgres import ON_POSTGRES, Postgres

for _name in list(os.environ):
    if _name.startswith(("CITESTUDY_", "EMAIL_", "DATABASE_URL", "SECRET_KEY")):
        del os.environ[_name]
_home = tempfile.TemporaryDirectory(prefix="citestudy-tests-")
atexit.register(_home.cleanup)
os.environ["CITESTUDY_HOME"] = _home.name
if ON_POSTGRES:
    _postgres = Postgres()
    atexit.register(_postgres.remove)
    os.environ["DATABASE_URL"] = _postgres.get_url()

from studysite.settings import *  # noqa: E402, F403
from studysite.settings import DATABASES, HOME  # noqa: E402

os.environ.pop("DATABASE_URL", None)  # Commands that tests run must not inherit it.
if not ON_POSTGRES:
    DATABASES["default"]["TEST"] = {"NAME": HOME / "test.sqlite3"}  # A file, so threads share it.
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
DATABASES["default"]["CONN_MAX_AGE"] = 0  # The threads of live_server end with their requests.
CHECK_PUBLIC_URL = False  # Tests set PUBLIC_URL to hosts that must not be contacted.
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
