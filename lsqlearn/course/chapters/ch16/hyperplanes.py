"""The contest on random planes: its problems, a single duel, and the scores."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas import DataFrame

from lsqlearn.core.types import Flags, Floats
from lsqlearn.course.explorers import Choice, Draw, IntSlider, ListSlider, explorer, picture
from lsqlearn.course.style import BLUE, GREEN, INK, PALE, VERMILION, legend_below
from lsqlearn.datasets.hyperplanes import KINDS, hyperplane
from lsqlearn.robust.contestants import CONTESTANTS, compete

RIVALS = [name for name in CONTESTANTS if name not in ("SSR3", "robust_fit")]

INLIER = {"marker": "o", "linestyle": "", "color": INK, "markersize": 2.5}
OUTLIER = {"marker": "x", "linestyle": "", "color": VERMILION, "markersize": 3, "alpha": 0.6}


def scatter(axes: Axes, x: Floats, y: Floats, inliers: Flags) -> None:
    for rows, style, name in (~inliers, OUTLIER, "outliers"), (inliers, INLIER, "inliers"):
        axes.plot(x[rows], y[rows], label=name)[0].set(**style)


@picture(height=3.8)
def six_kinds(figure: Figure) -> None:
    """A line with 40% outliers, of each of the six kinds."""
    panels = figure.subplots(2, 3)
    for axes, kind in zip(panels.flat, KINDS, strict=True):
        problem = hyperplane(kind, 0.4, rows=150, parameters=2, seed=1)
        scatter(axes, problem.X[:, 0], problem.y, problem.inliers)
        axes.set_title(kind)
    for axes in panels[-1]:
        axes.set_xlabel("x")
    for axes in panels[:, 0]:
        axes.set_ylabel("y")
    legend_below(figure)


# How far the picture of each kind reaches, in x and in y.
REACH = {"overlapping": (2, 9), "scattered": (3.5, 14), "leverage": (32, 40), "clustered": (16, 80)}


class Duel(NamedTuple):
    """Rows by their place ``along`` the true gradient, with heights from the true intercept.

    ``fitted`` and ``scores`` have a row for SSR3 and one for its rival.
    """

    along: Floats
    y: Floats
    truth: Floats
    inliers: Flags
    fitted: Floats
    scores: Floats
    rival: str
    parameters: int


def fight(kind: str, percent: int, rival: str, parameters: int, seed: int) -> Duel:
    problem = hyperplane(kind, percent / 100, rows=300, parameters=parameters, seed=seed)
    fits = [compete(name, problem.X, problem.y, problem.epsilon) for name in ("SSR3", rival)]
    scores = [
        [problem.distance(fit.params), problem.precision(called), problem.recall(called)]
        for fit in fits
        if (called := fit.inliers) is not None
    ]
    slopes, level = problem.params[:-1], problem.params[-1]
    truth, fitted = problem.X @ slopes, np.array([fit.predict() - level for fit in fits])
    along, y = truth / np.linalg.norm(slopes), problem.y - level
    return Duel(along, y, truth, problem.inliers, fitted, np.array(scores), rival, parameters)


@explorer(
    fight,
    {
        "kind": Choice("kind of outlier", list(KINDS), "vertical"),
        "percent": IntSlider("outliers, %", 0, 90, value=30, step=5),
        "rival": Choice("SSR3's rival", RIVALS, "RANSAC"),
        "parameters": ListSlider("parameters n", [2, 3, 5, 10, 20], 2),
        "seed": IntSlider("which problem", 0, 9, value=0),
    },
    height=3.7,
)
def duel(figure: Figure, kind: str) -> Draw:
    """SSR3 and one rival on the same problem, with the true plane seen edge-on."""
    whole, near = figure.subplots(1, 2)
    wide, high = REACH.get(kind, (2, 20))
    whole.set(xlim=(-wide, wide), ylim=(-high, high), title="All the rows", ylabel="y")
    near.set(xlim=(-2, 2), ylim=(-1, 1), title="Close up", ylabel="height above the true plane")
    near.axhspan(-0.1, 0.1, color=PALE, label="within ε")
    scatter(whole, np.zeros(0), np.zeros(0), np.zeros(0, bool))
    looks = [("SSR3", BLUE, "s", "-"), ("its rival", GREEN, "^", "--")]
    for name, colour, marker, dashes in looks:
        near.plot([], [], color=colour, marker=marker, linestyle=dashes, label=name)
    for axes in whole, near:
        axes.set_xlabel("x, along the true gradient")
    legend_below(figure)

    def draw(state: Duel) -> str:
        ends = [state.along.argmin(), state.along.argmax()]
        for axes, base in (whole, 0.0), (near, state.truth):
            scatter(axes, state.along, state.y - base, state.inliers)
            for heights, (_, colour, marker, dashes) in zip(
                state.fitted - base, looks, strict=True
            ):
                if state.parameters == 2:
                    first, last = zip(state.along[ends], heights[ends], strict=True)
                    axes.axline(first, last, color=colour, linestyle=dashes)
                else:
                    axes.plot(state.along, heights, marker, color=colour, markersize=2.2, zorder=3)
        return "\n".join(
            f"{name}: {'recovered' if gap < 0.1 else 'FAILED'}, distance {gap:.3f}, "
            f"precision {precision:.2f}, recall {recall:.2f}"
            for name, (gap, precision, recall) in zip(
                ("SSR3", state.rival), state.scores, strict=True
            )
        )

    return draw


@picture(height=3.4)
def scoreboard(figure: Figure, runs: DataFrame) -> None:
    """The share of problems that each method recovered, by kind and percentage of outliers."""
    kinds = runs["kind"].unique()
    panels = figure.subplots(1, len(kinds), sharey=True, squeeze=False)[0]
    for axes, kind in zip(panels, kinds, strict=True):
        some = runs[runs["kind"] == kind]
        table = some.pivot_table("recovered", "method", "percent", sort=False)
        cells = axes.imshow(table, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        axes.set_xticks(range(table.shape[1]), table.columns, size=8)
        axes.set_yticks(range(len(table)), table.index)
        axes.hlines(np.arange(1, len(table)) - 0.5, -0.5, table.shape[1] - 0.5, "white")
        axes.tick_params(length=0)
        axes.set_title(kind)
    figure.supxlabel("outliers, %", size=9)
    figure.colorbar(cells, ax=panels, label="share recovered", aspect=30, pad=0.02)
