"""Curves with errors in x, counts, complex values, or several data sets."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
from odrpack import odr_fit
from scipy import optimize

import lsqlearn as lsq
from benchmarks.analysis import decay, line
from benchmarks.sweep.curves import DECAY, PEAK, POINTS, Curve, leastsq, ours, sample
from benchmarks.sweep.job import Call, Job
from lsqlearn.core.types import Floats

LINE = Curve(line, [2.0, 1.0], [1.0, 0.0])
fit = partial(ours, lsq.curve_fit)


def untraced_decay(x: Floats, height: float, rate: float, floor: float) -> Floats:
    return decay(x, height, float(rate), floor)


def odrpacks(model: Any, x: Any, y: Any, start: Any, sigma_x: Any, sigma: Any) -> dict[str, Call]:
    """SciPy's wrapper is the quicker, for as long as SciPy has it."""

    def wrapped() -> Floats:
        weights = {"weight_x": sigma_x**-2, "weight_y": sigma**-2}
        return odr_fit(lambda x, p: model(x, *p), x, y, start, **weights).beta

    def scipys() -> Floats:
        data = odr.Data(x, y, wd=sigma_x**-2, we=sigma**-2)
        return odr.ODR(data, odr.Model(lambda p, x: model(x, *p)), start).run().beta

    try:
        with warnings.catch_warnings(action="ignore"):
            from scipy import odr
    except ImportError:
        return {"ODRPACK": wrapped}
    return {"ODRPACK": wrapped, "scipy.odr": scipys}


def errors_in_x(points: int) -> Iterator[Job]:
    label, rng = f"{points:,} points", np.random.default_rng(1)
    curves = {"a decay": DECAY, "a peak": PEAK, "a line": LINE}
    if points == 200:
        curves["untraced"] = DECAY._replace(model=untraced_decay)
    for name, curve in curves.items():
        x, y = sample(curve, points)
        sigma_x = rng.uniform(0.02, 0.1, points) if curve is LINE else 0.03
        data = curve.model, rng.normal(x, sigma_x), y, curve.start
        peers = odrpacks(*data, sigma_x, 0.05)
        mine = partial(fit, *data, sigma=0.05, sigma_x=sigma_x)
        yield Job(f"curve_fit, sigma_x, {name}", label, mine, peers, 1e-3)


def deviances(model: Callable[..., Floats], x: Floats, y: Any, p: Floats) -> Floats:
    mean = model(x, *p)
    return np.sign(mean - y[0]) * np.sqrt(2 * (mean - y[0] - y[0] * np.log(mean / y[1])))


def growth(x: Floats, level: float, rate: float) -> Floats:
    return np.exp(level + rate * x)


def counts(points: int) -> Iterator[Job]:
    label, rng, x = f"{points:,} points", np.random.default_rng(0), np.linspace(0, 4, points)
    curves = {
        "a decay": Curve(decay, [90, 1.3, 15], [50.0, 1.0, 10.0]),
        "a faint peak": Curve(PEAK.model, [12, 2.2, 0.4, 0.7], [8.0, 2.0, 0.6, 1.0]),
        "log-linear": Curve(growth, [3, -0.5], [2.0, 0.0]),
    }
    if points == 200:
        curves["untraced"] = curves["a decay"]._replace(model=untraced_decay)
    for name, (model, truth, start) in curves.items():
        y = rng.poisson(model(x, *truth))
        residuals = partial(deviances, model, x, (1.0 * y, np.maximum(y, 1.0)))
        peers: dict[str, Call] = {"SciPy": partial(leastsq, residuals, start)}
        if model is growth:
            peers["statsmodels"] = partial(glm, x, y)
        mine = partial(fit, model, x, y, start, noise="poisson")
        yield Job(f"curve_fit, counts, {name}", label, mine, peers, 1e-3)


def glm(x: Floats, y: Any) -> Floats:
    found = sm.GLM(y, sm.add_constant(x), family=sm.families.Poisson()).fit()
    return found.params + 0 * found.bse


def impedance(w: Floats, series: float, parallel: float, time: float) -> Any:
    return series + parallel / (1 + 1j * w * time)


def complex_y(points: int) -> Job:
    rng, w = np.random.default_rng(0), np.linspace(0, 4, points)
    z = impedance(w, 1.0, 3.0, 0.8) + 0.02 * rng.normal(size=(points, 2)) @ [1, 1j]
    mine = partial(fit, impedance, w, z, DECAY.start)
    theirs = partial(leastsq, lambda p: (impedance(w, *p) - z).view(float), DECAY.start)
    return Job("curve_fit, complex y", f"{points:,} points", mine, {"SciPy": theirs}, 1e-5)


