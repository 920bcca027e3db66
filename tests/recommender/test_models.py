from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection

from recommender.errors import InputError
from recommender.models import Article, Corpus, CorpusUser
from tests.recommender.helpers import import_content

POSTS = """user,article,title,authors,doi
u,k1,Graph theory,Ann Müller,10.1/AB
u,k2,Random GRAPHS: 100% proof,Bo Li,
v,k2,,,
"""


def test_an_unknown_name_lists_the_known_ones(db):
    import_content(POSTS, name="ours")
    with pytest.raises(InputError, match=r"No corpus is named “our”\. There are: ours"):
        Corpus.objects.get_by_name("our")


def test_links_are_made_only_from_what_is_known():
    def get_links(article):
        return [article.citeulike_url, article.wayback_url, article.doi_url, article.search_url]

    assert get_links(Article(key="7")) == ["", "", "", ""]
    assert get_links(Article(citeulike_id="42", doi="10.1/a<b>#c", title="A & B")) == [
        "http://www.citeulike.org/article/42",
        "https://web.archive.org/web/2018/http://www.citeulike.org/article/42",
        "https://doi.org/10.1/a%3Cb%3E%23c",
        "https://scholar.google.com/scholar?q=A+%26+B",
    ]


@pytest.mark.parametrize(
    "url", ["javascript:alert(1)", "data:text/html,x", "//x.example", "http://www.citeulike.org/a"]
)
def test_only_a_web_page_is_linked(url):
    assert Article(url=url).safe_url == ""
    assert Article(url="https://x.example/a").safe_url == "https://x.example/a"


def test_homonym_numbers_are_not_displayed():
    assert Article(authors="Wei Chen 0001; Bo Li Jr. 0012").byline == "Wei Chen; Bo Li Jr."
    assert CorpusUser(name="Wei Chen 0001").display_name == "Wei Chen"


def test_active_authors_have_a_work_in_the_last_three_years(db):
    corpus = import_content("title,authors,year\nA,Al Old,2017\nB,Bo Mid,2018\nC,Cy New,2020\n")
    assert {user.key for user in corpus.users.active()} == {"Bo Mid", "Cy New"}


def test_all_users_of_a_corpus_of_posts_are_active(db):
    assert import_content(POSTS).users.active().count() == 2


def test_the_migration_describes_stored_authors_as_an_import_does(db):
    corpus = import_content(
        "title,authors,author_ids,year,outside\n"
        "A,Al Old;Bo Mid,A1;,2017,\nB,Bo Mid,,2020,\nC,Bo Mid,,,\nD,Bo Mid,,2024,true\n"
    )
    defaults = {"name_key": "", "first_year": 0, "last_year": 0, "work_count": 0}
    users = corpus.users.order_by("number").values(*defaults)
    expected = list(users.all())
    corpus.users.update(**defaults)
    Corpus.objects.update(last_year=0)
    migration = import_module("recommender.migrations.0006_describe_stored_authors")
    migration.describe_authors(apps, SimpleNamespace(connection=connection))
    assert list(users.all()) == expected
    assert Corpus.objects.get().last_year == 2020
