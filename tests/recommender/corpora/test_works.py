import csv
import io
import re

import pytest
from django.core.management import CommandError

from recommender.corpora import snapshot
from recommender.corpora.arrays import has_arrays
from recommender.corpora.importing import import_corpus
from recommender.corpora.sampling import sample_corpus
from recommender.errors import InputError
from recommender.models import Corpus
from tests.recommender.helpers import (
    build_bibtex,
    get_posts,
    get_report_text,
    import_content,
    run_command,
)

pytestmark = pytest.mark.django_db

WORKS = """id,title,authors,author_ids,orcids,year,keywords,references,outside,author_affiliations
w1,Maps of trees,A. Roe,A1,0000-0002-1825-0097,2019,trees,w0;10.5555/x,,Old College
w2,Trees of maps,Ann Roe;Bo Li,A1;,,2021,maps;trees,w0;w1;10.5555/X;10.5555/y,,"New, Inc;"
w3,RETRACTED: Cold fusion,Bo Li,,,2020,,w2,,
w0,An old classic,Cy Old,,,1990,,,true,
w4,"Nobody's, and uncited",,,,2022,,,,
"""


def parse_rows(table):
    return list(csv.DictReader(io.StringIO(table)))


def recommend_by_text(rows, user):
    import_content(f"id,title,authors,outside,references\n{rows}", name="c")
    stdout, _ = run_command("recommend", "c", "--method=Text", "--user", user)
    return sorted(row["article"] for row in parse_rows(stdout))


def test_authors_are_users_who_post_what_they_wrote_and_cite():
    corpus = import_content(WORKS)
    assert corpus.of_works
    assert get_posts(corpus) == [
        ("A1", "w0", 2, "maps;trees"),
        ("A1", "w1", 2, "maps;trees"),
        ("A1", "w2", 2, "maps;trees"),
        ("Bo Li", "w0", 1, "maps;trees"),
        ("Bo Li", "w1", 1, "maps;trees"),
        ("Bo Li", "w2", 2, "maps;trees"),
        ("Bo Li", "w3", 2, ""),
    ]
    assert "Ratings and tags were inferred from citations" in get_report_text(corpus)
    assert "never recommended: 1." in get_report_text(corpus)


def test_external_references_are_posts_without_article_rows():
    corpus = import_content(WORKS)
    assert corpus.articles.count() == corpus.article_count == 5
    assert corpus.external_article_count == 2
    assert dict(corpus.users.values_list("key", "post_count")) == {"A1": 5, "Bo Li": 6}
    assert corpus.post_count == 11
    assert "Posts: 5 rated 1; 6 rated 2." in get_report_text(corpus)


def test_the_report_asks_for_references_only_if_there_are_none():
    advice = "import works with their references"
    assert advice in get_report_text(import_content("title,authors\nA,Bo Li\n"))
    cited = import_content("title,authors,references\nA,Bo Li,10.5555/x\n")
    assert advice not in get_report_text(cited)


def test_an_author_is_not_recommended_their_own_works_that_make_no_posts():
    coauthors = ";".join(f"Synthetic Author{number}" for number in range(60))
    rows = (
        f"a,Graph maps,Ann Roe,,\nb,Graph trees,Ann Roe,true,\nc,Graph nets,{coauthors};Ann Roe,,\n"
        "d,Graph plots,Bo Li,true,\ne,Kelp,Bo Li,,\n"
    )
    assert recommend_by_text(rows, "Ann Roe") == ["d"]


def test_an_author_is_not_recommended_a_work_with_their_family_name_and_initial():
    rows = "a,Graph maps,Ann Roe,,\nb,Graph trees,A.B. Roe,,\nc,Graph nets,Bo Roe,,\nd,Kelp,Li,,\n"
    assert recommend_by_text(rows, "Ann Roe") == ["c"]


def test_of_the_duplicates_of_a_work_only_the_most_posted_is_recommended():
    rows = (
        "a,Large maps,Ann Roe,,\nb,Drawing very large graphs,Bo Li,,\n"
        "c,Drawing Very Large Graphs.,Bo Li,,\nd,Kelp,Cy Wu,,c\n"
    )
    assert recommend_by_text(rows, "Ann Roe") == ["c"]


def test_a_conference_paper_and_its_journal_version_are_recommended_once():
    rows = (
        "a,Large maps,Ann Roe,,\n10.5555/b,Visualising very large graphs,Bo Li,,\n"
        "10.5555/c,Visualizing very large graphs,Bo Li;Cy Wu,,\nd,Kelp,Di Ng,,\n"
    )
    assert len(recommend_by_text(rows, "Ann Roe")) == 1


