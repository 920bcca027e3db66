"""One-line descriptions of failures that are not bugs, for a terminal, a log or a job page."""

from django.core.exceptions import ImproperlyConfigured
from django.db import DatabaseError, InterfaceError, OperationalError

from recommender.errors import InputError


def describe_error(error: BaseException) -> str | None:
    """Return one line that names the cause of `error`, or None if it is a bug."""
    if isinstance(error, InputError | ImproperlyConfigured):
        return str(error)
    # SQLite reports a damaged file as a bare DatabaseError, whose other subclasses are bugs.
    if isinstance(error, OperationalError | InterfaceError) or type(error) is DatabaseError:
        return "The database cannot be used: " + str(error).partition("\n")[0]
    if isinstance(error, OSError):
        cause = error.strerror or str(error)
        return f"{error.filename}: {cause}" if error.filename else cause
    if isinstance(error, MemoryError):
        return "The machine ran out of memory."
    return None
