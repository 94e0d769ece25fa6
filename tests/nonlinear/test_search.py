"""Fits that are given no start, or a bad one."""

import numpy as np
import pytest
from scipy import integrate, special

import lsqlearn as lsq
from lsqlearn.autodiff.tape import trace
from tests.nonlinear.models import as_written, decay, decay_data, peak, untraceable

both_ways = pytest.mark.parametrize("form", [as_written, untraceable])
U = np.linspace(0, 1, 150)


def wave(t, height, frequency, phase):
    return height * np.sin(2 * np.pi * frequency * t + phase)


def two_peaks(x, a, p, v, b, q, w):
    return peak(x, a, p, v, 0) + peak(x, b, q, w, 0)


def chirp(t, a, f, k, phase):
    return a * np.cos(2 * np.pi * (f * t + k * t**2) + phase)


def resonance(w, drive, natural, damping):
    return drive / np.sqrt((natural**2 - w**2) ** 2 + (damping * w) ** 2)


# The model, and its x and plainest parameters when x has the unit s and y the unit h.
FAMILIES = {
    "two peaks": (
        two_peaks,
        lambda s, h: (s * (40 + U), [h, 40.3 * s, s / 40, h / 2, 40.7 * s, s / 20]),
    ),
    "wave": (wave, lambda s, h: (s * U, [h, 31.3 / s, -2])),
    "sawtooth": (lambda t, a, period: a * (t % period), lambda s, h: (s * U, [h / s, 0.227 * s])),
    "chirp": (chirp, lambda s, h: (s * U, [h, 4 / s, 6 / s**2, 1])),
    "resonance": (resonance, lambda s, h: (s * U, [h * s**2, 0.6 * s, s / 20])),
    "no linear parameter": (
        lambda t, level, rate: np.exp(level - np.exp(rate) * t),
        lambda s, h: (s * U, [np.log(h), np.log(3 / s)]),
    ),
    "a pole outside the data": (
        lambda t, a, critical, power: a * (critical - t) ** power,
        lambda s, h: (s * (2 + U), [h / s**0.4, 3.1 * s, 0.4]),
    ),
    "a pulse": (
        lambda t, a, on, off, c: a * ((t > on) & (t < off)) + c,
        lambda s, h: (s * U, [h, s * (U[30] + U[31]) / 2, s * (U[99] + U[100]) / 2, 2 * h]),
    ),
    "a broken power law": (
        lambda x, a, knee, p, q: a * np.where(x < knee, (x / knee) ** p, (x / knee) ** q),
        lambda s, h: (s * 100**U, [h, 12 * s, 1.2, -0.7]),
    ),
}


def noisy(model, x, truth, seed=0, noise=0.01):
    clean = model(x, *truth)
    return clean + noise * np.ptp(clean) * np.random.default_rng(seed).normal(size=clean.shape)


def assert_found(fit, truth):
    assert (np.abs(fit.params - truth) < 5 * fit.stderr).all(), fit


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", FAMILIES)
def test_the_plainest_answer_is_found_in_any_units(name, seed):
    model, problem = FAMILIES[name]
    x, truth = problem(*10 ** np.random.default_rng(seed).uniform(-9, 9, 2))
    fit = lsq.curve_fit(model, x, noisy(model, x, truth, seed))
    assert_found(fit, truth)
    assert "search" in fit.reason and "Another minimum" not in fit.reason


@pytest.mark.parametrize(
    ("model", "x", "truth"),
    [
        (
            lambda x, a, c, w: a * special.voigt_profile(x - c, w, float(w)),
            600 + U,
            [1e4, 600.4, 0.03],
        ),
        (lambda t, a, f, phase: wave(t, a, float(f), phase), 1e-3 * U, [5, 12e3, 1]),
    ],
)
def test_a_model_that_cannot_be_traced(model, x, truth):
    fit = lsq.curve_fit(model, x, noisy(model, x, truth))
    assert fit.derivatives == "finite differences"
    assert_found(fit, truth)


def test_a_solver_that_would_never_finish_is_abandoned():
    steps = []

    def cooling(t, start, rate):
        solved = integrate.solve_ivp(
            lambda t, u: -rate * u, (0, t[-1]), [start], t_eval=t, rtol=1e-6
        )
        steps.append(solved.nfev)
        return solved.y[0]

    t = np.linspace(0, 3e4, 12)  # so a rate near 1 takes ten thousand steps, and some far more
    np.testing.assert_allclose(
        lsq.curve_fit(cooling, t, 80 * np.exp(-1e-4 * t)).params, [80, 1e-4], 1e-4
    )
    assert max(steps) < 30_000


def test_the_tape_shows_what_each_parameter_is():
    def model(p):
        return p[0] * p[1] * np.sin(p[2] * U + p[3]) + np.where(p[4] < U, p[5], 0.0)

    roles = trace(model, 6, as_vector=False).program.roles
    assert [
        np.flatnonzero(flags).tolist() for flags in (roles.linear, roles.phases, roles.edges)
    ] == [[0, 5], [3], [4]]


