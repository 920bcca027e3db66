import re
import shutil
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from django.contrib.auth.models import User

from recommender.errors import InputError
from recommender.models import Article
from studysite.demo.seeding import set_up_demo
from studysite.demo.synthetic import generate_demo_data
from survey.models import Judgment
from tests.factories import make_corpus, make_researcher
from tests.sites import MANAGE_PY
from tests.studysite.clients import log_in, send_request


def parse_demo_output(site):
    """Return the labelled values that the latest run of the demo printed."""
    return dict(re.findall(r"^  (\w[\w ]+): +(\S+)$", site.log, re.MULTILINE))


def test_the_synthetic_articles_are_the_same_every_time_and_name_no_real_one():
    articles, readers = generate_demo_data()
    assert (articles, readers) == generate_demo_data()
    assert min(article.id for article in articles) == 90_000_000
    assert len({article.title for article in articles}) == len(articles)


def test_seven_simulated_subjects_answered_from_their_interests_and_one_is_left(db):
    study, _ = set_up_demo()
    assert not study.hides_results
    is_finished = [bool(subject.finished_at) for subject in study.subjects.order_by("number")]
    assert is_finished == [True] * 7 + [False]
    articles, readers = generate_demo_data()
    articles = {str(article.id): article for article in articles}
    readers = {reader.name: reader for reader in readers}
    judgments = Judgment.objects.exclude(relevance=None).select_related("subject", "article")
    for judgment in judgments:
        reader, article = readers[judgment.subject.user], articles[judgment.article.key]
        assert (judgment.relevance, judgment.novelty) == reader.rate_article(article)
    assert {judgment.relevance for judgment in judgments} == {0, 1, 2}
    assert {judgment.novelty for judgment in judgments} == {0, 1, 2}
    assert set(Article.objects.values_list("authors", flat=True)) == {""}


@pytest.mark.parametrize("add_data", [make_researcher, make_corpus, lambda: make_corpus("demo")])
def test_the_demo_stays_out_of_a_site_that_holds_other_data(db, add_data):
    add_data()
    with pytest.raises(InputError, match="holds other data"):
        set_up_demo()
    assert not User.objects.filter(is_superuser=True).exists()


def test_a_visitor_rates_sees_results_and_loses_nothing_by_a_second_run(site, page):
    site.serve("demo")
    first = parse_demo_output(site)
    assert first["Take the study"].startswith(f"{site.url}/s/")
    page.goto(first["Take the study"])
    page.locator("main button").click()
    assert "synthetic" in page.inner_text("body").lower()
    page.locator("[name=relevance][value='2']").check()
    page.locator("[name=novelty][value='1']").check()
    page.locator("main button").first.click()
    page.wait_for_url("**/2/")

    site.kill()
    site.serve("demo")
    second = parse_demo_output(site)
    assert second == first | {"Password": second["Password"]}
    page.goto(second["Take the study"])
    assert page.url.endswith("/2/")
    assert log_in(site, first["User name"], first["Password"]) is None
    session = log_in(site, second["User name"], second["Password"])
    results = send_request(site, urlsplit(second["See the results"]).path, headers=session).text
    assert "Figure 1" in results
    assert "synthetic" in results.lower()


@pytest.mark.any_database
def test_the_demo_serves_styled_pages_from_an_installed_wheel(site, tmp_path):
    source, target = tmp_path / "source", tmp_path / "installed"
    shutil.copytree(MANAGE_PY.parent, source, ignore=shutil.ignore_patterns(".*", "tests"))
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", *offline, "--target", target, source]
    subprocess.run(pip, check=True)
    shutil.rmtree(source)
    site.program = [target / "bin" / "citestudy"]
    site.env["PYTHONPATH"] = str(target)
    site.serve("demo")
    for path in [
        urlsplit(parse_demo_output(site)["Take the study"]).path + "welcome/",
        "/admin/login/",
    ]:
        assets = re.findall(r'"(/static/[^"]+)"', send_request(site, path).text)
        assert {send_request(site, asset).status for asset in assets} == {200}
        assert len(assets) == len(set(assets))  # A template that is found twice extends itself.
