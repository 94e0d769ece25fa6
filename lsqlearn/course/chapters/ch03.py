"""Figures, explorers and exact arithmetic for chapter 03, Conditioning, QR and the SVD."""

from decimal import Decimal, localcontext
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from lsqlearn import datasets
from lsqlearn.core.types import Floats
from lsqlearn.course.explorers import Draw, IntSlider, ListSlider, Slider, explorer, picture
from lsqlearn.course.style import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    INK,
    PALE,
    VERMILION,
    arrow,
    circle,
    legend_below,
)
from lsqlearn.linalg.householder import solve_triangle
from lsqlearn.linear.direct.normal_equations import solve_normal_equations
from lsqlearn.linear.direct.qr import reflect_to_triangle
from lsqlearn.linear.ols import ols

Numbers = NDArray[Any]

NUDGE = 0.1
SOLVERS = ("normal\nequations", "QR", "lsq.ols")


def as_fractions(values: ArrayLike) -> Numbers:
    """The same numbers as fractions, whose arithmetic is exact."""
    return np.vectorize(Fraction, otypes=[object])(values)


def as_decimals(values: ArrayLike) -> Numbers:
    """The numbers rounded to as many digits as the current decimal context keeps."""
    return np.vectorize(lambda value: +Decimal(value), otypes=[object])(values)


def eliminate(A: Numbers, b: Numbers) -> Numbers:
    """Solve Aθ = b for a positive definite A, in whatever arithmetic its entries have."""
    rows, n = np.column_stack([A, b]), len(b)
    for j in range(n):
        rows[j + 1 :] -= np.outer(rows[j + 1 :, j] / rows[j, j], rows[j])
    theta = np.zeros_like(b)
    for j in reversed(range(n)):
        theta[j] = (rows[j, n] - rows[j, j + 1 : n] @ theta[j + 1 :]) / rows[j, j]
    return theta


def correct_digits(estimate: ArrayLike, exact: ArrayLike) -> float:
    """−log₁₀ of the relative error of the worst entry, kept between 0 and 16."""
    errors = np.abs(np.asarray(estimate, float) / np.asarray(exact, float) - 1)
    return float(abs(np.log10(np.clip(np.nan_to_num(errors, nan=1).max(), 1e-16, 1))))


@picture(height=3.2)
def series(figure: Figure) -> None:
    """Four of Longley's six inputs rise almost as one, and so does employment."""
    table = datasets.longley()
    panels = figure.subplots(1, 2, sharey=True)
    groups = [("deflator", "gnp", "population", "year"), ("unemployed", "armed_forces")]

    def trace(axes: Axes, name: str, **style: Any) -> None:
        values = table[name]
        axes.plot(table.year, (values - values.mean()) / values.std(), label=name, **style)

    looks = zip(COLOURS, ["-", "--", "-.", ":", "-", "--"], strict=True)
    for axes, names in zip(panels, groups, strict=True):
        for name in names:
            colour, dashes = next(looks)
            trace(axes, name, color=colour, linestyle=dashes, linewidth=1.4)
        trace(axes, "employed", color=INK, marker="o", linestyle="none")
        axes.set(xticks=range(1947, 1963, 5), xlabel="year", ylim=(-2.2, 2.9))
        axes.legend(loc="upper left", ncols=2, columnspacing=1)
    panels[0].set_ylabel("standard deviations from the mean")


@picture(height=3.7)
def circle_to_ellipse(figure: Figure, matrix: ArrayLike) -> None:
    """A matrix turns the unit circle into an ellipse, whose half-axes are its singular values."""
    X = np.asarray(matrix, float)
    _, s, directions = np.linalg.svd(X)
    directions *= np.copysign(1, directions[:, 1:])  # pointing up, whichever sign NumPy chose
    before, after = figure.subplots(1, 2)
    for axes, A, names in ((before, np.eye(2), ("v₁", "v₂")), (after, X, ("s₁u₁", "s₂u₂"))):
        ring = A @ circle(145)
        reach = 1.2 * np.abs(ring).max()
        axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
        axes.locator_params(nbins=5, integer=True)
        axes.fill(*ring, facecolor=(BLUE, 0.08), edgecolor=BLUE, linewidth=1.6)
        for spoke in ring.T[::6]:
            axes.plot([0, spoke[0]], [0, spoke[1]], color=GREY, linewidth=0.4)
        for end, name, colour in zip(directions @ A.T, names, (VERMILION, GREEN), strict=True):
            arrow(axes, (0, 0), end, colour, linewidth=2.4)
            beyond = end * (1 + 0.12 * reach / np.linalg.norm(end))
            axes.text(*beyond, name, color=colour, size=12, ha="center", va="center")
    before.set_title("Every d of length 1")
    after.set_title(f"Every Xd, with s₁ = {s[0]:.1f} and s₂ = {s[1]:.1f}")


class Nudged(NamedTuple):
    X: Floats
    y: Floats
    theta: Floats
    all_y: Floats
    all_theta: Floats
    singular_values: Floats
    magnification: float


