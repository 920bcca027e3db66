import io

import pytest
from django.core.management import call_command
from django.db import connection

from recommender.corpora import arrays, bulk, storage
from recommender.corpora.search import search_articles
from recommender.errors import InputError
from recommender.models import Article, Corpus, CorpusUser
from tests.recommender.helpers import get_posts, import_content
from tests.sites import wait_until

POSTS = "user,article,tags,title\n" + "".join(f"u,{a},t{a},Title {a}\n" for a in "abcde")


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(bulk, "WRITE_BATCH_SIZE", 2)


def count_rows():
    return [model._base_manager.count() for model in (Corpus, Article, CorpusUser)]


def test_nothing_is_visible_before_the_last_batch_and_no_lock_spans_batches(transactional_db):
    states = []

    def record_state(stage, done, total):
        if stage == "Storing articles":
            visible = Corpus.objects.count() + Article.objects.count()
            states.append((Article._base_manager.count(), visible, connection.in_atomic_block))

    import_content(POSTS, progress=record_state)
    assert states == [(0, 0, False), (2, 0, False), (4, 0, False)]
    assert Article.objects.count() == 5


def test_an_interrupted_import_leaves_no_rows(db):
    def interrupt_import(stage, done, total):
        if stage == "Storing articles" and done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        import_content(POSTS, progress=interrupt_import)
    assert count_rows() == [0, 0, 0]


def test_a_killed_import_leaves_nothing_visible_and_can_be_run_again(site, tmp_path):
    path, halfway = tmp_path / "posts.csv", tmp_path / "halfway"
    path.write_text(POSTS)
    code = f"""
import pathlib, time
from recommender.corpora import importing
from recommender.corpora import bulk
def block_import(stage, done, total):
    if stage == "Storing articles" and done:
        pathlib.Path({str(halfway)!r}).touch()
        time.sleep(600)
bulk.WRITE_BATCH_SIZE = 2
importing.import_corpus("c", {str(path)!r}, progress=block_import)"""
    counts = (
        "print(Corpus.objects.count(), Corpus.all_objects.count(), Article._base_manager.count())"
    )
    site.start("shell", "--command", code)
    wait_until(halfway.exists)
    site.run("import_corpus", "meanwhile", path)  # It must not delete the running import.
    site.kill()
    assert site.run_python(counts) == "1 2 7"
    site.run("import_corpus", "c", path)
    assert site.run_python(counts) == "2 2 10"


@pytest.mark.parametrize("name", ["taken", " padded", "x" * 101, "a\0b", "\udcff"])
def test_an_invalid_name_is_refused(db, name):
    import_content(POSTS, name="taken")
    with pytest.raises(InputError, match="name"):
        import_content(POSTS, name=name)


def test_an_unpublished_corpus_is_hidden_immediately_and_deleted_later(db):
    kept, deleted = import_content(POSTS), import_content(POSTS)
    deleted.evaluations.create(method="CCF", split=0, accuracy={})
    storage.unpublish_corpus(deleted)
    assert list(Corpus.objects.all()) == [kept]
    assert Article.objects.count() == 5
    storage.delete_unpublished_corpora()
    assert count_rows() == [1, 5, 1]


def test_the_longest_fields_fit_both_databases_indexes(db):
    def generate_text(length, start):
        return "".join(chr(start + number * 7919 % 20_000) for number in range(length))

    key, text = generate_text(200, 0x20000), generate_text(5000, 0x4E00)
    article = import_content(
        f"user,article,title,authors\nu,{key},{text},{text[::-1]}\n"
    ).articles.get()
    assert article.key == key
    assert article.title == text


def test_a_corpus_survives_dumpdata_and_loaddata_without_unpublished_ones(db, tmp_path):
    corpus, unpublished = import_content(POSTS), import_content(POSTS)
    corpus.refresh_from_db()
    before = get_posts(corpus), corpus.report, arrays.read_arrays(corpus, arrays.POSTS_ARRAYS)
    storage.unpublish_corpus(unpublished)
    call_command("dumpdata", "recommender", output=tmp_path / "dump.json", verbosity=0)
    Corpus.all_objects.all().delete()
    call_command("loaddata", tmp_path / "dump.json", stdout=io.StringIO())
    corpus = Corpus.objects.get()
    assert (
        get_posts(corpus),
        corpus.report,
        arrays.read_arrays(corpus, arrays.POSTS_ARRAYS),
    ) == before
    assert count_rows() == [1, 5, 1]
    assert search_articles([corpus], "title c").count() == 1
