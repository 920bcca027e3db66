"""The files of an export. Each is rendered on demand, so that one download is fast."""

import hashlib
import io
import json
import zipfile
from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import product
from pathlib import Path

import pandas as pd
from django.template.loader import render_to_string

from recommender.formats.io.csv_writer import encode_csv
from recommender.progress import ProgressCallback, ignore_progress
from survey.analysis.definitions import SYNTHETIC_NOTICE
from survey.analysis.reporting import codebook, tables, trec
from survey.analysis.reporting.codebook import SYNTHETIC_COLUMN, Codebook
from survey.analysis.reporting.latex import render_latex
from survey.analysis.reporting.verdict import format_verdict
from survey.analysis.scores import JudgmentAnalysis, MetricAnalysis
from survey.results import report
from survey.results.metadata import METADATA_NAME
from survey.results.results import StudyResults

MANIFEST_NAME = "manifest.json"
PUBLIC_PREFIX = "public/"

Renderers = dict[str, Callable[[], bytes | str]]


def list_files(results: StudyResults, metric: str = "") -> Renderers:
    """Return a renderer for each file name. Figures show `metric`, by default the primary one."""
    analysis = results.analysis
    notice = SYNTHETIC_NOTICE if analysis.setup.synthetic else ""
    renderers: Renderers = {"report.html": partial(report.render_report, results)}
    renderers |= _list_csv_files(results)
    for name, suffix in product(results.figure_names, ("svg", "png", "pdf")):
        renderers[f"{name}.{suffix}"] = partial(results.render_figure, name, suffix, metric)
    for name, build_table in _list_paper_tables(results).items():
        renderers[f"latex/{name}.tex"] = partial(_render_table, name, build_table, notice)
    if results.metadata:
        renderers[METADATA_NAME] = partial(_format_json, results.metadata)
    if isinstance(analysis, JudgmentAnalysis):
        renderers["trec/qrels.txt"] = partial(trec.format_qrels, analysis)
        for method, name in trec.build_run_names(analysis.methods).items():
            renderers[f"trec/{name}.run"] = partial(trec.format_run, analysis, method)
    if results.public:
        context = {"synthetic": notice}
        renderers["PRIVATE.txt"] = partial(render_to_string, "results/private.txt", context)
        public_files = list_files(results.public, metric)
        renderers |= {PUBLIC_PREFIX + name: render for name, render in public_files.items()}
    return renderers


def render_export(
    results: StudyResults, progress: ProgressCallback = ignore_progress
) -> dict[str, bytes]:
    """Render every file, and a manifest by which a later export recognizes them."""
    files = _render_files(list_files(results), progress)
    manifest = {
        **(SYNTHETIC_COLUMN if results.analysis.setup.synthetic else {}),
        "study": results.metadata and results.metadata["name"],
        "sha256": {name: compute_digest(content) for name, content in files.items()},
    }
    return files | {MANIFEST_NAME: _format_json(manifest).encode()}


def summarize_export(results: StudyResults, directory: Path) -> str:
    """Return the message that a command prints after writing `results` to `directory`."""
    analysis = results.analysis
    lines = [SYNTHETIC_NOTICE] if analysis.setup.synthetic else []
    lines += [
        format_verdict(analysis, analysis.primary_metric),
        *report.list_notes(results),
        ", ".join(f"{label}: {count:,}" for label, count in results.format_turnout()) + ".",
        f"Wrote the results to {directory}. Start with {directory / 'report.html'}.",
    ]
    if results.public:
        public_directory = directory / PUBLIC_PREFIX
        lines.append(f"Publish only {public_directory}. The other files can identify subjects.")
    return "\n".join(lines)


def compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def list_archives(results: StudyResults) -> Renderers:
    """Return renderers for a zip of all files, and for one of the public files."""
    public = list_files(results.public) if results.public else {}
    return {
        "results.zip": lambda: _build_zip(render_export(results)),
        "public.zip": lambda: _build_zip(_render_files(public)),
    }


