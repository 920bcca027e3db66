"""`serve --domain`. Caddy runs only for "localhost": on loopback, with its internal CA."""

import os
import shutil
import signal
import socket
import subprocess
from urllib.parse import urlsplit

import pytest
import requests

from recommender.errors import InputError
from studysite.server import caddy
from tests.postgres import find_free_port
from tests.sites import wait_until
from tests.studysite.clients import send_request

pytestmark = pytest.mark.any_database

CHECK_ADDRESS = "from survey.public_address import check_public_address; check_public_address()"


def get_caddy_pid(site, server):
    pids = site.list_live_processes(server)
    listing = subprocess.check_output(
        ["ps", "-o", "pid=,comm=", "-p", ",".join(map(str, pids))], text=True
    )
    return next((int(line.split()[0]) for line in listing.splitlines() if "caddy" in line), None)


def is_serving_https(site):
    try:
        return requests.get(
            f"{site.https_url}/health", verify=site.ca_file, proxies={"https": ""}
        ).ok
    except requests.ConnectionError:
        return False


def test_one_option_serves_https_and_other_commands_print_its_links(
    site, participants, caddy_program
):
    server = site.serve_https()
    link = f"{site.https_url}/s/{participants.tokens[0]}"
    with requests.Session() as session:
        session.trust_env, session.verify = False, site.ca_file
        assert session.post(f"{link}/1/", {"relevance": 2, "novelty": 1}).url == f"{link}/2/"
        login = session.get(f"{site.https_url}/admin/login/")
    assert "Secure" in login.headers["Set-Cookie"]
    assert "Strict-Transport-Security" in login.headers
    options = ["--corpus=corpus", "--subject=u00", "--min-posts=10"]
    assert f",{site.https_url}/s/" in site.run("create_study", "second", *options).stdout
    site.run_python(CHECK_ADDRESS)
    assert participants.tokens[0] not in site.log

    os.kill(get_caddy_pid(site, server), signal.SIGKILL)
    wait_until(lambda: is_serving_https(site))

    server.kill()
    server.wait()
    wait_until(lambda: not site.list_live_processes(server))
    site.serve()
    assert send_request(site, "/admin/login/").status == 200
    assert site.run_python("print(repr(settings.PUBLIC_URL))") == "''"


@pytest.mark.parametrize(
    ("domain", "origin"),
    [
        ("Study.Example.org", "https://study.example.org"),
        ("https://müller.example/", "https://xn--mller-kva.example"),
        ("localhost:8443", "https://localhost:8443"),
    ],
)
def test_a_domain_is_normalized(domain, origin):
    assert caddy.parse_domain(domain) == origin


@pytest.mark.parametrize(
    "domain",
    [
        "",
        "study",
        "a b.example",
        "a.example/x",
        "http://a.example",
        "*.a.example",
        "192.0.2.1",
        "a.example:0",
    ],
)
def test_an_invalid_domain_is_refused(domain):
    with pytest.raises(InputError, match="--domain must be a host name"):
        caddy.parse_domain(domain)


def test_a_domain_that_contradicts_the_environment_is_refused(site):
    site.env["CITESTUDY_URL"] = "https://other.localhost"
    result = site.run("serve", "--domain=localhost:1", "--bind", site.bind, check=False)
    assert "but CITESTUDY_URL is https://other.localhost" in result.stderr


@pytest.fixture
def fake_caddy(tmp_path, monkeypatch):
    """A `caddy` that fails as the real one does without the privilege to bind a low port."""
    program = tmp_path / "caddy"
    program.write_text(
        "#!/bin/sh\necho 'Error: listen tcp :443: bind: permission denied' >&2\nexit 1"
    )
    program.chmod(0o755)
    monkeypatch.setattr(shutil, "which", lambda name: str(program))


def test_a_missing_caddy_is_named(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    with pytest.raises(InputError, match="needs Caddy on the PATH"):
        caddy.start_caddy("https://localhost:1", "127.0.0.1:1")


def test_a_missing_dns_record_is_named(fake_caddy, monkeypatch):
    def fail_lookup(*args):
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", fail_lookup)
    with pytest.raises(InputError, match=r"study\.example\.org does not resolve"):
        caddy.start_caddy("https://study.example.org", "127.0.0.1:1")


def test_a_port_in_use_is_named(fake_caddy):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        with pytest.raises(InputError, match=f"Another program listens on port {port}"):
            caddy.start_caddy(f"https://localhost:{port}", "127.0.0.1:1")


def test_a_missing_privilege_is_named_with_its_remedy(fake_caddy):
    with pytest.raises(InputError, match=r"permission denied.*setcap"):
        caddy.start_caddy(f"https://localhost:{find_free_port()}", "127.0.0.1:1")


def test_a_public_name_uses_all_interfaces_and_the_default_certificate_authority():
    config = caddy.build_config(urlsplit("https://study.example.org"), "127.0.0.1:8000")
    assert config["apps"]["http"]["servers"]["citestudy"]["listen"] == [":443"]
    assert list(config["apps"]) == ["http"]
