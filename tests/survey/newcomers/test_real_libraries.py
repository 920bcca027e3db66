import pandas as pd
import pytest

from recommender.corpora.importing import import_corpus
from survey.models import Recommendation
from tests.survey.newcomers.helpers import Newcomer, make_public_study


@pytest.mark.extra("onnxruntime")
def test_every_real_library_gets_a_full_pool_from_text_and_embedding(shared_data, db, tmp_path):
    works = pd.read_csv(shared_data / "vis" / "works.csv.gz").sample(300, random_state=0)
    works.to_csv(tmp_path / "works.csv", index=False)
    study = make_public_study(import_corpus("vis", tmp_path / "works.csv"), ["Text", "Embedding"])
    directories = ["citeulike-libraries", "exports", "search-exports"]
    counts = {}
    for path in (path for directory in directories for path in (shared_data / directory).iterdir()):
        person = Newcomer(study)
        person.upload_library(path.read_bytes())
        counts[path.name] = Recommendation.objects.filter(judgment__subject=person.subject).count()
    assert counts.pop("openalex.csv") == 0  # It has nine works.
    assert len(counts) == 24
    assert {name for name, count in counts.items() if count != 20} == set()
