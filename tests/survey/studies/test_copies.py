import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from survey.models import Study, Subject, Withdrawal
from survey.studies import lifecycle
from survey.studies.check import check_draft
from survey.studies.copies import copy_study
from survey.subjects import answers, mail
from survey.subjects.withdrawal import replace_subject, set_exclusion, withdraw_subject
from tests.factories import make_corpus, make_draft, make_researcher, make_study, rate_pool

PEOPLE = ["u00, zero@example.org", "u01, one@example.org", "new@example.org"]


@pytest.fixture
def study(corpus):
    return make_study(corpus=corpus, owner=corpus.owner, subjects=PEOPLE)


def check_and_open(draft):
    check_draft(draft)
    lifecycle.open_study(draft, "researcher")
    return draft


def get_pending_addresses(study):
    return [subject.email for subject in mail.get_recipients(study, reminder=False)]


def test_copy_has_invitees_questions_and_a_new_seed(study):
    rate_pool(study.subjects.get(number=1))
    copy = copy_study(study)
    assert copy.name == "study (copy 1)"
    assert copy.state == "draft"
    assert copy.invitees.splitlines() == PEOPLE
    assert copy.questions.count() == 1
    assert study.questions.count() == 1
    assert copy.subjects.count() == 0
    assert copy.seed != study.seed
    assert copy_study(study).name == "study (copy 2)"


def test_copy_of_a_draft_draws_the_same_subjects(corpus):
    draft = make_draft(corpus=corpus, invitees="", random_subjects=4)
    unchecked_copy = copy_study(draft)
    check_draft(draft)
    drawn = list(draft.subjects.order_by("number").values_list("user"))
    for copy in [unchecked_copy, copy_study(draft)]:
        check_draft(copy)
        assert list(copy.subjects.order_by("number").values_list("user")) == drawn


def test_copy_keeps_members_unless_a_member_copies(study):
    member = make_researcher("member")
    study.members.add(member)
    members_copy, shared = copy_study(study, member), copy_study(study, study.owner)
    assert members_copy.owner == member
    assert list(members_copy.members.all()) == []
    assert shared.owner == study.owner
    assert list(shared.members.all()) == [member]
    assert members_copy.events.get().actor == "member"


def test_withdrawal_propagates_to_all_draft_copies(study):
    unchecked, checked = copy_study(study), copy_study(study)
    check_draft(checked)
    copy_of_copy = copy_study(checked)
    Study.objects.filter(pk=copy_of_copy.pk).update(invitees="U00\n<NEW@example.org>\nu01")
    for number in [1, 3]:
        withdraw_subject(study.subjects.get(number=number))
    drafts = Study.objects.filter(state="draft").order_by("pk")
    assert [draft.invitees for draft in drafts] == [PEOPLE[1], PEOPLE[1], "u01"]
    assert [subject.user for subject in check_and_open(checked).subjects.all()] == ["u01"]
    assert get_pending_addresses(check_and_open(unchecked)) == ["one@example.org"]


def test_withdrawal_propagates_to_open_studies_of_the_family_only(study):
    unrelated = make_study("unrelated", study.corpus, PEOPLE, owner=study.owner)
    one, two = check_and_open(copy_study(study)), check_and_open(copy_study(study))
    link = two.subjects.get(user="u00").token
    withdraw_subject(one.subjects.get(user="u00"))
    assert Withdrawal.objects.find_by_token(link).study == two
    for related in [study, two]:
        related.refresh_from_db()
        assert get_pending_addresses(related) == ["one@example.org", "new@example.org"]
        assert related.withdrawn == 1
        assert related.events.last().kind == "withdrawn"
    assert Subject.objects.get(user="u00").study == unrelated


@pytest.mark.parametrize("from_copy", [False, True])
def test_withdrawal_propagates_after_an_address_change(study, from_copy):
    draft, copy = copy_study(study), check_and_open(copy_study(study))
    mail.change_address(study.subjects.get(number=3), "moved@example.org", "researcher")
    withdraw_subject((copy if from_copy else study).subjects.get(number=3))
    draft.refresh_from_db()
    assert draft.invitees.splitlines() == PEOPLE[:2]
    assert (
        get_pending_addresses(study)
        == get_pending_addresses(copy)
        == ["zero@example.org", "one@example.org"]
    )


