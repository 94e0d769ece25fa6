"""Curves with outliers, one at a time and in batches."""

from collections.abc import Iterator

import lsqlearn as lsq
from benchmarks.analysis import decay
from benchmarks.sweep.curves import DECAY, POINTS, batch_job, curve_job, sample
from benchmarks.sweep.job import Job

HUBER = lsq.Loss("huber", tuning=1)


def one_curve(points: int) -> Iterator[Job]:
    spoilt = decay, *sample(DECAY, points, wild=0.1), DECAY.start
    for name in ("huber", "cauchy"):
        # SciPy does not estimate a scale, so it is told the one that lsqlearn finds.
        bend = lsq.curve_fit(*spoilt, loss=name).scale * lsq.Loss(name).tuning
        told = {"loss": name, "f_scale": bend, "method": "trf"}
        yield curve_job(f"curve_fit, {name}", spoilt, {"loss": name}, told)


def many_curves() -> Iterator[Job]:
    x, Y = sample(DECAY, 50, 200, wild=0.1)
    told = {"loss": "huber", "f_scale": 0.07, "method": "trf"}
    yield batch_job(
        "curve_fit_many, huber at a given scale", x, Y, {"loss": HUBER, "scale": 0.07}, told
    )
    for name in ("huber", "cauchy"):
        fits, tuning = (
            lsq.curve_fit_many(decay, x, Y, DECAY.start, loss=name),
            lsq.Loss(name).tuning,
        )
        each = [told | {"loss": name, "f_scale": fits[k].scale * tuning} for k in range(len(Y))]
        yield batch_job(f"curve_fit_many, {name}", x, Y, {"loss": name}, each)


def jobs() -> Iterator[Job]:
    for points in POINTS:
        yield from one_curve(points)
    yield from many_curves()
