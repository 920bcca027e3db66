from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

from recommender.engine.algorithms.run_file import RunFileAlgorithm
from recommender.engine.base import Method
from recommender.engine.data.catalog import InMemoryCatalog
from recommender.engine.data.posts import Posts
from recommender.engine.evaluation.runner import evaluate_methods
from recommender.engine.evaluation.splits import (
    Split,
    get_default_split_year,
    split_at_random,
    split_by_time,
)
from recommender.engine.registry import parse_method
from recommender.errors import InputError
from recommender.plugin import Algorithm, Scores
from tests.recommender.engine.corpora import (
    METHODS,
    build_posts,
    build_works,
    generate_libraries,
    generate_works,
    make_rated_libraries,
    recommend_list,
)

CORPUS = generate_libraries(0, users=15)
WORKS = generate_works(0, external_count=2)


def test_ten_posts_are_hidden_from_each_user_who_has_twenty():
    sizes = {"few": 19, "enough": 20, "many": 45}
    posts = build_posts(
        make_rated_libraries(**{u: {f"a{n}": 0 for n in range(size)} for u, size in sizes.items()})
    )
    split = split_at_random(posts, seed=0)
    assert split.users.tolist() == ["enough", "many"]
    assert split.visible.get_library("few").size == 19
    for user, hidden in zip(split.users, split.hidden, strict=True):
        both = sorted([*hidden, *split.visible.articles[split.visible.get_library(user).articles]])
        assert len(hidden) == 10
        assert both == sorted(f"a{n}" for n in range(sizes[user]))


def test_the_split_follows_the_seed_and_not_the_file_order():
    hidden = split_at_random(build_posts(CORPUS), 1).hidden
    assert split_at_random(build_posts(CORPUS, shuffle=3), 1).hidden == hidden
    assert split_at_random(build_posts(CORPUS), 2).hidden != hidden


@pytest.mark.parametrize("method", METHODS)
def test_a_method_sees_the_corpus_without_the_hidden_posts(method):
    corpus = CORPUS | {"loner": {f"own{n}": (n % 3, [f"own{n}"]) for n in range(20)}}
    posts = build_posts(corpus)
    recommend_list(posts, method, "u0")  # Fills caches that the split must not reuse.
    split = split_at_random(posts, 0)
    for user, hidden in zip(split.users, split.hidden, strict=True):
        corpus[user] = {a: post for a, post in corpus[user].items() if a not in hidden}
    without = build_posts(corpus)
    assert split.visible.compute_content_hash() == without.compute_content_hash()
    for user in split.users:
        assert (
            recommend_list(split.visible, method, user).to_pairs()
            == recommend_list(without, method, user).to_pairs()
        )


def test_duplicates_of_one_work_stay_so_when_the_first_is_hidden():
    posts = build_posts(make_rated_libraries(me={f"a{n:02}": 1 for n in range(20)})).with_work_ids(
        np.arange(20) % 2
    )
    visible = split_at_random(posts, 0).visible
    parity = [int(article[1:]) % 2 for article in visible.articles]
    assert visible.work_ids.tolist() == [parity.index(value) for value in parity]


@dataclass
class MissThenHit(Algorithm):
    """Lists "miss" and then one of the hidden articles for the first user, and else nothing."""

    def score(self, query):
        hidden = [a for a in query.posts.articles[query.allowed] if a.startswith("a")]
        ids = ["miss", hidden[0]] if query.library.user == 0 else []
        articles = query.posts.get_article_numbers(ids)
        return Scores(articles, -np.arange(len(articles)))


def test_the_metrics_are_means_over_all_tested_users():
    libraries = {user: {f"{user}{n}": 1 for n in range(20)} for user in "ab"}
    others = {f"other{n}": {f"a{n}": 1, f"b{n}": 1, "miss": 1} for n in range(20)}
    posts = build_posts(make_rated_libraries(**libraries, **others))
    (row,) = evaluate_methods(split_at_random(posts, 0), [Method("mine", MissThenHit())])
    ideal = sum(1 / np.log2(np.arange(2, 12)))
    for_a = [0.1, 1 / np.log2(3) / ideal, 0.5 / 10, 0.5, 0]
    assert row[:2] == ("mine", 2)
    assert row[2:8] == pytest.approx([*np.divide(for_a, 2), 2 / 41])


def test_a_corpus_of_small_libraries_or_a_bad_seed_is_refused():
    with pytest.raises(InputError, match="20 posts"):
        split_at_random(build_posts(make_rated_libraries(me={"a": 1})), 0)
    with pytest.raises(InputError, match="The seed must be 0 or more"):
        split_at_random(build_posts(CORPUS), seed=-1)


