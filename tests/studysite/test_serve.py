import signal
import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest

from tests.sites import wait_until
from tests.studysite.clients import send_request

pytestmark = pytest.mark.any_database

PROLIFIC_ID = "5f3c9a1be2d47c0012ab34cd"
SERVE_WITH_LIMITS_CODE = """
import resource
from django.core.management import call_command
from studysite.server import worker
worker.CLIENT_TIMEOUT_SECONDS = {timeout}
resource.setrlimit(resource.RLIMIT_NOFILE, ({files}, {files}))
call_command("serve", bind="{bind}")
"""
ENDLESS_VIEW_CODE = """
from django.http import StreamingHttpResponse
from django.urls import path
from studysite.urls import urlpatterns
def generate_rows():
    try:
        while True:
            yield b"row" * 999
    finally:
        print("It has ended.", flush=True)
urlpatterns.append(path("endless", lambda request: StreamingHttpResponse(generate_rows())))
"""


def open_socket(site, data=b""):
    host, port = site.bind.split(":")
    connection = socket.create_connection((host, int(port)), timeout=30)
    connection.sendall(data)
    return connection


def build_answer_request(token):
    head = (
        f"POST /s/{token}/1/ HTTP/1.1\r\nHost: localhost\r\nContent-Length: 21\r\n"
        "Content-Type: application/x-www-form-urlencoded\r\nExpect: 100-continue\r\n\r\n"
    )
    return head.encode(), b"relevance=2&novelty=1"


def is_listening(site):
    try:
        open_socket(site).close()
    except ConnectionError:
        return False
    return True


def test_idle_and_slow_connections_block_no_answer(site, participants):
    site.serve()
    head, body = build_answer_request(participants.tokens[0])
    never_read = b"GET /static/survey.css HTTP/1.0\r\nHost: localhost\r\n\r\n"
    with ExitStack() as stack:
        for data in [b"", head[:30], head + body[:5], never_read] * 40:
            stack.enter_context(open_socket(site, data))
        assert {participants.post_answer(token) for token in participants.tokens[1:]} == {302}
    assert site.run_python("print(Judgment.objects.exclude(relevance=None).count())") == "49"
    assert "Traceback" not in site.log


def test_silent_and_half_sent_connections_are_closed_but_one_that_a_proxy_keeps_is_not(site):
    site.start(
        "shell", "-c", SERVE_WITH_LIMITS_CODE.format(timeout=5.5, files=1024, bind=site.bind)
    )
    wait_until(site.is_healthy)
    head, body = build_answer_request("token")
    with closing(HTTPConnection(site.bind)) as kept, ExitStack() as stack:
        kept.request("GET", "/health")
        kept.getresponse().read()
        partial_requests = [b"", head[:30], head.replace(b"Expect", b"Ignore") + body[:5]]
        for connection in [
            stack.enter_context(open_socket(site, data)) for data in partial_requests
        ]:
            assert connection.recv(100) == b""
        kept.request("GET", "/health")
        assert kept.getresponse().status == 200
    assert "Traceback" not in site.log


def test_more_silent_connections_than_there_are_file_descriptors_block_no_request(site):
    site.start("shell", "-c", SERVE_WITH_LIMITS_CODE.format(timeout=600, files=256, bind=site.bind))
    wait_until(site.is_healthy)
    with ExitStack() as stack:
        for _ in range(700):
            stack.enter_context(open_socket(site))
        assert site.is_healthy()


def test_a_download_starts_before_it_is_complete_and_stops_on_disconnect(site):
    site.start(
        "shell",
        "-c",
        ENDLESS_VIEW_CODE + SERVE_WITH_LIMITS_CODE.format(timeout=600, files=1024, bind=site.bind),
    )
    wait_until(site.is_healthy)
    with ExitStack() as stack:
        for _ in range(10):  # More than there are threads for pages.
            request = b"GET /endless HTTP/1.1\r\nHost: localhost\r\n\r\n"
            assert stack.enter_context(open_socket(site, request)).recv(12) == b"HTTP/1.1 200"
        assert site.is_healthy()
    wait_until(lambda: site.log.count("It has ended.") == 10)


