import lmfit
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import lsqlearn as lsq

OXYGEN = lsq.datasets.oxygen_demand()
DAYS, DEMAND = np.asarray(OXYGEN.time, float), np.asarray(OXYGEN.demand)
X = np.linspace(0.5, 8, 25)


def rise(x, top, rate):
    return top * (1 - np.exp(-rate * x))


def noisy(seed, noise=0.5):
    return rise(X, 20, 0.5) + noise * np.random.default_rng(seed).normal(size=len(X))


def test_the_oxygen_profile_ends_where_the_cost_says():
    fit = lsq.curve_fit(rise, DAYS, DEMAND, [20, 0.5])
    ends = fit.confidence_intervals(method="profile")[1]
    assert_allclose(ends, [0.13, 1.81], atol=0.005)
    for rate in ends:  # the top is linear, so the profile has a closed form
        squares = np.linalg.lstsq(rise(DAYS, 1, rate)[:, None], DEMAND)[1][0]
        assert_allclose((squares / fit.chi2 - 1) * 4, stats.f.ppf(0.95, 1, 4), 1e-5)
    assert_allclose(fit.profile("rate", ends), stats.f.ppf(0.95, 1, 4), 1e-5)
    assert "linear approximation" in fit.summary()
    assert "linear approximation" not in lsq.curve_fit(rise, X, noisy(0), [20, 0.5]).summary()


def test_a_profile_that_levels_off_is_endless_or_ends_at_the_bound():
    fit = lsq.curve_fit(rise, DAYS, DEMAND, [20, 0.5], bounds={"rate": (0, np.inf)})
    assert fit.confidence_intervals(0.999, method="profile")[1, 1] == np.inf
    fit = lsq.curve_fit(rise, DAYS, DEMAND, [20, 0.5], bounds={"rate": (0.3, 1)})
    assert fit.confidence_intervals(method="profile")[1].tolist() == [0.3, 1]


def test_profiles_match_lmfit():
    y = noisy(3, 2.0)
    peer = lmfit.Model(rise).fit(y, x=X, top=20, rate=0.5).conf_interval(sigmas=[0.95])
    ours = lsq.curve_fit(rise, X, y, [20, 0.5]).confidence_intervals(method="profile")
    assert_allclose(ours, [[peer[name][k][1] for k in (0, 2)] for name in peer], 1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sigma": 2.0, "absolute_sigma": True},
        {"sigma": np.eye(25) + 0.3 * np.eye(25, k=1) + 0.3 * np.eye(25, k=-1)},
        {"equals": ([1, 1, 0], 1)},
        {"fixed": {"dose": 2}},
    ],
)
def test_the_three_intervals_agree_for_a_linear_model(table, options):
    fit = lsq.ols(*table[:2], **options)
    linear = fit.confidence_intervals()
    assert_allclose(fit.confidence_intervals(method="profile"), linear, 1e-6)
    gap = fit.confidence_intervals(method="bootstrap", resamples=600) - linear
    assert (np.abs(gap).max(axis=1) <= 0.5 * fit.stderr).all()


def test_a_model_that_has_changed_since_is_refused():
    settings = {"gain": 1.0}
    fit = lsq.curve_fit(lambda x, a, k: settings["gain"] * rise(x, a, k), X, noisy(0), [20, 0.5])
    settings["gain"] = 2.0
    for method in ("profile", "bootstrap"):
        with pytest.raises(ValueError, match="no longer"):
            fit.confidence_intervals(method=method)
    assert "Converged" in fit.summary()


@pytest.mark.parametrize("options", [{}, {"sigma": X, "fixed": {"top": 20}}])
def test_compiled_resamples_are_those_of_single_fits(options):
    y = np.ma.array(noisy(1), mask=X == 8)
    traced = lsq.curve_fit(rise, X, y, [20, 0.5], **options)
    opaque = lsq.curve_fit(
        lambda x, top, rate: rise(x, top, float(rate)), X, y, [20, 0.5], **options
    )
    assert (np.abs(traced.bootstrap(50) - opaque.bootstrap(50)) <= 0.005 * traced.stderr).all()
    assert_allclose(traced.bootstrap(4000).std(axis=0), traced.stderr, 0.08, 1e-12)


def test_the_bootstrap_follows_a_sandwich_where_the_noise_is_unequal():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = x + x * x * rng.normal(size=300)
    fit = lsq.ols(x, y, cov="sandwich")
    assert fit.stderr[0] > 1.5 * lsq.ols(x, y).stderr[0]
    assert_allclose(fit.bootstrap(500).std(axis=0), fit.stderr, 0.12)


