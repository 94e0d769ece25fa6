"""Figures and explorers for chapter 06, Conjugate gradients and preconditioning."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.polynomial import Chebyshev
from scipy import sparse

from lsqlearn import datasets
from lsqlearn.core.types import EPS, Flags, Floats, Ints
from lsqlearn.course.explorers import Choice, Draw, ListSlider, Slider, Steps, explorer, picture
from lsqlearn.course.style import BLUE, GREEN, GREY, INK, PALE, VERMILION, circle, legend_below
from lsqlearn.linear.cg.conjugate_gradients import conjugate_gradients
from lsqlearn.linear.cg.incomplete_cholesky import IncompleteCholesky

GAP = np.arange(304, 322)  # the weeks of 1964 that were not measured
FOUR_YEARS = np.arange(222, 430)  # the weeks around them
PRECONDITIONERS = ("none", "diagonal", "incomplete-cholesky")
STIFFNESSES = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)
MOST_ZIGZAGS, MOST_ITERATIONS = 30, 200

_solve = partial(conjugate_gradients, intercept=False, check_rank=False, strict=False)


def smoothing_problem(weeks: Floats, values: Floats, stiffness: float) -> tuple[Any, Floats]:
    """X and y, for a parameter in each week from the first measured to the last."""
    place = (weeks - weeks[0]).astype(int)
    identity = sparse.eye_array(place[-1] + 1, format="csr")
    rise = identity[1:] - identity[:-1]  # row t gives θ[t + 1] − θ[t]
    measured = identity[place]
    bend = rise[1:] - rise[:-1]
    novelty = rise[52:] - rise[:-52]
    X = sparse.vstack([measured, stiffness * bend, stiffness * novelty], format="csr")
    return X, np.append(values, np.zeros(X.shape[0] - len(values)))


def _year(week: Floats | Ints) -> Floats:
    co2 = datasets.co2()
    return np.interp(week, co2.week, co2.year)


def _four_years() -> tuple[Floats, Floats]:
    co2 = datasets.co2()
    near = np.isin(co2.week, FOUR_YEARS)
    return co2.week[near], co2.co2[near]


def _draw_four_years(axes: Axes) -> None:
    weeks, values = _four_years()
    axes.axvspan(*_year(GAP[[0, -1]]), color=PALE, alpha=0.6, linewidth=0)
    axes.plot(_year(weeks), values, "o", color=INK, markersize=2, label="measured")
    axes.set(xlim=_year(FOUR_YEARS[[0, -1]]), ylim=(313, 326), xticks=range(1963, 1967))
    axes.set(xlabel="year", ylabel="CO₂ (ppm)")


@picture(height=2.9)
def record(figure: Figure, theta: Floats | None = None) -> None:
    """The weekly record of carbon dioxide, and the four years around its longest gap."""
    co2 = datasets.co2()
    whole, close = figure.subplots(1, 2)
    whole.plot(co2.year, co2.co2, "o", color=INK, markersize=0.7)
    whole.set(xlabel="year", ylabel="CO₂ (ppm)", title="The whole record")
    _draw_four_years(close)
    close.set_title("Around the gap of 1964")
    if theta is not None:
        whole.plot(_year(np.arange(len(theta))), theta, color=BLUE, linewidth=0.6)
        close.plot(_year(FOUR_YEARS), theta[FOUR_YEARS], color=BLUE, linewidth=1.4)


class Race(NamedTuple):
    """Paths of the error, with the flat mode first."""

    steepest: Floats
    conjugate: Floats
    s: Floats  # the two singular values


def race(kappa: float, angle: float, step: int) -> Race:
    s = np.array([1.0, kappa])
    start = np.array([-np.cos(np.radians(angle)), np.sin(np.radians(angle))])
    steepest = [start]
    while len(steepest) <= step and np.abs(steepest[-1]).max() > 1e-12:
        g = s**2 * steepest[-1]
        steepest.append(steepest[-1] - g @ g / np.sum((s * g) ** 2) * g)
    fit = _solve(np.diag(s), -s * start, preconditioner=None, tolerance=1e-12)
    return Race(np.array(steepest), start + fit.history.params[: step + 1], s)


@explorer(
    race,
    {
        "kappa": Slider("condition number κ", 1, 8, value=3, step=0.25),
        "angle": Slider("start angle (°)", 0, 90, value=10, step=1),
        "step": Steps("step k", 0, MOST_ZIGZAGS, value=8),
    },
    height=3.8,
)
def zigzag(figure: Figure) -> Draw:
    """Steepest descent and conjugate gradients, among the parameters and among the predictions."""
    plain, stretched = figure.subplots(1, 2)
    for axes in (plain, stretched):
        axes.set(xlim=(-1.1, 0.5), ylim=(-0.55, 1.05), aspect="equal", xticks=[], yticks=[])
        axes.set(xlabel="flat mode", ylabel="steep mode")
        axes.plot(0, 0, "+", color=INK, markersize=10)
    plain.set_title("The error, e")
    stretched.set_title("The error in the predictions, Xe")
    broken = np.column_stack([circle(), [np.nan, np.nan]])  # so that one line draws all the rings
    rings = np.hstack([radius * broken for radius in np.arange(1, 7) / 4])
    stretched.plot(*rings, color=PALE, linewidth=0.8)
    plain.plot([], [], "o-", color=VERMILION, linewidth=1, label="steepest descent")
    plain.plot([], [], "s--", color=BLUE, linewidth=1.4, label="conjugate gradients")
    legend_below(figure)

    def draw(state: Race) -> str:
        stretch = state.s / np.linalg.norm(state.s * state.steepest[0])
        plain.plot(*rings / stretch[:, None], color=PALE, linewidth=0.8)
        for axes, scale in ((plain, 1), (stretched, stretch)):
            axes.plot(*(scale * state.steepest).T, "o-", color=VERMILION, linewidth=1, markersize=3)
            axes.plot(*(scale * state.conjugate).T, "s--", color=BLUE, linewidth=1.4)
        slow, fast = (np.linalg.norm(stretch * p[-1]) for p in (state.steepest, state.conjugate))
        return f"share of ‖Xe‖ left:   steepest descent {slow:.4f},   conjugate {fast:.4f}"

    return draw


@picture(height=2.8, width=5.8)
def polynomials(figure: Figure, kappa: float, steps: int) -> None:
    """Between μ and L, Chebyshev's polynomial stays much nearer zero than that of a fixed rate."""
    axes, L = figure.subplots(), kappa**2
    curvature = np.linspace(0, L, 400)
    chebyshev = Chebyshev.basis(steps, domain=[1, L])
    axes.axvspan(1, L, color=PALE, alpha=0.4, linewidth=0)
    axes.axhline(0, color=GREY, linewidth=0.8)
    fixed = (1 - 2 / (L + 1) * curvature) ** steps
    axes.plot(curvature, fixed, "--", color=VERMILION, label="the best fixed rate")
    axes.plot(curvature, chebyshev(curvature) / chebyshev(0), color=BLUE, label="Chebyshev")
    axes.set(xlim=(0, 1.02 * L), xlabel="curvature s²", ylabel=f"error left after {steps} steps")
    axes.set_xticks([0, 1, L], ["0", "μ", "L"])
    axes.legend(loc="upper center")