def test_a_search_is_repeatable_and_a_batch_gives_the_same():
    Y = [noisy(wave, U, [1, f, 0.5]) for f in (3, 17, 40)]
    fits = lsq.curve_fit_many(wave, U, Y)
    np.testing.assert_allclose(fits["frequency"], [3, 17, 40], rtol=1e-3)
    np.testing.assert_array_equal(fits.params, [lsq.curve_fit(wave, U, y).params for y in Y])


@both_ways
@pytest.mark.parametrize("height", [2, 5])
@pytest.mark.parametrize("p0", [[1, 0.72, 0.05, 0], [30, 0.67, 0.02, 1]])
def test_a_start_on_the_smaller_peak_means_that_one(p0, height, form):
    y = noisy(two_peaks, U, [10, 0.25, 0.03, height, 0.7, 0.03])
    fit = lsq.curve_fit(form(peak), U, y, p0)
    assert fit.params[1] == pytest.approx(0.7, abs=0.01)
    assert "search" not in fit.reason


def test_part_of_a_start_or_a_bound_chooses_the_peak():
    y = noisy(two_peaks, U, [10, 0.25, 0.03, 4, 0.7, 0.03])
    assert lsq.curve_fit(peak, U, y)["centre"] == pytest.approx(0.25, abs=0.01)
    for guide in ({"p0": {"centre": 0.68}}, {"bounds": {"centre": (0.5, 1), "height": (0, 99)}}):
        assert lsq.curve_fit(peak, U, y, **guide)["centre"] == pytest.approx(0.7, abs=0.01)


def test_a_fit_to_noise_stays_where_it_was_started():
    def bump(x, height, centre):
        return peak(x, height, centre, 0.03, 0)

    for seed in range(10):
        y = np.random.default_rng(seed).normal(size=150)
        local = lsq.curve_fit(bump, U, y, [1, 0.5], retry=False)
        np.testing.assert_array_equal(lsq.curve_fit(bump, U, y, [1, 0.5]).params, local.params)


def test_a_good_start_on_noisy_data_makes_no_search(monkeypatch):
    monkeypatch.setattr("lsqlearn.nonlinear.minimise.Search", None)
    Y = [noisy(peak, U, [3, 0.5, 0.1, 1], seed, noise=0.3) for seed in range(50)]
    assert lsq.curve_fit_many(peak, U, Y, [2, 0.45, 0.15, 0]).converged.all()
    assert lsq.curve_fit(peak, U, Y[0], [2, 0.45, 0.15, 0]).converged
    few = U[::25]
    Y = [noisy(decay, few, [3, 2, 0], seed, noise=0.15) for seed in range(20)]
    assert lsq.curve_fit_many(decay, few, Y, [3, 2, 0], fixed={"c": 0}).converged.all()


@pytest.mark.parametrize(
    ("model", "x", "truth", "p0", "why"),
    [
        (peak, 100 * U, [3, 60, 4, 1], [1, 1, 1, 1], "From p0"),
        (wave, U, [1, 20, 1], [1, 17, 0], "little was explained"),
        (decay, 1900 + 100 * U, [1e-16, -0.02, 3], [1, -1, 1], "overflowed"),
        (lambda x, a, m: a / (1 + np.exp(m - x)), 1990 + 20 * U, [5, 2001], [1, 1], "no effect"),
    ],
)
def test_an_unsound_end_calls_the_search_and_says_so(model, x, truth, p0, why):
    fit = lsq.curve_fit(model, x, noisy(model, x, truth), p0)
    assert_found(fit, truth)
    assert why in fit.reason


def test_terms_keep_the_order_that_p0_gave_them():
    def model(t, a, j, b, k):
        return a * np.exp(-t / j) + b * np.exp(-t / k)

    y = noisy(model, U, [2, 0.03, 1, 0.4], noise=0.002)
    assert_found(lsq.curve_fit(model, U, y, [1, 1e-6, 1, 1e-5]), [2, 0.03, 1, 0.4])
    assert_found(lsq.curve_fit(model, U, y, [1, 1e-5, 1, 1e-6]), [1, 0.4, 2, 0.03])


def test_a_near_alias_is_reported():
    rng = np.random.default_rng(0)
    nights = np.arange(40) + 0.002 * rng.normal(size=40)
    fit = lsq.curve_fit(wave, nights, noisy(wave, nights, [1, 0.23, 1], noise=0.1))
    assert "Another minimum" in fit.reason
    assert fit["frequency"] == pytest.approx(0.23, abs=0.005)


