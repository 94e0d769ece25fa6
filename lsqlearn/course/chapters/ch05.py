"""Figures and explorers for chapter 05, Gradient descent."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lsqlearn import datasets
from lsqlearn.core.fit import Fit
from lsqlearn.core.types import EPS, Floats
from lsqlearn.course.explorers import Choice, Draw, ListSlider, Slider, Steps, explorer, picture
from lsqlearn.course.style import BLUE, GREEN, GREY, INK, ORANGE, PALE, VERMILION, legend_below
from lsqlearn.linear.descent.gradient_descent import gradient_descent
from lsqlearn.linear.ols import ols

PAIRS = ("tc and hdl", "bmi and ltg", "tc and ldl")
NOISY_PAIR = "bmi and ltg"
SCHEDULES = ("constant", "decay", "anchored")
MOST_STEPS, MOST_EPOCHS, ROLLING_STEPS = 40, 30, 25
NARROW_PAIR = "tc and ldl"
FIRST_ERRORS = np.array([400, 800])  # in the steep mode and in the flat one
LEAST_EXCESS = 1e-10  # the foot of the plots, as a share of the least cost

_DASHES = ((VERMILION, ":"), (GREEN, "--"), (BLUE, "-"))

_descend = partial(gradient_descent, intercept=False, standardise=False, strict=False)


@picture(height=2.5)
def patients(figure: Figure) -> None:
    """Progression against two of the inputs, and two inputs that rise together."""
    data = datasets.diabetes()
    pairs = [("bmi", "progression"), ("tc", "progression"), ("tc", "ldl")]
    for axes, (across, up) in zip(figure.subplots(1, 3), pairs, strict=True):
        axes.plot(data[across], data[up], "o", color=INK, markersize=2)
        axes.set(xlabel=across, ylabel=up)


def _two_inputs(pair: str) -> tuple[Floats, Floats, Fit]:
    """Two standardised columns, the centred response, and their exact fit."""
    data = datasets.diabetes()
    Z = np.column_stack([data[name] - data[name].mean() for name in pair.split(" and ")])
    Z, y = Z / np.linalg.norm(Z, axis=0), data.y - data.y.mean()
    return Z, y, ols(Z, y, intercept=False)


def _draw_bowl(axes: Axes, pair: str, middle: Floats, reach: float) -> None:
    Z, _, best = _two_inputs(pair)
    across, up = np.meshgrid(*np.linspace(middle - reach, middle + reach, 120).T)
    errors = np.stack([across, up], axis=-1) - best.params
    heights = np.sqrt(np.sum(errors @ (Z.T @ Z) * errors, axis=-1))
    axes.contour(across, up, heights, reach * np.arange(1, 14) / 6, colors=PALE)
    axes.plot(*best.params, "+", color=INK, markersize=10)
    first, second = pair.split(" and ")
    axes.set(xlabel=f"θ₁, for {first}", ylabel=f"θ₂, for {second}", aspect="equal")
    axes.set(xlim=(across.min(), across.max()), ylim=(up.min(), up.max()))
    axes.locator_params(nbins=5)


class Walk(NamedTuple):
    path: Floats
    modes: Floats  # c for the steep mode and for the flat one, at each step
    factors: Floats
    rate: float


def _modes(Z: Floats) -> tuple[Floats, Floats]:
    """The curvatures and directions, steepest first, with signs that no library chooses."""
    _, s, directions = np.linalg.svd(Z, full_matrices=False)
    return s**2, directions * np.sign(directions[:, :1])


def walk(rate: float, step: int, pair: str) -> Walk:
    """Full-batch descent at ``rate``/L, from a start that is wrong in both modes."""
    Z, y, best = _two_inputs(pair)
    curvatures, directions = _modes(Z)
    eta, start = rate / curvatures[0], best.params + FIRST_ERRORS @ directions
    path = _descend(Z, y, learning_rate=eta, epochs=MOST_STEPS, start=start).history.params
    path = path[: step + 1]
    modes = (path - best.params) @ directions.T
    return Walk(path, modes, 1 - eta * curvatures, eta)


@explorer(
    walk,
    {
        "rate": Slider("η × L", 0.05, 2.2, value=0.5, step=0.05),
        "step": Steps("step k", 0, MOST_STEPS, value=12),
        "pair": Choice("inputs", PAIRS, value=NARROW_PAIR),
    },
    height=3.5,
)
def two_modes(figure: Figure, pair: str) -> Draw:
    """The path of gradient descent down a bowl, beside its error along each of the bowl's axes."""
    bowl, errors = figure.subplots(1, 2, width_ratios=[1, 1.25])
    Z, _, best = _two_inputs(pair)
    _draw_bowl(bowl, pair, best.params, 1000)
    looks = [(VERMILION, "o", "steep mode"), (GREEN, "s", "flat mode")]
    for direction, (colour, marker, name) in zip(_modes(Z)[1], looks, strict=True):
        ends = best.params + np.outer([-1500, 1500], direction)
        bowl.plot(*ends.T, color=colour, linewidth=0.8)
        errors.plot([], [], marker=marker, color=colour, linewidth=1, label=name)
    errors.axhline(0, color=GREY, linewidth=0.8)
    errors.set(xlim=(-1, MOST_STEPS + 1), ylim=(-900, 900), xlabel="step k", ylabel="error c")
    legend_below(figure)

    def draw(state: Walk) -> str:
        bowl.plot(*state.path.T, "o-", color=BLUE, linewidth=1, markersize=3)
        bowl.plot(*state.path[-1], "o", color=INK, markersize=5)
        for mode, (colour, marker, _) in zip(state.modes.T, looks, strict=True):
            errors.plot(mode, marker=marker, color=colour, linewidth=1, markersize=3)
        steep, flat = state.factors
        return (
            f"η = {state.rate:.3f}      each step multiplies the steep mode by {steep:z.3f}, "
            f"and the flat mode by {flat:z.3f}"
        )

    return draw


