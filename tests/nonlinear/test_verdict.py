"""What is called converged must be an answer, by whatever route it was reached."""

import numpy as np
import pytest
from scipy import integrate, optimize

import lsqlearn as lsq
from lsqlearn.nonlinear.search.search import Search
from tests.nonlinear.models import as_written, decay, decay_data, peak, untraceable

both_ways = pytest.mark.parametrize("form", [as_written, untraceable])

# Each model, with typical parameters and the powers of x's and y's units that they have.
FAMILIES = [
    (decay, [3, 0.6, 1], [0, -1, 0], [1, 0, 1]),
    (peak, [3, 4, 1, 1], [0, 1, 1, 0], [1, 0, 0, 1]),
    (lambda x, a, b: a * x + b, [-0.5, 2], [-1, 0], [1, 1]),
    (lambda x, v, k: v * x / (k + x), [3, 2], [0, 1], [1, 0]),
    (lambda x, a, w, p: a * np.sin(w * x + p), [2, 1.5, 1], [0, -1, 0], [1, 0, 0]),
    (lambda x, a, m, w: a / (1 + np.exp((m - x) / w)), [3, 5, 1], [0, 1, 1], [1, 0, 0]),
    (lambda x, a, m, w: a / w / (1 + ((x - m) / w) ** 2), [3, 5, 1], [1, 1, 1], [1, 0, 0]),
    (
        lambda x, a, j, b, k: a * np.exp(-x / j) + b * np.exp(-x / k),
        *([2, 0.5, 1, 5], [0, 1, 0, 1], [1, 0, 1, 0]),
    ),
]


def random_problem(seed):
    """Curves of one family, some of them blank or flat, in random units, from a random start."""
    rng = np.random.default_rng(seed)
    model, typical, x_powers, y_powers = FAMILIES[seed % len(FAMILIES)]
    x_unit, y_unit = 10 ** rng.uniform(-9, 9, 2)
    typical = typical * x_unit ** np.array(x_powers) * y_unit ** np.array(y_powers)
    x = np.sort(rng.uniform(0.1, 10, rng.integers(12, 80))) * x_unit
    truths = typical * rng.uniform(0.7, 1.4, (5, len(typical)))
    Y = np.array([model(x, *truth) for truth in truths])
    Y[3], Y[4] = 0.0, y_unit
    Y[:4] += y_unit * 10 ** rng.uniform(-4, -0.5) * rng.normal(size=(4, len(x)))
    signs = rng.choice([1, 1, 1, -1], len(typical))
    start = typical * signs * 10 ** (rng.choice([0.1, 0.5, 2]) * rng.normal(size=len(typical)))
    return model, x, Y, start, {"retry": bool(rng.random() < 0.7)}


def assert_is_a_minimum(model, x, y, fit):
    r = model(x, *fit.params) - y
    slack = 1e-13 * np.linalg.norm(y)
    np.testing.assert_allclose(fit.residuals, r, rtol=0, atol=slack)
    assert (2 * fit.cost) ** 0.5 == pytest.approx(np.linalg.norm(r), rel=1e-7, abs=100 * slack)
    # Nearby is within a thousandth of each parameter.
    units, size = np.abs(fit.params), np.linalg.norm(r) + slack
    peer = optimize.least_squares(
        lambda u: (model(x, *(fit.params + units * u)) - y) / size, np.zeros(len(units)),
        bounds=(-1e-3, 1e-3), ftol=1e-12, xtol=1e-12, gtol=1e-12, max_nfev=20,
    )  # fmt: skip
    assert np.linalg.norm(peer.fun) * size >= np.linalg.norm(r) * (1 - 1e-6) - 100 * slack


@pytest.mark.parametrize("seed", range(64))
def test_a_converged_fit_is_a_minimum_and_a_batch_gives_the_same(seed):
    model, x, Y, start, options = random_problem(seed)
    with np.errstate(all="ignore"):
        if not np.isfinite(model(x, *start)).all():
            options = {}
        fits = lsq.curve_fit_many(model, x, Y, start, **options)
        for k, y in enumerate(Y):
            fit = lsq.curve_fit(model, x, y, start, strict=False, **options)
            assert (fits.converged[k], fits.reason[k]) == (fit.converged, fit.reason)
            if fit.converged:
                assert_is_a_minimum(model, x, y, fit)
                np.testing.assert_array_equal(fits.params[k], fit.params)
                np.testing.assert_allclose(fits.stderr[k], fit.stderr, rtol=1e-9)
                assert fits.cost[k] == pytest.approx(fit.cost, rel=1e-12)
    if options.get("retry", True):
        assert fits.converged[:3].sum() >= 2


