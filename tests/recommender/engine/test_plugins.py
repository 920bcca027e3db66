"""What a plug-in may do, and what it cannot do to a study."""

import json
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
from own_model import OwnModel

from recommender.engine.base import Method
from recommender.engine.ranking import MethodError, Recommender
from recommender.engine.registry import parse_method
from recommender.plugin import Algorithm, Scores, Text, once
from tests.recommender.engine.corpora import (
    build_posts,
    build_works,
    generate_works,
    make_rated_libraries,
    recommend_ids,
    recommend_list,
)

ROOT = Path(__file__).parents[3]
POSTS = build_posts(make_rated_libraries(me={"a": 1}, you={"b": 1, "c": 1}))


@dataclass
class StubAlgorithm(Algorithm):
    function: object

    def score(self, query):
        return self.function(query)


def make_constant_method(*arguments, **options):
    return Method("Mine", StubAlgorithm(lambda query: Scores(*arguments, **options)))


def test_own_and_unscored_articles_are_left_out():
    assert recommend_ids(POSTS, make_constant_method([0, 1, 2], [9, np.nan, -1]), "me") == ["c"]
    assert recommend_ids(POSTS, make_constant_method([], []), "me") == []


def test_rounding_noise_does_not_decide_which_articles_make_a_list():
    posts = build_posts(make_rated_libraries(me={"z": 1}, you={f"a{n:02}": 1 for n in range(30)}))
    even, noisy = (
        make_constant_method(range(30), 0.3 + noise * np.arange(30)) for noise in (0, 1e-13)
    )
    assert recommend_ids(posts, noisy, "me") == recommend_ids(posts, even, "me")


@pytest.mark.parametrize(
    "invalid_scores",
    [
        None,
        ([1], [1.0]),
        Scores([1, 1], [1, 2]),
        Scores([-1], [1]),
        Scores([3], [1]),
        Scores([1, 2], [1]),
        Scores(["b"], [1]),
        Scores([1.5], [1]),
        Scores(1, 1),
        Scores([[1, 2]], [[1, 2]]),
        Scores([1], [{}]),
        Scores([1], [10**400]),
        Scores([1], [1], precedence=[0, 1]),
        Scores([1], [1], neighbors=None),
        Scores([1], [1], neighbors=["you"]),
        Scores([1], [1], neighbors=[("you", np.nan)]),
    ],
)
def test_invalid_scores_raise_an_error_that_names_the_method(invalid_scores):
    with pytest.raises(MethodError, match="Mine gave scores that cannot be ranked"):
        recommend_ids(POSTS, Method("Mine", StubAlgorithm(lambda query: invalid_scores)), "me")


def test_neighbors_in_numpys_types_can_be_stored():
    result = recommend_list(
        POSTS, make_constant_method([1], [1], neighbors=[(np.int64(7), np.float32(0.5))]), "me"
    )
    assert json.dumps(result.neighbors) == '[["7", 0.5]]'


@pytest.mark.parametrize("hook", ["obstacle", "prepare", "score", "explain"])
def test_what_a_method_raises_is_an_error_that_names_it(hook):
    algorithm = StubAlgorithm(lambda query: Scores([], []))
    setattr(algorithm, hook, lambda *arguments: {}["weights"])

    def run_method():
        recommender = Recommender(POSTS, [Method("Mine", algorithm)])
        recommender.prepare()
        recommender.recommend(POSTS.get_library("me"))

    with pytest.raises(MethodError, match="Mine failed: KeyError: 'weights'"):
        run_method()


@once
def train_model(posts):
    return {"factors": np.ones(3), "parts": (posts.ratings * 2,)}


SHARED = """allowed posts.popularity posts.library_sizes posts.work_ids posts.users posts.articles
    posts.tags posts.ratings.data posts.ratings.indices posts.ratings.indptr posts.user_tags.data
    posts.article_tags.data posts.annotations.indices posts.literature.references.indices
    catalog.years catalog.has_abstract catalog.recommendable library.articles library.ratings
    library.all_ratings library.tags library.tag_counts""".split()  # noqa: SIM905


