import lmfit
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import lsqlearn as lsq

X = np.linspace(0, 4, 30)
SIGMA = 0.02 + 0.01 * X
Y = 3 * np.exp(-X) + 0.5 + SIGMA * np.random.default_rng(1).normal(size=30)


def decay(x, height, rate, floor):
    return height * np.exp(-rate * x) + floor


@pytest.mark.parametrize("form", ["plain", "weighted", "origin", "ones", "correlated", "sandwich"])
def test_a_linear_fit_matches_statsmodels(table, form):
    X, y, weights = table
    Z = X if form == "origin" else sm.add_constant(X, prepend=False)
    if form == "correlated":
        cov = 0.6 ** np.abs(np.subtract.outer(range(25), range(25))) * np.outer(weights, weights)
        fit, peer = lsq.ols(X, y, sigma=cov), sm.GLS(y, Z, cov).fit()
    elif form == "sandwich":
        fit = lsq.ols(X, y, weights=weights, cov="sandwich")
        peer = sm.WLS(y, Z, weights).fit(cov_type="HC3", use_t=True)
    elif form == "weighted":
        fit, peer = lsq.ols(X, y, sigma=weights**-0.5), sm.WLS(y, Z, weights).fit()
    else:
        fit = lsq.ols(X, y) if form == "plain" else lsq.ols(Z, y, intercept=False)
        peer = sm.OLS(y, Z).fit()
    ours = fit.dof, fit.chi2, fit.r2, fit.aic, fit.bic
    assert_allclose(ours, [peer.df_resid, peer.ssr, peer.rsquared, peer.aic, peer.bic], 1e-9)
    theirs = [peer.params, peer.bse, peer.tvalues, peer.pvalues, *peer.conf_int().to_numpy().T]
    assert_allclose(fit.to_frame().T, theirs, 1e-8)
    assert_allclose(fit.corr, peer.cov_params() / np.outer(peer.bse, peer.bse), 1e-8)
    assert_allclose(fit.residuals, -peer.resid, atol=1e-12)
    if form != "correlated":
        influence = sm.OLS(peer.model.wendog, peer.model.wexog).fit().get_influence()
        assert_allclose(fit.leverage, influence.hat_matrix_diag, 1e-9)
        assert_allclose(fit.cooks_distance, influence.cooks_distance[0], 1e-9)


def test_a_curve_matches_lmfit():
    fit = lsq.curve_fit(decay, X, Y, [1, 2, 0], sigma=SIGMA, absolute_sigma=True)
    start = {"height": 1, "rate": 2, "floor": 0}
    peer = lmfit.Model(decay).fit(Y, x=X, weights=1 / SIGMA, scale_covar=False, **start)
    assert_allclose([fit.dof, fit.chi2], [peer.nfree, peer.chisqr], 1e-7)
    assert_allclose(fit.corr[0, 1], peer.params["height"].correl["rate"], 1e-4)
    assert_allclose(fit.p_value, stats.chi2.sf(peer.chisqr, 27), 1e-6)
    assert_allclose(fit.aic, 6 - 2 * stats.norm.logpdf(Y, fit.predict(), SIGMA).sum())


def test_residuals_without_a_model_have_the_statistics_of_the_curve():
    curve = lsq.curve_fit(decay, X, Y, [1, 2, 0], sigma=SIGMA, absolute_sigma=True)
    bare = lsq.least_squares(lambda p: (decay(X, *p) - Y) / SIGMA, [1, 2, 0], absolute_sigma=True)
    for name in ("dof", "chi2", "p_value", "corr", "leverage", "cooks_distance"):
        assert_allclose(getattr(bare, name), getattr(curve, name), 1e-6)


def test_fixed_parameters_and_masked_rows_are_not_counted():
    y = np.ma.array(Y, mask=np.arange(30) == 4)
    fit = lsq.curve_fit(decay, X, y, [1, 2, 0], fixed={"floor": 0.5})
    same = lsq.curve_fit(lambda x, a, k: decay(x, a, k, 0.5), X[~y.mask], y.compressed(), [1, 2])
    assert (fit.dof, fit.dropped) == (27, [4])
    assert_allclose([fit.aic, fit.bic, fit.r2], [same.aic, same.bic, same.r2])
    assert_allclose(fit.leverage, np.insert(same.leverage, 4, 0))
    assert np.isnan(fit.to_frame().loc["floor", "p"])