def nudge_y(angle: float, direction: float) -> Nudged:
    half, turn = np.radians(angle) / 2, np.radians(direction) + np.linspace(0, 2 * np.pi, 121)
    X = np.array([[np.cos(half), np.cos(half)], [np.sin(half), -np.sin(half)]])
    start = X.sum(axis=1)  # so that θ = (1, 1) before the nudge
    all_y = start[:, None] + NUDGE * np.array([np.cos(turn), np.sin(turn)])
    theta = ols(X, all_y[:, 0], intercept=False, method="qr").params
    magnification = np.linalg.norm(theta - 1) / np.sqrt(2) / (NUDGE / np.linalg.norm(start))
    stretches = np.linalg.svd(X, compute_uv=False)
    return Nudged(X, all_y[:, 0], theta, all_y, np.linalg.solve(X, all_y), stretches, magnification)


@explorer(
    nudge_y,
    {
        "angle": Slider("angle between (°)", 4, 90, value=20, step=1),
        "direction": Slider("nudge towards (°)", 0, 180, value=90, step=5),
    },
    height=3.8,
)
def two_columns(figure: Figure) -> Draw:
    """A circle of small changes to y becomes an ellipse of changes to θ."""
    space, parameters = figure.subplots(1, 2, width_ratios=[1.35, 1])
    space.set(xlim=(-0.1, 2.5), ylim=(-0.85, 1), aspect="equal", xlabel="y₁", ylabel="y₂")
    space.set_title("Reaching y along the two columns")
    parameters.set(box_aspect=1, xlabel="θ₁", ylabel="θ₂")
    parameters.locator_params(nbins=4)
    parameters.set_title("The parameters that it takes")
    space.plot([], [], color=BLUE, label="θ₁ × column 1")
    space.plot([], [], "--", color=GREEN, label="θ₂ × column 2")
    space.plot([], [], color=VERMILION, linewidth=1, label="every nudge of this size")
    space.plot([], [], "o", color=INK, label="this nudge")
    legend_below(figure)

    def draw(state: Nudged) -> str:
        for along, across in (state.X.T, state.X.T[::-1]):
            middles = np.outer(np.arange(-6, 6.1, 0.5), across)
            lines = middles[:, None] + [-9 * along, 9 * along]
            space.add_collection(LineCollection(list(lines), color=PALE, lw=0.7), autolim=False)
        reach = 1.2 * np.abs(state.all_theta - 1).max()
        parameters.set(xlim=(1 - reach, 1 + reach), ylim=(1 - reach, 1 + reach))
        nudges = state.all_y - state.X.sum(axis=1, keepdims=True)
        parameters.plot(*(1 + nudges), ":", color=GREY, linewidth=1.2)
        parameters.plot(1, 1, "+", color=GREY)
        corner = state.theta[0] * state.X[:, 0]
        space.plot([0, corner[0]], [0, corner[1]], color=BLUE)
        space.plot(*np.transpose([corner, state.y]), "--", color=GREEN)
        for axes, ring, point in (
            (space, state.all_y, state.y),
            (parameters, state.all_theta, state.theta),
        ):
            axes.fill(*ring, facecolor=(VERMILION, 0.12), edgecolor=VERMILION, linewidth=1.2)
            axes.plot(*point, "o", color=INK)
        first, last = state.singular_values
        return (
            f"s₁ = {first:.2f}    s₂ = {last:.3f}    κ = {first / last:.1f}      "
            f"relative change of θ = {state.magnification:.1f} × that of y"
        )

    return draw


@picture(height=2.5)
def gram_schmidt_step(figure: Figure) -> None:
    """Taking away a column's part along q₁ leaves a part at right angles, which may be tiny."""
    cases = [("Columns far apart", 1.7), ("Columns nearly parallel", 0.22)]
    for axes, (title, rest) in zip(figure.subplots(1, 2), cases, strict=True):
        axes.set(xlim=(-0.4, 4.1), ylim=(-0.6, 2.1), aspect="equal", title=title)
        axes.set_axis_off()
        arrow(axes, (0, 0), (3.7, 0), GREY)
        arrow(axes, (0, 0), (2.7, rest), INK)
        axes.plot([2.7, 2.7], [0, rest], color=VERMILION, linewidth=2.4)
        for end, name, place in (((1, 0), "q₁", (0.9, -0.3)), ((0, 1), "q₂", (-0.1, 1.12))):
            arrow(axes, (0, 0), end, BLUE, linewidth=2.2)
            axes.text(*place, name, color=BLUE, size=11)
        axes.text(3.75, 0, "a₁", va="center", size=11)
        axes.text(2.5, rest + 0.1, "a₂", ha="center", size=11)
        axes.text(2.7, -0.3, "R₁₂q₁", ha="center", size=11)
        axes.text(2.8, max(rest / 2, 0.2), "R₂₂q₂", color=VERMILION, va="center", size=11)


