"""One fit of many data sets, against the same problem written out for SciPy."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import lsqlearn as lsq
from lsqlearn import datasets

RNG = np.random.default_rng(0)
SET = RNG.permutation(np.repeat([0, 1, 2], [15, 20, 25]))
X, BY = RNG.uniform(0, 4, 60), np.array(["a", "b", "c"])[SET]
TRUTH = np.array([5, 3, 8, 1.2, 1, 0.5, 2])


def decay(x, height, rate, floor):
    return height * np.exp(-rate * x) + floor


def by_hand(x, *p):
    return decay(x, np.array(p[:3])[SET], p[3], np.array(p[4:])[SET])


def peak(x, height, centre, width, floor):
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2) + floor


Y = RNG.normal(by_hand(X, *TRUTH), 0.1)


def joint(y=Y, p0=None, model=decay, x=X, by=BY, **options):
    return lsq.curve_fit(model, x, y, p0, by=by, shared=["rate"], **options)


def on_floats(x, height, rate, floor):
    return decay(x, height, float(rate), floor)


def branching(x, height, rate, floor):
    return decay(x, height, rate if rate > 0 else 0.0, floor)


@pytest.mark.parametrize(
    ("model", "p0"),
    [
        (decay, None),
        (decay, {"rate": 2}),
        (decay, {"height": 4, "floor[b]": 0}),
        (branching, [1] * 3),
        (on_floats, [1] * 3),
    ],
)
@pytest.mark.parametrize("sigma", [None, 0.1 + X, 0.5 ** np.abs(X - X[:, None])])
def test_it_is_the_fit_of_all_the_rows(model, p0, sigma):
    fit = joint(Y, p0, model, sigma=sigma)
    params, cov = optimize.curve_fit(by_hand, X, Y, TRUTH, sigma, xtol=1e-14, ftol=1e-14)
    assert fit.names[2:5] == ("height[c]", "rate", "floor[a]") and fit.dof == 53
    assert (fit.derivatives == "traced") == (model is not on_floats)
    assert_allclose(fit.params, params, rtol=1e-6)
    assert_allclose(fit.stderr, np.diag(cov) ** 0.5, rtol=1e-5)


@pytest.mark.parametrize("p0", [None, [4, 1, 1]])
@pytest.mark.parametrize("noise", ["normal", "poisson"])
def test_each_set_sees_only_its_own_x(p0, noise):
    def from_the_first(x, height, rate, floor):
        return decay(x - x.min(), height, rate, floor)

    y = np.rint(10 * Y)
    fit, usual = (joint(y, p0, model, noise=noise) for model in (from_the_first, decay))
    assert fit.derivatives == "traced"
    assert_allclose(fit["height[b]"], usual["height[b]"] * np.exp(-fit["rate"] * X[SET == 1].min()))


@pytest.mark.parametrize(
    "clock", [np.abs, lambda x: x - x.min(), lambda x: x - x[0], lambda x: x / 60 ** (x.max() > 9)]
)
def test_many_sets_are_called_as_one_only_if_that_changes_nothing(clock):
    """One set alone begins later, and one is in other units."""
    rng, calls = np.random.default_rng(0), []
    times = np.tile(np.linspace(0, 4, 10), (60, 1))
    times[17] += 0.5
    times[41] *= 3

    def model(x, height, rate):
        calls.append(0)
        return decay(clock(x), height, rate, 0)

    y = rng.normal([decay(clock(x), 3, 0.8, 0) for x in times], 0.01)
    by = np.arange(60).repeat(10)
    fit = lsq.curve_fit(model, times.ravel(), y.ravel(), [2, 1], by=by, shared="rate")
    assert_allclose(fit.params, [3] * 60 + [0.8], atol=0.04)
    assert (len(calls) < 30) == (clock is np.abs)


def test_counts_of_a_set_that_p0_misses_are_not_left_behind():
    x, run = np.tile(np.linspace(0, 10, 40), 4), np.arange(4).repeat(40)
    centres = np.array([2, 2.2, 1.9, 8])
    y = np.random.default_rng(0).poisson(peak(x, np.where(run < 3, 900, 12), centres[run], 0.4, 1))
    fit = lsq.curve_fit(peak, x, y, [500, 2, 0.4, 1], by=run, shared="width", noise="poisson")
    assert_allclose(fit.params[4:8], centres, atol=0.2)


def test_a_labelled_name_overrides_a_plain_one():
    fit = joint(fixed={"floor": 1, "floor[c]": 2}, bounds={"height": (0, 6), "height[a]": (0, 4)})
    assert [fit[name] for name in ("height[a]", "height[c]", "floor[b]", "floor[c]")] == [
        4,
        6,
        1,
        2,
    ]
    assert "On a bound: height[a], height[c]" in fit.reason


def test_peaks_in_different_places_need_no_start():
    rng, x = np.random.default_rng(1), np.tile(np.linspace(400, 700, 80), 12)
    run, centres = np.repeat(np.arange(12), 80), rng.uniform(430, 670, 12)
    y = rng.normal(peak(x, rng.uniform(2, 9, 12)[run], centres[run], 8, 1), 0.2)
    for p0 in (None, [5, 550, 10, 0]):
        fit = lsq.curve_fit(peak, x, y, p0, by=run, shared=["width", "floor"])
        assert_allclose([fit[f"centre[{k}]"] for k in range(12)], centres, atol=2)


def test_a_set_of_few_rows_is_not_left_on_the_wrong_side_of_its_peak():
    rng, run = np.random.default_rng(100), np.arange(8).repeat(6)
    x, centres = rng.uniform(0, 10, 48), rng.uniform(2, 8, 8)
    y = rng.normal(peak(x, 1, centres[run], 1, 0), 0.02)
    options = {"by": run, "shared": ["height", "width"], "fixed": {"floor": 0}}
    known = {f"centre[{k}]": centre for k, centre in enumerate(centres)}
    best = lsq.curve_fit(peak, x, y, {"height": 1, "width": 1, **known}, **options)
    assert lsq.curve_fit(peak, x, y, [1, 5, 1, 0], **options).cost < 1.1 * best.cost


def test_waves_from_a_rough_p0_are_each_found_with_its_sign():
    def wave(x, height, frequency, phase):
        return height * np.sin(frequency * x + phase)

    x, run = np.tile(np.linspace(0, 10, 14), 3), np.repeat([0, 1, 2], 14)
    for rng in map(np.random.default_rng, range(12)):
        frequencies, phases = rng.uniform(0.8, 1.6, 3), rng.uniform(-3, 3, 3)
        y = rng.normal(wave(x, 2, frequencies[run], phases[run]), 0.02)
        fit = lsq.curve_fit(wave, x, y, [1, 1.2, 0], by=run, shared="height")
        assert fit["height"] == pytest.approx(2, abs=0.03) and fit.chi2 < 0.04


@pytest.mark.parametrize("labels", [[0, 1, 2], [3, 20, 59], [-1, 0, 1], [7, 2024, 10**12]])
def test_whole_numbers_are_labels_like_any_others(labels):
    fit = joint(p0=[4, 1, 1], by=np.array(labels)[SET])
    assert fit.names[:3] == tuple(f"height[{label}]" for label in labels)
    assert_allclose(fit.params, joint().params, rtol=1e-8)


@pytest.mark.parametrize("model", [decay, lambda x, a, b, c: decay(x, float(a), b, c)])
def test_errors_in_x_are_the_same_when_sparse_though_an_x_is_zero(model):
    x, noise = np.where(X < 0.2, 0.0, X), {"sigma": 0.1, "sigma_x": 0.1, "by": BY}
    dense, sparse = (lsq.curve_fit(model, x, Y, [4, 1, 1], sparse=s, **noise) for s in (0, 1))
    assert_allclose([sparse.params, sparse.stderr], [dense.params, dense.stderr], rtol=1e-5)
    assert_allclose(sparse.residuals, dense.residuals, atol=1e-5)


def test_sets_that_could_not_be_fitted_alone():
    def kinetics(x, height, k, energy):
        return height * np.exp(-k * np.exp(-energy * (1 / x["kelvin"] - 1 / 300)) * x["time"])

    x = pd.DataFrame({"time": X, "kelvin": 280.0 + 20 * SET})
    y = np.random.default_rng(2).normal(kinetics(x, 3 + SET, 0.7, 4000), 0.02)
    fit = lsq.curve_fit(kinetics, x, y, by=x.kelvin, shared=["k", "energy"])
    assert fit.names[0] == "height[280]"
    assert (np.abs(fit.params - [3, 4, 5, 0.7, 4000]) < 3 * fit.stderr).all()
    assert_allclose(fit.predict(x, by=x.kelvin), fit.predict())
    pairs = np.arange(60) // 2
    y = (1 + pairs) * np.exp(-0.8 * X) + 2
    assert lsq.curve_fit(decay, X, y, by=pairs, shared=["rate", "floor"])["rate"] == pytest.approx(
        0.8
    )


def test_puromycin_changes_the_top_rate_and_not_the_constant():
    t = datasets.puromycin()
    shared, apart = (
        lsq.curve_fit(
            lambda c, top, k: top * c / (k + c), t.concentration, t.rate, by=t.treated, shared=s
        )
        for s in ("k", None)
    )
    assert_allclose(apart.params, [160.28, 212.68, 0.04771, 0.06412], rtol=1e-4)
    assert 0.1 < lsq.compare(shared, apart).p_value < 0.3


def test_masks_and_a_loss():
    hidden = (SET == 1) | (X > 3.5)
    fit, kept = joint(np.ma.array(Y, mask=hidden)), joint(Y[~hidden], x=X[~hidden], by=BY[~hidden])
    assert fit.names == kept.names
    assert_allclose(fit.cov, kept.cov, rtol=1e-6)
    assert_allclose(joint(by=np.ma.array(BY, mask=hidden)).params, kept.params)
    wild = np.arange(60) % 10 == 0
    robust = joint(Y + 20 * wild, loss="tukey")
    assert not robust.inliers[wild].any()
    assert (np.abs(robust.params - TRUTH) < 4 * robust.stderr).all() and robust.stderr.max() < 0.3


def test_counts_and_errors_in_x():
    counts = np.random.default_rng(3).poisson(5 * by_hand(X, *TRUTH))
    fit = joint(counts, noise="poisson")
    assert_allclose(fit.cov, lsq.curve_fit(by_hand, X, counts, TRUTH, noise="poisson").cov, 1e-5)
    fit, noise = joint(sigma=0.1, sigma_x=0.05), {"sigma": 0.1, "sigma_x": 0.05}
    assert_allclose(fit.cov, lsq.curve_fit(by_hand, X, Y, TRUTH, **noise).cov, rtol=1e-5)
    assert fit.derivatives == "traced" and (fit.data_sets == BY).all()


def test_errors_in_x_that_hide_most_of_the_curve():
    y, noise = np.random.default_rng(4).normal(Y, 1.0), {"sigma": 1.0, "sigma_x": 0.1}
    assert joint(y, **noise).cost < 1.001 * lsq.curve_fit(by_hand, X, y, TRUTH, **noise).cost


def test_predictions_and_bands_are_for_a_label():
    fit = pickle.loads(pickle.dumps(joint()))
    assert_allclose(fit.predict(0, by="b"), fit["height[b]"] + fit["floor[b]"])
    assert_allclose(fit.predict(X, by=BY), fit.predict())
    for band in (fit.confidence_band, fit.prediction_band):
        assert_allclose(band(X[SET == 2], by="c"), np.array(band())[:, SET == 2])
        assert_allclose(band(X, by=BY), band())
    for by, message in [(None, "which data set"), ("d", "are 'a', 'b', 'c'"), (["a"], "length 1")]:
        with pytest.raises(ValueError, match=message):
            fit.predict(X, by=by)


def test_profiles_resamples_and_files(tmp_path):
    fit, peer = joint(), lsq.curve_fit(by_hand, X, Y, TRUTH)
    for method in ("profile", "bootstrap"):
        ours, theirs = (f.confidence_intervals(method=method, resamples=100) for f in (fit, peer))
        assert_allclose(ours, theirs, rtol=1e-5)
    fit.save(tmp_path / "fit.json")
    assert (lsq.load(tmp_path / "fit.json").data_sets == BY).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shared": ["rate"]}, "Give by too"),
        ({"by": "run"}, "a label for each row"),
        ({"by": BY[1:]}, "by has length 59"),
        ({"by": [None, *BY[1:]]}, r"by\[0\] is missing"),
        ({"by": ["lone", *BY[1:]]}, "data set 'lone' has 1, for 3"),
        ({"by": BY, "shared": ["speed"]}, "shared names speed"),
        ({"by": BY, "fixed": {"floor[d]": 0}}, r"fixed names floor\[d\]"),
        ({"by": BY, "jac": decay}, "by cannot be combined with jac"),
    ],
)
def test_what_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        lsq.curve_fit(decay, X, Y, **options)
