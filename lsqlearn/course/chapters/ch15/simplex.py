"""The simplex method on seven points: its path, and the subgradients that tell it to stop."""

from functools import cache
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from lsqlearn.core.types import Floats
from lsqlearn.course.explorers import Choice, Draw, Steps, explorer, picture
from lsqlearn.course.style import BLUE, GREEN, GREY, INK, VERMILION, arrow
from lsqlearn.robust.ssr3.simplex import Simplex


def kernel_path(X: Floats, y: Floats, c: Floats, epsilon: float, start: Floats) -> Floats:
    """θ at the start, and after each step of the library's `descend`. X includes its ones."""
    walker, path = Simplex(X.T, y - epsilon, y + epsilon, start), [start]
    while walker.step(c):
        path.append(walker.theta)
    return np.array(path)


class Stride(NamedTuple):
    """The path so far, and the cost at path[-1] + t·ahead. At the end, ahead is the last step."""

    path: Floats
    finished: bool
    ahead: Floats
    t: Floats
    costs: Floats
    cost: float


@cache
def _few_rows() -> tuple[Floats, Floats, Floats]:
    """X, y and the divisors' reciprocals, for seven made-up points."""
    x = np.array([-1.9, -1.2, -0.5, 0.2, 0.8, 1.5, 2.1])
    y = np.array([-1.3, -1.6, 1.9, 0.1, 1.2, 0.9, 2.6])
    return np.column_stack([x, np.ones(7)]), y, 1 / (np.abs(x) + 1)


def _convex_cost(thetas: Floats, epsilon: float) -> Floats:
    X, y, c = _few_rows()
    return np.maximum(np.abs(thetas @ X.T - y) - epsilon, 0) @ c


def take_steps(steps: int, epsilon: float) -> Stride:
    X, y, c = _few_rows()
    path = kernel_path(X, y, c, epsilon, np.array([-0.7, -1.7]))
    k = min(steps, len(path) - 1)
    here, ahead = path[k], np.diff(path, axis=0)[min(k, len(path) - 2)]
    rates = X @ ahead
    moving = np.abs(rates) > 1e-9
    kinks = (y - X @ here + [[-epsilon], [epsilon]])[:, moving] / rates[moving]
    t = np.sort(np.append(kinks, [-9, 9]))
    costs, cost = _convex_cost(here + t[:, None] * ahead, epsilon), _convex_cost(here, epsilon)
    return Stride(path[: k + 1], k == len(path) - 1, ahead, t, costs, float(cost))


@explorer(
    take_steps,
    {"steps": Steps("steps taken", 0, 4, value=0), "epsilon": Choice("ε", [0.0, 0.25], 0.25)},
    height=3.5,
)
def vertices(figure: Figure, epsilon: float) -> Draw:
    """The simplex method follows the creases, each time as far as the cost keeps falling."""
    plane, along = figure.subplots(1, 2, width_ratios=[1.3, 1])
    X, y, _ = _few_rows()
    slopes, intercepts = np.linspace(-1, 2.2, 120), np.linspace(-2, 1.6, 120)
    costs = _convex_cost(np.stack(np.meshgrid(slopes, intercepts), axis=-1), epsilon)
    plane.contourf(slopes, intercepts, costs, 14, cmap="Blues_r", alpha=0.45)
    for edge in {-epsilon, epsilon}:
        plane.plot(slopes, y + edge - slopes[:, None] * X[:, 0], color=GREY, linewidth=0.6)
    plane.set(xlim=(-1, 2.2), ylim=(-2, 1.6), xlabel="slope", ylabel="intercept")
    plane.set_title("The cost (darker is lower), and its kinks")
    along.set(xlim=(-1, 3), ylim=(0, 11), xlabel="t, as a share of the step", ylabel="cost")
    along.set_title("The cost along the step's line")

    def draw(state: Stride) -> str:
        here, number = state.path[-1], len(state.path) - 1
        plane.plot(*state.path.T, "o-", color=INK)
        along.plot(state.t, state.costs, ".-", color=BLUE, linewidth=1.2)
        along.plot(0, state.cost, "o", color=INK, markersize=6)
        if state.finished:
            return f"steps taken: {number}      cost {state.cost:.3f}, and no edge goes down"
        arrow(plane, here, here + state.ahead, VERMILION)
        along.plot(1, state.costs.min(), "v", color=VERMILION, markersize=7)
        return f"steps taken: {number}      cost {state.cost:.3f}, and next {state.costs.min():.3f}"

    return draw


def subdifferential(theta: Floats) -> Floats:
    """The four corners of the set of subgradients at a vertex of the seven points, with ε = 0."""
    X, y, c = _few_rows()
    r = X @ theta - y
    held, terms = np.abs(r) < 1e-9, c[:, None] * X
    multipliers = np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]])
    return np.sign(r[~held]) @ terms[~held] + multipliers @ terms[held]


@picture(height=2.7)
def subgradients(figure: Figure) -> None:
    """A kink has many subgradients. At a minimum, and only there, zero is among them."""
    kink, *planes = figure.subplots(1, 3)
    q = np.array([-1.0, 0.0, 1.0])
    for u in (-0.7, -0.3, 0.0, 0.3, 0.7):
        kink.plot(q, u * q, color=GREEN, linewidth=0.9)
    kink.plot(q, np.abs(q), color=BLUE)
    kink.set(title="|q|, above the lines uq", xlabel="q")
    path = take_steps(4, 0.0).path
    for axes, theta, title in zip(planes, path[3:], ["After step 3", "After step 4"], strict=True):
        axes.fill(*subdifferential(theta).T, facecolor=(GREEN, 0.3), edgecolor=GREEN)
        axes.plot(0, 0, "o", color=INK, markersize=3.5)
        axes.annotate("zero", (0, 0), (-2, 6), textcoords="offset points", ha="center")
        axes.set(title=title, xlabel="entry for the slope", ylabel="entry for the intercept")
        axes.margins(0.15)
    planes[1].sharex(planes[0])
    planes[1].sharey(planes[0])
    planes[0].autoscale()
