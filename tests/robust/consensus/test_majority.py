"""robust_fit without epsilon. Ties and groups are tested with the other fits, in tests/core."""

import numpy as np
import pytest

import lsqlearn as lsq
from lsqlearn import datasets
from lsqlearn.datasets.hyperplanes import KINDS, hyperplane
from tests.robust.awkward import masked_cluster, replicates


def test_rows_that_mask_each_other_are_found_together():
    table = datasets.stack_loss()
    assert list(np.flatnonzero(~lsq.robust_fit(table.X, table.y).inliers) + 1) == [1, 3, 4, 21]
    for seed in range(4):
        assert not lsq.robust_fit(*masked_cluster(seed)).inliers[:4].any()


def test_the_weights_reproduce_the_fit():
    X, y = replicates(1, 4, 25)
    y[25:50] += np.random.default_rng(0).normal(size=25)
    y[60] += 9
    fit = lsq.robust_fit(X, y)
    assert "noisier" in fit.reason
    assert fit.robust_weights[60] == 0 < fit.robust_weights[25:50].max() < 0.1
    np.testing.assert_allclose(lsq.ols(X, y, weights=fit.robust_weights).params, fit.params)


def test_a_column_that_is_mostly_zero_gets_the_slope_of_its_other_rows():
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = np.column_stack([rng.normal(size=300), rng.poisson(0.3, 300)])
        y = X @ [1, -2] + rng.normal(0, 0.05, 300) + rng.uniform(3, 30, 300) * (np.arange(300) < 60)
        np.testing.assert_allclose(lsq.robust_fit(X, y).params, [1, -2, 0], atol=0.03)


def test_a_precise_line_is_not_bent_by_the_rows_that_saturate():
    x = np.linspace(0, 10, 200)
    y = np.minimum(3 * x + np.random.default_rng(0).normal(0, 0.05, 200), 24)
    np.testing.assert_allclose(lsq.robust_fit(x, y).params, [3, 0], atol=0.03)


@pytest.mark.parametrize("kind", KINDS)
def test_half_of_the_rows_may_be_outliers_though_the_s_estimate_breaks_down(kind):
    problems = [hyperplane(kind, 0.5, rows=120, parameters=6, seed=seed) for seed in range(5)]
    assert all(each.recovered(lsq.robust_fit(each.X, each.y).params) for each in problems)


def test_a_tighter_minority_yields_to_the_majority():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x, noise = rng.uniform(1, 5, 200), rng.normal(size=200)
        y = np.where(np.arange(200) < 94, x + 3 + noise / 100, x + noise / 10)
        np.testing.assert_allclose(lsq.robust_fit(x, y).params, [1, 0], atol=0.15)


def test_a_plane_is_not_tilted_to_gain_one_remote_outlier():
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x, y = np.append(rng.normal(size=500), 60.0), np.append(rng.normal(size=500), 28.0)
        assert not lsq.robust_fit(x, y).inliers[-1]


def test_the_crowded_end_of_skewed_noise_is_not_taken_for_the_only_inliers():
    rng = np.random.default_rng(0)
    days = np.concatenate([np.linspace(1, 60, 33), np.geomspace(100, 1500, 39)])
    fit = lsq.robust_fit(rng.uniform(20, 60, 72), days)
    assert "skewed" in fit.reason
    assert fit.inliers.mean() > 0.7


@pytest.mark.parametrize(("chance", "is_kept"), [(0.03, True), (0.01, False)])
def test_a_lone_row_is_dropped_only_if_clean_data_seldom_has_one_so_far_out(chance, is_kept):
    x, y = np.arange(11.0), np.cos(2.4 * np.arange(11))
    level = 1 - chance / 12  # Bonferroni's, for any one of the twelve rows
    limit = lsq.ols(x, y).prediction_band([5.5], level).upper
    assert lsq.robust_fit(np.append(x, 5.5), np.append(y, limit)).inliers[-1] == is_kept


@pytest.mark.parametrize("seed", [2, 5, 6, 8, 89])
def test_a_few_of_many_far_outliers_are_not_let_in_for_lying_near_the_plane(seed):
    problem = hyperplane("leverage", 0.3, parameters=20, seed=seed)
    assert not lsq.robust_fit(problem.X, problem.y).robust_weights[~problem.inliers].any()


@pytest.mark.parametrize("seed", [1538, 2795])
def test_a_group_that_the_search_loses_comes_back_without_its_outliers(seed):
    rng, group = np.random.default_rng(seed), np.arange(80) % 4
    levels = rng.normal(0, 3, 4)
    y = levels[group] + rng.normal(size=80) + (rng.random(80) < 0.15) * rng.normal(0, 500, 80)
    fit = lsq.robust_fit(np.eye(4)[group, 1:], y)
    assert np.isfinite(fit.stderr).all()
    np.testing.assert_allclose(fit.predict()[:4], levels, atol=1)


def test_exact_data_that_are_mostly_zeros_have_standard_errors():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 2)) * (rng.random((100, 2)) < 0.15)
    y = X @ [0.3, -0.7] + np.append(rng.normal(0, 10, 5), np.zeros(95))
    assert (lsq.robust_fit(X, y, intercept=False).stderr < 1e-12).all()


@pytest.mark.parametrize("seed", [57, 141])
def test_the_space_between_the_layers_of_a_rounded_y_is_no_gap(seed):
    rng, x = np.random.default_rng(seed), np.arange(1000) % 4 == 0
    y = np.round(3 - 28.7 * x + rng.normal(size=1000))
    y[:100] += rng.integers(15, 100, 100)
    fit = lsq.robust_fit(x, y)
    np.testing.assert_allclose(fit.params, lsq.ols(x[100:], y[100:]).params, atol=0.05)
    assert "noisier" not in fit.reason


def test_rounding_does_not_make_one_group_seem_noisier():
    x = np.arange(600) % 3
    for seed in range(20):
        y = np.round(7.5 * x + 0.6 * np.random.default_rng(seed).normal(size=600))
        assert "noisier" not in lsq.robust_fit(x, y).reason


def test_two_exact_levels_are_not_taken_for_a_step_of_rounding():
    x = np.arange(40) % 2
    y = 3 + 997.0 * x
    y[:4] += [100, -50, 20, 7]
    assert list(np.flatnonzero(~lsq.robust_fit(x, y).inliers)) == [0, 1, 2, 3]
