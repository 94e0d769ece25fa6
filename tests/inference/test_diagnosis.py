import numpy as np
import pytest

import lsqlearn as lsq

X = np.linspace(1, 5, 80)
NOISE = np.random.default_rng(3).normal(size=80)


@pytest.mark.parametrize(
    ("symptom", "y"),
    [
        ("curvature", 5 * X + X**2 + NOISE),
        ("heteroscedasticity", 20 * X + X**2 * NOISE),
        ("autocorrelation", 5 * X + np.convolve(NOISE, np.ones(4), "same")),
        ("largest |t|", 5 * X + NOISE + 9 * (np.arange(80) == 40)),
    ],
)
def test_each_fault_shows_its_symptom(symptom, y):
    assert symptom in lsq.ols(X, y).diagnose().unusual


def test_only_the_rows_and_parameters_that_were_fitted_count():
    y = 5 * X + NOISE
    plain = lsq.ols(X[1:], y[1:], intercept=False).diagnose()
    y[0] = np.nan
    same = lsq.ols(X, y, missing="drop", fixed={"intercept": 0}).diagnose()
    np.testing.assert_allclose(same.values, plain.values)
    np.testing.assert_allclose(same.ranges, plain.ranges)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_diagnosis_does_not_depend_on_the_unit_of_y(unit):
    x = np.arange(20.0)
    plain, scaled = (lsq.ols(x, size * (x + np.cos(x))).diagnose() for size in (1, unit))
    assert np.allclose(np.c_[scaled], np.c_[plain])
