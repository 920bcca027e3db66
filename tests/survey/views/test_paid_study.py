"""A team's study on Prolific, in a real browser, from its form to the payment list."""

import csv
import io
import random
import re
from itertools import product
from statistics import fmean

import pytest
from playwright.sync_api import expect

from recommender.jobs.worker import run_queued_jobs
from survey.models import Recommendation, Study
from tests.factories import build_library_export, make_researcher
from tests.pages import get_accessibility_violations, get_admin_url, press_button
from tests.survey.views.prolific import Prolific

TIMEOUT_MS = 60_000


def parse_csv(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def download_file(page, name):
    with page.expect_download(timeout=TIMEOUT_MS) as started:
        page.get_by_role("link", name=name).first.press("Enter")
    return started.value.path().read_bytes()


def fill_study_form(page):
    page.locator("[name=name]").fill("paid")
    page.locator("[name=enrollment]").select_option("prolific")
    page.locator("[name=completion_code]").fill("DONE1")
    page.locator("[name=screen_out_code]").fill("OUT1")
    page.locator("[name=prolific_identity_approved]").check()  # For the contact question.
    for name in ["researcher_name", "institution", "purpose"]:
        page.locator(f"[name={name}]").fill(f"A test {name}")
    page.locator("[name=contact]").fill("lab@example.org")
    for box in page.locator("[name=selected_methods]:visible").all():
        box.set_checked(box.get_attribute("value") in ["Popular", "BM25_10"])
    page.locator("[name=questions-0-text]").fill("Your address, for the findings")
    page.locator("[name=questions-0-contact]").check()
    for row, name in enumerate(["Serendipity, for each article", "Diversity, for each list"], 1):
        page.get_by_role("button", name="Add another Question").click()
        page.locator(f"[name=questions-{row}-preset]").select_option(label=name)
    page.locator("[name=questions-2-scale]").select_option(label="Agreement, 7 points")
    page.get_by_text("Hypothesis and list length").click()
    page.locator("[name=primary_metric]").focus()
    page.locator("[name=primary_metric]").select_option("scale_diversity")
    assert get_accessibility_violations(page, "#questions-group") == []
    press_button(page, "Save and check")
    run_queued_jobs()


def complete_study(page, pid, library, fails):
    """Give simulated answers by keyboard, and return them by the titles that were on the page."""
    rng, responses = random.Random(pid), {}
    press_button(page, "I agree, start")
    file = {"name": "mine.bib", "mimeType": "text/plain", "buffer": build_library_export(library)}
    page.get_by_label("Your library").set_input_files(file)
    press_button(page, "Upload")
    run_queued_jobs()
    page.locator("form.rating").wait_for(timeout=TIMEOUT_MS)

    def send_keys(keys):
        page.locator(".has-keys").wait_for()
        page.keyboard.type("".join(map(str, keys)))
        with page.expect_navigation():
            page.keyboard.press("Enter")

    while (title := page.locator("h1").inner_text()) != "Your answers":
        if instructions := re.findall(r"choose “(\w+)", page.locator("form").inner_text()):
            keys = [{"Somewhat": 2, "Not": 3}.get(word, 1) for word in instructions]
            send_keys([1, 1] if fails else keys)
            fails = False
        else:
            responses[title] = [rng.randint(1, 3), rng.randint(1, 3), rng.randint(1, 5)]
            send_keys(responses[title])
    press_button(page, "Go on to the lists")
    for letter in "AB":
        expect(page.locator("h1")).to_have_text(f"List {letter}")
        titles = tuple(page.locator(".ranked [dir]:not(p)").all_inner_texts())
        responses[titles] = rng.randint(1, 7)
        send_keys([responses[titles]])
    page.get_by_label("Your address").fill(f"{pid}@example.org")
    press_button(page, "Save and go on")
    press_button(page, "Finish")
    return responses


def test_a_shared_prolific_study_runs_through_to_the_payment_list(
    corpus, researcher, live_server, new_page
):
    def log_in(user, path):
        page = new_page()
        page.goto(live_server.url + path)
        page.get_by_label("Username").fill(user.username)
        page.get_by_label("Password").fill("a test password")
        press_button(page, "Log in")
        return page

    owner = log_in(researcher, "/admin/survey/study/add/")
    fill_study_form(owner)
    study, colleague = Study.objects.get(), make_researcher("colleague")
    owner.goto(live_server.url + get_admin_url(study, "members"))
    owner.get_by_label("User name").fill("colleague")
    press_button(owner, "Add")
    member = log_in(colleague, get_admin_url(study, "overview"))
    press_button(member, "Open the study")
    press_button(member, "Open the study")

    platform, responses = Prolific(study), {}
    for number, pid in enumerate(["first", "second"], 1):
        page, submission = new_page(), platform.invite_participant(pid)
        page.goto(live_server.url + submission.url)
        library = range(number * 20, number * 20 + 15)
        responses[f"user_{number}"] = complete_study(page, pid, library, fails=pid == "second")
        platform.receive_completion(submission, page.content())

    press_button(member, "Close the study")
    press_button(member, "Close the study")
    press_button(member, "Prolific: set-up and payment")
    assert get_accessibility_violations(member, "#content") == []
    platform.approve_ids(download_file(member, "Download the IDs").decode())
    assert [submission.status for submission in platform.submissions] == ["approved"] * 2
    people = parse_csv(download_file(member, "Download the list of people"))
    assert [
        (
            row["failed_checks"],
            "failed_check" in row["flags"],
            row["Your address, for the findings"],
        )
        for row in people
    ] == [
        ("0", False, "first@example.org"),
        ("1", True, "second@example.org"),
    ]

    def download_results(name):
        url = live_server.url + get_admin_url(study, "download")
        return parse_csv(member.request.get(url, params={"file": name}, timeout=TIMEOUT_MS).body())

    assert "@example.org" not in str(download_results("questionnaire.csv"))
    expected = {}
    for row in download_results("metrics.csv"):
        given, number = responses[row["subject"]], row["subject"].removeprefix("user_")
        ranked = Recommendation.objects.filter(
            arm__name=row["method"], judgment__subject__number=number
        )
        titles = tuple(ranked.order_by("rank").values_list("judgment__article__title", flat=True))
        recomputed = {
            "precision_2_at_10": fmean(given[title][0] == 1 for title in titles),
            "novelty": fmean(3 - given[title][1] for title in titles),
            "scale_serendipity": fmean(given[title][2] for title in titles),
            "scale_diversity": given[titles],
        }
        assert {name: float(row[name]) for name in recomputed} == pytest.approx(recomputed)
        expected.setdefault(row["method"], []).append(recomputed)
    assert [len(subjects) for subjects in expected.values()] == [2, 2]
    compared = {row["metric"]: row for row in download_results("comparisons.csv")}
    for metric in ["scale_serendipity", "scale_diversity"]:
        row = compared[metric]
        a, b = (
            [values[metric] for values in expected[row[key]]] for key in ["method_a", "method_b"]
        )
        gaps = [one - other for one, other in zip(a, b, strict=True)]
        flipped = [abs(sum(signed)) for signed in product(*([gap, -gap] for gap in gaps))]
        p = fmean(total >= abs(sum(gaps)) - 1e-9 for total in flipped)
        assert [float(row["difference"]), float(row["p"])] == pytest.approx([fmean(gaps), p])
