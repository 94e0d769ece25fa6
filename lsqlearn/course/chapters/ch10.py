"""Figures and explorers for chapter 10, Levenberg-Marquardt. Chapter 11 shares its map."""

from functools import cache
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from lsqlearn import datasets
from lsqlearn.core.types import Flags, Floats
from lsqlearn.course.explorers import Choice, Draw, LogSlider, Steps, explorer, picture
from lsqlearn.course.style import BLUE, GREEN, GREY, INK, VERMILION, arrow, legend_below
from lsqlearn.nonlinear.curve_fit import curve_fit
from lsqlearn.nonlinear.iteration import LEAST_GAIN
from lsqlearn.nonlinear.steps.levenberg_marquardt import lm_step

_FIRST_PERSON = datasets.theophylline().where(subject=1)
T, Y = _FIRST_PERSON.time, _FIRST_PERSON.concentration
FINE_T = np.linspace(0, 5.1, 150) ** 2
MOST_STEPS = 12
STARTS = {
    "both too slow": (-2.0, -5.0),
    "both too fast": (2.0, -1.0),
    "nearly equal": (-2.0, -2.5),
}


def one_dose(t: Any, ka: Any, ke: Any, A: Any) -> Any:
    return A * ka * ke / (ka - ke) * (np.exp(-ke * t) - np.exp(-ka * t))


def two_rates(t: Any, log_ka: Any, log_ke: Any) -> Any:
    """The model of the map: the area is held at 200, and the rates are given by their logs."""
    return one_dose(t, np.exp(log_ka), np.exp(log_ke), 200.0)


def residuals(theta: Floats) -> Floats:
    """For one θ, or for an array with a θ along its last axis."""
    return two_rates(T, theta[..., :1], theta[..., 1:]) - Y


def cost(theta: Floats) -> Any:
    return np.sum(residuals(theta) ** 2, axis=-1) / 2


def jacobian(theta: Floats) -> Floats:
    (ka, ke), h = np.exp(theta), two_rates(T, *theta)
    c = 200 * ka * ke / (ka - ke)
    by_ka = c * ka * T * np.exp(-ka * T) - h * ke / (ka - ke)
    return np.column_stack([by_ka, h * ka / (ka - ke) - c * ke * T * np.exp(-ke * T)])


def predicted_cost(theta: Floats, steps: Floats) -> Any:
    """The cost that the quadratic model at θ predicts after a step, or after each of many."""
    return np.sum((residuals(theta) + steps @ jacobian(theta).T) ** 2, axis=-1) / 2


def gain(theta: Floats, step: Floats) -> float:
    return (cost(theta) - cost(theta + step)) / (cost(theta) - predicted_cost(theta, step))


@cache
def best() -> Floats:
    return curve_fit(two_rates, T, Y, [0.5, -3], tolerance=0).params


def draw_samples(axes: Axes, top: float = 12) -> None:
    axes.plot(T, Y, "o", color=INK, zorder=3, clip_on=False)
    axes.set(xlim=(0, 26), ylim=(0, top), xlabel="hours since the dose", ylabel="mg per litre")


def draw_map(
    axes: Axes, across: tuple[float, float] = (-4, 4), up: tuple[float, float] = (-6.3, -0.4)
) -> None:
    """The contours of the cost, with equal scales so that a circle looks like one."""
    # The second grid is shifted a hair, since the formula is 0/0 where the rates are equal.
    u, v = np.meshgrid(np.linspace(*across, 170), np.linspace(*up, 170) + 1e-5)
    levels = [4, 10, 25, 55, 110, 200, 700, 2500]
    lines = axes.contour(u, v, cost(np.stack([u, v], axis=-1)), levels, colors=GREY, linewidths=0.5)
    axes.plot(*best(), "+", color=INK, markersize=8)
    axes.set(xlim=across, ylim=up, aspect="equal", xlabel="θ₁ = ln ka", ylabel="θ₂ = ln ke")
    # On the right the contours run level and apart, which leaves room for their values.
    heights = np.linspace(*up, 400)
    places: list[Floats] = []
    for level, inset in zip(levels[2:], cycle([0.07, 0.18])):
        line = np.column_stack([np.full(400, across[1] - inset * np.ptp(across)), heights])
        crossings = np.flatnonzero(np.diff(cost(line) > level))
        places.extend(line[crossings[:1]])
    axes.clabel(lines, fmt="%d", fontsize=7, manual=places)


