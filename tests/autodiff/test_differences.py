import numpy as np
import pytest

from lsqlearn.autodiff.differences import Differences

X = np.linspace(-3, 3, 25)
BELL = np.exp(-(X**2))


def slope(function, at, lower=-np.inf, upper=np.inf):
    differences = Differences(lambda p: function(p[0]), np.array([lower]), np.array([upper]))
    J = np.empty((1, len(X)))
    with np.errstate(all="ignore"):
        error, _ = differences.jacobian(np.array([at]), J)
    return J[0], error


@pytest.mark.parametrize(
    ("function", "at", "exact", "accuracy"),
    [
        (lambda c: 5 + X + c, 1e-14, np.ones(25), 1e-8),
        (lambda a: a * BELL - 1e15, 0.0, BELL, 1e-8),
        (lambda t: np.exp(-((X + 2**31 - t) ** 2)), 2.0**31, 2 * X * BELL, 1e-7),
        (lambda t: np.exp(-((X - 1e20 * t) ** 2)), 0.0, 2e20 * X * BELL, 1e-8),
        (lambda t: np.exp(-((X - 1e-20 * t) ** 2)), 0.0, 2e-20 * X * BELL, 1e-8),
        (lambda t: 1 + 1e-6 * np.exp(-((X - t) ** 2)), 0.0, 2e-6 * X * BELL, 1e-5),
        (lambda w: np.sin(1e9 * w * X), 0.0, 1e9 * X, 1e-8),
        (lambda k: np.exp(k * X).astype(np.float32).astype(float), 0.5, X * np.exp(X / 2), 1e-3),
        (lambda k: np.round(np.exp(k * X), 4), 0.5, X * np.exp(X / 2), 1e-2),
    ],
)
def test_the_step_is_found_whatever_the_scale(function, at, exact, accuracy):
    found, reported = slope(function, at)
    error = np.linalg.norm(found - exact) / np.linalg.norm(exact)
    assert error < accuracy
    assert error < 30 * reported + 1e-12


@pytest.mark.parametrize("bounds", [(0.5, np.inf), (-np.inf, 0.5), (0.5 - 1e-7, 0.5 + 1e-6)])
def test_the_function_is_never_called_outside_the_bounds(bounds):
    def function(k):
        assert bounds[0] <= k <= bounds[1]
        return np.exp(k * X)

    np.testing.assert_allclose(slope(function, 0.5, *bounds)[0], X * np.exp(X / 2), 1e-7, 1e-9)


def test_one_side_is_used_where_the_other_is_nan():
    found, _ = slope(lambda k: np.exp(k * X) + 0 * np.sqrt(k), 0.0)
    np.testing.assert_allclose(found, X, atol=1e-7)


def test_an_ignored_parameter_has_a_slope_of_zero():
    assert not slope(lambda k: BELL, 2.0)[0].any()


def test_the_error_of_a_step_that_is_kept_grows_with_the_bend():
    differences = Differences(lambda p: np.exp(X / p[0]), np.array([-np.inf]), np.array([np.inf]))
    J = np.empty((1, len(X)))
    for at in (20.0, 5.0):
        error, _ = differences.jacobian(np.array([at]), J)
    exact = -X / 25 * np.exp(X / 5)
    assert differences.probes[0].at == 20  # so the step was kept
    assert np.linalg.norm(J[0] - exact) < 3 * error * np.linalg.norm(exact)
