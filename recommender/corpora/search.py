"""Search articles by words, DOI or id, in one full-text index per corpus.

The index uses SQLite's FTS5 or PostgreSQL's text search. Words are tokenized here and not by the
database, so both return the same results. Articles are indexed in descending order of posts, in
shards of growing size. A common term therefore fills the results from the small first shards, and
the large ones are read only for rare terms.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import batched, islice

from django.db import connection
from django.db.models import Q, QuerySet, TextField, Value
from django.db.models.functions import Concat, Lower, StrIndex

from recommender.corpora.bulk import WRITE_BATCH_SIZE, insert_rows, short_transaction
from recommender.formats.identity import SPELLING_VARIANTS
from recommender.formats.text.fields import find_doi
from recommender.formats.words import plain_words
from recommender.locks import acquire_site_lock
from recommender.models import Article, Corpus
from recommender.progress import ProgressCallback, ignore_progress

MAX_RESULTS = 500
"""Counting every match of a common word would take most of a search's time."""
MAX_QUERY_WORDS = 60
MAX_COMPOUND_QUERY_WORDS = 4
MAX_WORD_LENGTH = 200
MIN_PREFIX_LENGTH = 3
MAX_INDEXED_CHARACTERS = 20_000
"""Applies to an article's heading, and separately to its other fields."""
FIRST_SHARD_SIZE = 8000
SHARD_GROWTH_FACTOR = 5
CITATION_CANDIDATE_COUNT = 30
MIN_TITLE_COVERAGE = 0.75
"""The share of a title's words that a pasted citation must contain."""
_BYLINE_FILLER = re.compile(r"\b(?:et\.? al|and)\b", re.IGNORECASE)
_UNSPACED_CHARACTER = re.compile("[\u0e00-\u0e7f\u3040-\u9fff]")

type TermGroups = Sequence[Sequence[str]]
"""A row matches if it has a term of every group. A term that ends in * is a prefix."""


class SQLiteDialect:
    create_statements: Sequence[str] = (
        "CREATE VIRTUAL TABLE {0} USING fts5"
        """(words, content='', detail=none, columnsize=0, tokenize="ascii tokenchars '_+#'")""",
        # One segment per transaction, and few merges: the defaults take twice as long.
        "INSERT INTO {0} ({0}, rank) VALUES "
        "('hashsize', 32000000), ('automerge', 64), ('crisismerge', 200)",
    )
    index_statements: Sequence[str] = ()
    match_condition = "{} MATCH %s"
    or_operator, and_operator = " OR ", " AND "

    def quote_term(self, term: str) -> str:
        return f'"{term[:-1]}"*' if term.endswith("*") else f'"{term}"'

    def format_document(self, terms: str) -> str:
        return terms


class PostgreSQLDialect(SQLiteDialect):
    # With an index on rowid, the planner would scan a whole shard in that order for a rare term.
    create_statements = ("CREATE TABLE {} (rowid bigint NOT NULL, words tsvector NOT NULL)",)
    index_statements = ("CREATE INDEX ON {} USING gin (words)",)
    match_condition = "words @@ %s::tsquery"
    or_operator, and_operator = " | ", " & "

    def quote_term(self, term: str) -> str:
        return f"'{term[:-1]}':*" if term.endswith("*") else f"'{term}'"

    def format_document(self, terms: str) -> str:
        """Truncate the terms: one over PostgreSQL's length limit would fail the whole row."""
        return " ".join([term[:MAX_WORD_LENGTH] for term in terms.split()])


def search_articles(corpora: Sequence[Corpus], text: str) -> QuerySet[Article]:
    """Return at most `MAX_RESULTS` articles of `corpora` that match `text`, best first."""
    matches: dict[tuple[int, int], None] = {}
    for match in _iter_matches(corpora, text.replace("\0", "").strip()):
        matches[match] = None
        if len(matches) == MAX_RESULTS:
            break
    condition = Q(pk__in=[])
    for corpus in corpora:
        condition |= Q(corpus=corpus, number__in=[n for pk, n in matches if pk == corpus.pk])
    # Order by offset in one string: a CASE with a branch per match takes longer than the search.
    order = Value("".join(f" {pk}:{number} " for pk, number in matches))
    label = Concat(Value(" "), "corpus", Value(":"), "number", Value(" "), output_field=TextField())
    return Article.objects.filter(condition).order_by(StrIndex(order, label))


