"""Load a study's results from the database. Subjects leave this module only as pseudonyms."""

import hashlib
from collections import Counter, defaultdict
from functools import lru_cache

import pandas as pd
from django.db.models import F, FloatField, Q, QuerySet, Sum

from recommender.errors import InputError
from recommender.models import Article
from survey.analysis.definitions import LIST_PROPERTIES
from survey.analysis.reporting.formatting import format_count
from survey.analysis.reporting.tables import TextTable
from survey.analysis.scores import WITHDRAWN, JudgmentAnalysis, StudySetup
from survey.models import (
    Judgment,
    LetteredList,
    ListLabelAssignment,
    ListProperties,
    Question,
    Recommendation,
    Study,
    Subject,
)
from survey.results.metadata import Disclosures, build_metadata
from survey.results.replies import get_reportable_replies, load_subject_names, redact_text
from survey.results.results import ReplyCounts, StudyResults
from survey.subjects.funnel import get_funnel


def load_results(study: Study) -> StudyResults:
    """Return the results, cached in this process until any of their inputs changes."""
    try:
        return _load_cached_results(study.pk, _compute_fingerprint(study))
    finally:
        # Deletion hides a study and then removes its rows in batches, so any result or error of
        # the queries above may come from incomplete data.
        if not Study.objects.filter(pk=study.pk).exists():
            raise InputError(f"“{study}” has been deleted.")


def _compute_fingerprint(study: Study) -> bytes:
    # Stored lists never change, and `active_at` changes with every write of a participant.
    fields = ("pk", "pool_size", "active_at", "finished_at", "screened_out_at", "exclusion")
    # Detects answers that were written without updating `active_at`.
    checksum = Sum(F("pk") * (1 + F("relevance") + 3 * F("novelty")), output_field=FloatField())
    state = (
        Judgment.objects.filter(subject__study=study).aggregate(answers=checksum),
        list(Study.objects.filter(pk=study.pk).values_list()),
        study.corpus.name,
        get_funnel(study),
        list(study.events.values_list("pk")),
        list(study.questions.values_list()),
        list(study.subjects.order_by("pk").values_list(*fields)),
    )
    return hashlib.sha256(repr(state).encode()).digest()


@lru_cache(maxsize=4)
def _load_cached_results(study_id: int, fingerprint: bytes) -> StudyResults:
    study = Study.objects.select_related("corpus").get(pk=study_id)
    subjects = list(study.subjects.with_status().with_progress().order_by("number"))
    arm_names = dict(study.arms.values_list("pk", "name"))
    questions = list(study.questions.filter(contact=False))
    names = load_subject_names(study)
    for subject in subjects:
        subject.exclusion = redact_text(subject.exclusion, subject, names.get(subject.user, ()))
    subject_rows = _build_subject_frame(subjects)
    rows = _load_lists(study, subject_rows, arm_names)
    has_lists = subject_rows["subject_id"].isin(rows["subject_id"])
    setup = StudySetup(
        list(arm_names.values()),
        study.get_metrics(),
        study.primary_metric,
        study.corpus.synthetic,
        Counter(subject_rows.loc[~has_lists, "status"]) + Counter({WITHDRAWN: study.withdrawn}),
        study.list_length,
        study.focal_method,
        study.margin,
        study.open_data,
    )
    replies = _load_replies(study, questions, subjects, names)
    scales = _build_scale_columns(study, questions, replies, rows)
    analysis = JudgmentAnalysis(rows.assign(**scales), setup)
    replies["counted"] = replies["subject"].isin(analysis.counted_subjects).astype(int)
    counted_replies = replies[replies["counted"] == 1]
    metadata = build_metadata(study, subjects, len(analysis.counted_subjects))
    return StudyResults(
        analysis,
        metadata,
        Disclosures.from_metadata(metadata),
        [_count_replies(question, counted_replies) for question in questions],
        _add_progress(subject_rows, analysis),
        replies,
    )


