"""The text and metadata of a corpus's articles, loaded on first use."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recommender.engine.arrays import BoolArray, IntArray, NamedArrays, find_indices, freeze_arrays

TEXT_BATCH_SIZE = 2000

type ArrayStore = Callable[[str, Callable[[], NamedArrays]], NamedArrays]
"""Returns the arrays stored under a name. Computes and stores them if they are missing."""


class Text(NamedTuple):
    """The text of an article, or of an entry in a library."""

    title: str = ""
    abstract: str = ""
    keywords: Sequence[str] = ()


class ArticleMetadata(NamedTuple):
    """Arrays with a value for each article."""

    years: IntArray
    has_title: BoolArray
    has_abstract: BoolArray
    recommendable: BoolArray


def parse_year(text: str) -> int:
    """Return the first four-digit year in `text`, or 0."""
    match = re.search(r"(?<!\d)[12]\d{3}(?!\d)", text)
    return int(match[0]) if match else 0


class Catalog(ABC):
    has_authors = False

    def __init__(self, size: int, store: ArrayStore | None = None):
        self.size, self._store = size, store
        self._cache: dict[str, NamedArrays] = {}

    @abstractmethod
    def read_texts(self, articles: IntArray) -> list[Text]: ...

    @abstractmethod
    def read_metadata(self) -> ArticleMetadata: ...

    def read_duplicate_labels(self) -> IntArray:
        """Return a label for each article, equal for the versions of one work."""
        return np.arange(self.size)

    def find_near_duplicates(self, articles: IntArray) -> Sequence[int]:
        """Return the other articles that may be the same work as one of `articles`."""
        return ()

    @cached_property
    def metadata(self) -> ArticleMetadata:
        return freeze_arrays(self.read_metadata())

    @property
    def years(self) -> IntArray:
        """0 where the year is unknown."""
        return self.metadata.years

    @property
    def has_abstract(self) -> BoolArray:
        return self.metadata.has_abstract

    @property
    def has_text(self) -> bool:
        return bool(self.metadata.has_title.any() or self.has_abstract.any())

    @property
    def recommendable(self) -> BoolArray:
        """False for retracted works, notices and paratext."""
        return self.metadata.recommendable

    @property
    def texts(self) -> Sequence[Text]:
        return self.texts_of(np.arange(self.size))

    def texts_of(self, articles: ArrayLike) -> Sequence[Text]:
        return _LazyTexts(self, np.asarray(articles, np.intp))

    def stored(self, name: str, compute: Callable[[], NamedArrays]) -> NamedArrays:
        """Return the result of `compute`, computed once per corpus. Put a version in `name`."""
        if name not in self._cache:
            arrays = self._store(name, compute) if self._store else compute()
            self._cache[name] = freeze_arrays(arrays)
        return dict(self._cache[name])

    def stored_rows(
        self, name: str, compute: Callable[[Sequence[Text]], NDArray[Any]]
    ) -> NDArray[Any]:
        """Like `stored`, for an array whose rows each depend on one article's text alone.

        A `SubsetCatalog` reuses the rows of its parent.
        """
        return self.stored(name, lambda: {"rows": compute(self.texts)})["rows"]


class InMemoryCatalog(Catalog):
    def __init__(
        self,
        texts: Sequence[Text],
        years: ArrayLike = 0,
        recommendable: ArrayLike = True,
        store: ArrayStore | None = None,
    ):
        super().__init__(len(texts), store)
        self._texts, self._years, self._recommendable = texts, years, recommendable

    def read_texts(self, articles: IntArray) -> list[Text]:
        return [self._texts[article] for article in articles.tolist()]

    def read_metadata(self) -> ArticleMetadata:
        return ArticleMetadata(
            years=np.full(self.size, self._years, np.int32),
            has_title=np.array([bool(text.title) for text in self._texts], bool),
            has_abstract=np.array([bool(text.abstract) for text in self._texts], bool),
            recommendable=np.full(self.size, self._recommendable, bool),
        )


class SubsetCatalog(Catalog):
    """The ascending `articles` of `parent`, renumbered from 0, with their own derived arrays."""

    def __init__(self, parent: Catalog, articles: IntArray):
        super().__init__(len(articles))
        self._parent, self._articles, self.has_authors = parent, articles, parent.has_authors

    def read_texts(self, articles: IntArray) -> list[Text]:
        return self._parent.read_texts(self._articles[articles])

    def read_metadata(self) -> ArticleMetadata:
        return ArticleMetadata._make(values[self._articles] for values in self._parent.metadata)

    def read_duplicate_labels(self) -> IntArray:
        return self._parent.read_duplicate_labels()[self._articles]

    def find_near_duplicates(self, articles: IntArray) -> Sequence[int]:
        in_parent = self._parent.find_near_duplicates(self._articles[articles])
        duplicates = find_indices(self._articles, np.array(in_parent))
        return duplicates[duplicates >= 0].tolist()

    def stored_rows(
        self, name: str, compute: Callable[[Sequence[Text]], NDArray[Any]]
    ) -> NDArray[Any]:
        rows = self._parent.stored_rows(name, compute)
        return self.stored(name, lambda: {"rows": rows[self._articles]})["rows"]


class _LazyTexts(Sequence[Text]):
    """Reads in batches without caching, since a corpus's text may not fit in memory."""

    def __init__(self, catalog: Catalog, articles: IntArray):
        self._catalog, self._articles = catalog, articles

    def __len__(self) -> int:
        return len(self._articles)

    @overload
    def __getitem__(self, index: int) -> Text: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Text]: ...
    def __getitem__(self, index: int | slice) -> Text | Sequence[Text]:
        if isinstance(index, slice):
            return _LazyTexts(self._catalog, self._articles[index])
        return self._catalog.read_texts(self._articles[[index]])[0]

    def __iter__(self) -> Iterator[Text]:
        for start in range(0, len(self), TEXT_BATCH_SIZE):
            yield from self._catalog.read_texts(self._articles[start : start + TEXT_BATCH_SIZE])
