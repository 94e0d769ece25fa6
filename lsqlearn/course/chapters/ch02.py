"""Figures and explorers for chapter 02, The normal equations."""

from collections.abc import Callable
from functools import partial
from timeit import repeat
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from lsqlearn import datasets
from lsqlearn.core.types import Floats
from lsqlearn.course.explorers import Draw, Slider, explorer, picture
from lsqlearn.course.style import BLUE, GREEN, GREY, INK, VERMILION, arrow, legend_below
from lsqlearn.linear.direct.normal_equations import form_normal_equations, solve_normal_equations
from lsqlearn.linear.ols import ols

Job = Callable[[], object]

THREE_SPEEDS = (10.0, 15.0, 20.0)


def _label_trials(axes: Axes, top_speed: float, low: float, high: float) -> None:
    axes.set(xlim=(0, top_speed), ylim=(low, high))
    axes.set(xlabel="speed (mph)", ylabel="stopping distance (ft)")


@picture(height=3.0, width=5.4)
def trials(figure: Figure, theta: Floats | None = None) -> None:
    """Stopping distance against speed in fifty trials."""
    cars, axes = datasets.stopping_distances(), figure.subplots()
    _label_trials(axes, 27, -20, 125)
    axes.plot(cars.speed, cars.distance, "o", color=INK, label="trials", zorder=3)
    if theta is None:
        axes.axvline(21, color=GREY, linestyle=":")
        axes.text(20.6, -12, "21 mph?", ha="right")
        return
    axes.axline((0, theta[1]), slope=theta[0], color=BLUE, label="least-squares line")
    fitted = np.polyval(theta, cars.speed)
    axes.vlines(cars.speed, cars.distance, fitted, VERMILION, linewidth=0.8, label="residuals")
    axes.legend(loc="upper left")


def _on_page(along: ArrayLike, across: ArrayLike, up: ArrayLike) -> Floats:
    """An oblique view from just above the column space, so that what leaves it stands clear."""
    along, across, up = np.broadcast_arrays(along, across, up)
    return np.array([along + 0.4 * across, up + 0.4 * across])


def _draw_plane(axes: Axes) -> None:
    near, far = -45, 45
    axes.set_axis_off()
    axes.set_aspect("equal")
    corners = _on_page([0, 120, 120, 0], [near, near, far, far], 0)
    axes.fill(*corners, facecolor=(BLUE, 0.1), edgecolor=(BLUE, 0.4), linewidth=0.8)
    for along in range(15, 120, 15):
        axes.plot(*_on_page(along, [near, far], 0), color="white", linewidth=0.7)
    for across in np.arange(near + 15, far, 15):
        axes.plot(*_on_page([0, 120], across, 0), color="white", linewidth=0.7)
    axes.text(-2, 0, "0", ha="right", va="center", size=11)
    axes.text(corners[0, 0], corners[1, 0] - 2, "the column space: every Xθ", color=BLUE, va="top")


def _draw_projection(axes: Axes, point: Floats, foot: Floats) -> None:
    height = point[1] - foot[1]
    corner, side = np.clip(height, -4, 4), 1 if height > -1e-9 else -1
    square = foot + [[0, corner], [-abs(corner), corner], [-abs(corner), 0]]
    axes.plot(*square.T, color=INK, linewidth=0.9)
    axes.plot([0, point[0]], [0, point[1]], color=INK, linewidth=1.2)
    axes.plot([0, foot[0]], [0, foot[1]], color=BLUE, linewidth=1.2)
    axes.plot(*np.transpose([point, foot]), color=VERMILION, linewidth=2.4)
    axes.plot(*foot, "s", color=BLUE, markersize=7)
    axes.plot(*point, "o", color=INK, markersize=7)
    axes.text(point[0] + 2.5, point[1] + 3.5 * side, "y", va="center", size=13)


@picture(height=3.9)
def right_angle(figure: Figure) -> None:
    """The data y stand above the column space, and the best fit is straight below them."""
    axes = figure.subplots()
    _draw_plane(axes)
    axes.set(xlim=(-20, 140), ylim=(-25, 60))
    point, foot, other = _on_page(72, 0, 53), _on_page(72, 0, 0), _on_page(112, -15, 0)
    for name, end in (("the ones", _on_page(45, -33, 0)), ("the speeds", _on_page(30, 22, 0))):
        arrow(axes, (0, 0), end, GREY, linewidth=1.2)
        axes.text(end[0] + 1, end[1], name, va="center")
    axes.plot(*np.transpose([point, other, foot]), "--", color=GREY, linewidth=1.2)
    axes.plot(*other, "o", color=GREY, markersize=7)
    _draw_projection(axes, point, foot)
    axes.text(foot[0], -3.5, r"$\hat y = X\hat\theta$", color=BLUE, size=13, ha="center", va="top")
    axes.text(foot[0] - 2, 26, r"$\hat r = \hat y - y$", color=VERMILION, size=13, ha="right")
    axes.text(88, -1, "$Xd$", size=11)
    axes.text(other[0] - 6, other[1] - 3, "another fit", ha="center", va="top")
    axes.text(90, 26, "further from y")


