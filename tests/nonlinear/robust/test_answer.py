import numpy as np
import pytest
from scipy import optimize

import lsqlearn as lsq
from tests.nonlinear.models import as_written, decay, decay_data, peak, untraceable

both_ways = pytest.mark.parametrize("form", [as_written, untraceable])
LOSSES = ["huber", "cauchy", "tukey", "geman-mcclure"]
START = [1.0, 1.0, 0.0]


def spoiled(size=2.0, **options):
    x, y = decay_data(**options)
    bad = np.arange(len(x)) % 7 == 3
    return x, y + size * bad, bad


@pytest.mark.parametrize("loss", ["huber", "cauchy"])
def test_a_fixed_scale_agrees_with_scipy(loss):
    x, y, _ = spoiled()
    fit = lsq.curve_fit(decay, x, y, START, loss=loss, scale=0.1)
    peer = optimize.least_squares(
        lambda p: decay(x, *p) - y, START, loss=loss, f_scale=0.1 * lsq.Loss(loss).tuning,
        ftol=1e-15, xtol=1e-15, gtol=1e-15,
    )  # fmt: skip
    np.testing.assert_allclose(fit.params, peer.x, rtol=1e-6)
    assert fit.cost == pytest.approx(peer.cost, rel=1e-9)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_straight_line_agrees_with_irls(loss):
    x, y, _ = spoiled(6.0, noise=0.5)
    fit = lsq.curve_fit(lambda x, a, b: a * x + b, x, y, [0, 0], loss=loss)
    linear = lsq.irls(x, y, loss=loss)
    np.testing.assert_allclose(fit.params, linear.params, rtol=1e-6)
    np.testing.assert_allclose(fit.stderr, linear.stderr, rtol=1e-5)


@both_ways
@pytest.mark.parametrize("size", [2.0, 1e9, 1e37])
@pytest.mark.parametrize("loss", LOSSES)
def test_outliers_of_any_size_are_found(loss, size, form):
    x, y, bad = spoiled(size)
    fit = lsq.curve_fit(form(decay), x, y, START, loss=loss)
    clean = lsq.curve_fit(decay, x[~bad], y[~bad], START)
    assert (np.abs(fit.params - clean.params) < 2 * clean.stderr).all()
    assert not fit.inliers[bad].any()
    assert fit.inliers[~bad].mean() > 0.9


@pytest.mark.parametrize("size", [2.0, 1e20])
@pytest.mark.parametrize("loss", LOSSES)
def test_an_exact_majority_gives_an_exact_fit(loss, size):
    x, y, bad = spoiled(size, noise=0.0)
    fit = lsq.curve_fit(decay, x, y, START, loss=loss)
    np.testing.assert_allclose(fit.params, [3, 1.2, 0.5], rtol=1e-10)
    assert fit.scale == 0
    np.testing.assert_array_equal(fit.inliers, ~bad)


def test_empty_bins_do_not_pass_for_an_exact_fit():
    x = np.linspace(-20, 20, 101)
    counts = np.random.default_rng(0).poisson(peak(x, 200, 1, 2, 0))
    fit = lsq.curve_fit(peak, x, counts, [100, 0, 3, 0], loss="tukey")
    np.testing.assert_allclose(fit.params[:3], [200, 1, 2], rtol=0.1)
    assert fit.scale > 1


def test_a_users_loss_matches_the_built_in_one():
    x, y, _ = spoiled()
    own = lsq.Loss(lambda u: np.log1p(u**2) / 2, tuning=2.385)
    fits = [
        lsq.least_squares(lambda p: decay(x, *p) - y, START, loss=loss) for loss in (own, "cauchy")
    ]
    np.testing.assert_allclose(fits[0].params, fits[1].params, rtol=1e-7)
    np.testing.assert_allclose(fits[0].stderr, fits[1].stderr, rtol=1e-4)


@pytest.mark.parametrize("loss", ["huber", "tukey"])
def test_small_samples_settle(loss):
    for seed in range(60):
        x, y = decay_data(seed, rows=9 + seed % 8)
        assert lsq.curve_fit(decay, x, y, START, loss=loss).cost < 0.1


def head_spoiled(seed):
    x, y = decay_data(seed, noise=0.02)
    y[:3] += 2.5
    return x, y


@pytest.mark.parametrize("p0", [[3, 1.2, 0.5], START, None], ids=str)
@pytest.mark.parametrize("loss", ["tukey", "geman-mcclure"])
def test_bad_readings_at_the_head_of_a_decay_do_not_capture_the_fit(loss, p0):
    for seed in range(5):
        x, y = head_spoiled(seed)
        fit, clean = (
            lsq.curve_fit(decay, x, y, p0, loss=loss),
            lsq.curve_fit(decay, x[3:], y[3:], START),
        )
        assert (np.abs(fit.params - clean.params) < 1.5 * clean.stderr).all()
        # The rejected rows lend no precision. Each fit's errors are in units of its own noise.
        noise = np.sqrt(2 * clean.cost / clean.dof)
        assert (fit.stderr / fit.scale > 0.6 * clean.stderr / noise).all()


@pytest.mark.parametrize("size", [3.0, 1e7])
@pytest.mark.parametrize("loss", ["huber", "tukey"])
def test_a_peak_is_found_among_spikes_without_a_start(loss, size):
    rng, x = np.random.default_rng(1), np.linspace(400, 700, 150)
    y = peak(x, 2, 610, 9, 1) + rng.normal(0, 0.04, 150)
    y += size * rng.uniform(1, 2, 150) * (rng.random(150) < 0.15)
    fit = lsq.curve_fit(peak, x, y, loss=loss)
    np.testing.assert_allclose(fit.params, [2, 610, 9, 1], rtol=0.06)
    assert "search" in fit.reason


