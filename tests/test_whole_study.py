"""Whole studies in a real browser, against gunicorn and its job worker."""

import csv
import io
import random
import re
import zipfile

from playwright.sync_api import expect

from tests.factories import build_library_export, write_posts
from tests.pages import press_button, rate_by_keyboard
from tests.survey.admin.forms import IDENTITY

PASSWORD = "a test password"
TIMEOUT_MS = 90_000


def parse_csv(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def click_button(page, name):
    button = page.get_by_role("button", name=name).or_(page.get_by_role("link", name=name))
    with page.expect_navigation(timeout=TIMEOUT_MS):
        button.first.click(timeout=TIMEOUT_MS)


def rate_and_finish(page, keys=lambda: "12"):
    page.locator("form.rating").wait_for(timeout=TIMEOUT_MS)
    rate_by_keyboard(page, keys)
    press_button(page, "Save and go on")
    press_button(page, "Finish")
    expect(page.locator("h1")).to_have_text("Thank you")


def download_file(page, link):
    with page.expect_download(timeout=TIMEOUT_MS) as started:
        link.click()
    return started.value.path().read_bytes()


def test_a_researcher_runs_a_study_without_a_command(new_site, smtp, new_page, tmp_path):
    site = new_site(EMAIL_URL=smtp.url)
    site.env["CITESTUDY_URL"] = site.url
    site.run_python(f"User.objects.create_user('researcher', password='{PASSWORD}', is_staff=True)")
    site.serve()
    admin, console_messages = new_page(), []
    admin.on("console", lambda message: console_messages.append(message.text))
    admin.goto(site.url)
    admin.get_by_label("Username").fill("researcher")
    admin.get_by_label("Password").fill(PASSWORD)
    click_button(admin, "Log in")

    click_button(admin, "Upload a corpus")
    admin.locator("[name=name]").fill("lab")
    admin.locator("[type=file]").first.set_input_files(write_posts(tmp_path / "posts.csv"))
    admin.locator("#content [type=submit]").first.click()
    admin.wait_for_url(re.compile(r"/corpus/\d+/"), timeout=TIMEOUT_MS)
    click_button(admin, "citestudy")

    click_button(admin, "Create a study")
    admin.locator("[name=name]").fill("pilot")
    admin.get_by_label("Subjects by name").fill("u00, zero@example.org\nu01, one@example.org")
    admin.locator("[name=enrollment]").select_option("public")
    for name, value in IDENTITY.items():
        admin.locator(f"[name={name}]").fill(value)
    admin.locator("details:has([name=min_posts]) > summary").click()
    admin.get_by_label("Minimum posts").fill("10")
    click_button(admin, "Save and check")
    with admin.expect_popup(timeout=TIMEOUT_MS) as opened:
        admin.get_by_role("button", name="Preview").click(timeout=TIMEOUT_MS)
    click_button(opened.value, "I agree, start")
    rate_and_finish(opened.value, lambda: "33")
    click_button(admin, "Open the study")
    click_button(admin, "Open the study")
    public_link = admin.locator("#join-link").inner_text()
    click_button(admin, "Invite 2 by e-mail")
    click_button(admin, "Send invitations")
    expect(admin.get_by_role("link", name="Remind 2")).to_be_visible(timeout=TIMEOUT_MS)
    links = {mail["To"]: re.search(r"http\S+", mail.get_content())[0] for mail in smtp}

    def open_and_consent(link):
        page = new_page()
        page.goto(link)
        click_button(page, "I agree, start")
        return page

    invited = open_and_consent(links["zero@example.org"])
    rate_and_finish(invited)
    assert b"@" in download_file(invited, invited.get_by_role("link", name="BibTeX"))

    withdrawer = open_and_consent(links["one@example.org"])
    rate_by_keyboard(withdrawer)
    click_button(withdrawer, "Withdraw")
    click_button(withdrawer, "Withdraw and erase my data")

    uploader = open_and_consent(public_link)
    (tmp_path / "mine.bib").write_bytes(build_library_export(range(15)))
    uploader.get_by_label("Your library").set_input_files(tmp_path / "mine.bib")
    click_button(uploader, "Upload")
    rate_and_finish(uploader, lambda: "21")

    picker = open_and_consent(public_link)
    click_button(picker, "Pick articles")
    picker.get_by_role("searchbox").fill("tagging")
    click_button(picker, "Search")
    for index in range(10):
        picker.get_by_role("checkbox").nth(index).check()
    expect(picker.get_by_role("status")).to_contain_text("10 picked")
    click_button(picker, "Continue")
    rate_and_finish(picker, lambda: "13")

    click_button(admin, "Close the study")
    click_button(admin, "Close the study")
    click_button(admin, "Results")
    package = zipfile.ZipFile(
        io.BytesIO(download_file(admin, admin.get_by_role("link", name="everything")))
    )
    judgments = parse_csv(package.read("judgments.csv"))
    answers = {(row["subject"], row["relevance"], row["novelty"]) for row in judgments}
    assert answers == {("user_1", "2", "1"), ("user_3", "1", "2"), ("user_4", "2", "0")}
    assert len(judgments) == 3 * 4 * 10
    assert console_messages == []


def test_seven_citeulike_users_go_from_import_to_export(site, shared_data, page):
    site.serve()
    site.run("import_corpus", "citeulike", shared_data / "citeulike-a")
    created = site.run("create_study", "seven", "--corpus=citeulike", "--random=7", "--seed=1")
    rng, answers = random.Random(0), {}
    for row in parse_csv(created.stdout.encode()):

        def simulate_answer(subject=row["subject"]):
            keys = rng.choices("123", k=2)
            answers[subject, page.locator("h1").text_content()] = [str(3 - int(k)) for k in keys]
            return "".join(keys)

        page.goto(row["link"])
        click_button(page, "I agree, start")
        rate_and_finish(page, simulate_answer)
    site.run("close_study", "seven")
    site.run("export_results", "--out", "results")

    judgments = parse_csv((site.directory / "results" / "judgments.csv").read_bytes())
    exported = {(r["subject"], r["title"]): [r["relevance"], r["novelty"]] for r in judgments}
    assert len(judgments) == 7 * 4 * 10
    assert exported == answers
    assert len(parse_csv((site.directory / "results" / "metrics.csv").read_bytes())) == 7 * 4