def _load_frame(queryset: QuerySet, **columns: str) -> pd.DataFrame:
    """Return a frame with `columns`, which maps each column name to a field lookup."""
    rows = list(queryset.order_by().values_list(*columns.values()))
    return pd.DataFrame(rows, columns=list(columns))


def _build_subject_frame(subjects: list[Subject]) -> pd.DataFrame:
    rows = [
        (s.pk, s.pseudonym, s.status, ";".join(s.flags), s.exclusion, s.library) for s in subjects
    ]
    columns = ["subject_id", "subject", "status", "flags", "exclusion_reason", "library"]
    return pd.DataFrame(rows, columns=columns, dtype=object)


def _add_progress(subject_rows: pd.DataFrame, analysis: JudgmentAnalysis) -> pd.DataFrame:
    """Return the rows of subjects.csv. `analysis.subjects` lacks the subjects without lists."""
    subjects = subject_rows.set_index("subject")
    return subjects.assign(
        **analysis.subjects[["articles", "rated"]].reindex(subjects.index, fill_value=0),
        counted=subjects.index.isin(analysis.counted_subjects),
        median_seconds=analysis.subjects["median_seconds"],
    )


def _load_lists(study: Study, subjects: pd.DataFrame, arm_names: dict[int, str]) -> pd.DataFrame:
    """Return a row for each recommendation, and one for each empty list."""
    recommendations = Recommendation.objects.filter(arm__study=study)
    ranked = _load_frame(recommendations, arm="arm", judgment="judgment", rank="rank")
    fields = ["subject_id", "article_id", "position", "relevance", "novelty", "seconds"]
    judgments = Judgment.objects.filter(subject__study=study)
    ranked = ranked.merge(_load_frame(judgments, judgment="pk", **{name: name for name in fields}))
    ranked = ranked.merge(_load_articles(study), on="article_id")
    subjects = subjects[subjects["subject_id"].isin(ranked["subject_id"])]
    lists = subjects.merge(pd.DataFrame(arm_names.items(), columns=["arm", "method"]), how="cross")
    rows = lists.merge(ranked.sort_values("rank"), how="left", on=["subject_id", "arm"])
    columns = {name: name for name in ["subject_id", "arm", *LIST_PROPERTIES]}
    rows = rows.merge(
        _load_frame(ListProperties.objects.filter(arm__study=study), **columns), "left"
    )
    numeric_columns = ["rank", "relevance", "novelty", "position", "seconds", "has_abstract"]
    rows = rows.astype(dict.fromkeys([*numeric_columns, *LIST_PROPERTIES], float))
    rows = rows.fillna(dict.fromkeys(["article", "title", "citeulike_url", "year", "doi"], ""))
    return rows.assign(seconds=rows["seconds"].round(2))


def _load_articles(study: Study) -> pd.DataFrame:
    pooled = Judgment.objects.filter(subject__study=study).values("article")
    articles = Article.objects.filter(pk__in=pooled).annotate(has_abstract=~Q(abstract=""))
    articles = articles.only("key", "title", "citeulike_id", "year", "doi")
    return pd.DataFrame(
        [(a.pk, a.key, a.title, a.citeulike_url, a.year, a.doi, a.has_abstract) for a in articles],
        columns=["article_id", "article", "title", "citeulike_url", "year", "doi", "has_abstract"],
    )


