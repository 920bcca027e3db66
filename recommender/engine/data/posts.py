"""A corpus as arrays: which user posted which article, with what rating and tags."""

import hashlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from recommender.engine.arrays import (
    FloatArray,
    IntArray,
    NamedArrays,
    StrArray,
    build_bool_matrix,
    factorize_strings,
    find_indices,
    freeze_arrays,
    get_entry_rows,
    get_row_columns,
    sum_by_group,
)
from recommender.engine.data import serialization
from recommender.engine.data.catalog import Catalog, InMemoryCatalog, Text
from recommender.engine.data.citation_graph import CitationGraph, hash_keys
from recommender.engine.data.library import Library
from recommender.engine.data.serialization import FormatVersion
from recommender.errors import InputError


@dataclass(frozen=True, eq=False)
class Posts:
    """Users, articles and tags are sorted as strings, and their *number* is their index.

    Posts are sorted by user, then article, so nothing depends on the order of the source file.
    Every user has a post. An article may have none.
    """

    users: StrArray
    articles: StrArray
    tags: StrArray
    ratings: csr_array
    """Users by articles, with one stored entry for each post. A stored 0 is a rating."""
    annotations: csr_array
    """The posts in `ratings` by tags."""
    work_ids: IntArray
    """For each article, the lowest number among the articles with the same identity."""
    catalog: Catalog
    literature: CitationGraph | None = None
    """On a corpus of works, the graph that the posts were inferred from."""
    cache: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        freeze_arrays(vars(self))

    @classmethod
    def from_columns(
        cls,
        user: ArrayLike,
        article: ArrayLike,
        rating: ArrayLike,
        tagged_post: ArrayLike = (),
        tag: ArrayLike = (),
    ) -> Self:
        """Build from one row for each post, and for each annotation its post's row and its tag.

        Posts must be distinct. Annotations may repeat. String columns may be categoricals.
        """
        users, rows = factorize_strings(user)
        articles, columns = factorize_strings(article)
        tags, tag_numbers = factorize_strings(tag)
        order = np.argsort(rows.astype(np.int64) * len(articles) + columns)
        indptr = np.searchsorted(rows[order], np.arange(len(users) + 1)).astype(np.int32)
        ratings = csr_array(
            (np.asarray(rating, float)[order], columns[order], indptr), (len(users), len(articles))
        )
        if not ratings.has_canonical_format:
            raise ValueError("A user has posted an article twice.")
        post_numbers = np.empty(len(order), np.int32)
        post_numbers[order] = np.arange(len(order))
        tagged_posts = post_numbers[np.asarray(tagged_post, np.intp)]
        annotations = build_bool_matrix(tagged_posts, tag_numbers, (len(order), len(tags)))
        return cls._from_matrices(users, articles, tags, ratings, annotations)

    @classmethod
    def from_citation_graph(cls, graph: CitationGraph) -> Self:
        ratings, annotations = graph.infer_posts(graph.authorships)
        posts = cls._from_matrices(graph.users, graph.articles, graph.tags, ratings, annotations)
        return replace(posts, literature=graph)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        arrays = serialization.unpack_arrays(data)
        if int(arrays["version"]) not in FormatVersion:
            raise InputError("Another version of citestudy stored this corpus. Import it again.")
        users, articles, tags = serialization.decode_names(arrays["names"])
        if arrays["version"] == FormatVersion.POSTS:
            ratings = serialization.decode_matrix(
                arrays["articles"], arrays["library_sizes"], len(articles), arrays["ratings"]
            )
            annotations = serialization.decode_matrix(
                arrays["tags"], arrays["tags_on_post"], len(tags)
            )
            posts = cls._from_matrices(users, articles, tags, ratings, annotations)
        else:
            graph = serialization.decode_graph(arrays, users, articles, tags)
            posts = cls.from_citation_graph(graph)
        return replace(posts, work_ids=posts.work_ids - arrays["work_offsets"])

    @classmethod
    def _from_matrices(
        cls,
        users: StrArray,
        articles: StrArray,
        tags: StrArray,
        ratings: csr_array,
        annotations: csr_array,
    ) -> Self:
        """Build with a distinct work id for each article, and a catalog without text."""
        work_ids = np.arange(len(articles), dtype=np.int32)
        catalog = InMemoryCatalog([Text()] * len(articles))
        return cls(users, articles, tags, ratings, annotations, work_ids, catalog)

    def with_work_ids(self, labels: ArrayLike) -> Self:
        """Return a copy in which articles with equal `labels` have one work id."""
        _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
        return replace(self, work_ids=first[inverse].astype(np.int32))

    def with_catalog(self, catalog: Catalog) -> Self:
        return replace(self, catalog=catalog)

    def to_bytes(self) -> bytes:
        """Serialize everything except the catalog."""
        version = FormatVersion.POSTS
        if graph := self.literature:
            version = FormatVersion.LEGACY_GRAPH if graph.is_legacy else FormatVersion.GRAPH
        return serialization.pack_arrays({"version": np.array(version), **self._to_arrays()})

    def compute_content_hash(self) -> str:
        digest = hashlib.sha256()
        for array in self._to_arrays().values():
            digest.update(hashlib.sha256(array.data).digest())
        return digest.hexdigest()

    def _to_arrays(self) -> NamedArrays:
        if self.literature:
            content = serialization.encode_graph(self.literature)
        else:
            content = {
                "library_sizes": serialization.encode_row_sizes(self.ratings),
                "articles": self.ratings.indices.astype("<i4"),
                "ratings": self.ratings.data.astype("<f8"),
                "tags_on_post": serialization.encode_row_sizes(self.annotations),
                "tags": self.annotations.indices.astype("<i4"),
            }
        return {
            "names": serialization.encode_names(self.users, self.articles, self.tags),
            **content,
            # Offsets are nearly all 0, so they compress better than work ids.
            "work_offsets": (np.arange(len(self.work_ids)) - self.work_ids).astype("<i4"),
        }

    @cached_property
    def external_ratings(self) -> csr_array:
        """Users by external articles. It has no columns on a corpus of posts."""
        if graph := self.literature:
            return freeze_arrays(graph.infer_external_ratings(graph.authorships))
        return freeze_arrays(csr_array((len(self.users), 0), dtype=np.int8))

    @cached_property
    def library_sizes(self) -> IntArray:
        """Each user's number of posts, including external ones."""
        return freeze_arrays(np.diff(self.ratings.indptr) + np.diff(self.external_ratings.indptr))

    @cached_property
    def popularity(self) -> IntArray:
        """The number of users who posted each article."""
        return freeze_arrays(np.bincount(self.ratings.indices, minlength=len(self.articles)))

    @property
    def post_count(self) -> int:
        return int(self.library_sizes.sum())

    @property
    def annotation_count(self) -> int:
        return int(self.user_tags.data.sum())

    @property
    def has_posts(self) -> bool:
        return self.ratings.nnz > 0

    @cached_property
    def has_ratings(self) -> bool:
        """Whether the posts have at least two distinct ratings."""
        first = self.ratings.data[:1]
        return bool(
            (self.ratings.data != first).any() or (self.external_ratings.data != first).any()
        )

    @property
    def has_tags(self) -> bool:
        return self.annotations.nnz > 0

    @cached_property
    def user_tags(self) -> csr_array:
        """Users by tags: the number of the user's posts with the tag, including external ones."""
        counts = _count_tags(self.annotations, get_entry_rows(self.ratings), len(self.users))
        if graph := self.literature:
            counts += graph.count_external_tags(graph.authorships)
        return freeze_arrays(counts)

    @cached_property
    def article_tags(self) -> csr_array:
        """Articles by tags: the number of the article's posts with the tag."""
        counts = _count_tags(self.annotations, self.ratings.indices, len(self.articles))
        return freeze_arrays(counts)

    @cached_property
    def duplicate_labels(self) -> IntArray:
        """For each article, the lowest number among the records of its work.

        Records are joined transitively, by their work id and by the catalog's label.
        """
        groupings = self.work_ids, self.catalog.read_duplicate_labels()
        labels, previous = np.arange(len(self.articles)), None
        while previous is None or (labels != previous).any():
            previous = labels
            for groups in groupings:
                lowest = np.full(groups.max(initial=0) + 1, len(labels))
                np.minimum.at(lowest, groups, labels)
                labels = lowest[groups]
        return freeze_arrays(labels)

    def get_article_numbers(self, ids: Sequence[str] | StrArray) -> IntArray:
        """Return the number of each article id, or -1."""
        return find_indices(self.articles, np.asarray(ids, object))

    def get_external_numbers(self, keys: Iterable[str]) -> IntArray:
        """Return the number of the external article with each key, or -1."""
        known = self.literature.external_keys if self.literature else np.zeros(0, np.int64)
        return find_indices(known, hash_keys(keys))

    def find_coauthored_articles(self, library: Library) -> IntArray:
        """Return the articles by the co-authors of the library's owner, if that is an author."""
        users = np.array(library.users, np.intp)
        return self.literature.find_coauthored_articles(users) if self.literature else users[:0]

    def get_library(self, user: str, *other_users: str) -> Library:
        """Return the library of `user`.

        On works, `other_users` are further entries of the same author, whose works are added.
        """
        names = list(dict.fromkeys([user, *other_users]))
        users = find_indices(self.users, np.array(names, object))
        if users.min() < 0:
            raise InputError(f"The corpus has no user named “{names[users.argmin()]}”.")
        if len(users) > 1:
            rows = self._merge_authors(users)
        else:
            rows = [
                _get_row(matrix, users[0])
                for matrix in (self.ratings, self.external_ratings, self.user_tags)
            ]
        (articles, ratings), (external, external_ratings), (tags, tag_counts) = rows
        return Library(
            articles=articles,
            ratings=ratings,
            all_ratings=np.concatenate([ratings, external_ratings]),
            tags=tags,
            tag_counts=tag_counts,
            external_articles=external,
            external_ratings=external_ratings.astype(float),
            users=tuple(users.tolist()),
            excluded_articles=self._find_excluded_articles(users, articles),
            entries=self.catalog.texts_of(articles),
            name=user,
        )

    def _merge_authors(self, users: IntArray) -> list[tuple[IntArray, FloatArray]]:
        """Return the rows of ratings, external ratings and tags of one author of all the works."""
        if not (graph := self.literature):
            raise InputError("Only the authors in a corpus of works can be merged.")
        works = get_row_columns(graph.authorships, users)
        authorships = build_bool_matrix(np.zeros_like(works), works, (1, len(self.articles)))
        ratings, annotations = graph.infer_posts(authorships)
        tags = _count_tags(annotations, get_entry_rows(ratings), 1)
        tags += graph.count_external_tags(authorships)
        matrices = ratings, graph.infer_external_ratings(authorships), tags
        return [_get_row(matrix.sorted_indices(), 0) for matrix in matrices]

    def _find_excluded_articles(self, users: IntArray, posted: IntArray) -> Sequence[int]:
        own = self.literature.find_own_articles(users) if self.literature else posted[:0]
        excluded = set(np.setdiff1d(own, posted).tolist()) if len(own) else set()
        # Without authors, similar titles do not identify a work: consider a film's sequels.
        if self.catalog.has_authors:
            excluded.update(self.catalog.find_near_duplicates(np.append(posted, own)))
        return sorted(excluded)

    def build_library(
        self,
        articles: ArrayLike,
        ratings: ArrayLike,
        tags: Mapping[str, int],
        entries: Sequence[Text] | None = None,
        external_articles: ArrayLike = -1,
    ) -> Library:
        """Build the library of someone who is not a user of the corpus.

        `articles`, `external_articles` and `ratings` have a value for each post, with -1 for no
        match. `tags` has post counts by tag. `entries` defaults to the matched articles' text.
        """
        numbers, all_ratings = np.asarray(articles, np.intp), np.asarray(ratings, float)
        external_numbers = np.where(numbers < 0, np.asarray(external_articles, np.intp), -1)
        matched, matched_ratings = _deduplicate_posts(numbers, all_ratings)
        external, external_ratings = _deduplicate_posts(external_numbers, all_ratings)
        unmatched_ratings = all_ratings[(numbers < 0) & (external_numbers < 0)]
        names = np.array(sorted(tags), object)
        tag_numbers = find_indices(self.tags, names)
        return Library(
            articles=matched,
            ratings=matched_ratings,
            all_ratings=np.concatenate([matched_ratings, external_ratings, unmatched_ratings]),
            tags=tag_numbers[tag_numbers >= 0],
            tag_counts=np.array([tags[name] for name in names[tag_numbers >= 0]], float),
            unknown_tags={name: tags[name] for name in names[tag_numbers < 0]},
            external_articles=external,
            external_ratings=external_ratings,
            entries=self.catalog.texts_of(matched) if entries is None else tuple(entries),
        )

    def build_picked_library(self, articles: ArrayLike) -> Library:
        """Build a library of `articles` alone, as `extend_library` adds them."""
        return self.extend_library(self.build_library([], [], {}), articles)

    def extend_library(self, library: Library, articles: ArrayLike) -> Library:
        """Add `articles` to `library`, each with rating 1 and all tags that any user gave it."""
        added = np.setdiff1d(np.asarray(articles, np.intp), library.articles)
        added_tags, ones = get_row_columns(self.article_tags, added), np.ones(len(added))
        merged, order = np.unique(np.append(library.articles, added), return_index=True)
        tags, inverse = np.unique(np.append(library.tags, added_tags), return_inverse=True)
        tag_counts = np.append(library.tag_counts, np.ones(len(added_tags)))
        texts = self.catalog.texts_of(added)
        excluded = {*library.excluded_articles, *self.catalog.find_near_duplicates(added)}
        return replace(
            library,
            articles=merged,
            ratings=np.append(library.ratings, ones)[order],
            all_ratings=np.append(library.all_ratings, ones),
            tags=tags,
            tag_counts=sum_by_group(inverse, tag_counts, len(tags)),
            excluded_articles=sorted(excluded.difference(merged.tolist())),
            entries=[*library.entries, *texts] if library.entries else texts,
        )


def _get_row(matrix: csr_array, row: int) -> tuple[IntArray, FloatArray]:
    entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
    return matrix.indices[entries], matrix.data[entries]


def _count_tags(annotations: csr_array, groups: IntArray, group_count: int) -> csr_array:
    """Return groups by tags: the number of posts with the tag. `groups` has each post's group."""
    posts = np.arange(len(groups), dtype=np.int32)
    membership = build_bool_matrix(groups, posts, (group_count, len(posts))).astype(np.int32)
    return (membership @ annotations).astype(float)


def _deduplicate_posts(numbers: IntArray, ratings: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return the distinct non-negative `numbers`, each with its last rating, as in an import."""
    distinct, last = np.unique(numbers[::-1], return_index=True)
    return distinct[distinct >= 0], ratings[::-1][last][distinct >= 0]