@pytest.mark.parametrize("from_copy", [False, True])
def test_reassigned_address_removes_no_other_subject(study, from_copy):
    mail.change_address(study.subjects.get(number=3), "moved@example.org", "researcher")
    mail.change_address(study.subjects.get(number=1), "new@example.org", "researcher")
    copy = check_and_open(copy_study(study))
    if from_copy:
        withdraw_subject(copy.subjects.get(number=1))
        assert get_pending_addresses(study) == ["one@example.org", "moved@example.org"]
    else:
        withdraw_subject(study.subjects.get(number=3))
        assert get_pending_addresses(copy) == ["new@example.org", "one@example.org"]


def test_copy_on_another_corpus_is_linked_by_address_only(study):
    copy = copy_study(study)
    copy.corpus = make_corpus("other")
    copy.invitees = "u00, other@example.org\nu02, one@example.org"
    copy.save()
    check_and_open(copy)
    for user in ["u00", "u01"]:
        withdraw_subject(study.subjects.get(user=user))
    assert get_pending_addresses(copy) == ["other@example.org"]


def test_withdrawal_by_a_researcher_is_logged_in_the_original(study):
    withdraw_subject(check_and_open(copy_study(study)).subjects.get(user="u00"), "a colleague")
    assert study.events.last().actor == "a colleague"


def test_withdrawal_keeps_answers_in_a_copy_and_deletes_the_address(study):
    copied_subject = rate_pool(check_and_open(copy_study(study)).subjects.get(user="u00"), count=3)
    withdraw_subject(study.subjects.get(user="u00"))
    copied_subject.refresh_from_db()
    assert copied_subject.email == ""
    assert copied_subject.judgments.exclude(relevance=None).count() == 3


def test_withdrawal_of_a_self_enrolled_subject_changes_no_copy(study):
    copy = copy_study(study)
    claimant = study.subjects.create(number=9, user="u00", enrollment_key="a visit")
    answers.record_consent(claimant)
    withdraw_subject(claimant)
    copy.refresh_from_db()
    assert copy.invitees.splitlines() == PEOPLE


def test_excluded_subject_is_not_copied(study):
    set_exclusion(study.subjects.get(user="u00"), "Asked not to be contacted.", "researcher")
    assert copy_study(study).invitees.splitlines() == PEOPLE[1:]


def test_unverified_claim_is_not_copied_and_its_withdrawal_keeps_the_author(study):
    study.subjects.filter(number=3).update(user="u00", library=Subject.Source.AUTHOR)
    copy = copy_study(study)
    assert copy.invitees.splitlines() == PEOPLE
    withdraw_subject(study.subjects.get(number=3))
    copy.refresh_from_db()
    assert copy.invitees.splitlines() == PEOPLE[:2]


@pytest.mark.parametrize("is_checked", [False, True])
def test_draft_and_its_copy_stay_linked_after_another_check(corpus, is_checked):
    draft = make_draft(corpus=corpus, invitees="\n".join(PEOPLE))
    if is_checked:
        check_draft(draft)
    copy = check_and_open(copy_study(draft))
    withdraw_subject(check_and_open(draft).subjects.get(number=3))
    assert get_pending_addresses(copy) == ["zero@example.org", "one@example.org"]


def test_checked_copy_stays_checked_after_a_withdrawal(study):
    copy = copy_study(study)
    check_draft(copy)
    withdraw_subject(study.subjects.get(number=1))
    lifecycle.open_study(copy, "researcher")
    assert copy.count_invited() == 2
    assert get_pending_addresses(copy) == ["one@example.org", "new@example.org"]


def test_withdrawal_queries_do_not_grow_with_the_copy(corpus):
    def count_queries(size):
        people = [f"u{number:02}, {number}@example.org" for number in range(size)]
        study = make_study(f"study {size}", corpus, people)
        check_draft(copy_study(study))
        with CaptureQueriesContext(connection) as queries:
            withdraw_subject(study.subjects.get(number=1))
        return len(queries)

    assert count_queries(2) >= count_queries(12)


def test_replacement_of_a_subject_stays_linked_to_the_copies(study, run_jobs):
    copy = copy_study(study)
    replace_subject(study.subjects.get(number=1), "right@example.org", "researcher")
    run_jobs()
    withdraw_subject(study.subjects.get(email="right@example.org"))
    copy.refresh_from_db()
    assert copy.invitees.splitlines() == PEOPLE[1:]