def draw_circle(axes: Axes, centre: Floats, radius: float, shade: float = 0.08) -> None:
    colours = {"facecolor": to_rgba(BLUE, shade), "edgecolor": to_rgba(BLUE, 0.5)}
    axes.add_artist(Circle((centre[0], centre[1]), radius, linewidth=0.8, **colours))


@picture(height=2.8, width=5.4)
def samples(figure: Figure, params: Floats | None = None) -> None:
    """The drug's concentration rises for about an hour, and then falls slowly."""
    axes = figure.subplots()
    draw_samples(axes)
    if params is not None:
        axes.plot(FINE_T, one_dose(FINE_T, *params), color=BLUE)


@picture(height=3.2, width=5.4)
def two_directions(figure: Figure, theta: Floats) -> None:
    """The Gauss-Newton step runs off the map, far from the steepest way downhill."""
    axes, J, r = figure.subplots(), jacobian(theta), residuals(theta)
    draw_map(axes)
    for name, step, length, colour in (
        ("Gauss-Newton", lm_step(J, r, 1e-30), 5.8, VERMILION),
        ("−g", -J.T @ r, 1.5, GREEN),
    ):
        arrow(axes, theta, theta + length * step / np.linalg.norm(step), colour)
        axes.plot([], [], color=colour, label=f"direction of {name}")
    axes.plot(*theta, "o", color=BLUE, zorder=5)
    legend_below(figure)


class Damped(NamedTuple):
    theta: Floats
    mu: float
    step: Floats
    degrees_from_downhill: float
    gain: float


def damp(start: str, mu: float) -> Damped:
    theta = np.array(STARTS[start])
    J, r = jacobian(theta), residuals(theta)
    p, g = lm_step(J, r, float(mu)), J.T @ r
    angle = np.degrees(np.arccos(-g @ p / (np.linalg.norm(g) * np.linalg.norm(p))))
    return Damped(theta, mu, p, float(angle), gain(theta, p))


def every_lm_step(theta: Floats, mus: Floats) -> Floats:
    J, r = jacobian(theta), residuals(theta)
    return np.array([lm_step(J, r, mu) for mu in mus])


@explorer(
    damp,
    {
        "mu": LogSlider("damping μ", 1e-3, 1e4, value=10**0.6),
        "start": Choice("rates at the start", tuple(STARTS), "both too slow"),
    },
    height=3.5,
)
def damping(figure: Figure, start: str) -> Draw:
    """As μ grows the step shortens and turns, and the quadratic model's prediction comes true."""
    plane, costs = figure.subplots(1, 2, width_ratios=[1.35, 1])
    theta, mus = np.array(STARTS[start]), np.logspace(-3, 4, 141)
    steps = every_lm_step(theta, mus)
    draw_map(plane)
    curve = theta + every_lm_step(theta, np.logspace(-3, 7, 201))  # until it is back at the start
    plane.plot(*curve.T, ":", color=BLUE, linewidth=1.4, label="every μ's step")
    costs.axhline(cost(theta), color=GREY, linewidth=1, label="cost now")
    costs.loglog(mus, predicted_cost(theta, steps), "--", color=GREEN, label="predicted")
    costs.loglog(mus, cost(theta + steps), color=VERMILION, label="actual")
    costs.set(xlim=(1e-3, 1e4), ylim=(1, 2e4), xlabel="μ", ylabel="cost after the step")
    costs.minorticks_off()
    legend_below(figure)

    def draw(state: Damped) -> str:
        length = float(np.linalg.norm(state.step))
        draw_circle(plane, theta, length, shade=0)
        arrow(plane, theta, theta + state.step, BLUE)
        plane.plot(*theta, "o", color=BLUE)
        costs.axvline(state.mu, color=BLUE, linewidth=1)
        costs.plot(state.mu, predicted_cost(theta, state.step), "s", color=GREEN, markersize=5)
        costs.plot(state.mu, cost(theta + state.step), "o", color=VERMILION, markersize=5)
        return (
            f"length {length:.2f}, at {state.degrees_from_downhill:.0f}° to −g      "
            f"F: {cost(theta):.0f} → {cost(theta + state.step):.0f}      gain ρ = {state.gain:z.2f}"
        )

    return draw


class Story(NamedTuple):
    """A run so far. ``path`` has one more row than the others, which hold a row for each try."""

    path: Floats
    tried: Floats
    accepted: Flags
    gain: Floats
    control: Floats