@pytest.mark.parametrize(
    "statement",
    [
        *(f"query.{name}[0] = query.{name}[-1]" for name in SHARED),
        "query.posts.ratings.data = np.log1p(query.posts.ratings.data)",
        "query.posts.user_tags.resize((1, 1))",
        "train_model(query.posts)['factors'][0] = 2",
        "train_model(query.posts)['parts'][0].data *= 2",
        "query.catalog.stored('mine-1', lambda: {'x': np.ones(2)})['x'][0] = 2",
    ],
)
def test_shared_arrays_cannot_be_written(statement):
    posts = build_works(generate_works(0, works=20))
    method = Method(
        "Mine", StubAlgorithm(lambda query: exec(statement, globals(), {"query": query}))
    )
    for library in posts.get_library(posts.users[0]), posts.build_picked_library([1, 2]):
        with pytest.raises(MethodError, match=r"Mine failed: .*read-only"):
            recommend_list(posts, method, library)


def test_a_copy_of_a_shared_matrix_can_be_changed():
    for copy in (
        POSTS.ratings.copy(),
        POSTS.ratings[[0, 1]],
        POSTS.ratings.T.tocsr(),
        POSTS.ratings * 1,
    ):
        copy.data = copy.data * 2
        assert copy.sum() == 6
        assert POSTS.ratings.sum() == 3


@pytest.mark.parametrize("file", ["also_posted.py", "own_model.py"])
def test_the_manual_shows_the_plugins_that_are_tested(file):
    manual = (ROOT / "docs" / "your-method.md").read_text()
    assert (ROOT / "tests" / "plugin" / file).read_text() in manual


@pytest.fixture
def endpoint():
    """Score a candidate by the length of its title, and fail at any other path."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            scores = [len(candidate["title"]) for candidate in requests[-1]["candidates"]]
            self.send_response(200 if self.path == "/rank" else 500)
            self.end_headers()
            self.wfile.write(json.dumps({"scores": scores}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def test_the_manuals_plugin_sends_text_to_an_endpoint_and_lists_what_it_prefers(
    endpoint, monkeypatch
):
    (root, requests), posts = endpoint, build_works(generate_works(0, works=60))
    library = posts.build_library([-1], [1], {}, [Text("Protein syntax", "Unpublished.")])
    candidates, method = posts.catalog.years >= 2002, Method("OwnModel", OwnModel(candidates=15))
    monkeypatch.delenv("OWN_MODEL_URL", raising=False)
    with pytest.raises(MethodError, match="OWN_MODEL_URL"):
        recommend_list(posts, method, library)

    monkeypatch.setenv("OWN_MODEL_URL", f"{root}/rank")
    result = recommend_list(posts, method, library, candidates)
    (request,) = requests
    assert request["library"] == [
        {"title": "Protein syntax", "abstract": "Unpublished.", "keywords": []}
    ]
    longest = sorted((len(text["title"]) for text in request["candidates"]), reverse=True)
    titles = [text.title for text in posts.catalog.texts_of(result.articles)]
    assert len(longest) == 15
    assert [len(title) for title in titles] == longest[:10]
    assert candidates[result.articles].all()

    monkeypatch.setenv("OWN_MODEL_URL", f"{root}/broken")
    with pytest.raises(MethodError, match="OwnModel failed: HTTPError: 500"):
        recommend_list(posts, method, library)


def test_a_plugin_is_found_by_its_entry_point():
    assert recommend_ids(POSTS, parse_method("alsoposted"), POSTS.build_picked_library([1])) == [
        "c"
    ]


@pytest.mark.parametrize("explanations", [["Only one"], "ab", [1, 2], None])
def test_invalid_explanations_raise_an_error_that_names_the_method(explanations):
    method = make_constant_method([1, 2], [1, 2])
    method.algorithm.explain = lambda query, articles: explanations
    with pytest.raises(MethodError, match="Mine failed"):
        recommend_list(POSTS, method, "me")


def test_a_plugin_explains_the_articles_of_the_final_list():
    method = make_constant_method([0, 1, 2], [9, 1, 2])
    method.algorithm.explain = lambda query, articles: "About " + query.posts.articles[articles]
    assert recommend_list(POSTS, method, "me").explanations == ("About c", "About b")