def bound(kappa: float, steps: int) -> Floats:
    """The most that conjugate gradients can leave of ‖Xe‖, after 0 to that many steps."""
    return 2 * ((kappa - 1) / (kappa + 1)) ** np.arange(steps + 1)


@picture(height=3.0, width=5.8)
def convergence(figure: Figure, steepest: Floats, conjugate: Floats, kappa: float) -> None:
    """Conjugate gradients stays under its bound, and leaves steepest descent far behind."""
    axes = figure.subplots()
    axes.semilogy(steepest, "-.", color=VERMILION, label="steepest descent")
    axes.semilogy(bound(kappa, len(conjugate) - 1), "--", color=GREY, label="the bound")
    axes.semilogy(conjugate, color=BLUE, label="conjugate gradients")
    axes.set(xlabel="step k", ylabel="share of ‖Xe‖ left")
    axes.legend(loc="lower left")


@picture(height=2.7)
def patterns(figure: Figure, matrices: Mapping[str, Flags]) -> None:
    """Where each matrix has entries that are not zero."""
    for axes, (title, filled) in zip(figure.subplots(1, 3), matrices.items(), strict=True):
        axes.imshow(filled, cmap="Blues", vmin=0, vmax=1.2, interpolation="nearest")
        axes.set(title=title, xticks=[], yticks=[])
        axes.spines[:].set_visible(True)