def test_a_sign_that_matters_little_beside_the_data_is_not_turned_back():
    t = np.linspace(-1, 1, 41)
    y = 3e14 - 3 * t + 0.2 * np.random.default_rng(0).normal(size=41)
    fit = lsq.curve_fit(lambda t, level, drift: level + drift * t, t, y, [3e14, 1])
    assert fit["drift"] == pytest.approx(np.polyfit(t, y - 3e14, 1)[0], abs=fit.stderr[1] / 2)


@both_ways
def test_two_signs_that_cancel_are_turned_back_together(form):
    x = np.linspace(-3, 3, 31)
    model = form(lambda x, area, centre, width: peak(x, area / width, centre, width, 0))
    starts = np.random.default_rng(0).uniform([0.1, -2, 1], [9, 2, 9], (40, 3))
    fits = [lsq.curve_fit(model, x, model(x, 2, 0.5, 0.3), start) for start in starts]
    np.testing.assert_allclose([fit.params for fit in fits], [[2, 0.5, 0.3]] * 40, rtol=1e-8)


@both_ways
@pytest.mark.parametrize("seed", range(4))
def test_a_column_of_rounding_error_moves_nothing(seed, form):
    def ellipse(grid, height, long, short, angle):
        along = grid[0] * np.cos(angle) + grid[1] * np.sin(angle)
        across = grid[1] * np.cos(angle) - grid[0] * np.sin(angle)
        return height / (1 + (along / long) ** 2 + (across / short) ** 2)

    rng, grid = np.random.default_rng(seed), np.mgrid[-8:9, -8:9] + 0.1
    truth = [5, 4, 1.5, rng.uniform(0.2, 1.3)]
    y = ellipse(grid, *truth) + 0.05 * rng.normal(size=(17, 17))
    fit = lsq.curve_fit(form(ellipse), grid, y, [4, 3, 3, 0.1], retry=False)
    assert fit.cost == pytest.approx(lsq.curve_fit(ellipse, grid, y, truth).cost, rel=1e-9)
    assert abs(fit.params[3]) < 100 and (fit.stderr > 0).all() and (fit.stderr < 0.1).all()


def test_a_random_model_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="random"):
        lsq.curve_fit(
            lambda x, *p: decay(x, *p) + rng.normal(0, 0.01, 40), *decay_data(), [1, 3, 0]
        )


@pytest.mark.parametrize("roughness", [1e-3, 1e-5])
def test_a_rough_model_is_fitted_or_refused_but_never_exact(roughness):
    def model(x, *params):
        rng = np.random.default_rng(np.array(params, float).view(np.uint64))
        return decay(x, *params) * (1 + roughness * rng.normal(size=len(x)))

    x, y = decay_data()
    smooth = lsq.curve_fit(decay, x, y, [1, 3, 0])
    fit = lsq.curve_fit(model, x, y, [1, 3, 0], strict=False, retry=False)
    assert fit.converged or roughness > 1e-5
    if fit.converged:
        assert (np.abs(fit.params - smooth.params) < smooth.stderr).all()
        np.testing.assert_allclose(fit.stderr, smooth.stderr, rtol=0.3)


def test_an_integrator_that_gives_up_only_rejects_a_step():
    def growth(t, start, rate):  # it blows up at t = 1/(start · rate)
        solved = integrate.solve_ivp(lambda t, u: rate * u**2, (0, 1), [start], t_eval=t, rtol=1e-9)
        return solved.y[0]

    t = np.linspace(0, 1, 15)
    fit = lsq.curve_fit(growth, t, 1 / (1 - 0.9 * t), [1, 0.1])
    assert np.isnan(fit.history.trial_cost).any()
    np.testing.assert_allclose(fit.params, [1, 0.9], rtol=1e-4)


def onset(t, height, start, rate):
    return np.where(t > start, height * np.exp(-rate * (t - start)), 0.0)


