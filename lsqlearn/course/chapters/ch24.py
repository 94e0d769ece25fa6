"""Figures and the explorer for chapter 24, Sparse problems and a robot's map."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from lsqlearn.core.types import Flags, Floats
from lsqlearn.course.explorers import Choice, Draw, ListSlider, Steps, explorer, picture
from lsqlearn.course.style import BLUE, GREEN, GREY, INK, PALE, VERMILION, legend_below
from lsqlearn.datasets.maps import PoseGraph, city_drive
from lsqlearn.nonlinear.least_squares import least_squares

ORBIT = 20_200e3  # metres overhead
POSES, LAST_STEP = 800, 8
LOSSES = {"squares": None, "Geman-McClure": "geman-mcclure"}


def satellites(azimuths: Any, elevations: Any) -> Floats:
    """Positions in metres east, north and up, from degrees. All are put equally far away."""
    a, e = np.radians(azimuths), np.radians(elevations)
    return ORBIT * np.column_stack([np.cos(e) * np.sin(a), np.cos(e) * np.cos(a), np.sin(e)])


@picture(height=3.2)
def skies(figure: Figure, views: dict[str, Floats]) -> None:
    """Satellites on a chart of the sky: spread over the sky, or crowded into one strip of it."""
    panels = figure.subplots(1, len(views), subplot_kw={"projection": "polar"})
    for axes, (name, positions) in zip(panels, views.items(), strict=True):
        east, north, up = positions.T
        axes.plot(np.arctan2(east, north), np.degrees(np.arccos(up / ORBIT)), "o", markersize=7)
        axes.set(theta_offset=np.pi / 2, theta_direction=-1, ylim=(0, 90))
        axes.set_xticks(np.arange(4) * np.pi / 2, ["N", "E", "S", "W"])
        axes.set_yticks([30, 60], ["60° up", "30° up"], color=GREY)
        axes.set_title(name, y=1.08)


def _draw_map(axes: Axes, graph: PoseGraph, poses: Floats, marked: Flags | None = None) -> None:
    ends: Any = np.stack([poses[graph.i, :2], poses[graph.j, :2]], axis=1)
    marked = np.zeros(len(ends), bool) if marked is None else marked
    closures = ends[(np.abs(graph.j - graph.i) > 1) & ~marked]
    if graph.truth is not None:
        axes.plot(*graph.truth[:, :2].T, color=PALE, linewidth=4, zorder=0)
    axes.add_collection(LineCollection(closures, colors=GREEN, linewidths=0.4, zorder=1))
    axes.plot(*poses[:, :2].T, color=BLUE, linewidth=0.9)
    axes.add_collection(LineCollection(ends[marked], colors=VERMILION, linewidths=0.9, ls="--"))


def _key(figure: Figure, axes: Axes, has_truth: bool, marked: str = "") -> None:
    axes.plot([], [], color=BLUE, label="estimated path")
    axes.plot([], [], color=GREEN, linewidth=0.8, label="loop closure")
    if has_truth:
        axes.plot([], [], color=PALE, linewidth=4, label="true path")
    if marked:
        axes.plot([], [], "--", color=VERMILION, linewidth=1, label=marked)
    legend_below(figure)


@picture(height=3.9)
def maps(figure: Figure, graph: PoseGraph, views: dict[str, Floats], marked: Any = None) -> None:
    """A robot's path and its loop closures, under each estimate of its poses."""
    panels = figure.subplots(1, len(views), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (title, p) in zip(panels, views.items(), strict=True):
        _draw_map(axes, graph, graph.poses(p), marked)
        axes.set(title=title, xlabel="x (m)", aspect="equal")
    panels[0].set_ylabel("y (m)")
    _key(figure, panels[0], graph.truth is not None, "" if marked is None else "false closure")


@picture(height=2.9)
def patterns(figure: Figure, views: dict[str, Any]) -> None:
    """Matrices drawn with a dot for each entry that is not zero."""
    panels = figure.subplots(1, len(views), squeeze=False)[0]
    for axes, (title, matrix) in zip(panels, views.items(), strict=True):
        rows, columns = np.nonzero(matrix)
        height, width = np.shape(matrix)
        size = max(120 / max(height, width), 0.7)
        axes.plot(columns, rows, "s", color=INK, markersize=size, markeredgewidth=0)
        axes.set(xlim=(-1, width), ylim=(height, -1), xticks=[], yticks=[], aspect="equal")
        axes.set(title=title, xlabel=f"{len(rows):,} entries")
        axes.spines[:].set_visible(True)


class Mapping(NamedTuple):
    graph: PoseGraph
    poses: Floats
    false: Flags
    errors: Floats
    step: int


def distance(poses: Floats, truth: Any) -> float:
    """The root mean square distance between two sets of positions."""
    return float(np.sqrt(np.mean(np.sum((poses - truth)[:, :2] ** 2, axis=1))))


@cache
def _iterates(false: int, loss: str) -> tuple[PoseGraph, list[Floats]]:
    """The start, the first few iterates, and last the answer."""
    graph = city_drive(POSES).with_false_closures(false)
    options: Any = {"loss": LOSSES[loss], "by_row": True} if LOSSES[loss] else {}
    fit = least_squares(graph.residuals, graph.p0, max_iterations=60, strict=False, **options)
    path = list(fit.history.params)
    if LOSSES[loss]:  # its history begins at a start that it has chosen
        path.insert(0, graph.p0)
    path = path[:LAST_STEP]
    path += [fit.params] * (LAST_STEP + 1 - len(path))
    return graph, [graph.poses(p) for p in path]


def mapping(step: int, false: int, loss: str) -> Mapping:
    graph, path = _iterates(false, loss)
    errors = np.array([distance(poses, graph.truth) for poses in path])
    is_false = np.arange(len(graph.i)) >= len(graph.i) - false
    return Mapping(graph, path[step], is_false, errors, step)


@explorer(
    mapping,
    {
        "step": Steps("iteration", 0, LAST_STEP, value=0),
        "false": ListSlider("false closures", (0, 1, 10), value=0),
        "loss": Choice("loss", tuple(LOSSES), value="squares"),
    },
    height=4.2,
)
def straightening(figure: Figure) -> Draw:
    """The map at one iteration, beside its distance from the true map at each."""
    plan, progress = figure.subplots(1, 2, width_ratios=[1.7, 1])
    plan.set(xlim=(-8, 33), ylim=(-6, 31), aspect="equal", xlabel="x (m)", ylabel="y (m)")
    progress.set(xlim=(-0.3, LAST_STEP + 0.3), yscale="log", ylim=(0.1, 30), xlabel="iteration")
    progress.set_ylabel("RMS distance from the truth (m)")
    progress.set_xticks(range(0, LAST_STEP + 1, 2), [*map(str, range(0, LAST_STEP, 2)), "last"])
    progress.set_yticks([0.1, 0.3, 1, 3, 10, 30], ["0.1", "0.3", "1", "3", "10", "30"])
    progress.minorticks_off()
    _key(figure, plan, True, "false closure")

    def draw(state: Mapping) -> str:
        _draw_map(plan, state.graph, state.poses, state.false)
        progress.plot(state.errors, ".-", color=GREY, linewidth=1)
        progress.plot(state.step, state.errors[state.step], "o", color=BLUE, markersize=7)
        return f"RMS distance from the true path {state.errors[state.step]:.2f} m"

    return draw
