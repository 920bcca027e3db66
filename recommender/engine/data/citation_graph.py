"""Authorship and citations of published works, and the posts that are inferred from them."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, eye_array

from recommender.engine.arrays import (
    BoolArray,
    IntArray,
    StrArray,
    build_bool_matrix,
    factorize_strings,
    freeze_arrays,
    get_entry_rows,
    get_row_columns,
    get_row_entries,
    replace_values,
)

MAX_AUTHORS = 50
"""A work with more authors says little about what each of them knows, and makes no posts."""
TAG_BATCH_SIZE = 50_000
"""Rows per sparse product in `count_external_tags`, which bounds its memory."""

type StringLists = Sequence[Collection[str]]


class InferredPosts(NamedTuple):
    ratings: csr_array
    """Authors by articles: 2 if the author wrote it or cites it in several works, else 1."""
    annotations: csr_array
    """Posts by tags: the keywords of the author's works that are the article or cite it."""


@dataclass(frozen=True, eq=False)
class CitationGraph:
    """Users, articles and tags are sorted as strings, and numbered as in `Posts`.

    An *external article* is a cited work that the corpus does not contain. It has a number of
    its own kind and no text, so it counts in similarities and is never recommended.
    """

    users: StrArray
    articles: StrArray
    tags: StrArray
    outside: BoolArray
    """The articles that were fetched only because the others cite them."""
    authors: csr_array
    """Articles by users, for the articles that make posts."""
    keywords: csr_array
    """Articles by tags, for the articles that make posts."""
    references: csr_array
    """Articles by the articles that they cite."""
    also_wrote: csr_array
    """Users by their own articles that make no posts."""
    external_keys: IntArray
    """The 64-bit hash of each external article's key, ascending."""
    external_references: csr_array
    """Articles by the external articles that they cite."""
    user_names: csr_array
    """Users by name keys, such as a family name with an initial."""
    bylines: csr_array
    """Name keys by the articles whose byline has the key."""
    is_legacy: bool = False
    """True for a corpus stored without external articles and name keys. Its studies may still
    be running, so it keeps the neighbors and the `Hybrid` weights of that format."""

    def __post_init__(self) -> None:
        freeze_arrays(vars(self))

    @classmethod
    def from_lists(
        cls,
        ids: Sequence[str],
        authors: StringLists,
        keywords: StringLists,
        references: StringLists,
        outside: ArrayLike = False,
        name_keys: StringLists | None = None,
    ) -> Self:
        """Build the graph from one row for each work, in any order.

        A reference that is not in `ids` is the key of an external article. `name_keys` is
        parallel to `authors`, with "" for no key. Without it the graph is a legacy one, which
        ignores such references.
        """
        articles, numbers = factorize_strings(ids)
        article_count = len(articles)
        is_outside, makes_posts = np.empty((2, article_count), bool)
        is_outside[numbers] = outside
        makes_posts[numbers] = [0 < len(set(names)) <= MAX_AUTHORS for names in authors]
        makes_posts &= ~is_outside

        def flatten_lists(lists: StringLists) -> tuple[IntArray, StrArray]:
            rows = numbers.repeat(list(map(len, lists)))
            return rows, np.fromiter(chain.from_iterable(lists), object, len(rows))

        def build_matrix(
            rows: IntArray, columns: IntArray, mask: BoolArray, width: int
        ) -> csr_array:
            mask = mask & (columns >= 0)
            return build_bool_matrix(rows[mask], columns[mask], (article_count, width))

        tagged, strings = flatten_lists(keywords)
        tags, tag = factorize_strings(strings[makes_posts[tagged]])
        tag_matrix = build_bool_matrix(tagged[makes_posts[tagged]], tag, (article_count, len(tags)))

        written, strings = flatten_lists(authors)
        users = factorize_strings(strings[makes_posts[written]])[0]
        user = factorize_strings(strings, users)[1]

        citing, strings = flatten_lists(references)
        cited, external, keys = _resolve_references(strings, articles, name_keys is not None)

        strings = flatten_lists(name_keys)[1] if name_keys else np.full(len(user), "", object)
        is_named = (user >= 0) & (strings != "")
        names, user_name = factorize_strings(strings[is_named])
        name = factorize_strings(strings, names)[1]

        return cls(
            users=users,
            articles=articles,
            tags=tags,
            outside=is_outside,
            authors=build_matrix(written, user, makes_posts[written], len(users)),
            keywords=tag_matrix,
            references=build_matrix(citing, cited, citing != cited, article_count),
            also_wrote=build_matrix(written, user, ~makes_posts[written], len(users)).T.tocsr(),
            external_keys=keys,
            external_references=build_matrix(citing, external, cited < 0, len(keys)),
            user_names=build_bool_matrix(user[is_named], user_name, (len(users), len(names))),
            bylines=build_matrix(written, name, name >= 0, len(names)).T.tocsr(),
            is_legacy=name_keys is None,
        )

    def select_articles(self, articles: IntArray) -> Self:
        """Return the graph of `articles` alone, without the others' authors and keywords."""
        authors, keywords = self.authors[articles], self.keywords[articles]
        external_references = self.external_references[articles]
        users, tags = np.unique(authors.indices), np.unique(keywords.indices)
        external, user_names = np.unique(external_references.indices), self.user_names[users]
        names = np.unique(user_names.indices)
        return type(self)(
            users=self.users[users],
            articles=self.articles[articles],
            tags=self.tags[tags],
            outside=self.outside[articles],
            authors=authors[:, users],
            keywords=keywords[:, tags],
            references=self.references[articles][:, articles],
            also_wrote=self.also_wrote[users][:, articles],
            external_keys=self.external_keys[external],
            external_references=external_references[:, external],
            user_names=user_names[:, names],
            bylines=self.bylines[names][:, articles],
            is_legacy=self.is_legacy,
        )

    @property
    def has_references(self) -> bool:
        """Whether any work cites another work of the corpus."""
        return self.references.nnz > 0

    @cached_property
    def authorships(self) -> csr_array:
        """Users by their articles that make posts."""
        return freeze_arrays(self.authors.T.tocsr())

    @cached_property
    def library_labels(self) -> IntArray:
        """For each user, the lowest number among the users with the same works and library."""
        weights = np.random.default_rng(0).integers(2**64, size=len(self.articles), dtype=np.uint64)
        checksums = self.authorships @ weights
        _, first, inverse = np.unique(checksums, return_index=True, return_inverse=True)
        return freeze_arrays(first[inverse])

    def find_own_articles(self, users: IntArray) -> IntArray:
        """Return the articles that `users` wrote without a post, or whose byline may be theirs."""
        namesakes = get_row_columns(self.bylines, get_row_columns(self.user_names, users))
        return np.union1d(get_row_columns(self.also_wrote, users), namesakes)

    def find_coauthored_articles(self, users: IntArray) -> IntArray:
        """Return the articles by anyone who shares a work that makes posts with `users`."""
        coauthors = get_row_columns(self.authors, get_row_columns(self.authorships, users))
        coauthors = np.setdiff1d(coauthors, users)
        return np.union1d(
            get_row_columns(self.authorships, coauthors),
            get_row_columns(self.also_wrote, coauthors),
        )

    def infer_posts(self, authorships: csr_array) -> InferredPosts:
        """Return the posts of the corpus's articles, for each row of `authorships`."""
        author_count, article_count = authorships.shape
        # One entry for each author, each of their works, and each article that it is or cites.
        entries, lengths = get_row_entries(self._posted_by_work.indptr, authorships.indices)
        author = get_entry_rows(authorships).repeat(lengths)
        work, article = authorships.indices.repeat(lengths), self._posted_by_work.indices[entries]
        pair = author.astype(np.int64) * article_count + article
        order = pair.argsort(kind="stable")
        starts = np.diff(pair[order], prepend=-1).nonzero()[0]
        bounds = np.append(starts, len(order)).astype(np.int32)
        sources = csr_array(
            (np.ones(len(order), bool), work[order], bounds), (len(starts), article_count)
        )
        post = order[starts]
        is_strong = (np.diff(bounds) > 1) | (work[post] == article[post])
        indptr = author[post].searchsorted(np.arange(author_count + 1)).astype(np.int32)
        ratings = csr_array((1.0 + is_strong, article[post], indptr), authorships.shape)
        return InferredPosts(ratings, sources @ self.keywords)

    def infer_external_ratings(self, authorships: csr_array) -> csr_array:
        """Return authors by external articles: 2 if several of their works cite it, else 1."""
        counts = authorships.astype(np.int32) @ self.external_references
        return replace_values(counts, np.minimum(counts.data, 2).astype(np.int8))

    def count_external_tags(self, authorships: csr_array) -> csr_array:
        """Return authors by tags: the number of their external posts with the tag.

        A post has the keywords of the works that cite it, so this is the number of distinct
        external references in the author's works with that keyword.
        """
        entries, lengths = get_row_entries(self.keywords.indptr, authorships.indices)
        author = get_entry_rows(authorships).repeat(lengths).astype(np.int64)
        pairs, pair = np.unique(
            author * len(self.tags) + self.keywords.indices[entries], return_inverse=True
        )
        works = authorships.indices.repeat(lengths)
        pair_works = build_bool_matrix(pair, works, (len(pairs), len(self.articles)))
        counts = pair_works @ np.diff(self.external_references.indptr)
        # That sum counts a reference twice if two of the works share it.
        repeated = (np.diff(pair_works.indptr) > 1).nonzero()[0]
        for start in range(0, len(repeated), TAG_BATCH_SIZE):
            rows = repeated[start : start + TAG_BATCH_SIZE]
            counts[rows] = np.diff((pair_works[rows] @ self.external_references).indptr)
        shape = authorships.shape[0], len(self.tags)
        return csr_array((counts.astype(float), np.divmod(pairs, len(self.tags))), shape)

    @cached_property
    def _posted_by_work(self) -> csr_array:
        """Articles by the articles that their authors post: the work itself and its references."""
        return eye_array(len(self.articles), dtype=bool, format="csr") + self.references


def _resolve_references(
    references: StrArray, articles: StrArray, keep_external: bool
) -> tuple[IntArray, IntArray, IntArray]:
    """Return each reference's article number and external number (or -1), and the external keys."""
    import pandas as pd  # Slow to load, and only an import of a corpus needs it.

    codes, distinct = pd.factorize(references)
    numbers = pd.Index(articles, object).get_indexer(distinct).astype(np.int32)
    is_external, external = (numbers < 0) & keep_external, np.full(len(distinct), -1, np.int32)
    keys, external[is_external] = np.unique(hash_keys(distinct[is_external]), return_inverse=True)
    return numbers[codes], external[codes], keys


def hash_keys(keys: Iterable[str]) -> IntArray:
    """Return a 64-bit hash of each key. Among 10 million keys, P(collision) is 1 in 370,000."""
    digests = [blake2b(key.encode(errors="replace"), digest_size=8).digest() for key in keys]
    return np.frombuffer(b"".join(digests), "<i8")
