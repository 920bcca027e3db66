"""Makes second.tar.xz, in a checkout of the second release, 5003f71, with an empty CITESTUDY_HOME:

    python manage.py shell --command "exec(open('PATH/TO/make_second.py').read(), {})"

The corpora are synthetic, and the answers are simulated.
"""

import tarfile
from pathlib import Path

from django.conf import settings
from django.core.files.base import ContentFile
from django.core.management import call_command
from django.db import connection
from recommender.admin.evaluation import evaluate_job
from recommender.admin.uploads import import_upload
from recommender.engine.methods import BUILT_IN
from recommender.jobs.running import hold, start
from survey.design import jobs, studies
from survey.design.check import check_draft
from survey.participation.newcomers.jobs import start_late_run
from tests.survey.participation.simulate import take_part

from survey.results import protocol
from tests import factories
from tests.survey.newcomers import visitors

settings.ALLOWED_HOSTS.append("testserver")
home, owner = settings.HOME, factories.make_researcher()
corpus = factories.make_corpus(owner=owner, synthetic=True)
works = factories.make_works(owner=owner, synthetic=True)

# A registered study with questions: three finished subjects, one halfway, and one not started.
people = "u00\nu01\nu02\nu03, half@example.org\nu04"
study = factories.make_draft("study", corpus, owner=owner, invitees=people, sealed=False, seed=1)
study.questions.create(stage="before", kind="choice", text="Your role?", options="Student\nStaff")
study.questions.create(stage="list", kind="scale", text="This list is diverse", name="diverse")
study.questions.create(stage="after", kind="text", text="Any comments?")
check_draft(study)
protocol.take(study, "researcher")
studies.open_study(study, "researcher")
*finished, halfway, _ = study.subjects.order_by("number")
for subject in finished:
    take_part(subject, reply=lambda question, about: max(question.choices, default="Simulated."))
factories.rate(halfway, count=7)

# Two people wait for a deferred arm.
late = visitors.study_with_arms_to_come(corpus)
for _ in range(2):
    visitors.Visitor(late).upload(factories.library_export(range(10)))

# Jobs that have ended: one failed, one belongs to a deleted study, and one was interrupted.
for name in ["failing", "deleted"]:
    jobs.start_check(factories.make_draft(name, corpus, owner=owner, invitees="nobody"), owner)
visitors.run_jobs()
type(study).objects.get(name="deleted").delete()
posts = {"file": ContentFile(factories.write_posts(home / "posts.csv").read_bytes(), "posts.csv")}
start("Import interrupted", import_upload, owner=owner, files=posts, name="interrupted").task.claim(
    "gone"
)

# Jobs that are left queued.
public = visitors.open_study(works, owner=owner)
visitors.Visitor(public).send(
    "library/", library=ContentFile(factories.library_export(range(100, 130)), "a.bib")
)
start_late_run(
    late.runs.get(), ContentFile(visitors.run_file({"user_1": range(50, 60)}), "run.csv"), owner
)
draft = factories.make_draft("draft", corpus, owner=owner, allow_short_lists=True)
run = ContentFile(visitors.run_file({"u00": range(120), "u01": range(120)}), "Mine.csv")
draft.runs.create(name="Mine", upload=hold({"run": run}, owner))
jobs.start_check(draft, owner)
start("Import queued", import_upload, owner=owner, files=posts, name="queued")
start("Evaluate", evaluate_job, owner=owner, pk=works.pk, texts=["Popular"], split=2018)

call_command("export_results", "study", out=home / "results")
methods = [f"--method={name}" for name in BUILT_IN if name != "Embedding"]
for name, user in [("corpus", "u00"), ("works", factories.author_name(0))]:
    with Path(home, "results", f"lists-{name}.csv").open("w") as file:
        call_command("recommend", name, f"--user={user}", *methods, stdout=file)
call_command("backup", home / "backup.sqlite3")
connection.close()
with tarfile.open(home / "second.tar.xz", "w:xz") as archive:
    for path in [*home.glob("*.sqlite3"), *home.glob("results/*.csv")]:
        archive.add(path, path.relative_to(home))