def test_an_exact_alias_gives_way_to_the_lowest_and_is_reported_if_bounds_reach_it():
    t = np.arange(50.0)
    y = noisy(wave, t, [1, 0.77, 1])
    for bounds in (None, {"frequency": (0, 2)}):
        fit = lsq.curve_fit(wave, t, y, bounds=bounds)
        assert fit["frequency"] == pytest.approx(0.23, abs=1e-3)
        assert ("Another minimum" in fit.reason) == (bounds is not None)
    assert_found(lsq.curve_fit(wave, t, y, bounds={"frequency": (0.5, 1)}), [1, 0.77, 1])


def test_several_inputs_with_unequal_noise():
    def rate(x, top, half, energy):
        return top * x["dose"] / (half + x["dose"]) * np.exp(-energy * (1 / x["kelvin"] - 1 / 300))

    rng = np.random.default_rng(0)
    x = {"dose": 10 ** rng.uniform(-8, -5, 60), "kelvin": rng.uniform(280, 320, 60)}
    clean = rate(x, 4e3, 3e-7, 6e3)
    y = clean * (1 + 0.03 * rng.normal(size=60))
    assert_found(lsq.curve_fit(rate, x, y, sigma=0.03 * clean), [4e3, 3e-7, 6e3])


def test_correlated_noise():
    x, y = decay_data()
    cov = 0.05**2 * np.exp(-20 * np.abs(x[:, None] - x))
    with_start = lsq.curve_fit(decay, x, y, [3, 1, 0], sigma=cov)
    np.testing.assert_allclose(
        lsq.curve_fit(decay, x, y, sigma=cov).params, with_start.params, 1e-8
    )


@pytest.mark.parametrize(("model", "truth"), [(peak, [1, 0.3, 4e-4, 5]), (wave, [1, 3141, 1])])
def test_a_fine_feature_in_many_rows(model, truth):
    x = np.linspace(0, 1, 30_000)
    assert_found(lsq.curve_fit(model, x, noisy(model, x, truth, noise=0.05)), truth)


def test_a_start_on_the_weaker_tone_means_that_one():
    y = noisy(wave, U, [5, 4, 0]) + wave(U, 1, 15, 1)
    assert lsq.curve_fit(wave, U, y, [1, 15, 1])["frequency"] == pytest.approx(15, abs=0.3)


@pytest.mark.parametrize("other", [1.5, 10])
def test_a_start_on_the_smaller_pulse_means_that_one(other):
    pulse = FAMILIES["a pulse"][0]
    y = noisy(pulse, U, [1, 0.6, 0.8, 0]) + pulse(U, other, 0.1, 0.3, 0)
    fit = lsq.curve_fit(lambda t, a, on, off: pulse(t, a, on, off, 0), U, y, [1, 0.62, 0.79])
    np.testing.assert_allclose(fit.params, [1, 0.6, 0.8], atol=0.01)


def test_a_centre_alone_picks_each_line_of_a_spectrum():
    x, centres = np.linspace(0, 100, 800), [10, 25, 40, 55, 70]
    y = sum(peak(x, h, c, 0.6, 0) for h, c in zip([5, 1.5, 8, 3, 2], centres, strict=True))
    y += 0.05 * np.random.default_rng(0).normal(size=800)
    found = [lsq.curve_fit(peak, x, y, {"centre": c + 0.3})["centre"] for c in centres]
    np.testing.assert_allclose(found, centres, atol=0.1)


@pytest.mark.parametrize("period", [20, 2.7, 0.61])
def test_uneven_rows_have_no_nyquist_limit(period):
    t = np.sort(np.random.default_rng(1).uniform(0, 1000, 80))
    assert_found(lsq.curve_fit(wave, t, noisy(wave, t, [2, 1 / period, 1])), [2, 1 / period, 1])


@pytest.mark.parametrize("p0", [None, [1, 1, 1]])
def test_data_that_are_all_zero(p0):
    assert np.abs(lsq.curve_fit(decay, U, 0 * U, p0).predict()).max() < 1e-100


def test_two_rates_that_can_change_places_are_reported():
    def dose(t, amount, up, down):
        return amount * up / (up - down) * (np.exp(-down * t) - np.exp(-up * t))

    y = noisy(dose, U, [1, 20, 2])
    assert "Another minimum" in lsq.curve_fit(dose, U, y).reason
    assert "Another minimum" not in lsq.curve_fit(dose, U, y, bounds={"down": (0, 5)}).reason


@pytest.mark.parametrize("unit", [1e-15, 1.0, 1e12])
@pytest.mark.parametrize("bounds", [None, {"a": (-np.inf, -1e-30)}])
def test_a_linear_model_needs_no_search(unit, bounds):
    rng = np.random.default_rng(0)
    x = rng.uniform(1990, 2020, 40)
    y = unit * (rng.normal(size=40) - (x - 2000) ** 2)
    fit = lsq.curve_fit(lambda x, a, b, c: a * x**2 + b * x + c, x, y, bounds=bounds)
    assert "search" not in fit.reason
    np.testing.assert_allclose(fit.params, np.polyfit(x, y, 2), rtol=1e-7)
