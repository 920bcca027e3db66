"""Removes participants' links, ids and IP addresses from the log."""

import logging
import re

from recommender.faults import describe_error

SECRET_PATTERN = re.compile(
    r"""
    (?<=/s/)[^/\s'"]+ | (?<=/join/)[^/\s'"]+    # a participant's link, and the public one
    | (?<=/unsubscribe/)[^/\s'"]+               # an invited author's unsubscription code
    | (?<=\?)\w+=[^\s'"]*                       # a query, where Prolific puts its ids
    | [0-9a-f]{24,}                             # a token or a Prolific id anywhere else
    | (?<=ip=)\S+                               # gunicorn names the sender of a bad request
    """,
    re.VERBOSE | re.IGNORECASE,
)


class RedactingFormatter(logging.Formatter):
    """Redacts the formatted text, so that tracebacks are covered too."""

    def __init__(self) -> None:
        super().__init__("{asctime} {levelname} {message}", "%Y-%m-%d %H:%M:%S", style="{")

    def format(self, record: logging.LogRecord) -> str:
        error = record.exc_info and record.exc_info[1]
        cause = describe_error(error) if error else None
        if cause or record.name.startswith("django.security"):
            record.exc_info, record.exc_text = None, cause  # Only a bug gets a traceback.
        return SECRET_PATTERN.sub("[secret]", super().format(record))
