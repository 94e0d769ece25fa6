"""Figures and explorers for chapter 09, From Newton to Gauss-Newton."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lsqlearn import datasets
from lsqlearn.core.types import Floats
from lsqlearn.course.explorers import Choice, Draw, Slider, Steps, explorer, picture
from lsqlearn.course.style import BLUE, GREEN, GREY, INK, PALE, VERMILION, arrow, legend_below
from lsqlearn.nonlinear.curve_fit import curve_fit
from lsqlearn.nonlinear.steps.gauss_newton import gauss_newton_step

_TREATED = datasets.puromycin().where(treated=1)
X, Y = _TREATED.concentration, _TREATED.rate
FINE_X = np.linspace(0, 1.1, 150) ** 2
MAP_V, MAP_K = (100.0, 340.0), (-0.1, 0.4)
MOST_STEPS = 15


def michaelis_menten(x: Any, V: Any, K: Any) -> Any:
    return V * x / (K + x)


def cost(V: Any, K: Any) -> Any:
    """F at one point, or over a grid of them."""
    r = michaelis_menten(X, np.expand_dims(V, -1), np.expand_dims(K, -1)) - Y
    return np.sum(r**2, axis=-1) / 2


def derivatives(theta: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    """The residuals r, their Jacobian J, and the term S that Gauss-Newton drops."""
    V, K = theta
    r, share = michaelis_menten(X, V, K) - y, X / (K + X)
    mixed, second = -r @ (share / (K + X)), 2 * V * r @ (share / (K + X) ** 2)
    J = np.column_stack([share, -V * share / (K + X)])
    return r, J, np.array([[0, mixed], [mixed, second]])


def full_step(method: str, theta: Floats, y: Floats) -> Floats:
    """The step with no safeguard, so that it can be seen to fail."""
    r, J, S = derivatives(theta, y)
    if method == "Newton":
        return np.asarray(np.linalg.lstsq(J.T @ J + S, -J.T @ r)[0], float)
    return gauss_newton_step(J, r)


@cache
def best() -> Floats:
    return curve_fit(michaelis_menten, X, Y, [200, 0.1], tolerance=0).params


def _label_rates(axes: Axes, high: float = 240) -> None:
    axes.set(xlim=(0, 1.2), ylim=(0, high))
    axes.set(xlabel="concentration x (ppm)", ylabel="rate y (counts/min²)")


@picture(height=3.0, width=5.4)
def rates(figure: Figure, treated: Floats | None = None, untreated: Floats | None = None) -> None:
    """The rate of the reaction rises with concentration and levels off, higher with the drug."""
    axes, without = figure.subplots(), datasets.puromycin().where(treated=0)
    _label_rates(axes)
    axes.plot(X, Y, "o", color=INK, label="with Puromycin", zorder=3)
    axes.plot(without.concentration, without.rate, "s", color=GREY, mfc="none", label="without")
    for theta, colour, dashes in ((treated, BLUE, "-"), (untreated, GREEN, "--")):
        if theta is not None:
            axes.plot(FINE_X, michaelis_menten(FINE_X, *theta), dashes, color=colour)
            axes.axhline(theta[0], color=colour, linestyle=":", linewidth=1)
            axes.text(0.01, theta[0] + 3, f"V = {theta[0]:.0f}", color=colour)
    axes.legend(loc="lower right")


@picture(height=3.0)
def reciprocals(figure: Figure, theta: Floats) -> None:
    """A line that suits the reciprocals passes below the data at high concentration."""
    flipped, plain = figure.subplots(1, 2)
    u = np.array([1e-9, 52])
    flipped.plot(1 / X, 1 / Y, "o", color=INK, zorder=3)
    flipped.plot(u, 1 / michaelis_menten(1 / u, *theta), "--", color=GREEN)
    flipped.set(xlim=(0, 52), ylim=(0, 0.023), xlabel="1 / x", ylabel="1 / y")
    flipped.set_title("The line through the reciprocals")
    _label_rates(plain)
    plain.plot(X, Y, "o", color=INK, zorder=3)
    plain.plot(FINE_X, michaelis_menten(FINE_X, *theta), "--", color=GREEN)
    plain.set_title("The same fit, turned back")


@picture(height=2.9)
def not_a_bowl(figure: Figure) -> None:
    """The cost rises above one of its chords, and has false minima at negative K."""
    one, every = figure.subplots(1, 2, sharey=True)
    K, ends = np.linspace(0, 1.1, 300), np.array([0.1, 1.0])
    one.plot(K, cost(200, K) / 1000, color=BLUE)
    one.plot(ends, cost(200, ends) / 1000, "o--", color=VERMILION)
    one.text(0.62, 27, "a chord", color=VERMILION)
    one.set(xlabel="K", ylabel="cost F (thousands)", ylim=(0, 140), title="With V held at 200")
    K = np.linspace(-0.8, 0.5, 3000)
    shares = X / (K[:, None] + X)
    least = cost(shares @ Y / np.sum(shares**2, axis=1), K) / 1000
    dips = 1 + np.flatnonzero((least[1:-1] < least[:-2]) & (least[1:-1] < least[2:]))
    every.plot(K, least, color=BLUE, linewidth=1.3)
    every.plot(K[dips], least[dips], "o", color=VERMILION, clip_on=False)
    every.text(-0.49, 72, "local minima", color=VERMILION, ha="center")
    every.text(0.06, 20, "global\nminimum", color=VERMILION)
    every.set(xlabel="K", title="With the best V for each K")


def _draw_map(axes: Axes) -> None:
    K, V = np.meshgrid(np.linspace(0, MAP_K[1], 160), np.linspace(*MAP_V, 100))
    levels = [1000, 2000, 4000, 8000, 16000, 32000, 64000]
    lines = axes.contour(K, V, cost(V, K), levels, colors=GREY, linewidths=0.6)
    places = [(0.2, 245), (0.3, 262), (0.33, 180), (0.34, 115)]  # where the contours are far apart
    axes.clabel(lines, fmt="%d", fontsize=7, manual=places)
    axes.axvspan(MAP_K[0], 0, color=PALE, alpha=0.6, linewidth=0)
    axes.text(-0.05, 110, "K < 0", ha="center")
    axes.set(xlim=MAP_K, ylim=MAP_V, xlabel="K", ylabel="V")


class Walk(NamedTuple):
    """The iterates so far, and the quadratic model at the last. ``ahead`` is the next iterate."""

    path: Floats
    ahead: Floats
    gradient: Floats
    hessian: Floats
    leaves: bool


def walk(method: str, V: float, K: float, eta: float, k: int) -> Walk:
    path = [np.array([V, K])]
    while True:
        ahead = path[-1] + eta * full_step(method, path[-1], Y)
        leaves = not (MAP_V[0] <= ahead[0] <= MAP_V[1] and 0 < ahead[1] <= MAP_K[1])
        if leaves or len(path) > k:
            break
        path.append(ahead)
    r, J, S = derivatives(path[-1], Y)
    return Walk(np.array(path), ahead, J.T @ r, J.T @ J + S * (method == "Newton"), leaves)


@explorer(
    walk,
    {
        "method": Choice("method", ("Gauss-Newton", "Newton"), "Gauss-Newton"),
        "k": Steps("iteration", 0, MOST_STEPS, value=0),
        "V": Slider("first V", 120, 300, value=200, step=5),
        "K": Slider("first K", 0.01, 0.35, value=0.1, step=0.01),
        "eta": Slider("step length η", 0.1, 1, value=1, step=0.1),
    },
    height=3.7,
)
def stepping(figure: Figure) -> Draw:
    """The current curve, beside the cost's contours and the quadratic that stands in for them."""
    data, plane = figure.subplots(1, 2, width_ratios=[1, 1.3])
    _label_rates(data, high=280)
    data.plot(X, Y, "o", color=INK)
    _draw_map(plane)
    plane.plot([], [], color=GREY, linewidth=0.6, label="cost")
    plane.plot([], [], "--", color=GREEN, linewidth=1.2, label="its quadratic model")
    plane.plot([], [], "o-", color=BLUE, label="so far")
    plane.plot([], [], color=VERMILION, label="next step")
    plane.plot(*best()[::-1], "+", color=INK, markersize=8, label="minimum")
    legend_below(figure)
    K, V = np.meshgrid(np.linspace(*MAP_K, 120), np.linspace(*MAP_V, 100))

    def draw(state: Walk) -> str:
        here, g, H = state.path[-1], state.gradient, state.hessian
        data.plot(FINE_X, michaelis_menten(FINE_X, *here), color=BLUE)
        p = np.stack([V - here[0], K - here[1]], axis=-1)
        change = p @ g + np.sum(p @ H * p, axis=-1) / 2
        plane.contour(K, V, change, [0], colors=GREEN, linestyles="--", linewidths=1.2)
        plane.plot(*state.path.T[::-1], "o-", color=BLUE, linewidth=1.2)
        arrow(plane, here[::-1], state.ahead[::-1], VERMILION)
        shape = "a bowl" if np.linalg.eigvalsh(H)[0] > 0 else "a saddle"
        farewell = "      that is off the map, so we stop here" if state.leaves else ""
        return (
            f"iterate {len(state.path) - 1}:  V = {here[0]:.1f},  K = {here[1]:.4f},  "
            f"F = {cost(*here):,.1f}      the quadratic is {shape}\n"
            f"next:  V = {state.ahead[0]:.1f},  K = {state.ahead[1]:.4f}{farewell}"
        )

    return draw


