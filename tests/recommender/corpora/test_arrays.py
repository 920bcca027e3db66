import numpy as np
import pytest
from django.core.management import CommandError, call_command

from recommender.corpora import arrays, loading
from recommender.errors import InputError
from tests.recommender.helpers import import_content

DAMAGE = {
    "overwritten": lambda data: data[:80] + bytes(64) + data[144:],
    "truncated": lambda data: data[:-100],
    "emptied": lambda data: b"",
}


@pytest.fixture
def corpus(db):
    return import_content("user,article\nu,a\nv,a\nv,b\n", name="c")


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_posts_fail_a_command_and_the_verification(corpus, damage):
    arrays.verify_arrays(corpus)
    data = arrays.read_arrays(corpus, arrays.POSTS_ARRAYS)
    corpus.arrays.filter(name=arrays.POSTS_ARRAYS).update(data=DAMAGE[damage](data))
    loading._load_cached_posts.cache_clear()
    with pytest.raises(CommandError, match="The corpus “c” is damaged"):
        call_command("recommend", "c")
    with pytest.raises(InputError, match="damaged"):
        arrays.verify_arrays(corpus)


def test_derived_arrays_are_computed_once_and_again_after_an_interrupted_write(corpus, monkeypatch):
    monkeypatch.setattr(arrays, "PART_BYTES", 100)
    calls = []

    def compute_arrays():
        calls.append(1)
        return {"x": np.arange(99)}

    def load_values():
        return arrays.get_or_compute_arrays(corpus, "x-1", compute_arrays)["x"].tolist()

    assert load_values() == load_values() == list(range(99))
    assert len(calls) == 1
    corpus.arrays.filter(name="x-1", part__lt=2).delete()
    arrays.verify_arrays(corpus)
    assert load_values() == load_values() == list(range(99))
    assert len(calls) == 2
