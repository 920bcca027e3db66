import logging
import traceback
from collections import Counter

import pytest

from recommender.errors import InputError
from recommender.formats.openalex import (
    THREAD_COUNT,
    Entity,
    OpenAlexClient,
    build_filter,
    parse_filter,
)
from tests.openalex import JOURNAL_FILTER, ROOT, make_work, run_openalex_server

API_KEY = "s3cret-key"
MODULE = "recommender.formats.openalex"


@pytest.fixture
def api(openalex):
    return OpenAlexClient.from_environment()


def test_journals_and_topics_are_found_by_name(api):
    journal = Entity("S1", "Journal of Synthetic Visualization", "", 240)
    assert api.search_entities("sources", "synthetic visual") == [journal]
    assert api.search_entities("topics", "color") == [
        Entity("T3", "Color maps", "Computer Science", 90)
    ]
    assert api.search_entities("topics", "nothing") == []


def test_what_was_chosen_becomes_a_filter_that_is_counted(api):
    assert api.count_works(build_filter(["S1", "S2"])) == 360
    assert api.count_works(build_filter(["S1"], 2014, 2015)) == 40
    assert api.count_works(build_filter(["S1", "T1", "T2"], 2024)) == 10


@pytest.mark.parametrize("choice", [[[]], [["W1"]], [["S1,type:book"]], [["S1"], 2020, 2019]])
def test_a_choice_that_makes_no_filter_is_refused(choice):
    with pytest.raises(InputError, match=r"journals or topics|first year"):
        build_filter(*choice)


@pytest.mark.parametrize(
    ("pasted", "filter"),
    [
        (" topics.id:T1,type:article\n", "topics.id:T1,type:article"),
        ("doi:https://doi.org/10.1/a", "doi:https://doi.org/10.1/a"),
        (f"topics.id:T1&api_key={API_KEY}", "topics.id:T1"),
        (f"topics.id:T1 api_key={API_KEY}", "topics.id:T1"),
        (f"https://api.openalex.org/works?filter=topics.id:T1;api_key={API_KEY}", "topics.id:T1"),
        (f"topics.id:T1%26api_key={API_KEY}", "topics.id:T1"),
        (f"filter=topics.id:T1&api_key={API_KEY}", "topics.id:T1"),
        (
            f"https://api.openalex.org/works?api_key={API_KEY}&filter=topics.id:T1|T2",
            "topics.id:T1|T2",
        ),
        ("openalex.org/works?page=2&filter=title.search%3Akelp%20bed#x", "title.search:kelp bed"),
        ("https://api.openalex.org/works?filter=title.search:why?", "title.search:why?"),
        (
            "https://openalex.org/works?search.title_abstract_keywords=kelp+bed&filter=type:article",
            "title_abstract_keywords.search:kelp bed,type:article",
        ),
        (f"https://api.openalex.org/works?search=kelp&api_key={API_KEY}", "fulltext.search:kelp"),
        ("type:article&search.exact=kelp", "type:article,fulltext.search.exact:kelp"),
        ("search.title.exact=kelp", "title.search.exact:kelp"),
        ("https://openalex.org/T12", "primary_topic.id:T12"),
        ("https://openalex.org/sources/s12", "primary_location.source.id:S12"),
    ],
)
def test_only_the_filter_is_taken_from_what_is_pasted(pasted, filter):
    assert parse_filter(pasted) == filter


@pytest.mark.parametrize(
    "pasted",
    [
        "",
        "visualization",
        f"https://api.openalex.org/works?page=2&api_key={API_KEY}",
        "https://openalex.org/works?search.semantic=kelp&filter=type:article",
        "https://api.openalex.org/authors?filter=has_orcid:true",
    ],
)
def test_what_holds_no_filter_of_works_is_refused_and_not_quoted(pasted):
    with pytest.raises(InputError, match=r"no filter|not list works|semantic search") as error:
        parse_filter(pasted)
    assert API_KEY not in str(error.value)


