import numpy as np
import pytest
import scipy

from sb3_ext.comparison.curves import Curve, mean_of
from sb3_ext.comparison.head_to_head import HeadToHead
from sb3_ext.evaluation.scores import crossed_interval, score_interval, share_interval


@pytest.mark.parametrize(("wins", "losses"), [(0, 10), (7, 3), (120, 80), (200, 0), (999_999, 1)])
def test_without_draws_the_scores_interval_is_wilsons(wins, losses):
    assert score_interval(wins, 0, losses) == pytest.approx(share_interval(wins, wins + losses), abs=1e-4)


@pytest.mark.parametrize(("wins", "losses"), [(0, 0), (3, 0), (4, 0), (15, 6), (15, 5), (5, 15)])
def test_however_many_draws_it_leaves_out_an_even_score_just_when_the_sign_test_does(wins, losses):
    low, high = score_interval(wins, 180, losses)
    assert (low <= 0.5 <= high) == (abs(wins - losses) <= 1.96 * np.sqrt(wins + losses))
    assert low < (wins + 90) / (wins + 180 + losses) < high


def test_it_holds_the_true_score_95_times_in_100():
    chances = [0.35, 0.45, 0.2]
    outcomes = [(wins, draws, 30 - wins - draws) for wins in range(31) for draws in range(31 - wins)]
    intervals = np.array([score_interval(*outcome) for outcome in outcomes])
    holds = (intervals[:, 0] <= 0.575) & (intervals[:, 1] >= 0.575)
    assert scipy.stats.multinomial.pmf(outcomes, 30, chances) @ holds == pytest.approx(0.95, abs=0.01)


def test_where_each_run_has_one_strength_the_interval_over_seeds_is_welchs():
    first = np.array([0.9, 0.7, 0.75])
    second = np.array([0.1, 0.3, 0.15, 0.2])
    welchs = scipy.stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert crossed_interval(first[:, None] - second) == pytest.approx(list(welchs))


@pytest.mark.parametrize(
    ("wins_of_100", "verdict"),
    [
        ([[58]], "These 100 games cannot tell A and B apart."),
        ([[61]], "What A trained beats what B trained, but that may be the luck of the seeds."),
        ([[0, 0, 0]] * 2, "What B trained beats what A trained, but that may be the luck of the seeds."),
        ([[95] * 3, [90] * 3, [40] * 3], "What A trained beats what B trained, but these seeds are too few"),
        ([[80, 82, 78], [75, 79, 77], [84, 80, 81]], "A is a stronger recipe than B."),
        ([[0] * 3] * 3, "B is a stronger recipe than A."),
        ([[52] * 3] * 3, "These 900 games cannot tell A and B apart."),
    ],
)
def test_the_verdict_claims_no_more_than_games_and_seeds_show(wins_of_100, verdict):
    wins = np.array(wins_of_100)
    result = HeadToHead("A", "B", "Nim-v0", np.stack([wins, 0 * wins, 100 - wins], axis=2))
    assert result.verdict.startswith(verdict)
    if result.recipes_interval is not None:
        low, high = result.recipes_interval
        assert 0 <= low <= result.agents_interval[0] < result.agents_interval[1] <= high <= 1


def test_a_mean_curve_covers_only_what_every_run_does():
    mean = mean_of([Curve.through([(0, 0), (10, 10)]), Curve.through([(2, 4), (6, 4), (20, 4)])])
    assert mean.x.tolist() == [2, 6, 10]
    assert mean.mean.tolist() == [3, 5, 7]
    assert mean.high - mean.mean == pytest.approx(12.706 * np.array([1, 1, 3]), rel=1e-4)
    assert mean_of([Curve.through([(0, 0), (1, 1)]), Curve.through([(2, 0), (3, 1)])]) is None
