"""Figures and the explorer for chapter 20, Derivatives and starting values."""

from collections.abc import Callable, Mapping
from functools import cache
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import lsqlearn.autodiff.machine as op
from lsqlearn import datasets
from lsqlearn.autodiff.loops import LOOPS
from lsqlearn.autodiff.tape import Tape, trace
from lsqlearn.core.types import EPS, Floats
from lsqlearn.course.explorers import Choice, Draw, Slider, explorer, picture
from lsqlearn.course.style import BLUE, GREEN, GREY, INK, PALE, SKY, VERMILION, legend_below
from lsqlearn.nonlinear.least_squares import least_squares

_TABLE = datasets.enso()
T, Y = _TABLE.month, _TABLE.pressure
FINE_T = np.linspace(0, 169, 900)
KNOWN = {"no other cycle": (), "the year": (12.0,), "the year and 44 months": (12.0, 44.3)}
# Even in frequency, where the basins are all about equally wide.
PERIODS = 1 / np.linspace(1 / 150, 1 / 6, 400)

_SYMBOLS = {op.ADD: "+", op.SUBTRACT: "−", op.MULTIPLY: "×", op.DIVIDE: "/", op.POWER: "^"}
# Reversed, so that an operation keeps its name where a later constant has the same value.
_FUNCTIONS = {code: name.lower() for name, code in reversed(vars(op).items()) if type(code) is int}
_FUNCTIONS |= {code: loop.name for code, loop in LOOPS.items()}


def _traced(model: Callable[..., Any]) -> tuple[Tape, list[str]]:
    names = list(signature(model).parameters)[1:]
    tape = trace(lambda theta: model(T, *theta), len(names), as_vector=False)
    if tape is None:
        raise ValueError("This model cannot be traced.")
    return tape, names


def print_tape(model: Callable[..., Any]) -> None:
    """Print what the library records of ``model(t, ...)``, and the linear parameters it finds."""
    tape, names = _traced(model)
    labels: list[str] = []
    lines = 0
    for operation, a, b, size in tape.nodes:
        if operation == op.PARAMETER:
            labels.append(names[a])
            continue
        if operation == op.CONSTANT:
            labels.append(f"[{size} numbers]" if size > 1 else f"{tape.constants[a][0]:g}")
            continue
        if operation in _SYMBOLS:
            formula = f"{labels[a]} {_SYMBOLS[operation]} {labels[b]}"
        else:
            operands = dict.fromkeys([labels[a], labels[b]])
            formula = f"{_FUNCTIONS[operation]}({', '.join(operands)})"
        lines += 1
        labels.append(f"v{lines}")
        print(f"v{lines} = {formula}")
    linear = tape.program.roles.linear
    print("linear in:", ", ".join(np.array(names)[linear]) or "none")


def basis(t: Floats, periods: Any) -> Floats:
    """A column of ones, then a cosine for each period, then a sine for each."""
    angles = 2 * np.pi * t[:, None] / np.asarray(periods)
    return np.column_stack([np.ones(len(t)), np.cos(angles), np.sin(angles)])


def _draw_data(axes: Axes) -> None:
    axes.plot(T, Y, "o", color=INK, markersize=2.5, zorder=3)
    axes.set(xlim=(0, 169), ylim=(-0.5, 19), xticks=range(0, 169, 24))
    axes.set(xlabel="month t", ylabel="pressure difference")


@picture(height=2.7)
def pressures(figure: Figure, curves: Mapping[str, Callable[[Floats], Any]] | None = None) -> None:
    """The difference in pressure rises and falls every year, and some years are lower than most."""
    axes = figure.subplots()
    _draw_data(axes)
    if not curves:
        axes.plot(T, Y, color=GREY, linewidth=0.6)
        return
    looks = [(BLUE, "-"), (GREEN, "--")]
    for (name, curve), (colour, dashes) in zip(curves.items(), looks, strict=False):
        axes.plot(FINE_T, curve(FINE_T), dashes, color=colour, linewidth=1.4, label=name)
    legend_below(figure)


class Errors(NamedTuple):
    deltas: Floats
    forward: Floats
    central: Floats


def errors_of_differences() -> Errors:
    """The relative error in the slope of exp at 1, where every derivative is as large as f."""
    deltas = np.logspace(-15, -1, 57)
    ahead, behind = np.exp(1 + deltas), np.exp(1 - deltas)
    slopes = np.array([(ahead - np.e) / deltas, (ahead - behind) / (2 * deltas)])
    return Errors(deltas, *np.abs(slopes / np.e - 1))


@picture(height=3.1, width=5.8)
def two_errors(figure: Figure) -> None:
    """Rounding error falls as the step grows, truncation error rises, and the best is between."""
    axes, (deltas, forward, central) = figure.subplots(), errors_of_differences()
    axes.loglog(deltas, forward, "o", color=VERMILION, markersize=3, label="forward")
    axes.loglog(deltas, central, "s", color=BLUE, markersize=3, label="central")
    axes.plot(deltas, deltas / 2 + 2 * EPS / deltas, color=VERMILION, linewidth=1, label="(20.2)")
    axes.plot(deltas, deltas**2 / 6 + EPS / deltas, "--", color=BLUE, linewidth=1, label="(20.4)")
    axes.text(1e-12, 1e-2, "rounding")
    axes.text(3e-4, 1e-2, "truncation", ha="right")
    axes.set(xlabel="the step δ", ylabel="relative error in the derivative", ylim=(1e-13, 1))
    legend_below(figure)


