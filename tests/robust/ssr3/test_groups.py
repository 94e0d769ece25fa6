import numpy as np
import pandas as pd
import pytest

import lsqlearn as lsq
from benchmarks.highs import full_program, with_ones
from lsqlearn.datasets.hyperplanes import hyperplane
from tests.robust.ssr3.degenerate import degenerate_problem

# These tests hold the rounds to their minima, on hopeless data too.
pytestmark = pytest.mark.filterwarnings("ignore:ssr3 found no consensus")


def members(labels):
    shared = [np.flatnonzero(labels == label) for label in np.unique(labels[labels >= 0])]
    return shared + [[row] for row in np.flatnonzero(labels < 0)]


@pytest.mark.parametrize(("size", "sum_to_one"), [(1, False), (1, True), (3, False), (3, True)])
def test_every_round_solves_the_full_program(size, sum_to_one):
    p = hyperplane(fraction=0.4, rows=48, parameters=4, homogeneous=sum_to_one)
    labels = np.argsort(np.argsort(p.inliers, kind="stable")) // size
    fit = lsq.ssr3(p.X, p.y, p.epsilon, groups=labels, sum_to_one=sum_to_one, intercept=p.intercept)
    A = with_ones(p.X) if p.intercept else p.X
    for row in fit.history[1:]:
        theta, lowest = full_program(A, p.y, p.epsilon, row["weights"], members(labels), sum_to_one)
        np.testing.assert_allclose(row["params"], theta, atol=1e-8)
        assert row["objective"] == pytest.approx(lowest, rel=1e-9)
    assert all(len(set(fit.inliers[group])) == 1 for group in members(labels))


@pytest.mark.parametrize("sum_to_one", [False, True])
def test_degenerate_groups_against_the_full_program(sum_to_one):
    compared = unfit = 0
    for seed in range(70):
        X, y, epsilon, intercept = degenerate_problem(seed, most_rows=30)
        A, labels = (
            with_ones(X) if intercept else X,
            np.random.default_rng(seed).integers(-8, 9, len(y)),
        )
        labels = np.maximum(labels, -1)
        try:
            fit = lsq.ssr3(X, y, epsilon, groups=labels, sum_to_one=sum_to_one, intercept=intercept)
        except ValueError as error:
            assert "rank" in str(error) or "two parameters" in str(error)
            continue
        last, groups = fit.history[-1], members(labels)
        for group in [g for g in groups if np.isinf(last["distances"][g[0]])][:1]:
            assert full_program(A, y, epsilon, np.ones(len(y)), [group], sum_to_one) is None
            unfit += 1
        groups = [g for g in groups if np.isfinite(last["distances"][g[0]])]
        lowest = full_program(A, y, epsilon, last["weights"], groups, sum_to_one)[1]
        assert last["objective"] == pytest.approx(lowest, rel=1e-8, abs=1e-8)
        compared += 1
    assert compared > 50 and unfit > 10


def test_a_group_that_no_model_fits_is_left_out_as_outliers():
    p = hyperplane("vertical", 0.2, rows=60)
    X, y = np.vstack([p.X, p.X[:1], p.X[:1]]), np.append(p.y, [p.y[0], p.y[0] + 1])
    fit = lsq.ssr3(X, y, p.epsilon, groups=[[60, 61]])
    np.testing.assert_allclose(fit.params, lsq.ssr3(p.X, p.y, p.epsilon).params, rtol=1e-9)
    assert not fit.inliers[60:].any() and "No model can fit 2" in fit.reason
    with pytest.raises(ValueError, match="Raise epsilon"):
        lsq.ssr3(X, y, p.epsilon, groups=np.zeros(62))


def test_one_large_group_of_known_inliers():
    p = hyperplane("clustered", 0.4, rows=300)
    assert not p.recovered(lsq.ssr3(p.X, p.y, p.epsilon).params)
    fit = lsq.ssr3(p.X, p.y, p.epsilon, groups=p.inliers)
    assert p.recovered(fit.params)
    np.testing.assert_array_equal(fit.inliers, p.inliers)


def test_noise_free_homogeneous_data_has_low_rank_and_is_fitted():
    p = hyperplane(fraction=0.0, rows=50, epsilon=0, homogeneous=True)
    fit = lsq.ssr3(p.X, p.y, 0, sum_to_one=True, intercept=False)
    np.testing.assert_allclose(fit.params, p.params, rtol=1e-10)
    assert fit.inliers.all()


