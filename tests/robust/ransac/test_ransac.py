from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from benchmarks.reference import cases
from lsqlearn.core.errors import ConvergenceError
from lsqlearn.datasets.hyperplanes import KINDS, hyperplane
from lsqlearn.robust.ransac.ransac import ransac
from lsqlearn.robust.ransac.scores import SCORES
from lsqlearn.robust.sampling import trials_needed
from tests.reference import needs_reference_data

every_score = pytest.mark.parametrize("score", SCORES)


def least_squares(X, y):
    return np.linalg.lstsq(np.column_stack([X, np.ones(len(y))]), y)[0]


@every_score
@pytest.mark.parametrize("kind", KINDS)
def test_recovers_the_plane_and_ends_on_least_squares_of_its_inliers(score, kind):
    problem = hyperplane(kind, 0.4, noise="normal")
    fit = ransac(problem.X, problem.y, 0.1, score=score)
    assert problem.distance(fit.params) < 0.02
    assert fit.residuals == pytest.approx(fit.predict(problem.X) - problem.y)
    assert np.array_equal(fit.inliers, np.abs(fit.residuals) <= 0.1)
    assert fit.params == pytest.approx(
        least_squares(problem.X[fit.inliers], problem.y[fit.inliers])
    )


@pytest.mark.parametrize("score", ["ransac", "msac", "mlesac"])
def test_the_inliers_may_be_a_minority(score):
    problem = hyperplane("clustered", 0.8, parameters=3)
    fit = ransac(problem.X, problem.y, 0.1, score=score)
    assert problem.recovered(fit.params)
    needed = trials_needed(fit.inliers.sum(), 1000, 3, 0.999)
    assert needed <= fit.settings["trials"] < 2 * needed


def test_lmeds_says_when_it_has_no_majority():
    problem = hyperplane("scattered", 0.7, parameters=2)
    with pytest.raises(ConvergenceError, match="most rows"):
        ransac(problem.X, problem.y, 0.1, score="lmeds")


def test_noise_in_many_dimensions_does_not_inflate_the_count():
    problem = hyperplane("vertical", 0.1, parameters=20)
    fit = ransac(problem.X, problem.y, 0.1)
    assert problem.recovered(fit.params) and fit.settings["trials"] < 1000


@pytest.mark.parametrize("trials", [1, 7, 500])
def test_makes_exactly_the_trials_asked_for(trials):
    problem = hyperplane("vertical", 0.2)
    fit = ransac(problem.X, problem.y, 0.1, trials=trials, strict=False)
    assert fit.settings["trials"] == len(fit.history) == trials


def test_a_count_beyond_the_cap_has_not_converged():
    problem = hyperplane("scattered", 0.8, parameters=10)
    with pytest.raises(ConvergenceError, match="max_trials") as caught:
        ransac(problem.X, problem.y, 0.1, max_trials=300)
    assert caught.value.fit.settings["trials"] == 300
    assert not ransac(problem.X, problem.y, 0.1, max_trials=300, strict=False).converged


def test_a_sample_alone_is_no_consensus():
    x, y = np.random.default_rng(0).random((2, 12))
    with pytest.raises(ConvergenceError, match="no consensus"):
        ransac(x, y, 1e-9)


def test_history_is_in_the_callers_units_and_rows():
    problem = hyperplane("vertical", 0.3, rows=60, mixed_units=True)
    y = np.ma.masked_array(problem.y, np.arange(60) < 10)
    fit = ransac(problem.X, y, problem.epsilon, trials=40, refit=False)
    for trial in fit.history:
        r = (problem.X @ trial["params"][:-1] + trial["params"][-1] - problem.y) / problem.epsilon
        assert trial["sample"].min() >= 10 and np.abs(r[trial["sample"]]).max() < 1e-6
        assert trial["consensus"] == np.sum(np.abs(r[10:]) <= 1)
    assert fit.params == pytest.approx(fit.history.params[fit.history.best][-1])
    assert not fit.inliers[:10].any()


@every_score
@pytest.mark.parametrize("x_unit, y_unit", [(1e-150, 1e150), (1e150, 1e-150), (1e-9, 1.0)])
def test_units_and_origin_do_not_matter(score, x_unit, y_unit):
    problem = hyperplane("overlapping", 0.4, rows=300)
    plain = ransac(problem.X, problem.y, 0.1, score=score)
    X, y = (problem.X + 1e6) * x_unit, (problem.y - 1e5) * y_unit
    changed = ransac(X, y, 0.1 * y_unit, score=score)
    assert np.array_equal(changed.inliers, plain.inliers)
    assert changed.params[:-1] * x_unit / y_unit == pytest.approx(plain.params[:-1])
    assert changed.cost == pytest.approx(plain.cost)


