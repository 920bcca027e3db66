"""Benchmark citestudy beside its peers, and print Markdown tables. All answers are simulated."""

import argparse
import os
import platform
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import answers, commands, launch, lists, search, works
from benchmarks.harness import Harness

BENCHMARKS = {
    "field": works.measure_export_to_study,
    "works": works.measure_import,
    "text": works.measure_text_lists,
    "embedding": works.measure_embedding,
    "launch": launch.measure_launch,
    "uploads": launch.measure_embedded_uploads,
    "search": search.measure_search,
    "lists": lists.measure_paper_lists,
    "users": lists.measure_many_users,
    "answers": answers.measure_answer_rate,
    "import": answers.measure_answers_during_import,
    "contention": answers.measure_answers_during_admin_actions,
    "export": commands.measure_export,
    "start": commands.measure_start_up,
    "commands": commands.measure_study_commands,
}


def parse_directory(text: str) -> Path:
    if not (path := Path(text).resolve()).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a directory")
    return path


parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", choices=BENCHMARKS, help="default: all")
parser.add_argument(
    "--scales", nargs="*", type=float, default=[1, 10], help="for commands (default: 1 10)"
)
parser.add_argument("--citeulike-a", type=parse_directory, help="for commands, as well")
parser.add_argument("--field", type=parse_directory, help="Web of Science's plain text, for field")
parser.add_argument(
    "--peer-python",
    default=sys.executable,
    help="the interpreter for oTree, LensKit and sentence-transformers. oTree needs 3.14 or older",
)
options = parser.parse_args()

memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
print(
    f"{os.process_cpu_count()} cores ({platform.machine()}), {memory:.0f} GB, {platform.system()}, "
    f"Python {platform.python_version()}. Load before the run: {os.getloadavg()[0]:.1f}."
)
for name in options.names or BENCHMARKS:
    with TemporaryDirectory(prefix="citestudy-bench-") as directory:
        harness = Harness(Path(directory), options)
        try:
            BENCHMARKS[name](harness)
        finally:
            harness.stop_sites()
