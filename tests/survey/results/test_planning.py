import math
from dataclasses import replace
from statistics import fmean

import pytest

from survey.analysis.power import compute_sample_size
from survey.models import Event, Study
from survey.results.planning import plan_invitations
from survey.results.queries import load_results
from survey.studies.check import check_draft
from survey.studies.lifecycle import close_study
from survey.studies.pools import estimate_minutes
from survey.subjects.funnel import Funnel
from tests.factories import make_draft, make_researcher, make_study, rate_pool
from tests.survey.results.helpers import get_study_url


@pytest.fixture
def draft(corpus):
    return make_draft(corpus=corpus, owner=corpus.owner, random_subjects=5)


@pytest.fixture
def get_plan(draft, researcher_client):
    return lambda **query: researcher_client.get(get_study_url("planning", draft), query)


@pytest.fixture
def pilot(corpus):
    pilot = make_study("pilot", corpus, owner=corpus.owner, random_subjects=2)
    for subject in pilot.subjects.all():
        rate_pool(subject)
    close_study(pilot, "researcher")
    return pilot


def get_designs(page):
    rows = page.context["designs_table"].rows
    return {label: [int(cell.replace(",", "")) for cell in cells] for label, *cells in rows}


def test_it_starts_from_the_draft(get_plan):
    assert "you need 52 subjects. Seven subjects cannot show significance" in get_plan().text


def test_it_says_what_the_planned_number_can_detect(get_plan):
    page = get_plan(effect=0.2, subjects=34, methods=2).text
    assert "you need 199 subjects. 34 subjects can detect an effect of 0.5 or more" in page


@pytest.mark.parametrize("effect", ["0", "nan", "much"])
def test_a_bad_number_is_a_form_error(get_plan, effect):
    page = get_plan(effect=effect).text
    assert "errorlist" in page
    assert "you need" not in page


def test_a_focal_method_needs_fewer_subjects(get_plan):
    Study.objects.update(focal_method="CCF")
    assert "between CCF and three other methods with 80% power, you need 45" in get_plan().text


def test_designs_are_compared_by_the_pools_of_the_check(draft, get_plan):
    assert "Check the draft" in get_plan().text
    check_draft(draft)
    page = get_plan()
    designs = get_designs(page)
    pool_size = round(fmean(draft.subjects.values_list("pool_size", flat=True)))
    minutes = estimate_minutes(draft, pool_size)
    assert designs["As it is"] == [52, minutes, 52 * minutes, pool_size, 6]
    assert designs["With a focal method"] == [45, minutes, 45 * minutes, pool_size, 3]
    assert designs["Only BM25_20 and CCF"][0] == 34
    assert designs["Lists of 3"][3] < designs["Lists of 5"][3] <= 20 < pool_size
    assert "Shorter lists give noisier scores" in page.text


def test_a_pilot_gives_the_spread_also_for_shorter_lists(draft, pilot, get_plan):
    Study.objects.filter(pk=draft.pk).update(
        methods=["CCF", "BM25_10"], focal_method="CCF", margin=0.1
    )
    draft.refresh_from_db()
    check_draft(draft)
    page = get_plan(pilot=pilot.pk, difference=0.05)
    scores = load_results(pilot).analysis.get_scores("ndcg_pooled")
    spread = (scores["CCF"] - scores["BM25_10"]).std()
    designs = get_designs(page)
    assert designs["As it is"][0] == compute_sample_size(0.05 / spread, 0.05, 0.8)
    assert designs["Lists of 3"][0] != designs["As it is"][0]
    assert "equivalent within 0.1, you need" in page.text
    assert pilot.events.filter(kind=Event.Kind.LOOK).count() == 1


@pytest.mark.parametrize("change", ["open", "foreign"])
def test_an_open_or_foreign_study_is_no_pilot(pilot, get_plan, change):
    fields = {"state": "open"} if change == "open" else {"owner": make_researcher("another")}
    Study.objects.filter(pk=pilot.pk).update(**fields)
    assert "pilot" in get_plan(pilot=pilot.pk, difference=0.05).context["form"].errors


def test_a_pilot_needs_a_difference_and_answers(pilot, get_plan):
    assert "Give the difference" in get_plan(pilot=pilot.pk).text
    pilot.subjects.update(exclusion="A trial")
    assert "no two methods whose difference varies" in get_plan(pilot=pilot.pk, difference=0.1).text


class TestInvitations:
    FUNNEL = Funnel(eligible=3000, with_address=1500, available=1500)

    def test_before_sending_it_uses_the_stated_rate(self, draft):
        text = plan_invitations(draft, self.FUNNEL)
        assert "assumed response rate of 5%, 52 finished subjects need 1,040 invitations" in text
        assert text.endswith("which is enough.")

    def test_it_says_when_the_field_is_too_small(self, draft):
        assert plan_invitations(draft, self.FUNNEL, 52, 2).endswith("expect 30 subjects in all.")

    def test_unanswered_recent_invitations_are_expected_to_yield_subjects(self, draft):
        funnel = replace(self.FUNNEL, invited=100, queued=100, finished=1)
        assert "need 840 more invitations" in plan_invitations(draft, funnel)

    def test_afterwards_it_uses_the_observed_rate(self, draft):
        funnel = replace(self.FUNNEL, invited=200, settled=200, finished=14, other_finished=2)
        expected = f"observed response rate of 7%, 52 finished subjects need {math.ceil(36 / 0.07)}"
        assert expected in plan_invitations(draft, funnel)

    def test_an_observed_rate_of_0_gives_no_number(self, draft):
        funnel = replace(self.FUNNEL, invited=50, settled=50)
        assert plan_invitations(draft, funnel).startswith("None of 50 invited authors")
