import numpy as np
import pytest
from scipy import integrate, stats

from lsqlearn import Loss
from lsqlearn.core.losses import WEIGHTS, fill

R = np.linspace(-12, 12, 97)
FORMULAS = {
    "huber": lambda r, c: np.where(abs(r) <= c, r**2 / 2, c * abs(r) - c**2 / 2),
    "cauchy": lambda r, c: c**2 / 2 * np.log(1 + (r / c) ** 2),
    "tukey": lambda r, c: c**2 / 6 * (1 - np.maximum(1 - (r / c) ** 2, 0) ** 3),
    "geman-mcclure": lambda r, c: r**2 / (2 * (1 + (r / c) ** 2)),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_rho_is_the_formula_and_psi_its_derivative(name):
    loss, h = Loss(name), 1e-6
    np.testing.assert_allclose(loss.rho(R, 2.0), FORMULAS[name](R, 2 * loss.tuning), atol=1e-13)
    slope = (loss.rho(R + h, 2.0) - loss.rho(R - h, 2.0)) / (2 * h)
    np.testing.assert_allclose(loss.psi(R, 2.0), slope, atol=1e-7)


@pytest.mark.parametrize("name", FORMULAS)
def test_the_default_tuning_is_95_percent_efficient(name):
    loss, r = Loss(name), np.linspace(-9, 9, 100_001)
    density = stats.norm.pdf(r)
    slope = integrate.trapezoid(loss.psi_slope(r) * density, r)
    spread = integrate.trapezoid(loss.psi(r) ** 2 * density, r)
    assert slope**2 / spread == pytest.approx(0.95, abs=2e-4)


@pytest.mark.parametrize("name", FORMULAS)
def test_a_users_rho_gets_the_same_weights(name):
    own = Loss(lambda u: FORMULAS[name](u, 1.0), Loss(name).tuning)
    np.testing.assert_allclose(own.weight(R, 2.0), Loss(name).weight(R, 2.0), atol=1e-5)


@pytest.mark.parametrize(
    ("rho", "message"),
    [(lambda u: -(u**2), "falls"), (np.sum, "one finite value"), (float, "raised TypeError")],
)
def test_a_faulty_loss_is_named(rho, message):
    with pytest.raises(ValueError, match=message):
        Loss(rho).weight(R)


@pytest.mark.parametrize("name", FORMULAS)
def test_the_slope_is_that_of_psi(name):
    loss, h = Loss(name), 1e-6
    expected = (loss.psi(R + h) - loss.psi(R - h)) / (2 * h)
    np.testing.assert_allclose(loss.psi_slope(R), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("rho", "psi"),
    [
        (lambda u: np.log(np.cosh(u)), np.tanh),  # which overflows beyond 710
        (lambda u: np.hypot(1, u), lambda u: u / np.hypot(1, u)),
        (lambda u: np.logaddexp(u, -3 * u) + u, lambda u: 2 * np.tanh(2 * u)),
        (lambda u: np.log1p(u * u * (2 + np.tanh(u))), None),  # lopsided
    ],
)
def test_a_table_gives_the_pull_of_a_users_loss_near_and_far(rho, psi):
    loss, sizes = Loss(rho), np.geomspace(0.01, 1e12, 300)
    r, w = np.concatenate([sizes, -sizes]), np.empty(600)
    fill(WEIGHTS, loss.code, loss.table, 2 * r, 2.0, w)
    assert (np.abs(w * r - (psi or loss.psi)(r)) < np.where(np.abs(r) < 500, 1e-5, 2e-3)).all()
