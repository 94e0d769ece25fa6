"""Bases, figures and the explorer for chapter 19, Bases, overfitting and validation."""

from functools import cache
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lsqlearn import datasets
from lsqlearn.core.types import Flags, Floats, Ints
from lsqlearn.course.explorers import Choice, Draw, IntSlider, ListSlider, explorer, picture
from lsqlearn.course.style import BLUE, GREEN, GREY, INK, PALE, VERMILION, legend_below
from lsqlearn.linear.ols import ols

YEAR, CO2 = datasets.co2().year, datasets.co2().co2
SIZES = np.arange(4, 41)
CONTEXT = "#BBBBBB"
PPM = "CO₂ (ppm)"


def polynomials(x: Floats, n: int) -> Floats:
    """The first n Chebyshev polynomials as columns, for x from −1 to 1."""
    T = [np.ones(len(x)), x]
    while len(T) < n:
        T.append(2 * x * T[-1] - T[-2])
    return np.column_stack(T[:n])


def bump(u: Floats, d: int) -> Floats:
    """The B-spline of degree d with knots at 0, 1, ..., d + 1."""
    if d == 0:
        return np.where((u >= 0) & (u < 1), 1.0, 0.0)
    return (u * bump(u, d - 1) + (d + 1 - u) * bump(u - 1, d - 1)) / d


def splines(x: Floats, n: int) -> Floats:
    """n cubic B-splines as columns, which cut x from −1 to 1 into n − 3 equal pieces."""
    u = (x + 1) / 2 * (n - 3)
    return np.column_stack([bump(u - start, 3) for start in range(-3, n - 3)])


def fourier(t: Floats, harmonics: int) -> Floats:
    """The cosines, and then the sines, that repeat 1, 2, ... times in each unit of t."""
    angles = 2 * np.pi * np.outer(t, np.arange(1, harmonics + 1))
    return np.hstack([np.cos(angles), np.sin(angles)])


TRENDS = {"polynomial": polynomials, "spline": splines}


@cache
def _trend(basis: str, n: int) -> Floats:
    return TRENDS[basis]((YEAR - 1980) / 22, n)


@cache
def _cycle(harmonics: int) -> Floats:
    return fourier(YEAR, harmonics)


def _trend_and_cycle(basis: str, n: int, harmonics: int, rows: Ints | Flags) -> Floats:
    trend, cycle = _trend(basis, n), _cycle(harmonics)
    theta = ols(np.hstack([trend[rows], cycle[rows]]), CO2[rows], intercept=False).params
    return np.array([trend @ theta[:n], cycle @ theta[n:]])


def _fitted(basis: str, n: int, harmonics: int, rows: Ints | Flags) -> Floats:
    return _trend_and_cycle(basis, n, harmonics, rows).sum(axis=0)


def _both_sets(axes: Axes, train: Ints) -> None:
    axes.plot(YEAR, CO2, ".", color=CONTEXT, markersize=2, label="test set")
    axes.plot(YEAR[train], CO2[train], "o", color=INK, markersize=3, label="training set", zorder=3)


@picture(height=3.0)
def readings(figure: Figure, train: Ints) -> None:
    """The weekly record of carbon dioxide, with the hundred weeks that we may use."""
    axes = figure.subplots()
    _both_sets(axes, train)
    axes.set(xlabel="year", ylabel=PPM)
    axes.legend(loc="upper left", markerscale=2)


@picture(height=2.9)
def three_degrees(figure: Figure, train: Ints) -> None:
    """A line is too stiff, a cubic follows the trend, and degree 30 swings between the readings."""
    panels = figure.subplots(1, 3, sharey=True)
    for axes, degree in zip(panels, (1, 3, 30), strict=True):
        _both_sets(axes, train)
        curve = _fitted("polynomial", degree + 1, 0, train)
        axes.plot(YEAR, curve, color=BLUE, linewidth=1.4, zorder=4)
        axes.set(title=f"Degree {degree}", xlabel="year", ylim=(300, 385))
        axes.set_xticks([1960, 1980, 2000])
    panels[0].set_ylabel(PPM)
    legend_below(figure)


@picture(height=2.5)
def three_bases(figure: Figure) -> None:
    """Polynomials and Fourier terms reach everywhere, but each B-spline is a local bump."""
    x, t = np.linspace(-1, 1, 400), np.linspace(0, 1, 400)
    bases = [
        ("Chebyshev polynomials", "x", x, polynomials(x, 5)),
        ("Cubic B-splines, and their knots", "x", x, splines(x, 9)),
        ("Fourier terms (section 5)", "t (years)", t, fourier(t, 2)),
    ]
    panels = figure.subplots(1, 3)
    for axes, (name, label, where, columns) in zip(panels, bases, strict=True):
        axes.plot(where, columns, linewidth=1.3)
        axes.set(title=name, xlabel=label, xticks=np.linspace(where[0], where[-1], 3))
    panels[0].set_ylabel("basis function")
    panels[1].vlines(np.linspace(-1, 1, 7)[1:-1], 0, 0.72, PALE, linewidth=0.8, zorder=0)