def test_recommend_takes_an_authors_name_unless_it_is_shared():
    namesakes = "w5,Maps,Cy Wu,A8,,2022,,,,\nw6,Kelp,Cy Wu,A9,,2022,,,,\n"
    import_content(WORKS + namesakes, name="c")
    assert "A1,Text,1,w5" in run_command("recommend", "c", "--method=Text", "--user=Roe, Ann")[0]
    with pytest.raises(CommandError, match=r"2 users are named “cy wu”\. Give one id: A8, A9"):
        run_command("recommend", "c", "--user=cy wu")


def test_an_author_is_described_by_their_works():
    corpus = import_content(WORKS)
    fields = "name other_names name_key orcid affiliation first_year last_year work_count".split()  # noqa: SIM905
    assert corpus.users.values(*fields, "recent_works").get(key="A1") == {
        "name": "Ann Roe",
        "other_names": ["A. Roe"],
        "name_key": "roe a",
        "orcid": "0000-0002-1825-0097",
        "affiliation": "New, Inc",
        "first_year": 2019,
        "last_year": 2021,
        "work_count": 2,
        "recent_works": [2, 1],
    }
    assert "Authors: 2, of whom 1 were merged" in get_report_text(corpus)


def test_the_export_imports_as_the_same_corpus_in_any_order():
    corpus = import_content(WORKS, name="c")
    header, *rows = run_command("export_corpus", "c", "--works")[0].splitlines(keepends=True)
    assert import_content(header + "".join(rows[::-1])).content_hash == corpus.content_hash


@pytest.mark.parametrize(("old", "new"), [("0097", "0098"), ("5555/y", "5555/z"), ("Old C", "C")])
def test_the_hash_covers_orcids_external_references_and_affiliations(old, new):
    assert (
        import_content(WORKS.replace(old, new)).content_hash != import_content(WORKS).content_hash
    )


def test_the_posts_export_of_works_says_that_it_is_partial():
    import_content(WORKS, name="c")
    stdout, stderr = run_command("export_corpus", "c")
    assert len(parse_rows(stdout)) == 7
    assert "--works" in stderr


def test_a_library_becomes_works_by_command_from_a_year_on(tmp_path):
    entries = [{"title": f"Study number {year}", "year": year} for year in (2001, 2020, 2021)]
    (path := tmp_path / "mine.bib").write_text(build_bibtex(*entries))
    stdout, stderr = run_command("import_corpus", "c", path, "--works", "--since=2020")
    assert stdout.split()[1:3] == ["users,0", "articles,2"]
    assert "needs newcomers" in stderr
    assert has_arrays(Corpus.objects.get(), "terms-1")


def test_an_author_is_not_recommended_another_edition_of_what_they_cite():
    import_content(
        "id,title,authors,references\n"
        "book,The Elements of Example Making,Cy Old,\n"
        "again,The Elements of Example Making: A Guide (2nd ed.),Cy Old,\n"
        "other,Something else entirely,Cy Old,\n"
        "mine,What I made of it,Ann Roe,book\n",
        name="c",
    )
    stdout, _ = run_command("recommend", "c", "--method=Popular", "--user=Ann Roe")
    assert [row["article"] for row in parse_rows(stdout)] == ["other"]


def test_works_cannot_be_sampled():
    with pytest.raises(InputError, match="corpus of works"):
        sample_corpus(import_content(WORKS), "sample", ["A1"], 5)
    assert Corpus.all_objects.count() == 1


def test_posts_cannot_be_exported_as_works():
    import_content("user,article\nu,a\n", name="posted")
    with pytest.raises(CommandError, match="no table of works"):
        run_command("export_corpus", "posted", "--works")


def test_the_post_limit_counts_external_references(monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_POSTS", 14)
    with pytest.raises(InputError, match="15 times, and the limit is 14"):
        import_content(WORKS)
    assert not Corpus.all_objects.exists()


def get_eligible_share(corpus):
    eligible_count = re.search(r"full list from [^:]+: ([\d,]+)", get_report_text(corpus))[1]
    return int(eligible_count.replace(",", "")) / corpus.users.active().count()


def test_most_active_authors_of_vis_are_eligible(shared_data):
    corpus = import_corpus("vis", shared_data / "vis/works.csv.gz")
    assert corpus.article_count == 4303
    assert corpus.users.get(name="Duen Horng Chau").other_names == ["Duen Horng (Polo) Chau"]
    assert get_eligible_share(corpus) >= 0.85
