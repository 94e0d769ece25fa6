"""A scale of zero is an exact fit only where the other rows stand clear of it."""

import numpy as np
import pytest
from scipy import stats

import lsqlearn as lsq
from lsqlearn.core.scale import Scale, common_step, robust_scale
from tests.robust.awkward import FITS

every_fit = pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
M = 160
X = np.arange(M) % 16 / 4

TIED = {
    "sparse counts": lambda rng: rng.poisson(0.05 + 0.1 * X),
    "rates": lambda rng: 40 + rng.poisson(0.05 + 0.1 * X) / 7.3,
    "yes or no": lambda rng: rng.random(M) < 0.05 + 0.1 * X,
    "ratings": lambda rng: np.round(2.7 + 0.15 * X + rng.normal(0, 0.4, M)),
    "one decimal": lambda rng: np.round(2 * X + rng.normal(0, 0.05, M), 1),
    "float32": lambda rng: np.round(1.2 * X + rng.normal(0, 0.05, M), 1).astype(np.float32),
    "a floor": lambda rng: np.maximum(X - 2.5 + rng.normal(size=M), 0),
    "a ceiling": lambda rng: np.minimum(X + 99 + rng.normal(size=M), 100),
    "spending": lambda rng: rng.lognormal(X / 4, 0.5) * (rng.random(M) < 0.3),
    "changes": lambda rng: rng.normal(X / 2) * (rng.random(M) < 0.35),
}


@every_fit
@pytest.mark.parametrize("kind", TIED)
def test_ties_are_no_exact_fit(kind, fit):
    for seed in range(2):
        y = TIED[kind](np.random.default_rng(seed))
        found, plain = fit(X, y), lsq.ols(X, y)
        assert 0.4 < found.stderr[0] / plain.stderr[0] < 3
        assert abs(found.params[0] - plain.params[0]) < 3 * plain.stderr[0]


@every_fit
def test_outliers_among_counts_are_still_resisted(fit):
    y = TIED["sparse counts"](np.random.default_rng(0))
    clean = lsq.ols(X, y)
    y[15::32] = 500
    found = fit(X, y)
    assert abs(found.params[0] - clean.params[0]) < 2.5 * clean.stderr[0]
    assert not found.inliers[15::32].any()


@every_fit
@pytest.mark.parametrize(
    "errors", [[30, -18, 55, 41, -70], [12.3, 31.9, 25.2, 47.1, 18.8]], ids=str
)
@pytest.mark.parametrize("slope", [0, 4])
def test_rows_that_stand_clear_leave_an_exact_fit(slope, errors, fit):
    x = np.arange(40.0) / 4
    y = slope * x + 6
    y[3::8] += errors
    found = fit(x, y)
    np.testing.assert_allclose([found.params, found.stderr], [[slope, 6], [0, 0]], atol=1e-12)
    np.testing.assert_array_equal(~found.inliers, np.arange(40) % 8 == 3)


@every_fit
@pytest.mark.parametrize("noisy", [8, 16])
def test_one_exact_group_does_not_make_another_exact(noisy, fit):
    group = 1.0 * (np.arange(40) < noisy)
    y = 7 + group * np.random.default_rng(3).normal(50, 1, 40)
    found = fit(group, y)
    assert found.params[0] == pytest.approx(y[:noisy].mean() - 7, abs=0.6)
    assert 0.1 < found.stderr[0] < 2


def test_rows_that_any_fit_passes_through_do_not_count():
    rng, group = np.random.default_rng(4), np.minimum(np.arange(20), 12)
    found = lsq.irls(np.eye(13)[group, 1:], rng.normal(size=20))
    assert found.scale > 0
    assert found.stderr.min() > 0.1


def test_the_scale_does_not_jump_as_a_floor_grows():
    above, scales = np.linspace(0.01, 1, 600), []
    for on_floor in range(280, 640, 4):
        y = np.append(np.zeros(on_floor), above)
        scales.append(Scale(y)(y))
    assert scales[0] == robust_scale(np.append(np.zeros(280), above))
    assert scales[-1] == robust_scale(above)
    assert np.abs(np.diff(scales)).max() < 0.02


def test_a_grid_is_found_despite_rounding_and_not_invented():
    rng = np.random.default_rng(5)
    assert common_step(1000 + 0.05 * np.array([0, 14, 20, 35]), 0.01) == pytest.approx(0.05)
    assert common_step(rng.normal(size=6), 1e-3) == 0


@pytest.mark.parametrize("m", [1, 2, 3, 8, 41, 500])
def test_the_scale_is_the_median_of_all_but_the_smallest_residuals(m):
    rng = np.random.default_rng(m)
    for r in (rng.normal(size=m), rng.integers(-2, 3, m) * 1.0, np.arange(m) * -1.0):
        for spent in {0, min(1, m - 1), m // 2}:
            expected = np.median(np.sort(np.abs(r))[spent:]) / stats.norm.ppf(0.75)
            assert robust_scale(r, spent) == pytest.approx(expected)
