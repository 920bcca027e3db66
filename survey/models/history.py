from django.db import models
from django.utils.text import capfirst

from survey.models.study import Study, get_field_label
from survey.models.subject import Subject

COMMAND_LINE = "command line"
"""The actor of an event that no logged-in researcher caused."""
FORM_FIELD_NAMES = {
    "chosen": "methods",
    "tuned": "methods",
    "selected_methods": "methods",
    "custom_methods": "methods",
    "kept_runs": "run_files",
    "new_runs": "run_files",
    "run_file": "run_files",
    "to_come": "deferred_arms",
}
"""Maps form fields that are stored in an event's `detail` to the setting that they change."""


class Event(models.Model):
    """An entry in a study's history, written in the same transaction as the change it records."""

    class Kind(models.TextChoices):
        CREATED = "created", "Created the study"
        REVISED = "revised", "Changed the draft"
        OPENED = "opened", "Opened the study"
        EDITED = "edited", "Changed the open study"
        INVITED = "invited", "Sent invitations"
        REMINDED = "reminded", "Sent reminders"
        READDRESSED = "readdressed", "Changed a subject’s address"
        KEY = "key", "Downloaded the links and identities"
        EARLY_LOOK = "early_look", "Took an interim look at the results"
        LOOK = "look", "Saw the results"
        EXCLUDED = "excluded", "Excluded a subject"
        INCLUDED = "included", "Reverted an exclusion"
        WITHDRAWN = "withdrawn", "Deleted a subject at their request"
        ADDED = "added", "Added a subject"
        FREED = "freed", "Released an enrollment slot"
        SHARED = "shared", "Changed the study’s members"
        PROTOCOL = "protocol", "Downloaded the protocol"
        LIBRARIES = "libraries", "Downloaded the libraries"
        RUN = "run", "Uploaded a run file"
        CLOSED = "closed", "Closed the study"

    study = models.ForeignKey(Study, models.CASCADE, related_name="events")
    # An event about a subject is deleted with that subject.
    subject = models.ForeignKey(Subject, models.CASCADE, null=True, related_name="+")
    kind = models.CharField(max_length=20, choices=Kind)
    actor = models.CharField(max_length=150)
    detail = models.TextField(blank=True)
    # The protocol as it was downloaded, for comparison with the study.
    protocol = models.JSONField(null=True, blank=True)
    at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.get_kind_display()

    @property
    def description(self) -> str:
        """`detail` for display. That of a change lists field names, which become their labels."""
        if self.kind not in (self.Kind.REVISED, self.Kind.EDITED):
            return self.detail
        names = (FORM_FIELD_NAMES.get(name, name) for name in self.detail.split(", "))
        return capfirst(", ".join(dict.fromkeys(map(get_field_label, names))))
