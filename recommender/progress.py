"""Progress reports from long-running functions to a terminal or a job's page."""

from collections.abc import Callable

type ProgressCallback = Callable[[str, int, int], None]
"""Called with the stage's name, the completed steps, and the total steps (0 if unknown)."""


def ignore_progress(stage: str, done: int, total: int) -> None:
    """The default `ProgressCallback`, which does nothing."""
