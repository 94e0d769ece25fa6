"""Orthogonal distance, against ODRPACK and against total least squares."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from odrpack import odr_fit

import lsqlearn as lsq
from lsqlearn import datasets


def line(x, slope, intercept):
    return slope * x + intercept


def decay(x, height, rate, floor):
    return height * np.exp(-rate * x) + floor


def peak(x, height, centre, width):
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2)


def surface(x, a, b, c):
    return a * np.exp(-b * x[0]) + c * x[1] ** 2


def measured(model, truth, x, seed=0):
    rng = np.random.default_rng(seed)
    sigma_x, sigma = rng.uniform(0.02, 0.1, x.shape), rng.uniform(0.03, 0.1, x.shape[-1])
    return rng.normal(x, sigma_x), rng.normal(model(x, *truth), sigma), sigma_x, sigma


def odrpack(model, x, y, p0, sigma_x, sigma):
    exact = sigma_x == 0
    return odr_fit(
        lambda x, p: model(x, *p), x, y, np.array(p0, float), fix_x=exact, weight_y=sigma**-2.0,
        weight_x=np.where(exact, 1, sigma_x) ** -2.0, diff_scheme="central", sstol=1e-15,
        partol=1e-15, maxit=500,
    )  # fmt: skip


def agrees(fit, peer):
    assert_allclose(fit.params, peer.beta, rtol=1e-6)
    assert_allclose(fit.stderr, peer.sd_beta, rtol=1e-5)
    assert_allclose(fit.chi2, peer.sum_square, rtol=1e-9)


@pytest.mark.parametrize("p0", [None, [1, 1]])
def test_pearson_and_yorks_line_has_its_published_slope_and_error(p0):
    t = datasets.pearson_york()
    noise = {"sigma": t.weight_y**-0.5, "sigma_x": t.weight_x**-0.5, "absolute_sigma": True}
    fit = lsq.curve_fit(line, t.x, t.y, p0, **noise)
    assert_allclose([*fit.params, *fit.stderr], [-0.48053, 5.47991, 0.05799, 0.29497], atol=5e-6)
    assert_allclose([fit.chi2 / fit.dof, fit.p_value], [1.483, 0.1573], atol=4e-4)


@pytest.mark.parametrize("traced", [True, False])
@pytest.mark.parametrize(("model", "truth"), [(decay, [5, 1.2, 1]), (peak, [3, 2, 0.6])])
def test_curves_agree_with_odrpack_also_where_some_x_are_exact(model, truth, traced):
    x, y, sigma_x, sigma = measured(model, truth, np.linspace(0, 4, 50))
    sigma_x[::5] = 0
    written = model if traced else lambda x, a, b, c: model(x, float(a), b, c)
    fit = lsq.curve_fit(written, x, y, sigma=sigma, sigma_x=sigma_x)
    agrees(fit, peer := odrpack(model, x, y, truth, sigma_x, sigma))
    assert (fit.derivatives == "traced") == traced
    assert_allclose(fit.problem.true_x(), peer.xplusd, atol=1e-6)
    assert_allclose(fit.residuals, model(x, *fit.params) - y)


def test_rows_are_taken_in_blocks_that_each_need_their_own_number_of_passes():
    truth = [3, 2, 0.6]
    x, y, sigma_x, sigma = measured(peak, truth, np.linspace(0, 4, 1300))
    sigma_x[:500] = 0
    fit = lsq.curve_fit(peak, x, y, [2, 1.8, 1], sigma=sigma, sigma_x=sigma_x)
    agrees(fit, peer := odrpack(peak, x, y, truth, sigma_x, sigma))
    assert_allclose(fit.problem.true_x(), peer.xplusd, atol=1e-5)


def test_a_foot_may_move_to_another_interval_of_a_table():
    knots = np.linspace(-1, 5, 4001)

    def tabled(x, height, floor):
        return height * np.interp(x, knots, np.exp(-knots)) + floor

    x, y, sigma_x, sigma = measured(tabled, [5, 1], np.linspace(0, 4, 30))
    noise = {"sigma": sigma, "sigma_x": sigma_x}
    fit = lsq.curve_fit(tabled, x, y, [4, 0], **noise)
    smooth = lsq.curve_fit(decay, x, y, [4, 1, 0], fixed={"rate": 1}, **noise)
    assert fit.derivatives == "traced"
    assert_allclose(fit.params, smooth.params[[0, 2]], rtol=1e-4)


def test_several_inputs_in_any_form():
    truth = [5, 1.2, 0.7]
    x, y, sx, sigma = measured(surface, truth, np.random.default_rng(1).uniform(0, 3, (2, 40)))
    peer, frame = odrpack(surface, x, y, truth, sx, sigma), pd.DataFrame({"u": x[0], "v": x[1]})
    named = {"v": sx[1], "u": sx[0]}
    for model, inputs, sigma_x in [
        (surface, x, sx),
        (surface, tuple(x), tuple(sx)),
        (lambda x, *p: surface(x.T, *p), x.T, sx.T),
        (lambda x, *p: surface((x["u"], x["v"]), *p), frame, named),
        (lambda x, *p: surface((x.u, x.v), *p), frame, pd.DataFrame(named)[["u", "v"]]),
    ]:
        agrees(lsq.curve_fit(model, inputs, y, truth, sigma=sigma, sigma_x=sigma_x), peer)
    sx[0], sx[1] = 0.05, 0
    peer = odrpack(surface, x, y, truth, sx, sigma)
    for sigma_x in ([0.05, 0], (sx[0], 0), np.array([0.05, 0])):
        agrees(lsq.curve_fit(surface, x, y, truth, sigma=sigma, sigma_x=sigma_x), peer)


@pytest.mark.parametrize("slope", [30, -1e3, 1e6])
@pytest.mark.parametrize("p0", [None, [1, 0]])
def test_a_nearly_vertical_line_is_the_line_of_x_on_y(slope, p0):
    for seed in range(8):
        rng, y = np.random.default_rng(seed), np.linspace(0, 10, 20)
        sigma_x = 10 ** rng.uniform(-2, -0.5, 20)
        x, y = rng.normal(3 + y / slope, sigma_x), rng.normal(y, 0.1)
        fit = lsq.curve_fit(line, x, y, p0, sigma=0.1, sigma_x=sigma_x)
        turned = lsq.curve_fit(line, y, x, sigma=sigma_x, sigma_x=0.1)
        assert abs(1 / fit["slope"] - turned["slope"]) < 1e-5 * turned.stderr[0]
        assert fit.chi2 == pytest.approx(turned.chi2, rel=1e-9)


def test_a_point_beside_a_cliff_is_measured_to_the_cliff():
    def cliff(x, height, centre, width):
        return height / (1 + np.exp((centre - x) / width))

    x = np.linspace(0, 10, 101)
    y = np.random.default_rng(0).normal(cliff(x, 5, 5, 0.1), 0.05)
    x[48] = 6.0  # its y is low on the cliff, but here the curve is flat and far above
    fit = lsq.curve_fit(cliff, x, y, sigma=0.05, sigma_x=0.4)
    assert abs(fit.problem.true_x()[48] - 4.8) < 0.3 and fit.chi2 < 150


def test_a_trial_foot_at_which_the_model_overflows_is_rejected():
    x = np.linspace(0, 10, 80)
    for rng in map(np.random.default_rng, range(10)):
        y = rng.normal(decay(x, 1e4, 2, 1), 0.1)
        fit = lsq.curve_fit(decay, rng.normal(x, 0.1), y, sigma=0.1, sigma_x=0.1)
        assert fit["rate"] == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-9, 0), (1e6, 1.8e12)])
def test_equal_errors_give_total_least_squares_in_any_units(unit, origin):
    x, y, _, _ = measured(line, [2, 1], np.linspace(0, 1, 30))
    normal = np.linalg.svd(np.c_[x - x.mean(), y - y.mean()])[2][1]
    fit = lsq.curve_fit(line, x * unit + origin, y, sigma=1, sigma_x=unit)
    assert fit["slope"] * unit == pytest.approx(-normal[0] / normal[1], rel=1e-6)


def test_masks_fixed_values_profiles_and_refits():
    x, y, sigma_x, sigma = measured(decay, [5, 1.2, 1], np.linspace(0, 4, 30))
    noise, kept = {"sigma": sigma, "sigma_x": sigma_x, "absolute_sigma": True}, x < 3.5
    fit = lsq.curve_fit(decay, x, y, **noise)
    for rate in fit.confidence_intervals(method="profile")[1]:
        held = lsq.curve_fit(decay, x, y, fixed={"rate": rate}, **noise)
        assert held.chi2 - fit.chi2 == pytest.approx(3.841459, rel=1e-5)
    fewer = odrpack(decay, x[kept], y[kept], fit.params, sigma_x[kept], sigma[kept])
    assert_allclose(fit.problem.refit(weights=kept).params, fewer.beta, rtol=1e-6)
    gaps = np.where(kept, sigma_x, np.nan)
    agrees(lsq.curve_fit(decay, x, np.ma.array(y, mask=~kept), sigma=sigma, sigma_x=gaps), fewer)


@pytest.mark.parametrize("absolute", [True, False])
def test_the_bootstrap_draws_x_as_well_as_y(absolute):
    x, y, sigma_x, sigma = measured(line, [10, 1], np.linspace(0, 4, 30))
    fit = lsq.curve_fit(line, x, y, sigma=sigma, sigma_x=2 * sigma_x, absolute_sigma=absolute)
    samples = fit.bootstrap(200)
    assert_allclose(samples.std(axis=0), fit.stderr, rtol=0.15)
    assert (np.abs(samples.mean(axis=0) - fit.params) < fit.stderr / 4).all()


def test_exact_x_is_plain_least_squares_and_exact_data_an_exact_fit():
    x, y, _, sigma = measured(decay, [5, 1.2, 1], np.linspace(0, 4, 30))
    plain = lsq.curve_fit(decay, x, y, sigma=sigma)
    assert_allclose(lsq.curve_fit(decay, x, y, sigma=sigma, sigma_x=0).cov, plain.cov)
    exact = lsq.curve_fit(decay, x, decay(x, 5, 1.2, 1), sigma=sigma, sigma_x=0.1)
    assert_allclose(exact.params, [5, 1.2, 1], rtol=1e-10)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (line, {"sigma_x": [0.1, -1, 0.1, 0.1]}, r"sigma_x\[1\] is -1"),
        (line, {"sigma_x": [0.1, 0.1]}, "sigma_x has shape"),
        (line, {"sigma_x": 0.1, "sigma": np.eye(4)}, "a matrix for sigma"),
        (line, {"sigma_x": 0.1, "loss": "huber"}, "sigma_x cannot be combined with loss"),
        (lambda x, a, b: a * (x - x.mean()) + b, {"sigma_x": 0.1}, "that row's x alone"),
    ],
)
def test_what_is_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        lsq.curve_fit(model, [0, 1, 2, 3], [1, 2, 2, 4], **options)
