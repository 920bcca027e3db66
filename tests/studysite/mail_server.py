"""A real SMTP server on loopback, which can require TLS and a login, or enforce a quota."""

import os
import ssl
from contextlib import contextmanager
from email import message_from_bytes, policy
from unittest.mock import patch

import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from studysite import environment
from tests.postgres import find_free_port

USERNAME, PASSWORD = "lab@example.org", "p@ss/word+%41"


class Mailbox(list):
    """The messages that were accepted. `url` is the plain server's EMAIL_URL."""

    def __init__(self):
        self.port = find_free_port()
        self.url = f"smtp://127.0.0.1:{self.port}"
        self.refusals = {}  # (command, address) -> reply. None closes the connection.
        self.quota = None  # The most messages that are accepted.
        self.needs_login = False

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.needs_login and not session.authenticated:
            return "530 Log in first"
        envelope.rcpt_tos.append(address)
        return self.refusals.get(("RCPT", address), "250 OK")

    async def handle_DATA(self, server, session, envelope):
        if self.quota is not None and len(self) >= self.quota:
            return "550 5.4.5 Daily user sending limit exceeded"
        reply = self.refusals.get(("DATA", *envelope.rcpt_tos), "250 OK")
        if reply is None:
            server.transport.abort()
        elif reply == "250 OK":
            self.append(message_from_bytes(envelope.content, policy=policy.default))
        return reply or ""


def _authenticate(server, session, envelope, mechanism, credentials):
    return AuthResult(success=credentials == (USERNAME.encode(), PASSWORD.encode()), handled=False)


@contextmanager
def run_mail_server(tls=None):
    """`tls` is None, "starttls" or "implicit". The mailbox's `ca_file` is the file to trust."""
    mailbox, authority, options = Mailbox(), trustme.CA(), {}
    if tls:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        mailbox.needs_login = True
        options = {"authenticator": _authenticate} | (
            {"tls_context": context, "require_starttls": True}
            if tls == "starttls"
            else {"ssl_context": context, "auth_require_tls": False}
        )
    server = Controller(mailbox, "127.0.0.1", mailbox.port, server_hostname="localhost", **options)
    with authority.cert_pem.tempfile() as mailbox.ca_file:
        server.start()
        try:
            yield mailbox
        finally:
            server.stop()


def configure_mail(settings, url):
    """Configure `settings` as EMAIL_URL=`url` would."""
    with patch.dict(os.environ, EMAIL_URL=url):
        settings.MAILERS = environment.get_mailers()
