"""The import report: what was read, merged and skipped, and which studies the corpus supports."""

from typing import TypedDict

import numpy as np

from recommender.corpora.eligibility import record_user_eligibility
from recommender.corpora.snapshot import Snapshot
from recommender.engine.arrays import FloatArray
from recommender.engine.data.citation_graph import MAX_AUTHORS
from recommender.engine.data.posts import Posts
from recommender.engine.eligibility import select_candidate_users
from recommender.engine.registry import BUILT_IN_METHODS, get_default_methods
from recommender.formats.dataset import Dataset, Works
from recommender.models import Corpus, CorpusUser, CorpusUserQuerySet
from recommender.progress import ProgressCallback

MAX_SKIPPED_LINES = 1000
MAX_LISTED_RATINGS = 12

type Section = tuple[str, list[str]]
"""A heading and its sentences."""


class Report(TypedDict):
    sections: list[Section]
    """A list, because PostgreSQL reorders the keys of a JSON object."""
    read: int
    merged: int
    skipped: int
    skipped_lines: list[str]


def build_source_report(
    source_name: str, data: Dataset | Works, snapshot: Snapshot, keep_emails: bool
) -> Report:
    if isinstance(data, Works):
        row_count, merged_count = len(data.works), 0
        counts = f"Works: {row_count:,} read,"
        sections = [("Ratings", _describe_inferred_ratings(data, snapshot))]
        if snapshot.posts.has_posts:
            sections.insert(0, ("Authors", _describe_authors(snapshot, keep_emails)))
    else:
        row_count = len(data.posts)
        merged_count = row_count - snapshot.posts.post_count
        counts = f"{data.unit.capitalize()}: {row_count:,} read, "
        counts += f"{merged_count:,} of them merged as repeats of a post,"
        sections = [("Ratings", _describe_given_ratings(data, snapshot))]
    summary = f"{source_name}, as {data.format}. {counts} and {len(data.skipped):,} skipped."
    return {
        "sections": [("Read", [summary, *_describe_articles(snapshot), *data.notes]), *sections],
        "read": row_count,
        "merged": merged_count,
        "skipped": len(data.skipped),
        "skipped_lines": [str(item) for item in data.skipped[:MAX_SKIPPED_LINES]],
    }


def describe_suitability(corpus: Corpus, posts: Posts, progress: ProgressCallback) -> list[Section]:
    """Return the sections on the methods that can run, and on the users who can be subjects."""
    return [
        ("Methods", _describe_methods(posts)),
        ("Subjects", _describe_subjects(corpus, posts, progress)),
    ]


def _describe_articles(snapshot: Snapshot) -> list[str]:
    posts, articles = snapshot.posts, snapshot.articles
    counts = {
        "Posts with different ratings, of which the last counts": snapshot.conflict_count,
        "Articles that duplicate another, never recommended to someone who has either": (
            len(posts.work_ids) - len(np.unique(posts.work_ids))
        ),
        "Articles with no title, which participants cannot judge": articles["title"].count(""),
        "Retracted works, notices and paratext, which are never recommended": (
            articles.get("recommendable", []).count(False)
        ),
    }
    abstract_count = len(posts.articles) - articles["abstract"].count("")
    return [
        *_format_counts(counts),
        f"Articles with an abstract: {abstract_count:,} of {len(posts.articles):,}.",
    ]


def _describe_authors(snapshot: Snapshot, keep_emails: bool) -> list[str]:
    users = snapshot.users
    user_count = len(snapshot.posts.users)
    sentences = [
        f"Authors: {user_count:,}, of whom {user_count - users['other_names'].count('[]'):,} "
        "were merged from several forms of their name."
    ]
    if keep_emails:
        sentences.append(f"Authors whose e-mail address was stored: {len(snapshot.emails):,}.")
    elif snapshot.emails:
        sentences.append(
            f"The source gives the e-mail addresses of {len(snapshot.emails):,} authors. None was "
            "stored. To invite them, import it with the option to keep addresses (--keep-emails)."
        )
    return sentences


