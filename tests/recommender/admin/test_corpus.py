import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from recommender.jobs.models import Job
from recommender.models import Article, Corpus
from recommender.tasks import import_upload
from tests.factories import make_corpus, make_researcher, make_study
from tests.recommender.helpers import build_zip, import_content, to_bytes

POSTS = "user,article,title,url\nu,a,<script>x</script> Müller,javascript:alert(1)\nu,b,Other,\n"


def build_url(page, *keys):
    return reverse(f"admin:recommender_{page}", args=keys)


@pytest.fixture
def owner(db, client):
    client.force_login(researcher := make_researcher())
    return researcher


@pytest.fixture
def upload(client, owner):
    def post_upload(name="mine", **files):
        uploads = {
            field: SimpleUploadedFile(f"{field}.x", to_bytes(f)) for field, f in files.items()
        }
        return client.post(build_url("corpus_add"), {"name": name, **uploads})

    return post_upload


def test_an_upload_becomes_its_owners_corpus_with_a_report(client, owner, upload, run_jobs):
    libraries = build_zip(
        {"ann.bib": "@misc{a, title = {A}}\n@misc{b", "bo.bib": "@misc{c, title={C}}"}
    )
    assert upload(file=libraries).url == Job.objects.get().get_absolute_url()
    assert not Corpus.objects.exists()
    run_jobs()
    corpus = Corpus.objects.get(owner=owner)
    assert Job.objects.get().result_url == corpus.get_absolute_url()
    page = client.get(corpus.get_absolute_url()).text
    assert "<b>2</b> users" in page
    assert "ann.bib, line 2: malformed" in page


def test_a_table_of_articles_can_come_with_it(upload, run_jobs):
    upload(file=POSTS, articles="article,year\na,2009\n")
    run_jobs()
    assert Article.objects.get(key="a").year == "2009"


def test_a_bad_upload_shows_its_cause_on_the_job(upload, run_jobs):
    upload(file="user,article,rating\nu,a,good\n")
    run_jobs()
    assert Job.objects.get().error == "file.x, line 2: rating “good” is not a number."
    assert not Corpus.all_objects.exists()


def test_a_taken_name_is_refused_on_the_form_or_else_by_the_job(upload, run_jobs):
    upload(file=POSTS)
    upload(file="user,article\nv,c\n")
    run_jobs()
    assert "exists already" in Job.objects.exclude(error="").get().error
    assert "exists already" in upload(file=POSTS).text


def test_a_job_interrupted_after_publishing_can_run_again(upload):
    upload(file=POSTS)
    job = Job.objects.get()
    assert import_upload(job, **job.arguments) == import_upload(job, **job.arguments)
    assert Corpus.objects.count() == 1


def test_another_researcher_sees_nothing_of_a_corpus(client, owner):
    corpus = import_content(POSTS, name="confidential", owner=make_researcher("other"))
    pages = [
        build_url(f"corpus_{page}", corpus.pk)
        for page in ("change", "export", "delete", "history", "users")
    ]
    pages += [
        build_url("article_change", corpus.articles.get(key="a").pk),
        build_url("corpus_changelist"),
    ]
    queries = ["", "?q=muller", f"?corpus={corpus.pk}", f"?corpus__id__exact={corpus.pk}"]
    for page in pages + [build_url("article_changelist") + query for query in queries]:
        for response in client.get(page, follow=True), client.post(page, {"post": "yes"}):
            assert "confidential" not in response.text
            assert "Müller" not in response.text
    assert Corpus.objects.get() == corpus


def test_articles_are_searchable_read_only_and_shown_as_text(client, owner):
    article = import_content(POSTS, owner=owner).articles.get(key="a")
    for query in "?q=MULLER", "?q=MULLER&o=-1":
        found = client.get(build_url("article_changelist") + query)
        assert list(found.context["cl"].result_list) == [article]
    page = client.get(build_url("article_change", article.pk)).text
    assert "&lt;script&gt;x" in page
    assert "<script>x" not in page + found.text
    assert 'href="javascript' not in page
    for change in build_url("article_change", article.pk), build_url("article_delete", article.pk):
        assert client.post(change, {"post": "yes"}).status_code == 403


@pytest.mark.parametrize("page", ["corpus_changelist", "article_changelist"])
def test_a_lists_queries_do_not_grow_with_it(client, owner, page):
    def count_queries():
        with CaptureQueriesContext(connection) as captured:
            assert client.get(build_url(page)).status_code == 200
        return len(captured)

    make_corpus(owner=owner)
    query_count = count_queries()
    for name in "ab":
        make_corpus(name, owner=owner)
    assert count_queries() == query_count


def test_the_download_opens_in_excel_and_imports_as_the_same_corpus(client, owner):
    corpus = import_content(POSTS, owner=owner)
    data = client.get(build_url("corpus_export", corpus.pk)).getvalue()
    assert data.startswith(b"\xef\xbb\xbfuser,")
    assert import_content(data).content_hash == corpus.content_hash


def test_an_unused_corpus_can_be_deleted(client, owner, run_jobs):
    corpus = import_content(POSTS, owner=owner)
    assert "Other" not in client.get(build_url("corpus_delete", corpus.pk)).text
    client.post(build_url("corpus_delete", corpus.pk), {"post": "yes"})
    assert not Corpus.objects.exists()
    run_jobs()
    assert not Corpus.all_objects.exists()
    assert not Article._base_manager.exists()


def test_a_corpus_with_a_study_cannot_be_deleted(client, owner):
    corpus = make_corpus(owner=owner)
    make_study("mine", corpus, owner=owner)
    make_study("confidential", corpus)
    page = client.post(build_url("corpus_delete", corpus.pk), {"post": "yes"}).text
    assert "Study: mine" in page
    assert "confidential" not in page
    assert Corpus.objects.get() == corpus


def test_an_upload_takes_the_options_for_works(client, owner, run_jobs):
    library = "@misc{a, title={Old}, year=1999}\n@misc{b, title={New}, year=2020}"
    file = SimpleUploadedFile("mine.bib", library.encode())
    client.post(build_url("corpus_add"), {"name": "c", "file": file, "works": "on", "since": 2000})
    run_jobs()
    assert Corpus.objects.get().of_works
    assert Article.objects.get().title == "New"


def test_a_member_of_a_study_reads_its_corpus_but_cannot_delete_it(client, owner):
    corpus = make_corpus(owner=(other := make_researcher("other")))
    make_study("shared", corpus, owner=other).members.add(owner)
    assert "Delete" not in client.get(corpus.get_absolute_url()).text
    assert client.get(build_url("corpus_users", corpus.pk)).status_code == 200
    assert client.post(build_url("corpus_delete", corpus.pk), {"post": "yes"}).status_code == 403
