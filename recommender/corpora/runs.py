"""Validate a run file against a corpus, and report the rows that cannot be used."""

import heapq
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from recommender.corpora.loading import load_posts
from recommender.engine import MAX_LIST_LENGTH
from recommender.engine.algorithms.run_file import RunLists
from recommender.engine.arrays import BoolArray, IntArray
from recommender.engine.data.catalog import Catalog
from recommender.engine.data.library import Library
from recommender.engine.data.posts import Posts
from recommender.engine.ranking import compute_tie_break_ranks, get_known_work_ids
from recommender.errors import InputError
from recommender.formats.io.tables import Table
from recommender.formats.readers.runs import read_run_file
from recommender.formats.text.fields import find_doi
from recommender.models import Corpus

EXAMPLE_COUNT = 3
RUN_DEPTH = 5 * MAX_LIST_LENGTH
"""Rows kept per user. A list skips duplicates, and optionally the works of co-authors."""


def read_run(
    path: Path | str, corpus: Corpus, libraries: Mapping[str, Library] | None = None
) -> tuple[RunLists, list[str]]:
    """Return a run file's usable lists, and a message for each kind of row that was dropped.

    The file's users are user keys of `corpus` or, if `libraries` is given, its pseudonyms. A study
    stores the messages, so they never name a user.
    """
    table, posts = read_run_file(path), load_posts(corpus)
    users = table.rows["user"].unique()
    if libraries is None:
        libraries = {user: posts.get_library(user) for user in set(users).intersection(posts.users)}
        unknown_user = "a user that the corpus does not have"
        hint = "Users are given by their id in the corpus, which list_authors prints."
    else:
        unknown_user = "a pseudonym that has no library waiting"
        hint = "Users are given by their pseudonym in the downloaded libraries, such as user_1."
    if libraries.keys().isdisjoint(users):
        raise InputError(f"{table.name}: every row has {unknown_user}. {hint}")
    numbers = _find_article_numbers(table.rows["article"], corpus, posts)
    tie_breaks = compute_tie_break_ranks(posts)[numbers]
    rows = _sort_rows(table, table.rows.assign(number=numbers, tie_break=tie_breaks))
    problems = []
    for cause, is_invalid in {
        unknown_user: lambda rows: ~rows["user"].isin(libraries),
        "an article that the corpus does not have": lambda rows: rows["number"] < 0,
        "an article that is higher in the same list": lambda rows: rows.duplicated(
            ["user", "number"]
        ),
        "an article that the user has, or a duplicate of one": lambda rows: _mask_known_articles(
            rows, posts, libraries
        ),
        "a retracted work, or paratext": lambda rows: ~posts.catalog.recommendable[rows["number"]],
    }.items():
        invalid = np.asarray(is_invalid(rows))
        if invalid.any():
            problems.append(_describe_dropped_rows(table, rows[invalid], cause))
        rows = rows[~invalid]
    if rows.empty:
        raise InputError(" ".join([f"{table.name}: no row is usable.", *problems]))
    return _build_lists(rows.assign(key=posts.articles[rows["number"]]), posts.catalog), problems


def _find_article_numbers(articles: pd.Series, corpus: Corpus, posts: Posts) -> IntArray:
    """Return the number of each article, given by its id or its DOI, or -1 if it is unknown."""
    numbers = pd.Index(posts.articles, object).get_indexer(articles)
    unknown = articles[numbers < 0]
    dois = {text: doi for text in unknown.unique() if (doi := find_doi(text).lower())}
    if dois:
        stored = corpus.articles.exclude(doi="").order_by("-number").values_list("doi", "number")
        by_doi = {doi.lower(): number for doi, number in stored.iterator()}
        numbers[numbers < 0] = [by_doi.get(dois.get(text, ""), -1) for text in unknown]
    return numbers


def _sort_rows(table: Table, rows: pd.DataFrame) -> pd.DataFrame:
    """Sort each user's rows, best first. Raise InputError if ranks and scores disagree."""
    columns = ["user", "rank", "score", "tie_break"]
    rows = rows.sort_values(columns, ascending=[True, True, False, True])
    increases = rows.groupby("user")["score"].diff() > 0
    if increases.any():
        cause = "this row scores higher than one ranked above it. Make ranks and scores agree."
        raise table.make_error(cause, rows.index[increases].min())
    return rows


def _mask_known_articles(
    rows: pd.DataFrame, posts: Posts, libraries: Mapping[str, Library]
) -> BoolArray:
    is_known, work_ids = np.zeros(len(rows), bool), posts.work_ids[rows["number"]]
    for user, indices in rows.groupby("user").indices.items():
        is_known[indices] = np.isin(work_ids[indices], get_known_work_ids(posts, libraries[user]))
    return is_known


def _describe_dropped_rows(table: Table, rows: pd.DataFrame, cause: str) -> str:
    first = rows["article"].sort_index().head(EXAMPLE_COUNT)
    examples = [f"line {line}: article {article:.40}" for line, article in first.items()]
    if len(rows) > EXAMPLE_COUNT:
        examples.append("…")
    count = "1 row" if len(rows) == 1 else f"{len(rows):,} rows"
    return f"{table.name}: left out {count} with {cause} ({'; '.join(examples)})."


def _build_lists(rows: pd.DataFrame, catalog: Catalog) -> RunLists:
    """Keep the rows that can reach a list under any study's year and abstract filters."""
    rows = rows.assign(
        score=rows["score"].fillna(1 / (rows.groupby("user").cumcount() + 1)),
        year=catalog.years[rows["number"]],
    )
    has_abstract = catalog.has_abstract[rows["number"]]
    is_kept = _mask_reachable_rows(rows)
    is_kept[has_abstract] |= _mask_reachable_rows(rows[has_abstract])
    lists: RunLists = {}
    columns = rows[is_kept][["user", "key", "score", "explanation"]]
    for user, key, score, explanation in columns.itertuples(index=False):
        lists.setdefault(user, []).append([key, score, *filter(None, [explanation])])
    return lists


def _mask_reachable_rows(rows: pd.DataFrame) -> BoolArray:
    """Mark each row that has fewer than RUN_DEPTH rows at least as recent above it in its list."""
    top_years = {user: [-1] * RUN_DEPTH for user in rows["user"].unique()}
    pairs = zip(rows["user"].tolist(), rows["year"].tolist(), strict=True)
    return np.array([heapq.heappushpop(top_years[user], year) < year for user, year in pairs], bool)
