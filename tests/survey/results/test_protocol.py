import hashlib
import json

import pytest

from survey.models import Event, Study
from survey.results.protocol import find_registration
from survey.studies import lifecycle
from survey.studies.check import check_draft
from tests.factories import make_draft, rate_pool
from tests.survey.results.helpers import (
    get_study_url,
    read_text,
)


@pytest.fixture
def draft(corpus):
    draft = make_draft(corpus=corpus, owner=corpus.owner, seed=918273645, completion_code="C0DE")
    draft.questions.create(text="Tired?", kind="scale", options="No\nYes")
    check_draft(draft)
    return draft


@pytest.fixture
def download_protocol(draft, researcher_client):
    return lambda: researcher_client.post(get_study_url("protocol", draft)).content


def update_study(study, **fields):
    Study.objects.filter(pk=study.pk).update(**fields)
    study.refresh_from_db()


def test_the_protocol_tells_the_plan_ends_in_its_hash_and_keeps_secrets(draft, download_protocol):
    protocol = download_protocol()
    *lines, last = protocol.splitlines(keepends=True)
    assert last.split()[-1].decode() == hashlib.sha256(b"".join(lines)).hexdigest()
    plan = [draft.corpus.content_hash, "k = 20", draft.title, "Tired?", "No | Yes", "Pooled nDCG"]
    assert all(part in protocol.decode() for part in [*plan, "Subjects named or drawn: 2"])
    secrets = ["918273645", "u00", "C0DE", draft.join_token]
    assert [secret for secret in secrets if secret in protocol.decode()] == []
    assert download_protocol() == protocol
    assert draft.events.filter(kind=Event.Kind.PROTOCOL).count() == 1


def test_the_report_says_that_the_study_ran_as_its_hash_says(
    draft, download_protocol, export_results
):
    protocol = download_protocol()
    lifecycle.open_study(draft, "researcher")
    rate_pool(draft.subjects.first())
    lifecycle.close_study(draft, "researcher")
    files, digest = export_results(), protocol.split()[-1].decode()
    for report in ("report.html", "public/report.html"):
        assert f"The study ran as its protocol says (SHA-256 {digest}" in read_text(files, report)
    assert json.loads(files["public/study.json"])["protocol"]["differences"] == []
    assert download_protocol() == protocol


def test_the_report_says_what_differs(draft, download_protocol, export_results, researcher_client):
    download_protocol()
    update_study(
        draft, primary_metric="novelty", methods=["CCF", "NwCF", "BM25_10"], invitees="u00"
    )
    draft.questions.create(text="Why?")
    check_draft(draft)
    assert "has changed since" in researcher_client.get(get_study_url("protocol", draft)).text
    lifecycle.open_study(draft, "researcher")
    update_study(draft, consent="Other terms")
    draft.log_event(Event.Kind.EDITED, "researcher", "consent, title")
    files = export_results()
    assert json.loads(files["study.json"])["protocol"]["differences"] == [
        "BM25_20: dropped",
        "Consent: changed",
        "Primary metric: “Average novelty”, not “Pooled nDCG”",
        "Subjects named or drawn: “1”, not “2”",
        "Question 2: added",
        "Title: changed for a time while the study was open",
        "Early looks: 1",
    ]
    assert "The study departed from its protocol" in read_text(files, "public/report.html")


def test_a_draft_that_went_back_to_an_earlier_protocol_is_held_to_that(draft, download_protocol):
    first, title = download_protocol(), draft.title
    update_study(draft, title="Another")
    assert download_protocol() != first
    update_study(draft, title=title)
    event, differences, version_count = find_registration(draft)
    assert event.detail == first.split()[-1].decode()
    assert differences == []
    assert version_count == 2


def test_there_is_none_before_the_check_or_after_the_fact(draft, researcher_client, export_results):
    unchecked = make_draft("unchecked", draft.corpus, owner=draft.owner)
    lifecycle.open_study(draft, "researcher")
    for study, message in ((unchecked, "once it has passed its check"), (draft, "so it has none")):
        assert message in researcher_client.post(get_study_url("protocol", study), follow=True).text
    assert "its protocol" not in read_text(export_results("draft"))


def test_an_edited_text_is_never_quoted(draft, download_protocol, export_results):
    update_study(draft, thanks="Thanks")
    download_protocol()
    lifecycle.open_study(draft, "researcher")
    update_study(draft, thanks="Write to ann@example.org")
    files = export_results()
    assert "Thanks: changed" in read_text(files, "public/report.html")
    assert b"ann@" not in b"".join(files.values())


def test_the_hypothesis_and_list_length_are_part_of_the_protocol(draft, download_protocol):
    assert b"Focal method" not in download_protocol()
    update_study(draft, focal_method="CCF", margin=0.05, list_length=5, open_data=True)
    assert "Focal method: added" in find_registration(draft).differences
    protocol = download_protocol().decode()
    expected = ["Focal method: CCF", "equivalence: 0.05", "up to 5 articles", "Open data: yes"]
    assert [text for text in expected if text not in protocol] == []
    update_study(draft, focal_method="NwCF")
    assert find_registration(draft).differences == ["Focal method: “NwCF”, not “CCF”"]


def test_a_method_is_held_to_its_parameters_and_not_to_its_description(draft, download_protocol):
    download_protocol()
    draft.arms.update(description="Reworded.")
    assert find_registration(draft).differences == []
    draft.arms.filter(name="CCF").update(parameters={"k": 11})
    assert find_registration(draft).differences == ["CCF: changed"]


def test_the_order_only_ndcg_keeps_its_registered_name(draft, download_protocol):
    update_study(draft, primary_metric="ndcg")
    assert b"Primary metric: nDCG\n" in download_protocol()
