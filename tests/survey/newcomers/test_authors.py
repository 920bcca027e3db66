import numpy as np
import pytest

from recommender.corpora.loading import load_posts
from recommender.engine.algorithms.baselines import Popular
from recommender.engine.base import Scores
from recommender.jobs.models import Job
from recommender.jobs.worker import run_queued_jobs
from recommender.models import CorpusUser
from survey.models import Study, Subject, SubmittedLibrary
from survey.studies.arms import build_study_recommender
from survey.studies.pools import create_subject, merge_lists
from survey.subjects.answers import record_consent
from survey.subjects.newcomers.steps import request_invited_pool
from tests.factories import build_library_export, get_author_name, make_works
from tests.pages import get_admin_url
from tests.survey.newcomers.helpers import Newcomer, make_deferred_study, make_public_study

NAME = get_author_name(3)


@pytest.fixture
def works(researcher):
    return make_works(owner=researcher)


def claim_author(person, name=NAME):
    return person.post(f"authors/{CorpusUser.objects.get(name=name).number}/")


def test_an_author_gets_the_lists_of_their_posts_from_the_papers_methods(works):
    study = make_public_study(works, open_to="authors")
    person = Newcomer(study)
    assert "Find yourself" in person.text
    person.post("authors/", q=" ".join(reversed(NAME.lower().split())))
    [(author, recent), *_] = person.page.context["matches"]
    assert author.name == NAME
    assert recent[0].title in person.text
    assert f"{author.first_year}–{author.last_year}" in person.text
    assert "Is this you?" in person.get(f"authors/{author.number}/")
    assert person.subject.user == ""
    assert "Article 1 of" in claim_author(person)
    lists = build_study_recommender(study).recommend(load_posts(works).get_library(author.key))
    assert list(lists) == ["CCF", "NwCF", "BM25_10", "BM25_20"]
    assert set(person.subject.judgments.values_list("article__number", flat=True)) == merge_lists(
        lists
    )
    assert person.subject.user == author.key
    assert person.subject.library == "author"


def test_a_claim_is_a_real_attempt_even_if_its_job_fails(works):
    person = Newcomer(make_public_study(works, open_to="authors"))
    person.post_without_jobs("authors/3/")
    assert person.subject.submitted_library.has_attempted


def test_no_page_tells_that_an_author_has_taken_part(works):
    study = make_public_study(works, open_to="authors")

    def collect_pages():
        person = Newcomer(study)
        number = CorpusUser.objects.get(name=NAME).number
        pages = [person.get("authors/", q=NAME), person.get(f"authors/{number}/")]
        assert "Article 1 of" in claim_author(person)
        return [page.replace(person.token, "") for page in pages], person.pool

    assert collect_pages() == collect_pages()
    assert [subject.flags for subject in Subject.objects.with_status().with_progress()] == [
        ["claimed_twice"]
    ] * 2


def test_someone_who_is_not_found_gets_similar_names(works):
    person = Newcomer(make_public_study(works, open_to="authors"))
    page = person.post("authors/", q=NAME.replace("th", "t", 1))
    assert "Similar names" in page
    assert NAME in page
    assert "your library" not in page
    assert "We found nobody" in person.post("authors/", q="Quentin Roe")
    assert "Find yourself" in person.upload_library(build_library_export(range(15)))


def test_an_author_with_too_few_posts_brings_a_library_and_gets_none_of_them(works):
    person = Newcomer(make_public_study(works, ["Popular"], open_to="both", min_posts=500))
    assert "Upload a library instead" in claim_author(person)
    assert "Article 1 of" in person.upload_library(build_library_export(range(200, 215)))
    posts = load_posts(works).get_library(CorpusUser.objects.get(name=NAME).key).articles
    assert person.subject.judgments.filter(article__number__in=posts.tolist()).count() == 0
    assert person.subject.user == ""
    assert person.subject.library == "uploaded"


