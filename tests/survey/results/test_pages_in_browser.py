import pytest
from django.urls import reverse

from survey.studies.check import check_draft
from tests.factories import make_draft
from tests.pages import copy_session, get_accessibility_violations

LOAD_IMAGES = """() => Promise.all([...document.images].map(image => {
    image.loading = "eager";
    return image.decode();
})).then(images => images.length)"""


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_the_pages_are_legible_and_fit_a_phone(
    live_server, closed_study, researcher_client, new_page, theme
):
    first = closed_study.subjects.get(number=1)
    page = new_page(color_scheme=theme, viewport={"width": 360, "height": 700})
    copy_session(researcher_client, page, live_server.url)
    closed_study.questions.create(text="Tired?", kind="scale").replies.create(
        subject=first, value="2"
    )
    first.replies.create(question=closed_study.questions.first(), value="Long" * 40)
    check_draft(draft := make_draft(corpus=closed_study.corpus, owner=closed_study.owner))
    console_messages = []
    page.on("console", lambda message: console_messages.append(message.text))
    images = {
        reverse("admin:survey_study_results", args=[closed_study.pk]): 4,
        reverse("admin:survey_study_planning", args=[draft.pk]): 0,
        reverse("admin:survey_subject_lists", args=[first.pk]): 0,
        reverse("admin:survey_study_comments", args=[closed_study.pk]): 0,
        reverse("admin:survey_study_protocol", args=[draft.pk]): 0,
    }
    for path, count in images.items():
        page.goto(live_server.url + path)
        assert page.evaluate(LOAD_IMAGES) == count
        assert console_messages == []
        assert get_accessibility_violations(page, ".results") == []


def test_the_report_needs_no_other_file(
    transactional_db, new_page, closed_study, researcher_client, tmp_path
):
    download = reverse("admin:survey_study_download", args=[closed_study.pk])
    report = tmp_path / "report.html"
    report.write_bytes(researcher_client.get(download, {"file": report.name}).content)
    page, requests = new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    assert page.evaluate(LOAD_IMAGES) == 4
    assert requests == [report.as_uri()]
