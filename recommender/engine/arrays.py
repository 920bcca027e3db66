"""Array types, and the numpy and sparse operations that the engine shares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array

type IntArray = NDArray[np.integer[Any]]
type FloatArray = NDArray[np.float64]
type BoolArray = NDArray[np.bool_]
type StrArray = NDArray[np.object_]
type NamedArrays = dict[str, NDArray[Any]]


def factorize_strings(column: Any, names: StrArray | None = None) -> tuple[StrArray, IntArray]:
    """Return `names`, and each cell's index in it or -1.

    `names` defaults to the sorted distinct strings of `column`.
    """
    import pandas as pd  # Slow to load, and only an import of a corpus needs it.

    codes, uniques = pd.factorize(pd.Series(column, dtype=getattr(column, "dtype", object)))
    strings = uniques.tolist()
    names = np.array(sorted(strings), object) if names is None else names
    return names, pd.Index(names, object).get_indexer(strings).astype(np.int32)[codes]


def find_indices(sorted_values: NDArray[Any], values: NDArray[Any]) -> IntArray:
    """Return the index of each of `values` in `sorted_values`, or -1."""
    if not len(sorted_values):
        return np.full(len(values), -1)
    indices = sorted_values.searchsorted(values)
    return np.where(sorted_values.take(indices, mode="clip") == values, indices, -1)


def sum_by_group(groups: IntArray, values: FloatArray, group_count: int) -> FloatArray:
    return np.bincount(groups, values, group_count).astype(float, copy=False)


def divide_or_zero(numerator: NDArray[Any], denominator: NDArray[Any]) -> FloatArray:
    """Return the quotient, or 0 where `denominator` is not positive."""
    return np.divide(numerator, denominator, out=np.zeros(len(numerator)), where=denominator > 0)


def round_scores(values: FloatArray) -> FloatArray:
    """Round to 9 decimals, so that floating-point error does not decide an order."""
    return values.round(9)


def select_top_k_with_ties(values: FloatArray, k: int) -> IntArray:
    """Return the indices of the `k` highest values, and of all that may tie with the k-th."""
    if len(values) <= k:
        return np.arange(len(values))
    return (values >= np.partition(values, -k)[-k] - 2e-9).nonzero()[0]


def argsort_descending(values: FloatArray, *tie_breakers: NDArray[Any]) -> IntArray:
    """Sort by descending rounded value, then by each of `tie_breakers` in ascending order."""
    return np.lexsort([*tie_breakers[::-1], -round_scores(values)])


def build_bool_matrix(rows: IntArray, columns: IntArray, shape: tuple[int, int]) -> csr_array:
    """Return a matrix that is True at these coordinates, which may repeat."""
    return csr_array((np.ones(len(rows), bool), (rows, columns)), shape)


def get_entry_rows(matrix: csr_array) -> IntArray:
    """Return the row index of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def get_row_entries(indptr: IntArray, rows: IntArray) -> tuple[IntArray, IntArray]:
    """Return the indices of the entries of `rows` in a CSR matrix, and each row's length.

    `matrix[rows]` spends more time on validation than a whole list takes.
    """
    ends = indptr[1:].take(rows)
    lengths = ends - indptr.take(rows)
    offsets = (ends - lengths.cumsum()).repeat(lengths)
    return offsets + np.arange(len(offsets)), lengths


def get_row_columns(matrix: csr_array, rows: IntArray) -> IntArray:
    """Return the column indices of the entries of `rows`, concatenated."""
    return matrix.indices.take(get_row_entries(matrix.indptr, rows)[0])


def replace_values(matrix: csr_array, values: NDArray[Any]) -> csr_array:
    """Return a matrix with the sparsity structure of `matrix`, explicit zeros included."""
    return csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def binarize_matrix(matrix: csr_array) -> csr_array:
    """Return a matrix with 1.0 at each stored entry, explicit zeros included."""
    return replace_values(matrix, np.ones(matrix.nnz))


class _FrozenMatrix(csr_array):
    """Rejects `matrix.data = …`, which read-only arrays alone do not prevent."""

    is_frozen = False  # Slices and products have this class too, and stay writable.

    def __setattr__(self, name: str, value: Any) -> None:
        if self.is_frozen and name in ("data", "indices", "indptr", "_shape"):
            raise ValueError("this matrix is read-only")
        super().__setattr__(name, value)


def freeze_arrays[T](value: T) -> T:
    """Make an array, a compressed sparse array, or those in a tuple or dict read-only in place.

    All methods share a corpus's arrays, so a write by one would change the lists of the others.
    """
    if isinstance(value, np.ndarray):
        value.setflags(write=False)
    elif isinstance(value, (tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            freeze_arrays(item)
    elif isinstance(value, (csr_array, csc_array)):
        value.sum_duplicates()  # Otherwise scipy does this in place during a later read.
        freeze_arrays((value.data, value.indices, value.indptr))
        if value.format == "csr":
            value.__class__, value.is_frozen = _FrozenMatrix, True
    return value
