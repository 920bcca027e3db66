"""Read the files of an export."""

import html
import io

import pandas as pd
from django.urls import reverse


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def read_table(files, name):
    """A blank cell is an empty string."""
    return pd.read_csv(io.BytesIO(files[name]), keep_default_na=False)


def read_numbers(files, name):
    """A blank cell is NaN."""
    return pd.read_csv(io.BytesIO(files[name]))


def read_text(files, name="report.html"):
    return html.unescape(files[name].decode())


def get_study_url(page, study):
    return reverse(f"admin:survey_study_{page}", args=[study.pk])
