import csv
import io

from django.core.management import call_command


def call_table_command(*arguments):
    """Return the rows that a command prints, and its standard error."""
    stdout, stderr = io.StringIO(), io.StringIO()
    call_command(*map(str, arguments), stdout=stdout, stderr=stderr)
    return list(csv.DictReader(io.StringIO(stdout.getvalue()))), stderr.getvalue()


def call_create_study(*arguments, name="study", corpus="corpus", min_posts=10):
    options = ["--corpus", corpus, "--min-posts", min_posts, *arguments]
    return call_table_command("create_study", name, *options)
