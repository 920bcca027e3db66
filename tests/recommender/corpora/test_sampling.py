import pytest
from django.core.management import CommandError

from recommender.corpora.loading import load_posts
from recommender.models import Corpus
from tests.recommender.helpers import get_posts, import_content, run_command

pytestmark = pytest.mark.extra("krovetzstemmer")

POSTS = """user,article,rating,tags,title
center,a,1,social-networks;graph,A
two tags,b,2,social_network;graphs,B
two tags,z,5,elsewhere,Z
often,c,3,graph,C
often,d,3,graphs,D
once,e,4,graph,E
article,a,5,,A
stranger,f,1,cooking,F
"""


@pytest.fixture
def sample(db):
    import_content(POSTS, name="all", synthetic=True)

    def run_sampling(*options):
        stdout, _ = run_command("sample_corpus", "all", "some", *options)
        return Corpus.objects.get_by_name("some"), stdout

    return run_sampling


@pytest.mark.parametrize("size", [1, 2, 3, 4, 100])
def test_neighbors_are_ranked_by_shared_tags_then_their_frequency_then_shared_articles(
    sample, size
):
    corpus, _ = sample("--center", "center", "--neighbors", size)
    nearest = ["two tags", "often", "once", "article"][:size]
    assert set(load_posts(corpus).users) == {"center", *nearest}


def test_a_sample_holds_whole_libraries_as_they_were_and_prints_table_1(sample):
    corpus, stdout = sample("--center", "center", "--center", "stranger", "--neighbors", 1)
    all_posts = get_posts(Corpus.objects.get_by_name("all"))
    assert get_posts(corpus) == [p for p in all_posts if p[0] in ("center", "two tags", "stranger")]
    assert sorted(corpus.articles.values_list("title", flat=True)) == ["A", "B", "F", "Z"]
    assert stdout == "item,count\nusers,3\narticles,4\ntags,6\nannotations,6\nposts,4\n"
    assert corpus.synthetic


def test_an_unknown_center_is_named(sample):
    with pytest.raises(CommandError, match="no user named “nobody”"):
        sample("--center", "nobody")
