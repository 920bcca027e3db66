"""Match the entries of a person's exported library to the articles of a corpus."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import batched

from recommender.corpora.keys import compute_keys, load_key_index
from recommender.corpora.loading import load_posts
from recommender.engine.data.catalog import Text
from recommender.engine.data.library import Library
from recommender.formats.identity import are_dois_compatible, get_title_key
from recommender.formats.io.files import MB, File
from recommender.formats.libraries import LibraryFile, read_library
from recommender.formats.records import Entry, group_entries
from recommender.formats.references import get_external_keys
from recommender.formats.text.fields import find_arxiv_id
from recommender.formats.words import plain_words
from recommender.models import Article, Corpus

MAX_EXPORT_BYTES = 64 * MB
"""Lower than an import's limit, because a participant waits while their upload is read."""
QUERY_BATCH_SIZE = 10_000


def read_export(file: File, max_entries: int | None = None) -> LibraryFile:
    """Read a library file. Raise InputError if it has no readable entry."""
    export = read_library(file, MAX_EXPORT_BYTES, max_entries)
    if not export.entries:
        raise file.make_error("it has no entry that could be read.")
    return export


def match_entries(corpus: Corpus, entries: Sequence[Entry]) -> tuple[Library, list[int]]:
    """Return the library of `entries`, and each entry's article number (-1 if unmatched).

    Entries of one work become one post. Near-duplicates of an entry are excluded from the
    library's lists, but are not matched.
    """
    index = load_key_index(corpus)
    candidates = [
        index.find_articles(
            compute_keys(e.title, e.authors, e.doi, e.url, e.citeulike_id, e.arxiv_id)
        )
        for e in entries
    ]
    articles = _load_articles(corpus, set().union(*candidates))
    matches = [
        _select_match(entry, [articles[number] for number in numbers])
        for entry, numbers in zip(entries, candidates, strict=True)
    ]
    pairs = list(zip(group_entries(entries), matches, strict=True))
    article_by_work = {work: number for work, number in pairs if number >= 0}
    # A post id is an article number or, if negative, identifies a work that the corpus lacks.
    post_ids = [n if n >= 0 else article_by_work.get(work, -1 - work) for work, n in pairs]
    library = _build_library(corpus, entries, post_ids)
    excluded = {*articles, *index.find_near_duplicates(library.articles)} - set(post_ids)
    numbers = [max(post_id, -1) for post_id in post_ids]
    return replace(library, excluded_articles=sorted(excluded)), numbers


def _build_library(corpus: Corpus, entries: Sequence[Entry], post_ids: list[int]) -> Library:
    """Merge the ratings, tags and texts of the entries that have the same post id."""
    ratings: dict[int, float] = {}
    texts: dict[int, Text] = {}
    annotations: set[tuple[int, str]] = set()
    for entry, post_id in zip(entries, post_ids, strict=True):
        ratings[post_id] = ratings.get(post_id, 1) if entry.rating is None else entry.rating
        annotations.update((post_id, tag) for tag in entry.tags)
        text = Text(entry.title, entry.abstract, entry.tags)
        texts[post_id] = _fill_blank_fields(text, texts.get(post_id, Text()))
    posts, matched = load_posts(corpus), [post_id for post_id in texts if post_id >= 0]
    for number, text in zip(matched, posts.catalog.texts_of(matched), strict=True):
        texts[number] = _fill_blank_fields(texts[number], text)  # An entry may be only a DOI.
    # An unmatched entry may still be a work that the corpus's works cite.
    external_numbers = dict.fromkeys(ratings, -1)
    for entry, post_id in (
        zip(entries, post_ids, strict=True) if corpus.external_article_count else ()
    ):
        if post_id < 0 and external_numbers[post_id] < 0:
            keys = get_external_keys(entry.doi, entry.title, entry.year, entry.authors)
            numbers = posts.get_external_numbers(keys).tolist()
            external_numbers[post_id] = next((number for number in numbers if number >= 0), -1)
    return posts.build_library(
        [max(post_id, -1) for post_id in ratings],
        list(ratings.values()) if len(set(ratings.values())) > 1 else [1] * len(ratings),
        Counter(tag for _, tag in annotations),
        list(texts.values()),
        external_articles=list(external_numbers.values()),
    )


def _fill_blank_fields(text: Text, fallback: Text) -> Text:
    return Text._make(value or other for value, other in zip(text, fallback, strict=True))


def _load_articles(corpus: Corpus, numbers: Collection[int]) -> dict[int, Article]:
    return {
        article.number: article
        for batch in batched(sorted(numbers), QUERY_BATCH_SIZE, strict=False)
        for article in corpus.articles.filter(number__in=batch).defer("abstract", "relations")
    }


def _select_match(entry: Entry, articles: list[Article]) -> int:
    """Match by DOI, then CiteULike id, title and arXiv id. Of several, take the most posted."""
    articles = sorted(articles, key=lambda article: (-article.post_count, article.number))
    title_words = plain_words(entry.title)
    compatible = [article for article in articles if are_dois_compatible(entry.doi, article.doi)]
    title_keys = [get_title_key(plain_words(a.title), a.authors) for a in compatible]
    rules = [
        (entry.doi.lower(), compatible, [article.doi.lower() for article in compatible]),
        (entry.citeulike_id, compatible, [article.citeulike_id for article in compatible]),
        (get_title_key(title_words, entry.authors), compatible, title_keys),
        (get_title_key(title_words, ""), compatible, title_keys),  # Some corpora have no authors.
        (entry.arxiv_id, articles, [find_arxiv_id(a.doi, a.url) for a in articles]),
    ]
    for key, candidates, keys in rules:
        if key and key in keys:
            return candidates[keys.index(key)].number
    return -1