def build_search_index(corpus: Corpus, progress: ProgressCallback = ignore_progress) -> None:
    """Build the index if it is missing, as it is after a restore or an upgrade.

    The first shard gets its final name last, so no search reads a partial index.
    """
    shards = _get_shards(corpus)
    first_table = next(iter(shards))
    if first_table in connection.introspection.table_names():
        return
    with acquire_site_lock(first_table):
        if first_table in connection.introspection.table_names():
            return
        drop_search_index(corpus)
        dialect, documents = _get_dialect(), _iter_documents(corpus, progress)
        for name, size in shards.items():
            table = f"{name}_draft" if name == first_table else name
            for statement in dialect.create_statements:
                _execute_statement(statement.format(table))
            rows = ((row_id, dialect.format_document(t)) for row_id, t in islice(documents, size))
            insert_rows(table, ["rowid", "words"], rows, lambda done: None)
            for statement in dialect.index_statements:
                _execute_statement(statement.format(table))
        _execute_statement(f"ALTER TABLE {first_table}_draft RENAME TO {first_table}")


def drop_search_index(corpus: Corpus) -> None:
    """Drop the corpus's tables of any format version. FTS5 drops its shadow tables itself."""
    pattern = re.compile(rf"search\d+_{corpus.pk}_{corpus.content_hash[:12]}(_\d+)?(_draft)?")
    for table in filter(pattern.fullmatch, connection.introspection.table_names()):
        _execute_statement(f"DROP TABLE IF EXISTS {table}")


def _iter_matches(corpora: Sequence[Corpus], text: str) -> Iterator[tuple[int, int]]:
    """Yield (corpus id, article number), best first. An article may be yielded repeatedly."""
    articles = Article.objects.filter(corpus__in=corpora).values_list("corpus", "number")
    yield from articles.filter(key=text)
    doi = find_doi(text).lower()
    if doi and (matches := list(articles.alias(lower_doi=Lower("doi")).filter(lower_doi=doi))):
        yield from matches
        return
    words = list(dict.fromkeys(_split_words(_BYLINE_FILLER.sub(" ", text))))
    if words := [word[:MAX_WORD_LENGTH] for word in words[:MAX_QUERY_WORDS]]:
        for corpus in corpora:
            build_search_index(corpus)
        for tier in zip(*(_iter_tiers(corpus, words) for corpus in corpora), strict=True):
            for corpus, numbers in zip(corpora, tier, strict=True):
                yield from ((corpus.pk, number) for number in numbers)


def _iter_tiers(corpus: Corpus, words: list[str]) -> Iterator[list[int]]:
    """Yield article numbers from ever looser queries. Every corpus yields the same tiers."""
    spellings = [_list_spellings(word) for word in words]
    heading_groups = [[f"_{spelling}" for spelling in group] for group in spellings]
    yield _query_index(corpus, heading_groups)
    yield _query_index(corpus, [[*a, *b] for a, b in zip(heading_groups, spellings, strict=True)])
    loose_groups = [_list_loose_terms(corpus, word) for word in words]
    yield (numbers := _query_index(corpus, loose_groups))
    has_matches = bool(numbers)
    for index in range(len(words) - 1) if len(words) <= MAX_COMPOUND_QUERY_WORDS else ():
        compound = _list_loose_terms(corpus, words[index] + words[index + 1])  # "color maps"
        groups = [*loose_groups[:index], compound, *loose_groups[index + 2 :]]
        yield (numbers := _query_index(corpus, groups))
        has_matches |= bool(numbers)
    yield [] if has_matches else _match_citation(corpus, words)


def _list_spellings(word: str) -> list[str]:
    """Return `word`, and the strings that differ from it by one British or American spelling."""
    spellings = [word]
    for pair in SPELLING_VARIANTS.items() if len(word) > 3 else ():
        for old, new in pair, pair[::-1]:
            # A different first letter makes a different word, as in Zhang and Shang.
            spellings += [
                word[: match.start()] + new + word[match.end() :]
                for match in islice(re.finditer(old, word), 3)
                if match.start() or old[0] == new[0]
            ]
    return spellings


def _list_loose_terms(corpus: Corpus, word: str) -> list[str]:
    """Return the terms for `word` in any field, spelling and number, and as a heading's prefix."""
    stems = dict.fromkeys([word, word.removesuffix("s") if len(word) > 3 else word])
    forms = [s + suffix for stem in stems for s in _list_spellings(stem) for suffix in ("", "s")]
    terms = [marker + form for form in dict.fromkeys(forms) for marker in ("", "_")]
    # A prefix query reads every row of a shard that has the word, so a common word is no prefix.
    if len(word) >= MIN_PREFIX_LENGTH and len(_query_index(corpus, [[f"_{word}"]])) < MAX_RESULTS:
        terms.append(f"_{word}*")
    return terms