def _describe_inferred_ratings(data: Works, snapshot: Snapshot) -> list[str]:
    posts, works = snapshot.posts, data.works
    if not posts.has_posts:
        return ["No work names its authors, so there are no users, posts, ratings or tags."]
    bylines = works["author_names"][~works["outside"]]
    counts = {
        "Works with no year, which a first year and an evaluation leave out": (
            snapshot.articles["year"].count("")
        ),
        "Works that are there only as cited, whose authors are no users": len(works) - len(bylines),
        f"Works with more than {MAX_AUTHORS} authors, which make no posts": (
            sum(len(set(names)) > MAX_AUTHORS for names in bylines)
        ),
    }
    if any(works["references"]) or any(works["external_references"]):
        distribution = _describe_distribution(posts.ratings.data, posts.external_ratings.data)
    else:
        distribution = (
            "No work has references, so authors post only what they wrote. That suits the methods "
            "that read text. For the others, import works with their references."
        )
    return [
        "Ratings and tags were inferred from citations: nobody gave them. The users are the "
        "authors, and their posts are the works that they wrote or cite. A post is rated 2 if they "
        "wrote it or cite it in several works, and else 1. Its tags are those works' keywords.",
        distribution,
        *_format_counts(counts),
    ]


def _describe_given_ratings(dataset: Dataset, snapshot: Snapshot) -> list[str]:
    if not snapshot.posts.has_ratings:
        return ["None that differ, so every post counts as 1."]
    default = "the median" if dataset.unrated is None else f"{dataset.unrated:g}"
    counts = {f"Posts with no rating, which count as {default}": snapshot.unrated_count}
    return [_describe_distribution(snapshot.posts.ratings.data), *_format_counts(counts)]


def _describe_distribution(*rating_arrays: FloatArray) -> str:
    ratings = np.concatenate(rating_arrays)
    values, counts = np.unique(ratings, return_counts=True)
    if len(values) > MAX_LISTED_RATINGS:
        low, median, high = np.quantile(ratings, [0, 0.5, 1])
        return f"From {low:g} to {high:g}, with a median of {median:g}."
    pairs = (f"{count:,} rated {value:g}" for value, count in zip(values, counts, strict=True))
    return f"Posts: {'; '.join(pairs)}."


def _format_counts(counts: dict[str, int]) -> list[str]:
    return [f"{description}: {count:,}." for description, count in counts.items() if count]


def _describe_methods(posts: Posts) -> list[str]:
    names_by_obstacle: dict[str, list[str]] = {}
    for name, method in BUILT_IN_METHODS.items():
        names_by_obstacle.setdefault(method.algorithm.obstacle(posts), []).append(name)
    return [
        f"It cannot serve {', '.join(names)}: {obstacle}."
        if obstacle
        else f"It can serve {', '.join(names)}."
        for obstacle, names in sorted(names_by_obstacle.items())
    ]


def _describe_subjects(corpus: Corpus, posts: Posts, progress: ProgressCallback) -> list[str]:
    if not posts.has_posts:
        return ["A study on it needs newcomers, who bring their libraries."]
    min_posts = corpus.default_min_posts
    users = CorpusUserQuerySet(CorpusUser).filter(corpus=corpus)  # It is not published yet.
    active_keys = set(users.active().values_list("key", flat=True))
    candidates = [key for key in select_candidate_users(posts, min_posts) if key in active_keys]
    population = (
        f"Active authors, who published in {corpus.first_active_year} or later,"
        if corpus.last_year
        else "Users"
    )
    sentences = [
        f"{population} with {min_posts} posts or more: {len(candidates):,} of {len(active_keys):,}."
    ]
    if not candidates:
        return [*sentences, "A study on it needs a lower minimum number of posts, or newcomers."]
    eligibility = record_user_eligibility(corpus, posts, candidates, progress)
    scale = len(candidates) / eligibility.examined_count
    sentences.append(
        f"Possible subjects, who also get a full list from "
        f"{', '.join(get_default_methods(posts)[0])}: {round(eligibility.full_count * scale):,}. "
        f"If short lists are allowed: {round(eligibility.served_count * scale):,}."
    )
    if scale > 1:
        sentences.append(
            f"Those two are estimates from a sample of {eligibility.examined_count:,} users."
        )
    return sentences
