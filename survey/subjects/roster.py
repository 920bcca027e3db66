"""The private table that maps pseudonyms to people, and whom to pay. No result contains it."""

from collections.abc import Iterable
from typing import Any

from recommender.formats.io.csv_writer import Rows
from survey.models import Reply, Study
from survey.models.withdrawal import hash_prolific_id

COLUMNS = {
    "subject": lambda subject: subject.pseudonym,
    "user": lambda subject: subject.user,
    "email": lambda subject: subject.email,
    "prolific_pid": lambda subject: subject.prolific_pid,
    "prolific_study": lambda subject: subject.prolific_study,
    "prolific_session": lambda subject: subject.prolific_session,
    "link": lambda subject: subject.link,
    "status": lambda subject: subject.status,
    "completed": lambda subject: "yes" if subject.pool_rated else "no",
    "articles_rated": lambda subject: subject.rated,
    "minutes": lambda subject: subject.minutes,
    "failed_checks": lambda subject: subject.failed_checks,
    "flags": lambda subject: ";".join(subject.flags),
}


def list_subjects(study: Study) -> list[Any]:
    return list(study.subjects.with_status().with_progress().order_by("number"))


def build_roster(study: Study) -> tuple[list[str], Rows]:
    """Return a header and one row per subject: `COLUMNS`, then their contact details."""
    questions = list(study.questions.filter(contact=True))
    replies = Reply.objects.filter(question__in=questions)
    values = {(reply.subject_id, reply.question_id): reply.value for reply in replies}
    rows = [
        [
            *(get_value(subject) for get_value in COLUMNS.values()),
            *(values.get((subject.pk, question.pk), "") for question in questions),
        ]
        for subject in list_subjects(study)
    ]
    headings = (f"{q.text} (reply)" if q.text in COLUMNS else q.text for q in questions)
    return add_notice_column(study, [*COLUMNS, *headings], rows)


def add_notice_column(study: Study, header: list[str], rows: Rows) -> tuple[list[str], Rows]:
    """Mark each row as synthetic, if the study's corpus is."""
    notice = study.synthetic_notice
    return ([*header, "notice"], ([*row, notice] for row in rows)) if notice else (header, rows)


def list_payable_ids(study: Study, candidates: Iterable[str] = ()) -> list[str]:
    """Return the Prolific ids that earned the completion code, including flagged and excluded ones.

    A withdrawn subject's id is deleted, so it is returned only if it is among `candidates`.
    """
    ids = [subject.prolific_pid for subject in study.subjects.with_rated_pool().order_by("number")]
    digests = get_payable_withdrawals(study)
    ids += [pid for pid in candidates if hash_prolific_id(study, pid) in digests]
    return list(dict.fromkeys(filter(None, ids)))


def get_payable_withdrawals(study: Study) -> set[str]:
    """Return the digests of withdrawn ids that earned the code, and that no subject still has."""
    subjects = study.subjects.with_rated_pool()
    known = {hash_prolific_id(study, subject.prolific_pid) for subject in subjects}
    payable = study.withdrawals.filter(to_pay=True).values_list("prolific_digest", flat=True)
    return set(payable) - known