def test_all_pages_are_fetched_with_the_works_that_three_of_them_cite(api, openalex, tmp_path):
    steps = []
    works = api.fetch_works(
        JOURNAL_FILTER, tmp_path, lambda *step: steps.append(step)
    ).works.set_index("id")
    cited = Counter(id.removeprefix(ROOT) for w in openalex.works for id in w["referenced_works"])
    inside = {f"W{number}" for number in range(1, 241)}
    outside = {id for id in cited if cited[id] >= 3} - inside
    assert len(outside) == 120
    assert set(works.index[works["outside"]]) == outside
    assert set(works.index[~works["outside"]]) == inside
    assert works.loc["W4", "abstract"] == (
        "A synthetic abstract on graph layout and perceptual graph layout"
    )
    assert ("Fetching works", 200, 240) in steps
    assert ("Fetching cited works", 100, len(outside)) in steps


def test_a_work_that_cites_another_thrice_counts_once_and_a_lost_one_is_ignored(
    api, openalex, tmp_path
):
    citing = [
        make_work(1, cites=[8, 8, 8, 9, 404]),
        make_work(2, cites=[8, 9, 404]),
        make_work(3, cites=[9, 404]),
    ]
    openalex.works = [
        *citing,
        make_work(4, title=None),
        make_work(8, source=2),
        make_work(9, source=2),
    ]
    found = api.fetch_works(JOURNAL_FILTER, tmp_path)
    assert dict(zip(found.works["id"], found.works["references"], strict=True)) == {
        "W9": [],
        **{id: ["W9"] for id in ("W1", "W2", "W3")},
    }
    assert list(map(str, found.skipped)) == ["W4: it has no title."]


def test_transient_failures_are_retried(api, openalex, tmp_path):
    expected = api.fetch_works(JOURNAL_FILTER, tmp_path / "without_failures").works
    openalex.failures = [429, 500, None, 502, 503, 429, "timed_out", None, None, None, 500]
    assert api.fetch_works(JOURNAL_FILTER, tmp_path / "with_failures").works.equals(expected)
    assert openalex.failures == []


@pytest.mark.parametrize("budget", [2, 4])
def test_a_spent_budget_is_named_at_once_and_nothing_is_fetched_twice(
    api, openalex, tmp_path, budget
):
    expected = api.fetch_works(JOURNAL_FILTER, tmp_path / "whole").works
    request_count, openalex.requests, openalex.budget = len(openalex.requests), [], budget
    with pytest.raises(InputError, match=r"daily budget is spent.*within 15 h.*Get a free key"):
        api.fetch_works(JOURNAL_FILTER, tmp_path / "resumed")
    assert len(openalex.requests) <= budget + THREAD_COUNT
    openalex.budget = request_count - budget
    assert api.fetch_works(JOURNAL_FILTER, tmp_path / "resumed").works.equals(expected)


def test_pages_that_end_early_make_no_corpus_and_are_not_kept(api, openalex, tmp_path):
    openalex.budget = 1
    with pytest.raises(InputError, match="daily budget"):
        api.fetch_works(JOURNAL_FILTER, tmp_path)
    whole, openalex.works, openalex.budget = openalex.works, [], 100
    with pytest.raises(InputError, match="stopped after 100 of 240 works"):
        api.fetch_works(JOURNAL_FILTER, tmp_path)
    openalex.works = whole
    assert (~api.fetch_works(JOURNAL_FILTER, tmp_path).works["outside"]).sum() == 240


