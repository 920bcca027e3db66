"""Newcomers in a real browser. The authors are synthetic, and so are their answers."""

import csv

import pytest
from playwright.sync_api import expect

from recommender.corpora.importing import import_corpus
from recommender.corpora.loading import load_posts
from survey.models import Recommendation, Study, Subject, SubmittedLibrary
from survey.studies.arms import build_study_recommender
from survey.studies.pools import merge_lists
from tests.factories import get_author_name, make_works, write_works
from tests.openalex import openalex  # noqa: F401
from tests.pages import copy_session, get_accessibility_violations, press_button, rate_by_keyboard
from tests.survey.newcomers.helpers import (
    Newcomer,
    build_run_file,
    build_unmatched_export,
    make_deferred_study,
    make_public_study,
    run_queued_jobs,
    run_worker,
)


@pytest.fixture
def join_study(live_server, new_page):
    def open_and_consent(study, **options):
        page = new_page(**options)
        page.goto(f"{live_server.url}/join/{study.join_token}/")
        press_button(page, "I agree, start")
        return page

    return open_and_consent


@pytest.fixture
def admin(live_server, new_page, researcher_client):
    page = copy_session(researcher_client, new_page(), live_server.url)
    page.goto(f"{live_server.url}/admin/")
    return page


def choose_file(page, label, content):
    page.get_by_label(label).set_input_files({"name": "a.txt", "mimeType": "", "buffer": content})


def submit_search(page, words):
    page.get_by_role("searchbox").fill(words)
    press_button(page, "Search")


def rate_and_finish(page):
    rate_by_keyboard(page)
    while page.locator("h1").inner_text() != "Thank you":
        with page.expect_navigation():
            page.locator("main form button").last.press("Enter")


def close_and_open_results(admin, live_server):
    admin.goto(live_server.url + Study.objects.get().get_absolute_url())
    for step in ["Close the study", "Close the study", "Results"]:
        press_button(admin, step)


def fetch_figure_1(admin):
    source = admin.get_by_role("group", name="Figure 1").locator("img").get_attribute("src")
    return admin.request.get(admin.evaluate("src => new URL(src, location).href", source)).text()


def test_a_library_without_matches_goes_through_suggestions_to_a_pool(corpus, join_study):
    page = join_study(make_public_study(corpus), viewport={"width": 390, "height": 700})
    ticks = page.get_by_role("checkbox")
    with run_worker():
        choose_file(page, "Your library", build_unmatched_export())
        press_button(page, "Upload")
        page.get_by_text("We have 0 of the 12 articles").wait_for()
        for index in [0, 1, 2, 3, 4, 5, 5, 12]:  # One is taken back.
            ticks.nth(index).click()
        position = ticks.nth(12).bounding_box()
        expect(page.get_by_role("status")).to_have_text("6 picked, 10 needed")
        assert ticks.nth(12).bounding_box() == position
        ticks.nth(13).click()
        press_button(page, "Suggest others")
        page.get_by_text("7 picked").wait_for()
        for index in range(3):
            ticks.nth(index).press("Space")
        page.get_by_role("button", name="Continue").click()
        page.get_by_text("Article 1 of").wait_for()
    arms = Recommendation.objects.values_list("arm__name", flat=True)
    assert sorted(arms) == sorted(["CCF_jaccard", "NwCF_jaccard", "BM25_10", "BM25_20"] * 10)
    assert len(Subject.objects.get().known_articles) == 10


def test_a_link_waits_for_the_ticks_on_a_slow_connection(corpus, join_study):
    page, paused_routes = join_study(make_public_study(corpus)), []
    press_button(page, "Pick articles")
    submit_search(page, "graphs")
    page.route("**/pick/*", lambda route: paused_routes.append(route), times=1)
    for index in range(3):
        page.get_by_role("checkbox").nth(index).press("Space")
    page.get_by_role("link", name="Next").press("Enter", no_wait_after=True)
    paused_routes[0].continue_()
    page.wait_for_url("**page=2*")
    assert len(Subject.objects.get().known_articles) == 3


def test_picks_made_during_a_network_failure_are_saved_afterwards(corpus, join_study):
    page = join_study(make_public_study(corpus))
    press_button(page, "Pick articles")
    submit_search(page, "graphs")
    page.context.set_offline(True)
    for index in range(3):
        page.get_by_role("checkbox").nth(index).press("Space")
    expect(page.get_by_role("alert")).to_contain_text("not saved yet")
    page.context.set_offline(False)
    expect(page.get_by_role("status")).to_have_text("3 picked, 10 needed")
    expect(page.get_by_role("alert")).to_have_count(0)
    assert len(Subject.objects.get().known_articles) == 3


def test_picking_and_waiting_work_by_keyboard_without_scripts(corpus, join_study):
    page = join_study(
        make_public_study(corpus, ["NwCF_jaccard"], min_picks=2), java_script_enabled=False
    )
    press_button(page, "Pick articles")
    submit_search(page, "graphs")
    press_button(page, "Next")
    for index in [8, 9]:
        tick = page.get_by_role("checkbox").nth(index)
        with page.expect_navigation():
            tick.press("Space")
        expect(tick).to_be_checked()
        expect(tick).to_be_focused()
    press_button(page, "Continue")
    expect(page.locator("h1")).to_have_text("One moment, please")
    with run_worker():
        page.get_by_text("Article 1 of").wait_for()


