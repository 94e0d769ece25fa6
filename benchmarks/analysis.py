"""How often the intervals of a finished fit hold the truth: ``python -m benchmarks.analysis``."""

from collections.abc import Callable
from typing import Any

import numpy as np

import lsqlearn as lsq
from benchmarks.tables import print_row, start_table
from lsqlearn.core.types import Floats

# Given a generator, whether each of a few named intervals holds the truth.
Trial = Callable[[np.random.Generator], dict[str, bool]]
TRIALS = 2000


def decay(x: Floats, height: float, rate: float, floor: float) -> Floats:
    return height * np.exp(-rate * x) + floor


def peak(x: Floats, height: float, centre: float, width: float, floor: float) -> Floats:
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2) + floor


def rise(x: Floats, top: float, rate: float) -> Floats:
    return top * (1 - np.exp(-rate * x))


def line(x: Floats, slope: float, intercept: float) -> Floats:
    return slope * x + intercept


def holds(interval: Any, truth: float) -> bool:
    return bool(interval[0] <= truth <= interval[1])


def few_rows_of_a_rise(rng: np.random.Generator) -> dict[str, bool]:
    x = np.linspace(0.5, 8, 10)
    fit = lsq.curve_fit(rise, x, rise(x, 20, 0.5) + rng.normal(size=10), [20, 0.5])
    top, rate = fit.confidence_intervals(method="profile")
    half_time = fit.derived(lambda rate: np.log(2) / rate)
    return {
        "Profile of the top of a rise, 10 rows": holds(top, 20),
        "Profile of its rate": holds(rate, 0.5),
        "Bootstrap of its rate": holds(fit.confidence_intervals(method="bootstrap")[1], 0.5),
        "Derived half-time": holds(half_time.interval, np.log(2) / 0.5),
    }


def area_of_a_peak(rng: np.random.Generator) -> dict[str, bool]:
    x, truth = np.linspace(0, 6, 60), [3.0, 3.0, 0.6, 0.5]
    sigma = 0.1 * np.sqrt(peak(x, *truth))
    y = rng.normal(peak(x, *truth), sigma)
    fit = lsq.curve_fit(peak, x, y, truth, sigma=sigma, absolute_sigma=True)
    area = fit.derived(lambda height, width: height * width)
    return {"Derived area of a peak, known sigma": holds(area.interval, 1.8)}


def unequal_noise(rng: np.random.Generator) -> dict[str, bool]:
    x = rng.normal(size=100)
    fit = lsq.ols(x, 2 * x + (0.3 + np.abs(x)) * rng.normal(size=100), cov="sandwich")
    return {"Sandwich slope, unequal noise, 100 rows": holds(fit.confidence_intervals()[0], 2)}


def each_parameter(title: str, fit: lsq.Fit, truth: list[float]) -> dict[str, bool]:
    rows = zip(fit.names, fit.confidence_intervals(), truth, strict=True)
    return {f"{title}: {name}": holds(interval, value) for name, interval, value in rows}


def few_counts(rng: np.random.Generator) -> dict[str, bool]:
    x, truth = np.linspace(0, 6, 100), [20.0, 1.0, 1.0]
    fit = lsq.curve_fit(decay, x, rng.poisson(decay(x, *truth)), truth, noise="poisson")
    return each_parameter("Poisson decay to 1 count a bin", fit, truth)


def errors_in_x(rng: np.random.Generator) -> dict[str, bool]:
    x, truth = np.linspace(0, 10, 30), [2.0, 1.0]
    x, y = rng.normal(x, 0.4), rng.normal(line(x, *truth), 0.5)
    fit = lsq.curve_fit(line, x, y, truth, sigma=0.5, sigma_x=0.4)
    return each_parameter("Line with errors in x, 30 rows", fit, truth)


def shared_rate(rng: np.random.Generator) -> dict[str, bool]:
    x, run, truth = np.tile(np.linspace(0.5, 8, 8), 3), np.repeat([0, 1, 2], 8), [10, 20, 30, 0.5]
    y = rng.normal(rise(x, np.take(truth, run), 0.5), 0.5)
    fit = lsq.curve_fit(rise, x, y, [20, 0.5], by=run, shared=["rate"])
    return each_parameter("Three rises that share a rate", fit, truth)


SIMULATIONS: list[Trial] = [
    few_rows_of_a_rise,
    area_of_a_peak,
    unequal_noise,
    few_counts,
    errors_in_x,
    shared_rate,
]


def coverage() -> None:
    start_table("95% interval", f"Covers, in {TRIALS:,} trials")
    for trial in SIMULATIONS:
        outcomes = [trial(np.random.default_rng(seed)) for seed in range(TRIALS)]
        for name in outcomes[0]:
            print_row(name, f"{np.mean([outcome[name] for outcome in outcomes]):.1%}")


if __name__ == "__main__":
    coverage()
