"""Parameters by name, fixed ones, and fitting a problem again."""

import pickle
from functools import partial

import numpy as np
import pytest
from scipy import optimize

import lsqlearn as lsq
from tests.nonlinear.models import as_written, decay, decay_data, peak, untraceable

X, Y = decay_data()
WITHOUT_K, COV = optimize.curve_fit(lambda x, a, c: decay(x, a, 1.3, c), X, Y, [1, 1])


@pytest.mark.parametrize("p0", [[1, 1, 1], {"a": 2}, None])
def test_a_fixed_parameter_is_a_constant(p0):
    fit = lsq.curve_fit(decay, X, Y, p0, fixed={"k": 1.3})
    np.testing.assert_allclose(fit.params, np.insert(WITHOUT_K, 1, 1.3), rtol=1e-7)
    np.testing.assert_allclose(fit.cov[::2, ::2], COV, rtol=1e-5)
    assert fit.stderr[1] == 0 and fit.derivatives == "traced"
    np.testing.assert_array_equal(fit.history.params[:, 1], 1.3)


def test_fixed_parameters_with_a_jacobian_and_in_residuals():
    def jac(x, a, k, c):
        return np.c_[np.exp(-k * x), -a * x * np.exp(-k * x), np.ones(len(x))]

    by_jac = lsq.curve_fit(decay, X, Y, [1, 1, 1], jac=jac, fixed={"k": 1.3})
    direct = lsq.least_squares(lambda p: decay(X, *p) - Y, [1, 1, 1], names="akc", fixed={"k": 1.3})
    assert direct.derivatives == "traced"
    for fit in (by_jac, direct):
        np.testing.assert_allclose(fit.params[::2], WITHOUT_K, rtol=1e-7)


@pytest.mark.parametrize("form", [as_written, untraceable])
def test_every_parameter_may_be_fixed(form):
    values = [3, 1.2, 0.5]
    fit = lsq.curve_fit(form(decay), X, Y, values, bounds=(values, values))
    assert fit.cost == pytest.approx(np.sum((decay(X, *values) - Y) ** 2) / 2)
    np.testing.assert_array_equal(fit.stderr, 0)
    fits = lsq.curve_fit_many(form(decay), X, [Y], values, bounds=(values, values))
    assert fits.cost[0] == pytest.approx(fit.cost)


def test_a_batch_with_a_fixed_parameter_stays_compiled(monkeypatch):
    monkeypatch.setattr("lsqlearn.nonlinear.many._fit_alone", None)
    fits = lsq.curve_fit_many(decay, X, [Y, 2 * Y], [1, 1, 1], fixed={"k": 1.3})
    np.testing.assert_allclose(fits.params[:, ::2], [WITHOUT_K, 2 * WITHOUT_K], rtol=1e-7)


def test_bounds_by_name():
    by_name = lsq.curve_fit(decay, X, Y, bounds={"k": (0, 1)})
    in_order = lsq.curve_fit(decay, X, Y, [1, 0.5, 0], bounds=([-9, 0, -9], [9, 1, 9]))
    np.testing.assert_allclose(by_name.params, in_order.params, rtol=1e-8)
    assert "projected gradient" in by_name.reason and "On a bound: k" in by_name.reason


@pytest.mark.parametrize("p0", [[1, 1], {"c": 1, "a": 1}, None])
def test_a_partial_function_keeps_its_names(p0):
    fit = lsq.curve_fit(partial(decay, k=1.3), X, Y, p0)
    assert fit.names == ("a", "c")
    np.testing.assert_allclose(fit.params, WITHOUT_K, rtol=1e-7)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(fit)).predict(X), fit.predict())


def test_arguments_with_defaults_are_fitted_unless_a_whole_p0_stops_short_of_them():
    def model(x, a, k=1.3, c=0.5, kind="decay", *, scale=1.0):
        return decay(x, a, k, c)

    for p0 in (None, {"k": 1}, {"c": 0}):
        assert lsq.curve_fit(model, X, Y, p0).names == ("a", "k", "c")
    for p0 in ([1, 1], {"k": 1, "a": 1}):
        assert lsq.curve_fit(model, X, Y, p0).names == ("a", "k")


def test_a_batch_can_be_pickled_and_still_fit_a_curve():
    fits = lsq.curve_fit_many(peak, X, [peak(X, 2, 3, 0.5, 1)], [1, 3, 1, 0], fixed={"base": 1})
    restored = pickle.loads(pickle.dumps(fits))
    np.testing.assert_array_equal(restored[0].params, fits.params[0])
    np.testing.assert_array_equal(restored.predict([1.0]), fits.predict([1.0]))


def test_a_fit_keeps_its_problem():
    fit, other = lsq.curve_fit(decay, X, Y), decay_data(1)[1]
    weights = np.r_[0, 1 + X[1:]]
    pairs = [
        (fit.problem.refit(y=other), lsq.curve_fit(decay, X, other)),
        (fit.problem.refit(fixed={"k": 1.3}), lsq.curve_fit(decay, X, Y, fixed={"k": 1.3})),
        (
            fit.problem.refit(weights=weights),
            lsq.curve_fit(decay, X[1:], Y[1:], sigma=weights[1:] ** -0.5),
        ),
    ]
    for again, afresh in pairs:
        np.testing.assert_allclose(again.params, afresh.params, rtol=1e-8)
        np.testing.assert_allclose(again.stderr, afresh.stderr, rtol=1e-7)


def test_the_hint_for_f_scale_gives_scipys_fit():
    y = Y + 2.0 * (np.arange(40) % 7 == 3)
    with pytest.raises(TypeError, match=r'scale=f_scale with loss=lsq.Loss\("huber", tuning=1\)'):
        lsq.curve_fit(decay, X, y, [1, 1, 0], loss="huber", f_scale=0.1)
    fit = lsq.curve_fit(decay, X, y, [1, 1, 0], loss=lsq.Loss("huber", tuning=1), scale=0.1)
    peer, _ = optimize.curve_fit(decay, X, y, [1, 1, 0], method="trf", loss="huber", f_scale=0.1)
    np.testing.assert_allclose(fit.params, peer, rtol=1e-5)


def test_a_vectorized_model_shows_its_parameters():
    x = np.arange(6.0)
    fit = lsq.curve_fit(np.vectorize(lambda x, slope, level: slope * x + level), x, 2 * x + 1)
    assert (fit["slope"], fit["level"]) == pytest.approx((2, 1))


@pytest.mark.parametrize(("keyword", "mend"), [("nan_policy", "masked_invalid"), ("a", "in p0")])
def test_another_librarys_keyword_is_pointed_to_its_twin(keyword, mend):
    with pytest.raises(TypeError, match=mend):
        lsq.curve_fit(lambda x, a: a * x, [1, 2, 3], [2, 4, 6], **{keyword: 1})
