"""How often robust_fit recovers the true plane from contaminated data, and how precisely."""

import argparse
import sys
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

import lsqlearn as lsq
from benchmarks.reference import script
from benchmarks.tables import print_row, start_table
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import Floats
from lsqlearn.datasets.hyperplanes import KINDS, Problem, hyperplane

FRACTIONS, PARAMETERS = (0.1, 0.3, 0.5, 0.6, 0.7, 0.8), (5, 20)
VARIANTS: dict[str, dict[str, Any]] = {
    "normal inputs": {"inputs": "normal", "noise": "normal"},
    "heavy-tailed inputs": {"inputs": "heavy-tailed"},
    "mixed units": {"mixed_units": True, "noise": "normal"},
    "large offsets": {"offsets": True},
}
CLEAN_SIZES = ((6, 2), (10, 2), (20, 2), (20, 5), (30, 10), (50, 5), (100, 20), (1000, 5))
Maker = Callable[[float, int, int], Problem]


class Outcome(NamedTuple):
    """The errors, in epsilons, are those of robust_fit and of OLS on the true inliers."""

    recovered: bool
    error: float
    best_error: float
    seconds: float
    peer_recovered: bool


def reference_kinds() -> dict[str, list[Maker]]:
    """The problems of the reference folder, or none if it is absent."""
    module = script("contamination.py")

    def make(kind: str, fraction: float, parameters: int, seed: int) -> Problem:
        return Problem(*module["make"](kind, fraction, parameters, seed), module["EPSILON"])

    return {kind: [partial(make, kind)] for kind in module.get("KINDS", ())}


def added_kinds() -> dict[str, list[Maker]]:
    """Each variant with the kinds that leave a gap, and overlapping outliers with each variant."""

    def make(kind: str, variant: str, fraction: float, parameters: int, seed: int) -> Problem:
        return hyperplane(kind, fraction, parameters=parameters, seed=seed, **VARIANTS[variant])

    apart = [kind for kind in KINDS if kind != "overlapping"]
    kinds = {name: [partial(make, kind, name) for kind in apart] for name in VARIANTS}
    return {**kinds, "overlapping": [partial(make, "overlapping", name) for name in VARIANTS]}


def scikit_learn_ransac(problem: Problem, seed: int) -> Floats:
    from sklearn.linear_model import RANSACRegressor

    peer = RANSACRegressor(residual_threshold=problem.epsilon, random_state=seed)
    with warnings.catch_warnings(action="ignore"):
        try:
            model = peer.fit(problem.X, problem.y).estimator_
        except ValueError:  # it found no consensus
            return np.full(len(problem.params), np.nan)
    return np.append(model.coef_, model.intercept_)


def attempt(problem: Problem, seed: int, told_epsilon: bool, peer: bool) -> Outcome:
    """A fit that says it found no consensus has not recovered, whatever its parameters."""
    began = perf_counter()
    fit = lsq.robust_fit(
        problem.X, problem.y, problem.epsilon if told_epsilon else None, strict=False
    )
    seconds = perf_counter() - began
    best = lsq.ols(problem.X[problem.inliers], problem.y[problem.inliers])
    return Outcome(
        fit.converged and problem.recovered(fit.params),
        problem.distance(fit.params) / problem.epsilon,
        problem.distance(best.params) / problem.epsilon,
        seconds,
        peer and problem.recovered(scikit_learn_ransac(problem, seed)),
    )


def print_recovery(
    kinds: dict[str, list[Maker]], seeds: range, told_epsilon: bool = True, peer: bool = True
) -> None:
    """A row for each kind. Where a kind has several makers, they take turns."""
    fractions = FRACTIONS if told_epsilon else [f for f in FRACTIONS if f <= 0.5]
    start_table(
        "Kind", "Problems", "Recovered", "RANSACRegressor", "Error ratio", "Median, worst seconds"
    )
    everything: list[Outcome] = []
    cases = list(product(fractions, PARAMETERS, seeds))
    for kind, makers in kinds.items():
        outcomes: list[Outcome] = []
        with Progress(kind, len(cases)) as progress:
            for fraction, parameters, seed in cases:
                progress.update(len(outcomes), "problems")
                problem = makers[seed % len(makers)](fraction, parameters, seed)
                outcomes.append(attempt(problem, seed, told_epsilon, peer))
        everything += outcomes
        print_summary(kind, outcomes, peer)
    print_summary("all", everything, peer)


def print_summary(kind: str, outcomes: list[Outcome], peer: bool) -> None:
    recovered, error, best_error, seconds, peer_recovered = map(
        np.array, zip(*outcomes, strict=True)
    )
    ratio = np.median((error / best_error)[recovered]) if recovered.any() else np.nan
    print_row(
        kind,
        len(outcomes),
        f"{recovered.mean():.1%}",
        f"{peer_recovered.mean():.1%}" if peer else "not run",
        f"{ratio:.2f}",
        f"{np.median(seconds):.2f}, {seconds.max():.2f}",
    )


def print_efficiency(seeds: range) -> None:
    """Without epsilon, on clean normal data: the variance of OLS over that of robust_fit."""
    start_table("Rows", "Parameters", "Efficiency", "Equal to OLS")
    for m, n in CLEAN_SIZES:
        ols_squares, squares, equal = 0.0, 0.0, 0
        with Progress(f"{m} rows", len(seeds)) as progress:
            for done, seed in enumerate(seeds):
                progress.update(done, "samples")
                rng = np.random.default_rng([seed, m, n])
                X, y = rng.normal(size=(m, n - 1)), rng.normal(size=m)
                fit = lsq.robust_fit(X, y)
                ols_squares += np.sum(lsq.ols(X, y).params ** 2)
                squares, equal = squares + np.sum(fit.params**2), equal + fit.inliers.all()
        print_row(f"{m:,}", n, f"{ols_squares / squares:.0%}", f"{equal / len(seeds):.0%}")


def main(arguments: list[str] | None = None) -> None:
    parts = ("reference", "added", "no-epsilon", "efficiency")
    parser = argparse.ArgumentParser(prog="python -m benchmarks.recovery", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--repeats", type=int, default=10, help="problems of each sort")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--no-peer", action="store_true", help="leave out scikit-learn's RANSAC")
    options = parser.parse_args(arguments)
    if options.repeats < 1 or options.first_seed < 0:
        parser.error("--repeats must be positive, and --first-seed cannot be negative")
    first, peer, reference = options.first_seed, not options.no_peer, reference_kinds()
    seeds = range(first, first + options.repeats)
    sections = {
        "reference": lambda: print_recovery(reference, seeds, peer=peer),
        "added": lambda: print_recovery(added_kinds(), seeds, peer=peer),
        "no-epsilon": lambda: print_recovery(
            reference | added_kinds(), seeds, told_epsilon=False, peer=False
        ),
        "efficiency": lambda: print_efficiency(range(first, first + 20 * options.repeats)),
    }
    for told in (True, False):  # so that no fit's time is compilation
        attempt(hyperplane(), 0, told, peer=False)
    for name in options.only:
        if name == "reference" and not reference:
            print("No reference data: set LSQLEARN_REFERENCE_DATA to its folder.", file=sys.stderr)
            continue
        print(f"\n## {name}")
        sections[name]()


if __name__ == "__main__":
    main()
