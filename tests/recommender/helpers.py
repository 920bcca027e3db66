"""Import small inputs given as text, and inspect the result."""

import io
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from django.core.management import call_command

from recommender.corpora.exporting import iter_posts
from recommender.corpora.importing import import_corpus
from recommender.corpora.matching import match_entries, read_export
from recommender.formats.io.files import File
from recommender.formats.libraries import read_library
from recommender.models import Corpus


def to_bytes(content):
    return content.encode() if isinstance(content, str) else content


def build_zip(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_bibtex(*entries):
    """Each of `entries` is a dict of fields."""
    bodies = (", ".join(f"{name} = {{{value}}}" for name, value in e.items()) for e in entries)
    return "".join(f"@article{{key, {body}}}\n" for body in bodies)


def import_content(content, file="posts.csv", articles=None, name=None, **options):
    """`content` is a file's text or bytes, or a directory as a dict of them by file name."""
    with TemporaryDirectory() as directory:
        path, articles_path = Path(directory, file), Path(directory, "articles.csv")
        for filename, data in content.items() if isinstance(content, dict) else [("", content)]:
            (path / filename).parent.mkdir(parents=True, exist_ok=True)
            (path / filename).write_bytes(to_bytes(data))
        if articles:
            articles_path.write_bytes(to_bytes(articles))
        name = name or f"corpus {Corpus.objects.count()}"
        return import_corpus(name, path, articles and articles_path, **options)


def run_command(*arguments):
    """Return the standard output and standard error of a management command."""
    stdout, stderr = io.StringIO(), io.StringIO()
    call_command(*arguments, stdout=stdout, stderr=stderr)
    return stdout.getvalue(), stderr.getvalue()


def get_posts(corpus):
    """Return the user, article, rating and tags of each post."""
    return list(iter_posts(corpus, range(corpus.user_count)))


def get_report_text(corpus):
    sentences = [line for _, lines in corpus.report["sections"] for line in lines]
    return "\n".join(sentences + corpus.report["skipped_lines"])


def match_library(corpus, content):
    return match_entries(corpus, read_export(File("mine.bib", to_bytes(content))).entries)


def parse_library(content):
    return read_library(File("library", to_bytes(content)))


def parse_entry(content):
    (entry,) = parse_library(content).entries
    return entry
