"""Store a corpus's arrays in the database, as .npz files split into parts.

Part 0 is written last and deleted first, so a file that has part 0 is complete.
"""

import io
import zlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile, ZipFile

from django.db.models import QuerySet

from recommender.corpora.bulk import short_transaction
from recommender.errors import InputError
from recommender.locks import acquire_site_lock
from recommender.models import Corpus, StoredArrays

if TYPE_CHECKING:
    from numpy.typing import NDArray

POSTS_ARRAYS = "posts"
PART_BYTES = 4 * 2**20


def get_or_compute_arrays(
    corpus: Corpus, name: str, compute: Callable[[], Mapping[str, NDArray[Any]]]
) -> dict[str, NDArray[Any]]:
    """Return the derived arrays `name`. The first caller computes and stores them."""
    import numpy as np

    from recommender.engine.data.serialization import unpack_arrays

    if not has_arrays(corpus, name):
        with acquire_site_lock(f"arrays-{corpus.pk}-{zlib.crc32(name.encode())}"):
            if not has_arrays(corpus, name):
                arrays, buffer = dict(compute()), io.BytesIO()
                np.savez(buffer, allow_pickle=False, **arrays)
                write_arrays(corpus, name, buffer.getbuffer())
                return arrays
    return unpack_arrays(read_arrays(corpus, name))


def has_arrays(corpus: Corpus, name: str) -> bool:
    return _get_parts(corpus).filter(name=name, part=0).exists()


def read_arrays(corpus: Corpus, name: str) -> bytes:
    """Return the .npz file `name`, or raise InputError if its checksums do not match."""
    parts = _get_parts(corpus).filter(name=name).order_by("part")
    data = b"".join(parts.values_list("data", flat=True))
    if not _is_valid_zip(data):
        raise InputError(
            f"The corpus “{corpus}” is damaged in the database, in its arrays “{name}”. "
            "Restore an intact backup, or import it again under another name."
        )
    return data


def write_arrays(corpus: Corpus, name: str, data: bytes | memoryview) -> None:
    _delete_parts(_get_parts(corpus).filter(name=name))  # Those of an interrupted write.
    for start in reversed(range(0, len(data), PART_BYTES)):
        with short_transaction():
            corpus.arrays.create(
                name=name, part=start // PART_BYTES, data=data[start : start + PART_BYTES]
            )


def verify_arrays(corpus: Corpus) -> None:
    """Raise InputError if any of the corpus's arrays is damaged, or its posts are missing."""
    for name in {POSTS_ARRAYS, *_get_parts(corpus).filter(part=0).values_list("name", flat=True)}:
        read_arrays(corpus, name)


def delete_arrays(corpus: Corpus) -> None:
    _delete_parts(_get_parts(corpus))


def _get_parts(corpus: Corpus) -> QuerySet[StoredArrays]:
    """Return the parts of `corpus`, published or not, from the database that it was read from."""
    return StoredArrays._base_manager.using(corpus._state.db).filter(corpus=corpus)


def _delete_parts(parts: QuerySet[StoredArrays]) -> None:
    for pk in list(parts.order_by("part").values_list("pk", flat=True)):
        with short_transaction():
            parts.filter(pk=pk).delete()


def _is_valid_zip(data: bytes) -> bool:
    try:
        with ZipFile(io.BytesIO(data)) as archive:
            return archive.testzip() is None
    except BadZipFile, EOFError, OSError, RuntimeError, ValueError, zlib.error:
        return False
