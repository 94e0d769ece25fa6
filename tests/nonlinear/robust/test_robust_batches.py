import numpy as np
import pytest

import lsqlearn as lsq
from lsqlearn.nonlinear import many
from tests.nonlinear.models import decay

X, START = np.linspace(0, 4, 50), [1.0, 1.0, 1.0]
LOSSES = ["huber", "cauchy", "tukey", "geman-mcclure"]


def spoiled(count):
    rng = np.random.default_rng(0)
    Y = decay(X, 2.5, 1.3, 0.5) + rng.normal(0, 0.05, (count, len(X)))
    return Y + (rng.random(Y.shape) < 0.1) * rng.normal(0, 2, Y.shape)


@pytest.fixture
def alone(monkeypatch):
    """The numbers of the curves that were fitted one by one."""
    numbers, fit_alone = [], many._fit_alone
    monkeypatch.setattr(many, "_fit_alone", lambda *a: (numbers.append(a[1]), fit_alone(*a)))
    return numbers


def assert_as_alone(Y, **options):
    fits = lsq.curve_fit_many(decay, X, Y, START, **options)
    for k, y in enumerate(Y):
        one = lsq.curve_fit(decay, X, y, START, **options)
        for field in ("params", "stderr", "cov", "residuals", "cost"):
            np.testing.assert_allclose(getattr(fits, field)[k], getattr(one, field), 1e-7, 1e-10)
        assert fits.reason[k] == one.reason


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scale": 0.05},
        {"sigma": 8 + X},
        {"sigma": 0.05, "absolute_sigma": True},
        {"bounds": (0, [9, 1.3, 9])},
        {"fixed": {"c": 0.5}},
    ],
    ids=lambda options: "+".join(options),
)
def test_each_curve_gets_what_curve_fit_gives_without_being_fitted_alone(loss, options, alone):
    assert_as_alone(spoiled(12), loss=loss, **options)
    assert len(alone) <= (0 if loss == "huber" else 3)


@pytest.mark.parametrize("loss", ["huber", "tukey"])
def test_masked_points_count_for_nothing(loss, alone):
    Y = spoiled(12)
    assert_as_alone(np.ma.array(Y, mask=np.random.default_rng(1).random(Y.shape) < 0.15), loss=loss)
    assert len(alone) <= 3


@pytest.mark.parametrize("loss", ["huber", "tukey"])
def test_ties_and_exact_curves_are_fitted_alone(loss, alone):
    Y, exact = spoiled(5), decay(X, 2.5, 1.3, 0.5) + 3 * (np.arange(50) % 9 == 4)
    Y[1], Y[2], Y[3] = np.maximum(Y[1], 0.7), exact, exact.astype(np.float32)
    assert_as_alone(Y, loss=loss)
    assert {1, 2, 3} <= set(alone)


def test_a_bad_curve_spoils_no_other():
    Y = spoiled(5)
    clean = lsq.curve_fit_many(decay, X, Y, START, loss="tukey")
    Y[1, 20], Y[3, 20] = np.nan, np.inf
    fits = lsq.curve_fit_many(decay, X, Y, START, loss="tukey")
    assert list(fits.status[[1, 3]]) == ["invalid", "invalid"]
    np.testing.assert_array_equal(fits.params[::2], clean.params[::2])
