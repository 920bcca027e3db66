"""Which method recommended what. The participant's pages never read these tables."""

from collections.abc import Collection, Iterable

from django.db import models

from recommender.errors import InputError
from survey.models.questions import LetteredList
from survey.models.study import Study
from survey.models.subject import Judgment, Subject


def parse_run_descriptions(lines: Iterable[str], names: Collection[str]) -> dict[str, str]:
    """Parse lines of the form "NAME: DESCRIPTION", where NAME is one of the run `names`."""
    descriptions = {}
    for line in filter(None, map(str.strip, lines)):
        name = max((name for name in names if line.startswith(f"{name}:")), key=len, default=None)
        if name is None:
            known = ", ".join(names) or "none"
            raise InputError(
                f'"{line[:60]}" does not begin with the name of a run file or deferred arm, and a '
                f"colon. Their names: {known}."
            )
        descriptions[name] = line.removeprefix(f"{name}:").strip()
    return descriptions


class Run(models.Model):
    """The lists of a researcher's own algorithm, parsed from a run file."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="runs")
    name = models.TextField()
    description = models.TextField(blank=True)  # The researcher's, for the methods paragraph.
    lists = models.JSONField(default=dict)
    # A deferred arm: its lists are computed for submitted libraries while the study is open.
    to_come = models.BooleanField(default=False)
    # The run file, until a check has parsed it.
    upload = models.ForeignKey("jobs.Upload", models.SET_NULL, null=True, related_name="+")
    problems = models.JSONField(default=list)

    class Meta:
        ordering = ["pk"]
        verbose_name = "run file"
        constraints = [models.UniqueConstraint(fields=["study", "name"], name="one_run_a_name")]

    def __str__(self) -> str:
        return self.name


class Arm(models.Model):
    """A method of a study, with the parameters that made its lists."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="arms")
    name = models.TextField()
    method = models.TextField(blank=True)  # A spec for `parse_method`; blank for a run file.
    parameters = models.JSONField(default=dict)
    description = models.TextField(blank=True)

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["study", "name"], name="one_arm_a_name")]

    def __str__(self) -> str:
        return self.name


class Recommendation(models.Model):
    arm = models.ForeignKey(Arm, models.CASCADE, related_name="recommendations")
    judgment = models.ForeignKey(Judgment, models.CASCADE, related_name="+")
    rank = models.PositiveSmallIntegerField()
    score = models.FloatField()
    explanation = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"Rank {self.rank} of {self.arm}"


class Neighborhood(models.Model):
    arm = models.ForeignKey(Arm, models.CASCADE, related_name="neighborhoods")
    subject = models.ForeignKey(Subject, models.CASCADE, related_name="+")
    neighbors = models.JSONField()  # [user, similarity] pairs, the nearest first.

    def __str__(self) -> str:
        return f"Neighbors of {self.subject} for {self.arm}"


class ListProperties(models.Model):
    """The properties of one list that need no ratings. Each is null where it is undefined."""

    arm = models.ForeignKey(Arm, models.CASCADE, related_name="list_properties")
    subject = models.ForeignKey(Subject, models.CASCADE, related_name="+")
    popularity = models.FloatField(null=True)
    diversity = models.FloatField(null=True)
    median_year = models.FloatField(null=True)
    coauthor_share = models.FloatField(null=True)

    class Meta:
        verbose_name_plural = "list properties"

    def __str__(self) -> str:
        return f"Properties of {self.arm} for {self.subject}"


class ListLabelAssignment(models.Model):
    """Maps an arm to the lettered list that a subject saw. Arms with equal lists share one."""

    arm = models.ForeignKey(Arm, models.CASCADE, related_name="label_assignments")
    lettered_list = models.ForeignKey(LetteredList, models.CASCADE, related_name="+")

    def __str__(self) -> str:
        return f"{self.lettered_list} is {self.arm}"