def test_a_partial_page_is_neither_counted_nor_cached(api, openalex, tmp_path):
    openalex.failures = ["timed_out"]
    assert api.count_works(JOURNAL_FILTER) == 240
    openalex.failures = ["timed_out"] * 8
    with pytest.raises(InputError, match="keeps timing out"):
        api.fetch_works(JOURNAL_FILTER, tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_results_past_the_paging_limit_need_a_key(api, openalex, tmp_path, monkeypatch):
    expected = api.fetch_works(JOURNAL_FILTER, tmp_path / "paged").works
    monkeypatch.setattr(f"{MODULE}.MAX_PAGED_RESULTS", 200)
    openalex.page_limit, openalex.key = 200, API_KEY
    with pytest.raises(InputError, match=r"240 works.*at most 200 without an API key"):
        api.fetch_works(JOURNAL_FILTER, tmp_path / "keyless")
    with_key = OpenAlexClient(openalex.url, API_KEY)
    assert with_key.fetch_works(JOURNAL_FILTER, tmp_path / "cursor").works.equals(expected)


def test_a_reference_to_a_merged_work_leads_to_its_survivor(api, openalex, tmp_path):
    openalex.works = [*(make_work(n, cites=[404]) for n in (1, 2, 3)), make_work(9, source=2)]
    openalex.merged_ids = {"W404": "W9"}
    works = api.fetch_works(JOURNAL_FILTER, tmp_path).works.set_index("id")
    assert works.loc["W1", "references"] == ["W9"]


def test_expansion_works_are_fetched_only_when_they_are_cited(api, openalex, tmp_path):
    expansion = [make_work(8, is_xpac=True), make_work(9, source=2, is_xpac=True)]
    openalex.works = [*(make_work(n, cites=[9]) for n in (1, 2, 3)), *expansion]
    assert api.count_works(JOURNAL_FILTER) == 3
    assert set(api.fetch_works(JOURNAL_FILTER, tmp_path).works["id"]) == {"W1", "W2", "W3", "W9"}


def test_a_pasted_search_selects_by_its_words(api):
    url = f"openalex.org/works?search.title_abstract_keywords=color%2C+maps&filter={JOURNAL_FILTER}"
    assert api.count_works(parse_filter(url)) == 60


def test_too_many_works_are_refused_at_the_first_page(api, openalex, tmp_path, monkeypatch):
    monkeypatch.setattr(f"{MODULE}.MAX_FETCHED_WORKS", 200)
    with pytest.raises(InputError, match="240 works, more than the limit of 200"):
        api.fetch_works(JOURNAL_FILTER, tmp_path)
    assert len(openalex.requests) == 1


def test_outside_works_past_their_limit_are_left_out_and_that_is_said(api, tmp_path, monkeypatch):
    monkeypatch.setattr(f"{MODULE}.MAX_CITED_WORKS", 5)
    found = api.fetch_works(JOURNAL_FILTER, tmp_path)
    assert found.works["outside"].sum() == 5
    assert "Only the 5 most cited outside works were fetched." in found.notes


@pytest.mark.parametrize(
    ("filter", "failures", "message"),
    [
        ("journal:x", [], "status 400. Unknown filter field: journal"),
        ("publication_year:1066", [], "no work"),
        (JOURNAL_FILTER, [502] * 9, "keeps failing, with status 502"),
        (JOURNAL_FILTER, [429] * 9, "keeps failing, with status 429"),
        (JOURNAL_FILTER, ["timed_out"] * 9, "keeps timing out"),
        (JOURNAL_FILTER, [202], "not a list of results"),
    ],
)
def test_a_failure_names_its_cause(api, openalex, tmp_path, filter, failures, message):
    openalex.failures = list(failures)
    with pytest.raises(InputError, match=message):
        api.fetch_works(filter, tmp_path)


def test_the_key_is_sent_and_shows_nowhere(openalex, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("OPENALEX_API_KEY", f"{API_KEY}\n")
    api, openalex.key, openalex.failures = OpenAlexClient.from_environment(), API_KEY, [500]
    assert len(api.fetch_works(f"{JOURNAL_FILTER},publication_year:2013", tmp_path).works) > 20
    with run_openalex_server() as stopped:
        pass
    outputs = [repr(api), *openalex.requests]
    for url, key, message in [
        (openalex.url, f"{API_KEY}-old", "status 401. Check OPENALEX_API_KEY"),
        (openalex.url, f"{API_KEY}\nmore", "a character that no key has"),
        (stopped.url, API_KEY, "cannot be reached at 127.0.0.1"),
    ]:
        with pytest.raises(InputError, match=message) as error:
            OpenAlexClient(url, key).count_works(JOURNAL_FILTER)
        outputs += traceback.format_exception(error.value)
    assert "/works?filter=" in caplog.text
    assert API_KEY not in "".join([*outputs, caplog.text])
