"""Time for a list beside LensKit, and lists in a corpus of very many users."""

import csv
import random
from pathlib import Path
from statistics import median

from benchmarks.harness import (
    Harness,
    get_synthetic_posts,
    print_table,
    run_peer_script,
    time_command,
)

LENSKIT = "lenskit==2025.8.1", "torch==2.13.0"
METHOD_COUNT = 4
ROUND_COUNT = 5


def measure_paper_lists(harness: Harness) -> None:
    """Both sides get the same ratings, prepare, and then make top-10 lists user by user.

    The lists differ: LensKit picks neighbors for each article, and the paper once for a user.
    """
    site, exported = harness.create_site(), harness.directory / "posts.csv"
    site.run("import_corpus", "corpus", get_synthetic_posts(1))
    with exported.open("w") as file:
        site.run("export_corpus", "corpus", stdout=file)
    lenskit, rounds = harness.install_peer(*LENSKIT) / "python", []
    for _ in range(ROUND_COUNT):  # Alternate, so that background load affects both sides.
        users, peer_seconds = run_peer_script(lenskit, "lenskit_lists.py", exported)
        one_user_seconds = time_command(
            site, "recommend", "corpus", "--user", _read_first_user(exported)
        ).seconds
        all_users_seconds = time_command(site, "recommend", "corpus").seconds
        rounds.append(
            [
                peer_seconds,
                (all_users_seconds - one_user_seconds) / (users - 1) / METHOD_COUNT,
                one_user_seconds,
                all_users_seconds,
            ]
        )
    peer_seconds, our_seconds, one_user_seconds, all_users_seconds = map(
        median, zip(*rounds, strict=True)
    )
    print_table(
        f"A further top-10 list at scale 1, median of {ROUND_COUNT} rounds",
        ["", "A list", "Times faster"],
        [
            (f"{LENSKIT[0]}: user-kNN, 10 neighbors", f"{peer_seconds * 1000:.2f} ms", 1),
            (
                f"`recommend`: {one_user_seconds:.2f} s for one user, "
                f"{all_users_seconds:.2f} s for all {users:.0f}",
                f"{our_seconds * 1000:.3f} ms",
                f"{peer_seconds / our_seconds:.0f}",
            ),
        ],
    )


def _read_first_user(posts: Path) -> str:
    with posts.open(encoding="utf-8-sig") as file:
        return next(csv.DictReader(file))["user"]


def measure_many_users(harness: Harness) -> None:
    rows = []
    subjects = [f"--user=u{number}" for number in range(100)]
    for users in 25_000, 50_000, 100_000:
        site = harness.create_site()
        site.run("migrate")
        commands = [
            [
                "import_corpus",
                "corpus",
                _write_small_libraries(site.directory / "posts.csv", users),
            ],
            ["recommend", "corpus", *subjects],
            ["recommend", "corpus", *subjects, "--method=Hybrid"],
            ["create_study", "study", "--corpus=corpus", "--random=100", "--min-posts=5"],
        ]
        rows.append([f"{users:,}", *(time_command(site, *command) for command in commands)])
    print_table(
        "Users with 5 to 20 posts each, and lists for 100 of them",
        ["Users", "`import_corpus`", "`recommend`", "`recommend`, Hybrid", "`create_study`"],
        rows,
    )


def _write_small_libraries(path: Path, users: int) -> Path:
    """The most popular articles and tags are in a fixed share of all libraries."""
    rng = random.Random(0)
    with path.open("w") as file:
        file.write("user,article,priority,tags\n")
        for user in range(users):
            for a in {int(50_000 * rng.random() ** 3) for _ in range(rng.randint(5, 20))}:
                tags = f"t{a % 5000};t{int(5000 * rng.random() ** 3)}"
                file.write(f"u{user},a{a},{rng.randint(1, 5)},{tags}\n")
    return path