class Projection(NamedTuple):
    y: Floats
    fitted: Floats
    residuals: Floats
    theta: Floats


def project(y1: float, y2: float, y3: float) -> Projection:
    y = np.array([y1, y2, y3])
    fit = ols(THREE_SPEEDS, y, method="normal")
    return Projection(y, fit.predict(), fit.residuals, fit.params)


# Rows: along the column of ones, along the centred speeds, and at right angles to both.
_FRAME = np.array([[1, 1, 1], [-1, 0, 1], [-1, 2, -1]]) / np.sqrt([[3], [2], [6]])


@explorer(
    project,
    {
        "y1": Slider("y₁, at 10 mph", 0, 60, value=18, step=1),
        "y2": Slider("y₂, at 15 mph", 20, 80, value=54, step=1),
        "y3": Slider("y₃, at 20 mph", 0, 60, value=48, step=1),
    },
    height=4.0,
)
def projection(figure: Figure) -> Draw:
    """Three trials and their line, beside the vector y and its projection on the column space."""
    data, space = figure.subplots(1, 2, width_ratios=[1, 3.2])
    data.set(xlim=(7, 23), ylim=(-15, 90), xticks=THREE_SPEEDS, title="A point for each trial")
    data.set(xlabel="speed (mph)", ylabel="stopping distance (ft)")
    _draw_plane(space)
    space.set(xlim=(-20, 140), ylim=(-40, 72))
    space.set_title("One point for all three", loc="center")
    for name, column in (("1", np.ones(3)), ("x", np.array(THREE_SPEEDS))):
        direction = _FRAME @ column
        end = _on_page(*(114 / direction[0] * direction))
        arrow(space, (0, 0), end, GREY, linewidth=0.8)
        space.text(end[0], end[1] - 2, f"along {name}", ha="right", va="top")

    def draw(state: Projection) -> str:
        data.axline((0, state.theta[1]), slope=state.theta[0], color=BLUE)
        data.vlines(THREE_SPEEDS, state.y, state.fitted, VERMILION)
        data.plot(THREE_SPEEDS, state.fitted, "s", color=BLUE)
        data.plot(THREE_SPEEDS, state.y, "o", color=INK)

        point, foot = _on_page(*_FRAME @ state.y), _on_page(*_FRAME @ state.fitted)
        _draw_projection(space, point, foot)
        side = 1 if point[1] > foot[1] - 1e-9 else -1
        space.text(foot[0] + 2.5, foot[1] - 4 * side, "ŷ", va="center", size=13, color=BLUE)
        fitted, r = (", ".join(f"{v:z.1f}" for v in u) for u in (state.fitted, state.residuals))
        return f"ŷ = ({fitted})      r = ŷ − y = ({r})"

    return draw


class Refit(NamedTuple):
    speed: Floats
    distance: Floats
    theta: Floats
    residuals: Floats
    leverage: float


def add_trial(speed: float, distance: float) -> Refit:
    cars = datasets.stopping_distances()
    x, y = np.append(cars.speed, speed), np.append(cars.distance, distance)
    fit = ols(x, y, method="normal")
    # The last column of P is the projection of (0, ..., 0, 1).
    column = ols(x, np.eye(len(x))[-1], method="normal").predict()
    return Refit(x, y, fit.params, fit.residuals, column[-1])


