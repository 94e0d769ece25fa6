"""Figures and explorers for chapter 01, Residuals and cost."""

from collections.abc import Callable
from functools import partial
from timeit import repeat
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from lsqlearn import datasets
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import dot
from lsqlearn.course.explorers import Draw, Slider, explorer, picture
from lsqlearn.course.style import BLUE, GREEN, GREY, INK, VERMILION, legend_below
from lsqlearn.linalg.design import multiply

SLOPES, INTERCEPTS = (0.0, 8.0), (-60.0, 40.0)
TOP_SPEED, DISTANCES = 30.0, (-30.0, 150.0)
FOUR_TRIALS = (32.0, 48.0, 52.0, 56.0)  # at 20 mph, without the longest


def _draw_trials(axes: Axes) -> None:
    cars = datasets.stopping_distances()
    axes.set(xlim=(0, TOP_SPEED), ylim=DISTANCES)
    axes.set(xlabel="speed (mph)", ylabel="stopping distance (ft)")
    axes.plot(cars.speed, cars.distance, "o", color=INK, markersize=3, zorder=3)


@picture(height=3.0, width=5.4)
def two_rules(figure: Figure) -> None:
    """Fifty trials, and two lines that both look reasonable."""
    axes = figure.subplots()
    _draw_trials(axes)
    axes.axline((0, -6), slope=3, color=GREEN, linestyle="--", label="A: 3 × speed − 6")
    axes.axline((0, -15), slope=4, color=BLUE, label="B: 4 × speed − 15")
    axes.set(xlim=(0, 27), ylim=(-20, 125))
    axes.legend(loc="upper left")


@picture(height=2.9)
def residuals_of(figure: Figure, theta: Floats) -> None:
    """A line's residuals, as gaps between the line and the trials, and then on their own."""
    cars = datasets.stopping_distances()
    predicted = np.polyval(theta, cars.speed)
    data, alone = figure.subplots(1, 2)
    _draw_trials(data)
    data.axline((0, theta[1]), slope=theta[0], color=BLUE)
    data.vlines(cars.speed, cars.distance, predicted, VERMILION, linewidth=0.8)
    data.set(xlim=(0, 27), ylim=(-20, 125), title="The gaps")
    alone.axhline(0, color=BLUE, linewidth=1)
    alone.vlines(cars.speed, 0, predicted - cars.distance, VERMILION, linewidth=0.8)
    alone.plot(cars.speed, predicted - cars.distance, "o", color=INK, markersize=3)
    alone.set(xlim=(0, 27), ylim=(-60, 60), xlabel="speed (mph)", ylabel="residual (ft)")
    alone.set_title("The residuals")
    alone.text(1, 50, "prediction too long")
    alone.text(1, -55, "prediction too short")


def cost_of_lines(slope: ArrayLike, intercept: ArrayLike) -> Floats:
    """F for each pair of a slope and an intercept, which may be whole arrays of them."""
    cars = datasets.stopping_distances()
    r = np.multiply.outer(slope, cars.speed) + np.expand_dims(intercept, -1) - cars.distance
    return (r**2).sum(axis=-1) / 2


def _draw_cost_map(axes: Axes) -> None:
    slope, intercept = np.meshgrid(np.linspace(*SLOPES, 161), np.linspace(*INTERCEPTS, 101))
    cost = cost_of_lines(slope, intercept)
    levels = [6000, 7500, 15_000, 50_000, 150_000]
    for level in levels:
        axes.contourf(slope, intercept, cost, [0, level], colors=[BLUE], alpha=0.07)
    lines = axes.contour(slope, intercept, cost, levels, colors=GREY, linewidths=0.6)
    places = [(4.2, -18), (5.0, -28), (3.5, 8), (2.0, -30), (7.0, 15)]
    axes.clabel(lines, fmt="{:,.0f}".format, fontsize=7.5, colors=INK, manual=places)
    axes.set(xlim=SLOPES, ylim=INTERCEPTS)
    axes.set(xlabel="slope θ₁ (ft per mph)", ylabel="intercept θ₂ (ft)")


class Line(NamedTuple):
    slope: float
    intercept: float
    predicted: Floats
    residuals: Floats
    cost: float


def place_line(slope: float, intercept: float) -> Line:
    cars = datasets.stopping_distances()
    predicted = np.empty(len(cars))
    multiply(cars.X.copy(), np.zeros(1), np.array([slope], float), float(intercept), predicted)
    r = predicted - cars.distance
    return Line(slope, intercept, predicted, r, dot(r, r) / 2)


@explorer(
    place_line,
    {
        "slope": Slider("slope θ₁", *SLOPES, value=1.5, step=0.05),
        "intercept": Slider("intercept θ₂", *INTERCEPTS, value=0, step=0.5),
    },
    height=3.8,
)
def by_hand(figure: Figure) -> Draw:
    """A line and the squares of its residuals, beside its place on a contour map of the cost."""
    cars = datasets.stopping_distances()
    data, surface = figure.subplots(1, 2, subplot_kw={"box_aspect": 1})
    _draw_trials(data)
    _draw_cost_map(surface)
    data.set_title("A point for each trial")
    surface.set_title("A point for each line, with contours of F")

    def draw(state: Line) -> str:
        # The two axes have different units, so a width in mph is chosen to look like the height.
        x, y, top = cars.speed, cars.distance, state.predicted
        side = x + state.residuals * TOP_SPEED / np.ptp(DISTANCES)
        corners = np.transpose([[x, y], [x, top], [side, top], [side, y]], (2, 0, 1))
        squares = PolyCollection(
            list(corners), facecolor=(VERMILION, 0.04), edgecolor=VERMILION, lw=0.5
        )
        data.add_collection(squares, autolim=False)
        data.axline((0, state.intercept), slope=state.slope, color=BLUE)
        data.plot(x, y, "o", color=INK, markersize=3)
        surface.plot(state.slope, state.intercept, "o", color=BLUE, markersize=7, clip_on=False)
        rms = np.sqrt(2 * state.cost / len(x))
        return f"cost F = {state.cost:,.0f}      RMS residual {rms:.1f} ft"

    return draw


