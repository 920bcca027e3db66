"""Create, check and open a study in one step, for the command line and the demo."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.text import capfirst

from recommender.corpora.runs import read_run
from recommender.errors import InputError
from recommender.models import Corpus
from recommender.progress import ProgressCallback, ignore_progress
from survey import texts
from survey.models import Run, Study
from survey.models.history import COMMAND_LINE
from survey.models.lists import parse_run_descriptions
from survey.models.study import get_field_label
from survey.studies.check import check_draft
from survey.studies.lifecycle import delete_study, open_study


def create_study(
    name: str,
    corpus: Corpus,
    *,
    subjects: Iterable[str] = (),
    runs: Iterable[Path] = (),
    run_descriptions: Iterable[str] = (),
    progress: ProgressCallback = ignore_progress,
    **fields: Any,
) -> Study:
    """Return an open study with the model `fields`. If any step fails, nothing is stored."""
    fields.setdefault("min_posts", corpus.default_min_posts)
    study = Study(name=name, corpus=corpus, invitees="\n".join(subjects), **fields)
    study.attention_checks = fields.get("attention_checks", study.default_attention_checks)
    _validate_fields(study)
    new_runs = _read_runs(study, list(runs), run_descriptions)
    study.save()
    try:
        study.runs.bulk_create(new_runs)
        study.questions.create(text=texts.get_closing_question())
        check_draft(study, progress)
        open_study(study, COMMAND_LINE)
    except BaseException:
        delete_study(study)
        raise
    return study


def _read_runs(study: Study, paths: list[Path], description_lines: Iterable[str]) -> list[Run]:
    names = [path.stem for path in paths]
    if len(set(names)) < len(names):
        raise InputError("Two run files have the same name, which names their arm. Rename one.")
    descriptions = parse_run_descriptions(description_lines, names)
    runs = [Run(study=study, name=name, description=descriptions.get(name, "")) for name in names]
    for run, path in zip(runs, paths, strict=True):
        run.lists, run.problems = read_run(path, study.corpus)
    return runs


def _validate_fields(study: Study) -> None:
    try:
        study.full_clean()
    except ValidationError as error:
        lines = (
            f"{capfirst(get_field_label(name))}: {' '.join(messages)}"
            for name, messages in error.message_dict.items()
        )
        raise InputError("\n".join(lines)) from error
