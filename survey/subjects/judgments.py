"""Read and write one row of a pool, in plain SQL.

These statements run for every answer, and the ORM takes longer to build them than the rest of the
request takes. They load ordinary model instances, whose other fields are deferred.
"""

from datetime import UTC, datetime
from itertools import islice
from typing import Any

from django.db import connection

from recommender.models import Article, Corpus
from survey.models import Judgment, Study, Subject

_FIELD_NAMES: dict[Any, str] = {
    Judgment: "id position relevance novelty",
    Subject: "id study token preview pool_size consented_at active_at frozen_at finished_at "
    "screened_out_at",
    Study: "id state attention_checks title contact",
    Corpus: "id synthetic",
    Article: "id key title authors year venue abstract doi url citeulike_id",
}
# `from_db` takes values in the order of the model's fields.
_COLUMNS = {
    model: [field.attname for field in model._meta.fields if field.name in names.split()]
    for model, names in _FIELD_NAMES.items()
}
_SELECT_SQL = f"""
    SELECT {", ".join(f"{m._meta.model_name}.{column}" for m in _COLUMNS for column in _COLUMNS[m])}
    FROM survey_subject subject
    JOIN survey_study study ON study.id = subject.study_id
    JOIN recommender_corpus corpus ON corpus.id = study.corpus_id
    JOIN survey_judgment judgment ON judgment.subject_id = subject.id
    JOIN recommender_article article ON article.id = judgment.article_id
    WHERE subject.token = %s AND judgment.position = %s
"""


def load_judgment(token: str, position: int, lock: bool = False) -> Judgment:
    """Return a judgment with its article, subject and study. `lock` locks the last two."""
    sql = _SELECT_SQL
    if lock and connection.features.has_select_for_update:
        sql += " FOR UPDATE OF subject, study"
    if not (row := _execute_sql(sql, token, position)):
        raise Judgment.DoesNotExist
    # SQLite returns naive datetimes, in UTC.
    values = (value.replace(tzinfo=UTC) if isinstance(value, datetime) else value for value in row)
    judgment, subject, study, corpus, article = (
        model.from_db(connection.alias, columns, list(islice(values, len(columns))))
        for model, columns in _COLUMNS.items()
    )
    study.corpus, subject.study = corpus, study
    judgment.subject, judgment.article = subject, article
    return judgment


def save_ratings(judgment: Judgment, seconds: float, now: datetime) -> None:
    """Write both ratings and the subject's activity. `seconds` is stored the first time only."""
    _execute_sql(
        "UPDATE survey_judgment SET relevance = %s, novelty = %s, seconds = coalesce(seconds, %s) "
        "WHERE id = %s",
        *(judgment.relevance, judgment.novelty, seconds, judgment.pk),
    )
    _execute_sql(
        "UPDATE survey_subject SET active_at = %s, freed_at = NULL WHERE id = %s",
        *(connection.ops.adapt_datetimefield_value(now), judgment.subject_id),
    )


def get_first_unrated_position(subject: Subject) -> int | None:
    sql = "SELECT min(position) FROM survey_judgment WHERE subject_id = %s AND relevance IS NULL"
    return _execute_sql(sql, subject.pk)[0]


def _execute_sql(sql: str, *parameters: Any) -> Any:
    """Return the first row, or None if there is none."""
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return cursor.description and cursor.fetchone()
