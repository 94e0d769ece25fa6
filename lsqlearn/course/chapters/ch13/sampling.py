"""RANSAC on the stars of CYG OB1: its trials, how many it needs, its scores and its threshold."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lsqlearn import datasets
from lsqlearn.core.types import Flags, Floats, Ints
from lsqlearn.course.explorers import Choice, Draw, IntSlider, Slider, Steps, explorer, picture
from lsqlearn.course.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALE,
    VERMILION,
    band,
    legend_below,
)
from lsqlearn.robust.ransac.ransac import SLACK, ransac
from lsqlearn.robust.ransac.scores import SCORES, SIGMAS_IN_EPSILON
from lsqlearn.robust.sampling import trials_needed

EPSILON = 0.6
ENDS = np.array([3.4, 4.7])
LIGHT_AXIS = (3.3, 6.7)


def _label_sky(axes: Axes) -> None:
    axes.set(xlim=ENDS, ylim=LIGHT_AXIS, xlabel="log temperature", ylabel="log light")


def _draw_band(axes: Axes, theta: Floats, epsilon: float) -> None:
    """A line, its band, and the stars: filled inside the band and hollow outside it."""
    table, line = datasets.cyg_ob1(), np.polyval(theta, ENDS)
    x, y = table.log_temperature, table.log_light
    inside = np.abs(np.polyval(theta, x) - y) <= epsilon * SLACK
    band(axes, ENDS, line - epsilon, line + epsilon, 0.12)
    axes.plot(ENDS, line, color=BLUE)
    axes.plot(x[inside], y[inside], "o", color=INK)
    axes.plot(x[~inside], y[~inside], "o", color=VERMILION, fillstyle="none", markersize=5)


def _name_the_stars(axes: Axes) -> None:
    axes.plot([], [], "o", color=INK, label="inlier")
    axes.plot([], [], "o", color=VERMILION, fillstyle="none", markersize=5, label="outlier")


@picture(height=3.5, width=5.4)
def stars(figure: Figure, least_squares: Floats, consensus: Floats | None = None) -> None:
    """Four giants tilt least squares against the trend of the other stars."""
    table, axes = datasets.cyg_ob1(), figure.subplots()
    _label_sky(axes)
    axes.plot(ENDS, np.polyval(least_squares, ENDS), "--", color=GREY, label="least squares")
    axes.text(3.53, 6.0, "giants", va="center")
    if consensus is None:
        axes.plot(table.log_temperature, table.log_light, "o", color=INK)
        axes.text(4.47, 4.2, "main\nsequence")
    else:
        _draw_band(axes, consensus, EPSILON)
        axes.plot([], [], color=BLUE, label="consensus")
        _name_the_stars(axes)
    legend_below(figure)


def _consensus_of(slopes: Floats, heights: Floats) -> Ints:
    """The consensus of each line, given by its slope and its height at log temperature 4.4."""
    table = datasets.cyg_ob1()
    lines = slopes[..., None] * (table.log_temperature - 4.4) + heights[..., None]
    return np.sum(np.abs(lines - table.log_light) <= EPSILON * SLACK, axis=-1)


@picture(height=3.0)
def landscape(figure: Figure) -> None:
    """The consensus is a landscape of flat terraces, with more than one summit."""
    whole, cut = figure.subplots(1, 2)
    slopes, heights = np.linspace(-3, 7, 301), np.linspace(4.2, 5.8, 161)
    counts = _consensus_of(slopes, heights[:, None])
    image = whole.imshow(counts, origin="lower", aspect="auto", extent=(-3, 7, 4.2, 5.8))
    whole.axhline(5.0, color=INK, linestyle="--", linewidth=1)
    whole.set(
        title="The consensus of every line", xlabel="slope", ylabel="height at log temperature 4.4"
    )
    figure.colorbar(image)
    fine = np.linspace(-3, 7, 2001)
    cut.plot(fine, _consensus_of(fine, np.array(5.0)), color=BLUE, linewidth=1.2)
    cut.set(title="Along the dashes", xlabel="slope", ylabel="consensus")
    cut.set_yticks(range(20, 41, 5))


class Search(NamedTuple):
    sample: Ints
    theta: Floats
    best_theta: Floats
    consensus: Ints  # of each trial so far


MOST_TRIALS = 40


def search(trial: int, seed: int) -> Search:
    table = datasets.cyg_ob1()
    record = ransac(
        table.X, table.y, EPSILON, trials=trial, seed=seed, refit=False, strict=False
    ).history
    return Search(
        record.sample[-1], record.params[-1], record.params[record.best][-1], record.consensus
    )


@explorer(
    search,
    {
        "trial": Steps("trial", 1, MOST_TRIALS, value=1),
        "seed": IntSlider("seed", 0, 20, value=0),
    },
    height=3.4,
)
def trial_by_trial(figure: Figure) -> Draw:
    """Each trial draws a line through two stars and counts its inliers, and the best is kept."""
    table = datasets.cyg_ob1()
    sky, record = figure.subplots(1, 2, width_ratios=[1.2, 1])
    _label_sky(sky)
    sky.plot([], [], "D", color=ORANGE, markersize=7, label="the sample")
    sky.plot([], [], color=BLUE, label="this trial")
    sky.plot([], [], "--", color=GREEN, label="best so far")
    _name_the_stars(sky)
    record.set(xlim=(0, MOST_TRIALS + 1), ylim=(0, 47), xlabel="trial", ylabel="consensus")
    legend_below(figure)

    def draw(state: Search) -> str:
        trials, best = 1 + np.arange(len(state.consensus)), np.maximum.accumulate(state.consensus)
        _draw_band(sky, state.theta, EPSILON)
        sky.plot(ENDS, np.polyval(state.best_theta, ENDS), "--", color=GREEN)
        sky.plot(table.X[state.sample, 0], table.y[state.sample], "D", color=ORANGE, markersize=7)
        record.step(trials, best, "--", where="post", color=GREEN)
        record.plot(trials, state.consensus, "o", color=GREY)
        record.plot(trials[-1], state.consensus[-1], "o", color=BLUE, markersize=6)
        return (
            f"this trial: slope {state.theta[0]:z.2f}, {state.consensus[-1]} inliers      "
            f"best so far: slope {state.best_theta[0]:z.2f}, {best[-1]} inliers"
        )

    return draw


class Odds(NamedTuple):
    n: int
    samples: Ints  # how many of those drawn held 0, 1, 2, ... outliers
    needed: Floats  # trials, for each of SIZES


ROWS, SAMPLES = 1000, 1000
SIZES = np.arange(1, 31)


def draw_samples(percent: int, n: int) -> Odds:
    outliers = ROWS * percent // 100
    held = np.random.default_rng(0).hypergeometric(outliers, ROWS - outliers, n, SAMPLES)
    needed = [trials_needed(ROWS - outliers, ROWS, int(size), 0.99) for size in SIZES]
    return Odds(n, np.bincount(held, minlength=n + 1), np.array(needed))


@explorer(
    draw_samples,
    {
        "percent": IntSlider("outliers, %", 5, 90, value=50, step=5),
        "n": IntSlider("parameters n", 1, 30, value=2),
    },
    height=3.4,
)
def trials_required(figure: Figure) -> Draw:
    """As a sample grows it is less and less often clean, and the trials needed soar."""
    held, cost = figure.subplots(1, 2)
    held.set(title="1,000 random samples", xlabel="outliers in the sample", ylabel="samples")
    held.set(xlim=(-1, 31), ylim=(0, SAMPLES))
    cost.set(title="For 99% confidence", xlabel="parameters n", ylabel="trials", yscale="log")
    cost.set(xlim=(0, 31), ylim=(0.5, 1e34), yticks=10.0 ** np.arange(0, 31, 6))
    for seconds, name in [(1, "a second"), (3.156e7, "a year"), (4.35e17, "age of the universe")]:
        cost.axhline(1e6 * seconds, color=PALE, linewidth=1)
        cost.text(0.5, 2e6 * seconds, name, color=GREY)

    def draw(state: Odds) -> str:
        counts, needed = state.samples, state.needed[state.n - 1]
        held.vlines(np.arange(len(counts)), 0, counts, [BLUE] + [GREY] * state.n, linewidth=5)
        cost.plot(SIZES, state.needed, color=BLUE)
        cost.plot(state.n, needed, "o", color=VERMILION, markersize=7)
        shown = f"{needed:,.0f}" if needed < 1e9 else f"{needed:.1e}"
        return f"clean samples (blue): {counts[0]} of 1,000      trials needed: {shown}"

    return draw


@picture(height=2.8, width=5.4)
def charges(figure: Figure, gamma: float, span: float) -> None:
    """RANSAC charges a row by a step, MSAC by a capped parabola and MLESAC by a rounded one."""
    axes, u = figure.subplots(), np.linspace(-2.5, 2.5, 1001)
    sigma = EPSILON / SIGMAS_IN_EPSILON
    p = span * np.exp(-((u * SIGMAS_IN_EPSILON) ** 2) / 2) / (sigma * np.sqrt(2 * np.pi))
    mixture = -np.log(gamma * p + 1 - gamma)
    axes.plot(u, np.abs(u) > 1, color=GREY, linewidth=3.5, alpha=0.5, label="RANSAC")
    axes.plot(u, np.minimum(u**2, 1), color=BLUE, label="MSAC")
    axes.plot(u, (mixture - mixture.min()) / np.ptp(mixture), "--", color=GREEN, label="MLESAC")
    axes.set(xlabel="residual, in units of ε", ylabel="cost of one row")
    axes.legend(loc="lower left")


class Verdict(NamedTuple):
    epsilon: float
    theta: Floats
    inliers: Flags


THRESHOLDS = np.arange(1, 17) / 10


def fit_the_stars(epsilon: float, score: str) -> Verdict:
    table = datasets.cyg_ob1()
    fit = ransac(table.X, table.y, epsilon, score=score, trials=5000, strict=False)
    return Verdict(epsilon, fit.params, np.abs(fit.residuals) <= epsilon * SLACK)


@explorer(
    fit_the_stars,
    {
        "epsilon": Slider("threshold ε", 0.1, 1.6, value=EPSILON, step=0.1),
        "score": Choice("score", tuple(SCORES), "ransac"),
    },
    height=3.4,
)
def threshold(figure: Figure, score: str) -> Draw:
    """A narrow band finds a chance streak of stars, and a wide one takes in the giants."""
    sky, sweep = figure.subplots(1, 2, width_ratios=[1.2, 1])
    _label_sky(sky)
    _name_the_stars(sky)
    slopes = [fit_the_stars(epsilon, score).theta[0] for epsilon in THRESHOLDS]
    sweep.axhline(0, color=PALE, linewidth=1)
    sweep.plot(THRESHOLDS, slopes, "o-", color=GREY, linewidth=1)
    sweep.set(xlim=(0, 1.7), ylim=(-1.2, 5.2), xlabel="ε", ylabel="slope after the refit")
    sweep.set_xticks(THRESHOLDS[1::2])
    legend_below(figure)

    def draw(state: Verdict) -> str:
        _draw_band(sky, state.theta, state.epsilon)
        sweep.plot(state.epsilon, state.theta[0], "o", color=BLUE, markersize=7)
        return f"slope {state.theta[0]:z.2f}      {state.inliers.sum()} of 47 stars are inliers"

    return draw