class Race(NamedTuple):
    """``factor`` is what the theory says that a Gauss-Newton step multiplies the error by."""

    y: Floats
    gauss_newton: Floats
    newton: Floats
    factor: float
    is_minimum: bool


def _errors(method: str, y: Floats, eta: float) -> Floats:
    path = [best() * [1.005, 1.02]]
    while len(path) <= MOST_STEPS and 0 < path[-1][1] < 10:
        path.append(path[-1] + eta * full_step(method, path[-1], y))
    return np.linalg.norm(path / best() - 1, axis=1)


def race(s: float, eta: float) -> Race:
    fitted = michaelis_menten(X, *best())
    y = fitted + s * (Y - fitted)
    _, J, S = derivatives(best(), y)
    lambdas = np.linalg.eigvals(-np.linalg.solve(J.T @ J, S)).real
    factor = max(1 - eta * (1 - lambdas), key=abs)
    errors = _errors("Gauss-Newton", y, eta), _errors("Newton", y, 1.0)
    return Race(y, *errors, factor, lambdas.max() < 1)


@explorer(
    race,
    {
        "s": Slider("residual size s", -14, 14, value=5, step=0.5),
        "eta": Slider("Gauss-Newton's η", 0.1, 1, value=1, step=0.1),
    },
    height=3.4,
)
def residual_size(figure: Figure) -> Draw:
    """As the residuals grow, Gauss-Newton slows and then fails, and Newton hardly notices."""
    data, errors = figure.subplots(1, 2)
    _label_rates(data)
    fitted = michaelis_menten(X, *best())
    data.plot(FINE_X, michaelis_menten(FINE_X, *best()), color=GREY)
    errors.set(xlim=(-0.3, MOST_STEPS + 0.3), ylim=(1e-11, 10), yscale="log", xlabel="iteration")
    errors.set(xticks=range(0, MOST_STEPS + 1, 3), ylabel="relative error in θ")
    errors.plot([], [], "o", color=BLUE, label="Gauss-Newton")
    errors.plot([], [], "--", color=BLUE, linewidth=1, label="its predicted rate")
    errors.plot([], [], "s-", color=GREEN, linewidth=1, label="Newton")
    legend_below(figure)

    def draw(state: Race) -> str:
        data.set_ylim(min(state.y.min() - 20, 0), max(state.y.max() + 20, 240))
        data.vlines(X, state.y, fitted, VERMILION, linewidth=0.8)
        data.plot(X, state.y, "o", color=INK)
        predicted = state.gauss_newton[0] * abs(state.factor) ** np.arange(MOST_STEPS + 1)
        errors.plot(np.maximum(predicted, 1e-30), "--", color=BLUE, linewidth=1)
        errors.plot(np.maximum(state.newton, 1e-30), "s-", color=GREEN, linewidth=1)
        errors.plot(np.maximum(state.gauss_newton, 1e-30), "o", color=BLUE)
        kind = "a minimum" if state.is_minimum else "a saddle"
        return f"predicted factor for each step: {state.factor:z.2f}      the target is {kind}"

    return draw


@picture(height=2.9, width=5.4)
def difference_errors(figure: Figure) -> None:
    """A finite difference is spoiled by curvature at long steps and by rounding at short ones."""
    (V, K), axes = best(), figure.subplots()
    exact, nudges = derivatives(best(), Y)[1][:, 1], np.logspace(-15, -1, 57)
    d = K * nudges[:, None]
    ahead, here, behind = (michaelis_menten(X, V, K + side * d) for side in (1, 0, -1))
    for name, slopes, marker, colour in (
        ("forward", (ahead - here) / d, "o", VERMILION),
        ("central", (ahead - behind) / (2 * d), "s", BLUE),
    ):
        error = np.linalg.norm(slopes - exact, axis=1) / np.linalg.norm(exact)
        axes.loglog(nudges, error, marker, color=colour, markersize=3, label=name)
    axes.set(xlabel="the step δ, as a share of K", ylabel="relative error in ∂r/∂K")
    axes.legend(loc="lower left")
