import io

import pytest
from django.core.management import call_command

from survey.studies.lifecycle import close_study
from tests.factories import make_study, rate_pool
from tests.survey.results.helpers import read_files


@pytest.fixture
def sealed_study(corpus):
    """Open and sealed: two subjects have finished, one has started and one has not."""
    study = make_study(corpus=corpus, owner=corpus.owner, subjects=["u00", "u01", "u02", "u03"])
    first, second, third, _ = study.subjects.order_by("number")
    rate_pool(first)
    rate_pool(second)
    rate_pool(third, count=2)
    return study


@pytest.fixture
def closed_study(sealed_study):
    close_study(sealed_study, "researcher")
    return sealed_study


@pytest.fixture
def run_command(tmp_path):
    """Run a command with a new `.output_directory`, keep its `.stderr`, and return its files."""

    def run_command(*arguments):
        directory, stderr = tmp_path / f"out{len(list(tmp_path.iterdir()))}", io.StringIO()
        call_command(*map(str, arguments), out=directory, stderr=stderr)
        run_command.output_directory, run_command.stderr = directory, stderr.getvalue()
        return read_files(directory)

    return run_command


@pytest.fixture
def export_results(run_command, stub_figures):
    return lambda *name: run_command("export_results", *name)
