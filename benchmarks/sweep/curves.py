"""Nonlinear fits, with each of their options. Every call returns estimates and their errors."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize

import lsqlearn as lsq
from benchmarks.analysis import decay, peak
from benchmarks.sweep.job import Job
from lsqlearn.core.types import Floats

POINTS = (15, 200, 20_000)


class Curve(NamedTuple):
    model: Callable[..., Any]
    truth: list[float]
    start: list[float]


DECAY = Curve(decay, [2.5, 1.3, 0.5], [1.0, 1.0, 1.0])
PEAK = Curve(peak, [3.0, 2.2, 0.5, 0.4], [2.0, 2.0, 0.7, 0.0])


def sample(curve: Curve, points: int, *curves: int, wild: float = 0.0) -> tuple[Floats, Floats]:
    rng, x = np.random.default_rng(0), np.linspace(0, 4, points)
    y = curve.model(x, *curve.truth) + 0.05 * rng.normal(size=(*curves, points))
    return x, y + (rng.random(y.shape) < wild) * rng.normal(size=y.shape)


def ours(fit: Callable[..., Any], *arguments: Any, **options: Any) -> Floats:
    found = fit(*arguments, **options)
    assert found.stderr is not None
    return found.params


def scipy(*arguments: Any, **options: Any) -> Floats:
    params, cov = optimize.curve_fit(*arguments, **options)
    np.sqrt(np.diag(cov))
    return params


def leastsq(residuals: Callable[[Floats], Floats], start: Any) -> Floats:
    """SciPy's quickest call that also gives a covariance."""
    params, cov, *_ = optimize.leastsq(residuals, start, full_output=True)
    np.sqrt(np.diag(cov))
    return params


def without_floor(x: Floats, height: float, rate: float) -> Floats:
    return height * np.exp(-rate * x) + 0.5


def curve_job(call: str, data: tuple[Any, ...], mine: Any = None, theirs: Any = None) -> Job:
    """``mine`` are the options, which are SciPy's too unless it has ``theirs``."""
    mine, label = mine or {}, f"{len(data[2]):,} points"
    peer = partial(scipy, *data, **(mine if theirs is None else theirs))
    return Job(call, label, partial(ours, lsq.curve_fit, *data, **mine), {"SciPy": peer}, 1e-3)


def one_curve(points: int) -> Iterator[Job]:
    label, job = f"{points:,} points", curve_job
    x, y = sample(DECAY, points)
    plain = decay, x, y, DECAY.start
    yield job("curve_fit, a decay", plain)
    yield job("curve_fit, a peak", (peak, *sample(PEAK, points), PEAK.start))
    yield job("curve_fit, Series", (decay, pd.Series(x), pd.Series(y), DECAY.start))
    yield job("curve_fit, sigma", plain, {"sigma": 0.05 + x / 50, "absolute_sigma": True})
    yield job("curve_fit, bounds", plain, {"bounds": (0, [10, 1.2, 3])})
    yield job("curve_fit, dogleg", plain, {"method": "dogleg"}, {})
    yield Job(
        "curve_fit, fixed", label,
        lambda: ours(lsq.curve_fit, *plain, fixed={"floor": 0.5})[:2],
        {"SciPy": lambda: scipy(without_floor, x, y, DECAY.start[:2])}, 1e-5,
    )  # fmt: skip
    if points < 1000:
        cov = 0.05**2 * 0.5 ** np.abs(np.subtract.outer(np.arange(points), np.arange(points)))
        yield job("curve_fit, a matrix for sigma", plain, {"sigma": cov})

    # From its default of ones, SciPy finds this decay but not the peak.
    for name, curve in (("a decay", DECAY), ("a peak", PEAK)):
        data = curve.model, *sample(curve, points)
        yield Job(
            f"curve_fit with no p0, {name}", label, partial(ours, lsq.curve_fit, *data),
            {"differential_evolution": partial(evolved, *data, len(curve.truth))}, 1e-4,
            {"SciPy from ones": partial(scipy, *data)} if curve is DECAY else {},
        )  # fmt: skip


def evolved(model: Callable[..., Floats], x: Floats, y: Floats, n: int) -> Floats:
    def cost(p: Floats) -> float:
        return float(np.sum((model(x, *p) - y) ** 2))

    start = optimize.differential_evolution(cost, [(0.01, 5)] * n, rng=0, polish=False).x
    return scipy(model, x, y, start)


def circle(points: int) -> Job:
    rng = np.random.default_rng(0)
    angles, radii = rng.uniform(0, 4, points), rng.normal(2, 0.05, points)
    x, y = 1 + radii * np.cos(angles), radii * np.sin(angles) - 0.5

    def residuals(p: Any) -> Any:
        return np.sqrt((x - p[0]) ** 2 + (y - p[1]) ** 2) - p[2]

    start = [0.0, 0.0, 1.0]
    mine = partial(ours, lsq.least_squares, residuals, start)
    peers = {"SciPy's leastsq": partial(leastsq, residuals, start)}
    return Job("least_squares, a circle", f"{points:,} points", mine, peers, 1e-5)


def batch_job(call: str, x: Floats, Y: Any, mine: Any, theirs: Any, model: Any = decay) -> Job:
    start = DECAY.start[: 3 if model is decay else 2]
    each = theirs if isinstance(theirs, list) else [theirs] * len(Y)

    def loop() -> Any:
        pairs = zip(np.asarray(Y), each, strict=True)
        return [scipy(model, x, y, start, **options) for y, options in pairs]

    def batch() -> Floats:
        return ours(lsq.curve_fit_many, decay, x, Y, DECAY.start, **mine)[:, : len(start)]

    return Job(call, "{:,} × {:,}".format(*Y.shape), batch, {"SciPy loop": loop}, 1e-3)


def many_curves() -> Iterator[Job]:
    for curves, points in ((5, 15), (200, 50), (200, 5000)):
        yield batch_job("curve_fit_many", *sample(DECAY, points, curves), {}, {})
    x, Y = sample(DECAY, 50, 1000)
    yield batch_job("curve_fit_many, a frame", x, pd.DataFrame(Y[:200]), {}, {})
    yield batch_job("curve_fit_many, fixed", x, Y, {"fixed": {"floor": 0.5}}, {}, without_floor)
    for options in ({"sigma": 0.05 + x / 50}, {"bounds": (0, [10, 1.3, 3])}):
        yield batch_job(f"curve_fit_many, {next(iter(options))}", x, Y[:200], options, options)


def jobs() -> Iterator[Job]:
    for points in POINTS:
        yield from one_curve(points)
        yield circle(points)
    yield from many_curves()
