import pytest
from django.urls import reverse

from recommender.corpora.importing import import_corpus
from recommender.corpora.lists import evaluate_corpus
from recommender.engine.registry import parse_method
from recommender.jobs.models import Job
from tests.factories import make_corpus, make_researcher
from tests.recommender.engine.corpora import generate_works
from tests.recommender.helpers import import_content


@pytest.fixture
def corpus(db, client):
    researcher = make_researcher()
    client.force_login(researcher)
    return make_corpus(owner=researcher)


@pytest.fixture
def url(corpus):
    return reverse("admin:recommender_corpus_evaluate", args=[corpus.pk])


def test_the_page_shows_what_the_command_computes(client, corpus, url, run_jobs):
    assert url in client.get(corpus.get_absolute_url()).text
    for _ in range(2):
        response = client.post(
            url, {"selected_methods": ["Hybrid"], "custom_methods": "ccf:k=5\n", "split": 3}
        )
        run_jobs()
    job = Job.objects.first()
    assert response.url == job.get_absolute_url()
    assert job.result_url == url
    assert [row.method for row in corpus.evaluations.all()] == ["Hybrid", "CCF:k=5"]
    page = client.get(url).text
    assert "Seed 3, 30 users" in page
    for row in evaluate_corpus(corpus, [parse_method("Hybrid"), parse_method("CCF:k=5")], 3):
        assert f"<td>{row.ndcg_at_10:.3f}</td>" in page


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"split": 0}, "Choose at least one method."),
        ({"custom_methods": "CCF:<b>=1", "split": 0}, "there is no parameter “&lt;b&gt;”"),
        ({"selected_methods": ["CCF"], "split": 2**40}, "less than or equal to"),
    ],
)
def test_a_mistake_is_shown_on_the_form_and_starts_no_job(client, url, data, message):
    assert message in client.post(url, data).text
    assert not Job.objects.exists()


def test_nobody_else_sees_or_starts_an_evaluation(client, url):
    client.force_login(make_researcher("other"))
    assert client.get(url).status_code == 404
    assert client.post(url, {"selected_methods": ["CCF"], "split": 0}).status_code == 404
    client.logout()
    assert client.get(url).url.startswith(reverse("admin:login"))


def test_a_method_that_the_corpus_cannot_serve_is_refused_on_the_form(admin_client, tmp_path):
    (tmp_path / "posts.csv").write_text("user,article\nann,a\n")
    corpus = import_corpus("plain", tmp_path / "posts.csv")
    url = reverse("admin:recommender_corpus_evaluate", args=[corpus.pk])
    assert admin_client.get(url).context["form"].initial["selected_methods"] == [
        "CCF_jaccard",
        "NwCF_jaccard",
    ]
    assert (
        "it has no tags"
        in admin_client.post(url, {"selected_methods": ["BM25_10"], "split": 0}).text
    )


def test_works_are_evaluated_up_to_a_year(admin_client, run_jobs):
    rows = [
        f"{article},Title {article},{year},{';'.join(authors)},{';'.join(cited)}"
        for article, (year, authors, _, cited) in generate_works(0).items()
    ]
    corpus = import_content("\n".join(["id,title,year,authors,references", *rows]))
    url = reverse("admin:recommender_corpus_evaluate", args=[corpus.pk])
    assert admin_client.get(url).context["form"].initial["split"] == 2012
    admin_client.post(url, {"selected_methods": ["Hybrid"], "split": 2011})
    run_jobs()
    (row,) = evaluate_corpus(corpus, [parse_method("Hybrid")], 2011)
    page = admin_client.get(url).text
    assert f"Works up to 2011, {row.users} authors" in page
    assert f"{row.ndcg_low:.3f} to {row.ndcg_high:.3f}" in page
    assert ("too few to compare methods" in page) == (row.users < 30)
    assert f"<td>{row.ndcg_at_10:.3f}</td>" in page
