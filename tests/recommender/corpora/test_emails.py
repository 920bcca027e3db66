import pytest
from django.core.management import CommandError

from recommender.corpora.storage import delete_unpublished_corpora, unpublish_corpus
from recommender.models import AuthorEmail
from tests.recommender.helpers import get_report_text, import_content, run_command

pytestmark = pytest.mark.django_db


def build_medline(*works):
    """Each of `works` is a year, a name and an address."""
    return "".join(
        f"PMID- {number}\nTI  - Work {number}\nDP  - {year}\nFAU - {name}\n"
        f"AD  - Example University. {address}\n\n"
        for number, (year, name, address) in enumerate(works, 1)
    )


MEDLINE = build_medline(
    (2018, "Testa, Ann", "old@example.org"),
    (2020, "Testa, Ann", "Ann@Example.org"),
    (2019, "Mock, Bo", "lab@example.org"),
    (2019, "Dummy, Cy", "lab@example.org"),
)
WORKS = """title,authors,author_ids,orcids
A,Ann Testa;Bo Mock,A1;A2,;0000-0002-1825-0097
B,Cy Dummy;Di Sample,A3;A4,
C,Cy Dummy,A5,
"""


def get_addresses(corpus):
    return dict(corpus.emails.values_list("user__key", "address"))


@pytest.fixture
def upload_table(tmp_path):
    def run_import(table):
        (tmp_path / "addresses.csv").write_text(table)
        return run_command("import_emails", "c", tmp_path / "addresses.csv")[1]

    return run_import


def test_an_author_gets_their_newest_address_and_nobody_gets_a_shared_one():
    corpus = import_content(MEDLINE, keep_emails=True)
    assert get_addresses(corpus) == {"Ann Testa": "ann@example.org"}
    assert corpus.emails.get().article.title == "Work 2"


def test_no_address_is_stored_by_default_and_the_report_names_the_option():
    corpus = import_content(MEDLINE)
    assert not corpus.emails.exists()
    assert "--keep-emails" in get_report_text(corpus)


def test_addresses_enter_no_hash_export_or_report():
    corpus = import_content(MEDLINE, name="c", keep_emails=True)
    other = import_content(MEDLINE.replace("old@", "other@"))
    assert corpus.content_hash == other.content_hash
    export, _ = run_command("export_corpus", "c", "--works")
    assert "Example University" in export
    assert "@" not in export + get_report_text(corpus)


def test_addresses_can_be_deleted_without_the_corpus():
    corpus = import_content(MEDLINE, name="c", keep_emails=True)
    assert "deleted: 1." in run_command("import_emails", "c", "--delete")[1]
    assert not corpus.emails.exists()
    assert corpus.users.count() == 3


def test_deleting_a_corpus_deletes_its_addresses():
    unpublish_corpus(import_content(MEDLINE, keep_emails=True))
    delete_unpublished_corpora()
    assert not AuthorEmail._base_manager.exists()


def test_a_table_identifies_authors_by_id_orcid_or_name(upload_table):
    corpus = import_content(WORKS, name="c")
    upload_table(
        "user,orcid,name,email\nA3,,,cy@example.org\n,0000-0002-1825-0097,,bo@example.org\n"
        ',,"TESTA, Ann",ann@example.org\n'
    )
    expected = {"A1": "ann@example.org", "A2": "bo@example.org", "A3": "cy@example.org"}
    assert get_addresses(corpus) == expected


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ("Cy Dummy,cy@example.org", "they match several users: 1 (line 3)"),
        ("A. Testa,a@example.org", "they match no user: 1 (line 3)"),
        ("Bo Mock,bo at example.org", "no valid address: 1 (line 3)"),
        ("Bo Mock,x@example.org\nDi Sample,X@example.org", ": 2 (lines 3, 4)"),
    ],
)
def test_a_doubtful_row_is_reported_by_its_line(upload_table, rows, reason):
    corpus = import_content(WORKS, name="c")
    report = upload_table(f"name,email\nAnn Testa,ann@example.org\n{rows}\n")
    assert reason in report
    assert "example.org" not in report
    assert get_addresses(corpus) == {"A1": "ann@example.org"}


def test_a_namesake_with_another_orcid_gets_no_address(upload_table):
    import_content(WORKS, name="c")
    with pytest.raises(CommandError, match="match no user"):
        upload_table("name,orcid,email\nBo Mock,0000-0000-0000-002X,bo@example.org\n")


def test_a_table_replaces_conflicting_addresses(upload_table):
    corpus = import_content(WORKS, name="c")
    upload_table("user,email\nA1,one@example.org\nA2,two@example.org\nA3,three@example.org\n")
    upload_table("user,email\nA1,two@example.org\n")
    assert get_addresses(corpus) == {"A1": "two@example.org", "A3": "three@example.org"}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("name,phone\nAnn Testa,1\n", "no column is named email"),
        ("email,phone\na@example.org,1\n", "needs a column named user, orcid or name"),
        ("name,email\nNo Body,a@example.org\n", "no address that can be stored.* match no user"),
    ],
)
def test_an_unusable_table_is_refused(upload_table, table, message):
    import_content(WORKS, name="c")
    with pytest.raises(CommandError, match=message):
        upload_table(table)
