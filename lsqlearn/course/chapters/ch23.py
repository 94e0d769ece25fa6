"""Figures and the explorer for chapter 23, Constraints, priors and the Kalman filter."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lsqlearn import datasets
from lsqlearn.core.types import Floats
from lsqlearn.course.explorers import Draw, ListSlider, Steps, explorer, picture
from lsqlearn.course.style import BLUE, GREEN, GREY, INK, PALE, VERMILION, arrow, band, legend_below

SIGMA = 123.0
DRIFTS = (0, 5, 15, 38, 100, 300, 1000)


def _frame(axes: Axes) -> None:
    axes.set(xlim=(1869, 1972), ylim=(400, 1450), xlabel="year", ylabel="flow (10⁸ m³)")


@picture(height=2.9)
def river(figure: Figure, curves: dict[str, Floats] | None = None, steps: bool = False) -> None:
    """A hundred years of the Nile's flow, with any estimates of its level."""
    table, axes = datasets.nile(), figure.subplots()
    axes.plot(table.year, table.volume, "o", color=INK, markersize=3, label="readings")
    styles = zip((curves or {}).items(), (BLUE, VERMILION), ("-", "--"), strict=False)
    for (name, level), colour, dashes in styles:
        joins = "steps-mid" if steps else "default"
        axes.plot(table.year, level, dashes, color=colour, label=name, drawstyle=joins)
    _frame(axes)
    if curves:
        legend_below(figure)


@picture(height=3.3)
def tangency(figure: Figure) -> None:
    """At a constrained minimum, a contour of the cost just touches the edge of what is allowed."""
    hessian, free = np.array([[2.0, 1.0], [1.0, 1.0]]), np.array([2.0, -1.0])
    grid = np.stack(np.meshgrid(np.linspace(-0.6, 3.4, 150), np.linspace(-1.9, 1.5, 150)), axis=-1)
    cost = np.sum((grid - free) @ hessian * (grid - free), axis=-1) / 2
    equation, bounds = figure.subplots(1, 2, sharey=True)
    equation.plot([-0.6, 3.4], [-0.6, 3.4], color=GREEN, label="allowed")
    equation.set(title="An equation: θ₁ = θ₂", ylabel="θ₂")
    bounds.fill_between([0, 3.4], 0, 1.5, color=GREEN, alpha=0.2, linewidth=0)
    bounds.set(title="Bounds: θ₁ ≥ 0 and θ₂ ≥ 0")
    for axes, best in ((equation, np.array([0.8, 0.8])), (bounds, np.array([1.5, 0.0]))):
        slope = hessian @ (best - free)
        lowest = (best - free) @ slope / 2
        axes.contour(grid[..., 0], grid[..., 1], cost, [0.05, 0.25, 0.5, 0.9, 2], colors=PALE)
        axes.contour(grid[..., 0], grid[..., 1], cost, [lowest], colors=BLUE, linewidths=1.4)
        axes.plot(*free, "+", color=INK, markersize=9, label="free minimum")
        axes.plot(*best, "o", color=BLUE, markersize=6, label="the answer")
        tip = best + 0.8 * slope / np.hypot(*slope)
        arrow(axes, best, tip)
        axes.text(tip[0] - 0.08, tip[1] - 0.1, "∇F", ha="right", va="center")
        axes.set(xlabel="θ₁", xlim=(-0.6, 3.4), ylim=(-1.9, 1.5), aspect="equal")
    bounds.plot(2, 0, "x", color=VERMILION, markersize=7, label="clipped (section 3)")
    legend_below(figure)


class Filtered(NamedTuple):
    """Each has an entry for every year so far. ``smoothed`` uses all of those years at once."""

    level: Floats
    stderr: Floats
    gain: Floats
    smoothed: Floats


def follow(drift: float, year: int) -> Filtered:
    table = datasets.nile()
    y = table.volume[table.year <= year]
    level, variance = y.copy(), np.full(len(y), SIGMA**2)
    for k in range(1, len(y)):
        predicted = variance[k - 1] + drift**2
        gain = predicted / (predicted + SIGMA**2)
        level[k], variance[k] = level[k - 1] + gain * (y[k] - level[k - 1]), (1 - gain) * predicted
    smoothed = level.copy()
    for k in reversed(range(len(y) - 1)):  # Rauch, Tung and Striebel's backward pass
        smoothed[k] += variance[k] / (variance[k] + drift**2) * (smoothed[k + 1] - level[k])
    return Filtered(level, np.sqrt(variance), variance / SIGMA**2, smoothed)


@explorer(
    follow,
    {
        "drift": ListSlider("yearly change τ", DRIFTS, value=38),
        "year": Steps("year", 1871, 1970, value=1970),
    },
    height=3.9,
)
def one_year_at_a_time(figure: Figure) -> Draw:
    """The Kalman filter's level and gain for the Nile, beside the fit to all the years so far."""
    table = datasets.nile()
    levels, gains = figure.subplots(2, 1, sharex=True, height_ratios=[3, 1])
    levels.plot(table.year, table.volume, "o", color=PALE, markersize=3)
    levels.plot([], [], color=BLUE, label="filter, with its 95% interval")
    levels.plot([], [], "--", color=VERMILION, label="smoother")
    _frame(levels)
    levels.set_xlabel("")
    gains.set(ylim=(0, 1.05), xlabel="year", ylabel="gain")
    legend_below(figure)

    def draw(state: Filtered) -> str:
        count, reach = len(state.level), 1.96 * state.stderr
        years = table.year[:count]
        band(levels, years, state.level - reach, state.level + reach)
        levels.plot(years, table.volume[:count], "o", color=INK, markersize=3)
        levels.plot(years, state.level, color=BLUE, marker="o", markevery=[-1])
        levels.plot(years, state.smoothed, "--", color=VERMILION)
        gains.plot(years, state.gain, color=BLUE, marker="o", markevery=[-1])
        return (
            f"level {state.level[-1]:.0f}      standard error {state.stderr[-1]:.0f}      "
            f"gain {state.gain[-1]:.2f}"
        )

    return draw


@picture(height=2.5)
def choosing_drift(figure: Figure, drifts: Floats, scores: Floats) -> None:
    """The score of the filter's predictions against the yearly change that it assumes."""
    axes = figure.subplots()
    axes.plot(drifts, scores - np.min(scores), color=BLUE)
    axes.axhline(1.96**2, color=GREY, linewidth=0.8)
    axes.text(drifts[-1], 1.96**2 + 0.3, "1.96²", ha="right")
    axes.set(xlabel="yearly change τ", ylabel="rise in −2 ln L", ylim=(0, 20), xlim=(0, drifts[-1]))