@picture(height=2.9, width=6.2)
def batches(figure: Figure, ways: Mapping[str, list[range]]) -> None:
    """The rows that each batch takes, when an epoch is cut rightly and when it is cut wrongly."""
    axes = figure.subplots()
    rows = 1 + max(batch[-1] for cut in ways.values() for batch in cut)
    for level, cut in enumerate(ways.values()):
        for k, batch in enumerate(cut):
            ends = (batch[0] - 0.3, batch[-1] + 0.3)
            axes.hlines(level + 0.2 + 0.1 * (k % 2), *ends, BLUE, linewidth=2.5)
        for row, uses in enumerate(np.bincount(np.concatenate(cut), minlength=rows)):
            colour, weight = (INK, "normal") if uses == 1 else (VERMILION, "bold")
            axes.text(row, level, str(uses), ha="center", va="center", color=colour, weight=weight)
    axes.set(xlim=(-0.6, rows - 0.4), ylim=(len(ways) - 0.5, -0.4), xticks=range(rows))
    axes.set(xlabel="row", title="Batches (bars), and how often each row is used")
    axes.set_yticks(range(len(ways)), ways)


class Stagger(NamedTuple):
    ends: Floats  # θ at the start, and after each epoch
    latest: Floats  # θ after each batch of the latest epoch
    excess: Floats  # (F − F̂)/F̂ at the ends
    floor: float