@pytest.mark.parametrize(("unit", "origin"), [(1e-170, 0), (1e160, 0), (1, 1.8e9)])
def test_units_and_origins_change_no_statistic(unit, origin):
    x = np.arange(30.0)
    near, far = lsq.ols(x, Y), lsq.ols(x + origin, Y * unit)
    assert_allclose([far.r2, far.aic - 60 * np.log(unit)], [near.r2, near.aic])
    assert_allclose(far.cooks_distance, near.cooks_distance, 1e-6)


@pytest.mark.parametrize("unit", [1e-170, 1e-158, 1e160, 1e170])
def test_a_sigma_too_far_out_to_square_changes_no_statistic(unit, tmp_path):
    y = np.ma.masked_array(Y, np.arange(30) == 7)
    near, far = (lsq.curve_fit(decay, X, y * u, [u, 2, 0], sigma=SIGMA * u) for u in (1, unit))
    far.save(tmp_path / "fit.json")
    for fit in (far, lsq.load(tmp_path / "fit.json")):
        assert fit.dof == 26 and "rate" in str(fit)
        assert_allclose([fit.r2, fit.aic - 58 * np.log(unit)], [near.r2, near.aic])
    with pytest.raises(ValueError, match="other units"):
        lsq.ols(X, Y * unit, sigma=SIGMA * unit)


@pytest.mark.parametrize(
    ("fit", "name", "words"),
    [
        (lambda: lsq.ols(X, Y), "p_value", "absolute_sigma"),
        (lambda: lsq.ridge(X, Y, 1.0), "aic", "ridge"),
        (lambda: lsq.ridge(X, Y, 1.0), "dof", "no standard errors"),
        (lambda: lsq.irls(X, Y), "chi2", "robust"),
        (lambda: lsq.ols(X, 0 * Y + 0.1), "r2", "does not vary"),
        (lambda: lsq.least_squares(lambda p: p - Y, [0]), "r2", "no y"),
        (lambda: lsq.ols(X, Y, sigma=np.eye(30) + 0.1), "leverage", "correlated"),
    ],
)
def test_a_statistic_that_does_not_apply_says_why(fit, name, words):
    with pytest.raises(ValueError, match=words):
        getattr(fit(), name)


@pytest.mark.parametrize("cov", ["classical", "sandwich"])
def test_compare_matches_statsmodels(cov):
    powers = pd.DataFrame({"x": X, "x2": X**2, "x3": np.cos(9 * X)})
    smaller, larger = lsq.ols(X, Y), lsq.ols(powers, Y, cov=cov)
    kind = "HC3" if cov == "sandwich" else "nonrobust"
    peer = sm.OLS(Y, sm.add_constant(powers)).fit(cov_type=kind)
    result, test = lsq.compare(smaller, larger), peer.f_test("x2 = 0, x3 = 0")
    assert_allclose([result.statistic, result.p_value], [test.fvalue, test.pvalue], 1e-8)
    assert_allclose(result.delta_aic, peer.aic - sm.OLS(Y, sm.add_constant(X)).fit().aic)


def test_known_noise_is_compared_by_the_likelihood_ratio():
    noise = {"sigma": SIGMA, "absolute_sigma": True}
    smaller = lsq.curve_fit(decay, X, Y, [1, 2, 0], fixed={"floor": 0.48}, **noise)
    larger = lsq.curve_fit(decay, X, Y, [1, 2, 0], **noise)
    fall = np.sum((smaller.residuals**2 - larger.residuals**2) / SIGMA**2)
    assert_allclose(lsq.compare(smaller, larger).p_value, stats.chi2.sf(fall, 1))


