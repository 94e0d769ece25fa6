"""Graduated non-convexity: following a minimum while the loss narrows."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from lsqlearn.core.types import Floats
from lsqlearn.course.chapters.ch16.hyperplanes import scatter
from lsqlearn.course.explorers import Choice, Draw, ListSlider, Steps, explorer, picture
from lsqlearn.course.style import BLUE, GREY, VERMILION, band, legend_below
from lsqlearn.datasets.hyperplanes import Problem, hyperplane
from lsqlearn.linear.ols import ols
from lsqlearn.robust.consensus.starts import COOLING, anneal
from lsqlearn.robust.rows import Rows

# How far from x = 0 the rows of a start may lie.
STARTS = {"all the rows": np.inf, "the rows near x = 0": 0.2}
NARROWEST = 0.15
WIDTHS = (12.0, 7.0, 3.0, 1.0, NARROWEST)
HEIGHTS = np.linspace(-2, 9, 1101)


def _line_problem(kind: str) -> Problem:
    return hyperplane(kind, 0.6, rows=150, parameters=2, seed=1)


def costs_by_height(width: float) -> Floats:
    """Tukey's cost, as a share of its ceiling, of the true line when raised by each of HEIGHTS."""
    problem = _line_problem("one-sided")
    r = np.polyval(problem.params, problem.X[:, 0]) + HEIGHTS[:, None] - problem.y
    return np.mean(1 - np.maximum(1 - (r / width) ** 2, 0) ** 3, axis=1)


@picture(height=2.3)
def valleys(figure: Figure) -> None:
    """A wide loss has one valley, in the wrong place. A narrow one has the right one, and many."""
    panels = figure.subplots(1, len(WIDTHS))
    for axes, width in zip(panels, WIDTHS, strict=True):
        costs = costs_by_height(width)
        axes.axvline(0, color=GREY, linestyle="--", linewidth=1)
        axes.plot(HEIGHTS, costs, color=BLUE, linewidth=1.2)
        axes.plot(HEIGHTS[costs.argmin()], costs.min(), "o", color=VERMILION, markersize=6)
        axes.set(title=f"c = {width:g}", yticks=[], xticks=[0, 4, 8])
    panels[0].set_ylabel("cost")
    figure.supxlabel("height of the line above the true one", size=9)


class Cooling(NamedTuple):
    """``path`` has the start, then the line after each refit. ``width`` is the latest refit's."""

    path: Floats
    width: float
    consensus: int


def cool(kind: str, start: str, widest: float, refits: int) -> Cooling:
    problem = _line_problem(kind)
    x, y = problem.X[:, 0], problem.y
    part = np.abs(x) < STARTS[start]
    rows, path = Rows(np.array([x, np.ones(len(x))]), y, True, 0.0), [ols(x[part], y[part]).params]
    widths = np.maximum(widest * COOLING ** np.arange(max(refits, 1)), NARROWEST)
    for width in widths[:refits]:
        path.append(anneal(rows, path[-1], width, narrowest=width, fewest=0)[0])
    consensus = np.sum(np.abs(rows.residuals(path[-1])) <= problem.epsilon)
    return Cooling(np.array(path), widths[-1], int(consensus))


@explorer(
    cool,
    {
        "kind": Choice("kind of outlier", ["one-sided", "clustered"], "one-sided"),
        "start": Choice("start by fitting", list(STARTS), "all the rows"),
        "widest": ListSlider("first width", [NARROWEST, 1.0, 8.0, 30.0], 8.0),
        "refits": Steps("refits", 0, 25, value=0),
    },
    height=3.4,
    width=6.6,
)
def annealing(figure: Figure, kind: str) -> Draw:
    """A line is refitted to the rows in a shrinking band, and settles on a sheet of them."""
    problem, axes = _line_problem(kind), figure.subplots()
    scatter(axes, problem.X[:, 0], problem.y, problem.inliers)
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim(), xlabel="x", ylabel="y")
    axes.plot([], [], color=BLUE, label="the line, in its band")
    axes.plot([], [], color=GREY, linewidth=0.6, label="earlier lines")
    legend_below(figure)
    ends = np.array(axes.get_xlim())

    def draw(state: Cooling) -> str:
        lines = np.outer(ends, state.path[:, 0]) + state.path[:, 1]
        line, width = lines[:, -1], state.width
        axes.plot(ends, lines, color=GREY, linewidth=0.6)
        band(axes, ends, line - width, line + width)
        axes.plot(ends, line, color=BLUE, linewidth=1.2)
        return (
            f"width c = {width:.2f}      {state.consensus} rows are within ε of the line      "
            f"({problem.inliers.sum()} are true inliers)"
        )

    return draw