class Centres(NamedTuple):
    distances: Floats
    guesses: Floats
    squares: Floats
    absolutes: Floats
    mean: float
    median: float


def summarise(fifth: float) -> Centres:
    y, guesses = np.append(FOUR_TRIALS, fifth), np.linspace(20, 100, 321)
    r = guesses[:, None] - y
    return Centres(y, guesses, (r**2).sum(1) / 2, np.abs(r).sum(1), y.mean(), float(np.median(y)))


@explorer(summarise, {"fifth": Slider("fifth distance", 0, 250, value=64, step=2)}, height=3.8)
def squares_or_absolutes(figure: Figure) -> Draw:
    """As one of five distances moves away, the mean follows it and the median does not."""
    panels = figure.subplot_mosaic("tt;sa", height_ratios=[1, 4])
    trials, squares, absolutes = panels["t"], panels["s"], panels["a"]
    trials.set(xlim=(-5, 255), ylim=(-1, 1), yticks=[], xlabel="distance at 20 mph (ft)")
    trials.spines["left"].set_visible(False)
    trials.plot(FOUR_TRIALS, np.zeros(4), "o", color=INK, markersize=5)
    squares.set(title="Squares: ½ Σ r²", ylim=(-150, 3000), ylabel="cost above its lowest (ft²)")
    absolutes.set(title="Absolute values: Σ |r|", ylim=(-5, 100))
    absolutes.set_ylabel("cost above its lowest (ft)")
    for axes in (squares, absolutes):
        axes.set(xlim=(20, 100), xlabel="guess θ (ft)")

    def draw(state: Centres) -> str:
        trials.plot(state.distances[-1], 0, "D", color=VERMILION, markersize=6)
        for axes, cost, best, colour, dashes in (
            (squares, state.squares, state.mean, BLUE, "-"),
            (absolutes, state.absolutes, state.median, GREEN, "--"),
        ):
            axes.plot(state.guesses, cost - cost.min(), color=colour)
            for panel in (axes, trials):
                panel.axvline(best, color=colour, linestyle=dashes, linewidth=1)
        return (
            f"best by squares: {state.mean:.1f} ft      by absolute values: {state.median:.1f} ft"
        )

    return draw


def _draw_chord(axes: Axes, cost: Callable[[float], float], span: Floats, ends: Floats) -> None:
    axes.plot(span, [cost(theta) for theta in span], color=BLUE, label="cost")
    axes.plot(ends, [cost(theta) for theta in ends], "o--", color=VERMILION, label="a chord")
    axes.set(ylabel="cost F", ylim=(0, None))


@picture(height=2.9)
def bowl_and_ripples(figure: Figure, wave_cost: Callable[[float], float]) -> None:
    """The cost of a line has one valley, and that of a wave has many."""
    bowl, ripples = figure.subplots(1, 2)
    slopes = np.linspace(0, 6, 100)
    _draw_chord(bowl, lambda slope: place_line(slope, 0).cost, slopes, np.array([1.0, 5.5]))
    bowl.set(title="Linear: θx, on the cars", xlabel="slope θ")
    bowl.legend(loc="upper center")
    _draw_chord(ripples, wave_cost, np.linspace(0, 6, 400), np.array([2.25, 3.0]))
    ripples.set(title="Not linear: sin θx, on the wave", xlabel="frequency θ")


@picture(height=1.9, width=5.4)
def race(figure: Figure, contestants: dict[str, Callable[..., float]]) -> None:
    """The time that each function takes to find the cost of a line on 100,000 trials."""
    cars = datasets.stopping_distances()
    arguments = np.tile(cars.speed, 2000), np.tile(cars.distance, 2000), 4.0, -15.0
    jobs = [partial(function, *arguments) for function in contestants.values()]
    milliseconds = [1000 * min(repeat(job, number=1, repeat=3)) for job in jobs]
    axes = figure.subplots()
    # The times span three powers of ten, so on a plain axis all but the slowest would vanish.
    axes.semilogx(milliseconds, list(contestants), "o", color=BLUE, markersize=9)
    for place, time in enumerate(milliseconds):
        axes.text(1.35 * time, place, f"{time:.3g} ms", va="center", backgroundcolor="white")
    axes.set(xlim=(min(milliseconds) / 4, 10 * max(milliseconds)))
    axes.set(ylim=(len(jobs) - 0.5, -0.5), xlabel="milliseconds for 100,000 trials (log scale)")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid()


@picture(height=3.4, width=5.4)
def grid_on_map(figure: Figure, values: int) -> None:
    """A coarse grid of lines steps over the narrow valley of the cost."""
    axes = figure.subplots()
    _draw_cost_map(axes)
    grid = np.array(np.meshgrid(np.linspace(*SLOPES, values), np.linspace(*INTERCEPTS, values)))
    slope, intercept = grid.reshape(2, -1)
    best = cost_of_lines(slope, intercept).argmin()
    axes.plot(slope, intercept, "+", color=INK, markersize=6, clip_on=False, label="lines tried")
    axes.plot(slope[best], intercept[best], "o", color=VERMILION, label="the best of them", ms=7)
    legend_below(figure)