def _render_files(
    renderers: Renderers, progress: ProgressCallback = ignore_progress
) -> dict[str, bytes]:
    files = {}
    for done, (name, render) in enumerate(renderers.items()):
        progress("Making files", done, len(renderers))
        content = render()
        files[name] = content.encode() if isinstance(content, str) else content
    return files


def _build_zip(files: dict[str, bytes]) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)  # Its default date is constant.
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def _list_csv_files(results: StudyResults) -> Renderers:
    analysis, subjects, replies = results.analysis, results.subjects, results.replies
    frames: dict[str, Callable[[], pd.DataFrame]] = {
        "means.csv": lambda: pd.concat(analysis.means, names=["metric", "method"]).reset_index(),
        "comparisons.csv": lambda: _build_comparisons_frame(analysis),
        "codebook.csv": lambda: _build_codebook_frame(book, analysis.setup.synthetic),
    }
    if not analysis.is_aggregate:
        frames["metrics.csv"] = lambda: _build_metrics_frame(analysis)
    if isinstance(analysis, JudgmentAnalysis):
        frames["judgments.csv"] = lambda: analysis.judgments.assign(**analysis.setup.to_columns())
    if subjects is not None:
        frames["subjects.csv"] = lambda: subjects.astype({"counted": int}).reset_index()
    if replies is not None:
        frames["questionnaire.csv"] = lambda: replies
    book = codebook.build_codebook(analysis.definitions, frames, results.is_private)
    return {
        name: partial(_render_csv, build_frame, list(book[name]), analysis.setup.synthetic)
        for name, build_frame in frames.items()
    }


def _build_metrics_frame(analysis: MetricAnalysis) -> pd.DataFrame:
    frame = analysis.metrics.assign(full_list=analysis.is_full, **analysis.setup.to_columns())
    if isinstance(analysis, JudgmentAnalysis):
        frame = frame.join(analysis.list_properties)
    return frame.reset_index()


def _build_comparisons_frame(analysis: MetricAnalysis) -> pd.DataFrame:
    frames = (analysis.compare_methods(name).assign(metric=name) for name in analysis.definitions)
    return pd.concat(frames).replace({"planned": {True: "true", False: "false"}})


def _build_codebook_frame(book: Codebook, synthetic: bool) -> pd.DataFrame:
    extra = SYNTHETIC_COLUMN if synthetic else {}
    rows = [(file, *entry) for file, columns in book.items() for entry in (columns | extra).items()]
    return pd.DataFrame(rows, columns=list(book["codebook.csv"]))


def _render_csv(
    build_frame: Callable[[], pd.DataFrame], names: list[str], synthetic: bool
) -> bytes:
    frame = build_frame()[names].assign(**(SYNTHETIC_COLUMN if synthetic else {}))
    columns = [_get_cells(frame[column]) for column in frame]
    return encode_csv(list(frame), zip(*columns, strict=True))


def _get_cells(column: pd.Series) -> Iterable[object]:
    cells = column.tolist()
    return map(cache(_normalize_float), cells) if column.dtype.kind == "f" else cells


def _normalize_float(cell: float) -> float:
    """Drop the last digits, which may differ between platforms, and turn 2.0 into 2."""
    rounded = round(cell, 15) if abs(cell) < 0.001 else round(cell, 12)
    return int(rounded) if rounded.is_integer() else rounded


def _list_paper_tables(results: StudyResults) -> dict[str, Callable[[], tables.TextTable]]:
    analysis = results.analysis
    if not analysis.counted_subjects:
        return {}
    overview = report.build_overview_tables(results)
    builders: dict[str, Callable[[], tables.TextTable]] = {
        name: partial(overview.__getitem__, name) for name in overview
    }
    for metric in analysis.definitions:
        builders[f"means_{metric}"] = partial(tables.build_means_table, analysis, metric)
        if len(analysis.methods) > 1:
            builders[f"comparisons_{metric}"] = partial(
                tables.build_comparisons_table, analysis, metric
            )
    return builders


def _render_table(name: str, build_table: Callable[[], tables.TextTable], notice: str) -> str:
    return render_latex(build_table(), name.replace("_", "-"), notice)


def _format_json(metadata: object) -> str:
    return json.dumps(metadata, indent=2, ensure_ascii=False) + "\n"
