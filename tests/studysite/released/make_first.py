"""Makes first.tar.xz, in a checkout of the first release, 59c2845, with an empty CITESTUDY_HOME:

    python manage.py shell --command "exec(open('PATH/TO/make_first.py').read())"

The corpus is synthetic, and the answers are simulated.
"""

import tarfile

from django.conf import settings
from django.core.management import call_command
from django.db import connection

from survey import answers, jobs, newcomers
from survey.models import Question
from survey.subjects import set_exclusion
from tests.factories import make_corpus, make_draft, make_researcher, make_study, rate

owner = make_researcher()
corpus = make_corpus(owner=owner, synthetic=True)
people = ["u00", "u01", "u02", "u03", "u04, half@example.org", "u05", "newcomer@example.org"]
study = make_study("study", corpus, people, owner=owner, sealed=False, enrollment="public")
first, second, unfinished, excluded, halfway, _, newcomer = study.subjects.order_by("number")
question = Question.objects.create(study=study, stage="after", kind="text", text="Any comments?")
rate(first, finish=False)
answers.record_replies(first, {question: "A simulated comment."})
answers.finish(first)
rate(second)
rate(unfinished, finish=False)
set_exclusion(rate(excluded), "A trial", "researcher")
rate(halfway, count=7)
answers.give_consent(newcomer)
newcomers.change_picks(newcomer, add=range(0, 120, 8))
jobs.start_check(make_draft("draft", corpus, owner=owner), owner)  # It is left waiting.

home = settings.HOME
call_command("export_results", "study", out=home / "results")
call_command("backup", home / "backup.sqlite3")
connection.close()
with tarfile.open(home / "first.tar.xz", "w:xz") as archive:
    for path in [*home.glob("*.sqlite3"), *home.glob("results/*.csv")]:
        archive.add(path, path.relative_to(home))