def stagger(rate: float, batch_size: int, schedule: str, epoch: int) -> Stagger:
    Z, y, best = _two_inputs(NOISY_PAIR)
    history = _descend(
        Z,
        y,
        batch_size=batch_size,
        learning_rate=rate,
        epochs=epoch,
        schedule=schedule,
        record="batch",
    ).history
    steps = -(-len(y) // batch_size)
    excess = np.maximum(history.cost[::steps] / best.cost - 1, EPS)
    floor = rate * Z.shape[1] / (2 * batch_size)
    return Stagger(history.params[::steps], history.params[-steps - 1 :], excess, floor)


@explorer(
    stagger,
    {
        "rate": ListSlider("learning rate η", (0.001, 0.003, 0.01, 0.03, 0.1, 0.3), value=0.1),
        "batch_size": ListSlider("batch size b", (1, 2, 4, 8, 16, 32, 64, 128, 442), value=8),
        "schedule": Choice("schedule", SCHEDULES, value="constant"),
        "epoch": Steps("epoch", 1, MOST_EPOCHS, value=MOST_EPOCHS),
    },
    height=3.5,
)
def noisy_descent(figure: Figure) -> Draw:
    """The steps of one epoch of mini-batch descent, beside the excess cost after each epoch."""
    bowl, costs = figure.subplots(1, 2, width_ratios=[1, 1.25])
    _draw_bowl(bowl, NOISY_PAIR, np.array([550.0, 550.0]), 620)
    bowl.plot([], [], color=BLUE, linewidth=1, label="steps of the latest epoch")
    costs.plot([], [], "o", color=INK, markersize=3, label="ends of epochs")
    costs.plot([], [], "--", color=VERMILION, label="noise floor, at constant η")
    costs.set(xlim=(-1, MOST_EPOCHS + 1), yscale="log", ylim=(LEAST_EXCESS, 30))
    costs.set(xlabel="epoch", ylabel="excess cost / least cost")
    legend_below(figure)

    def draw(state: Stagger) -> str:
        steps = len(state.latest) - 1
        bowl.plot(*state.latest.T, color=BLUE, linewidth=0.8)
        bowl.plot(*state.ends.T, "o", color=INK, markersize=2.5)
        costs.plot(state.excess, "o-", color=INK, linewidth=0.8, markersize=3)
        if steps > 1:
            costs.axhline(state.floor, color=VERMILION, linestyle="--")
        last = state.excess[-1]
        share = f"{last:.1e}" if last > LEAST_EXCESS else f"below {LEAST_EXCESS:g}"
        return f"steps in an epoch: {steps}      excess cost / least cost: {share}"

    return draw


@picture(height=3.0, width=5.8)
def schedules(figure: Figure, fits: Mapping[str, Fit], least_cost: float) -> None:
    """A constant rate stalls, a decaying one creeps on, and SVRG gains digits steadily."""
    axes = figure.subplots()
    for (name, fit), (colour, dashes) in zip(fits.items(), _DASHES, strict=True):
        excess = fit.history.cost / least_cost - 1
        axes.semilogy(excess, color=colour, linestyle=dashes, linewidth=1.2, label=name)
    axes.set(xlabel="epoch", ylabel="excess cost / least cost", ylim=(LEAST_EXCESS, 3))
    axes.legend(loc="lower left")


@picture(height=2.8)
def late_arrival(figure: Figure, fit: Fit, best: Fit) -> None:
    """The cost settles within a few dozen steps, but the slope of tc takes thousands."""
    costs, slopes = figure.subplots(1, 2, sharex=True)
    steps = fit.history.epoch[1:]
    costs.semilogx(steps, fit.history.cost[1:] / best.cost, color=BLUE)
    costs.axhline(1, color=GREY, linewidth=0.8)
    costs.set(xlabel="step", ylabel="cost / least cost")
    for name, (colour, dashes) in zip(("tc", "bmi"), _DASHES[1:], strict=True):
        j = best.names.index(name)
        share = fit.history.params[1:, j] / best.params[j]
        slopes.plot(steps, share, color=colour, linestyle=dashes, label=name)
    slopes.axhline(1, color=GREY, linewidth=0.8)
    slopes.set(xlabel="step", ylabel="slope / least-squares slope")
    slopes.legend(loc="lower right")


class Roll(NamedTuple):
    path: Floats
    plain_path: Floats
    curvatures: Floats  # of the steep mode and the flat one, as shares of L
    rate: float
    beta: float


def momentum_factor(scaled_curvature: Floats, beta: float) -> Floats:
    """The size of the larger root of z² − (1 + β − ηs²) z + β, given ηs²."""
    middle = np.abs(1 + beta - scaled_curvature) / 2
    return np.abs(middle + np.emath.sqrt(middle**2 - beta))


def roll(beta: float, rate: float) -> Roll:
    """The heavy ball and plain descent, both at ``rate``/L."""
    Z, y, best = _two_inputs(NARROW_PAIR)
    curvatures, directions = _modes(Z)
    eta, paths = rate / curvatures[0], []
    for share in (beta, 0):
        path, step = [best.params + FIRST_ERRORS @ directions], np.zeros(2)
        for _ in range(ROLLING_STEPS):
            step = share * step - eta * Z.T @ (Z @ path[-1] - y)
            path.append(path[-1] + step)
        paths.append(np.array(path))
    return Roll(paths[0], paths[1], curvatures / curvatures[0], rate, beta)


@explorer(
    roll,
    {
        "beta": Slider("momentum β", 0, 0.95, value=0.5, step=0.05),
        "rate": Slider("η × L", 0.1, 3, value=1, step=0.1),
    },
    height=3.7,
)
def momentum(figure: Figure) -> Draw:
    """Descent with and without momentum, beside the factor that each gives every curvature."""
    bowl, factors = figure.subplots(1, 2, width_ratios=[1, 1.15])
    _draw_bowl(bowl, NARROW_PAIR, _two_inputs(NARROW_PAIR)[2].params + [150, -150], 850)
    factors.set(xlim=(0, 1.04), ylim=(0, 1.25), xlabel="curvature s² / L")
    factors.set_ylabel("factor for each step")
    factors.axhspan(1, 1.25, color=PALE, alpha=0.5, linewidth=0)
    factors.text(0.03, 1.12, "diverges", va="center")
    factors.plot([], [], "o--", color=ORANGE, linewidth=1, label="plain descent")
    factors.plot([], [], color=BLUE, label="heavy ball")
    factors.plot([], [], "o", color=VERMILION, markersize=6, label="steep mode")
    factors.plot([], [], "s", color=GREEN, markersize=6, label="flat mode")
    legend_below(figure)
    shares = np.linspace(0, 1.04, 521)

    def until_lost(path: Floats) -> Floats:
        """A diverging path would cross the picture again and again, and hide the other."""
        lost = np.abs(path - path[0]).max(axis=1) > 2500
        return path[: lost.argmax() + 1] if lost.any() else path

    def draw(state: Roll) -> str:
        bowl.plot(*until_lost(state.path).T, "o-", color=BLUE, linewidth=1.2, markersize=3)
        bowl.plot(*until_lost(state.plain_path).T, "o--", color=ORANGE, linewidth=1, markersize=2.5)
        factors.plot(shares, np.abs(1 - state.rate * shares), "--", color=ORANGE, linewidth=1.2)
        factors.plot(shares, momentum_factor(state.rate * shares, state.beta), color=BLUE)
        steep, flat = momentum_factor(state.rate * state.curvatures, state.beta)
        factors.plot(state.curvatures[0], steep, "o", color=VERMILION, markersize=6)
        factors.plot(state.curvatures[1], flat, "s", color=GREEN, markersize=6)
        return f"the heavy ball's factors: steep mode {steep:.3f}, flat mode {flat:.3f}"

    return draw
