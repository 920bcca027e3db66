import pytest
from playwright.sync_api import expect

from recommender.models import Article
from survey import texts
from survey.models import Subject
from survey.studies import lifecycle
from survey.subjects import answers
from tests.factories import make_study, rate_pool
from tests.pages import get_accessibility_violations, get_answers
from tests.survey.views.prolific import Prolific


def focus_with_tab(page, selector):
    for _ in range(100):
        page.keyboard.press("Tab")
        if page.locator(selector).and_(page.locator(":focus")).count():
            return
    pytest.fail(f"The Tab key never reaches {selector}")


def tab_and_press(page, button):
    focus_with_tab(page, f":is(button, a):text-is('{button}')")
    with page.expect_navigation():
        page.keyboard.press("Enter")


def test_number_keys_answer_and_enter_goes_on(subject, live_server, page):
    requests, console_messages = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: console_messages.append(message.text))
    page.goto(live_server.url + subject.path)
    page.keyboard.type("1")
    page.keyboard.press("Enter")  # Too soon: the second question is open.
    assert get_answers(subject) == []
    page.keyboard.type("3")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    page.get_by_text("Not relevant").click()
    page.keyboard.type("2")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert get_answers(subject) == [(1, 2, 0), (2, 0, 1)]
    assert [url for url in requests if not url.startswith(live_server.url)] == []
    assert console_messages == []


def test_back_and_a_second_tab_answer_for_the_article_on_their_page(subject, live_server, page):
    def submit_rating(tab, relevance):
        title = tab.locator("h1").inner_text()
        tab.get_by_label(relevance, exact=True).check()
        tab.get_by_label("Novel", exact=True).check()
        with tab.expect_navigation():
            tab.get_by_role("button").click()
        return title

    def get_stored_ratings():
        return dict(
            subject.judgments.exclude(relevance=None).values_list("article__title", "relevance")
        )

    other = page.context.new_page()
    for tab in [page, other]:
        tab.goto(live_server.url + subject.path)
    first, second = submit_rating(page, "Relevant"), submit_rating(page, "Relevant")
    assert submit_rating(other, "Somewhat relevant") == first
    page.go_back()
    assert submit_rating(page, "Not relevant") == second
    assert get_stored_ratings() == {first: 1, second: 0}


def test_keys_follow_the_questions_in_order_and_are_shown(study, subject, live_server, page):
    study.questions.create(text="Why?", stage="article")
    options = "\n".join(map(str, range(11)))
    study.questions.create(text="Read it?", stage="article", kind="scale", options=options)
    page.goto(live_server.url + subject.path)
    keys = page.locator("[data-key]").evaluate_all("rows => rows.map(row => row.dataset.key)")
    assert "".join(keys) == "1231230123456789a"
    page.keyboard.type("12")
    page.keyboard.type("1 reason\n")
    page.keyboard.press("Tab")
    page.keyboard.type("47")  # The last key corrects the last answer, and no earlier one.
    with page.expect_navigation():
        page.keyboard.press("Control+Enter")
    assert get_answers(subject) == [(1, 2, 1)]
    assert [str(reply) for reply in subject.replies.order_by("question")] == ["1 reason", "7"]


@pytest.mark.parametrize("scripts", [True, False])
def test_the_second_tap_of_two_does_nothing_on_the_next_page(
    subject, live_server, new_page, scripts
):
    phone = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
    page = new_page(java_script_enabled=scripts, **phone)
    animations = page.context.new_cdp_session(page)

    def get_center(locator):
        box = locator.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def save_and_tap_again(target):
        """Time stands still for the next page, so that no slow machine outlasts its guard."""
        page.get_by_label("Relevant", exact=True).tap()
        page.get_by_label("Novel", exact=True).tap()
        animations.send("Animation.setPlaybackRate", {"playbackRate": 0})
        with page.expect_navigation():
            page.get_by_role("button").tap()
        page.touchscreen.tap(*get_center(target))
        animations.send("Animation.setPlaybackRate", {"playbackRate": 1})

    page.goto(live_server.url + subject.path)
    save_and_tap_again(page.get_by_text("Not novel"))
    assert page.url[-3:] == "/2/"
    assert page.locator(":checked").count() == 0

    answers.record_replies(rate_pool(subject, finish=False), {subject.study.questions.get(): ""})
    page.goto(live_server.url + subject.path)
    page.get_by_role("link", name="Change").nth(14).tap()
    save_and_tap_again(page.get_by_role("button", name="Finish"))
    expect(page.locator("#a15")).to_be_in_viewport()
    assert Subject.objects.get(pk=subject.pk).finished_at is None
    page.get_by_role("button", name="Finish").tap()
    expect(page.locator("h1")).to_have_text("Thank you")