def test_a_derived_quantity_matches_lmfit():
    y, model = noisy(2), lmfit.Model(rise)
    params = model.make_params(top=20, rate=0.5)
    params.add("slope", expr="top * rate")
    peer = model.fit(y, params, x=X).params["slope"]
    fit = lsq.curve_fit(rise, X, y, [20, 0.5])
    slope = fit.derived(lambda rate, top: top * rate)
    assert_allclose([slope.value, slope.stderr], [peer.value, peer.stderr], 1e-4)
    resampled = fit.derived(lambda rate, top: top * rate, method="bootstrap")
    assert_allclose(resampled.interval, slope.interval, atol=0.4 * slope.stderr)
    curve = fit.derived(lambda top, rate: rise(X, top, rate))
    assert_allclose(curve.interval, fit.confidence_band(X), 1e-8)
    with pytest.raises(ValueError, match="'rat', but the parameters are top, rate"):
        fit.derived(lambda rat: rat)


def test_levels_and_awkward_names_reach_a_derived_function():
    frame = pd.DataFrame({"site": list("abc") * 8 + ["a"], "the dose": X})
    fit = lsq.ols(frame, noisy(0))
    contrast = np.array([-1, 1, 0, 0])
    gap = fit.derived(lambda site: site["c"] - site["b"])
    assert_allclose(gap[:2], [contrast @ fit.params, (contrast @ fit.cov @ contrast) ** 0.5])
    assert_allclose(fit.derived(lambda **p: 2 * p["the dose"]).stderr, 2 * fit.stderr[2])


def test_profiles_and_derived_intervals_cover():
    hits = []
    for seed in range(400):
        fit = lsq.curve_fit(rise, X, noisy(seed, 1.0), [20, 0.5])
        ends = [
            *fit.confidence_intervals(method="profile"),
            fit.derived(lambda rate: 1 / rate).interval,
        ]
        hits.append(
            [low < true < high for (low, high), true in zip(ends, [20, 0.5, 2], strict=True)]
        )
    assert_allclose(np.mean(hits, axis=0), 0.95, atol=0.03)


def test_an_edge_is_known_only_to_lie_between_its_rows():
    y = (X > 3.1) + 0.01 * np.cos(9 * X)
    fit = lsq.curve_fit(lambda x, height, edge: height * (x > edge), X, y, [1, 3.2])
    rows = X[X < 3.1].max(), X[X > 3.1].min()
    assert_allclose(fit.confidence_intervals(method="profile")[1], rows, 1e-4)
    assert_allclose(fit.confidence_intervals(method="bootstrap", resamples=40)[1], rows, 0.02)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_profile_does_not_step_over_a_ridge(sign):
    x, y = np.arange(1.0, 6), np.array([0.9, 2.2, 2.8, 4.1, 4.7])
    fit = lsq.curve_fit(lambda x, top, k: top * x / (sign * k + x), x, y, [40, sign * 40])
    near, far = sign * fit.confidence_intervals(method="profile")[1, ::sign]
    assert 0 < near < 10 and far == np.inf
    squares = np.linalg.lstsq((x / (near + x))[:, None], y)[1][0]
    assert_allclose((squares / fit.chi2 - 1) * 3, stats.f.ppf(0.95, 1, 3), 1e-4)


def test_a_decay_that_could_be_a_line_has_no_longest_lifetime():
    x = np.linspace(0, 5, 12)
    y = 3 - 0.4 * x + 0.012 * x**2 + np.random.default_rng(3).normal(0, 0.08, 12)
    fit = lsq.curve_fit(lambda x, a, tau, c: a * np.exp(-x / tau) + c, x, y, [3, 5, 0])
    assert lsq.compare(lsq.ols(x, y), fit).p_value > 0.05
    assert fit.confidence_intervals(method="profile")[1, 1] == np.inf


@pytest.mark.parametrize(("rows", "resamples", "least"), [(3, 1000, 0.8), (30, 10, 0.87)])
def test_the_bootstrap_reaches_past_its_last_resample_if_it_must(rows, resamples, least):
    rng, covered = np.random.default_rng(0), 0
    for seed in range(400):
        fit = lsq.ols(np.arange(rows), rng.normal(size=rows))
        lower, upper = fit.confidence_intervals(method="bootstrap", resamples=resamples, seed=seed)[
            0
        ]
        covered += lower < 0 < upper
    assert covered / 400 > least


@pytest.mark.parametrize("seed", range(4))
def test_rounding_in_exact_data_is_no_lower_minimum(seed):
    rng = np.random.default_rng(seed)
    A, truth = rng.normal(size=(20, 2)), rng.uniform(1, 2, 2)
    curve = lsq.curve_fit(rise, X, truth[0] - truth[0] / np.exp(truth[1] * X), [1, 1])
    plane = lsq.ols(A, A @ truth + 3, bounds=(0, 9))
    for fit in curve, plane:
        assert_allclose(fit.confidence_intervals(method="profile")[:2].T, [truth, truth], 1e-9)


def test_correlated_noise_is_refitted_all_at_once():
    cov, y = 0.6 ** np.abs(X - X[:, None]), np.where(np.arange(25) == 3, np.nan, noisy(0))
    fit, Y = lsq.ols(X, y, sigma=cov, missing="drop"), np.array([noisy(1), noisy(2)])
    assert_allclose(fit.problem.refit_many(Y), [fit.problem.refit(y=row).params for row in Y])