def split_works(works, year):
    posts = build_works(works)
    return split_by_time(posts, posts.literature, year)


def test_the_hits_are_what_an_author_first_cites_in_the_next_three_years():
    split, past = (
        split_works(WORKS, 2011),
        {a: work for a, work in WORKS.items() if work[0] <= 2011},
    )
    posted, cited = defaultdict(set), defaultdict(set)
    for work, (year, authors, _, references) in WORKS.items():
        for author in authors:
            posted[author].update({work, *references} & past.keys() if year <= 2011 else [])
            cited[author].update(past.keys() & references if 2011 < year <= 2014 else [])
    hits = {user: sorted(cited[user] - own) for user, own in posted.items() if len(own) >= 20}
    expected = {user: articles for user, articles in hits.items() if len(articles) >= 5}
    assert dict(zip(split.users, split.hidden, strict=True)) == expected
    assert 0 < len(expected) < len(hits) < len(posted)
    assert get_default_split_year(build_works(WORKS)) == 2012


def test_a_list_of_all_hits_is_ideal_however_few_they_are():
    split = split_works(WORKS, 2011)
    run = {u: [[a, 1] for a in hits] for u, hits in zip(split.users, split.hidden, strict=True)}
    (row,) = evaluate_methods(split, [Method("oracle", RunFileAlgorithm(run))])
    assert (row.ndcg_at_10, row.map_at_10) == pytest.approx((1, 1))
    assert row.precision_at_10 < 1


@pytest.mark.parametrize("method", METHODS)
def test_a_method_sees_nothing_of_later_or_undated_works(method):
    works = WORKS | {"undated": (0, ["u1", "new"], ["later"], ["a1"])}
    works["a5"] = (*WORKS["a5"][:3], ["a140"])
    posts = build_works(works)
    recommend_list(posts, method, "u0")  # Fills caches that the split must not reuse.
    visible = split_by_time(posts, posts.literature, 2011).visible
    works["a5"] = (*WORKS["a5"][:3], [])
    expected = build_works({a: work for a, work in works.items() if 0 < work[0] <= 2011})
    assert visible.compute_content_hash() == expected.compute_content_hash()
    for user in "u0", "u1":
        assert (
            recommend_list(visible, method, user).to_pairs()
            == recommend_list(expected, method, user).to_pairs()
        )


def test_an_outside_work_is_seen_only_once_enough_works_have_cited_it():
    works = WORKS | {"classic": (1990, [], [], []), "sleeper": (1990, [], [], [])}
    for cited, citing in {"classic": ["a1", "a2", "a3"], "sleeper": ["a1", "a4", "a140"]}.items():
        works |= {a: (*works[a][:3], [*works[a][3], cited]) for a in citing}
    posts = build_works(works, shuffle=1, outside=["classic", "sleeper"])
    posts = Posts.from_bytes(posts.to_bytes()).with_catalog(posts.catalog)
    seen = split_by_time(posts, posts.literature, 2011).visible.articles
    assert "classic" in seen
    assert "sleeper" not in seen


@pytest.mark.parametrize(
    ("work", "message"),
    [((0, ["ann"], [], ["b"]), "give no years"), ((2020, ["ann"], [], []), "cite none")],
)
def test_works_that_cannot_be_split_are_refused(work, message):
    with pytest.raises(InputError, match=message):
        split_works({"a": work, "b": work}, 2017)


def test_a_work_that_cannot_be_recommended_is_not_a_hit():
    posts = build_works(WORKS)
    retracted = split_works(WORKS, 2011).hidden[0][0]
    texts, years = list(posts.catalog.texts), posts.catalog.years
    posts = posts.with_catalog(InMemoryCatalog(texts, years, posts.articles != retracted))
    hidden = split_by_time(posts, posts.literature, 2011).hidden
    assert retracted not in {article for articles in hidden for article in articles}


def test_the_interval_is_the_t_interval_over_users():
    split, method = split_works(WORKS, 2011), parse_method("Popular")
    values = [
        evaluate_methods(Split(split.visible, [user], [hidden]), [method])[0].ndcg_at_10
        for user, hidden in zip(split.users, split.hidden, strict=True)
    ]
    (accuracy,) = evaluate_methods(split, [method])
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert accuracy.ndcg_low == pytest.approx(max(expected.low, 0))
    assert accuracy.ndcg_high == pytest.approx(expected.high)
