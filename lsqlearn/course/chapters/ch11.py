"""Figures and explorers for chapter 11, Dogleg."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from lsqlearn import datasets
from lsqlearn.core.types import Floats
from lsqlearn.course.chapters import ch10
from lsqlearn.course.chapters.ch10 import FINE_T, Story, cost, jacobian, predicted_cost, residuals
from lsqlearn.course.explorers import Choice, Draw, LogSlider, Slider, Steps, explorer, picture
from lsqlearn.course.style import BLUE, GREEN, GREY, INK, VERMILION, arrow, legend_below
from lsqlearn.nonlinear.steps.dogleg import cauchy_point, dogleg_step
from lsqlearn.nonlinear.steps.gauss_newton import gauss_newton_step

STARTS = {"a fair guess": (-1.0, -3.5), "nearly equal rates": (-2.0, -2.5)}
CASES = ("the Gauss-Newton step", "the gradient step, cut to Δ", "on the second leg")
LONGEST_RADIUS = 8.0


@picture(height=3.8)
def people(figure: Figure, fits: Sequence[Floats] = ()) -> None:
    """The concentration of the drug over a day, in each of twelve people."""
    table = datasets.theophylline()
    for k, axes in enumerate(figure.subplots(3, 4, sharex=True, sharey=True).flat):
        person = table.where(subject=k + 1)
        axes.plot(person.time, person.concentration, "o", color=INK, markersize=3, zorder=3)
        axes.set(xlim=(-1, 26), ylim=(-0.6, 12.5), yticks=(0, 5, 10), xticks=(0, 12, 24))
        label = f"person {k + 1}"
        if len(fits):
            axes.plot(FINE_T, ch10.one_dose(FINE_T, *fits[k]), color=BLUE, linewidth=1.3)
            label += f"\n{np.log(2) / fits[k][1]:.1f} h"
        axes.text(26, 12.5, label, ha="right", va="top", size=8)
    figure.supxlabel("hours since the dose", size=9)
    figure.supylabel("mg per litre", size=9)


class Dogleg(NamedTuple):
    delta: float
    step: Floats
    case: int
    gain: float


def step_within(delta: float, start: str) -> Dogleg:
    theta = np.array(STARTS[start])
    J, r = jacobian(theta), residuals(theta)
    fits = np.linalg.norm(gauss_newton_step(J, r)) <= delta
    case = 1 if fits else 2 if np.linalg.norm(cauchy_point(J, r)) >= delta else 3
    step = dogleg_step(J, r, float(delta))
    return Dogleg(delta, step, case, ch10.gain(theta, step))


@explorer(
    step_within,
    {
        "delta": Slider("radius Δ", 0.1, LONGEST_RADIUS, value=2.4, step=0.1),
        "start": Choice("start", tuple(STARTS), "a fair guess"),
    },
    height=3.7,
)
def three_cases(figure: Figure, start: str) -> Draw:
    """The dogleg path leaves the trust region, beside the cost predicted and found at each Δ."""
    plane, costs = figure.subplots(1, 2, width_ratios=[1.35, 1])
    theta = np.array(STARTS[start])
    J, r = jacobian(theta), residuals(theta)
    corners = theta + np.array([[0, 0], cauchy_point(J, r), gauss_newton_step(J, r)])
    exact = ch10.every_lm_step(theta, np.logspace(4, -4, 200))
    ch10.draw_map(plane, across=(-3.6, 5), up=(-7.4, -0.6))
    plane.plot(*(theta + exact).T, ":", color=INK, linewidth=1.1, label="best possible")
    plane.plot(*corners.T, "s-", color=GREEN, linewidth=1.3, label="dogleg, and predicted cost")
    for name, corner in (("C", corners[1]), ("GN", corners[2])):
        plane.text(corner[0], corner[1] + 0.2, name, color=GREEN, ha="center", weight="bold")

    radii = np.linspace(0.01, LONGEST_RADIUS, 200)
    steps = np.array([dogleg_step(J, r, radius) for radius in radii])
    costs.axhline(cost(theta), color=GREY, linewidth=1, label="cost now")
    costs.plot(radii, predicted_cost(theta, steps), color=GREEN, linewidth=1.3)
    costs.plot(
        np.linalg.norm(exact, axis=1), predicted_cost(theta, exact), ":", color=INK, linewidth=1.1
    )
    costs.plot(radii, cost(theta + steps), "--", color=VERMILION, label="actual cost")
    costs.set(xlim=(0, LONGEST_RADIUS), ylim=(0, None), xlabel="Δ", ylabel="cost after the step")
    legend_below(figure)

    def draw(state: Dogleg) -> str:
        ch10.draw_circle(plane, theta, state.delta)
        arrow(plane, theta, theta + state.step, BLUE)
        costs.axvline(state.delta, color=BLUE, linewidth=1)
        return (
            f"case {state.case}: {CASES[state.case - 1]}      "
            f"F: {cost(theta):.0f} → {cost(theta + state.step):.0f}      gain ρ = {state.gain:z.2f}"
        )

    return draw


@picture(height=3.3)
def missed_boundary(figure: Figure, J: Floats, r: Floats, delta: float) -> None:
    """A leg that starts from −g never comes near the trust region. The true one crosses it."""
    axes, g = figure.subplots(), J.T @ r
    cauchy, newton = cauchy_point(J, r), gauss_newton_step(J, r)
    across, up = (-2.3, 0.9), (-1.15, 0.6)
    u, v = np.meshgrid(np.linspace(*across, 300), np.linspace(*up, 100))
    model = np.sum((r + np.stack([u, v], axis=-1) @ J.T) ** 2, axis=-1) / 2
    lines = axes.contour(u, v, model, [1, 8, 40, 120], colors=GREY, linewidths=0.5)
    places = [(-0.22, -0.75), (-0.5, -0.75), (-1, -0.75), (-1.65, -0.75)]
    axes.clabel(lines, fmt="L = %d", fontsize=7, manual=places)
    ch10.draw_circle(axes, np.zeros(2), delta)
    axes.plot(*np.transpose([-g, newton]), "--", color=VERMILION, label="the leg from −g")
    cut = -delta * g / np.linalg.norm(g)
    axes.plot(*cut, "X", color=VERMILION, markersize=7, label="−g, cut to Δ")
    axes.plot(*np.transpose([[0, 0], cauchy, newton]), "s-", color=GREEN, label="the dogleg")
    axes.plot(*dogleg_step(J, r, delta), "o", color=BLUE, markersize=7, label="its step")
    far = f"← to −g, at ({-g[0]:g}, {-g[1]:g})".replace("-", "−")
    axes.text(across[0] + 0.04, -g[1] - 0.11, far, color=VERMILION)
    axes.text(cauchy[0], cauchy[1] + 0.06, "C", color=GREEN, ha="center", weight="bold")
    axes.text(newton[0] + 0.05, newton[1] - 0.03, "GN", color=GREEN, weight="bold")
    axes.text(0.06, -0.03, "start")
    axes.set(xlim=across, ylim=up, aspect="equal", xlabel="p₁", ylabel="p₂")
    legend_below(figure)


def run_dogleg(k: int, delta: float, log_ka: float, log_ke: float) -> Story:
    return ch10.story([log_ka, log_ke], k, "dogleg", delta=delta)


@explorer(
    run_dogleg,
    {
        "k": Steps("iteration", 0, ch10.MOST_STEPS, value=2),
        "delta": LogSlider("first Δ", 0.01, 10, value=1, steps_per_decade=4),
        # One takes even tenths and the other odd, as the model is 0/0 where they are equal.
        "log_ka": Slider("first ln ka", -5, 2, value=-1, step=0.2),
        "log_ke": Slider("first ln ke", -5.1, 1.9, value=-4.5, step=0.2),
    },
    height=4.4,
)
def iterations(figure: Figure) -> Draw:
    """The dogleg method's path and its latest trust region, on a map with two minima."""
    plane, data, control = ch10.story_panels(figure, "Δ", 3e-3, 50)
    ch10.draw_map(plane, across=(-5.6, 3), up=(-5.6, 3))
    plane.plot(*ch10.best()[::-1], "+", color=INK, markersize=8)
    plane.axline((0, 0), slope=1, color=GREY, linestyle=":", linewidth=1)

    def draw(state: Story) -> str:
        if len(state.control):
            ch10.draw_circle(plane, state.path[-2], state.control[-1])
        ch10.draw_controls(control, state)
        return ch10.draw_story(plane, data, state, "Δ")

    return draw


@picture(height=2.8, width=5.4)
def mistyped(figure: Figure, y: Floats, before: Floats, after: Floats) -> None:
    """One wrong sample, the last, lifts the whole tail of the fitted curve."""
    axes = figure.subplots()
    ch10.draw_samples(axes)
    true, lifted = ch10.one_dose(FINE_T, *before), ch10.one_dose(FINE_T, *after)
    axes.plot(FINE_T, true, color=BLUE, label="fit to the true data")
    axes.plot(FINE_T, lifted, "--", color=VERMILION, label="fit with the wrong sample")
    axes.plot(ch10.T[-1], y[-1], "D", color=VERMILION, markersize=6)
    arrow(axes, (ch10.T[-1], ch10.Y[-1] + 0.3), (ch10.T[-1], y[-1] - 0.4), GREY, linewidth=1)
    axes.legend(loc="lower center")