def test_outliers_alone_set_off_no_search():
    assert "search" not in lsq.curve_fit(decay, *spoiled(50.0)[:2], START, loss="huber").reason


def test_a_third_of_the_rows_to_one_side_are_rejected():
    x, y = decay_data(rows=120)
    bad = np.arange(120) % 12 < 4
    fit = lsq.curve_fit(decay, x, y + 1.5 * bad, START, loss="tukey")
    assert not fit.robust_weights[bad].any()


def test_the_top_of_a_peak_of_counts_is_noisy_and_not_wrong():
    x, rejected = np.linspace(-20, 20, 101), 0
    for seed in range(10):
        counts = np.random.default_rng(seed).poisson(peak(x, 400, 0, 3, 3))
        fit = lsq.curve_fit(peak, x, counts, [100, 1, 2, 0], loss="tukey")
        rejected += np.count_nonzero(fit.robust_weights[np.abs(x) < 4] == 0)
    assert rejected <= 4


@pytest.mark.parametrize("loss", ["huber", "tukey"])
def test_absolute_sigma_sets_the_errors_and_not_the_fit(loss):
    x, y = decay_data(noise=0.001)
    plain = lsq.curve_fit(decay, x, y, START, sigma=0.2, absolute_sigma=True)
    fit = lsq.curve_fit(decay, x, y, START, sigma=0.2, absolute_sigma=True, loss=loss)
    np.testing.assert_allclose(fit.stderr, plain.stderr, rtol=0.25)
    np.testing.assert_allclose(fit.params, lsq.curve_fit(decay, x, y, START, loss=loss).params)


@pytest.mark.parametrize("loss", LOSSES)
def test_the_cost_and_weights_are_those_of_the_answer(loss):
    x, y, _ = spoiled()
    fit = lsq.curve_fit(decay, x, y, START, sigma=1 + x, loss=loss)
    r = (decay(x, *fit.params) - y) / (1 + x)
    assert fit.cost == pytest.approx(lsq.Loss(loss).rho(r, fit.scale).sum(), rel=1e-10)
    np.testing.assert_allclose(fit.robust_weights, lsq.Loss(loss).weight(r, fit.scale), atol=1e-10)
    np.testing.assert_array_equal(fit.history.params[-1], fit.params)


def test_a_step_is_known_only_to_lie_between_rows():
    rng, x = np.random.default_rng(2), np.arange(60.0)
    y = np.where(x < 30.5, 1.0, 4.0) + rng.normal(0, 0.1, 60) + 9 * (x % 13 == 5)
    fit = lsq.curve_fit(lambda x, at, a, b: np.where(x < at, a, b), x, y, [25, 0, 3], loss="tukey")
    assert 30 <= fit["at"] <= 31
    assert 0.1 < fit.stderr[0] < 1


def test_too_few_rounds_are_not_convergence():
    with pytest.raises(lsq.ConvergenceError, match="max_iterations"):
        lsq.curve_fit(decay, *spoiled()[:2], START, loss="huber", max_iterations=3)


def test_a_loss_that_rejects_every_row_says_so():
    x, y = decay_data()
    fit = lsq.curve_fit(decay, x, y, START, loss="tukey", scale=1e-7, bounds=(0, 1), strict=False)
    assert not fit.converged
    assert "larger" in fit.reason


@both_ways
def test_among_many_rows_a_third_to_one_side_are_rejected(form):
    x, y = decay_data(rows=6000)
    bad = np.arange(6000) % 12 < 4
    fit = lsq.curve_fit(form(decay), x, y + 1.5 * bad, START, loss="tukey")
    np.testing.assert_allclose(fit.params, [3, 1.2, 0.5], rtol=0.01)
    assert not fit.robust_weights[bad].any()


def test_a_peak_that_a_sample_of_the_rows_would_miss_is_kept():
    rng, x = np.random.default_rng(0), np.arange(40_000.0)
    y = peak(x, 5, 12_345, 3, 1) + rng.normal(0, 0.05, len(x))
    fit = lsq.curve_fit(peak, x, y, [4, 12_344, 4, 0], loss="tukey")
    np.testing.assert_allclose(fit.params, [5, 12_345, 3, 1], rtol=0.03)


def test_outliers_that_hide_the_curve_from_least_squares_set_off_no_search():
    rng, (x, y) = np.random.default_rng(0), decay_data(rows=120)
    y[40:58] += rng.uniform(3, 4, 18)
    fit = lsq.curve_fit(decay, x, y, START, loss="tukey")
    np.testing.assert_allclose(fit.params, [3, 1.2, 0.5], rtol=0.05)
    assert "search" not in fit.reason


def test_a_wild_row_hides_no_parameter_from_a_loss_of_ones_own():
    x, y, _ = spoiled(1e32)
    fit = lsq.curve_fit(decay, x, y, START, loss=lambda u: np.hypot(1, u) - 1)
    np.testing.assert_allclose(fit.params, [3, 1.2, 0.5], rtol=0.06)
    assert (fit.stderr < 0.2).all()


def test_a_search_is_not_captured_by_a_run_of_outliers_at_one_end():
    def ringing(t, height, rate, frequency, phase, level):
        return height * np.exp(-rate * t) * np.cos(frequency * t + phase) + level

    t = np.linspace(0, 10, 240)
    for seed in range(4):
        truth = ringing(t, 2, 0.25, 3, seed, 1)
        y = truth + 0.05 * np.random.default_rng(seed).normal(size=240) + 3 * (t < 1.3)
        assert np.abs(lsq.curve_fit(ringing, t, y, loss="tukey").predict(t) - truth).max() < 0.1
