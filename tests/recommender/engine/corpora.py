"""Synthetic corpora written as {user: {article: (rating, tags)}}, and their lists."""

import random

import numpy as np
import pytest
from hypothesis import strategies as st

from recommender.engine.data.catalog import InMemoryCatalog, Text
from recommender.engine.data.citation_graph import CitationGraph
from recommender.engine.data.posts import Posts
from recommender.engine.ranking import Recommender
from recommender.engine.registry import list_methods, parse_method

TAGS = ["graph", "graphs", "gene", "web", "web-search", "web_search", "ir", "nlp"]
SCALES = [[0, 1, 2], [0.5, 1, 3.5, 5], [-1, 0, 1], [0.1, 0.2, 0.3]]
WORDS = ["protein", "network", "ranking", "memory", "climate", "syntax", "markets", "vision"]
METHODS = [
    pytest.param(
        method,
        id=method.name,
        marks=[pytest.mark.extra("onnxruntime")] if method.algorithm.get_pretrained_model() else [],
    )
    for method in list_methods()
]


def build_posts(libraries, shuffle=None):
    rows = [(user, a, *post) for user, own in libraries.items() for a, post in own.items()]
    if shuffle is not None:
        random.Random(shuffle).shuffle(rows)
    users, articles, ratings, tags = zip(*rows, strict=True)
    tagged = [row for row, names in enumerate(tags) for _ in names]
    posts = Posts.from_columns(users, articles, ratings, tagged, [t for ts in tags for t in ts])
    return posts.with_catalog(
        InMemoryCatalog([generate_text(article) for article in posts.articles])
    )


def get_name_key(name):
    """The users "chau.a" and "chau.b" have the same name key."""
    return name.partition(".")[0]


def generate_text(article):
    return Text(" ".join(random.Random(article).sample(WORDS, 3)))


def build_works(works, shuffle=None, outside=(), is_legacy=False):
    """`works` is {id: (year, authors, keywords, references)}."""
    rows = [(article, *lists, article in outside) for article, (_, *lists) in works.items()]
    if shuffle is not None:
        random.Random(shuffle).shuffle(rows)
    columns = list(zip(*rows, strict=True))
    name_keys = None if is_legacy else [list(map(get_name_key, names)) for names in columns[1]]
    posts = Posts.from_citation_graph(CitationGraph.from_lists(*columns, name_keys=name_keys))
    texts = [
        generate_text(article)._replace(keywords=works[article][2]) for article in posts.articles
    ]
    return posts.with_catalog(InMemoryCatalog(texts, [works[a][0] for a in posts.articles]))


def make_rated_libraries(**libraries):
    """make_rated_libraries(ann={"a": 2}) has no tags."""
    return {user: {a: (r, []) for a, r in own.items()} for user, own in libraries.items()}


def make_tagged_libraries(**libraries):
    """make_tagged_libraries(ann={"a": "web ir"}) has no ratings."""
    return {user: {a: (1, t.split()) for a, t in own.items()} for user, own in libraries.items()}


def recommend_list(posts, method, library, candidates=None, **options):
    method = parse_method(method) if isinstance(method, str) else method
    library = posts.get_library(library) if isinstance(library, str) else library
    return Recommender(posts, [method], candidates, **options).recommend(library)[method.name]


def recommend_ids(posts, method, library, candidates=None, **options):
    articles = recommend_list(posts, method, library, candidates, **options).articles
    return posts.articles[articles].tolist()


def generate_libraries(seed, users=25, articles=80, max_posts=40, scale=SCALES[0]):
    rng = random.Random(seed)
    return {
        f"u{user}": {
            f"a{article}": (rng.choice(scale), rng.sample(TAGS, rng.choice([0, 0, 1, 2])))
            for article in rng.sample(range(articles), rng.randint(1, min(max_posts, articles)))
        }
        for user in range(users)
    }


def generate_works(seed, works=150, authors=25, external_count=0):
    """Ten works a year from 2001 on, each citing 4 earlier and `external_count` external ones."""
    rng, names = random.Random(seed), [f"u{n}" for n in range(authors)]
    return {
        f"a{n}": (
            2001 + n // 10,
            rng.sample(names, rng.randint(1, 2)),
            rng.sample(TAGS, 1),
            [f"a{cited}" for cited in rng.sample(range(n), min(n, 4))]
            + [f"x{cited}" for cited in rng.sample(range(200), external_count)],
        )
        for n in range(works)
    }


corpora = st.builds(
    generate_libraries,
    seed=st.integers(0, 10**6),
    users=st.sampled_from([2, 5, 14, 30]),
    articles=st.sampled_from([4, 15, 60, 600]),
    max_posts=st.sampled_from([2, 8, 50]),
    scale=st.sampled_from(SCALES),
)


def label_duplicates(posts, *groups):
    """Return `posts` with a catalog in which each group of article numbers is one work."""
    labels = np.arange(len(posts.articles))
    for group in groups:
        labels[list(group)] = group[0]
    catalog = InMemoryCatalog(list(posts.catalog.texts), posts.catalog.years)
    catalog.read_duplicate_labels = lambda: labels
    return posts.with_catalog(catalog)


def build_unrated_posts(**libraries):
    """build_unrated_posts(ann="ab") has the articles "a" and "b"."""
    ratings = {user: dict.fromkeys(articles, 1) for user, articles in libraries.items()}
    return build_posts(make_rated_libraries(**ratings))