@both_ways
@pytest.mark.parametrize("retry", [True, False])
def test_an_edge_is_placed_between_its_rows(retry, form):
    t = np.arange(60.0)
    y = onset(t, 4, 20.3, 0.1) + 0.05 * np.random.default_rng(0).normal(size=60)
    fit = lsq.curve_fit(form(onset), t, y, [3, 25, 0.2], retry=retry)
    assert fit.params[1] == pytest.approx(20.5, abs=0.01)
    assert fit.stderr[1] == pytest.approx(12**-0.5, rel=0.01)
    assert "Not determined" not in fit.reason


@pytest.mark.parametrize("noise", [0.05, 1.5])
def test_intervals_cover_at_an_edge(noise):
    rng, t, hits = np.random.default_rng(0), np.arange(60.0), np.zeros(3)
    for _ in range(100):
        truth = [4, rng.uniform(15, 25), 0.06]
        y = onset(t, *truth) + noise * rng.normal(size=60)
        lower, upper = lsq.curve_fit(onset, t, y, [3, 20, 0.1]).confidence_intervals().T
        hits += (lower < truth) & (truth < upper)
    assert hits.min() >= 87


@both_ways
@pytest.mark.parametrize("retry", [True, False])
@pytest.mark.parametrize(
    ("model", "start"),
    [
        (lambda x, v, k: v * x / (k + x), [1, 1]),
        (lambda x, a, tau: a * (1 - np.exp(-x / tau)), [100, 50]),
    ],
)
def test_a_model_that_fits_only_in_the_limit_has_not_converged(model, start, retry, form):
    x = np.linspace(0, 5, 20)
    bounds = (0, np.inf)  # the data curve upwards, and these models cannot
    with pytest.raises(lsq.ConvergenceError):
        lsq.curve_fit(form(model), x, x + 0.02 * x**2, start, bounds=bounds, retry=retry)


def test_a_flat_line_is_not_passed_off_as_a_fit():
    year = np.arange(1990.0, 2020)
    y = 1 / (1 + np.exp(2005 - year))
    with pytest.raises(lsq.ConvergenceError, match="does not respond"):
        lsq.curve_fit(lambda x, a, m: a / (1 + np.exp(m - x)), year, y, [1, 1], retry=False)


@pytest.mark.parametrize("retry", [True, False])
@pytest.mark.parametrize("factor", [1, 10, 100])
def test_jennrich_and_sampson_from_afar(factor, retry):
    i = np.arange(1.0, 11)
    fit = lsq.least_squares(
        lambda p: 2 + 2 * i - np.exp(i * p[0]) - np.exp(i * p[1]), [0.3 * factor, 0.4 * factor],
        strict=False, retry=retry,
    )  # fmt: skip
    assert fit.converged or not retry
    # The other local minimum, at 259.58, has one exponential switched off.
    assert not fit.converged or 2 * fit.cost < (124.37 if retry else 260)


def test_a_generous_limit_changes_nothing_and_a_short_one_is_obeyed():
    x = np.linspace(0, 5, 40)
    y = decay(x, 3, -0.6, 5)
    for limit in (100, 1000, 5000):
        fit = lsq.curve_fit(decay, x, y, [1, 1, 1], max_iterations=limit)
        np.testing.assert_allclose(fit.params, [3, -0.6, 5], rtol=1e-9)
    assert len(lsq.curve_fit(decay, x, y, [1, 1, 1], max_iterations=9, strict=False).history) == 10


def test_a_minimum_where_the_jacobian_vanishes_is_no_plateau():
    assert lsq.least_squares(lambda p: (p - 3) ** 2 + 2, [1]).params == pytest.approx(3, abs=1e-6)
    with pytest.raises(lsq.ConvergenceError):  # this is a maximum
        lsq.least_squares(lambda p: 2 - p**2, [0], retry=False)


def test_edges_that_make_up_for_each_other_have_joint_errors():
    def square(t, height, omega, phase):
        return height * np.sign(np.sin(omega * t + phase))

    rng, t, hits = np.random.default_rng(0), np.linspace(0, 10, 100), []
    for _ in range(25):
        truth = [3, rng.uniform(1, 3), 0.6]
        fit = lsq.curve_fit(square, t, square(t, *truth) + 0.1 * rng.normal(size=100), truth)
        hits.append(np.abs(fit.params - truth) < 2 * fit.stderr)
    assert np.mean(hits, axis=0).min() > 0.85