def test_compare_refuses_what_cannot_be_compared():
    line, bend = lsq.ols(X, Y), np.c_[X, X**2]
    for other, words in [
        (lsq.ols(bend, np.log(Y)), "different y"),
        (lsq.ols(bend[1:], Y[1:]), "same rows"),
        (lsq.ols(bend, Y, sigma=SIGMA), "different noise"),
        (lsq.ols(X, Y, intercept=False), "Swap"),
    ]:
        with pytest.raises(ValueError, match=words):
            lsq.compare(line, other)
    rival = lsq.compare(line, lsq.ols(np.c_[np.exp(-X), X**2], Y))
    assert rival.delta_aic < 0
    with pytest.raises(ValueError, match="not a special case"):
        _ = rival.p_value


@pytest.mark.parametrize("cov", ["classical", "sandwich"])
def test_rows_dropped_by_hand_compare_with_rows_dropped_by_the_fit(table, cov):
    X, y, _ = table
    X.iloc[3, 1], kept = np.nan, np.arange(25) != 3
    smaller = lsq.ols(X.dose[kept], y[kept])
    larger = lsq.ols(X, y, missing="drop", cov=cov)
    assert_allclose(lsq.compare(smaller, larger).p_value, larger.to_frame().p.iloc[1])


def test_derived_says_what_it_cannot_take():
    fit = lsq.ols(pd.Series(list("abc") * 10, name="site"), Y)
    with pytest.raises(TypeError, match=r"as in site\['b'\]"):
        fit.derived(lambda site: np.exp(site))
    with pytest.raises(ValueError, match="Return its parts"):
        fit.derived(lambda intercept: 1j * intercept)


def test_fits_that_fix_a_parameter_at_different_values_are_not_nested():
    X = np.random.default_rng(0).normal(size=(30, 2))
    y = X @ [2.0, 1.0] + np.cos(np.arange(30))
    larger = lsq.ols(X, y, fixed={"x0": 2.0})
    assert lsq.compare(lsq.ols(X, y, fixed={"x0": 2.0, "x1": 0.5}), larger).test == "F"
    assert lsq.compare(lsq.ols(X, y, fixed={"x0": 1.9, "x1": 0.5}), larger).test is None


@pytest.mark.parametrize("cov", ["classical", "sandwich"])
@pytest.mark.parametrize("origin", [1e12, 1e13])
def test_nested_models_are_told_from_others_far_from_the_origin(origin, cov):
    rng = np.random.default_rng(0)
    far, y = rng.normal(size=(30, 4)) + [origin, 0, 0, 0], rng.normal(size=30)

    def change(X, columns):
        return lsq.compare(lsq.ols(X[:, columns], y, cov=cov), lsq.ols(X[:, :3], y, cov=cov))

    near = far - [origin, 0, 0, 0]
    assert_allclose(change(far, [0, 1]).p_value, change(near, [0, 1]).p_value, rtol=0.01)
    assert change(far, [0, 3]).test is None


def test_a_name_that_two_parameters_have_is_refused():
    fit = lsq.ols({"intercept": [1.0, 2, 4, 5]}, [1.0, 3, 2, 6])
    with pytest.raises(KeyError, match="Several parameters"):
        fit["intercept"]
    with pytest.raises(ValueError, match="repeat a name"):
        fit.derived(lambda intercept: intercept)


@pytest.mark.parametrize("cov", ["classical", "sandwich"])
@pytest.mark.parametrize("slope", [0.0, 0.3])
def test_nothing_improves_on_an_exact_fit(cov, slope):
    for power in range(2, 6):
        fits = (lsq.ols(A, 1 + slope * X, cov=cov) for A in (X, np.column_stack([X, X**power])))
        change = lsq.compare(*fits)
        assert (change.p_value, change.delta_aic) == (1, 2)


@pytest.mark.parametrize("origin", [1.7e9, 3e10, 1e12])
def test_a_row_of_leverage_one_is_noticed_far_from_the_origin(origin):
    far = np.column_stack([X + origin, X == 0])
    near = lsq.ols(far - [origin, 0], Y, cov="sandwich")
    assert_allclose(lsq.ols(far, Y, cov="sandwich").stderr[:2], near.stderr[:2], 1e-3)
