from datetime import timedelta

import numpy as np
import pytest
from django.utils import timezone

from recommender.engine.algorithms.baselines import Popular
from recommender.engine.base import Scores
from recommender.engine.ranking import Recommender
from recommender.models import Corpus
from survey.models import Subject, SubmittedLibrary
from tests.factories import get_title
from tests.survey.newcomers.helpers import (
    Newcomer,
    build_unmatched_export,
    get_article_number,
    make_public_study,
)

PROLIFIC = "?PROLIFIC_PID=p1&STUDY_ID=s1&SESSION_ID=v1"


def get_suggested_titles(person):
    return [article.title for article in person.page.context["suggested"]]


def test_picking_needs_enough_articles_and_can_be_undone(newcomer):
    newcomer.get("library/pick/", q="PARSING part 007")
    assert [article.title for article in newcomer.page.context["page"]] == [get_title(7)]
    newcomer.pick_articles(*range(10), 0)
    assert "9 picked" in newcomer.pick_articles(0, remove=1)
    assert "9 picked" in newcomer.submit_picks()
    newcomer.pick_articles(0)
    assert "Article 1 of" in newcomer.submit_picks()
    assert newcomer.subject.judgments.filter(article__number__lt=10).count() == 0


@pytest.mark.parametrize("article", ["", "-1", "9999", "x", "\0", str(10**30)])
def test_only_the_corpuss_articles_can_be_picked(newcomer, article):
    assert "0 picked" in newcomer.pick_articles(article)
    assert "0 picked" in newcomer.get("library/pick/", removed=article, page=article, q=article)


def test_a_search_is_counted_and_paged_and_a_pick_keeps_the_scroll_position(newcomer):
    assert "30 articles found" in newcomer.post("library/pick/", q="graphs")
    assert "Page 2 of 2" in newcomer.get("library/pick/", q="graphs", page=2)
    number = newcomer.page.context["page"][3].number
    url = f"{newcomer.subject.path}library/pick/?q=graphs&page=2"
    assert newcomer.client.post(url, {"article": number}).url == f"{url}#a{number}"
    back = newcomer.client.post(url, {"article": number, "remove": 1, "list": "picked"}).url
    assert back.endswith(f"#picked{number}")
    assert f'id="picked{number}"' in newcomer.client.get(back).text


def test_authors_are_offered_only_where_the_corpus_names_some(newcomer):
    assert "author" not in newcomer.get("library/pick/")
    Corpus.objects.update(has_authors=True)
    assert "an author" in newcomer.get("library/pick/")


def test_picks_from_before_there_were_libraries_are_kept(newcomer):
    Subject.objects.update(known_articles=list(range(10)))
    assert SubmittedLibrary.objects.count() == 0
    assert "10 picked" in newcomer.get()
    assert "Article 1 of" in newcomer.submit_picks()


def test_suggestions_follow_the_library_and_then_the_ticks(newcomer):
    newcomer.upload_library(build_unmatched_export(topic=0))
    first = get_suggested_titles(newcomer)
    assert len(first) == 20
    assert [title for title in first if "graphs" not in title] == []
    newcomer.pick_articles(get_article_number(1), get_article_number(5))
    assert get_suggested_titles(newcomer) == first
    newcomer.post("library/pick/", suggest=1)
    assert len([title for title in get_suggested_titles(newcomer) if "tagging" in title]) >= 10
    assert set(get_suggested_titles(newcomer)) & {*first, get_title(1), get_title(5)} == set()


def test_the_methods_get_the_ticked_suggestions_and_no_others(newcomer, monkeypatch):
    libraries, recommend = [], Recommender.recommend

    def record_library(self, library, *rest):
        libraries.append(library.articles.tolist())
        return recommend(self, library, *rest)

    monkeypatch.setattr(Recommender, "recommend", record_library)
    newcomer.upload_library(build_unmatched_export())
    ticked = sorted(article.number for article in newcomer.page.context["suggested"][::2])
    newcomer.pick_articles(*ticked)
    assert "Article 1 of" in newcomer.submit_picks()
    assert libraries == [ticked]
    assert newcomer.subject.library == "suggested"


def test_lists_that_no_pick_can_fill_say_so_and_name_no_method(corpus):
    person = Newcomer(make_public_study(corpus, ["CCF", "Popular"], min_picks=2))
    person.pick_articles(0, 1)
    assert "Even all of our suggestions together would not be enough" in person.submit_picks()
    assert "CCF" not in person.text
    assert "CCF finds 0" in SubmittedLibrary.objects.get().shortfall


def test_after_short_lists_the_stated_number_of_picks_gives_a_pool(corpus, monkeypatch):
    def score_from_seven_picks(self, query):
        count = 120 if query.library.size >= 7 else 0
        return Scores(np.arange(count), np.ones(count))

    person = Newcomer(make_public_study(corpus, ["Popular"], min_picks=2))
    monkeypatch.setattr(Popular, "score", score_from_seven_picks)
    person.pick_articles(0, 1)
    assert "2 picked, about 7 needed" in person.submit_picks()
    assert "2 picked, about 7 needed" in person.post("library/pick/", suggest=1)
    person.pick_articles(*(article.number for article in person.page.context["suggested"][:5]))
    assert "Article 1 of" in person.submit_picks()


def test_ending_the_study_takes_a_second_click(newcomer):
    newcomer.pick_articles(1, 2)
    assert "This erases the 2 articles" in newcomer.post("library/none/")
    assert newcomer.subject.known_articles == [1, 2]
    assert "Thank you for trying" in newcomer.post("library/none/", confirm=1)
    assert newcomer.subject.known_articles == []
    assert newcomer.subject.refusal == ""


def test_the_reason_for_a_refusal_outlives_the_library(newcomer):
    newcomer.upload_library(build_unmatched_export())
    newcomer.post("library/none/", confirm=1)
    assert newcomer.subject.refusal == "too_few"


@pytest.mark.parametrize("attempt", ["searches", "upload"])
def test_the_screen_out_code_takes_a_real_attempt(corpus, attempt):
    codes = {"completion_code": "DONE", "screen_out_code": "SCREENED"}
    person = Newcomer(make_public_study(corpus, enrollment="prolific", **codes), PROLIFIC)
    person.upload_library(b"not a library")
    for words in ["", "bees", "wasps"]:
        person.post("library/pick/", q=words)
    person.post("library/pick/?q=wasps", q="wasps")
    assert "give it a try first" in person.post("library/none/", confirm=1)
    if attempt == "upload":
        person.upload_library(build_unmatched_export())
    else:
        person.post("library/pick/", q="ants")
    assert "SCREENED" in person.post("library/none/", confirm=1)


def test_picking_renews_the_enrollment_slot(corpus, client, monkeypatch):
    study = make_public_study(corpus, enrollment_cap=1)
    person, start = Newcomer(study), timezone.now()
    for minutes in [40, 80]:
        monkeypatch.setattr(timezone, "now", lambda m=minutes: start + timedelta(minutes=m))
        assert "is full" in client.get(f"/join/{study.join_token}/").text
        person.pick_articles(minutes)
    assert "2 picked" in person.text
