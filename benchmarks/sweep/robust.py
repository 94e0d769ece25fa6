"""Robust linear fits.

`robust_pca` and `rr` have no row, since no peer solves their problems. The searches draw their own
samples and end on their own refits, so they agree with a peer only to within the noise.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import statsmodels.api as sm
from sklearn import linear_model
from statsmodels.robust import norms
from statsmodels.robust.resistant_linear_model import RLMDetSMM

import lsqlearn as lsq
from benchmarks.highs import reweighting, weighted_step, with_ones
from benchmarks.sweep.job import Call, Job

TINY, USUAL, LARGE, WIDE = (40, 3), (1000, 8), (50_000, 12), (2000, 120)
NOISE, EPSILON = 0.1, 0.3
WITHIN_NOISE = 0.05


class Data(NamedTuple):
    """``design`` is X with a column of ones, for the peers that would otherwise have to add it."""

    label: str
    X: Any
    y: Any
    design: Any


def spoilt(size: tuple[int, int], share: float = 0.1, far: bool = False) -> Data:
    """That share of the rows have a wrong y. If ``far``, they also lie far out in X."""
    rng, (m, width) = np.random.default_rng(size), size
    X, bad = rng.normal(size=size), rng.permutation(m) < share * m
    y = X @ rng.uniform(1, 2, width) + 1 + NOISE * rng.normal(size=m)
    y[bad] += rng.choice([-1, 1], bad.sum()) * rng.uniform(2, 10, bad.sum())
    X[bad] *= 10 if far else 1
    label = f"{m:,} × {width}, {share:.0%} {'far ' * far}outliers"
    return Data(label, X, y, with_ones(X))


def as_frame(data: Data) -> Data:
    X = pd.DataFrame(data.X).add_prefix("x")
    return Data(f"{data.label}, a frame", X, pd.Series(data.y), X.assign(const=1.0))


def with_errors(fit: Callable[..., Any], data: Data, *args: Any, **options: Any) -> Call:
    def call() -> Any:
        found = fit(data.X, data.y, *args, **options)
        return (found.params, found.stderr)[0]

    return call


def params_of(fit: Callable[..., Any], data: Data, *args: Any, **options: Any) -> Call:
    return lambda: fit(data.X, data.y, *args, **options).params


def statsmodels(model: Callable[..., Any], y: Any, design: Any, **options: Any) -> Call:
    def call() -> Any:
        found = model(y, design, **options).fit()
        return (found.params, found.bse)[0]

    return call


def rlm(data: Data, norm: Any = None) -> Call:
    return statsmodels(sm.RLM, data.y, data.design, M=norm)


def mm(data: Data) -> Call:
    return statsmodels(RLMDetSMM, data.y, data.design, col_indices=range(data.X.shape[1]))


def scikit_learn(model: Any, data: Data) -> Call:
    def call() -> Any:
        found = getattr(model.fit(data.X, data.y), "estimator_", model)
        return np.append(found.coef_, found.intercept_)

    return call


def ransac_regressor(data: Data, epsilon: float | None = EPSILON, **options: Any) -> Call:
    model = linear_model.RANSACRegressor(residual_threshold=epsilon, random_state=0, **options)
    return scikit_learn(model, data)


def usual_inputs() -> list[Data]:
    arrays = [spoilt(size) for size in (TINY, USUAL, LARGE)]
    return [*arrays, as_frame(arrays[0]), as_frame(arrays[2])]


def irls_jobs() -> Iterator[Job]:
    data = spoilt(TINY)
    peers = {"statsmodels RLM": rlm(data)}
    yield Job("irls, Huber, parameters only", data.label, params_of(lsq.irls, data), peers, 1e-6)
    for data in [*usual_inputs(), spoilt(WIDE)]:
        ours, peers = with_errors(lsq.irls, data), {"statsmodels RLM": rlm(data)}
        # This one takes its scale by another rule.
        bare = {"HuberRegressor": scikit_learn(linear_model.HuberRegressor(), data)}
        yield Job("irls, Huber", data.label, ours, peers, WITHIN_NOISE, bare)
    for data in usual_inputs()[:4]:
        peers = {"statsmodels RLM": rlm(data, norms.TukeyBiweight())}
        yield Job("irls, Tukey", data.label, with_errors(lsq.irls, data, loss="tukey"), peers, 1e-4)
    for data in (spoilt(size, 0.2, far=True) for size in (TINY, USUAL)):
        ours = with_errors(lsq.irls, data, loss="tukey")
        yield Job("irls, Tukey", data.label, ours, {"statsmodels MM": mm(data)}, WITHIN_NOISE)
    for data in map(spoilt, (TINY, USUAL)):
        ours = with_errors(lsq.irls, data, loss="cauchy")
        peers = {"statsmodels RLM": rlm(data, norms.StudentT(c=2.385, df=1))}
        yield Job("irls, Cauchy", data.label, ours, peers, 1e-4)
        ours = with_errors(lsq.irls, data, cov="classical")
        yield Job("irls, classical errors", data.label, ours, {"statsmodels RLM": rlm(data)}, 1e-6)
        root = np.linspace(0.5, 2, len(data.y))
        ours = with_errors(lsq.irls, data, weights=root**2)
        peers = {"statsmodels RLM": statsmodels(sm.RLM, root * data.y, root[:, None] * data.design)}
        yield Job("irls, weights", data.label, ours, peers, 1e-6)
    data = spoilt(USUAL)
    ours = with_errors(lsq.irls, data, loss=lambda u: np.log1p((u / 2.385) ** 2))
    peers = {"statsmodels RLM": rlm(data, norms.StudentT(c=2.385, df=1))}
    yield Job("irls, a loss of one's own", data.label, ours, peers, 1e-4)
    ours, peers = (
        params_of(lsq.m_estimator, data, EPSILON),
        {"statsmodels RLM": rlm(data, norms.TukeyBiweight())},
    )
    yield Job("m_estimator", data.label, ours, peers, 1e-4)


def ransac_jobs() -> Iterator[Job]:
    for data in usual_inputs():
        ours, peers = (
            params_of(lsq.ransac, data, EPSILON),
            {"RANSACRegressor": ransac_regressor(data)},
        )
        yield Job("ransac", data.label, ours, peers, WITHIN_NOISE)
    data = spoilt((1000, 3), 0.4)
    for score in ("ransac", "msac", "mlesac", "lmeds"):
        ours = params_of(lsq.ransac, data, EPSILON, score=score)
        yield Job(
            f"ransac, {score}",
            data.label,
            ours,
            {"RANSACRegressor": ransac_regressor(data)},
            WITHIN_NOISE,
        )


def highs(data: Data, **options: Any) -> Call:
    X, y = np.asarray(data.design), np.asarray(data.y)
    return lambda: reweighting(X, y, EPSILON, **options)[-1]


def ssr3_jobs() -> Iterator[Job]:
    # Among few outliers, many planes have every inlier within ε, and the solvers may pick any.
    tiny, usual = spoilt(TINY, 0.4), spoilt(USUAL, 0.4)
    for data in (tiny, as_frame(tiny), usual, spoilt((5000, 12), 0.4)):
        yield Job(
            "ssr3", data.label, params_of(lsq.ssr3, data, EPSILON), {"HiGHS": highs(data)}, 1e-6
        )
    for data in (tiny, usual):
        ours = params_of(lsq.ssr3, data, 0.0, reweight=False, self_scale=False)
        peers = {
            "HiGHS": partial(weighted_step, data.design, data.y, 0.0, np.ones(len(data.y))),
            "statsmodels QuantReg": statsmodels(sm.QuantReg, data.y, data.design),
        }
        yield Job("ssr3 as least absolute deviations", data.label, ours, peers, 1e-3)


def robust_fit_jobs() -> Iterator[Job]:
    for data in [*usual_inputs()[:4], spoilt((200, 5), 0.0), spoilt((200, 5), 0.35)]:
        # Against a few wrong y, Tukey's loss from least squares gets the same fit with its errors.
        peers = {"statsmodels RLM": rlm(data, norms.TukeyBiweight())}
        bare = {"RANSACRegressor": ransac_regressor(data)}
        yield Job("robust_fit", data.label, with_errors(lsq.robust_fit, data), peers, WITHIN_NOISE)
        ours = with_errors(lsq.robust_fit, data, EPSILON)
        yield Job("robust_fit with ε", data.label, ours, peers, WITHIN_NOISE, bare)
    for data in (spoilt(size, 0.2, far=True) for size in (TINY, USUAL)):
        ours = with_errors(lsq.robust_fit, data)
        yield Job("robust_fit", data.label, ours, {"statsmodels MM": mm(data)}, WITHIN_NOISE)
    data = spoilt((1000, 3), 0.7)
    bare = {"RANSACRegressor": ransac_regressor(data, max_trials=10_000)}
    yield Job(
        "robust_fit with ε",
        data.label,
        params_of(lsq.robust_fit, data, EPSILON),
        bare,
        WITHIN_NOISE,
    )


def jobs() -> Iterator[Job]:
    for family in (irls_jobs, ransac_jobs, ssr3_jobs, robust_fit_jobs):
        yield from family()