def test_it_can_all_be_done_by_keyboard_without_scripts(corpus, live_server, new_page):
    subject = make_study(corpus=corpus, subjects=["u00"], methods=["NwCF"]).subjects.get()
    page = new_page(java_script_enabled=False)
    page.goto(live_server.url + subject.path)
    tab_and_press(page, "I agree, start")
    for _ in range(10):
        focus_with_tab(page, "[name=relevance]")
        page.keyboard.press("Space")
        focus_with_tab(page, "[name=novelty]")
        page.keyboard.press("ArrowDown")
        tab_and_press(page, "Save and go on")
    focus_with_tab(page, "textarea")
    page.keyboard.type("By keyboard")
    tab_and_press(page, "Save and go on")
    tab_and_press(page, "Finish")
    subject.refresh_from_db()
    assert get_answers(subject) == [(position, 2, 1) for position in range(1, 11)]
    assert subject.replies.get().value == "By keyboard"
    assert subject.finished_at


@pytest.mark.parametrize(("scheme", "width"), [("light", 320), ("dark", 1280)])
def test_every_page_meets_wcag_and_fits_the_screen(corpus, live_server, new_page, scheme, width):
    codes = {"completion_code": "DONE1", "screen_out_code": "OUT1", "contact": "lab@example.org"}
    study = make_study(corpus=corpus, enrollment="prolific", attention_checks=1, **codes)
    Article.objects.update(
        title="Averyverylongword" * 5, authors="Müller", doi="10.1/x", year="2009"
    )
    for name in ["Serendipity, for each article", "Diversity, for each list"]:
        fields = (
            texts.get_question_presets()[name] | texts.get_scale_presets()["Agreement, 7 points"]
        )
        study.questions.create(**fields)
    study.questions.create(text="Role", kind="choice", options="Student\nStaff")
    study.questions.create(text="Effort", kind="scale", required=True)
    member, interrupted = study.subjects.order_by("number")
    page = new_page(color_scheme=scheme, viewport={"width": width, "height": 700})
    violations = {}

    def audit_page(path=None):
        if path:
            page.goto(live_server.url + path)
        if found := get_accessibility_violations(page):
            violations[page.url] = found

    def submit_unchecked():
        with page.expect_navigation():
            page.evaluate("document.querySelector('form').submit()")
        audit_page()

    audit_page(member.path)
    audit_page(rate_pool(member, count=0).path)
    submit_unchecked()
    audit_page(f"{member.path}next/1/")
    answers.record_attention_check(rate_pool(member, finish=False), 1, 0, 0)
    audit_page(member.path)
    submit_unchecked()
    assert page.url.endswith("/lists/1/")
    audit_page(f"{member.path}questions/after/")
    submit_unchecked()
    for lettered_list in member.lettered_lists.all():
        answers.record_replies(member, {study.questions.get(stage="list"): "1"}, lettered_list)
    page.get_by_label("4", exact=True).press("Space")
    submit_unchecked()
    assert page.url.endswith("/review/")
    Subject.objects.filter(pk=member.pk).update(enrollment_key="pid", prolific_session="session")
    submit_unchecked()
    assert "DONE1" in page.content()
    audit_page(Prolific(study).invite_participant("declines").url)
    tab_and_press(page, "I do not agree")
    audit_page()
    rate_pool(interrupted, count=1)
    lifecycle.close_study(study, "researcher")
    audit_page(interrupted.path)
    audit_page(f"{interrupted.path}withdraw/")
    submit_unchecked()
    audit_page(f"/join/{study.join_token}/")
    assert violations == {}