@picture(height=2.5, width=5.4)
def mirror(figure: Figure) -> None:
    """A mirror at right angles to v sends the vector a to the first axis."""
    a, image = np.array([3.0, 4.0]), np.array([-5.0, 0.0])
    middle = (a + image) / 2
    axes = figure.subplots()
    axes.set(xlim=(-7, 7), ylim=(-1.4, 5), aspect="equal")
    axes.set_axis_off()
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.plot(*np.outer(middle, [-0.6, 2.3]), "--", color=GREY)
    arrow(axes, (0, 0), a, INK)
    arrow(axes, (0, 0), image, BLUE)
    arrow(axes, image, a, VERMILION)
    axes.text(3.2, 4, "a = (3, 4)", va="center")
    axes.text(-5, -0.4, "Ha = (−5, 0)", color=BLUE, ha="center", va="top")
    axes.text(0.6, 3.3, "v = (8, 4)", color=VERMILION, ha="center", rotation=26.6, va="center")
    axes.text(-2.5, 4.4, "the mirror", ha="right")
    axes.text(7, -0.4, "first axis", ha="right", va="top")


def _label_digits(axes: Axes) -> None:
    axes.set(ylim=(0, 17.5), yticks=range(0, 17, 4), ylabel="correct digits")


@picture(height=2.8, width=5.8)
def digits_bought(figure: Figure, digits: dict[str, list[float]]) -> None:
    """Centring wins back digits for both methods, and refinement wins the rest."""
    axes, places = figure.subplots(), np.arange(3.0)
    for shift, colour, hatch, (name, found) in zip(
        (-0.18, 0.18), (VERMILION, GREEN), ("", "//"), digits.items(), strict=True
    ):
        bars = axes.bar(places + shift, found, 0.34, color=colour, hatch=hatch, label=name)
        axes.bar_label(bars, fmt="{:.0f}", padding=2)
    axes.set_xticks(places, ["as it stands", "centred", "centred and refined"])
    _label_digits(axes)
    legend_below(figure)


class Polynomial(NamedTuple):
    columns: Floats
    condition: float
    digits: Floats
    refused: Floats


def _by_normal_equations(X: Floats, y: Floats) -> Floats | None:
    n = X.shape[1]
    theta = np.empty(n)
    return theta if solve_normal_equations(X.T @ X, X.T @ y, np.empty((n, n)), theta) else None


def _by_qr(X: Floats, y: Floats) -> Floats:
    m, n = X.shape
    triangle, theta = np.zeros((n, n + 1)), np.empty(n)
    reflect_to_triangle(X, y, np.ones(m), np.zeros(n), np.ones(n), triangle)
    solve_triangle(triangle, theta)
    return theta


def _by_default(X: Floats, y: Floats) -> Floats | None:
    try:
        return ols(X[:, :-1], y).params
    except ValueError:  # the columns are dependent, to within their rounding
        return None


def fit_polynomial(degree: int, offset: int) -> Polynomial:
    table = datasets.longley()
    X, y = np.vander(table.year - 1954 + offset, degree + 1), table.y.copy()
    with localcontext(prec=120):  # as good as fractions here, and much quicker
        A = as_decimals(X)
        exact = eliminate(A.T @ A, A.T @ as_decimals(y))
    answers = [solve(X, y) for solve in (_by_normal_equations, _by_qr, _by_default)]
    digits = [0.0 if theta is None else correct_digits(theta, exact) for theta in answers]
    columns = X / np.linalg.norm(X, axis=0)
    condition = min(float(np.linalg.cond(columns)), 1e16)
    refused = np.array([theta is None for theta in answers])
    return Polynomial(columns, condition, np.array(digits), refused)


@explorer(
    fit_polynomial,
    {
        "degree": IntSlider("degree", 1, 8, value=3),
        "offset": ListSlider("offset c", [0, 5, 10, 20, 50, 100, 200, 500, 1000, 1954], value=10),
    },
    height=3.4,
)
def polynomial(figure: Figure) -> Draw:
    """The powers of x grow alike as the degree and the offset rise, and the solvers lose digits."""
    years = datasets.longley().year
    shapes, scores = figure.subplots(1, 2)
    shapes.set(xlim=(1947, 1962), ylim=(-0.7, 1), xticks=range(1947, 1963, 5), xlabel="year")
    shapes.set_title("The columns of X, each scaled to length 1")
    scores.set(xlim=(-0.6, 2.6), title="The worst parameter")
    scores.set_xticks(range(3), SOLVERS)
    _label_digits(scores)
    scores.plot([], [], color=INK, label="predicted: 16 − 2 log κ, and 16 − log κ")
    legend_below(figure)

    def draw(state: Polynomial) -> str:
        shapes.plot(years, state.columns, color=BLUE, linewidth=1)
        scores.bar(range(3), state.digits, 0.6, color=[VERMILION, GREEN, BLUE])
        lost = np.log10(state.condition)
        predicted = np.maximum(16 - lost * np.array([2, 1]), 0)
        scores.hlines(predicted, [-0.42, 0.58], [0.42, 1.42], INK)
        for place in np.flatnonzero(state.refused):
            scores.text(place, 0.6, "gives up", ha="center")
        size = f"= {state.condition:.1e}" if lost < 15 else "> 1e+15"
        return f"κ {size}      correct digits: " + ",  ".join(f"{d:.1f}" for d in state.digits)

    return draw
