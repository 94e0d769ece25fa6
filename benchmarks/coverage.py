"""How often the 95% intervals of robust fits hold the truth, on data that is awkward but honest.

A design is one choice from each of `FACTORS`. Its x is fixed, and its noise is drawn afresh for
each fit. The noise is symmetric, so the truth is the parameters that made the data, except on a
floor. No line or curve fits that, and the truth is then what the same fit gives with a great many
rows at each x.
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

import lsqlearn as lsq
from benchmarks.tables import print_row, start_table
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import Floats

FACTORS = {
    "layout": ("line", "skewed x", "two groups", "rare group", "triplicates"),
    "spread": ("equal", "unequal"),
    "noise": ("normal", "heavy tails", "outliers"),
    "recorded": ("in full", "rounded", "floor"),
    "rows": (20, 100, 1000),
}
# Rounding is to twice the noise, so that most rows tie. A floor takes this share of the rows.
STEP, FLOOR_SHARE = 2.0, 0.55
MOST_BATCHES, ROWS_FOR_THE_LIMIT = 12, 60_000


class Design(NamedTuple):
    layout: str
    spread: str
    noise: str
    recorded: str
    rows: int


class Method(NamedTuple):
    """``fit`` takes X, whose first column is x and the rest dummies, and y."""

    fit: Callable[[Floats, Floats], lsq.Fit]
    curved: bool = False


def decay(X: Floats, *params: float) -> Floats:
    """A rate, a shift for each dummy, and a height."""
    rate, *shifts, height = params
    return height * np.exp(-rate * X[0]) + sum(b * x for b, x in zip(shifts, X[1:], strict=True))


def fit_decay(loss: str | None, X: Floats, y: Floats) -> lsq.Fit:
    return lsq.curve_fit(decay, X.T, y, [0.3, *np.zeros(X.shape[1] - 1), 15.0], loss=loss)


METHODS = {
    "huber": Method(lsq.irls),
    "tukey": Method(partial(lsq.irls, loss="tukey")),
    "robust_fit": Method(lsq.robust_fit),
    "curve-huber": Method(partial(fit_decay, "huber"), curved=True),
    "curve-tukey": Method(partial(fit_decay, "tukey"), curved=True),
}


class Experiment:
    """A design's x and true parameters, from which any number of y can be drawn."""

    def __init__(self, design: Design, curved: bool, seed: int) -> None:
        self.design, self.rng = design, np.random.default_rng(seed)
        m = design.rows
        x = self.rng.permutation(np.linspace(0, 4, m))
        group, self.sigma = np.zeros(m, int), 0.2 + 0.4 * x
        if design.layout == "skewed x":
            x = self.rng.lognormal(0, 0.6, m)
            self.sigma = x / 1.2
        elif design.layout == "triplicates":  # in a large design, the other rows form one batch
            group = np.arange(m)[::-1] // 3 + 1
            group[group > min(MOST_BATCHES, m // 3 - 1)] = 0
            self.sigma = np.where(group % 3 == 1, 3.0, 1.0)
        elif design.layout != "line":
            group = 1 * (np.arange(m) < (m // 2 if design.layout == "two groups" else m // 5))
            self.sigma = np.where(group, 5.0, 1.0)
        if design.spread == "equal":
            self.sigma = np.ones(m)
        self.X = np.column_stack([x, np.eye(group.max() + 1)[group, 1:]])
        shifts = self.rng.normal(0, 1, group.max())
        self.params = np.array([0.4, *shifts, 20.0] if curved else [1.3, *shifts, 0.7])
        line = self.X @ self.params[:-1] + self.params[-1]
        self.mean = decay(self.X.T, *self.params) if curved else line
        self.floor = float(np.quantile(self.mean, FLOOR_SHARE))

    def draw(self, copies: int = 1) -> Floats:
        design, rng, shape = self.design, self.rng, (copies, self.design.rows)
        noise = (
            rng.standard_t(3, shape) if design.noise == "heavy tails" else rng.normal(size=shape)
        )
        if design.noise == "outliers":
            wild = rng.choice([-1, 1], shape) * rng.uniform(10, 30, shape)
            noise = np.where(rng.random(shape) < 0.1, wild, noise)
        y = (self.mean + self.sigma * noise).ravel()
        if design.recorded == "rounded":
            return STEP * np.round(y / STEP)
        return np.maximum(y, self.floor) if design.recorded == "floor" else y

    def truth(self, method: Method) -> Floats:
        if self.design.recorded != "floor":
            return self.params
        copies = ROWS_FOR_THE_LIMIT // self.design.rows
        return method.fit(np.tile(self.X, (copies, 1)), self.draw(copies)).params

    def kinds(self) -> list[Floats]:
        """The parameters in sets of a kind: first, last, and the shifts of like groups."""
        n = len(self.params)
        shifts = np.arange(1, n - 1)
        sets = [np.array([0]), np.array([n - 1]), shifts[shifts % 3 == 1], shifts[shifts % 3 != 1]]
        return [each for each in sets if len(each)]


class Outcome(NamedTuple):
    """For the kind of parameter that is covered least, and the one whose intervals are widest.

    ``width`` is the median half-width over the error that 95% of the estimates stay within, so 1 is
    ideal. A fit that raises counts as a miss, and in ``failures``.
    """

    coverage: float
    width: float
    failures: int


def simulate(design: Design, method: Method, repeats: int, seed: int) -> Outcome:
    experiment = Experiment(design, method.curved, seed)
    truth, errors, reaches = experiment.truth(method), [], []
    for _ in range(repeats):
        try:
            fit = method.fit(experiment.X, experiment.draw())
        except lsq.ConvergenceError:
            continue
        errors.append(np.abs(fit.params - truth))
        reaches.append(fit.confidence_intervals()[:, 1] - fit.params)
    error, reach, kinds = np.array(errors), np.array(reaches), experiment.kinds()
    hits = [(error <= reach)[:, kind].mean() * len(errors) / repeats for kind in kinds]
    widths = np.median(reach, axis=0) / np.quantile(error, 0.95, axis=0)
    return Outcome(min(hits), max(np.median(widths[k]) for k in kinds), repeats - len(errors))


def designs(everything: bool = False) -> list[Design]:
    """Every design, or a set in which any three choices occur together at least once."""
    every = [Design(*choices) for choices in product(*FACTORS.values())]  # type: ignore[arg-type]
    if everything:
        return every
    triples = {design: set(combinations(design, 3)) for design in every}
    missing, chosen = set().union(*triples.values()), []
    while missing:
        chosen.append(max(every, key=lambda design: len(triples[design] & missing)))
        missing -= triples[chosen[-1]]
    return sorted(chosen, key=every.index)


def print_tables(chosen: Sequence[Design], names: Sequence[str], repeats: int, seed: int) -> None:
    """A row for each design, whose cells have the coverage and then the width, and a summary."""
    start_table(*FACTORS, *names)
    outcomes = []
    with Progress("coverage", len(chosen)) as progress:
        for k, design in enumerate(chosen):
            progress.update(k, "designs")
            outcomes.append([simulate(design, METHODS[name], repeats, seed + k) for name in names])
            cells = [
                f"{each.coverage:.1%}, {each.width:.1f}"
                + f", {each.failures} raised" * bool(each.failures)
                for each in outcomes[-1]
            ]
            print_row(*design, *cells)
    start_table("Fit", "Least coverage", "Median", "Designs below 90%", "Median width", "Greatest")
    for name, (coverage, width, _) in zip(names, np.transpose(outcomes, (1, 2, 0)), strict=True):
        shares = f"{coverage.min():.1%}", f"{np.median(coverage):.1%}"
        low = f"{np.sum(coverage < 0.9)} of {len(chosen)}"
        print_row(name, *shares, low, f"{np.median(width):.2f}", f"{width.max():.1f}")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.coverage", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--where", nargs="+", default=[], help="choices that a design must have")
    parser.add_argument("--all", action="store_true", help="every one of the 270 designs")
    parser.add_argument("--repeats", type=int, default=200, help="fits of each design")
    parser.add_argument("--seed", type=int, default=1000)
    options = parser.parse_args(arguments)
    chosen = [each for each in designs(options.all) if set(options.where) <= set(map(str, each))]
    if options.repeats < 1 or options.seed < 0 or not chosen:
        parser.error("--repeats must be positive, --seed not negative, and --where match a design")
    print_tables(chosen, options.only, options.repeats, options.seed)


if __name__ == "__main__":
    main()
