import pytest

from survey.analysis.power import compute_detectable_effect, compute_power, compute_sample_size


@pytest.mark.parametrize(("alpha", "needed"), [(0.05, [199, 34, 15]), (0.05 / 6, [307, 52, 23])])
def test_the_usual_effects_need_the_textbook_numbers(alpha, needed):
    assert [compute_sample_size(effect, alpha, 0.8) for effect in (0.2, 0.5, 0.8)] == needed


def test_a_huge_effect_still_needs_enough_subjects_for_the_permutation_test():
    assert compute_sample_size(5, 0.05 / 6, 0.8) == 8
    assert compute_detectable_effect(7, 0.05 / 6, 0.8) is None


@pytest.mark.parametrize("subjects", [15, 52, 1000, 1_000_000])
@pytest.mark.parametrize(("alpha", "target_power"), [(0.05, 0.5), (0.05 / 435, 0.99)])
def test_the_detectable_effect_has_the_target_power(subjects, alpha, target_power):
    effect = compute_detectable_effect(subjects, alpha, target_power)
    assert compute_power(effect, subjects, alpha) == pytest.approx(target_power)


def test_the_smallest_effect_that_can_be_asked_for_has_an_answer():
    needed = compute_sample_size(0.01, 0.05 / 435, 0.99)
    assert (
        compute_power(0.01, needed - 1, 0.05 / 435)
        < 0.99
        <= compute_power(0.01, needed, 0.05 / 435)
    )
