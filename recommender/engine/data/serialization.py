"""Converts a corpus's arrays to and from bytes. It never uses pickle, which could run code."""

import io
import json
from enum import IntEnum
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from recommender.engine.arrays import IntArray, NamedArrays, StrArray
from recommender.engine.data.citation_graph import CitationGraph

LEGACY_MATRICES = "authors", "keywords", "references", "also_wrote"
GRAPH_MATRICES = *LEGACY_MATRICES, "external_references", "user_names", "bylines"


class FormatVersion(IntEnum):
    """A graph's posts are not stored, since inferring them is as fast as reading them."""

    POSTS = 1
    LEGACY_GRAPH = 2
    GRAPH = 3


def pack_arrays(arrays: NamedArrays) -> bytes:
    """Write the format of `np.savez_compressed`, at a level that is several times faster."""
    buffer = io.BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)
    return buffer.getvalue()


def unpack_arrays(data: bytes) -> NamedArrays:
    return dict(np.load(io.BytesIO(data), allow_pickle=False))


def encode_names(*name_arrays: StrArray) -> IntArray:
    return np.frombuffer(json.dumps([names.tolist() for names in name_arrays]).encode(), np.uint8)


def decode_names(array: IntArray) -> list[StrArray]:
    return [np.array(names, object) for names in json.loads(array.tobytes())]


def encode_row_sizes(matrix: csr_array) -> IntArray:
    return np.diff(matrix.indptr).astype("<i4")


def decode_matrix(
    columns: IntArray, row_sizes: IntArray, column_count: int, values: NDArray[Any] | None = None
) -> csr_array:
    indptr = np.concatenate([[0], row_sizes]).cumsum(dtype=np.int32)
    values = np.ones(len(columns), bool) if values is None else values
    return csr_array((values, columns, indptr), (len(row_sizes), column_count))


def encode_graph(graph: CitationGraph) -> NamedArrays:
    arrays: NamedArrays = {"outside": graph.outside}
    for name in LEGACY_MATRICES if graph.is_legacy else GRAPH_MATRICES:
        matrix = getattr(graph, name)
        arrays |= {name: matrix.indices.astype("<i4"), f"{name}_sizes": encode_row_sizes(matrix)}
    return arrays if graph.is_legacy else arrays | {"external_keys": graph.external_keys}


def decode_graph(
    arrays: NamedArrays, users: StrArray, articles: StrArray, tags: StrArray
) -> CitationGraph:
    def decode_field(name: str, row_count: int, column_count: int) -> csr_array:
        if name not in arrays:
            return csr_array((row_count, column_count), dtype=bool)
        return decode_matrix(arrays[name], arrays[f"{name}_sizes"], column_count)

    external_keys = arrays.get("external_keys", np.zeros(0, np.int64))
    name_count = len(arrays.get("bylines_sizes", ()))
    return CitationGraph(
        users=users,
        articles=articles,
        tags=tags,
        outside=arrays["outside"],
        authors=decode_field("authors", len(articles), len(users)),
        keywords=decode_field("keywords", len(articles), len(tags)),
        references=decode_field("references", len(articles), len(articles)),
        also_wrote=decode_field("also_wrote", len(users), len(articles)),
        external_keys=external_keys,
        external_references=decode_field("external_references", len(articles), len(external_keys)),
        user_names=decode_field("user_names", len(users), name_count),
        bylines=decode_field("bylines", name_count, len(articles)),
        is_legacy=bool(arrays["version"] == FormatVersion.LEGACY_GRAPH),
    )
