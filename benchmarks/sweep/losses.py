"""Curves with outliers, one at a time and in batches.

SciPy does not estimate a scale, so it is told the one that lsqlearn finds.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

import lsqlearn as lsq
from benchmarks.analysis import decay
from benchmarks.sweep.curves import DECAY, PEAK, POINTS, Curve, batch_job, curve_job, ours, sample
from benchmarks.sweep.job import Job
from lsqlearn.core.types import Floats

HUBER = lsq.Loss("huber", tuning=1)
# On about one curve in a hundred, lsqlearn takes a band of rows to be noisier and weights it less.
SLACK = 5e-3


def tukey(z: Floats) -> Floats:
    """Tukey's loss and two derivatives, as SciPy takes them: functions of the squared residual."""
    inside = np.maximum(1 - z, 0.0)
    return np.array([(1 - inside**3) / 3, inside**2, -2 * inside])


def soft_l1(u: Floats) -> Floats:
    return np.sqrt(1 + u * u) - 1


def untraceable(x: Floats, height: float, rate: float, floor: float) -> Floats:
    return decay(x, float(height), float(rate), float(floor))


def told(loss: Any, scale: float) -> dict[str, Any]:
    name = {"tukey": tukey, soft_l1: "soft_l1"}.get(loss, loss)
    return {"loss": name, "f_scale": scale * lsq.Loss(loss).tuning, "method": "trf"}


def robust_job(title: str, curve: Curve, points: int, loss: Any, **options: Any) -> Job:
    # SciPy has no robust start, and from afar Tukey's loss gives it no slope to follow.
    start = 1.02 * np.array(curve.truth) if loss == "tukey" else curve.start
    data, mine = (curve.model, *sample(curve, points, wild=0.1), start), {"loss": loss, **options}
    theirs = options | told(loss, lsq.curve_fit(*data, **mine).scale)
    return curve_job(f"curve_fit, {title}", data, mine, theirs)._replace(slack=SLACK)


def circle(points: int, loss: str) -> Job:
    rng = np.random.default_rng(0)
    angles, radii = rng.uniform(0, 4, points), rng.normal(2, 0.05, points)
    radii += (rng.random(points) < 0.1) * rng.normal(0, 0.5, points)
    x, y, start = 1 + radii * np.cos(angles), radii * np.sin(angles) - 0.5, [0.0, 0.0, 1.0]

    def residuals(p: Any) -> Any:
        return np.sqrt((x - p[0]) ** 2 + (y - p[1]) ** 2) - p[2]

    theirs = told(loss, lsq.least_squares(residuals, start, loss=loss).scale)
    mine = partial(ours, lsq.least_squares, residuals, start, loss=loss)
    peers: dict[str, Callable[[], Any]]
    peers = {"SciPy": lambda: optimize.least_squares(residuals, start, **theirs).x}
    return Job(f"least_squares, {loss}", f"{points:,} points", mine, peers, SLACK)


def one_curve(points: int) -> Iterator[Job]:
    for loss in ("huber", "cauchy", "tukey"):
        yield robust_job(loss, DECAY, points, loss)
    yield robust_job("huber, a peak", PEAK, points, "huber")
    yield robust_job("huber, sigma", DECAY, points, "huber", sigma=np.linspace(1, 2, points))
    yield robust_job("cauchy, bounds", DECAY, points, "cauchy", bounds=(0, [10, 1.2, 3]))
    yield robust_job("a loss of one's own", DECAY, points, soft_l1)
    yield robust_job("cauchy, untraced", DECAY._replace(model=untraceable), points, "cauchy")
    yield circle(points, "huber")
    yield circle(points, "cauchy")


def many_curves() -> Iterator[Job]:
    x, Y = sample(DECAY, 50, 200, wild=0.1)
    title, mine = "curve_fit_many, huber at a given scale", {"loss": HUBER, "scale": 0.07}
    yield batch_job(title, x, Y, mine, told("huber", 0.07 / lsq.Loss("huber").tuning))
    for loss, curves, points in ("huber", 200, 50), ("huber", 20, 2000), ("cauchy", 200, 30):
        x, Y = sample(DECAY, points, curves, wild=0.1)
        fits = lsq.curve_fit_many(decay, x, Y, DECAY.start, loss=loss)
        each = [told(loss, fits[k].scale) for k in range(curves)]
        yield batch_job(f"curve_fit_many, {loss}", x, Y, {"loss": loss}, each)._replace(slack=SLACK)


def jobs() -> Iterator[Job]:
    for points in POINTS:
        yield from one_curve(points)
    yield from many_curves()