def test_a_deferred_run_file_reaches_the_results(corpus, join_study, admin, live_server):
    study = make_deferred_study(corpus)
    page = join_study(study)
    with run_worker():
        choose_file(page, "Your library", build_unmatched_export())
        press_button(page, "Upload")
        page.get_by_text("Please come back on March 4, 2099").wait_for()
        admin.goto(live_server.url + study.get_absolute_url())
        with admin.expect_download() as download:
            admin.get_by_role("link", name="Download the libraries").click()
        rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
        press_button(admin, "Upload lists")
        choose_file(admin, "Run file", build_run_file({row["user"]: range(30) for row in rows}))
        press_button(admin, "Upload")
        admin.locator("p", has_text="Last run file:").get_by_text("Pools made: 1").wait_for()
    page.reload()
    rate_and_finish(page)
    close_and_open_results(admin, live_server)
    expect(admin.locator("table", has_text="Notebook").first).to_contain_text("Popular")
    rated = Recommendation.objects.filter(arm__name="Notebook", judgment__relevance=2)
    keys = rated.order_by("rank").values_list("judgment__article__key", flat=True)
    assert list(keys) == [f"a{part:03}" for part in range(10)]


def test_an_empty_site_leads_to_an_author_in_figure_1(
    openalex,  # noqa: F811
    admin,
    new_page,
    live_server,
    settings,
):
    settings.SITE_URL = live_server.url
    with run_worker():
        with admin.expect_navigation():
            admin.get_by_role("link", name="OpenAlex").first.click()
        admin.get_by_label("Journal or topic").fill("Synthetic Visualization")
        press_button(admin, "Search")
        admin.get_by_label("Journal of Synthetic Visualization").check()
        admin.get_by_label("From the year").fill("2013")
        press_button(admin, "Count the works")
        admin.locator("#content [type=submit]").click()
        admin.get_by_role("link", name="Create a study").click()
        admin.locator("[name=name]").fill("field study")
        for name in ["researcher_name", "institution", "purpose"]:
            admin.locator(f"[name={name}]").fill(f"A synthetic {name}")
        admin.locator("[name=contact]").fill("researcher@example.org")
        press_button(admin, "Save and check")
        admin.get_by_role("link", name="Open the study").click()
        admin.get_by_role("button", name="Open the study").click()

        page = new_page()
        page.goto(admin.locator("#join-link").inner_text())
        press_button(page, "I agree, start")
        submit_search(page, "author02 synthetic")
        namesakes = page.locator(".authors").first.locator("> li")
        expect(namesakes).to_have_count(2)
        namesakes.filter(has_text="0000-0000-0000-0001").get_by_role("link").click()
        page.get_by_role("button", name="Yes, this is me").click()
        page.locator("form.rating").wait_for()
    rate_and_finish(page)
    close_and_open_results(admin, live_server)
    assert Subject.objects.get().user.endswith("A1")
    svg = fetch_figure_1(admin)
    assert [word for word in ["CCF", "NwCF", "BM25_10", "BM25_20"] if word not in svg] == []
    assert "user_1" in svg


def test_an_author_with_two_forms_of_their_name_reaches_figure_1(
    researcher, join_study, admin, live_server, tmp_path
):
    path, name = write_works(tmp_path / "works.csv"), get_author_name(3)
    # The two forms share no co-author or work, so the import has no evidence to merge them.
    content = path.read_text().replace(name, "Ada Marlowe", 6).replace(name, "A. Q. Marlowe")
    path.write_text(content)
    corpus = import_corpus("works", path, owner=researcher)
    forms = list(corpus.users.filter(name__endswith="Marlowe").order_by("-post_count"))
    assert len(forms) == 2
    study = make_public_study(corpus, open_to="authors")
    page = join_study(study)
    with run_worker():
        submit_search(page, "Ada Q. Marlowe")
        page.locator(".authors > li", has_text="Ada Marlowe").get_by_role("link").click()
        page.get_by_label("A. Q. Marlowe").check()
        page.get_by_role("button", name="Yes, this is me").click()
        page.locator("form.rating").wait_for()
    subject, posts = Subject.objects.get(), load_posts(corpus)
    pool = set(subject.judgments.values_list("article__number", flat=True))
    library = posts.get_library(*(user.key for user in forms))
    assert library.size > forms[0].post_count
    assert pool == merge_lists(build_study_recommender(study).recommend(library))
    assert pool.isdisjoint(library.articles.tolist())
    assert not subject.judgments.filter(article__authors__contains="Marlowe").exists()
    rate_and_finish(page)
    close_and_open_results(admin, live_server)
    assert "user_1" in fetch_figure_1(admin)


def test_axe_finds_nothing(researcher, live_server, new_page, admin, smtp, no_polling):
    study = make_deferred_study(make_works(owner=researcher), ["CCF"], open_to="both")
    phone, violations = new_page(viewport={"width": 320, "height": 640}), {}

    def audit_page(path, page=phone, within=None):
        page.goto(live_server.url + path)
        if found := get_accessibility_violations(page, within):
            violations[page.url] = found

    person, author = Newcomer(study), Newcomer(study)
    home = person.subject.path
    person.upload_library(b"no library")
    for path in ["library/", f"authors/?q={get_author_name(1).split()[0]}", "authors/1/?also=2"]:
        audit_page(home + path)
    person.upload_library(build_unmatched_export())
    person.pick_articles(1, 2)
    for path in ["library/pick/", "library/pick/?q=synthetic&page=2", "library/none/"]:
        audit_page(home + path)
    author.post_without_jobs("authors/1/")
    phone.route(
        "**/waiting/", lambda route: route.fulfill(body=author.get(), content_type="text/html")
    )
    audit_page(
        f"{author.subject.path}waiting/"
    )  # Without the Refresh header, it does not reload under axe.
    phone.unroute("**/waiting/")
    run_queued_jobs()
    audit_page(author.subject.path)
    SubmittedLibrary.objects.filter(subject=person.subject).update(state="working", job=None)
    audit_page(home)
    for path in ["", "../late_run/"]:
        audit_page(study.get_absolute_url() + path, admin, "#content")
    assert violations == {}
