"""From a field's export to finished subjects, through Caddy and a mail server with a quota.

Both run on loopback. The answers are simulated, and are stored only in the test's temporary site.
"""

import csv
import re
from collections import Counter

import pytest
import requests
from playwright.sync_api import expect

from tests.pages import get_accessibility_violations, press_button, rate_by_keyboard
from tests.sites import wait_until

pytestmark = pytest.mark.any_database

TIMEOUT_MS = 300_000
STUDY_OPTIONS = [
    *("--corpus=ecology", "--seed=1", "--researcher=The test team", "--institution=A test lab"),
    *("--purpose=Testing recruitment.", "--contact=lab@example.org"),
]
MAKE_JOBS_DUE_CODE = "DBTaskResult.objects.filter(status='READY').update(run_after=timezone.now())"
AGE_INVITATIONS_CODE = """
from datetime import timedelta
for model in [Invitation, Subject]:
    model.objects.update(invited_at=models.F("invited_at") - timedelta(days=4))
"""


def get_link(message):
    return re.search(r"https://\S+/s/\S+", message.get_content())[0]


def read_funnel(page):
    rows = page.locator("table.funnel").first.locator("tr").all()
    return {
        row.locator("th").inner_text(): int(row.locator("td").first.inner_text().replace(",", ""))
        for row in rows
    }


def invite_batch(admin, count):
    admin.locator("[name=count]").fill(str(count))
    press_button(admin, "Review and send")
    assert admin.locator(".messagelist .warning").count() == 0  # The public address was verified.
    press_button(admin, "Send invitations")


def test_two_batches_of_invitations_survive_a_quota_and_a_restart(
    site, shared_data, smtp, caddy_program, new_page
):
    site.env |= {"EMAIL_URL": smtp.url, "SSL_CERT_FILE": site.ca_file}
    site.run("import_corpus", "ecology", shared_data / "ecology", "--keep-emails")
    site.run("create_study", "field", *STUDY_OPTIONS)
    authors = list(
        csv.DictReader(site.run("list_authors", "ecology", "--study=field").stdout.splitlines())
    )
    first_active_year = max(int(row["last_year"] or 0) for row in authors) - 2
    eligible = [
        row
        for row in authors
        if row["eligible"] == "true" and int(row["last_year"]) >= first_active_year
    ]
    addresses = {row["email"] for row in eligible} - {""}
    site.run_python("User.objects.create_superuser('researcher', password='a test password')")
    server = site.serve_https()

    def open_page(url):
        page = new_page(ignore_https_errors=True)  # Chromium does not know Caddy's internal CA.
        page.set_default_timeout(TIMEOUT_MS)
        page.goto(url)
        return page

    # The first batch stops at the provider's quota, and continues after a restart.
    study_url = f"{site.https_url}/admin/survey/study/1"
    admin = open_page(f"{study_url}/overview/")
    admin.get_by_label("Username").fill("researcher")
    admin.get_by_label("Password").fill("a test password")
    press_button(admin, "Log in")
    press_button(admin, "Invite authors")
    smtp.quota = 4
    invite_batch(admin, 6)
    expect(admin.get_by_role("status")).to_contain_text("quota", timeout=TIMEOUT_MS)
    assert len(smtp) == 4
    assert get_accessibility_violations(admin, "#content") == []
    server.terminate()
    server.wait(60)
    site.serve_https()
    smtp.quota = None
    site.run_python(MAKE_JOBS_DUE_CODE)
    wait_until(lambda: len(smtp) == 6)

    # A mail scanner visits every link. Then one person unsubscribes, with one click.
    unsubscriber, stopper, first_finisher, *_ = smtp
    with requests.Session() as session:
        session.trust_env, session.verify = False, site.ca_file
        for message in smtp:
            for url in [get_link(message), message["List-Unsubscribe"].strip("<>")]:
                assert session.get(url).status_code == 200
        url = unsubscriber["List-Unsubscribe"].strip("<>")
        assert session.post(url, {"List-Unsubscribe": "One-Click"}).ok

    admin.reload()
    invite_batch(admin, 4)
    wait_until(lambda: len(smtp) == 10)
    invited = {message["To"] for message in smtp}
    assert len(invited) == 10
    assert invited <= addresses

    # Three people consent, and two of them finish.
    finishers = [first_finisher, smtp[-1]]
    for message in [stopper, *finishers]:
        page = open_page(get_link(message))
        press_button(page, "I agree, start")
        page.locator("form.rating").wait_for()
        if message is not stopper:
            rate_by_keyboard(page)
            press_button(page, "Save and go on")
            press_button(page, "Finish")
            expect(page.locator("h1")).to_have_text("Thank you")

    # Four days later, everyone else gets their only reminder.
    site.run_python(AGE_INVITATIONS_CODE)
    admin.reload()
    press_button(admin, "Remind 7")
    press_button(admin, "Send reminders")
    wait_until(lambda: site.run_python("print(Job.objects.active().count())") == "0")
    reminded = invited - {message["To"] for message in [unsubscriber, *finishers]}
    assert Counter(message["To"] for message in smtp) == Counter([*invited, *reminded])
    admin.goto(f"{study_url}/invitations/")
    expect(admin.get_by_role("link", name="Remind")).to_have_count(0)

    admin.goto(f"{study_url}/overview/")
    assert read_funnel(admin) == {
        "Eligible": len(eligible),
        "With an address": len(addresses),
        "Invited": 10,
        "Consented": 3,
        "Got a pool": 3,
        "Finished": 2,
    }
    assert get_accessibility_violations(admin, "#content") == []
    assert not any(address in site.log for address in invited)
    assert "Traceback" not in site.log