def story(theta: Any, k: int, method: str, **tuning: Any) -> Story:
    """The library's first k iterations, with D = I."""
    fit = curve_fit(
        two_rates, T, Y, theta, method=method, scaling=False, max_iterations=k, strict=False,
        **tuning,
    )  # fmt: skip
    path, tries = fit.history.params, fit.history[1:]
    control = tries["mu" if method == "lm" else "delta"]
    return Story(path, path[:-1] + tries.step, tries.accepted, np.nan_to_num(tries.gain), control)


def draw_story(plane: Axes, data: Axes, state: Story, symbol: str) -> str:
    """The path, the last try and the present curve. Returns the read-out."""
    here, k = state.path[-1], len(state.tried)
    data.plot(FINE_T, two_rates(FINE_T, *here), color=BLUE)
    plane.plot(*state.path.T, "o-", color=BLUE, linewidth=1.2)
    plane.plot(*state.tried[~state.accepted].T, "x", color=VERMILION, markersize=6)
    where = f"ka = {np.exp(here[0]):.3g},  ke = {np.exp(here[1]):.3g},  F = {cost(here):.3f}"
    if k == 0:
        return f"the start\n{where}"
    verdict = "accepted"
    if not state.accepted[-1]:
        gained = state.gain[-1] > LEAST_GAIN
        verdict = "refused: a rate lost its effect" if gained else "rejected"
        plane.plot(*np.transpose([here, state.tried[-1]]), "--", color=VERMILION, linewidth=1)
    return (
        f"iteration {k}:  {symbol} = {state.control[-1]:.3g},  length "
        f"{np.linalg.norm(state.tried[-1] - state.path[-2]):.3g},  gain ρ = {state.gain[-1]:z.2f},"
        f"  {verdict}\n{where}"
    )


def story_panels(figure: Figure, symbol: str, low: float, high: float) -> tuple[Axes, Axes, Axes]:
    """Panels for the map, the data and the control's history."""
    panels = figure.subplot_mosaic("md\nmc", width_ratios=[1.5, 1])
    plane, data, control = panels["m"], panels["d"], panels["c"]
    draw_samples(data, 16)
    control.set(xlim=(0.5, MOST_STEPS + 0.5), ylim=(low, high), yscale="log")
    control.set(xlabel="iteration", ylabel=symbol, xticks=range(2, MOST_STEPS + 1, 2))
    control.minorticks_off()
    control.plot([], [], "o", color=BLUE, label="accepted")
    control.plot([], [], "x", color=VERMILION, markersize=6, label="rejected")
    legend_below(figure)
    return plane, data, control


def draw_controls(axes: Axes, state: Story) -> None:
    k, kept = np.arange(1, len(state.control) + 1), state.accepted
    axes.plot(k, state.control, color=GREY, linewidth=1)
    axes.plot(k[kept], state.control[kept], "o", color=BLUE)
    axes.plot(k[~kept], state.control[~kept], "x", color=VERMILION, markersize=6)


def run_lm(k: int, mu: float, start: str) -> Story:
    return story(STARTS[start], k, "lm", mu=mu, acceleration=False)


@explorer(
    run_lm,
    {
        "k": Steps("iteration", 0, MOST_STEPS, value=3),
        "mu": LogSlider("first μ", 1e-3, 1e6, value=1, steps_per_decade=2),
        "start": Choice("rates at the start", tuple(STARTS), "both too slow"),
    },
    height=4.0,
)
def iterations(figure: Figure) -> Draw:
    """Levenberg-Marquardt's path, the curve that it has reached, and how μ has moved."""
    plane, data, control = story_panels(figure, "μ", 1e-6, 1e7)
    draw_map(plane)

    def draw(state: Story) -> str:
        draw_controls(control, state)
        return draw_story(plane, data, state, "μ")

    return draw


@picture(height=2.9)
def stranded(figure: Figure, path: Floats) -> None:
    """One long step lands on a plateau, where the drug is absorbed in an instant."""
    plane, data = figure.subplots(1, 2, width_ratios=[1.9, 1])
    draw_map(plane, across=(-3, 10))
    plane.plot(*path.T, "o-", color=VERMILION, linewidth=1.2)
    draw_samples(data)
    data.plot(FINE_T, two_rates(FINE_T, *path[-1]), color=VERMILION, clip_on=False)
