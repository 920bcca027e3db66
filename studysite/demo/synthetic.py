"""Synthetic articles, built from the words in fields.toml, and simulated readers of them."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from itertools import count, product
from random import Random

FIRST_ARTICLE_ID = 90_000_000
"""Far above the last id that CiteULike assigned, so that none names a real article."""

READER_COUNT = 140
POST_COLUMNS = ["user", "article", "priority", "tags", "title", "abstract", "year", "citeulike_id"]

TITLE_TEMPLATES = [
    "Studying {theme} in {setting} with {approach}",
    "{theme} in {setting}: evidence from {approach}",
    "What {approach} can tell us about {theme} in {setting}",
    "Rethinking {theme} in {setting} through {approach}",
    "Using {approach} to understand {theme} in {setting}",
    "A closer look at {theme}: {approach} in {setting}",
    "{approach} and {theme}: lessons from {setting}",
]
# An abstract takes one sentence from each group.
ABSTRACT_TEMPLATES = [
    [
        "Research on {theme} has grown quickly, but little of it looks at {setting}.",
        "Few topics in {field} have drawn as much debate as {theme}.",
        "Most accounts of {theme} rest on assumptions that are hard to defend in {setting}.",
        "Progress in {field} depends on a better grasp of {theme}.",
    ],
    [
        "We apply {approach} to {number} years of data from {setting}.",
        "Using {approach}, we compare {number} competing explanations on data from {setting}.",
        "This article adapts {approach} to {setting} and tests the result on {number} data sets.",
    ],
    [
        "A simple model accounts for most of what we observe, and fails in instructive ways.",
        "The effects are smaller than earlier work suggests, but they hold in every sample.",
        "Two distinct patterns emerge, which averages over the whole sample had hidden.",
        "Early conditions turn out to matter far more than later ones.",
        "The usual measure proves unreliable, and we propose a sturdier one.",
    ],
    [
        "We close with what this means for work on {neighbor}.",
        "The findings also point to an overlooked connection with {neighbor}.",
        "The same design could settle open questions about {neighbor}.",
    ],
]


@dataclass(frozen=True)
class Article:
    id: int
    field: str
    theme: str
    tags: tuple[str, ...]
    title: str
    abstract: str
    year: int
    popularity: float
    """From 0 to 1: how likely a reader is to know it."""


def _generate_articles(random: Random) -> list[Article]:
    fields = tomllib.loads(files(__package__).joinpath("fields.toml").read_text())
    ids, articles = count(FIRST_ARTICLE_ID), []
    for field, words in fields.items():
        themes, approaches = words["themes"], words["approaches"]
        for theme, approach, setting in product(themes, approaches, words["settings"]):
            slots = {
                "field": words["name"],
                "theme": theme,
                "approach": approach,
                "setting": setting,
                "neighbor": random.choice([other for other in themes if other != theme]),
                "number": random.choice(["three", "four", "five", "six"]),
            }
            title = random.choice(TITLE_TEMPLATES).format(**slots)
            articles.append(
                Article(
                    id=next(ids),
                    field=field,
                    theme=theme,
                    tags=(field, *themes[theme], approaches[approach]),
                    title=title[0].upper() + title[1:],
                    abstract=" ".join(map(random.choice, ABSTRACT_TEMPLATES)).format(**slots),
                    year=random.randint(1998, 2009),
                    popularity=random.random() ** 2,
                )
            )
    return articles


@dataclass(frozen=True)
class Reader:
    """A simulated person, whose posts and answers both follow from `interest`."""

    name: str
    interest: dict[str, float]
    """From 0 to 1, in each theme."""

    def generate_posts(self, articles: list[Article]) -> Iterator[list[object]]:
        """Yield their library as rows of POST_COLUMNS."""
        random = Random(self.name)

        def draw_preference(article: Article) -> float:
            return self.interest[article.theme] + 0.3 * article.popularity + random.gauss(0, 0.15)

        for article in sorted(articles, key=draw_preference, reverse=True)[
            : random.randint(50, 75)
        ]:
            stars = min(max(round(4 * draw_preference(article) - 1), 1), 5)
            tags = ";".join(random.sample(article.tags, random.randint(1, 3)))
            metadata = [article.title, article.abstract, article.year, article.id]
            yield [self.name, article.id, stars, tags, *metadata]

    def rate_article(self, article: Article) -> tuple[int, int]:
        """Return relevance and novelty, which depend only on the reader and `article`."""
        random = Random(f"{self.name} {article.id}")
        interest = self.interest[article.theme]
        novelty = 1.1 - 0.4 * interest - 0.5 * article.popularity
        return _to_rating(random.gauss(interest, 0.2)), _to_rating(random.gauss(novelty, 0.2))


def generate_demo_data() -> tuple[list[Article], list[Reader]]:
    """Return the articles and readers, from a fixed seed."""
    random = Random(2009)
    articles = _generate_articles(random)
    field_by_theme = {article.theme: article.field for article in articles}
    fields = list(dict.fromkeys(field_by_theme.values()))
    readers = []
    for number in range(READER_COUNT):
        index = number % len(fields)
        own, adjacent = fields[index], fields[(index + random.choice([-1, 1])) % len(fields)]
        ranges = {own: (0.4, 1.0), adjacent: (0.2, 0.7)}
        interest = {
            theme: random.uniform(*ranges.get(field, (0.0, 0.15)))
            for theme, field in field_by_theme.items()
        }
        readers.append(Reader(f"reader{number + 1:03}", interest))
    return articles, readers


def _to_rating(strength: float) -> int:
    return (strength > 0.4) + (strength > 0.7)
