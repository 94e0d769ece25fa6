"""From the count of outliers to its convex envelope, on the stars of CYG OB1."""

from functools import cache
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lsqlearn import datasets
from lsqlearn.core.types import Floats
from lsqlearn.course.explorers import Draw, Slider, explorer, picture
from lsqlearn.course.style import BLUE, GREEN, GREY, INK, VERMILION, band

EPSILON = 0.4
ENDS = np.array([3.4, 4.7])
SLOPES = np.linspace(-2, 5, 141)


def _draw_stars(axes: Axes) -> None:
    table = datasets.cyg_ob1()
    axes.set(xlim=ENDS, ylim=(3.4, 6.8), xlabel="log temperature", ylabel="log light")
    axes.plot(table.log_temperature, table.log_light, "o", color=INK, markersize=3)


@picture(height=3.2, width=6.4)
def stars(figure: Figure, lines: dict[str, Floats]) -> None:
    """The stars of CYG OB1, with four giants at the top left, and some lines fitted to them."""
    axes = figure.subplots()
    _draw_stars(axes)
    axes.text(3.44, 6.5, "giants")
    styles = [(GREY, "--"), (BLUE, "-"), (GREEN, "-."), (VERMILION, ":")]
    for (name, theta), (colour, dashes) in zip(lines.items(), styles, strict=False):
        axes.plot(ENDS, np.polyval(theta, ENDS), dashes, color=colour, label=name)
    figure.legend(loc="outside right center")


@picture(height=2.5, width=5.4)
def envelope(figure: Figure) -> None:
    """Convex functions that lie under the count. The absolute value is the highest of them."""
    axes, v = figure.subplots(), np.linspace(-1, 1, 201)
    axes.plot([-1, 1], [1, 1], color=INK, label="the count")
    axes.plot(0, 1, "o", color=INK, markerfacecolor="white", markersize=6)
    axes.plot(v, np.abs(v), color=BLUE, label="|v|, its envelope")
    axes.plot(v, v**2, "--", color=GREY, label="v²")
    axes.plot(v, v**4, ":", color=GREY, label="v⁴")
    axes.plot(0, 0, "o", color=INK, markersize=6)
    axes.set(xlabel="v", ylabel="penalty", xticks=[-1, -0.5, 0, 0.5, 1], yticks=[0, 0.5, 1])
    figure.legend(loc="outside right center")


class Landscape(NamedTuple):
    power: float
    costs: Floats
    theta: Floats


def _penalty(excess: Floats, power: float) -> Floats:
    return np.power(excess, power, out=np.zeros_like(excess), where=excess > 1e-9)


@cache
def _candidates() -> tuple[Floats, Floats]:
    """For each slope, the intercepts that put a star on an edge of the band, and their excesses.

    Between two of these the cost is concave if the power is at most 1, so one of them is the best.
    """
    table = datasets.cyg_ob1()
    heights = table.log_light - SLOPES[:, None] * table.log_temperature
    intercepts = np.hstack([heights - EPSILON, heights + EPSILON])
    return intercepts, np.abs(intercepts[:, :, None] - heights[:, None, :]) - EPSILON


def survey(power: float) -> Landscape:
    intercepts, excesses = _candidates()
    costs = _penalty(excesses, power).sum(axis=2)
    slope, intercept = np.unravel_index(costs.argmin(), costs.shape)
    theta = np.array([SLOPES[slope], intercepts[slope, intercept]])
    return Landscape(power, costs.min(axis=1), theta)


@explorer(survey, {"power": Slider("the power p", 0, 1, value=0, step=0.05)}, height=2.9)
def penalties(figure: Figure) -> Draw:
    """As the penalty goes from a count to an absolute value, the cost's valleys merge into one."""
    shape, landscape, sky = figure.subplots(1, 3, width_ratios=[1, 1.4, 1.3])
    shape.set(xlim=(-3, 3), ylim=(-0.1, 2.7), xlabel="residual", title="The penalty")
    landscape.set(xlim=(-2, 5), ylim=(6, 30), xlabel="slope", title="The least cost at each slope")
    _draw_stars(sky)
    sky.set_title("The best line")
    r = np.linspace(-3, 3, 601)

    def draw(state: Landscape) -> str:
        line, lowest = np.polyval(state.theta, ENDS), state.costs.min()
        shape.plot(r, _penalty(np.abs(r) - EPSILON, state.power), color=VERMILION)
        landscape.plot(SLOPES, state.costs, color=INK, linewidth=1.2)
        landscape.plot(state.theta[0], lowest, "o", color=BLUE, markersize=7)
        band(sky, ENDS, line - EPSILON, line + EPSILON, 0.12)
        sky.plot(ENDS, line, color=BLUE)
        return f"lowest cost {lowest:.2f}, at slope {state.theta[0]:z.2f}"

    return draw
