"""A corpus of works: its import, lists from its text, and its embeddings."""

import sys
from statistics import median

from benchmarks.harness import (
    Cost,
    Harness,
    call_in_site,
    get_synthetic_works,
    log_progress,
    print_table,
    run_peer_script,
    time_command,
)

WORK_COUNT = 100_000
AUTHOR_COUNT = 500
EMBEDDED_WORK_COUNT = 2_000
SENTENCE_TRANSFORMERS = "sentence-transformers==6.4.0", "torch==2.13.0"


def measure_export_to_study(harness: Harness) -> None:
    """Our time is that of two whole commands. The baseline's excludes Python's start-up."""
    if not (field := harness.options.field):
        return log_progress("Skipping the benchmark of a real field, which needs --field")
    site = harness.create_site()
    site.run("migrate")
    [baseline] = run_peer_script(sys.executable, "tfidf_baseline.py", field)
    importing = time_command(site, "import_corpus", "corpus", field, "--keep-emails")
    opening = time_command(site, "create_study", "study", "--corpus=corpus", "--authors=50")
    total = Cost(importing.seconds + opening.seconds, max(importing.megabytes, opening.megabytes))
    print_table(
        "From a real field's export to an open study",
        ["", "Time and peak memory", "Ratio"],
        [
            ("A plain parse, and scikit-learn's TF-IDF", f"{baseline:.2f} s", 1),
            ("`import_corpus` and `create_study`", total, f"{total.seconds / baseline:.1f}"),
        ],
    )


def measure_import(harness: Harness) -> None:
    rows = []
    for work_count in WORK_COUNT // 10, WORK_COUNT:
        site, works = harness.create_site(), get_synthetic_works(work_count)
        site.run("migrate")
        [baseline] = run_peer_script(sys.executable, "tfidf_baseline.py", works)
        cost = time_command(site, "import_corpus", "corpus", works)
        rows.append(
            [f"{work_count:,}", f"{baseline:.2f} s", cost, f"{cost.seconds / baseline:.1f}"]
        )
    print_table(
        "Importing works, with their posts and indexes",
        ["Works", "scikit-learn's TF-IDF alone", "`import_corpus`", "Ratio"],
        rows,
    )


def measure_text_lists(harness: Harness) -> None:
    site, works = harness.create_site(), get_synthetic_works(WORK_COUNT)
    site.run("import_corpus", "corpus", works, timeout=None)
    [peer_seconds] = run_peer_script(sys.executable, "arxiv_sanity_lists.py", works)
    users = [f"--user={key}" for key in call_in_site(site, "print_authors", "key", AUTHOR_COUNT)]

    def time_recommend(user_options: list[str]) -> float:
        command = "recommend", "corpus", "--method=Text", *user_options
        return median(time_command(site, *command).seconds for _ in range(3))

    one_user_seconds, all_users_seconds = time_recommend(users[:1]), time_recommend(users)
    our_seconds = (all_users_seconds - one_user_seconds) / (len(users) - 1)
    print_table(
        f"A further list from text, among {WORK_COUNT:,} works",
        ["", "A list", "Times faster"],
        [
            ("arxiv-sanity's linear SVM", f"{peer_seconds * 1000:,.0f} ms", 1),
            (
                f"`recommend --method Text`: {one_user_seconds:.2f} s for one author, "
                f"{all_users_seconds:.2f} s for {AUTHOR_COUNT}",
                f"{our_seconds * 1000:.1f} ms",
                f"{peer_seconds / our_seconds:.0f}",
            ),
        ],
    )


def measure_embedding(harness: Harness) -> None:
    """Our time is the whole command's. The peer's excludes start-up and loading the model."""
    site, works = harness.create_site(), get_synthetic_works(EMBEDDED_WORK_COUNT)
    site.run("import_corpus", "corpus", works)
    [user] = call_in_site(site, "print_authors", "key", 1)
    call_in_site(site, "download_model")
    cost = time_command(site, "recommend", "corpus", "--method=Embedding", f"--user={user}")
    call_in_site(site, "save_vectors", "vectors.npy")
    peer_seconds, min_cosine = run_peer_script(
        harness.install_peer(*SENTENCE_TRANSFORMERS) / "python",
        "sentence_transformers_vectors.py",
        works,
        site.directory / "vectors.npy",
    )
    print_table(
        f"Embedding {EMBEDDED_WORK_COUNT:,} works of 256 tokens with all-MiniLM-L6-v2",
        ["", "Works a second", "Times faster", "Least cosine"],
        [
            (SENTENCE_TRANSFORMERS[0], f"{EMBEDDED_WORK_COUNT / peer_seconds:.0f}", 1, ""),
            (
                "`recommend`",
                f"{EMBEDDED_WORK_COUNT / cost.seconds:.0f}",
                f"{peer_seconds / cost.seconds:.1f}",
                f"{min_cosine:.5f}",
            ),
        ],
    )
