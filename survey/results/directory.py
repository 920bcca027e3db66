"""Write an export to a directory atomically, replacing only files of an earlier export of it."""

import csv
import json
import tempfile
from contextlib import ExitStack
from pathlib import Path

from recommender.errors import InputError
from survey.analysis.definitions import METRICS
from survey.results.export import MANIFEST_NAME, compute_digest
from survey.results.metadata import METADATA_NAME


def write_directory(directory: Path, files: dict[str, bytes], source: Path | None = None) -> None:
    """Write all of `files` or none. `source`, the analyzed file, is never replaced."""
    directory = directory.resolve()
    try:
        if directory.exists():
            _update_directory(directory, files, source and source.resolve())
        else:
            _create_directory(directory, files)
    except OSError as error:
        raise InputError(f"Cannot write to {directory}: {error.strerror}.") from error


def _create_directory(directory: Path, files: dict[str, bytes]) -> None:
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory.parent, prefix=".export-") as staging:
        _write_files(Path(staging, "new"), files).rename(directory)


def _update_directory(directory: Path, files: dict[str, bytes], source: Path | None) -> None:
    """Replace files one by one: `directory` may hold other files, or be a mount point."""
    own_files, conflict_reason = _find_own_files(directory, files)
    replaceable = [name for name in own_files if directory / name != source]
    files = {name: content for name, content in files.items() if directory / name != source}
    replaceable += [
        name
        for name, content in files.items()
        if name not in replaceable and _has_digest(directory, name, compute_digest(content))
    ]
    if conflicts := [n for n in files if (directory / n).exists() and n not in replaceable]:
        raise InputError(
            f"{directory / conflicts[0]} would be overwritten, but {conflict_reason}. Nothing was "
            "written. Move it away, or choose another directory with --out."
        )
    with (
        tempfile.TemporaryDirectory(dir=directory, prefix=".export-") as staging,
        ExitStack() as rollback,
    ):
        staged = _write_files(Path(staging, "new"), files)
        moves = [(directory / name, Path(staging, "old", name)) for name in replaceable]
        for path, target in [*moves, *((staged / name, directory / name) for name in files)]:
            target.parent.mkdir(parents=True, exist_ok=True)
            rollback.callback(path.rename(target).rename, path)
        rollback.pop_all()


def _write_files(directory: Path, files: dict[str, bytes]) -> Path:
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    return directory


def _find_own_files(directory: Path, files: dict[str, bytes]) -> tuple[list[str], str]:
    """Return the unmodified files of an earlier export of the same results.

    The second value says why any other file in `directory` must not be replaced.
    """
    try:
        digests = dict(json.loads((directory / MANIFEST_NAME).read_bytes())["sha256"])
        if (METADATA_NAME in digests) != (METADATA_NAME in files):
            return [], "it was written by the other of export_results and analyze"
        if METADATA_NAME in files:
            old, new = map(
                json.loads, [(directory / METADATA_NAME).read_bytes(), files[METADATA_NAME]]
            )
            # Exports of the first release have no id.
            if any(
                old[key] != new[key]
                for key in (["id"] if "id" in old else ["name", "seed", "opened_at"])
            ):
                return [], "it belongs to the export of another study"
            if _has_lost_subjects(old["subjects"], new["subjects"]):
                return (
                    [],
                    "that export has more subjects than the study has now, as after an older "
                    "backup was restored",
                )
        elif "judgments.csv" in digests and "judgments.csv" not in files:
            return [], "that analysis has the single answers, and this one does not"
        elif not _has_same_answers((directory / "metrics.csv").read_bytes(), files["metrics.csv"]):
            return [], "it belongs to the analysis of another file"
    except OSError, ValueError, LookupError, TypeError, csv.Error:
        return [], "the directory holds no intact earlier export"
    unmodified = [name for name in digests if _has_digest(directory, name, digests[name])]
    return [*unmodified, MANIFEST_NAME], "it was edited or added since the last export"


def _has_lost_subjects(old: dict[str, int], new: dict[str, int]) -> bool:
    """Return True if withdrawals and exclusions cannot explain the change in subject counts."""
    withdrawn_count = new["withdrawn"] - old["withdrawn"]
    return (
        old["started"] > new["started"] + withdrawn_count
        or old["counted"] > new["counted"] + new["excluded"] + withdrawn_count
    )


def _has_same_answers(old_csv: bytes, new_csv: bytes) -> bool:
    """Return True if most rows recur, as they do for a file that was corrected or has grown."""
    old, new = _parse_metric_rows(old_csv), _parse_metric_rows(new_csv)
    return 2 * len(old & new) > len(old)


def _parse_metric_rows(content: bytes) -> set[tuple[str, ...]]:
    _, *rows = csv.reader(content.decode().splitlines())
    return {tuple(row[: 2 + len(METRICS)]) for row in rows}


def _has_digest(directory: Path, name: str, digest: str) -> bool:
    path = (directory / name).resolve()
    is_inside = path.is_relative_to(directory) and path.is_file()
    return is_inside and compute_digest(path.read_bytes()) == digest
