from itertools import combinations

import numpy as np
import pytest
from scipy.optimize import brentq, minimize

import lsqlearn as lsq
from lsqlearn.datasets.hyperplanes import hyperplane
from lsqlearn.robust.irls.s_estimator import S_TUNING, guarded_huber, m_scale, s_estimates
from lsqlearn.robust.rows import Rows


def solved_m_scale(r, n):
    def excess(s):
        c = S_TUNING * s
        return lsq.Loss("tukey", S_TUNING).rho(r, s).sum() / (c * c / 6) - (len(r) - n) / 2

    return brentq(excess, 1e-9, 1e9)


def test_the_m_scale_of_normal_noise_is_its_deviation():
    r = np.random.default_rng(0).normal(0, 3, 50_000)
    assert m_scale(r, 0, 1.0, 100) == pytest.approx(3, rel=0.02)
    assert m_scale(r[:30], 4, 1.0, 100) == pytest.approx(solved_m_scale(r[:30], 4), rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_the_search_reaches_the_least_scale_that_trying_every_pair_finds(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=16) + 6 * (np.arange(16) < 5)
    y = np.where(np.arange(16) < 5, -4, x) + rng.normal(0, 0.3, 16)
    A = np.column_stack([x - np.median(x), np.ones(16)])

    def scale(theta):
        return solved_m_scale(A @ theta - y, 2)

    best = min((np.linalg.solve(A[[*k]], y[[*k]]) for k in combinations(range(16), 2)), key=scale)
    with np.errstate(all="ignore"):
        (theta, *_), s = s_estimates(rows := Rows(A.T.copy(), y), [guarded_huber(rows)], 0)
    assert scale(theta) == pytest.approx(s, rel=2e-3)
    assert s <= 1.002 * minimize(scale, best, method="Nelder-Mead").fun


@pytest.mark.parametrize("kind", ["vertical", "one-sided", "clustered"])
def test_the_start_holds_where_the_m_scale_has_just_broken_down(kind):
    problems = [hyperplane(kind, 0.45, rows=40, parameters=4, seed=seed) for seed in range(6)]
    assert all(each.recovered(lsq.irls(each.X, each.y, loss="tukey").params) for each in problems)
