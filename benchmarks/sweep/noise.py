"""Curves with errors in x, counts, complex values, or several data sets."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from odrpack import odr_fit

import lsqlearn as lsq
from benchmarks.analysis import decay
from benchmarks.sweep.curves import DECAY, POINTS, leastsq, ours, sample
from benchmarks.sweep.job import Job
from lsqlearn.core.types import Floats


def other_noise(points: int) -> Iterator[Job]:
    label, rng = f"{points:,} points", np.random.default_rng(0)
    x, y = sample(DECAY, points)
    blurred = x + 0.03 * rng.normal(size=points)

    def odrpack() -> Floats:
        weights = {"weight_x": 0.03**-2, "weight_y": 0.05**-2}
        return odr_fit(lambda x, p: decay(x, *p), blurred, y, DECAY.start, **weights).beta

    options = {"sigma": 0.05, "sigma_x": 0.03}
    mine = partial(ours, lsq.curve_fit, decay, blurred, y, DECAY.start, **options)
    yield Job("curve_fit, sigma_x", label, mine, {"ODRPACK": odrpack}, 1e-3)

    counts, start = rng.poisson(decay(x, 90, 1.3, 15)).astype(float), [50.0, 1.0, 10.0]

    def deviances(p: Floats) -> Floats:
        mean = decay(x, *p)
        return np.sign(mean - counts) * np.sqrt(
            2 * (mean - counts - counts * np.log(mean / counts))
        )

    mine = partial(ours, lsq.curve_fit, decay, x, counts, start, noise="poisson")
    yield Job("curve_fit, counts", label, mine, {"SciPy": lambda: leastsq(deviances, start)}, 1e-4)

    def impedance(w: Floats, series: float, parallel: float, time: float) -> Any:
        return series + parallel / (1 + 1j * w * time)

    z = impedance(x, 1.0, 3.0, 0.8) + 0.02 * rng.normal(size=(points, 2)) @ [1, 1j]
    mine = partial(ours, lsq.curve_fit, impedance, x, z, DECAY.start)
    theirs = partial(leastsq, lambda p: (impedance(x, *p) - z).view(float), DECAY.start)
    yield Job("curve_fit, complex y", label, mine, {"SciPy": theirs}, 1e-5)

    sets = np.arange(points) % 3
    levels = decay(x, 2.0 + sets, 1.3, 0.5) + 0.05 * rng.normal(size=points)

    def joint(p: Floats) -> Floats:
        return decay(x, p[sets], p[3], p[4]) - levels

    options = {"by": sets, "shared": ["rate", "floor"]}
    yield Job(
        "curve_fit, three data sets", label,
        lambda: np.sort(ours(lsq.curve_fit, decay, x, levels, DECAY.start, **options)),
        {"SciPy": lambda: np.sort(leastsq(joint, np.ones(5)))}, 1e-5,
    )  # fmt: skip


def jobs() -> Iterator[Job]:
    for points in POINTS:
        yield from other_noise(points)