class Descent(NamedTuple):
    """From the period ``start``, LM ends at ``end``. ``curve`` is the fit there, over FINE_T."""

    start: float
    start_cost: float
    end: float
    cost: float
    curve: Floats


def descend(start: float, known: str) -> Descent:
    """The bare iteration on all the parameters, from the best linear ones for that period."""
    others = basis(T, KNOWN[known])

    def residuals(theta: Any) -> Any:
        angle = 2 * np.pi * T / theta[0]
        rest = sum(column * theta[3 + j] for j, column in enumerate(others.T))
        return theta[1] * np.cos(angle) + theta[2] * np.sin(angle) + rest - Y

    c = np.linalg.lstsq(np.column_stack([basis(T, [start])[:, 1:], others]), Y, rcond=1e-8)[0]
    fit = least_squares(residuals, [start, *c], retry=False, strict=False)
    end = float(fit.params[0])
    columns = np.column_stack([basis(FINE_T, [end])[:, 1:], basis(FINE_T, KNOWN[known])])
    return Descent(start, fit.history.cost[0], abs(end), fit.cost, columns @ fit.params[1:])


class Landscape(NamedTuple):
    """For each of PERIODS, the projected cost, and the period and cost that LM goes on to."""

    costs: Floats
    ends: Floats
    end_costs: Floats


@cache
def landscape(known: str) -> Landscape:
    runs = [descend(period, known) for period in PERIODS]
    return Landscape(*np.transpose([(run.start_cost, run.end, run.cost) for run in runs]))


@explorer(
    descend,
    {
        "start": Slider("first period T", 6.2, 60, value=15, step=0.2),
        "known": Choice("also in the model", tuple(KNOWN), "no other cycle"),
    },
    height=4.6,
)
def basins(figure: Figure, known: str) -> Draw:
    """The cost has many valleys along the period, and a fit nearly always stays in its first."""
    valleys, data = figure.subplots(2, 1, height_ratios=[1.35, 1])
    _draw_data(data)
    costs, ends, end_costs = landscape(known)
    lowest = end_costs < end_costs.min() + 1e-3
    striped = np.cumsum(np.abs(np.diff(1 / ends, prepend=0)) > 1e-3) % 2 == 0
    for where, colour, label in (
        (striped & ~lowest, PALE, "other basins, in turn grey and white"),
        (lowest, SKY, "basin of the lowest minimum"),
    ):
        valleys.fill_between(
            1 / PERIODS, 0, 1, where=where, color=colour, alpha=0.45, linewidth=0, label=label,
            transform=valleys.get_xaxis_transform(),
        )  # fmt: skip
    valleys.plot(1 / PERIODS, costs, color=INK, linewidth=1.2)
    ticks = np.array([100, 44, 27, 20, 15, 12, 10, 8, 7, 6])
    valleys.set_xticks(1 / ticks, ticks)
    valleys.set(xlim=1 / PERIODS[[0, -1]], ylabel="cost, with the best c")
    valleys.set(ylim=(costs.min() - np.ptp(costs) / 12, costs.max() + np.ptp(costs) / 12))
    valleys.set_xlabel("period T in months, spaced evenly in 1/T")
    valleys.plot([], [], "D", color=VERMILION, markersize=6, label="start")
    valleys.plot([], [], "o", color=BLUE, markersize=6, label="end")
    legend_below(figure)

    def draw(state: Descent) -> str:
        valleys.plot(1 / state.start, state.start_cost, "D", color=VERMILION, markersize=6)
        valleys.plot(1 / state.end, state.cost, "o", color=BLUE, markersize=6)
        data.plot(FINE_T, state.curve, color=BLUE, linewidth=1.4)
        return (
            f"T: {state.start:.1f} → {state.end:.1f}      "
            f"F: {state.start_cost:.0f} → {state.cost:.0f}      "
            f"{lowest.mean():.0%} of this axis leads to the lowest minimum"
        )

    return draw


@picture(height=2.3)
def aliases(figure: Figure) -> None:
    """A wave of 12 months and one of 12/13 of a month agree at every whole month."""
    axes, fine, months = figure.subplots(), np.linspace(0, 12, 1500), np.arange(13)
    axes.plot(fine, np.cos(2 * np.pi * fine / 12), color=BLUE, label="T = 12")
    axes.plot(
        fine, np.cos(2 * np.pi * fine * 13 / 12), color=VERMILION, linewidth=0.8, label="T = 12/13"
    )
    axes.plot(months, np.cos(2 * np.pi * months / 12), "o", color=INK, label="monthly samples")
    axes.set(xlabel="month t", ylabel="cos(2πt/T)", xticks=months, yticks=(-1, 0, 1))
    legend_below(figure)