def test_an_active_request_is_finished_before_the_server_stops(site, participants):
    site.env["WEB_CONCURRENCY"] = "1"  # A second process could be booting, and miss the signal.
    server = site.serve()
    head, body = build_answer_request(participants.tokens[0])
    with open_socket(site) as idle, open_socket(site, head) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        server.terminate()
        wait_until(lambda: not is_listening(site))
        assert idle.recv(100) == b""
        connection.sendall(body)
        assert connection.recv(100).startswith(b"HTTP/1.1 302")
    assert server.wait(60) == 0


@pytest.mark.parametrize(
    "signal_number", [signal.SIGINT, signal.SIGKILL], ids=["interrupted", "killed"]
)
def test_no_process_outlives_the_server(site, signal_number):
    server = site.serve()
    server.send_signal(signal_number)
    server.wait(60)
    wait_until(lambda: not site.list_live_processes(server))
    assert "Traceback" not in site.log


def test_the_log_holds_no_link_and_no_prolific_id(site, participants):
    site.serve()
    token = participants.tokens[0]
    assert send_request(site, f"/s/{token}/999/").status == 404
    assert send_request(site, f"/{token}").status == 404
    assert send_request(site, f"/join/{token}/?PROLIFIC_PID={PROLIFIC_ID}").status == 404
    assert send_request(site, f"/s/{token}/", headers={"Host": "elsewhere.example"}).status == 400
    with open_socket(site, f"GET /s/{token}/ with spaces HTTP/1.1\r\n\r\n".encode()) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 400")
    assert "/s/[secret]/999/" in site.log
    assert token not in site.log
    assert PROLIFIC_ID not in site.log
    assert "Traceback" not in site.log


def test_unusual_requests_get_ordinary_responses(site):
    site.serve()
    for line, status in [
        ("GET /health?name=Müller".encode(), b"400"),
        (b"GET /s/%ff%00/", b"404"),
        (b"HEAD /health", b"200"),
    ]:
        with open_socket(site, line + b" HTTP/1.0\r\nHost: localhost\r\n\r\n") as connection:
            assert connection.recv(100).split()[1] == status
    assert send_request(site, "/health", iter([b"no ", b"length"])).status == 403
    assert "Traceback" not in site.log
    assert "body bytes" not in site.log  # gunicorn warns of a body in a response to HEAD.


def test_an_upload_past_the_limit_is_refused_before_it_is_sent(site):
    site.serve()
    response = send_request(site, "/s/token/library/", "", {"Content-Length": str(65 * 2**20)})
    assert response.status == 413
    assert "The limit here is 64.0\xa0MB" in response.text


def test_behind_a_tls_proxy_the_public_address_is_the_only_setting(site):
    site.env["CITESTUDY_URL"] = "https://Study.example.org/"
    assert "no issues" in site.run("check", "--deploy", "--fail-level=WARNING").stdout
    site.serve()
    proxied = {"Host": "study.example.org", "X-Forwarded-Proto": "https"}
    page = send_request(site, "/admin/login/", headers=proxied)
    assert page.status == 200
    assert "Secure" in page.getheader("Set-Cookie")
    assert page.getheader("Strict-Transport-Security").startswith("max-age=31536000")
    plain = send_request(site, "/admin/login/")
    assert plain.getheader("Location") == "https://study.example.org/admin/login/"


def test_other_commands_print_links_to_the_port_that_is_served(site, participants):
    site.serve()
    options = ["--corpus=corpus", "--subject=u00", "--min-posts=10"]
    assert f",{site.url}/s/" in site.run("create_study", "second", *options).stdout


def test_a_taken_port_prints_one_message(site):
    site.serve()
    result = site.run("serve", "--bind", site.bind, check=False)
    assert result.returncode == 1
    [message] = result.stderr.splitlines()
    assert f"Cannot listen on {site.bind}: Address already in use" in message
