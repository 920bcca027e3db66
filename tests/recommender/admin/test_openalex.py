import io

import pytest
from django.core.management import CommandError, call_command
from django.urls import reverse
from django.utils import timezone

from recommender.jobs.models import Job
from recommender.jobs.queue import retry_job
from recommender.models import Corpus
from tests.factories import make_researcher
from tests.recommender.helpers import get_report_text, import_content

SEARCH_URL = reverse("admin:recommender_corpus_openalex")
FETCH_URL = reverse("admin:recommender_corpus_fetch")
FILTER = "primary_location.source.id:S1"


@pytest.fixture(autouse=True)
def logged_in_site(db, client, openalex, settings, tmp_path):
    settings.HOME = tmp_path
    client.force_login(make_researcher())


def test_a_journals_name_leads_to_a_corpus_and_on_to_its_study(client, run_jobs, tmp_path):
    page = client.post(SEARCH_URL, {"text": "synthetic visualization"}, follow=True)
    checkbox_value = "S1 Journal of Synthetic Visualization"
    assert f'value="{checkbox_value}"' in page.text
    count_page = client.get(FETCH_URL, {"entity": checkbox_value, "first": 2023})
    assert "<b>40</b> works" in count_page.text
    assert 'value="Fetch"' in count_page.text
    client.post(count_page.wsgi_request.get_full_path(), count_page.context["form"].initial)
    run_jobs()
    corpus = Corpus.objects.get(name="Journal of Synthetic Visualization")
    assert corpus.origin == {
        "service": "OpenAlex",
        "filter": f"{FILTER},from_publication_date:2023-01-01",
        "date": str(timezone.now().date()),
    }
    assert "there only as cited" in get_report_text(corpus)
    assert f"?corpus={corpus.pk}" in client.get(Job.objects.get().result_url).text
    download = client.get(reverse("admin:recommender_corpus_export", args=[corpus.pk])).getvalue()
    assert import_content(download).content_hash == corpus.content_hash
    assert list((tmp_path / "openalex").iterdir()) == []


@pytest.mark.parametrize("query", [f"filter={FILTER}&api_key=s3cret", "api_key=s3cret"])
def test_a_key_in_a_pasted_address_goes_no_further(client, openalex, query):
    page = client.post(SEARCH_URL, {"text": f"https://api.openalex.org/works?{query}"}, follow=True)
    assert ("<b>240</b> works" if "filter" in query else "There is no filter") in page.text
    assert "s3cret" not in f"{page.text} {page.redirect_chain} {openalex.requests}"


def test_a_choice_that_cannot_be_fetched_says_why_and_offers_no_button(client, monkeypatch):
    monkeypatch.setattr("recommender.formats.openalex.MAX_FETCHED_WORKS", 100)
    for query, cause in [
        ({}, "Choose from 1 to"),
        ({"entity": "S1 J", "first": "soon"}, "four digits"),
        ({"entity": "S1 J", "last": 1900}, "no work for that filter"),
        ({"filter": FILTER}, "240 works, more than the limit of 100"),
    ]:
        page = client.get(FETCH_URL, query).text
        assert cause in page
        assert 'value="Fetch"' not in page


def test_too_many_works_for_no_key_are_refused_before_fetching(client, openalex, monkeypatch):
    monkeypatch.setattr("recommender.formats.openalex.MAX_PAGED_RESULTS", 200)
    page = client.get(FETCH_URL, {"filter": FILTER}).text
    assert "at most 200 without an API key. Get a free key at" in page
    assert 'value="Fetch"' not in page
    assert len(openalex.requests) == 1


def test_a_job_that_ran_out_of_budget_goes_on_where_it_stopped(client, openalex, run_jobs):
    client.post(f"{FETCH_URL}?filter={FILTER}", {"name": "c"})
    openalex.budget = 2
    run_jobs()
    job = Job.objects.get()
    assert "budget" in job.error
    assert "are not fetched again" in job.error
    assert not Corpus.all_objects.exists()
    openalex.budget = 3  # The last page of matching works, and two pages of cited ones.
    retry_job(job)
    run_jobs()
    assert Corpus.objects.get().article_count == 360


def test_the_command_counts_first_and_takes_either_a_path_or_a_filter():
    stderr = io.StringIO()
    option = f"--openalex={FILTER},from_publication_date:2024-01-01"
    call_command("import_corpus", "c", option, stdout=io.StringIO(), stderr=stderr)
    assert stderr.getvalue().startswith("OpenAlex has 20 works")
    for arguments in [], [option, "works.csv"], [option, "--since=2020"]:
        with pytest.raises(CommandError, match="--openalex"):
            call_command("import_corpus", "d", *arguments)
