import logging
import shutil
import subprocess

import pytest
from axes.models import AccessAttempt, AccessLog
from django.contrib.auth.models import User
from django.core.exceptions import ImproperlyConfigured
from django.core.mail import mailers
from django.core.management import call_command

from studysite import environment
from studysite.logs import RedactingFormatter
from tests.conftest import skip_missing_tool
from tests.studysite.clients import send_request


@pytest.mark.django_db
def test_no_migration_is_pending():
    call_command("makemigrations", check=True, dry_run=True)


@pytest.mark.parametrize(
    ("url", "origin"),
    [
        (" https://Study.Example.org:443/ ", "https://study.example.org"),
        ("http://study.example.org:8080", "http://study.example.org:8080"),
        ("https://müller.example", "https://xn--mller-kva.example"),
        ("http://[::1]:8000", "http://[::1]:8000"),
    ],
)
def test_the_public_address_is_normalized_as_browsers_send_it(monkeypatch, url, origin):
    monkeypatch.setenv("CITESTUDY_URL", url)
    assert environment.get_public_url() == origin


@pytest.mark.parametrize(
    "url", ["ftp://example.org", "https://", "https://example.org/study", "https://example.org:x"]
)
def test_a_public_address_that_cannot_work_is_refused(monkeypatch, url):
    monkeypatch.setenv("CITESTUDY_URL", url)
    with pytest.raises(ImproperlyConfigured, match="CITESTUDY_URL must be like"):
        environment.get_public_url()


@pytest.mark.parametrize(("scheme", "port"), [("smtp", 25), ("smtp+tls", 587), ("smtp+ssl", 465)])
def test_a_mail_server_has_its_default_port(monkeypatch, settings, scheme, port):
    monkeypatch.setenv("EMAIL_URL", f"{scheme}://lab%40example.org:a%2Fb@127.0.0.1")
    settings.MAILERS = environment.get_mailers()
    assert mailers.default.port == port
    assert mailers.default.username == "lab@example.org"
    assert mailers.default.password == "a/b"


@pytest.mark.any_database
def test_mail_goes_through_the_given_server_from_the_given_sender(new_site, smtp):
    site = new_site(EMAIL_URL=smtp.url, EMAIL_FROM="The Lab <lab@example.org>")
    site.run("sendtestemail", "reader@example.org")
    assert [mail["From"] for mail in smtp] == ["The Lab <lab@example.org>"]


@pytest.mark.any_database
def test_a_translation_in_the_home_is_used(site):
    if not shutil.which("msgfmt"):
        skip_missing_tool("gettext", "`apt install gettext`")
    site.env["CITESTUDY_LANGUAGE"] = "de"
    directory = site.home / "locale" / "de" / "LC_MESSAGES"
    directory.mkdir(parents=True)
    catalog = 'msgid "There is no such page"\nmsgstr "Diese Seite gibt es nicht"\n'
    subprocess.run(
        ["msgfmt", "-o", directory / "django.mo", "-"], input=catalog.encode(), check=True
    )
    site.serve()
    page = send_request(site, "/nowhere").text
    assert '<html lang="de">' in page
    assert "Diese Seite gibt es nicht" in page


@pytest.mark.django_db
@pytest.mark.parametrize("path", ["/admin/login/", "/s/unknown/", "/nowhere"])
def test_pages_allow_nothing_inline_or_foreign_and_tell_no_other_site_their_address(client, path):
    headers = client.get(path).headers
    sources = {
        word for rule in headers["Content-Security-Policy"].split("; ") for word in rule.split()[1:]
    }
    assert sources == {"'self'", "'none'", "data:"}
    assert "default-src 'self'" in headers["Content-Security-Policy"]
    assert headers["Referrer-Policy"] == "same-origin"


def test_five_wrong_passwords_lock_that_account_alone_and_store_no_address(client, admin_user):
    def log_in(username, password):
        form = {"username": username, "password": password}
        return client.post("/admin/login/", form, REMOTE_ADDR="192.0.2.7")

    User.objects.create_user("other", password="right", is_staff=True)
    assert [log_in("admin", "wrong").status_code for _ in range(5)] == [200] * 4 + [429]
    assert "ten minutes" in log_in("admin", "password").text
    assert log_in("other", "right").status_code == 302
    assert "192.0.2.7" not in str([*AccessAttempt.objects.values(), *AccessLog.objects.values()])


def test_a_researcher_is_added_with_a_name_and_a_password(admin_client, client):
    password = "a long enough phrase"
    form = {"username": "colleague", "password1": password, "password2": password}
    admin_client.post("/admin/auth/user/add/", form)
    client.post("/admin/login/", {"username": "colleague", "password": password})
    assert client.get("/admin/").status_code == 200
    assert client.get("/admin/auth/user/").status_code == 403


def test_an_account_cannot_be_deleted_or_lock_itself_out(admin_client, admin_user):
    url = f"/admin/auth/user/{admin_user.pk}"
    assert admin_client.post(f"{url}/delete/", {"post": "yes"}).status_code == 403
    assert admin_client.post(f"{url}/change/", {"username": "renamed"}).status_code == 302
    assert User.objects.filter(username="renamed", is_active=True, is_superuser=True).exists()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Not Found: /s/cut-sh/3/", "Not Found: /s/[secret]/3/"),
        ("Not Found: /unsubscribe/abc/", "Not Found: /unsubscribe/[secret]/"),
        ("GET /join/abc/?PROLIFIC_PID=x&y=z", "GET /join/[secret]/?[secret]"),
        ("Key (key)=(5f3c9a1be2d47c0012ab34cd) exists", "Key (key)=([secret]) exists"),
        ("Invalid request from ip=192.0.2.7: no", "Invalid request from ip=[secret] no"),
    ],
)
def test_secrets_are_redacted_from_messages_and_tracebacks(text, expected):
    record = logging.makeLogRecord(
        {"name": "django", "msg": text, "exc_info": (KeyError, KeyError(text), None)}
    )
    assert RedactingFormatter().format(record).count(expected) == 2
