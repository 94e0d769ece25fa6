"""Figures and explorers for chapter 08, Lasso."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lsqlearn import datasets
from lsqlearn.core.fit import Fit
from lsqlearn.core.types import Floats
from lsqlearn.course.chapters.ch07 import draw_validation, standardised
from lsqlearn.course.explorers import (
    Choice,
    Draw,
    ListSlider,
    LogSlider,
    Slider,
    Steps,
    explorer,
    picture,
)
from lsqlearn.course.style import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    INK,
    PALE,
    VERMILION,
    circle,
    legend_below,
)
from lsqlearn.linear.lasso.coordinate_descent import soft_threshold
from lsqlearn.linear.lasso.lasso import lasso, lasso_path
from lsqlearn.linear.ols import ols
from lsqlearn.linear.paths.cross_validation import CrossValidation
from lsqlearn.linear.ridge.ridge import ridge

NAMES = datasets.diabetes().inputs
ROWS = np.arange(len(NAMES))
MOST_SWEEPS = 60
SMALLEST_SHARE = 1e-14  # of the cost; anything less is rounding
HIGHEST_LAM = 10**4.4


@cache
def _diabetes(*names: str) -> tuple[Floats, Floats]:
    """Those inputs, or all of them, standardised; and the centred response."""
    table = datasets.diabetes()
    X = np.column_stack([table[name] for name in names or NAMES])
    return standardised(X), table.y - table.y.mean()


def _name_rows(axes: Axes) -> None:
    axes.set_yticks(ROWS, NAMES)
    axes.set_ylim(len(NAMES) - 0.4, -0.6)
    axes.axvline(0, color=GREY, linewidth=0.6)


def _ellipse(X: Floats, centre: Floats, through: Floats) -> Floats:
    """The contour of F, whose minimum is at ``centre``, that passes through a point: (2, 200)."""
    R = np.linalg.qr(X, mode="r")
    radius = np.linalg.norm(R @ (through - centre))
    return centre[:, None] + np.linalg.solve(R, radius * circle(200))


@picture(height=3.2)
def ten_inputs(figure: Figure) -> None:
    """Least squares gives every input a slope, and the blood measurements are correlated."""
    X, y = _diabetes()
    fit = ols(X, y)
    slopes, pairs = figure.subplots(1, 2)
    _name_rows(slopes)
    slopes.hlines(ROWS, *fit.confidence_intervals()[:-1].T, color=BLUE, alpha=0.5)
    slopes.plot(fit.params[:-1], ROWS, "o", color=BLUE)
    slopes.set(title="Least-squares slopes, with 95% intervals")
    slopes.set(xlabel="points per standard deviation")
    image = pairs.imshow(np.corrcoef(X.T), cmap="RdBu", vmin=-1, vmax=1)
    pairs.set_title("Correlations")
    pairs.set_xticks(ROWS, NAMES, rotation=90)
    pairs.set_yticks(ROWS, NAMES)
    figure.colorbar(image, ticks=[-1, 0, 1], shrink=0.8)


class Budget(NamedTuple):
    radius: float
    by_lasso: Floats
    by_ridge: Floats


def _within(radius: float, solver: Callable[..., Fit], power: int, second: str) -> Floats:
    """The penalised slopes whose norm is the radius, or the plain ones if those are shorter."""
    from scipy.optimize import brentq

    X, y = _diabetes("bmi", second)

    def excess(lam: float) -> float:
        return float(np.linalg.norm(solver(X, y, lam).params[:2], power)) - radius

    lam = brentq(excess, 0, HIGHEST_LAM, xtol=1e-3) if excess(0) > 0 else 0.0
    return solver(X, y, lam).params[:2]


def spend(radius: float, second: str) -> Budget:
    return Budget(radius, _within(radius, lasso, 1, second), _within(radius, ridge, 2, second))


@explorer(
    spend,
    {
        "radius": Slider("radius t", 2, 64, value=36, step=1),
        "second": Choice("second input", ("hdl", "tc", "ltg"), value="hdl"),
    },
    height=4.0,
)
def balls(figure: Figure, second: str) -> Draw:
    """The best fit inside a diamond is often at a corner, but that inside a disc is on no axis."""
    X, y = _diabetes("bmi", second)
    best = ols(X, y).params[:2]
    panels = figure.subplots(1, 2, sharey=True)
    for axes, title in zip(panels, ("Lasso: |θ₁| + |θ₂| ≤ t", "Ridge: ‖θ‖ ≤ t"), strict=True):
        axes.set(xlim=(-40, 80), ylim=(-50, 50), aspect="equal", title=title)
        axes.set_xlabel("θ₁, the slope of bmi")
        axes.axhline(0, color=GREY, linewidth=0.6)
        axes.axvline(0, color=GREY, linewidth=0.6)
        for distance in range(15, 120, 15):
            axes.plot(*_ellipse(X, best, best + [distance, 0]), color=PALE, linewidth=0.7)
        axes.plot(*best, "+", color=INK, markersize=9)
    panels[0].set_ylabel(f"θ₂, the slope of {second}")
    panels[0].plot([], [], "+", color=INK, markersize=9, label="least squares")
    panels[0].plot([], [], "o", color=BLUE, markersize=6, label="the best fit in the ball")
    panels[0].plot([], [], color=VERMILION, linewidth=1.2, label="its contour of F")
    legend_below(figure)

    def draw(state: Budget) -> str:
        fits, diamond = (state.by_lasso, state.by_ridge), circle(5)
        for axes, theta, ball in zip(panels, fits, (diamond, circle()), strict=True):
            axes.fill(*state.radius * ball, facecolor=(BLUE, 0.12), edgecolor=BLUE)
            axes.plot(*_ellipse(X, best, theta), color=VERMILION, linewidth=1.2)
            axes.plot(*theta, "o", color=BLUE, markersize=6)
        first, other = (", ".join(f"{v:z.2f}" for v in theta) for theta in fits)
        return f"lasso θ = ({first})      ridge θ = ({other})"

    return draw


@picture(height=2.9)
def thresholding(figure: Figure) -> None:
    """A parabola plus a kink has its minimum at the kink until the parabola is far enough away."""
    costs, rule = figure.subplots(1, 2)
    t = np.linspace(-3, 3, 241)
    rule.plot(t, t, color=PALE, label="least squares")
    rule.plot(t, t / 2, ":", color=GREY, label="ridge")
    rule.plot(t, [soft_threshold(z, 1.0) for z in t], color=INK, label="lasso")
    for z, colour, dashes in ((-1.6, GREEN, "-."), (0.6, BLUE, "-"), (2.5, VERMILION, "--")):
        best = soft_threshold(z, 1.0)
        label = f"z = {z:g}".replace("-", "−")
        costs.plot(t, (t - z) ** 2 / 2 + np.abs(t), dashes, color=colour, label=label)
        costs.plot(best, (best - z) ** 2 / 2 + abs(best), "o", color=colour, markersize=6)
        rule.plot(z, best, "o", color=colour, markersize=6)
    costs.set(xlim=(-3, 3), ylim=(-0.6, 5), xlabel="t", title="½(t − z)² + λ|t|, with λ = 1")
    rule.set(xlabel="z", title="The best t")
    costs.legend(loc="lower right")
    rule.legend(loc="upper left")


def _sweeps(X: Floats, y: Floats, lam: float, most: int) -> Fit:
    return lasso(
        X, y, lam, finish=False, max_iterations=most, tolerance=SMALLEST_SHARE, strict=False
    )


class Descent(NamedTuple):
    """``gaps`` and ``excesses`` have an entry for each sweep, as a share of the cost."""

    sweep: int
    theta: Floats
    exact: Floats
    gaps: Floats
    excesses: Floats


def descend(sweep: int, lam: float) -> Descent:
    X, y = _diabetes()
    history, exact = _sweeps(X, y, lam, MOST_SWEEPS).history, lasso(X, y, lam)
    sweep = min(sweep, len(history) - 1)
    gaps, excesses = np.maximum([history.gap, 1 - exact.cost / history.cost], SMALLEST_SHARE)
    return Descent(sweep, history.params[sweep, :-1], exact.params[:-1], gaps, excesses)


@explorer(
    descend,
    {
        "sweep": Steps("sweep", 0, MOST_SWEEPS, value=1),
        "lam": ListSlider("penalty λ", (10, 100, 500, 2000, 5000), value=2000),
    },
    height=3.6,
)
def sweeps(figure: Figure) -> Draw:
    """The slopes after each sweep, beside the duality gap and the true excess of the cost."""
    slopes, progress = figure.subplots(1, 2)
    _name_rows(slopes)
    slopes.set(xlim=(-38, 46), xlabel="slope")
    slopes.plot([], [], "s", color=BLUE, markersize=7, label="after this sweep")
    slopes.plot([], [], "|", color=INK, markersize=10, label="the solution")
    progress.set(yscale="log", xlim=(-1, MOST_SWEEPS + 1), ylim=(1e-12, 2))
    progress.set(xlabel="sweep", ylabel="share of the cost")
    progress.plot([], [], color=VERMILION, label="duality gap")
    progress.plot([], [], "--", color=GREEN, label="cost above its minimum")
    legend_below(figure)

    def draw(state: Descent) -> str:
        k = state.sweep
        slopes.hlines(ROWS, 0, state.theta, color=BLUE, linewidth=8)
        slopes.plot(state.exact, ROWS, "|", color=INK, markersize=13, markeredgewidth=1.5)
        for curve, dashes, colour in ((state.gaps, "-", VERMILION), (state.excesses, "--", GREEN)):
            progress.plot(curve, dashes, color=colour)
            progress.plot(k, curve[k], "o", color=colour, markersize=6)
        wrong = np.count_nonzero(np.sign(state.theta) != np.sign(state.exact))
        return (
            f"sweep {k}      slopes in use {np.count_nonzero(state.theta)}      "
            f"signs (+, − or 0) still wrong {wrong}      gap {state.gaps[k]:.1e}"
        )

    return draw


@picture(height=3.1)
def staircases(figure: Figure, lam: float) -> None:
    """Coordinate descent arrives quickly in a round bowl, and creeps along a narrow valley."""
    for axes, pair in zip(figure.subplots(1, 2), (("bmi", "hdl"), ("ldl", "tc")), strict=True):
        X, y = _diabetes(*pair)
        best = lasso(X, y, lam).params[:2]
        steps = _sweeps(X, y, lam, MOST_SWEEPS).history.params[:, :2]
        low, high = steps.min(axis=0), steps.max(axis=0)
        sides = (low + high) / 2 + np.linspace(-0.7, 0.7, 151)[:, None] * (high - low).max()
        grid = np.stack(np.meshgrid(*sides.T), axis=-1)
        cost = np.sum(grid @ (X.T @ X) * grid, axis=-1) / 2 - grid @ (X.T @ y)
        cost += lam * np.abs(grid).sum(axis=-1)
        depth = np.sqrt(cost - cost.min())
        axes.contour(grid[..., 0], grid[..., 1], depth, 22, colors=PALE)
        axes.step(*steps.T, where="post", color=BLUE, linewidth=1.1)
        axes.plot(*steps[0], "o", color=BLUE)
        axes.plot(*best, "+", color=INK, markersize=10)
        axes.set(xlabel=f"slope of {pair[0]}", ylabel=f"slope of {pair[1]}", aspect="equal")
        axes.set_title(f"Correlation {np.mean(X[:, 0] * X[:, 1]):.2f}".replace("-", "−"))


class Balance(NamedTuple):
    lam: float
    theta: Floats
    correlations: Floats


def balance(lam: float) -> Balance:
    X, y = _diabetes()
    fit = lasso(X, y, lam)
    return Balance(lam, fit.params[:-1], -X.T @ fit.residuals)


@explorer(balance, {"lam": LogSlider("penalty λ", 10, HIGHEST_LAM, 10**3.9, 20)}, height=4.0)
def path(figure: Figure) -> Draw:
    """The lasso's path, beside each residual correlation as a share of the penalty."""
    lines, bars = figure.subplots(1, 2, width_ratios=[1.6, 1])
    lams, colours = np.geomspace(10, HIGHEST_LAM, 200), (COLOURS * 2)[: len(NAMES)]
    lines.axhline(0, color=GREY, linewidth=0.6)
    for j, slopes in enumerate(lasso_path(*_diabetes(), lams).slopes.T):
        dashes = "-" if j < len(COLOURS) else "--"
        lines.plot(lams, slopes, dashes, color=colours[j], linewidth=1.4, label=NAMES[j])
    lines.set(xscale="log", xlim=(9, 1.1 * HIGHEST_LAM), ylim=(-38, 38), xlabel="λ", ylabel="slope")
    legend_below(figure)
    _name_rows(bars)
    bars.set(xlim=(-1.2, 1.2), xlabel="residual correlation")
    bars.set_xticks([-1, 0, 1], ["−λ", "0", "λ"])
    bars.vlines([-1, 1], -1, len(NAMES), color=INK, linewidth=1)

    def draw(state: Balance) -> str:
        used = state.theta != 0
        lines.axvline(state.lam, color=INK, linewidth=0.8)
        lines.scatter(np.full(len(NAMES), state.lam), state.theta, 22 * used, colours, zorder=3)
        bars.hlines(
            ROWS, 0, state.correlations / state.lam, np.where(used, BLUE, PALE), linewidth=8
        )
        return "in use: " + (", ".join(np.array(NAMES)[used]) or "nothing")

    return draw


@picture(height=3.0, width=6.0)
def held_out_errors(figure: Figure, chosen: CrossValidation) -> None:
    """The error on hidden patients is level over a wide range of penalties, and then climbs."""
    axes = figure.subplots()
    for name, lam in draw_validation(axes, chosen).items():
        axes.text(lam / 1.08, 79, name, va="top", ha="right")
    axes.set(xscale="log", xlim=(10, HIGHEST_LAM), ylim=(50, 80))
    axes.set(xlabel="λ", ylabel="RMS error on hidden patients")