@picture(height=2.7)
def residuals_by_season(figure: Figure, train: Ints, misses: Floats) -> None:
    """Residuals that look like noise against the date form a wave against the time of year."""
    year, above = YEAR[train], -misses[train]
    by_date, by_season = figure.subplots(1, 2, sharey=True)
    for axes, where in ((by_date, year), (by_season, 12 * (year % 1))):
        axes.axhline(0, color=PALE, linewidth=1)
        axes.plot(where, above, "o", color=VERMILION)
    by_date.set(xlabel="year", ylabel="reading − cubic (ppm)")
    by_season.set(xlabel="time of year", xlim=(0, 12))
    by_season.set_xticks([0, 3, 6, 9, 12], ["Jan", "Apr", "Jul", "Oct", "Jan"])


def training_rows(readings: int) -> Ints:
    """The chapter's own choice, and more of the same shuffle."""
    return np.random.default_rng(2).permutation(len(CO2))[:readings]


@cache
def _every_size(basis: str, harmonics: int, readings: int) -> tuple[Floats, Floats, Floats]:
    """For each of SIZES: the trend and cycle, the training error and the test error."""
    train = training_rows(readings)
    curves = np.array([_trend_and_cycle(basis, n, harmonics, train) for n in SIZES.tolist()])
    squares = (curves.sum(axis=1) - CO2) ** 2
    seen, unseen = squares[:, train], np.delete(squares, train, axis=1)
    return curves, np.sqrt(seen.mean(axis=1)), np.sqrt(unseen.mean(axis=1))


class Flexible(NamedTuple):
    """The errors run over SIZES."""

    n: int
    train: Ints
    trend: Floats
    cycle: Floats
    training_errors: Floats
    test_errors: Floats


def flexible_fit(basis: str, n: int, harmonics: int, readings: int) -> Flexible:
    curves, seen, unseen = _every_size(basis, harmonics, readings)
    trend, cycle = curves[n - SIZES[0]]
    return Flexible(n, training_rows(readings), trend, cycle, seen, unseen)


@explorer(
    flexible_fit,
    {
        "basis": Choice("trend", tuple(TRENDS), value="polynomial"),
        "n": IntSlider("columns n", int(SIZES[0]), int(SIZES[-1]), value=26),
        "harmonics": IntSlider("harmonics", 0, 4, value=2),
        "readings": ListSlider("readings m", (100, 200, 800), value=100),
    },
    height=3.7,
)
def flexibility(figure: Figure) -> Draw:
    """A fit to a few weeks of the record, beside its training and test errors at every size."""
    parabola = _fitted("polynomial", 3, 0, np.arange(len(CO2)))
    fit, errors = figure.subplots(1, 2, width_ratios=[1.7, 1])
    fit.plot([], [], ".", color=CONTEXT, label="test set")
    fit.plot([], [], "o", color=INK, label="training set")
    fit.plot([], [], color=BLUE, label="trend")
    fit.set(xlim=(1957, 2003), ylim=(-6, 6), xlabel="year", ylabel="CO₂ − cycle − parabola (ppm)")
    errors.plot([], [], "--", color=GREEN, label="training error")
    errors.plot([], [], color=VERMILION, label="test error")
    errors.set(xlim=(3, 41), yscale="log", ylim=(0.25, 12), xlabel="n", ylabel="RMS error (ppm)")
    errors.set_yticks([0.3, 0.5, 1, 2, 5, 10], ["0.3", "0.5", "1", "2", "5", "10"])
    errors.minorticks_off()
    legend_below(figure)

    def draw(state: Flexible) -> str:
        left = CO2 - state.cycle - parabola
        fit.plot(YEAR, left, ".", color=CONTEXT, markersize=2)
        fit.plot(YEAR[state.train], left[state.train], "o", color=INK, markersize=2.5)
        fit.plot(YEAR, state.trend - parabola, color=BLUE)
        errors.axvline(state.n, color=GREY, linewidth=0.8)
        errors.plot(SIZES, state.training_errors, "--", color=GREEN)
        errors.plot(SIZES, state.test_errors, color=VERMILION)
        k = state.n - SIZES[0]
        return (
            f"training error {state.training_errors[k]:.2f}      "
            f"test error {state.test_errors[k]:,.2f}      "
            f"least test error at n = {SIZES[state.test_errors.argmin()]}"
        )

    return draw


@picture(height=3.0)
def recovered(figure: Figure, train: Ints, prediction: Floats) -> None:
    """Twelve years of the chosen fit, which follows the weeks that it never saw."""
    axes = figure.subplots()
    _both_sets(axes, train)
    axes.plot(YEAR, prediction, color=BLUE, linewidth=1.1, label="the chosen fit")
    axes.set(xlim=(1980, 1992), ylim=(333, 362), xlabel="year", ylabel=PPM)
    axes.legend(loc="upper left", markerscale=2)


@picture(height=3.0)
def forecasts(figure: Figure) -> None:
    """Three fits that agree until 1992, where their data end, and then part."""
    axes = figure.subplots()
    axes.axvspan(1992, 2002, color=PALE, alpha=0.4, linewidth=0)
    axes.plot(YEAR, CO2, ".", color=INK, markersize=2, label="readings")
    for degree, colour, dashes in ((2, BLUE, "-"), (5, GREEN, ":"), (10, VERMILION, "--")):
        curve = _fitted("polynomial", degree + 1, 2, YEAR < 1992)
        axes.plot(YEAR, curve, dashes, color=colour, linewidth=1.3, label=f"degree {degree}")
    axes.text(1992.2, 384, "not fitted", va="top")
    axes.set(xlim=(1982, 2002), ylim=(330, 385), xlabel="year", ylabel=PPM)
    axes.set_xticks(range(1982, 2003, 5))
    legend_below(figure)
