"""What is asked of a finished fit. Each side is timed from its own fit, made beforehand."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from inspect import signature
from typing import Any

import lmfit
import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import optimize, stats
from sklearn import linear_model
from statsmodels.iolib.summary import summary_params
from uncertainties import correlated_values

import lsqlearn as lsq
from benchmarks.analysis import decay, peak, rise
from benchmarks.sweep.job import Job
from benchmarks.sweep.linear import LARGE, SIZES, TINY, USUAL, Table, learned, tables
from lsqlearn.estimators import RobustRegressor, SSR3Regressor

RESAMPLES = 1000


def of_a_plane(data: Table) -> Iterator[Job]:
    label, X, y, design, _ = data
    fit, peer = lsq.ols(X, y), sm.OLS(y, design).fit()
    rest = np.asarray(X)[:, 1:]
    smaller, smaller_peer = lsq.ols(rest, y), sm.OLS(y, np.asarray(design)[:, 1:]).fit()

    def job(call: str, ours: Callable[[], Any], theirs: Callable[[], Any]) -> Job:
        return Job(call, label, ours, {"statsmodels": theirs}, 1e-8)

    def influence() -> Any:
        again = copy(fit)  # which has nothing cached
        return again.leverage, again.cooks_distance

    def their_influence() -> Any:
        found = peer.get_influence()
        return found.hat_matrix_diag, found.cooks_distance[0]

    def their_checked_test() -> Any:
        inner = smaller_peer.model.exog
        assert np.abs(peer.model.exog @ (peer.model.pinv_wexog @ inner) - inner).max() < 1e-8
        return peer.compare_f_test(smaller_peer)[0]

    def their_summary() -> Any:
        """The table and R² alone, as ``summary`` would also run tests that ours does not."""
        return f"{summary_params(peer)} {peer.rsquared} {peer.scale}" and peer.params

    def their_frame() -> Any:
        ends = np.asarray(peer.conf_int())
        columns = [peer.params, peer.bse, peer.tvalues, peer.pvalues, ends[:, 0], ends[:, 1]]
        return pd.DataFrame(dict(enumerate(columns)))

    yield job("predict", lambda: fit.predict(X), lambda: peer.predict(design))
    yield job(
        "prediction_band",
        lambda: fit.prediction_band(X),
        lambda: peer.get_prediction(design).conf_int(obs=True).T,
    )
    yield job("leverage and Cook's distance", influence, their_influence)
    yield Job(
        "compare",
        label,
        lambda: lsq.compare(smaller, fit).statistic,
        {"statsmodels, nesting checked": their_checked_test},
        1e-8,
        {"statsmodels": lambda: peer.compare_f_test(smaller_peer)[0]},
    )
    yield job("summary", lambda: fit.summary() and fit.params, their_summary)
    if len(y) < LARGE[0]:  # these take no longer on more rows
        yield job("confidence_intervals", fit.confidence_intervals, peer.conf_int)
        yield job("to_frame", fit.to_frame, their_frame)


def resampled_plane(data: Table) -> Job:
    label, X, y, design, _ = data
    fit = lsq.ols(X, y)

    def all_at_once() -> Any:
        noise = -fit.residuals * (len(y) / fit.dof) ** 0.5
        Y = fit.predict() + np.random.default_rng(0).choice(noise, (RESAMPLES, len(y)))
        return np.quantile(Y @ np.linalg.pinv(design).T, [0.025, 0.975], axis=0).T

    ours = partial(fit.confidence_intervals, method="bootstrap")
    return Job("bootstrap of ols", label, ours, {"NumPy pinv": all_at_once}, 0.1)


def of_a_curve(
    model: Callable[..., Any], truth: list[float], rows: int, derived: Callable[..., Any]
) -> Iterator[Job]:
    x, label = np.linspace(0.1, 6, rows), f"{model.__name__}, {rows:,} rows"
    y = model(x, *truth) + 0.1 * np.random.default_rng(0).normal(size=rows)
    fit = lsq.curve_fit(model, x, y, truth)
    peer = lmfit.Model(model).fit(y, x=x, **dict(zip(fit.names, truth, strict=True)))

    def job(call: str, ours: Callable[[], Any], theirs: Callable[[], Any]) -> Job:
        return Job(call, label, ours, {"lmfit": theirs}, 1e-3)

    def their_band() -> Any:
        centre, reach = peer.eval(x=x), peer.eval_uncertainty(x=x, sigma=0.95)
        return centre - reach, centre + reach

    def their_profiles() -> Any:
        found = lmfit.conf_interval(peer, peer, sigmas=[0.95])
        return [[found[name][end][1] for end in (0, 2)] for name in fit.names]

    def their_bootstrap() -> Any:
        noise = -fit.residuals * (rows / fit.dof) ** 0.5
        Y = fit.predict() + np.random.default_rng(0).choice(noise, (RESAMPLES, rows))
        params = [optimize.curve_fit(model, x, each, fit.params)[0] for each in Y]
        return np.quantile(params, [0.025, 0.975], axis=0).T

    def their_interval() -> Any:
        params = dict(zip(fit.names, correlated_values(fit.params, fit.cov), strict=True))
        found = derived(*(params[name] for name in signature(derived).parameters))
        reach = stats.t.ppf(0.975, rows - len(truth)) * found.s
        return found.n - reach, found.n + reach

    yield job("predict", lambda: fit.predict(x), lambda: peer.eval(x=x))
    yield job("confidence_band", lambda: fit.confidence_band(x), their_band)
    # The summary also tests whether its errors can be trusted, which lmfit's report does not.
    bare = {"lmfit": lambda: peer.fit_report() and fit.params}
    yield Job("summary", label, lambda: fit.summary() and fit.params, {}, 0.0, bare)
    yield job("profiles", partial(fit.confidence_intervals, method="profile"), their_profiles)
    ours = partial(fit.confidence_intervals, method="bootstrap")
    yield Job("bootstrap", label, ours, {"SciPy loop": their_bootstrap}, 0.02)
    peers = {"uncertainties": their_interval}
    yield Job("derived", label, lambda: fit.derived(derived).interval, peers, 1e-6)


def estimators(data: Table) -> Iterator[Job]:
    """The peer is the one that finds outliers in X too. Each side trusts slightly other rows."""
    label, X, _, _, _ = data
    rows = np.arange(len(X))
    y = X.sum(axis=1) + 0.05 * np.sin(rows) + 30.0 * (rows % 5 == 0)
    ransac = linear_model.RANSACRegressor(residual_threshold=0.15, random_state=0)

    def theirs() -> Any:
        return np.append(ransac.fit(X, y).estimator_.coef_, ransac.estimator_.intercept_)

    for ours in (RobustRegressor(0.15), SSR3Regressor(0.15)):
        yield Job(type(ours).__name__, label, learned(ours, X, y), {"RANSACRegressor": theirs}, 0.2)


def jobs() -> Iterator[Job]:
    for data in tables(*SIZES, frames=(USUAL,)):
        yield from of_a_plane(data)
    yield from map(resampled_plane, tables(TINY, USUAL))
    yield from of_a_curve(rise, [3.0, 0.8], 20, lambda top, rate: top * rate)
    yield from of_a_curve(
        peak, [3.0, 3.0, 0.6, 0.5], 200, lambda height, width: 2.507 * height * width
    )
    yield from of_a_curve(decay, [3.0, 1.0, 0.5], 2000, lambda rate: 0.693 / rate)
    for data in tables(TINY, USUAL, frames=(USUAL,)):
        yield from estimators(data)
