"""Tight clusters, and large groups of rows that a plane can be tilted towards."""

import numpy as np
import pytest

import lsqlearn as lsq


def with_cluster(seed, m, width, share, *, distance, miss, slope, spread=0.05):
    """Noise of 1 about a plane, and a cluster that lies ``miss`` above it. Returns its rows too."""
    rng, bad = np.random.default_rng(seed), np.arange(m) < share * m
    X, direction = rng.normal(size=(m, width)), rng.normal(size=width)
    X[bad] = distance * direction / np.linalg.norm(direction) + spread * X[bad]
    noise = rng.normal(size=m)
    return X, slope * X.sum(axis=1) + np.where(bad, miss + spread * noise, noise), bad


def mistakes(problems, epsilon=None):
    fits = ((lsq.robust_fit(X, y, epsilon).robust_weights > 0, bad) for X, y, bad in problems)
    return sum(kept[bad].any() or kept[~bad].mean() < 0.8 for kept, bad in fits)


@pytest.mark.parametrize("spread", [0.05, 0.7])
def test_a_majority_with_little_trend_is_no_clump_beside_a_far_cluster(spread):
    options = {"distance": 10, "miss": 75, "slope": 0.3, "spread": spread}
    assert not mistakes((with_cluster(seed, 300, 2, 0.25, **options) for seed in range(8)), 3.0)


def test_a_plane_through_a_cluster_yields_to_the_sheet_that_it_slices():
    options = {"distance": 10, "miss": 30, "slope": 5}
    assert not mistakes((with_cluster(seed, 300, 3, 0.4, **options) for seed in range(8)), 4.0)


@pytest.mark.parametrize(("m", "width"), [(60, 2), (120, 6), (600, 1)])
def test_a_cluster_does_not_lend_its_tightness_without_epsilon(m, width):
    options = {"distance": 10, "miss": 30, "slope": 2}
    assert not mistakes(with_cluster(seed, m, width, 0.43, **options) for seed in range(12))


@pytest.mark.parametrize("epsilon", [None, 3.0])
def test_replicates_on_the_plane_are_kept(epsilon):
    for seed in range(6):
        X, y, blanks = with_cluster(seed, 100, 2, 0.4, distance=5, miss=0, slope=2, spread=0.3)
        y[-15:] += 25
        fit = lsq.robust_fit(X, y, epsilon)
        assert fit.inliers[blanks].all()
        assert not fit.inliers[-15:].any()


def test_a_jump_in_level_is_not_taken_for_a_trend():
    def series(seed):
        rng, time = np.random.default_rng(seed), np.arange(120.0)
        X = np.column_stack([time, rng.normal(size=(120, 2))])
        return X, X @ [0.05, 1, 2] + rng.normal(size=120) + 10 * (time >= 72), time >= 72

    assert not mistakes(map(series, range(20)))


def test_a_level_blob_that_holds_most_rows_yields_to_a_wider_sheet():
    options = {"distance": 10, "miss": 300, "slope": 0.5, "spread": 0.6}
    assert not mistakes((with_cluster(seed, 300, 2, 0.6, **options) for seed in range(8)), 3.0)


def test_precise_replicates_are_not_the_whole_sheet():
    for seed in range(12):
        X, y, _ = with_cluster(seed, 200, 1, 0.47, distance=3, miss=0, slope=2, spread=0.01)
        y[:94] += 0.3 * np.random.default_rng(seed + 99).normal(size=94)
        y[-20:] += 30
        assert lsq.robust_fit(X, y).params[0] == pytest.approx(2, abs=0.15)


def test_a_shift_in_the_middle_of_a_series_leaves_both_ends_in_the_sheet():
    def series(seed):
        time = np.arange(60.0)
        bad = (time >= 21) & (time < 39)
        return time, 0.1 * time + np.random.default_rng(seed).normal(size=60) + 25 * bad, bad

    assert not mistakes(map(series, range(40)))
