"""The files in deploy/, checked by the programs that read them."""

import json
import re
import shutil
import subprocess
from configparser import ConfigParser

import pytest
import requests

from studysite.server.worker import CLIENT_TIMEOUT_SECONDS, KEEP_ALIVE_SECONDS
from tests.conftest import skip_missing_tool
from tests.postgres import find_free_port
from tests.sites import MANAGE_PY, wait_until

DEPLOY = MANAGE_PY.parent / "deploy"
CADDY_DEFAULT_KEEP_ALIVE_SECONDS = 120
LOOPBACK_OPTIONS = """local_certs
admin off
skip_install_trust
auto_https disable_redirects
default_bind 127.0.0.1
"""


def run_program(program, *arguments):
    """Return its standard output and standard error."""
    if not shutil.which(program):
        skip_missing_tool(program, f"`apt install {program.partition('-')[0]}`")
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_systemd_accepts_the_unit_and_creates_its_user(tmp_path):
    unit, text = tmp_path / "citestudy.service", (DEPLOY / "citestudy.service").read_text()
    unit.write_text(text.replace("/opt/citestudy/bin/citestudy", str(MANAGE_PY)))
    assert "citestudy.service" not in run_program("systemd-analyze", "verify", unit)
    options = ConfigParser()
    options.read_string(text)
    assert options["Unit"]["StartLimitIntervalSec"] == "0"  # It outlasts a late database.
    output = run_program(
        "systemd-sysusers", "--dry-run", f"--root={tmp_path}", DEPLOY / "sysusers.conf"
    )
    assert f"Creating user '{options['Service']['User']}'" in output


def test_caddy_closes_idle_connections_before_the_site_does():
    config = run_program("caddy", "adapt", "--config", DEPLOY / "Caddyfile")
    json.loads(config)  # So there was no warning.
    assert int(re.search(r'"idle_timeout":(\d+)', config)[1]) / 1e9 < CLIENT_TIMEOUT_SECONDS
    assert CADDY_DEFAULT_KEEP_ALIVE_SECONDS < KEEP_ALIVE_SECONDS


@pytest.mark.any_database
def test_behind_caddy_people_rate_log_in_and_download_and_no_link_is_logged(site, participants):
    run_program("caddy", "version")
    url = site.env["CITESTUDY_URL"] = f"https://localhost:{find_free_port()}"
    caddyfile = (DEPLOY / "Caddyfile").read_text().replace("{\n", "{\n" + LOOPBACK_OPTIONS, 1)
    caddyfile = caddyfile.replace("study.example.org", url).replace("127.0.0.1:8000", site.bind)
    (site.directory / "Caddyfile").write_text(caddyfile)
    site.env |= dict.fromkeys(["XDG_DATA_HOME", "XDG_CONFIG_HOME"], str(site.directory))
    site.start("run", program=["caddy"])
    site.serve()
    wait_until(lambda: list(site.directory.glob("caddy/certificates/local/localhost/*.json")))

    with requests.Session() as session:
        session.trust_env = False
        session.verify = str(site.directory / "caddy/pki/authorities/local/root.crt")
        session.headers["Origin"] = url
        link = f"{url}/s/{participants.tokens[0]}"
        assert session.post(f"{link}/1/", {"relevance": 2, "novelty": 1}).url == f"{link}/2/"
        token = session.get(f"{url}/admin/login/").cookies["csrftoken"]
        account = {"username": "researcher", "password": "a test password"}
        home = session.post(f"{url}/admin/login/", account | {"csrfmiddlewaretoken": token})
        assert home.url == f"{url}/admin/"
        posts = session.get(f"{url}/admin/recommender/corpus/1/export/")
        assert len(posts.text.splitlines()) == 1 + 80 * 25
    assert participants.tokens[0] not in site.log
