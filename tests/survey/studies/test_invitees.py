import pytest

from recommender.errors import InputError
from survey.studies.invitees import Invitee, format_invitee, parse_invitees
from tests.recommender.helpers import import_content

USERS = ["007", "a reader, retired", "reader@example.org", "Ada Exämple", "Bo Sample"]


@pytest.fixture
def corpus(db):
    return import_content("user,article\n" + "".join(f'"{user}",a\n' for user in USERS))


LINES = {
    " 007 ": Invitee("007"),
    "007,": Invitee("007"),
    "007, one@example.org": Invitee("007", "one@example.org"),
    "007;one@example.org": Invitee("007", "one@example.org"),
    "007\tone@example.org": Invitee("007", "one@example.org"),
    "007 <one@example.org>": Invitee("007", "one@example.org"),
    "one@example.org": Invitee("", "one@example.org"),
    "\tone@example.org;": Invitee("", "one@example.org"),
    "a reader, retired": Invitee("a reader, retired"),
    "a reader, retired, one@example.org": Invitee("a reader, retired", "one@example.org"),
    "reader@example.org": Invitee("reader@example.org"),
    "reader@example.org, one@example.org": Invitee("reader@example.org", "one@example.org"),
    "Ada Example <one@example.org>": Invitee("Ada Exämple", "one@example.org"),
    '"Exämple, Ada" <one@example.org>;': Invitee("Ada Exämple", "one@example.org"),
    "one@example.org\tsample bo": Invitee("Bo Sample", "one@example.org"),
}


@pytest.mark.parametrize("address", ["(ada@example.org)", "<mailto:ada@example.org>"])
def test_mail_client_delimiters_are_stripped(corpus, address):
    (invitee,) = parse_invitees(f"Ada Exämple {address}", corpus)
    assert bool(invitee.user)
    assert invitee.email == "ada@example.org"


def test_line_formats_parse_and_round_trip(corpus):
    for line, invitee in LINES.items():
        assert parse_invitees(f"\r\n{line}\r\n\r\n", corpus) == [invitee], line
        assert parse_invitees(format_invitee(invitee, corpus), corpus) == [invitee], line


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("7", 'no user named "7"'),
        ("7, one@example.org", 'no user named "7"'),
        ("one@example.org.", "not an e-mail address"),
        ("007, to:one@example.org", "not an e-mail address"),
        ("007, müller@example.org", "not an e-mail address"),
        ("007\n007, one@example.org", "more than once: 007"),
        ("Bo Sample\nSample, Bo", "more than once: Bo Sample"),
        ("one@example.org\n007, ONE@example.org", "more than once: one@example.org"),
    ],
)
def test_invalid_line_is_reported(corpus, text, cause):
    with pytest.raises(InputError, match=cause):
        parse_invitees(text, corpus)


def test_all_unknown_names_are_reported_with_suggestions(corpus):
    with pytest.raises(InputError) as error:
        parse_invitees("Ada Exampel\n007\nNobody Here <one@example.org>", corpus)
    assert str(error.value).splitlines() == [
        'The corpus has no user named "Ada Exampel". Did you mean "Ada Exämple"?',
        'The corpus has no user named "Nobody Here".',
    ]


def test_homonyms_are_rejected_with_their_ids(db):
    works = import_content(
        "title,authors,author_ids\nOn synthetic graphs,Bo Sample;Ada Example,A1;A3\n"
        "On synthetic genomes,Bo Sample,A2\n"
    )
    with pytest.raises(InputError, match=r'2 users are named "Sample, Bo".* A2 \(.*genomes'):
        parse_invitees("Sample, Bo <bo@example.org>", works)
    people = parse_invitees("A2 <bo@example.org>\nExample, Ada", works)
    assert [format_invitee(invitee, works) for invitee in people] == [
        "A2, bo@example.org",
        "Ada Example",
    ]