def _match_citation(corpus: Corpus, words: list[str]) -> list[int]:
    """Return the articles whose title is in `words`, which may also hold pages, an editor etc.

    The candidates are the articles whose headings contain the most runs of consecutive words.
    """
    terms = [[f"_{word}"] for word in words if len(word) > 3 or not word.isascii()]
    run_length = 3 if len(terms) > 5 else 2
    votes = Counter(
        number
        for start in range(len(terms) - run_length + 1)
        for number in _query_index(corpus, terms[start : start + run_length])
    )
    numbers = [number for number, _ in votes.most_common(CITATION_CANDIDATE_COUNT)]
    titles = dict(corpus.articles.filter(number__in=numbers).values_list("number", "title"))
    cited_words, common_counts = {"and", *words}, {}
    for number in numbers:
        title_words = set(_split_words(titles[number]))
        if (count := len(title_words & cited_words)) >= MIN_TITLE_COVERAGE * len(title_words) > 0:
            common_counts[number] = count
    return sorted(common_counts, key=lambda number: -common_counts[number])


def _query_index(corpus: Corpus, groups: TermGroups) -> list[int]:
    """Return the numbers of at most `MAX_RESULTS` matching articles, most posted first.

    Terms must contain only letters, digits, _, + and #.
    """
    dialect, numbers = _get_dialect(), list[int]()
    query = dialect.and_operator.join(
        f"({dialect.or_operator.join(map(dialect.quote_term, terms))})" for terms in groups
    )
    with connection.cursor() as cursor:
        for table in _get_shards(corpus):
            condition = dialect.match_condition.format(table)
            sql = f"SELECT rowid FROM {table} WHERE {condition} ORDER BY rowid LIMIT %s"
            cursor.execute(sql, [query, MAX_RESULTS - len(numbers)])
            numbers += [row_id % corpus.article_count for (row_id,) in cursor.fetchall()]
            if len(numbers) == MAX_RESULTS:
                break
    return numbers


def _iter_documents(corpus: Corpus, progress: ProgressCallback) -> Iterator[tuple[int, str]]:
    """Yield (row id, terms) by ascending row id, which is by descending post count.

    The terms of the heading, which is the title, authors and year, start with _.
    """
    articles = Article._base_manager.filter(corpus=corpus).order_by("-post_count", "number")
    columns = "post_count", "number", "title", "authors", "year", "keywords", "venue", "abstract"
    numbers = articles.values_list("number", flat=True)
    for index, batch in enumerate(batched(numbers, WRITE_BATCH_SIZE, strict=False)):
        progress("Indexing", index * WRITE_BATCH_SIZE, corpus.article_count)
        rows = articles.filter(number__in=batch).values_list(*columns)
        for post_count, number, title, authors, year, *body in rows:
            heading = " _".join(["", *_split_words(f"{title} {year} {authors}")])
            row_id = (corpus.user_count - post_count) * corpus.article_count + number
            yield row_id, f"{heading} {_normalize_text(' '.join(body))}"


def _split_words(text: str) -> list[str]:
    return _normalize_text(text).split()


def _normalize_text(text: str) -> str:
    """Return plain words. In scripts without spaces, each character is a word."""
    words = plain_words(text[:MAX_INDEXED_CHARACTERS])
    return words if words.isascii() else _UNSPACED_CHARACTER.sub(r" \g<0> ", words)


def _get_shards(corpus: Corpus) -> dict[str, int]:
    """Return each shard's table name and capacity, in order.

    A name has the format version, and the content hash because a restore reuses corpus ids.
    """
    sizes = [FIRST_SHARD_SIZE]
    while sum(sizes) < corpus.article_count:
        sizes.append(sizes[-1] * SHARD_GROWTH_FACTOR)
    prefix = f"search2_{corpus.pk}_{corpus.content_hash[:12]}"
    return {f"{prefix}_{index}": size for index, size in enumerate(sizes)}


def _get_dialect() -> SQLiteDialect:
    return PostgreSQLDialect() if connection.vendor == "postgresql" else SQLiteDialect()


def _execute_statement(statement: str) -> None:
    with short_transaction(), connection.cursor() as cursor:
        cursor.execute(statement)