@every_score
@pytest.mark.parametrize("sentinel", [1e15, -1e300])
def test_wild_values_cost_no_digits(score, sentinel):
    problem = hyperplane("vertical", 0.2, epsilon=0)
    X, y, spoilt = problem.X.copy(), problem.y.copy(), np.flatnonzero(~problem.inliers)
    X[spoilt[:30]], X[spoilt[30:60], 1], y[spoilt[60:90]] = sentinel, sentinel, sentinel
    assert ransac(X, y, 1e-6, score=score).params == pytest.approx(problem.params, rel=1e-12)


@every_score
def test_a_flat_majority(score):
    y = np.full(17, -3.0)
    y[[1, 6, 7, 15]] = 4, 11, -20, 0
    for seed in range(30):
        fit = ransac(np.arange(17), y, 0.2, score=score, seed=seed)
        assert fit.params == pytest.approx([0, -3], abs=1e-12)


@pytest.mark.parametrize("score", ["ransac", "msac", "mlesac"])
def test_nearly_every_sample_is_degenerate(score):
    x = np.append(np.full(2000, 4.0), np.arange(10.0, 20.0))
    y = 0.5 * x + 1 + np.random.default_rng(0).normal(0, 0.001, len(x))
    y[-4:] += 3, -8, 5, 20
    for seed in range(10):
        fit = ransac(x, y, 0.1, score=score, seed=seed)
        assert fit.params == pytest.approx(least_squares(x[:-4], y[:-4]))


def test_rare_categories_with_more_than_their_share_of_outliers():
    rng = np.random.default_rng(0)
    X = np.vstack([np.zeros((1500, 8)), np.repeat(np.eye(8), 5, axis=0)])
    y = X @ np.arange(8.0) + 2
    y[1500::5] += rng.uniform(1, 9, 8)
    y[1501::5] -= rng.uniform(1, 9, 8)
    for seed in range(5):
        assert ransac(X, y, 0.01, seed=seed).params == pytest.approx([*range(8), 2], abs=1e-9)


def test_of_two_equal_consensuses_the_tighter_wins():
    x = np.tile(np.arange(10.0), 2)
    y = np.append(x[:10], 50 - x[:10] + 0.1 * np.cos(3 * x[:10]))
    for seed in range(20):
        assert ransac(x, y, 0.5, seed=seed).params == pytest.approx([1, 0], abs=1e-12)


def test_without_an_intercept_and_with_rows_of_zeros():
    x = np.array([0, 0, 0, 0, 1, 2, 3, 4, 5.0])
    fit = ransac(x, [0, 0, 0, 7, 2, 4, -9, 8, 10], 0.1, intercept=False)
    assert fit.params == pytest.approx([2])


def test_as_many_rows_as_parameters():
    assert ransac([1, 3], [5, 9], 0.1).params == pytest.approx([2, 3])


@pytest.mark.parametrize("offset", [0.0, 1.7e9])
def test_collinear_columns_are_refused_by_name(offset):
    seconds = offset + np.random.default_rng(0).uniform(0, 100, 50)
    with pytest.raises(ValueError, match="rank.*'x0'.*'x1'"):
        ransac(np.column_stack([seconds, seconds / 60]), seconds - offset, 0.1)


@pytest.mark.parametrize(
    "bad",
    [
        {"epsilon": 0},
        {"epsilon": None},
        {"score": "best"},
        {"trials": 0},
        {"confidence": 99},
        {"max_trials": 1.5},
        {"seed": -1},
    ],
)
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        ransac([1, 2, 3], [1, 2, 3], **{"epsilon": 0.1, **bad})


def test_too_many_parameters_are_refused():
    with pytest.raises(ValueError, match="limit here is 1,000"):
        ransac(np.eye(1000, 1000).repeat(2, axis=0), np.zeros(2000), 0.1)


def test_a_seed_gives_the_same_trials_from_any_thread():
    problem = hyperplane()

    def samples(seed):
        return ransac(problem.X, problem.y, 0.1, seed=seed).history.sample

    with ThreadPoolExecutor(4) as pool:
        first, second, third, other = pool.map(samples, [5, 5, 5, 6])
    assert np.array_equal(first, second) and np.array_equal(first, third)
    assert not np.array_equal(first[:10], other[:10])


@needs_reference_data
def test_reported_cases_pass_for_every_seed():
    reported = [case for case in cases() if case["task"] == "ransac"]
    assert reported
    for case in reported:
        expect = case["expect"]
        for seed in range(100):
            found = ransac(**case["inputs"], seed=seed).params
            np.testing.assert_allclose(found, expect["params"], expect["rtol"], expect["atol"])