@explorer(
    add_trial,
    {
        "speed": Slider("its speed", 0, 60, value=30, step=0.2),
        "distance": Slider("its distance", 0, 250, value=20, step=5),
    },
    height=3.4,
)
def one_more_trial(figure: Figure) -> Draw:
    """A fifty-first trial drags the line towards itself, and the residuals keep their balance."""
    cars = datasets.stopping_distances()
    slope, intercept = ols(cars.speed, cars.distance).params
    data, balance = figure.subplots(1, 2)
    _label_trials(data, 63, -25, 265)
    data.plot(cars.speed, cars.distance, "o", color=INK, markersize=3)
    data.axline((0, intercept), slope=slope, color=GREY, linestyle="--", label="line without it")
    data.plot([], [], color=BLUE, label="line with it")
    data.plot([], [], "D", color=VERMILION, markersize=6, label="the new trial")
    balance.set(xlim=(-2, 63), ylim=(-250, 150), xlabel="speed (mph)", ylabel="residual (ft)")
    balance.axhline(0, color=BLUE, linewidth=1)
    legend_below(figure)

    def draw(state: Refit) -> str:
        x, r = state.speed, state.residuals
        data.axline((0, state.theta[1]), slope=state.theta[0], color=BLUE)
        data.plot(x[-1], state.distance[-1], "D", color=VERMILION, markersize=6, clip_on=False)
        balance.vlines(x, 0, r, VERMILION, linewidth=0.8)
        balance.plot(x[:-1], r[:-1], "o", color=INK, markersize=3)
        balance.plot(x[-1], r[-1], "D", color=VERMILION, markersize=6)
        return (
            f"slope {state.theta[0]:z.2f}      its leverage {state.leverage:.2f}      "
            f"Σ r = {r.sum():z.3f}      Σ x r = {x @ r:z.3f}"
        )

    return draw


def _forming(m: int, n: int) -> Job:
    X, ones = np.random.default_rng(0).random((m, n)), np.ones(m)
    products = np.zeros((n + 1, n + 1))
    return partial(form_normal_equations, X, ones, ones, np.zeros(n), np.ones(n), products)


def _solving(n: int) -> Job:
    A = np.eye(n) + 1.0
    return partial(solve_normal_equations, A, np.ones(n), np.empty((n, n)), np.empty(n))


@picture(height=2.8)
def timings(figure: Figure) -> None:
    """Measured times grow about as m, as n squared and as n cubed."""
    # Much past 200 columns a block of rows outgrows the cache, which the count knows nothing of.
    rows, columns = [2000, 4000, 8000, 16000], [25, 50, 100, 200]
    experiments: list[tuple[str, str, list[int], Callable[[int], Job], int]] = [
        ("Forming XᵀX, n = 20", "m", rows, partial(_forming, n=20), 1),
        ("Forming XᵀX, m = 960", "n", columns, partial(_forming, 960), 2),
        ("Solving", "n", [50, 100, 200, 400], _solving, 3),
    ]
    panels = figure.subplots(1, 3, sharey=True)
    for axes, (title, name, sizes, prepare, power) in zip(panels, experiments, strict=True):
        seconds = np.array([min(repeat(prepare(size), number=1, repeat=9)) for size in sizes])
        growth = (np.array(sizes) / sizes[-1]) ** power
        axes.loglog(sizes, 1000 * seconds[-1] * growth, "--", color=GREY, label=f"slope {power}")
        axes.loglog(sizes, 1000 * seconds, "o", color=BLUE, markersize=5, label="measured")
        axes.set(title=title, xlabel=name)
        axes.set_xticks(sizes, map(str, sizes))
        axes.minorticks_off()
        axes.legend(loc="lower right")
    panels[0].set_ylabel("milliseconds")
    panels[0].yaxis.set_major_formatter("{x:g}")


def correct_digits(shift: float) -> tuple[float, float]:
    """Of the slope, with the speeds shifted: by the normal equations as they stand, and by QR."""
    cars = datasets.stopping_distances()
    X, theta = np.column_stack([cars.speed + shift, np.ones(len(cars))]), np.zeros(2)
    solve_normal_equations(X.T @ X, X.T @ cars.y, np.empty((2, 2)), theta)
    by_qr = ols(X, cars.y, intercept=False, method="qr", standardise=False, refine=False)
    errors = np.array([theta[0], by_qr.params[0]]) / ols(cars.X, cars.y).params[0] - 1
    normal, qr = -np.log10(np.clip(np.abs(errors), 1e-16, 1))
    return normal, qr


@picture(height=3.0, width=5.4)
def digits_lost(figure: Figure) -> None:
    """As the speeds are shifted, the normal equations lose digits twice as fast as QR."""
    shifts = np.round(np.logspace(0, 10, 41))
    normal, qr = np.transpose([correct_digits(shift) for shift in shifts])
    axes = figure.subplots()
    axes.semilogx(shifts, qr, "s", color=GREEN, label="QR (chapter 03)")
    axes.semilogx(shifts, normal, "o", color=VERMILION, label="normal equations")
    axes.set(xlabel="c, the number added to every speed", ylabel="correct digits of the slope")
    axes.set_yticks(range(0, 17, 4))
    axes.legend(loc="lower left")
