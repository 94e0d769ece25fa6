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
