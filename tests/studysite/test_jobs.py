"""Real workers, with jobs that hang or crash, and jobs that are interrupted."""

import signal

import pytest

from tests.sites import wait_until

PREAMBLE = """
from django.core.files.base import ContentFile
from recommender.jobs.queue import enqueue_job, submit_job
from tests.recommender.jobs import functions
directory, files = "{directory}", dict(posts=ContentFile(b"private notes", "Jane Doe.bib"))
def enqueue_lists(function, group="", **options):
    job = Job(title="Lists", group=group)
    submit_job(job, function, queue_name="participants", files=files, **options)
"""


def run_code(site, code):
    return site.run_python(PREAMBLE.format(directory=site.directory) + code)


def test_a_participant_waits_neither_behind_an_import_nor_behind_a_study_that_hangs(site):
    site.start("worker")
    run_code(
        site,
        "enqueue_job('Import', functions.log_run, directory=directory, wait=True)\n"
        "for _ in range(5):\n"
        "    enqueue_lists(functions.log_run, group='a', directory=directory, wait=True)\n",
    )
    wait_until(lambda: (site.directory / "job-4").exists())
    run_code(site, "enqueue_lists(functions.log_run, group='b', directory=directory)")
    wait_until(lambda: (site.directory / "job-7").exists())
    started = sorted(path.name for path in site.directory.glob("job-*"))
    assert started == ["job-1", "job-2", "job-3", "job-4", "job-7"]


def test_a_job_that_is_stuck_in_c_or_crashes_fails_and_the_queue_continues(site):
    site.start("worker")
    run_code(
        site,
        "enqueue_lists(functions.hang_in_c, time_limit=0.3)\n"
        "enqueue_lists(functions.crash_worker)\n"
        "enqueue_lists(functions.log_run, directory=directory, time_limit=60)",
    )
    wait_until(lambda: (site.directory / "job-3").exists())
    report = "print(*Job.objects.order_by('pk').values_list('error', flat=True), sep='|')"
    remaining = "print(Job.objects.active().count() + Chunk.objects.count())"
    wait_until(lambda: site.run_python(remaining) == "0")
    assert site.run_python(report).split("|") == [
        "It was stopped at its time limit of 0.3 s. Last stage: Matching.",
        "Its worker crashed with exit code 3.",
        "",
    ]
    assert "in hang_in_c" in site.log


@pytest.mark.parametrize(
    "signal_number", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"]
)
@pytest.mark.any_database
def test_an_interrupted_job_resumes_with_its_upload_and_leaves_no_file(site, signal_number):
    temporary = site.directory / "tmp"
    temporary.mkdir()
    site.env["TMPDIR"] = str(temporary)
    worker = site.start("worker")
    run_code(site, "enqueue_lists(functions.hold_uploads_open)")
    wait_until(lambda: list(site.home.glob("jobs/*/*")))
    assert not any(b"Jane" in path.read_bytes() for path in site.home.glob("*.sqlite3*"))
    worker.send_signal(signal_number)
    wait_until(lambda: not site.list_live_processes(worker))
    assert list(temporary.iterdir()) == []
    if signal_number == signal.SIGTERM:
        assert list(site.home.glob("jobs/*")) == []
    run_code(
        site,
        "Job.objects.update(function=f'{functions.__name__}.log_run',"
        " arguments=dict(directory=directory))",
    )
    site.start("worker")
    wait_until(lambda: site.run_python("print(Chunk.objects.count())") == "0")
    assert "private notes" in (site.directory / "job-1").read_text()
    assert list(site.home.glob("jobs/*")) == []


@pytest.mark.parametrize("name", ["Jane Doe.bib", "a." + "b" * 300, "語" * 900 + ".bib"], ids=len)
def test_a_large_upload_has_no_name_on_disk_whatever_it_is_called(rf, name, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    head = f'--end\r\nContent-Disposition: form-data; name="library"; filename="{name}"\r\n\r\n'
    body = head.encode() + b"x" * 2**22 + b"\r\n--end--\r\n"
    request = rf.generic("POST", "/", body, "multipart/form-data; boundary=end")
    with request.FILES["library"] as file:
        assert len(file.read()) == 2**22
        assert list(tmp_path.iterdir()) == []
