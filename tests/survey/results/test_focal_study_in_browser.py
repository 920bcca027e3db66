"""A top-5 study of a run file with explanations against Hybrid. All answers are simulated."""

import csv
import io
import math
import random
import re
import zipfile
from itertools import product
from statistics import fmean

import pytest
from playwright.sync_api import expect
from scipy import stats

from recommender.corpora.lists import build_recommender
from recommender.engine.registry import parse_method
from survey.models import Study
from tests.factories import get_author_name, get_title, make_works
from tests.pages import copy_session, press_button, rate_by_keyboard
from tests.survey.results.helpers import read_numbers

AUTHORS = [get_author_name(number) for number in range(3)]
LIST_LENGTH, MARGIN = 5, 0.25
EXPLANATION = "Because you cite its references"


def compute_pooled_ndcg(titles, gains):
    def compute_dcg(values):
        return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(values, 1))

    ideal = sorted(gains.values(), reverse=True)[:LIST_LENGTH]
    return compute_dcg([gains[title] for title in titles]) / compute_dcg(ideal)


def write_run(path, corpus):
    """Write a run of each author's oldest unknown articles. Return both arms' titles by author."""
    recommender = build_recommender(corpus, [parse_method("Hybrid")], list_length=LIST_LENGTH)
    posts, lists, rows = recommender.posts, {}, [["user", "article", "rank", "explanation"]]
    for author in AUTHORS:
        library = posts.get_library(author)
        unknown = sorted(set(range(len(posts.articles))) - set(library.articles.tolist()))
        numbers = {
            "Mine": unknown[:LIST_LENGTH],
            "Hybrid": recommender.recommend(library)["Hybrid"].articles.tolist(),
        }
        lists[author] = {arm: [get_title(n) for n in numbers[arm]] for arm in numbers}
        rows += [
            [author, f"w{n:03}", rank, EXPLANATION] for rank, n in enumerate(numbers["Mine"], 1)
        ]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return lists


def simulate_subject(page, link, rng):
    """Rate the pool at random, and prefer the explained list. Return the relevance by title."""
    gains = {}

    def choose_keys():
        assert EXPLANATION not in page.content()
        gain = gains[page.locator("h1").text_content()] = rng.randrange(3)
        return f"{3 - gain}1"

    page.goto(link)
    press_button(page, "I agree, start")
    rate_by_keyboard(page, choose_keys)
    press_button(page, "Go on to the lists")
    for _ in range(2):
        page.get_by_role("radio").nth(4 if EXPLANATION in page.content() else 1).check()
        press_button(page, "Save and go on")
    press_button(page, "Save and go on")
    press_button(page, "Finish")
    return gains


def test_its_numbers_equal_those_computed_independently(
    live_server, researcher, researcher_client, new_page, run_jobs, tmp_path
):
    corpus = make_works(owner=researcher)
    lists = write_run(tmp_path / "Mine.csv", corpus)
    admin = copy_session(researcher_client, new_page(), live_server.url)
    admin.goto(f"{live_server.url}/admin/survey/study/add/")
    admin.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    admin.locator("[name=name]").fill("top five")
    admin.locator("[name=invitees]").fill("\n".join(AUTHORS))
    for checkbox in admin.locator("[name=selected_methods]").all():
        checkbox.set_checked(checkbox.get_attribute("value") == "Hybrid")
    admin.locator("[name=run_file]").set_input_files(tmp_path / "Mine.csv")
    admin.locator("[name=enrollment]").select_option("personal")
    for name, value in {
        "focal_method": "Mine",
        "margin": MARGIN,
        "list_length": LIST_LENGTH,
        "seed": 1,
    }.items():
        admin.locator(f"[name={name}]").fill(str(value))
    press_button(admin, "Save and check")
    study = Study.objects.get()
    study.questions.create(text="Convincing?", stage="list", kind="scale", name="convincing")
    overview_url = admin.url
    admin.goto("about:blank")  # The overview polls its job, which the next line runs.
    run_jobs()
    admin.goto(overview_url)
    press_button(admin, "Open the study")
    press_button(admin, "Open the study")

    page, rng, differences = new_page(), random.Random(0), []
    for subject in study.subjects.order_by("number"):
        gains = simulate_subject(page, live_server.url + subject.path, rng)
        mine, hybrid = lists[subject.user].values()
        assert gains.keys() == {*mine, *hybrid}
        differences.append(compute_pooled_ndcg(mine, gains) - compute_pooled_ndcg(hybrid, gains))
    sums = [
        abs(math.sumprod(signs, differences)) for signs in product([1, -1], repeat=len(AUTHORS))
    ]
    p = fmean(total >= abs(sum(differences)) - 1e-9 for total in sums)
    p_equivalence = max(
        stats.ttest_1samp(differences, -MARGIN, alternative="greater").pvalue,
        stats.ttest_1samp(differences, MARGIN, alternative="less").pvalue,
    )

    admin.goto(overview_url)
    press_button(admin, "Close the study")
    press_button(admin, "Close the study")
    press_button(admin, "Results")
    outcome = "equivalent to" if p_equivalence <= 0.05 else "inconclusive against"
    expect(admin.locator(".verdict")).to_contain_text(f"for Mine is: {outcome} Hybrid")
    shown = re.search(r"Mine minus Hybrid is (\S+)", admin.locator(".results").inner_text())[1]
    assert shown.replace("−", "-") == f"{fmean(differences):.3f}"
    with admin.expect_download(timeout=120_000) as download:
        admin.get_by_role("link", name="everything").click(no_wait_after=True)
    archive = zipfile.ZipFile(io.BytesIO(download.value.path().read_bytes()))
    pairs = read_numbers({"pairs": archive.read("comparisons.csv")}, "pairs").set_index("metric")
    assert pairs.loc["ndcg_pooled", "method_a"] == "Hybrid"
    assert pairs.loc["ndcg_pooled", "difference"] == pytest.approx(-fmean(differences))
    assert pairs.loc["ndcg_pooled", "p_holm"] == p
    assert pairs.loc["ndcg_pooled", "p_equivalence_holm"] == pytest.approx(p_equivalence)
    assert pairs.loc["scale_convincing", "difference"] == -3
