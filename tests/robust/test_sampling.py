"""The sampling kernel and its four scores, against plain NumPy and SciPy."""

import math
from itertools import combinations

import numpy as np
import pytest
from scipy import optimize, stats

from lsqlearn.robust.ransac.scores import LMEDS, MLESAC, MSAC, RANSAC, judge
from lsqlearn.robust.ransac.trials import TRIALS_RECORDED, Sampler
from lsqlearn.robust.sampling import trials_needed


def noisy(m, n, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(m, n)), rng.normal(size=m)


@pytest.mark.parametrize("n", range(1, 10))
def test_each_trial_fits_its_sample_and_is_scored_on_all_rows(n):
    A, y = noisy(61, n)
    for trial in Sampler(A, y, 0.7, "msac").run(20).history():
        rows = trial["sample"]
        assert trial["params"] == pytest.approx(np.linalg.solve(A[rows], y[rows]))
        r = A @ trial["params"] - y
        assert trial["consensus"] == np.sum(np.abs(r) <= 0.7)
        assert trial["cost"] == pytest.approx(np.minimum((r / 0.7) ** 2, 1).sum())


def test_every_sample_is_equally_likely():
    samples = np.sort(Sampler(*noisy(6, 3), 1.0).run(1000).history().sample)
    counts = [(samples == rows).all(axis=1).sum() for rows in combinations(range(6), 3)]
    assert sum(counts) == 1000
    assert stats.chisquare(counts).pvalue > 0.001


def test_the_trials_do_not_depend_on_how_they_are_divided():
    whole = Sampler(*noisy(50, 3), 0.5, seed=4).run(700).history()
    parts = Sampler(*noisy(50, 3), 0.5, seed=4).run(3).run(600).run(97).history()
    assert all(np.array_equal(whole[name], parts[name]) for name in whole.columns)


def test_a_long_history_keeps_only_the_improvements():
    sampler = Sampler(*noisy(200, 5), 0.5).run(20 * TRIALS_RECORDED)
    history = sampler.history()
    assert TRIALS_RECORDED < len(history) < TRIALS_RECORDED + 30
    assert history.best[TRIALS_RECORDED:].all()
    assert (np.diff(history.cost[history.best]) < 0).all()
    assert np.array_equal(history.params[history.best][-1], sampler.theta)


def test_ransac_breaks_ties_without_overturning_a_count():
    def cost(*r):
        return judge(RANSAC, np.array(r), 1.0, 0.0, 1)[0]

    assert cost(1.0, 1.0, 1.0) < cost(0.0, 0.1, 5.0) < cost(0.0, 0.9, 2.0) < cost(0.0, 2.0, 2.0)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_mlesac_finds_the_likeliest_mixture(share):
    rng, sigma, span = np.random.default_rng(1), 0.1, 20.0
    r = np.where(rng.random(400) < share, rng.normal(0, sigma, 400), rng.uniform(-10, 10, 400))

    def cost(gamma):
        return -np.log(gamma * stats.norm.pdf(r, 0, sigma) + (1 - gamma) / span).sum()

    least = optimize.minimize_scalar(cost, bounds=(0, 1)).fun - len(r) * np.log(span)
    assert judge(MLESAC, r, 1.96 * sigma, span, 2)[0] == pytest.approx(least, abs=1e-4)


def test_lmeds_takes_the_order_statistic_also_among_ties():
    rng = np.random.default_rng(2)
    for m in range(3, 120):
        r = rng.normal(0, 3, m).round(m % 3)
        assert judge(LMEDS, r.copy(), 1.0, 0.0, 3)[0] == np.sort(r**2)[m // 2 + 1]


@pytest.mark.parametrize("score", [RANSAC, MSAC, MLESAC, LMEDS])
def test_an_overflowed_residual_is_an_outlier(score):
    overflowed = judge(score, np.array([0.1, np.nan, 0.2, -np.inf, 0.0]), 1.0, 50.0, 1)
    assert overflowed == judge(score, np.array([0.1, 99.0, 0.2, 99.0, 0.0]), 1.0, 50.0, 1)


def test_trials_needed():
    # The textbook's table, for half outliers and a confidence of 99%.
    assert [trials_needed(5e8, 10**9, n, 0.99) for n in (2, 4, 8)] == [17, 72, 1177]
    assert trials_needed(3, 5, 2, 0.99) == math.ceil(math.log(0.01) / math.log(0.7))
    assert trials_needed(9, 9, 3, 0.99) == 1
    assert trials_needed(2, 9, 3, 0.99) == math.inf
