"""Select the replies that results may show, and redact identifiers from free text."""

import re
from collections.abc import Iterable

from django.db.models import QuerySet

from survey.models import Question, Reply, Study, Subject

REDACTED = "[removed]"
IDENTIFIER_PATTERN = re.compile(
    r"\b[\w.+'-]{1,64}@[\w-]+(?:\.[\w-]+)+"  # An e-mail address.
    r"|\b(?:https?://|www\.|[\w.-]{1,100}\.(?:org|com|edu|net|gov|io)/)\S*[^\s.,;:!?)]"
    r"|\b(?:[0-9a-f]{32}|[0-9a-f]{24})\b",  # A subject's token, or a Prolific id.
    re.IGNORECASE,
)


def get_reportable_replies(study: Study) -> QuerySet[Reply]:
    """Return the study's replies, except blank ones, previews' and contact details."""
    replies = Reply.objects.filter(question__study=study, question__contact=False)
    return replies.filter(subject__preview=False).exclude(value="").select_related("question")


def get_comments(study: Study) -> QuerySet[Reply]:
    """Return the text replies, newest first. They name no method, so they are not sealed."""
    comments = get_reportable_replies(study).filter(question__kind=Question.Kind.TEXT)
    return comments.select_related("subject").order_by("-pk")


def load_subject_names(study: Study) -> dict[str, list[str]]:
    """Map each subject's user key to the forms of their name. A key may be an id."""
    users = study.corpus.users.filter(key__in=study.subjects.values("user"))
    return {user.key: [user.name, user.display_name, *user.other_names] for user in users}


def redact_text(text: str, subject: Subject, names: Iterable[str] = ()) -> str:
    """Replace addresses, links, ids, and the user key and `names` of `subject` by `REDACTED`."""
    text = IDENTIFIER_PATTERN.sub(REDACTED, text)
    identifiers = {subject.user, subject.enrollment_key, subject.prolific_session, *names}
    # Longest first, since one form of a name may contain another.
    for name in sorted(identifiers, key=lambda name: (-len(name), name)):
        if name.casefold() in text.casefold() and (pattern := _build_name_pattern(name)):
            text = re.sub(rf"(?<!\w){pattern}(?!\w)", REDACTED, text)
    return text


def _build_name_pattern(name: str) -> str:
    """Return "" for a name such as "will" or "7": redacting an ordinary word would reveal it."""
    if re.search(r"[^\W\d]", name) and re.search(r"[\d_]|\w\.\w", name):
        return f"(?i:{re.escape(name)})"
    # Case-sensitive: "Will Read" is a name, and "will read" is not.
    return re.escape(name) if " " in name and not name.islower() else ""
