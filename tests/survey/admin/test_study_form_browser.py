import pytest
from playwright.sync_api import expect

from survey.models import Study
from tests.factories import make_works
from tests.pages import copy_session, get_accessibility_violations, get_admin_url
from tests.survey.admin.forms import ADD_URL, IDENTITY


@pytest.fixture
def visit(live_server, researcher_client, new_page):
    def open_page(path, **options):
        page = copy_session(researcher_client, new_page(**options), live_server.url)
        page.goto(live_server.url + path)
        return page

    return open_page


def get_visible_fields(page):
    fields = page.locator("fieldset.aligned :is(input, select, textarea):visible")
    return set(fields.evaluate_all("fields => fields.map(field => field.name)"))


def get_visible_methods(page):
    return page.locator("[name=selected_methods]:visible").evaluate_all(
        "all => all.map(box => box.value)"
    )


def test_form_hides_inapplicable_fields_and_offers_a_new_scale_as_primary(
    visit, corpus, researcher
):
    make_works("bare", authors=0, owner=researcher)
    make_works("works", owner=researcher)
    page = visit(ADD_URL)
    optional = {"open_to", "enrollment_cap", "completion_code", "random_subjects"}
    assert get_visible_fields(page) & optional == optional - {"completion_code"}
    assert get_visible_methods(page)[:5] == ["default", "CCF", "NwCF", "BM25_10", "BM25_20"]
    assert "CCF_jaccard" not in get_visible_methods(page)

    page.get_by_label("Corpus:").select_option(label="corpus")
    assert get_visible_fields(page) & optional == {"random_subjects"}
    page.get_by_label("Corpus:").select_option(label="bare")
    page.get_by_label("Enrollment:").select_option("prolific")
    assert get_visible_fields(page) & optional == {"enrollment_cap", "completion_code"}
    assert sorted(get_visible_methods(page)) == ["Embedding", "Random", "Text", "default"]

    page.get_by_text("Add another Question").click()
    page.locator("[name=questions-1-preset]").select_option(index=1)
    name = page.locator("[name=questions-1-name]").input_value()
    page.get_by_text("Hypothesis and list length").click()
    page.get_by_label("Focal method").focus()
    page.get_by_label("Primary metric").focus()
    page.get_by_label("Primary metric").select_option(label=name)
    page.get_by_label("Enrollment:").select_option("public")
    page.locator("[name=name]").fill("pilot")
    page.get_by_role("button", name="Save and check").click()
    expect(page.locator("h1")).to_contain_text("pilot")
    study = Study.objects.get()
    assert study.primary_metric == list(study.get_metrics())[-1] == f"scale_{name}"


def test_default_study_of_works_opens_without_javascript(visit, researcher, run_jobs):
    make_works(owner=researcher)
    page = visit(ADD_URL, java_script_enabled=False)
    for name, value in {"name": "pilot", **IDENTITY}.items():
        page.locator(f"[name={name}]").fill(value)
    page.get_by_role("button", name="Save and check").click()
    expect(page.locator("h1")).to_contain_text("pilot")
    run_jobs()
    page.get_by_role("link", name="Open the study").click()
    page.get_by_role("button", name="Open the study").click()
    study = Study.objects.get()
    expect(page.locator("#join-link")).to_have_text(study.join_link)
    assert study.accepts_authors
    assert study.arms.first().name == "CCF"


def test_pages_are_accessible_at_phone_width(visit, study, live_server):
    corpus = f"/admin/recommender/corpus/{make_works(owner=study.owner).pk}"
    page, violations = visit("/admin/", viewport={"width": 360, "height": 700}), {}
    for path in [
        "/admin/",
        ADD_URL,
        *(get_admin_url(study, name) for name in ["overview", "change", "add_subjects", "members"]),
        *(f"/admin/recommender/corpus/{name}/" for name in ["add", "openalex"]),
        *(f"{corpus}/{name}/" for name in ["change", "users", "evaluate"]),
    ]:
        assert page.goto(live_server.url + path).ok
        page.locator("details").evaluate_all("all => all.forEach(details => details.open = true)")
        if found := get_accessibility_violations(page, "#content"):
            violations[path] = found
    assert violations == {}
