import numpy as np
import pytest
from scipy import optimize

import lsqlearn as lsq

T = np.arange(1, 21) / 5

# Classic test functions from Moré, Garbow and Hillstrom's collection, with their usual starts.
PROBLEMS = {
    "rosenbrock": (lambda p: [10 * (p[1] - p[0] ** 2), 1 - p[0]], [-1.2, 1]),
    "badly scaled": (lambda p: [p[0] - 1e6, p[1] - 2e-6, p[0] * p[1] - 2], [1, 1]),
    "singular at the minimum": (
        lambda p: [
            p[0] + 10 * p[1],
            5**0.5 * (p[2] - p[3]),
            (p[1] - 2 * p[2]) ** 2,
            10**0.5 * (p[0] - p[3]) ** 2,
        ],
        [3, -1, 0, 1],
    ),
    "singular with a residual": (
        lambda p: [
            -13 + p[0] + ((5 - p[1]) * p[1] - 2) * p[1],
            -29 + p[0] + ((p[1] + 1) * p[1] - 14) * p[1],
        ],
        [0.5, -2],
    ),
    "large residuals": (
        lambda p: (p[0] + T * p[1] - np.exp(T)) ** 2 + (p[2] + p[3] * np.sin(T) - np.cos(T)) ** 2,
        [25, 5, -5, -1],
    ),
    "forty parameters": (
        lambda p: np.concatenate([10 * (p[1::2] - p[::2] ** 2), 1 - p[::2]]),
        [-1.2, 1] * 20,
    ),
}


@pytest.mark.parametrize("traced", [True, False])
@pytest.mark.parametrize("method", ["lm", "dogleg"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_the_cost_is_as_low_as_scipy_gets_it(name, method, traced):
    residuals, start = PROBLEMS[name]
    function = residuals if traced else lambda p: residuals(np.array(p, dtype=float))
    fit = lsq.least_squares(function, start, method=method)
    peer = optimize.least_squares(residuals, start, ftol=1e-15, xtol=1e-15, gtol=1e-15)
    assert (fit.derivatives == "traced") == traced
    assert fit.cost <= peer.cost * (1 + 1e-9) + 1e-20


def test_a_linear_problem_matches_ols_with_its_standard_errors():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 3)), rng.normal(size=30)
    fit = lsq.least_squares(lambda p: X @ p - y, np.zeros(3), names="uvw")
    expected = lsq.ols(X, y, intercept=False)
    np.testing.assert_allclose(fit.params, expected.params, rtol=1e-10)
    np.testing.assert_allclose(fit.cov, expected.cov, rtol=1e-10)
    assert fit["v"] == fit.params[1]


@pytest.mark.parametrize("seed", range(20))
def test_bounded_linear_problems_match_the_exact_solver(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(20, 8)) + 2 * rng.normal(size=(20, 1)), 3 * rng.normal(size=20)
    fit = lsq.least_squares(lambda p: X @ p - y, np.zeros(8), bounds=optimize.Bounds(0, 0.6))
    expected = optimize.lsq_linear(X, y, (0, 0.6), method="bvls", tol=1e-14).x
    np.testing.assert_allclose(fit.params, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("residuals", "message"),
    [
        (lambda p: p[:1], "Too few rows"),
        (lambda p: [], "empty"),
        (lambda p: p * np.nan, "p0.*NaN"),
        (lambda p: np.ones(3 if p[0] == 1 else 4), r"shape \(4,\)"),
    ],
)
def test_bad_residuals_are_named(residuals, message):
    with pytest.raises(ValueError, match=message):
        lsq.least_squares(residuals, [1, 2])


def test_a_cost_without_a_minimum_is_not_reported_as_converged():
    with pytest.raises(lsq.ConvergenceError):
        lsq.least_squares(lambda p: 1 / np.log(p), [3.0], max_iterations=50)


def test_the_keys_of_p0_name_the_parameters():
    t = np.arange(5.0)
    fit = lsq.least_squares(lambda p: p[0] * t + p[1] - (2 * t + 1), {"slope": 1, "level": 0})
    assert (fit["slope"], fit["level"]) == pytest.approx((2, 1))
    with pytest.raises(ValueError, match="as an array, in the order of p0"):
        lsq.least_squares(lambda p: p["slope"] * t, {"slope": 1})


def test_a_sum_of_squares_is_not_taken_for_residuals():
    with pytest.raises(ValueError, match="not the sum of their squares"):
        lsq.least_squares(lambda p: np.sum((p - 1) ** 2), [0.0, 0.0])
