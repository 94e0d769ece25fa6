"""Figures and explorers for chapter 12, Robust losses and IRLS."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lsqlearn import datasets
from lsqlearn.core.losses import Loss
from lsqlearn.core.types import Floats
from lsqlearn.course.explorers import Choice, Draw, Slider, Steps, Toggle, explorer, picture
from lsqlearn.course.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALE,
    PURPLE,
    VERMILION,
    band,
    legend_below,
)
from lsqlearn.linear.ols import ols
from lsqlearn.robust.irls.irls import irls

LOSSES = ("huber", "cauchy", "tukey", "geman-mcclure")
LOOKS = [(BLUE, "-"), (GREEN, "--"), (ORANGE, "-."), (PURPLE, ":")]

FIRST_YEAR = 1950
GOOD_YEARS, SPOILT_ROW = 13, 11
SEVEN_NUMBERS = np.array([1.0, 1.7, 2.1, 2.6, 3.2, 8.0, 8.6])


def _draw_fits(axes: Axes, x: Floats, heights: Mapping[str, Floats]) -> None:
    """The first fit is the one that went wrong, and is drawn in grey."""
    (name, y), *others = heights.items()
    axes.plot(x, y, color=GREY, linewidth=3.5, alpha=0.5, label=name)
    for (name, y), (colour, dashes) in zip(others, LOOKS, strict=False):
        axes.plot(x, y, color=colour, linestyle=dashes, label=name)
    axes.legend(loc="best")


@picture(height=3.0, width=5.4)
def calls(figure: Figure, lines: Mapping[str, Floats]) -> None:
    """Calls from Belgium rise slowly, except that the figures for 1964 to 1969 are far higher."""
    table, axes = datasets.phone_calls(), figure.subplots()
    axes.plot(table.year, table.calls, "o", color=INK, zorder=3)
    axes.set(xlabel="year", ylabel="calls (millions)")
    x = table.year - FIRST_YEAR
    _draw_fits(axes, table.year, {name: a * x + b for name, (a, b) in lines.items()})


@picture(height=4.4)
def losses(figure: Figure) -> None:
    """Four losses, with their scores and their weights, beside those of the square."""
    r, panels = np.linspace(-4, 4, 401), figure.subplots(3, 4, sharex=True, sharey="row")
    for column, name in zip(panels.T, LOSSES, strict=True):
        loss = Loss(name, tuning=1)
        curves = [(loss.rho, r**2 / 2), (loss.psi, r), (loss.weight, r**0)]
        for axes, (curve, square) in zip(column, curves, strict=True):
            axes.axvspan(-1, 1, color=PALE, alpha=0.4, linewidth=0)
            axes.axhline(0, color=PALE, linewidth=0.8)
            axes.plot(r, square, "--", color=GREY, linewidth=1)
            axes.plot(r, curve(r), color=BLUE)
        column[0].set_title(name.title().replace("Mcc", "McC"))
        column[2].set(xlabel="r, with c = 1", xticks=[-3, -1, 1, 3])
    panels[0, 0].set(ylabel="loss ρ", ylim=(-0.05, 1.6))
    panels[1, 0].set(ylabel="score ψ", ylim=(-1.2, 1.2))
    panels[2, 0].set(ylabel="weight w", ylim=(-0.05, 1.1))
    panels[0, 0].plot([], [], color=BLUE, label="the robust loss")
    panels[0, 0].plot([], [], "--", color=GREY, linewidth=1, label="the square")
    legend_below(figure)


class Scores(NamedTuple):
    y: Floats
    theta: Floats
    r: Floats
    score: Floats
    psi: Floats  # over RESIDUAL_AXIS


RESIDUAL_AXIS = np.linspace(-22, 7, 291)


def spoil_one_year(loss: str, error: float, c: float) -> Scores:
    x, y = np.arange(GOOD_YEARS), datasets.phone_calls().calls[:GOOD_YEARS].copy()
    y[SPOILT_ROW] += error
    if loss == "square":
        fit = ols(x, y)
        return Scores(y, fit.params, fit.residuals, fit.residuals, RESIDUAL_AXIS)
    chosen = Loss(loss, tuning=c)
    fit = irls(x, y, loss=chosen, scale=1.0)
    return Scores(
        y, fit.params, fit.residuals, chosen.psi(fit.residuals), chosen.psi(RESIDUAL_AXIS)
    )


@explorer(
    spoil_one_year,
    {
        "loss": Choice("loss", ("square", *LOSSES), "square"),
        "error": Slider("error in 1961", 0, 20, value=10, step=0.5),
        "c": Slider("threshold c", 0.5, 30, value=5, step=0.5),
    },
)
def one_bad_year(figure: Figure) -> Draw:
    """One figure is made too large, and the loss decides how far it moves the line."""
    data, scores = figure.subplots(1, 2)
    years, honest = FIRST_YEAR + np.arange(GOOD_YEARS), spoil_one_year("square", 0, 1)
    good = np.arange(GOOD_YEARS) != SPOILT_ROW
    data.set(xlim=(1949.5, 1962.5), ylim=(0, 36), xlabel="year", ylabel="calls (millions)")
    data.plot(years[good], honest.y[good], "o", color=INK)
    data.plot(years, honest.y + honest.r, "--", color=GREY, label="least squares with no error")
    data.plot([], [], color=BLUE, label="the fit, and its ψ")
    data.plot([], [], "D", color=VERMILION, markersize=6, label="1961")
    scores.set(
        xlim=RESIDUAL_AXIS[[0, -1]], ylim=(-17.5, 7), xlabel="residual r", ylabel="score ψ(r)"
    )
    scores.axhline(0, color=GREY, linewidth=0.8)
    legend_below(figure)

    def draw(state: Scores) -> str:
        r, score = state.r[SPOILT_ROW], state.score[SPOILT_ROW]
        data.plot(years, state.y + state.r, color=BLUE)
        data.plot(years[SPOILT_ROW], state.y[SPOILT_ROW], "D", color=VERMILION, markersize=6)
        scores.plot(RESIDUAL_AXIS, state.psi, color=BLUE)
        scores.plot(state.r[good], state.score[good], "o", color=INK)
        scores.plot(r, score, "D", color=VERMILION, markersize=6)
        return (
            f"slope {state.theta[0]:.3f}      1961: residual {r:z.2f}, score {score:z.2f}      "
            f"years of weight 0: {np.sum((state.score == 0) & (state.r != 0))}"
        )

    return draw


class Descent(NamedTuple):
    path: Floats  # θ so far, and then the next
    costs: Floats  # at each of those
    cost: Floats  # over GUESS_AXIS
    parabola: Floats
    lowest: float  # of the parabola


GUESS_AXIS = np.linspace(-0.5, 10.5, 331)
BEND = 2.0


def descend(loss: str, start: float, step: int) -> Descent:
    chosen = Loss(loss, tuning=BEND)

    def residuals(theta: Floats) -> Floats:
        return theta[:, None] - SEVEN_NUMBERS

    steps = [start]
    for _ in range(step + 1):
        w = chosen.weight(steps[-1] - SEVEN_NUMBERS)
        # With no weight left the parabola is flat, and nothing moves.
        steps.append(w @ SEVEN_NUMBERS / w.sum() if w.any() else steps[-1])
    path = np.array(steps)
    costs = chosen.rho(residuals(path)).sum(axis=1)
    r = residuals(np.append(GUESS_AXIS, path[-1]))
    parabola = costs[-2] + (r**2 - (path[-2] - SEVEN_NUMBERS) ** 2) @ w / 2
    return Descent(path, costs, chosen.rho(r[:-1]).sum(axis=1), parabola[:-1], parabola[-1])


@explorer(
    descend,
    {
        "loss": Choice("loss", LOSSES, "huber"),
        "start": Slider("start θ", 0, 10, value=7.5, step=0.1),
        "step": Steps("step", 0, 12, value=0),
    },
    height=3.4,
)
def under_the_parabola(figure: Figure, loss: str) -> Draw:
    """A parabola touches the robust cost from above, and IRLS steps to its lowest point."""
    axes, cost = figure.subplots(), descend(loss, 0, 0).cost
    margin = np.ptp(cost) / 4
    bottom = cost.min() - margin
    axes.set(
        xlim=GUESS_AXIS[[0, -1]], ylim=(bottom, cost.max() + margin), xlabel="θ", ylabel="cost"
    )
    floor = np.full(7, bottom)
    axes.plot(SEVEN_NUMBERS, floor, "^", color=INK, markersize=7, clip_on=False, label="the data")
    axes.plot(GUESS_AXIS, cost, color=BLUE, label="robust cost")
    axes.plot([], [], "--", color=GREEN, label="parabola Q")
    axes.plot([], [], "o", color=VERMILION, markersize=7, label="θ now")
    axes.plot([], [], "s", color=GREEN, markersize=6, label="lowest point of Q")
    legend_below(figure)

    def draw(state: Descent) -> str:
        (now, then), (cost_now, cost_then) = state.path[-2:], state.costs[-2:]
        axes.plot(GUESS_AXIS, state.parabola, "--", color=GREEN)
        axes.plot(state.path[:-2], state.costs[:-2], "o", color=GREY)
        axes.plot([then, then], [state.lowest, cost_then], color=INK, linewidth=1)
        axes.plot(then, state.lowest, "s", color=GREEN, markersize=6)
        axes.plot(now, cost_now, "o", color=VERMILION, markersize=7)
        return (
            f"θ: {now:.2f} → {then:.2f}      cost now {cost_now:.2f}  ≥  "
            f"lowest Q {state.lowest:.2f}  ≥  next cost {cost_then:.2f}"
        )

    return draw


class Weighing(NamedTuple):
    y: Floats
    theta: Floats
    scale: float
    c: float
    w: Floats


def weigh_the_years(loss: str, step: int, start: str, seventh: bool) -> Weighing:
    table, chosen = datasets.phone_calls(), Loss(loss)
    x, y = table.year - FIRST_YEAR, table.calls.copy()
    if seventh:
        y[table.year == 1970] = 230.0
    fit = irls(x, y, loss=chosen, start=start, max_iterations=step, strict=False)
    scale = fit.history.scale[-1]
    return Weighing(
        y, fit.params, scale, chosen.tuning * scale, chosen.weight(fit.residuals, scale)
    )


@explorer(
    weigh_the_years,
    {
        "loss": Choice("loss", LOSSES, "tukey"),
        "step": Steps("step", 0, 40, value=0),
        "start": Choice("start", ("least-squares", "robust"), "least-squares"),
        "seventh": Toggle("1970 as bad too", False),
    },
)
def reweighting(figure: Figure) -> Draw:
    """As IRLS goes on, the line drops, the scale shrinks and the wrong years lose their weight."""
    years = datasets.phone_calls().year
    data, weights = figure.subplots(1, 2)
    data.set(xlim=(1949, 1974), ylim=(-45, 245), xlabel="year", ylabel="calls (millions)")
    data.plot([], [], color=BLUE, label="the line at this step")
    band(data, [], [], [], 0.12, label="within c of it")
    weights.set(xlim=(1949, 1974), ylim=(-0.04, 1.05), xlabel="year", ylabel="weight for next step")
    legend_below(figure)

    def draw(state: Weighing) -> str:
        line = np.polyval(state.theta, years - FIRST_YEAR)
        band(data, years, line - state.c, line + state.c, 0.12)
        data.plot(years, line, color=BLUE)
        data.plot(years, state.y, "o", color=INK, markersize=3)
        weights.vlines(years, 0, state.w, BLUE)
        weights.plot(years, state.w, "o", color=INK)
        return f"slope {state.theta[0]:.2f}      scale {state.scale:.2f}      c = {state.c:.1f}"

    return draw


@picture(height=2.6)
def stack_residuals(figure: Figure, residuals: Mapping[str, Floats]) -> None:
    """Two days stand out from the robust fit's residuals, and none from those of least squares."""
    panels = figure.subplots(1, len(residuals), sharey=True)
    for axes, (name, r) in zip(panels, residuals.items(), strict=True):
        days, far = 1 + np.arange(len(r)), np.abs(r) > 2.5
        axes.axhspan(-2.5, 2.5, color=BLUE, alpha=0.1, linewidth=0)
        axes.vlines(days, 0, r, GREY, linewidth=1)
        axes.plot(days[~far], r[~far], "o", color=INK)
        axes.plot(days[far], r[far], "D", color=VERMILION, markersize=6)
        axes.set(title=name, xlabel="day", xticks=[1, 4, 7, 10, 13, 16, 19, 21])
    panels[0].set_ylabel("residual, in noise levels")


@picture(height=3.0, width=5.4)
def enzyme(figure: Figure, x: Floats, y: Floats, curves: Mapping[str, Floats]) -> None:
    """One mistyped rate drags the least-squares curve down, and leaves the robust one in place."""
    axes, grid = figure.subplots(), np.linspace(0, 1.15, 200)
    axes.plot(x, y, "o", color=INK, zorder=3)
    axes.set(xlabel="concentration (ppm)", ylabel="rate (counts/min²)")
    _draw_fits(axes, grid, {name: V * grid / (K + grid) for name, (V, K) in curves.items()})


@picture(height=3.2, width=5.4)
def stars(figure: Figure, lines: Mapping[str, Floats]) -> None:
    """Four cool, bright stars tilt the fits against the trend of the other forty-three."""
    table, axes = datasets.cyg_ob1(), figure.subplots()
    axes.plot(table.log_temperature, table.log_light, "o", color=INK, zorder=3)
    axes.set(xlim=(3.4, 4.7), ylim=(3.5, 7), xlabel="log temperature", ylabel="log light")
    ends = np.array([3.4, 4.7])
    _draw_fits(axes, ends, {name: np.polyval(theta, ends) for name, theta in lines.items()})
    axes.legend(loc="upper right")