def test_a_model_that_rounds_its_values_is_not_called_undetermined():
    x, y = decay_data(rows=100)
    smooth = lsq.curve_fit(decay, x, y)
    fit = lsq.curve_fit(lambda x, *p: np.round(decay(x, *p), 2), x, y, [3, 1, 0.5])
    np.testing.assert_allclose(fit.stderr, smooth.stderr, rtol=0.7)


def test_a_polynomial_that_rounding_has_swamped_has_not_converged():
    year = np.linspace(2000, 2010, 60)
    y = 0.01 * (year - 2005) ** 3 + 0.1 * np.random.default_rng(0).normal(size=60)
    fit = lsq.curve_fit(lambda x, *p: np.polyval(p, x), year, y, np.ones(6), strict=False)
    least = np.polyfit(year - 2005, y, 5, full=True)[1][0] / 2
    assert fit.cost < 1.2 * least if fit.converged else "centre x" in fit.reason


def test_a_phase_that_a_bound_stops_just_short_goes_round_the_other_way():
    x = np.linspace(0, 10, 200)
    y = 2 * np.sin(3 * x + 6.1) + np.random.default_rng(0).normal(0, 0.1, 200)
    fit = lsq.curve_fit(
        lambda x, a, w, p: a * np.sin(w * x + p), x, y, [2, 3, 0.5], bounds={"p": (0, 2 * np.pi)}
    )
    assert fit["p"] == pytest.approx(6.1, abs=0.05)


def test_a_small_map_with_no_anchor_is_not_searched_for_another_start(monkeypatch):
    monkeypatch.setattr(Search, "run", lambda *_: pytest.fail("a search was made"))
    rng = np.random.default_rng(0)
    places, (a, b) = rng.uniform(0, 9, (12, 2)), np.triu_indices(12, 1)
    ranges = np.hypot(*(places[a] - places[b]).T) + rng.normal(0, 0.01, len(a))

    def residuals(p):
        return np.linalg.norm(p.reshape(-1, 2)[a] - p.reshape(-1, 2)[b], axis=1) - ranges

    fit = lsq.least_squares(residuals, places.ravel() + rng.normal(0, 0.1, 24))
    assert fit.dof == len(a) - 21 and "gauge" in fit.reason


@both_ways
@pytest.mark.parametrize("bounds", [None, (-9, 9)])
def test_data_of_zeros_leave_an_edge_undetermined(form, bounds):
    step = form(lambda t, height, onset: np.where(t > onset, height, 0.0))
    fit = lsq.curve_fit(step, np.arange(9.0), np.zeros(9), [0, 4.5], bounds=bounds)
    assert fit.params[0] == 0 and fit.stderr[1] == np.inf


@both_ways
@pytest.mark.parametrize("model", [decay, lambda t, a, w, phase: a * np.sin(w * t + phase)])
def test_a_dead_channel_gives_exact_zeros_and_a_report(form, model):
    fit = lsq.curve_fit(form(model), np.arange(9.0), np.zeros(9), [1, 1, 1])
    assert not fit.residuals.any() and not np.isnan(fit.stderr).any()
    assert "exact" in fit.summary()


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_an_edges_error_is_the_same_in_any_unit(unit):
    t = np.arange(40.0)
    y = (t > 17.2) + np.random.default_rng(0).normal(0, 0.3, 40)
    fits = [
        lsq.curve_fit(lambda t, a, at: np.where(t > at, a, 0.0), t * k, y * k, [k, 16.5 * k])
        for k in (1.0, unit)
    ]
    np.testing.assert_allclose(fits[1].stderr / unit, fits[0].stderr, rtol=1e-4)


def powells_singular_function(p):
    a, b, c, d = p
    return [a + 10 * b, 5**0.5 * (c - d), (b - 2 * c) ** 2, 10**0.5 * (a - d) ** 2]


@pytest.mark.parametrize("method", ["lm", "dogleg", "gauss-newton"])
@pytest.mark.parametrize("p0", [[3, -1, 0, 1], [30, -10, 0, 10], [1, 2, 3, 4]])
def test_a_singular_root_at_zero_is_reached_without_a_search(method, p0):
    fit = lsq.least_squares(powells_singular_function, p0, method=method, retry=False)
    assert np.abs(fit.params).max() < 1e-12
