"""The simulated echo on which SSR3 is introduced, and the penalty that its rounds lower."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lsqlearn.core.types import Flags, Floats
from lsqlearn.course.explorers import Draw, IntSlider, ListSlider, Steps, explorer, picture
from lsqlearn.course.style import BLUE, GREEN, GREY, INK, PALE, VERMILION, legend_below
from lsqlearn.datasets.hyperplanes import Problem
from lsqlearn.robust.ssr3.ssr3 import ssr3

SAMPLES, DELAYS, NOISE, LOUDEST = 600, 30, 0.05, 4.0
MOST_ROUNDS = 15


def recording(static: float = 0.7, seed: int = 1) -> Problem:
    """A random signal and its echoes, with that share of the recorded samples lost to static.

    Row t of X holds what was played at time t and at the 29 times before it.
    """
    rng, arrivals = np.random.default_rng(seed), np.zeros(DELAYS)
    arrivals[[1, 9, 16, 24]] = 1, -0.6, 0.4, -0.25
    response = np.convolve(arrivals, [0.3, 1, 0.5, 0.15])[:DELAYS]
    played = rng.uniform(-1, 1, SAMPLES + DELAYS - 1)
    X = np.lib.stride_tricks.sliding_window_view(played, DELAYS)[:, ::-1].copy()
    y = X @ response + rng.uniform(-NOISE, NOISE, SAMPLES)
    lost = rng.permutation(SAMPLES) < round(static * SAMPLES)
    y[lost] = rng.uniform(-LOUDEST, LOUDEST, lost.sum())
    return Problem(X, y, response, ~lost, NOISE, intercept=False)


def _plot_samples(axes: Axes, across: Floats, up: Floats, good: Flags) -> None:
    axes.plot(across[~good], up[~good], "x", color=VERMILION, markersize=3, label="static")
    axes.plot(across[good], up[good], "o", color=INK, markersize=2.5, label="good samples")


def _plot_truth(axes: Axes, response: Floats) -> None:
    axes.bar(np.arange(DELAYS), response, color=GREY, alpha=0.5, label="the true response")
    axes.set(xlabel="delay", ylim=(-1, 1.3))


@picture(height=2.7)
def static(figure: Figure, echo: Problem) -> None:
    """A room's response to a click, and a recording made in it, most of which is static."""
    room, tape = figure.subplots(1, 2, width_ratios=[1, 1.8])
    _plot_truth(room, echo.params)
    room.set(title="What we want", ylabel="θ")
    shown = slice(100)
    tape.plot((echo.X @ echo.params)[shown], color=PALE, linewidth=1)
    _plot_samples(tape, np.arange(100.0), echo.y[shown], echo.inliers[shown])
    tape.set(title="What we have: the first 100 samples", xlabel="time", ylabel="y")
    legend_below(figure)


@picture(height=2.6)
def responses(figure: Figure, echo: Problem, fits: dict[str, Floats]) -> None:
    """The response that each method finds, over the true one."""
    panels = figure.subplots(1, len(fits), sharey=True, squeeze=False)[0]
    for axes, (name, theta) in zip(panels, fits.items(), strict=True):
        _plot_truth(axes, echo.params)
        axes.plot(theta, "o-", color=BLUE, linewidth=0.8, markersize=2.5, label="the fit")
        axes.set_title(name)
    panels[0].set_ylabel("θ")
    legend_below(figure)


@picture(height=2.8)
def logarithm(figure: Figure) -> None:
    """The logarithm lies between the distance and the count, and below each of its tangents."""
    family, tangents = figure.subplots(1, 2)
    d = np.linspace(0, 1, 400) ** 3
    family.axhline(1, color=INK, linewidth=1)
    for tau, dashes in ((1e-6, "-"), (0.01, "--"), (10, ":")):
        scaled = np.log1p(d / tau) / np.log1p(1 / tau)
        family.plot(d, scaled, dashes, color=BLUE, label=f"τ = {tau:g}")
    family.set(xlabel="distance d", ylabel="penalty", title="From the distance to the count")
    family.legend(loc="lower right")
    tangents.plot(d, np.log(d + 0.05), color=BLUE, label="log(d + τ)")
    for a, colour, dashes in ((0.05, GREEN, "--"), (0.6, VERMILION, "-.")):
        height, w = np.log(a + 0.05), 1 / (a + 0.05)
        name = f"at d = {a}: slope {w:.1f}"
        tangents.plot(d, height + w * (d - a), dashes, color=colour, linewidth=1.2, label=name)
        tangents.plot(a, height, "o", color=colour)
    tangents.set(xlabel="distance d", ylim=(-3.2, 0.6), title="Two tangents, with τ = 0.05")
    tangents.legend(loc="lower right")


class Hearing(NamedTuple):
    """``shown`` is the round that was asked for, or the last. ``weights`` are for the next one."""

    echo: Problem
    shown: int
    settled: bool
    theta: Floats
    weights: Floats

    @property
    def good_share(self) -> float:
        return float(self.weights[self.echo.inliers].sum() / self.weights.sum())


def listen(number: int, percent: int, tau: float) -> Hearing:
    echo = recording(percent / 100)
    history = ssr3(echo.X, echo.y, NOISE, tau=tau, intercept=False, strict=False).history
    last = len(history.cost) - 1
    k = min(number, last)
    return Hearing(echo, k, k == last, history.params[k], tau / (history.distances[k] + tau))


@explorer(
    listen,
    {
        "number": Steps("round", 1, MOST_ROUNDS, value=1),
        "percent": IntSlider("static, %", 10, 90, value=70, step=10),
        "tau": ListSlider("τ", [0.00001, 0.0001, 0.001, 0.005, 0.1, 10.0], value=0.005),
    },
    height=3.3,
)
def echo_rounds(figure: Figure) -> Draw:
    """Round by round the good samples gain weight, and the response sharpens."""
    room, weights = figure.subplots(1, 2)
    _plot_truth(room, recording().params)
    room.set(title="The response after this round", ylabel="θ")
    weights.set(xlim=(-5, SAMPLES + 5), ylim=(-0.04, 1.04), xlabel="time")
    weights.set_title("Weights for the next round (τw)")
    _plot_samples(weights, np.zeros(0), np.zeros(0), np.zeros(0, bool))
    legend_below(figure)

    def draw(state: Hearing) -> str:
        room.plot(state.theta, "o-", color=BLUE, linewidth=0.8, markersize=3)
        _plot_samples(weights, np.arange(float(SAMPLES)), state.weights, state.echo.inliers)
        return (
            f"round {state.shown}{' (settled)' * state.settled}      "
            f"error {state.echo.distance(state.theta):.3f}      "
            f"the good samples hold {state.good_share:.0%} of the weight"
        )

    return draw