def _load_replies(
    study: Study, questions: list[Question], subjects: list[Subject], names: dict[str, list[str]]
) -> pd.DataFrame:
    """Return the rows of questionnaire.csv, with the ids of their judgment or lettered list."""
    rows = _load_frame(
        get_reportable_replies(study),
        subject_id="subject",
        question_id="question",
        answer="value",
        judgment="judgment",
        position="judgment__position",
        article="judgment__article__key",
        lettered_list="lettered_list",
    )
    subject_rows = pd.DataFrame(
        [(subject.pk, subject.pseudonym, subject.status) for subject in subjects],
        columns=["subject_id", "subject", "status"],
    )
    question_rows = pd.DataFrame(
        [(question.pk, question.stage, question.text, question.kind) for question in questions],
        columns=["question_id", "stage", "question", "kind"],
    )
    rows = rows.astype({"judgment": float, "position": float, "lettered_list": float})
    rows = rows.merge(question_rows, on="question_id")
    rows = rows.merge(_load_list_labels(study), "left", on="lettered_list")
    rows = subject_rows.merge(
        rows.sort_values(["question_id", "position", "list"]), on="subject_id"
    )

    writers = {subject.pk: (subject, names.get(subject.user, [])) for subject in subjects}
    scale_labels = {q.pk: q.choices for q in questions if q.kind == Question.Kind.SCALE}
    cells = rows[["subject_id", "question_id", "kind", "answer"]].to_numpy().tolist()
    return rows.fillna({"article": "", "list": "", "methods": ""}).assign(
        answer=[
            redact_text(answer, *writers[subject_id]) if kind == Question.Kind.TEXT else answer
            for subject_id, _, kind, answer in cells
        ],
        label=[scale_labels.get(question, {}).get(answer, "") for _, question, _, answer in cells],
    )


def _load_list_labels(study: Study) -> pd.DataFrame:
    """Return each lettered list's id, letter and methods."""
    methods: dict[tuple[int, int], list[str]] = defaultdict(list)
    labels = ListLabelAssignment.objects.filter(arm__study=study).order_by("arm")
    for pk, position, name in labels.values_list(
        "lettered_list", "lettered_list__place", "arm__name"
    ):
        methods[pk, position].append(name)
    letters = {
        position: LetteredList(place=position).letter
        for position in {position for _, position in methods}
    }
    rows = [(pk, letters[position], ";".join(names)) for (pk, position), names in methods.items()]
    lists = pd.DataFrame(rows, columns=["lettered_list", "list", "methods"], dtype=object)
    return lists.astype({"lettered_list": float})


def _build_scale_columns(
    study: Study, questions: list[Question], replies: pd.DataFrame, rows: pd.DataFrame
) -> dict[str, pd.Series]:
    """Return, for each question that is a metric, its reply for each recommendation in `rows`."""
    if not (metric_questions := [question for question in questions if question.is_metric]):
        return {}
    labels = _load_frame(
        ListLabelAssignment.objects.filter(arm__study=study),
        subject_id="lettered_list__subject",
        arm="arm",
        lettered_list="lettered_list",
    )
    targets = rows[["subject_id", "arm", "judgment"]].merge(labels, "left")
    columns = {}
    for question in metric_questions:
        key = "judgment" if question.stage == Question.Stage.ARTICLE else "lettered_list"
        answers = replies[replies["question_id"] == question.pk].set_index(key)["answer"]
        columns[question.metric_name] = targets[key].astype(float).map(answers.astype(float))
    return columns


def _count_replies(question: Question, replies: pd.DataFrame) -> ReplyCounts:
    replies = replies[replies["question_id"] == question.pk]
    counts = replies["answer"].value_counts().reindex(list(question.choices), fill_value=0)
    respondent_count = replies["subject"].nunique()
    respondents = format_count(respondent_count, "subject")
    # A scale's options show their numeric values, from which its means are computed.
    labels = [
        text if text == value else f"{text} ({value})" for value, text in question.choices.items()
    ]
    table = TextTable(
        f"{question.get_stage_display()}. Of those who count, {respondents} replied.",
        [question.text, "Replies", "Share"],
        [
            [label, f"{count:,}", f"{count / len(replies):.0%}"]
            for label, count in zip(labels, counts, strict=True)
            if len(replies) and question.kind != Question.Kind.TEXT
        ],
    )
    return ReplyCounts(table, respondent_count)
