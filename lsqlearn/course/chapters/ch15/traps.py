"""Data that mislead SSR3: the table of Hawkins, Bradu and Kass, and a far cluster."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from lsqlearn import datasets
from lsqlearn.core.types import Flags, Floats
from lsqlearn.course.explorers import Choice, Draw, ListSlider, Slider, Steps, explorer, picture
from lsqlearn.course.style import BLUE, GREEN, GREY, INK, PALE, SKY, VERMILION, legend_below
from lsqlearn.datasets.hyperplanes import Problem
from lsqlearn.robust.ssr3.ssr3 import ssr3

# The three parts of the Hawkins-Bradu-Kass data: rows, name, marker and colour.
PARTS = (
    (slice(0, 10), "the ten bad rows", "x", VERMILION),
    (slice(10, 14), "the four far, good rows", "s", GREEN),
    (slice(14, 75), "the 61 ordinary rows", "o", INK),
)
PRIORS = {
    "none": None,
    "rows 0 to 9": [range(10)],
    "rows 0 to 13": [range(14)],
    "rows 10 to 23": [range(10, 24)],
}
TAUS = [0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 10.0]
MOST_ROUNDS = 15


def _plot_parts(axes: Axes, across: Floats, up: Floats) -> None:
    for rows, _, marker, colour in PARTS:
        axes.plot(across[rows], up[rows], marker, color=colour, markersize=3.5)


def _name_parts(figure: Figure) -> None:
    for _, name, marker, colour in PARTS:
        figure.axes[0].plot([], [], marker, color=colour, label=name)
    legend_below(figure)


def tally(inliers: Flags) -> str:
    bad, far, ordinary = (inliers[rows].sum() for rows, *_ in PARTS)
    return f"{bad:2} of the 10 bad, {far} of the 4 far, {ordinary} of the 61 ordinary"


@picture(height=3.0)
def masking(figure: Figure, residuals: Floats) -> None:
    """Ten bad rows draw least squares to themselves, and four good rows take the blame."""
    table = datasets.hawkins_bradu_kass()
    data, misses = figure.subplots(1, 2)
    data.set(xlabel="x3", ylabel="y", title="The response against one input")
    misses.set(xlabel="row", ylabel="residual", title="Residuals of least squares")
    misses.axhline(0, color=BLUE, linewidth=1)
    _plot_parts(data, table.x3, table.y)
    _plot_parts(misses, np.arange(75.0), residuals)
    _name_parts(figure)


class Standing(NamedTuple):
    """``costs`` has an entry for each round, from 1. ``shown`` is ``asked``, or the last round."""

    asked: int
    shown: int
    epsilon: float
    residuals: Floats
    weights: Floats
    inliers: Flags
    costs: Floats
    unfit: int


def run_rounds(number: int, tau: float, epsilon: float, prior: str) -> Standing:
    table = datasets.hawkins_bradu_kass()
    history = ssr3(table.X, table.y, epsilon, tau=tau, groups=PRIORS[prior], strict=False).history
    k = min(number, len(history.cost) - 1)
    theta, d = history.params[k], history.distances[k]
    r = table.X @ theta[:-1] + theta[-1] - table.y
    unfit = int(np.isinf(d).sum())
    return Standing(number, k, epsilon, r, history.weights[k], d == 0, history.cost[1:], unfit)


@explorer(
    run_rounds,
    {
        "number": Steps("round", 1, MOST_ROUNDS, value=1),
        "tau": ListSlider("τ", TAUS, value=0.01),
        "epsilon": Slider("ε", 0.5, 1.5, value=0.8, step=0.05),
        "prior": Choice("rows in one group", list(PRIORS), "none"),
    },
    height=3.3,
)
def reweighting(figure: Figure) -> Draw:
    """The weights that a round of SSR3 is given, the residuals that it leaves, and the cost."""
    given, left, falling = figure.subplots(1, 3, width_ratios=[1.1, 1.5, 0.9])
    given.set(xlim=(-3, 77), ylim=(-0.04, 1.04), xlabel="row", title="Weights going in (τw)")
    left.set_yscale("symlog", linthresh=2)
    left.minorticks_off()
    left.set(xlim=(-3, 77), ylim=(-24, 24), xlabel="row", title="Residuals coming out")
    ticks = [-20, -10, -5, -2, -1, 0, 1, 2, 5, 10, 20]
    left.set_yticks(ticks, [f"{tick}".replace("-", "−") for tick in ticks])
    falling.set(xlim=(0, MOST_ROUNDS + 1), ylim=(0.5, 1.02), xticks=[1, 5, 10, 15])
    falling.set(xlabel="round", title="Cost ÷ first cost")
    _name_parts(figure)
    rows = np.arange(75.0)

    def draw(state: Standing) -> str:
        _plot_parts(given, rows, state.weights)
        left.axhspan(-state.epsilon, state.epsilon, color=BLUE, alpha=0.15, linewidth=0)
        _plot_parts(left, rows, state.residuals)
        shares = state.costs / state.costs[0] if state.costs[0] else np.ones(1)
        falling.plot(np.arange(len(shares)) + 1, shares, ".-", color=GREY, linewidth=1)
        falling.plot(state.shown, shares[state.shown - 1], "o", color=BLUE, markersize=6)
        settled = f" (settled at {state.shown})" if state.shown == len(shares) else ""
        unfit = "   no fit for the group" if state.unfit else ""
        return f"round {state.asked}{settled}   inliers: {tally(state.inliers)}{unfit}"

    return draw


@picture(height=2.9, width=6.6)
def outcomes(figure: Figure, epsilons: Floats, taus: list[float], inliers: Flags) -> None:
    """What SSR3 makes of the fourteen far rows, for each ε and τ."""
    bad, far = inliers[..., :10].any(axis=-1), inliers[..., 10:14].all(axis=-1)
    verdicts = [
        ("accepts bad rows", VERMILION, "×"),
        ("rejects the ten, but some\nor all of the four too", PALE, ""),
        ("rejects the ten,\nand keeps the four", SKY, "✓"),
    ]
    axes, codes = figure.subplots(), np.where(bad, 0, 1 + far)
    colours = ListedColormap([colour for _, colour, _ in verdicts])
    axes.pcolormesh(epsilons, range(len(taus)), codes, cmap=colours, vmin=0, vmax=2, edgecolors="w")
    for (row, column), code in np.ndenumerate(codes):
        axes.text(float(epsilons[column]), row, verdicts[code][2], ha="center", va="center")
    for name, colour, sign in verdicts:
        axes.fill([], [], color=colour, label=f"{sign} {name}".strip())
    axes.set(xlabel="ε", ylabel="τ", xticks=epsilons)
    axes.set_yticks(range(len(taus)), [f"{tau:g}" for tau in taus])
    figure.legend(loc="outside right center", labelspacing=1)


@picture(height=3.0, width=6.0)
def captured(figure: Figure, problem: Problem, path: Floats, rescue: Floats) -> None:
    """A cluster of outliers captures the first round of SSR3, and the later ones stay with it."""
    axes, x, y, good = figure.subplots(), problem.X[:, 0], problem.y, problem.inliers
    axes.plot(x[good], y[good], "o", color=INK, markersize=2.5, label="good rows", zorder=3)
    axes.plot(x[~good], y[~good], "x", color=VERMILION, label="outliers")
    axes.axline((0, path[1, 1]), slope=path[1, 0], color=GREY, linewidth=4, label="SSR3, round 1")
    axes.axline((0, path[-1, 1]), slope=path[-1, 0], color=BLUE, label="SSR3, last round")
    axes.axline((0, rescue[1]), slope=rescue[0], color=GREEN, linestyle="--", label="robust_fit")
    axes.set(xlabel="x", ylabel="y")
    figure.legend(loc="outside right center")
