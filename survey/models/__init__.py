from survey.models.history import Event
from survey.models.invitations import AddressKey, Campaign, Invitation, Unsubscription
from survey.models.jobs import StudyJob
from survey.models.libraries import SubmittedLibrary
from survey.models.lists import (
    Arm,
    ListLabelAssignment,
    ListProperties,
    Neighborhood,
    Recommendation,
    Run,
)
from survey.models.questions import LetteredList, Question, Reply
from survey.models.study import Study
from survey.models.subject import AttentionCheck, Judgment, Status, Subject
from survey.models.withdrawal import Withdrawal

__all__ = [
    "AddressKey",
    "Arm",
    "AttentionCheck",
    "Campaign",
    "Event",
    "Invitation",
    "Judgment",
    "LetteredList",
    "ListLabelAssignment",
    "ListProperties",
    "Neighborhood",
    "Question",
    "Recommendation",
    "Reply",
    "Run",
    "Status",
    "Study",
    "StudyJob",
    "Subject",
    "SubmittedLibrary",
    "Unsubscription",
    "Withdrawal",
]
