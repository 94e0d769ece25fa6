"""Pictures of any table and its fit. Headings are the reader's text, and never set as maths."""

from collections.abc import Callable, Iterator, Mapping
from inspect import signature
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from pandas import DataFrame, Series
from scipy.special import ndtri

from lsqlearn.core.fit import Fit
from lsqlearn.core.types import Flags, Floats
from lsqlearn.course.explorers import picture
from lsqlearn.course.style import COLOURS, GREY, INK, VERMILION, legend_below

MOST_PANELS = 6


def _plain(heading: Any) -> str:
    return str(heading).replace("$", r"\$")


def _measured(x: DataFrame) -> list[str]:
    """The inputs that are not the 0/1 columns of a category."""
    return [name for name in x if "=" not in name or not x[name].isin([0, 1]).all()]


def _mixes(x: DataFrame) -> DataFrame:
    """Each mix of categories that occurs, as a row of 0s and 1s."""
    dummies = x.drop(columns=_measured(x))
    return dummies.drop_duplicates() if dummies.shape[1] else dummies[:0]


def _groups(x: DataFrame) -> Iterator[tuple[Flags, str, dict[str, Any]]]:
    """The rows, the name and the look of each mix of categories. Too many count as one."""
    mixes = _mixes(x)
    if not 1 < len(mixes) <= len(COLOURS):
        yield np.ones(len(x), bool), "data", {"color": COLOURS[0], "marker": "o"}
        return
    for (_, mix), colour, marker in zip(mixes.iterrows(), COLOURS, cycle("os^"), strict=False):
        name = ", ".join(mix.index[mix == 1]) or "baseline"
        look = {"color": colour, "marker": marker}
        yield (x[mix.index] == mix).all(axis=1).to_numpy(), _plain(name), look


def first_guess(model: Callable[..., Any] | None, x: DataFrame, start: Any) -> Any:
    """What the model predicts at a start, or None if that leaves a parameter to be searched for."""
    if model is None or start is None:
        return None
    listed, named = ((), start) if isinstance(start, Mapping) else (start, {})
    try:
        signature(model).bind(x, *listed, **named)
    except TypeError:  # a misspelt name is for the fit to report
        return None
    return model(x, *listed, **named)


@picture(height=3.0)
def first_look(figure: Figure, x: DataFrame, y: Series, guess: ArrayLike | None = None) -> None:
    """The response against each input, with the predictions of a first guess if there is one."""
    names = (_measured(x) or list(x))[:MOST_PANELS]
    panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
    for axes, name in zip(panels, names, strict=True):
        for rows, label, look in _groups(x):
            axes.plot(x[name][rows], y[rows], linestyle="", label=label, **look)
        if guess is not None:
            axes.plot(x[name], guess, "_", color=INK, markersize=12, label="the start predicts")
        axes.set_xlabel(_plain(name))
    panels[0].set_ylabel(_plain(y.name))
    legend_below(figure, columns=4)


def normal_scores(m: int) -> Floats:
    """The points that have the shares ½/m, 1½/m, ... of a standard normal distribution below."""
    return ndtri((np.arange(m) + 0.5) / m)


@picture(height=4.4)
def residual_plots(figure: Figure, fitted: Floats, t: Floats, rows: ArrayLike) -> None:
    """Standardised residuals: against the fit, in size, in the file's order, and a Q-Q plot."""
    panels = [
        ("Curvature?", "fitted value", fitted, "t", t),
        ("Heteroscedasticity?", "fitted value", fitted, "|t|", np.abs(t)),
        ("Autocorrelation?", "row", rows, "t", t),
        ("Heavy tails?", "normal score", normal_scores(len(t)), "t, in order", np.sort(t)),
    ]
    for axes, (title, across, u, up, v) in zip(figure.subplots(2, 2).flat, panels, strict=True):
        axes.plot(u, v, "o", color=INK, markersize=3.5 if len(t) < 300 else 1.5)
        axes.set(title=title, xlabel=across, ylabel=up)
    for axes in figure.axes[:3]:
        axes.axhline(0, color=GREY, linewidth=1)
    figure.axes[3].axline((0, 0), slope=1, color=GREY, linewidth=1)


@picture(height=3.0, width=5.4)
def influence(figure: Figure, leverage: Floats, t: Floats, rows: ArrayLike) -> None:
    """Each row's residual against its leverage, with curves of equal Cook's distance."""
    axes, n = figure.subplots(), leverage.sum()
    right, top = min(1.3 * leverage.max(), 1), 1.25 * np.abs(t).max()
    axes.set(xlim=(0, right), ylim=(-top, top), xlabel="leverage", ylabel="t")
    P = np.linspace(right / 200, right, 200)
    for distance, dashes in (0.25, ":"), (1, "--"):
        curve = np.sqrt(distance * n * (1 - P) / P)
        axes.plot(P, curve, dashes, color=GREY, linewidth=1, label=f"D = {distance}")
        axes.plot(P, -curve, dashes, color=GREY, linewidth=1)
    axes.plot(leverage, t, "o", color=INK)
    worst = np.argmax(t**2 * leverage / (1 - leverage))
    name = f"row {np.asarray(rows)[worst]}, the most influential"
    axes.plot(leverage[worst], t[worst], "D", color=VERMILION, markersize=6, label=name)
    legend_below(figure)


@picture(height=3.6)
def result(figure: Figure, x: DataFrame, y: Series, fit: Fit) -> None:
    """The data and the fit, with its 95% bands."""
    axes, names = figure.subplots(), _measured(x)
    if len(names) == 1 and len(_mixes(x)) <= len(COLOURS):
        (name,) = names
        for rows, label, look in _groups(x):
            axes.plot(x[name][rows], y[rows], linestyle="", label=label, **look)
            grid = x[rows].iloc[[0] * 200].reset_index(drop=True)
            grid[name] = np.linspace(x[name][rows].min(), x[name][rows].max(), 200)
            _curve(axes, grid[name], grid, fit, look["color"])
        axes.set_xlabel(_plain(name))
    else:
        fitted = fit.predict()
        axes.vlines(fitted, *fit.confidence_band(), COLOURS[0], alpha=0.3)
        axes.plot(fitted, y, "o", color=INK, markersize=3, label="data")
        axes.plot(*2 * [[fitted.min(), fitted.max()]], color=COLOURS[0])
        axes.set_xlabel("fitted value")
    axes.fill_between([], [], color=GREY, alpha=0.3, linewidth=0, label="95% confidence")
    if any(line.get_linestyle() == ":" for line in axes.lines):
        axes.plot([], [], ":", color=GREY, linewidth=1, label="95% prediction")
    axes.set_ylabel(_plain(y.name))
    legend_below(figure, columns=4)


def _curve(axes: Axes, along: Series, grid: DataFrame, fit: Fit, colour: str) -> None:
    # A model that computes with the whole of a one-column table returns columns, hence ravel.
    low, high = map(np.ravel, fit.confidence_band(grid))
    axes.plot(along, fit.predict(grid), color=colour, linewidth=1.4)
    axes.fill_between(along, low, high, color=colour, alpha=0.2, linewidth=0)
    if fit.weights is None:  # or the noise of a new measurement is not known
        for edge in fit.prediction_band(grid):
            axes.plot(along, edge, ":", color=colour, linewidth=1)
