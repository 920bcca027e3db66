"""Link the subjects of existing copies by a key, and fix stored texts that bias or identify."""

import re
import secrets
from hashlib import sha256
from itertools import groupby
from typing import Any

from django.db import migrations

from recommender.formats.words import plain_words

EMAIL_PATTERN = re.compile(r"\(?(?:mailto:)?([^\s,;<>()@]+@[^\s,;<>()@]+\.[^\s,;<>()@]+)\)?")
USER_IN_NOTE = re.compile(r"(line \d+: )user .*?, (article )")
OLD_INSTRUCTIONS = (
    "You will see articles that were chosen for you from the ones you already know, "
    "one at a time and in random order.\n\n"
    "Judge each from its title and abstract. If the abstract is missing, you may follow "
    "the links to find it, but please read no further than the abstract."
)


def hash_identifiers(study: Any, names: list[str], emails: list[str]) -> list[str]:
    """Return the digests that `survey.studies.copies` looks up in `Study.person_keys`."""
    words = (" ".join(sorted(plain_words(name).split())) or name for name in names if name)
    identifiers = [f"{study.corpus_id}:{name}" for name in words]
    identifiers += [email.casefold() for email in emails if email]
    return [sha256(f"{study.family}:{text}".encode()).hexdigest()[:16] for text in identifiers]


def assign_person_keys(apps: Any, schema_editor: Any) -> None:
    subject_model, user_model = (
        apps.get_model(name) for name in ["survey.Subject", "recommender.CorpusUser"]
    )
    studies = apps.get_model("survey", "Study").objects.order_by("family", "pk")
    for _, family in groupby(studies, lambda study: study.family):
        keys: dict[str, str] = {}  # By digest.
        drafts = []
        for study in family:
            subjects = list(study.subjects.all())
            users = user_model._base_manager.filter(corpus=study.corpus_id)
            named = users.filter(key__in=study.subjects.values("user"))
            names = dict(named.values_list("key", "name"))
            current_emails = {subject.email.lower() for subject in subjects}
            used_keys = set()
            for subject in subjects:
                digests, by_name = [], []
                if not subject.enrollment_key:  # Self-enrolled subjects were never copied.
                    user = subject.user if subject.library == "corpus" else ""
                    # A former address that another subject has now was never this one's.
                    former = sorted(set(subject.former_emails) - current_emails)
                    digests = hash_identifiers(study, [user], [subject.email, *former])
                    by_name = hash_identifiers(study, [names.get(user, "")], [])
                known = (keys[digest] for digest in digests if digest in keys)
                unused = (key for key in known if key not in used_keys)
                subject.person_key = next(unused, secrets.token_hex(16))
                used_keys.add(subject.person_key)
                for digest in by_name:  # Homonyms share a name, so it only links draft lines.
                    keys.setdefault(digest, subject.person_key)
                keys |= dict.fromkeys(digests, subject.person_key)
            subject_model._base_manager.bulk_update(subjects, ["person_key"], batch_size=500)
            if study.state == "draft":
                drafts.append(study)
        for draft in drafts:
            link_invitee_lines(draft, keys)


def link_invitee_lines(draft: Any, keys: dict[str, str]) -> None:
    for line in filter(None, map(str.strip, draft.invitees.splitlines())):
        emails = EMAIL_PATTERN.findall(line)[-1:]
        name = EMAIL_PATTERN.sub("", line).strip(' \t,;<>"')
        digests = hash_identifiers(draft, [name], emails)
        key = next((keys[digest] for digest in digests if digest in keys), secrets.token_hex(16))
        for digest in digests:
            draft.person_keys[digest] = keys.setdefault(digest, key)
    draft.save(update_fields=["person_keys"])


def remove_users_from_notes(apps: Any, schema_editor: Any) -> None:
    """The notes on a run file named users, and outlived their withdrawal."""

    def redact_notes(notes: list[str]) -> list[str]:
        return [USER_IN_NOTE.sub(r"\1\2", note) for note in notes]

    for run in apps.get_model("survey", "Run").objects.only("problems"):
        run.problems = redact_notes(run.problems)
        run.save(update_fields=["problems"])
    for study in apps.get_model("survey", "Study").objects.all():
        if study.check_report:
            study.check_report["notes"] = redact_notes(study.check_report.get("notes", []))
            study.save(update_fields=["check_report"])


def fix_default_instructions(apps: Any, schema_editor: Any) -> None:
    """Only in drafts without a protocol: a registered protocol quotes the instructions."""
    drafts = apps.get_model("survey", "Study").objects.filter(state="draft")
    instructions = OLD_INSTRUCTIONS.replace(" from the ones you already know", "")
    untouched = drafts.filter(instructions=OLD_INSTRUCTIONS).exclude(events__kind="protocol")
    untouched.update(instructions=instructions)


class Migration(migrations.Migration):
    atomic = False  # PostgreSQL cannot alter a table in the transaction that changed its rows.
    dependencies = [("survey", "0006_study_settings")]
    operations = [
        migrations.RunPython(assign_person_keys, atomic=True),
        migrations.RunPython(remove_users_from_notes, atomic=True),
        migrations.RunPython(fix_default_instructions, atomic=True),
        migrations.RemoveField("subject", "former_emails"),
    ]