@pytest.mark.parametrize(("extra_posts", "pick_count"), [(3, 3), (400, 10)])
def test_an_author_with_too_few_posts_adds_picks_to_them(works, extra_posts, pick_count):
    author = CorpusUser.objects.get(name=NAME)
    study = make_public_study(works, open_to="authors")
    Study.objects.filter(pk=study.pk).update(min_posts=author.post_count + extra_posts)
    person = Newcomer(study)
    page = claim_author(person)
    assert f"{author.post_count} with your own, {author.post_count + pick_count} needed" in page
    assert "Upload" not in page
    picks = [article.number for article in person.page.context["suggested"][:pick_count]]
    person.pick_articles(*picks[1:])
    assert "Please tick others" in person.submit_picks()
    person.pick_articles(picks[0])
    assert "Article 1 of" in person.submit_picks()
    known = [*picks, *load_posts(works).get_library(author.key).articles.tolist()]
    assert not person.subject.judgments.filter(article__number__in=known).exists()
    assert person.subject.user == author.key
    assert person.subject.library == "extended"


def test_an_author_with_too_few_posts_is_told_what_full_lists_take(works, monkeypatch):
    post_count = CorpusUser.objects.get(name=NAME).post_count

    def score_from_five_picks(self, query):
        count = 240 if query.library.size >= post_count + 5 else 0
        return Scores(np.arange(count), np.ones(count))

    study = make_public_study(works, ["Popular"], open_to="authors")
    Study.objects.filter(pk=study.pk).update(min_posts=post_count + 1)
    monkeypatch.setattr(Popular, "score", score_from_five_picks)
    assert f"about {post_count + 5} needed" in claim_author(Newcomer(study))


def test_an_author_adds_an_entry_under_another_name(works):
    study = make_public_study(works, open_to="authors")
    person, (first, second) = Newcomer(study), works.users.order_by("-post_count", "number")[:2]
    assert "Search for another name" in person.post(f"authors/{second.number}/", search=1)
    assert "This is also me" in person.post(f"authors/?also={second.number}", q=first.name)
    assert " checked" in person.get(f"authors/{first.number}/", also=second.number)
    assert "Article 1 of" in person.post(f"authors/{second.number}/", also=[first.number, "x"])
    library = load_posts(works).get_library(first.key, second.key)
    expected = merge_lists(build_study_recommender(study).recommend(library))
    assert set(person.subject.judgments.values_list("article__number", flat=True)) == expected
    assert person.subject.user == first.key


def test_a_run_file_is_looked_up_by_author_and_its_gaps_are_not_blamed_on_them(works):
    lists = {NAME: [[f"w{number}", -number] for number in range(200, 240)]}
    study = make_public_study(works, ["Popular"], open_to="authors")
    study.runs.create(name="Mine", lists=lists)
    study.arms.create(name="Mine")
    assert "Article 1 of" in claim_author(Newcomer(study))
    missing = Newcomer(study)
    assert "no complete set of articles for you" in claim_author(missing, get_author_name(4))
    assert "too little" not in missing.text
    assert "End the study here?" in missing.get("library/pick/")
    assert "Thank you for trying" in missing.post("library/none/", confirm=1)


@pytest.mark.parametrize("is_requested_at_consent", [True, False])
def test_an_invited_authors_lists_are_made_after_consent(works, client, is_requested_at_consent):
    study = make_public_study(works, open_to="authors")
    subject = create_subject(study, user=NAME)
    request_invited_pool(subject)
    assert not SubmittedLibrary.objects.exists()
    record_consent(subject)
    if is_requested_at_consent:
        request_invited_pool(subject)
        request_invited_pool(subject)
        assert Job.objects.count() == 1
    else:
        assert "One moment" in client.get(subject.path, follow=True).text
    run_queued_jobs()
    assert "Article 1 of" in client.get(subject.path, follow=True).text
    subject.refresh_from_db()
    assert subject.library == "corpus"


@pytest.mark.parametrize("number", [9999, 10**30])
def test_only_an_author_of_the_corpus_can_be_claimed(works, number):
    person = Newcomer(make_public_study(works, open_to="authors"))
    assert person.post_without_jobs(f"authors/{number}/").status_code == 404


def test_the_owners_of_private_libraries_are_never_offered(newcomer):
    Study.objects.update(open_to="authors")
    for page in [newcomer.get("authors/", q="u01"), newcomer.post("authors/1/")]:
        assert "Which articles do you know?" in page
        assert "u01" not in page


def test_an_authors_posts_are_in_the_download_for_a_deferred_arm(works, researcher_client):
    study = make_deferred_study(works, open_to="authors")
    assert "Please come back" in claim_author(Newcomer(study))
    rows = researcher_client.get(get_admin_url(study, "libraries")).getvalue().decode().splitlines()
    assert len(rows) - 1 == CorpusUser.objects.get(name=NAME).post_count