def test_rows_of_equal_entries_have_no_say_under_sum_to_one():
    p = hyperplane(fraction=0.3, rows=80, parameters=3, homogeneous=True)
    X = np.vstack([p.X, [0.01] * 3, [5.0] * 3, [0.3, 0.1 + 0.2, 0.3]])
    options = {"sum_to_one": True, "intercept": False}
    fit = lsq.ssr3(X, np.zeros(83), p.epsilon, **options)
    np.testing.assert_allclose(fit.params, lsq.ssr3(p.X, p.y, p.epsilon, **options).params)
    assert fit.inliers[80:].tolist() == [True, False, False]


LABELS = ["a", None, "b", "a", None, "b", "b"] + [None] * 23
CODES = [0, -1, 1, 0, -1, 1, 1] + [-1] * 23
SMALL = hyperplane(fraction=0.5, rows=30, seed=3)


@pytest.mark.parametrize(
    "groups",
    [
        LABELS,
        CODES,
        np.array(CODES)[:, None],
        np.where(np.array(CODES) < 0, np.nan, CODES),
        np.ma.masked_array(np.maximum(CODES, 0), np.array(CODES) < 0),
        pd.Series(LABELS, dtype="string"),
        pd.Series(LABELS, dtype="category"),
        [{3, 0}, (2, 5, 6), [9]],
        np.array([[0, 3], [2, 5], [6, 5]]),
    ],
)
def test_each_form_of_groups_gives_the_same_fit(groups):
    expected = lsq.ssr3(SMALL.X, SMALL.y, 0.1, groups=[[0, 3], [2, 5, 6]])
    fit = lsq.ssr3(SMALL.X, SMALL.y, 0.1, groups=groups)
    np.testing.assert_array_equal(fit.history.distances, expected.history.distances)
    assert fit.settings["groups"] == 2


def test_masked_rows_leave_their_groups_and_keep_their_numbers():
    y = np.ma.masked_array(SMALL.y, np.isin(np.arange(30), [1, 5]))
    fit = lsq.ssr3(SMALL.X, y, 0.1, groups=[[0, 3], [2, 5], [5, 6]])
    expected = lsq.ssr3(SMALL.X[~y.mask], y.compressed(), 0.1, groups=[[0, 2], [1, 4]])
    np.testing.assert_array_equal(fit.history.distances[:, ~y.mask], expected.history.distances)
    assert not fit.inliers[y.mask].any()


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([0, 1, 2], "length 3"),
        ([[0, 30]], r"groups\[0\] holds 30"),
        ([[0, 1], [-1, 2]], r"groups\[1\] holds -1"),
        ([[0.5, 1]], "not a row number"),
        ([SMALL.inliers], "not a row number"),
        ([[0, 1]] + [2] * 29, r"groups\[0\] is a list"),
        ("abc", "groups is a str"),
    ],
)
def test_bad_groups_are_named(groups, message):
    with pytest.raises(ValueError, match=message):
        lsq.ssr3(SMALL.X, SMALL.y, 0.1, groups=groups)


def test_groups_need_self_scaling_and_a_matching_index():
    with pytest.raises(ValueError, match="self_scale"):
        lsq.ssr3(SMALL.X, SMALL.y, 0.1, groups=CODES, self_scale=False)
    with pytest.raises(ValueError, match="index of groups"):
        lsq.ssr3(SMALL.X, pd.Series(SMALL.y), 0.1, groups=pd.Series(CODES)[::-1])


@pytest.mark.parametrize("seed", [1, 11, 25, 235, 325])
def test_groups_whose_first_cuts_are_nearly_parallel_reach_the_minimum(seed):
    rng, labels = np.random.default_rng(seed), np.arange(12) // 3
    X, y = rng.random((12, 1)) ** [1, 2, 3], rng.normal(0, 3, 12)
    fit = lsq.ssr3(X, y, 0.1, groups=labels, sum_to_one=True, reweight=False)
    lowest = full_program(with_ones(X), y, 0.1, np.ones(12), members(labels), True)[1]
    assert fit.cost == pytest.approx(lowest, rel=1e-6)


def test_clean_data_may_all_be_in_groups():
    x = np.arange(12.0)
    fit = lsq.ssr3(x, 2 * x + 1 + 0.1 * np.cos(x), 0.5, groups=np.arange(12) // 3)
    assert fit.converged and fit.inliers.all()
