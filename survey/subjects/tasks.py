"""The background jobs that send mail. Each can be interrupted and run again."""

from typing import Any

from django.db import transaction

from survey.models import Study
from survey.subjects import invitations, mail
from survey.tasks import enqueue_study_job


def enqueue_mailing(study: Study, actor: str, reminder: bool) -> None:
    title = f"Send {'reminders' if reminder else 'invitations'} for {study}"
    enqueue_study_job(study, title, send_mailing, actor=actor, reminder=reminder)


def send_mailing(job: Any, actor: str, reminder: bool) -> str:
    study = job.studyjob.study
    if not study.is_closed:
        mail.send_links(study, actor, reminder, job.report_progress, job.created)
    return study.get_absolute_url()


def enqueue_announcement(study: Study, actor: str) -> None:
    """Queue the messages to those whose deferred lists have arrived, if mail is configured."""
    if not mail.find_configuration_problem():
        enqueue_study_job(study, f"Announce the lists of {study}", send_announcement, actor=actor)


def send_announcement(job: Any, actor: str) -> str:
    study = job.studyjob.study
    if not study.is_closed:
        mail.announce_lists(study, actor, job.report_progress)
    return study.get_absolute_url()


@transaction.atomic
def enqueue_invitations(study: Study, actor: str, count: int = 0, reminder: bool = False) -> None:
    """Draw `count` more authors, then send the unsent invitations, or else the due reminders."""
    cancel_scheduled_invitations(study, reminder)  # The new job takes over their messages.
    title = f"{'Remind' if reminder else 'Invite'} authors for {study}"
    enqueue_study_job(study, title, send_invitations, actor=actor, reminder=reminder, count=count)


def get_invitation_jobs(study: Study) -> Any:
    return study.jobs.filter(function=f"{__name__}.{send_invitations.__name__}")


def cancel_scheduled_invitations(study: Study, reminder: bool) -> None:
    for job in get_invitation_jobs(study).active().filter(arguments__reminder=reminder):
        if job.is_scheduled:
            job.delete()


def send_invitations(job: Any, actor: str, reminder: bool, count: int) -> str:
    def save_count(remaining_count: int) -> None:
        job.update_fields(arguments=job.arguments | {"count": remaining_count})

    study = job.studyjob.study
    if not study.is_closed:
        invitations.check_can_invite(study)
        if count:
            invitations.draw_invitations(study, count, job.report_progress, save_count)
        mail.send_invitations(study, actor, reminder, job.report_progress)
    return study.get_absolute_url()