def data_sets(points: int) -> Iterator[Job]:
    label, rng = f"{points:,} points", np.random.default_rng(0)
    x, sets = np.linspace(0, 4, points), np.arange(points) % 3
    y = decay(x, 2.0 + sets, 1.3, 0.5) + 0.05 * rng.normal(size=points)
    frame = pd.DataFrame({"x": x, "y": y, "run": np.array(["a", "b", "c"])[sets]})
    joint = partial(fit, decay, p0=DECAY.start, shared=["rate", "floor"])

    def by_hand(x: Floats, y: Floats, sets: Any) -> Floats:
        return leastsq(lambda p: decay(x, p[sets], p[3], p[4]) - y, np.ones(5))

    def from_the_frame() -> Floats:
        return by_hand(frame.x.to_numpy(), frame.y.to_numpy(), frame.run.factorize()[0])

    mine, theirs = partial(joint, x, y, by=sets), partial(by_hand, x, y, sets)
    yield Job("curve_fit, three data sets", label, mine, {"SciPy": theirs}, 1e-5)
    yield Job(
        "curve_fit, three data sets in a frame", label,
        lambda: joint(frame.x, frame.y, by=frame.run), {"SciPy": from_the_frame}, 1e-5,
    )  # fmt: skip


def peaks_of_one_width(sets: int, points: int) -> Job:
    rng, run = np.random.default_rng(0), np.repeat(np.arange(sets), points)
    x = np.tile(np.linspace(0, 4, points), sets)
    heights, centres = rng.uniform(2, 4, sets), rng.uniform(1.7, 2.3, sets)
    y = rng.normal(PEAK.model(x, heights[run], centres[run], 0.5, 0.4), 0.05)

    def residuals(p: Floats) -> Floats:
        return PEAK.model(x, p[run], p[sets:][run], p[-2], p[-1]) - y

    options = {"by": run, "shared": ["width", "floor"]}
    mine = partial(fit, PEAK.model, x, y, PEAK.start, **options)
    theirs = partial(leastsq, residuals, np.repeat(PEAK.start, [sets, sets, 1, 1]))
    data = f"{sets} sets of {points}"
    return Job("curve_fit, peaks of one width", data, mine, {"SciPy": theirs}, 1e-5)


def combinations() -> Iterator[Job]:
    label, rng = "200 points", np.random.default_rng(2)
    x, sets = np.linspace(0, 4, 200), np.arange(200) % 3
    y, start = rng.poisson(decay(x, 60 + 20 * sets, 1.3, 9)), [50.0, 1.0, 10.0]
    counted = 1.0 * y, np.maximum(y, 1.0)
    one = partial(deviances, decay, x, counted)
    each = partial(deviances, lambda x, *p: decay(x, np.take(p, sets), *p[3:]), x, counted)

    def bounded() -> Floats:
        found = optimize.least_squares(one, start, bounds=(0, [200, 1.2, 50]))
        return found.x + 0 * np.diag(np.linalg.inv(found.jac.T @ found.jac))

    def evolved() -> Floats:
        ranges = [(1, 200), (0.01, 5), (1, 50)]
        found = optimize.differential_evolution(
            lambda p: np.sum(one(p) ** 2), ranges, rng=0, polish=False
        )
        return leastsq(one, found.x)

    mine = partial(fit, decay, x, y, noise="poisson")
    within = partial(mine, start, bounds=(0, [200, 1.2, 50]))
    yield Job("curve_fit, counts, bounds", label, within, {"SciPy": bounded}, 1e-3)
    yield Job(
        "curve_fit, counts, no p0", label, mine, {"differential_evolution": evolved}, 1e-3,
        {"SciPy from ones": partial(leastsq, one, np.ones(3))},
    )  # fmt: skip
    joint = partial(mine, start, by=sets, shared=["rate", "floor"])
    theirs = partial(leastsq, each, np.repeat(start, [3, 1, 1]))
    yield Job("curve_fit, counts, three data sets", label, joint, {"SciPy": theirs}, 1e-3)


def jobs() -> Iterator[Job]:
    for points in POINTS:
        yield from errors_in_x(points)
        yield from counts(points)
        yield complex_y(points)
        yield from data_sets(points)
    yield from combinations()
    for sets, points in ((2, 30), (6, 100), (20, 50)):
        yield peaks_of_one_width(sets, points)
