import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, stats

import lsqlearn as lsq


def test_intervals_and_bands_match_statsmodels(table):
    X, y, weights = table
    fit = lsq.ols(X, y, weights=weights)
    peer = sm.WLS(y, sm.add_constant(X, prepend=False), weights).fit()
    np.testing.assert_allclose(fit.confidence_intervals(0.9), peer.conf_int(0.1))
    new = peer.get_prediction([[1, 2, 1], [5, 0, 1]], weights=np.array([1.0, 4.0]))
    at = [[1, 2], [5, 0]]
    np.testing.assert_allclose(np.transpose(fit.confidence_band(at)), new.conf_int())
    for noise in ({"weights": [1, 4]}, {"sigma": [1, 0.5]}):
        band = fit.prediction_band(at, **noise)
        np.testing.assert_allclose(np.transpose(band), new.conf_int(obs=True))
    with pytest.raises(ValueError, match="weights or sigma"):
        fit.prediction_band(at)


def test_a_band_keeps_its_digits_far_from_the_origin():
    x = np.arange(20.0)
    y = x + np.random.default_rng(0).normal(size=20)
    near, far = (lsq.ols(x + shift, y).confidence_band(x + shift) for shift in (0, 1.8e9))
    np.testing.assert_allclose(far.upper - far.lower, near.upper - near.lower, rtol=1e-6)


def test_the_band_for_a_new_count_is_whole_and_covers():
    rng, x = np.random.default_rng(0), np.linspace(0, 10, 400)
    mean = 200 * np.exp(-0.7 * x)
    counts = rng.poisson(mean)
    fit = lsq.curve_fit(lambda x, a, k: a * np.exp(-k * x), x, counts, [99, 1], noise="poisson")
    lower, upper = band = fit.prediction_band(x)
    assert lower.min() == 0 and (np.round(band) == band).all()
    covered = stats.poisson.cdf(upper, mean) - stats.poisson.cdf(lower - 1, mean)
    assert covered.min() > 0.94 and covered[:50].max() < 0.97
    assert fit.prediction_band(0.0).upper == upper[0]


@pytest.mark.parametrize("form", ["coo_matrix", "bsr_array", "dia_array", "dok_array"])
def test_a_band_takes_every_sparse_format(form):
    rows = np.random.default_rng(0).normal(size=(12, 3))
    fit, new = lsq.ols(rows[:, 1:], rows[:, 0]), rows[:5, :2]
    assert_allclose(fit.prediction_band(getattr(sparse, form)(new)), fit.prediction_band(new))
