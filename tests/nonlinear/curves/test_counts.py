"""Poisson fits, against statsmodels and against the likelihood written out."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

import lsqlearn as lsq
from lsqlearn.nonlinear.curves.counts import deviance_residual, log

X = np.linspace(0, 10, 60)


def growth(x, a, b):
    return np.exp(a + b * x)


def line(x, a, b):
    return a + b * x


def peak(x, height, centre, width, floor):
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2) + floor


def counts(model, *params, seed=0):
    return np.random.default_rng(seed).poisson(model(X, *params))


def deviance(mean, y):
    return 2 * np.sum(mean - y + special.xlogy(y, y) - special.xlogy(y, mean))


@pytest.mark.parametrize("model", [growth, lambda x, a, b: growth(x, float(a), float(b))])
@pytest.mark.parametrize(
    ("truth", "p0"), [((3, -0.6), None), ((14, 0.2), [1, 1]), ((-1, 0), [0, 0])]
)
def test_a_log_linear_mean_is_the_generalised_linear_model(model, truth, p0):
    y = counts(growth, *truth)
    fit = lsq.curve_fit(model, X, y, p0, noise="poisson")
    peer = sm.GLM(y, sm.add_constant(X), family=sm.families.Poisson()).fit(tol=1e-13)
    assert_allclose(fit.params, peer.params, rtol=1e-6)
    assert_allclose(fit.cov, peer.cov_params(), rtol=1e-6)
    assert_allclose([fit.chi2, fit.aic, fit.dof], [peer.deviance, peer.aic, 58], rtol=1e-6)
    assert_allclose(fit.predict(), peer.mu, rtol=1e-6)
    assert_allclose(fit.leverage, peer.get_influence().hat_matrix_diag, rtol=1e-5)


@pytest.mark.parametrize("p0", [None, [1, 4, 2, -3], [5, 5, 1, 0]])
@pytest.mark.parametrize("seed", range(3))
def test_a_faint_peak_among_empty_bins_keeps_the_total(p0, seed):
    y = counts(peak, 6, 5, 0.7, 0.3, seed=seed)
    fit = lsq.curve_fit(peak, X, y, p0, noise="poisson")
    best = optimize.minimize(
        lambda p: deviance(peak(X, *p), y), [6, 5, 0.7, 0.3], bounds=[(0.01, 20)] * 4, tol=1e-13
    )
    assert_allclose(fit.params, best.x, rtol=1e-4)
    assert_allclose([fit.chi2, fit.predict().sum()], [best.fun, y.sum()], rtol=1e-6)


@pytest.mark.parametrize("bounds", [None, {"floor": (0, np.inf)}])
def test_a_background_of_nothing_is_found_but_not_claimed_to_be_exact(bounds):
    y = counts(peak, 30, 5, 0.4, 0)
    fit = lsq.curve_fit(peak, X, y, noise="poisson", bounds=bounds)
    without = lsq.curve_fit(peak, X, y, noise="poisson", fixed={"floor": 0})
    assert_allclose(fit.params, without.params, atol=1e-5)
    assert "reaches zero" in fit.reason and 0.005 < fit.stderr[3] < 0.1
    assert "reaches zero" not in without.reason


def test_the_logarithm_is_right_to_the_last_bits():
    x = np.r_[np.geomspace(1e-306, 1e308, 500), np.linspace(0.5, 2, 500), 1 + 1e-9]
    assert_allclose([log(each) for each in x], np.log(x), rtol=5e-16)
    assert log(0.0) == -np.inf


@pytest.mark.parametrize("ratio", [1e-200, 0.3, 1 - 2e-5, 1 - 3e-6, 1 + 1e-12, 1 + 9e-6, 7, 1e200])
def test_a_residual_and_its_slope_are_right_however_near_the_mean_is(ratio):
    mean, y = 4 * ratio, 4.0
    with localcontext(prec=60):
        t = Decimal(mean) / 4
        r = (8 * (t - 1 - t.ln())).sqrt().copy_sign(t - 1)
        expected = float(r), float((1 - 1 / t) / r)
    found = deviance_residual(mean, y)
    assert_allclose(found[0], expected[0], rtol=1e-14, atol=2e-15)
    assert_allclose(found[1], expected[1], rtol=1e-10)


@pytest.mark.parametrize("method", ["lm", "dogleg", "newton"])
def test_every_method_fits_thousands_of_bins(method):
    x = np.linspace(0, 10, 1500)
    y = np.random.default_rng(0).poisson(growth(x, 2, -0.5))
    fit = lsq.curve_fit(growth, x, y, [1.8, -0.4], noise="poisson", method=method)
    peer = sm.GLM(y, sm.add_constant(x), family=sm.families.Poisson()).fit(tol=1e-13)
    assert_allclose([*fit.params, *fit.stderr], [*peer.params, *peer.bse], rtol=1e-6)
    assert method != "newton" or len(fit.history.cost) <= 7  # its curvature is the true one


def test_counts_of_a_differential_equation():
    def solved(x, a, b):
        return integrate.odeint(lambda n, t: b * n, [np.exp(a)], x)[:, 0]

    y = counts(growth, 4, -0.4)
    fit, exact = (lsq.curve_fit(f, X, y, [3, -0.3], noise="poisson") for f in (solved, growth))
    assert (np.abs(fit.params - exact.params) < 1e-3 * exact.stderr).all()
    assert_allclose(fit.stderr, exact.stderr, rtol=1e-4)


def test_a_p0_that_leads_nowhere_is_not_the_end():
    y = counts(peak, 40, 7.5, 0.3, 2)
    good = lsq.curve_fit(peak, X, y, [40, 7.5, 0.3, 2], noise="poisson")
    assert "began" not in good.reason
    for p0 in ([1, 1, 1, 1], [-5, 3, 0.5, 1], [10, 30, 0.1, 0]):
        assert_allclose(lsq.curve_fit(peak, X, y, p0, noise="poisson").params, good.params, 1e-6)


def test_a_minimum_does_not_give_way_to_a_runaway_that_gains_only_what_chance_would():
    def two(x, a, k, b, rate):
        return a * np.exp(-k * x) + b * np.exp(-rate * x)

    x, y = np.linspace(0.1, 10, 8), [2, 2, 0, 0, 0, 0, 0, 0]
    assert lsq.curve_fit(two, x, y, [0.94, 2.36, 0.86, 0.26], noise="poisson").chi2 < 2.1


@pytest.mark.parametrize("model", [growth, peak])
def test_no_counts_at_all_are_fitted_by_nothing(model):
    fit = lsq.curve_fit(model, X[:8], np.zeros(8), noise="poisson")
    assert fit.predict().sum() < 1e-9 and np.isinf(fit.stderr).any()


def test_a_mean_is_never_negative():
    y = counts(lambda x: np.maximum(12 - 2 * x, 0))
    fit = lsq.curve_fit(line, X, y, noise="poisson")
    assert_allclose(fit.params, np.array([10, -1]) * y.sum() / (10 - X).sum(), rtol=1e-6)


def test_a_stray_count_far_out_in_a_tail_has_its_full_weight():
    x = np.arange(-60.0, 61)
    y = np.random.default_rng(0).poisson(peak(x, 500, 0, 2, 0)) + (x == 40)
    fit = lsq.curve_fit(peak, x, y, noise="poisson", fixed={"floor": 0})
    centre = np.average(x, weights=y)
    assert_allclose(
        fit.params[1:3], [centre, np.average((x - centre) ** 2, weights=y) ** 0.5], 1e-6
    )


def test_profiles_resamples_and_refits():
    y = counts(lambda x: 0.2 + 0 * x)
    fit = lsq.curve_fit(lambda x, rate: rate, X, y, noise="poisson")
    for end in fit.confidence_intervals(method="profile")[0]:
        assert deviance(np.full(60, end), y) - fit.chi2 == pytest.approx(3.841459, rel=1e-5)
    assert fit.bootstrap(100).std() == pytest.approx(fit.stderr[0], rel=0.25)
    assert fit.problem.refit(y=y + 1)["rate"] == pytest.approx(y.mean() + 1)
    assert fit.problem.refit(weights=X < 5)["rate"] == pytest.approx(y[:30].mean())
    with pytest.raises(ValueError, match="follow from its noise"):
        fit.problem.refit(weights=X)


@pytest.mark.parametrize("mean", [1.3, 300])
def test_the_p_value_of_a_true_model_is_uniform_even_at_low_counts(mean):
    x, rng = np.linspace(0, 1, 1000), np.random.default_rng(0)
    fits = (
        lsq.curve_fit(line, x, y, [mean, 0], noise="poisson", retry=False)
        for y in rng.poisson(mean, (60, 1000))
    )
    assert stats.kstest([fit.p_value for fit in fits], "uniform").pvalue > 0.01


def test_masked_bins_are_left_out():
    y, hidden = counts(growth, 3, -0.3), np.arange(60) % 7 == 0
    masked = np.ma.array(np.where(hidden, -1, y), mask=hidden)
    fit = lsq.curve_fit(growth, X, masked, noise="poisson")
    kept = lsq.curve_fit(growth, X[~hidden], y[~hidden], noise="poisson")
    assert_allclose(
        [*fit.params, *fit.stderr, fit.aic], [*kept.params, *kept.stderr, kept.aic], 1e-6
    )


def test_an_image_of_counts():
    grid = np.mgrid[-3:3:15j, -3:3:12j]

    def spot(xy, height, x0, floor):
        return height * np.exp(-((xy[0] - x0) ** 2) - xy[1] ** 2) + floor

    y = np.random.default_rng(0).poisson(spot(grid, 20, 0.5, 1))
    fit = lsq.curve_fit(spot, grid, y, noise="poisson")
    assert (np.abs(fit.params - [20, 0.5, 1]) < 3 * fit.stderr).all()


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1, 2, -1, 3], {}, r"y\[2\] is -1, but counts"),
        ([1, 2.5, 1, 3], {}, r"y\[1\] is 2.5, but counts"),
        ([1, 2, 1, 3], {"fixed": {"a": 0}}, r"y\[0\] is 1, but the model expects 0"),
        ([1, 2, 1, 3], {"sigma": 1}, "cannot be combined with sigma"),
        ([1, 2, 1, 3], {"loss": "huber"}, "cannot be combined with loss"),
        ([1, 2, 1, 3], {"sigma_x": 1}, "cannot be combined with sigma_x"),
    ],
)
def test_what_is_refused(y, options, message):
    with pytest.raises(ValueError, match=message):
        lsq.curve_fit(line, [0, 1, 2, 3], y, noise="poisson", **options)