class Smoothing(NamedTuple):
    curve: Floats
    errors: Floats  # the share of ‖Xe‖ that is left at each iteration of the whole run
    iteration: int
    kappa: float
    preconditioned_kappa: float
    shift: float


def _condition_numbers(A: Floats, preconditioner: str) -> tuple[float, float]:
    """Those of X and of XR⁻¹, from A = XᵀX. M⁻¹A has the eigenvalues of CᵀM⁻¹C, if A = CCᵀ."""
    plain = curvatures = np.linalg.eigvalsh(A)
    if preconditioner != "none":
        A = A / np.sqrt(np.outer(np.diag(A), np.diag(A)))
        if preconditioner == "incomplete-cholesky":
            apply, columns = IncompleteCholesky(sparse.csr_array(A)), np.linalg.cholesky(A).T
            A = columns @ np.transpose([apply(column) for column in columns])
        curvatures = np.linalg.eigvalsh(A)
    return np.sqrt(plain[-1] / plain[0]), np.sqrt(curvatures[-1] / curvatures[0])


def smooth(stiffness: float, preconditioner: str, iteration: int) -> Smoothing:
    weeks, values = _four_years()
    X, y = smoothing_problem(weeks, values - values.mean(), stiffness)
    chosen = None if preconditioner == "none" else preconditioner
    fit = _solve(X, y, preconditioner=chosen, max_iterations=MOST_ITERATIONS, tolerance=1e-11)
    A, path = (X.T @ X).toarray(), fit.history.params
    errors = np.linalg.norm(X @ (path - np.linalg.solve(A, X.T @ y)).T, axis=0)
    kappas, shift = _condition_numbers(A, preconditioner), fit.settings.get("shift", 0.0)
    k = min(iteration, len(path) - 1)
    return Smoothing(values.mean() + path[k], errors / errors[0] + EPS, k, *kappas, shift)


@explorer(
    smooth,
    {
        "stiffness": ListSlider("smoothing γ", STIFFNESSES, value=3),
        "preconditioner": Choice("preconditioner", PRECONDITIONERS, value="none"),
        "iteration": Steps("step k", 0, MOST_ITERATIONS, value=10),
    },
    height=3.4,
)
def preconditioning(figure: Figure) -> Draw:
    """The smooth curve after k steps, beside the error of the whole run and its bound."""
    data, errors = figure.subplots(1, 2, width_ratios=[1.25, 1])
    _draw_four_years(data)
    data.plot([], [], color=BLUE, label="conjugate gradients")
    errors.plot([], [], "--", color=GREY, label="the bound")
    errors.set(xlim=(-4, MOST_ITERATIONS + 4), yscale="log", ylim=(1e-8, 3))
    errors.set(xlabel="step k", ylabel="share of ‖Xe‖ left")
    legend_below(figure)

    def draw(state: Smoothing) -> str:
        data.plot(_year(FOUR_YEARS), state.curve, color=BLUE, linewidth=1.4)
        errors.plot(bound(state.preconditioned_kappa, MOST_ITERATIONS) + EPS, "--", color=GREY)
        errors.plot(state.errors, color=BLUE)
        errors.plot(state.iteration, max(state.errors[state.iteration], 1.5e-8), "o", color=INK)
        return (
            f"κ of X: {state.kappa:.1f}      after preconditioning: "
            f"{state.preconditioned_kappa:.1f}      shift: {state.shift:g}"
        )

    return draw


@picture(height=2.9)
def overshoot(figure: Figure, curves: Mapping[str, Floats]) -> None:
    """Two curves that agree wherever there are data, and differ by 100 ppm in the gap."""
    close, far = figure.subplots(1, 2)
    looks = [(GREEN, "-"), (VERMILION, "--")]
    for axes in (close, far):
        _draw_four_years(axes)
        for (name, curve), (colour, dashes) in zip(curves.items(), looks, strict=True):
            axes.plot(_year(FOUR_YEARS), curve, dashes, color=colour, linewidth=1.3, label=name)
    far.set(ylim=(305, 440), title="From further away")
    close.set_title("Close up")
    far.legend(loc="upper right")
