import numpy as np
import pytest
from scipy import optimize

import lsqlearn as lsq
from lsqlearn.nonlinear.robust.reweighting import WeightedCurve
from tests.nonlinear.models import decay

LOSSES = ["huber", "cauchy", "tukey", "geman-mcclure"]


@pytest.fixture
def no_careful_end(monkeypatch):
    monkeypatch.delattr(WeightedCurve, "finish")


@pytest.mark.parametrize("loss", list(map(lsq.Loss, LOSSES)), ids=LOSSES)
def test_a_few_steps_reach_the_fixed_point_of_irls(loss, no_careful_end):
    x, steps = np.linspace(0, 4, 30), []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        y = decay(x, 3, 1.2, 0.5) + 0.05 * rng.standard_t(2, 30)
        fit = lsq.curve_fit(decay, x, y, [1, 1, 0], loss=loss)
        assert fit.scale == pytest.approx(np.median(np.abs(fit.residuals)) / 0.67448975, rel=1e-7)
        root_w = np.sqrt(loss.weight(fit.residuals, fit.scale))
        again = optimize.leastsq(lambda p, y=y, w=root_w: w * (decay(x, *p) - y), fit.params)[0]
        assert (np.abs(again - fit.params) < 1e-4 * fit.stderr).all()
        steps.append(len(fit.history) - 1)
    assert np.median(steps) <= 9


def test_the_cost_falls_at_every_step_when_the_scale_is_given():
    rng, x = np.random.default_rng(0), np.linspace(0, 4, 60)
    y = decay(x, 3, 1.2, 0.5) + 0.05 * rng.standard_cauchy(60)
    cost = lsq.curve_fit(decay, x, y, [1, 1, 0], loss="huber", scale=0.005).history.cost
    assert len(cost) > 3
    assert (np.diff(cost) <= 1e-12 * cost[0]).all()


def test_a_bound_holds_as_a_fixed_value_does(no_careful_end):
    rng, x = np.random.default_rng(0), np.linspace(0, 4, 60)
    data = decay, x, decay(x, 3, 1.2, 0.5) + 0.05 * rng.standard_t(2, 60), [1, 1, 0]
    bounded = lsq.curve_fit(*data, loss="huber", bounds={"k": (0, 1.1)})
    fixed = lsq.curve_fit(*data, loss="huber", fixed={"k": 1.1})
    np.testing.assert_allclose(bounded.params, fixed.params, rtol=1e-8)


def test_a_smooth_loss_of_ones_own_is_fitted_from_its_table(no_careful_end):
    rng, x = np.random.default_rng(1), np.linspace(0, 4, 80)
    data = decay, x, decay(x, 3, 1.2, 0.5) + 0.05 * rng.standard_t(1.5, 80), [1, 1, 0]
    own = lsq.curve_fit(*data, loss=lsq.Loss(lambda u: np.log1p(u * u) / 2, 2.385))
    built_in = lsq.curve_fit(*data, loss="cauchy")
    np.testing.assert_allclose(own.params, built_in.params, rtol=1e-7)
    np.testing.assert_allclose(own.stderr, built_in.stderr, rtol=1e-5)
    assert own.cost == pytest.approx(built_in.cost, rel=1e-7)


def test_a_loss_with_a_kink_is_finished_on_the_loss_itself():
    rng, x = np.random.default_rng(2), np.linspace(0, 4, 400)
    data = decay, x, decay(x, 3, 1.2, 0.5) + 0.05 * rng.standard_t(2, 400), [1, 1, 0]
    kinked = lsq.Loss(lambda u: np.where(abs(u) < 1, u * u / 2, abs(u) - 0.5), 1.345)
    own, built_in = (lsq.curve_fit(*data, loss=loss) for loss in (kinked, "huber"))
    np.testing.assert_allclose(own.params, built_in.params, rtol=1e-7)


@pytest.mark.parametrize("rows", [100, 5000])
def test_an_untraced_model_gets_the_fit_of_a_traced_one(rows, no_careful_end):
    rng, x = np.random.default_rng(3), np.linspace(0, 4, rows)
    data = x, decay(x, 3, 1.2, 0.5) + 0.05 * rng.standard_t(2, rows), [1, 1, 0]
    traced = lsq.curve_fit(decay, *data, loss="cauchy")
    called = lsq.curve_fit(lambda x, a, k, c: decay(x, a, float(k), c), *data, loss="cauchy")
    np.testing.assert_allclose(called.params, traced.params, rtol=1e-8)
    np.testing.assert_allclose(called.stderr, traced.stderr, rtol=1e-6)
