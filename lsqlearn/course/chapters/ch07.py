"""Figures and explorers for chapter 07, Ridge."""

from functools import cache
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lsqlearn import datasets
from lsqlearn.core.types import Floats, Ints
from lsqlearn.course.explorers import Choice, Draw, ListSlider, LogSlider, explorer, picture
from lsqlearn.course.style import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    INK,
    PALE,
    VERMILION,
    band,
    legend_below,
)
from lsqlearn.linear.ols import ols
from lsqlearn.linear.paths.cross_validation import CrossValidation
from lsqlearn.linear.ridge.ridge import ridge, ridge_path

GNP, YEAR = 1, 5  # columns of Longley's X
DASHES = ("-", "-", "--", "--", "-.", ":")
LAMS = np.logspace(-4, 3, 141)
HISTORIES, DRAWN = 5000, 400


def standardised(X: Floats) -> Floats:
    return (X - X.mean(axis=0)) / X.std(axis=0)


@cache
def _longley() -> tuple[Floats, Floats]:
    table = datasets.longley()
    return standardised(table.X), table.y


def _six_lines(axes: Axes, x: Floats, columns: Floats) -> None:
    styles = zip(datasets.longley().inputs, columns.T, COLOURS, DASHES, strict=True)
    for name, column, colour, dashes in styles:
        axes.plot(x, column, dashes, color=colour, linewidth=1.5, label=name)


@picture(height=3.3)
def unsteady_slopes(figure: Figure) -> None:
    """Four of Longley's six inputs rise together, and their slopes swing if a year is left out."""
    table, (X, y) = datasets.longley(), _longley()
    series, slopes = figure.subplots(1, 2)
    _six_lines(series, table.year, X)
    series.set(title="The inputs", ylabel="standard deviations from the mean")
    series.set_xticks(range(1947, 1963, 5))
    legend_below(figure, 6)
    rows = np.arange(6)
    slopes.axvline(0, color=PALE, linewidth=1)
    refits = [ols(X[kept], y[kept]).params[:-1] for kept in ~np.eye(len(y), dtype=bool)]
    dots = slopes.plot(np.transpose(refits), rows, "o", color=VERMILION, alpha=0.4)
    marks = slopes.plot(ols(X, y).params[:-1], rows, "|", color=INK, markersize=14)
    # Without a frame, the legend's marks would pass for slopes.
    slopes.legend([marks[0], dots[0]], ["all 16 years", "one left out"], frameon=True)
    slopes.set(title="Their least-squares slopes", xlabel="thousand jobs per standard deviation")
    slopes.set_yticks(rows, table.inputs)
    slopes.invert_yaxis()


@picture(height=3.0)
def swings(figure: Figure, seen: Ints, curves: dict[float, Floats]) -> None:
    """A polynomial swings wildly at its ends. A small penalty calms it; a large one flattens it."""
    record = datasets.co2()
    panels = figure.subplots(1, len(curves), sharey=True)
    for axes, (lam, curve) in zip(panels, curves.items(), strict=True):
        axes.plot(record.year, record.co2, color=PALE, linewidth=1, label="all the weeks")
        axes.plot(record.year[seen], record.co2[seen], ".", color=INK, label="the weeks fitted")
        axes.plot(record.year, curve, color=BLUE, linewidth=1.5, label="the fit")
        axes.set(title=f"λ = {lam}", xlabel="year", ylim=(290, 395))
    panels[0].set(ylabel="carbon dioxide (ppm)")
    legend_below(figure)


class Filtered(NamedTuple):
    lam: float
    factors: Floats
    slopes: Floats
    rms: float


def filter_fit(lam: float) -> Filtered:
    X, y = _longley()
    s, fit = np.linalg.svd(X, compute_uv=False), ridge(X, y, lam)
    return Filtered(lam, s**2 / (s**2 + lam), fit.params[:-1], np.mean(fit.residuals**2) ** 0.5)


@explorer(filter_fit, {"lam": LogSlider("penalty λ", 1e-4, 1e3, value=1e-3)}, height=3.6)
def filters(figure: Figure) -> Draw:
    """The share that ridge keeps of each singular direction, beside the slopes at every penalty."""
    X, y = _longley()
    shares, trace = figure.subplots(1, 2, width_ratios=[1, 1.25])
    squares = np.linalg.svd(X, compute_uv=False) ** 2
    shares.bar(range(6), 1, color=PALE, alpha=0.5)
    shares.set_xticks(range(6), [f"{j}\n{square:.2g}" for j, square in enumerate(squares, 1)])
    shares.set(xlim=(-0.6, 5.6), ylim=(0, 1.1))
    shares.set(xlabel="direction j, and its s²", ylabel="filter factor")
    trace.axhline(0, color=GREY, linewidth=0.6)
    _six_lines(trace, LAMS, ridge_path(X, y, LAMS).slopes)
    trace.set(xscale="log", xlim=(7e-5, 1.4e3), ylim=(-4000, 9000), xlabel="λ", ylabel="slope")
    legend_below(figure, 6)

    def draw(state: Filtered) -> str:
        shares.bar(range(6), state.factors, color=BLUE)
        for j, factor in enumerate(state.factors):
            shares.text(j, factor + 0.02, f"{factor:.2f}", ha="center")
        trace.axvline(state.lam, color=INK, linewidth=0.8)
        trace.scatter(np.full(6, state.lam), state.slopes, 22, COLOURS, zorder=3)
        return (
            f"‖θ‖ = {np.linalg.norm(state.slopes):,.0f}      RMS residual {state.rms:,.0f}      "
            f"sum of the filter factors {state.factors.sum():.2f}"
        )

    return draw


class Histories(NamedTuple):
    """Errors are root-mean-square distances from the truth. The curves run over LAMS."""

    lam: float
    truth: Floats
    plain: Floats
    shrunk: Floats
    bias: Floats
    scatter: Floats
    plain_error: float
    shrunk_error: float


def rerun_history(lam: float, sigma: float, truth: str) -> Histories:
    X, y = _longley()
    theta = np.full(6, 500.0) if truth == "all 500" else ols(X, y).params[:-1]
    Y = X @ theta + sigma * np.random.default_rng(0).standard_normal((HISTORIES, len(y)))
    # Ridge is linear in y, so the fits to the 16 unit vectors give the fit to every history.
    shrunk = Y @ np.array([ridge(X, unit, lam).params[:-1] for unit in np.eye(len(y))])
    plain = Y @ np.linalg.pinv(X).T
    _, s, Vt = np.linalg.svd(X, full_matrices=False)
    factors = s**2 / (s**2 + LAMS[:, None])
    bias = np.linalg.norm((1 - factors) * (Vt @ theta), axis=1)
    scatter = sigma * np.linalg.norm(factors / s, axis=1)
    errors = (float(np.linalg.norm(fits - theta)) / HISTORIES**0.5 for fits in (plain, shrunk))
    return Histories(lam, theta, plain, shrunk, bias, scatter, *errors)


@explorer(
    rerun_history,
    {
        "lam": LogSlider("penalty λ", 1e-4, 1e3, value=0.01),
        "sigma": ListSlider("noise σ", (30, 100, 300, 1000), value=300),
        "truth": Choice("true slopes", ("Longley's fit", "all 500"), value="Longley's fit"),
    },
    height=3.8,
)
def bias_and_variance(figure: Figure) -> Draw:
    """Fits to simulated histories, beside their bias and scatter at every penalty."""
    cloud, curves = figure.subplots(1, 2)
    cloud.set(xlim=(-15000, 12000), ylim=(-8000, 16000))
    cloud.set(xlabel="slope of gnp", ylabel="slope of year")
    cloud.set_xticks([-10000, 0, 10000])
    cloud.axhline(0, color=PALE, linewidth=0.8)
    cloud.axvline(0, color=PALE, linewidth=0.8)
    cloud.plot([], [], "o", color=GREY, label="least squares")
    cloud.plot([], [], "o", color=BLUE, label="ridge")
    cloud.plot([], [], "+", color=INK, markersize=9, label="truth")
    curves.set(xscale="log", yscale="log", xlim=(7e-5, 1.4e3), ylim=(20, 2e4))
    curves.set(xlabel="λ", ylabel="distance from the true slopes")
    curves.plot([], [], "--", color=VERMILION, label="bias")
    curves.plot([], [], ":", color=GREEN, label="√variance")
    curves.plot([], [], color=INK, label="RMS error")
    legend_below(figure, 6)

    def draw(state: Histories) -> str:
        for fits, colour in ((state.plain, GREY), (state.shrunk, BLUE)):
            cloud.plot(*fits[:DRAWN, [GNP, YEAR]].T, "o", color=colour, markersize=2, alpha=0.5)
        cloud.plot(*state.truth[[GNP, YEAR]], "+", color=INK, markersize=13, markeredgewidth=1.6)
        curves.plot(LAMS, np.hypot(state.bias, state.scatter), color=INK)
        curves.plot(LAMS, state.bias, "--", color=VERMILION)
        curves.plot(LAMS, state.scatter, ":", color=GREEN)
        curves.axhline(state.plain_error, color=GREY, linewidth=0.8)
        curves.plot(state.lam, state.shrunk_error, "o", color=BLUE, markersize=7)
        return (
            f"RMS error in {HISTORIES:,} histories:   least squares {state.plain_error:,.0f}      "
            f"ridge {state.shrunk_error:,.0f}"
        )

    return draw


def draw_validation(axes: Axes, chosen: CrossValidation, label: str = "") -> dict[str, float]:
    """The RMS error within its standard error, and a line at each choice of λ, which it returns."""
    lams, errors = chosen.lams, chosen.errors
    band(axes, lams, np.sqrt(errors - chosen.stderr), np.sqrt(errors + chosen.stderr))
    axes.plot(lams, np.sqrt(errors), color=BLUE, label=label)
    choices = {"least error": chosen.lam_min, "one standard\nerror": chosen.lam_one_se}
    for lam in choices.values():
        axes.axvline(lam, color=INK, linewidth=0.8, zorder=2.1)
    return choices


@picture(height=3.2, width=6.0)
def left_out_errors(figure: Figure, chosen: CrossValidation) -> None:
    """The residuals only grow with the penalty, but the error on a year left out has a minimum."""
    (X, y), axes = _longley(), figure.subplots()
    for name, lam in draw_validation(axes, chosen, "leave-one-out error").items():
        axes.text(1.15 * lam, 780, name, va="top")
    seen = np.mean((ridge_path(X, y, chosen.lams).slopes @ X.T + y.mean() - y) ** 2, axis=1)
    axes.plot(chosen.lams, np.sqrt(seen), "--", color=GREY, label="training error")
    axes.set(xscale="log", xlim=(1e-5, 10), ylim=(0, 800))
    axes.set(xlabel="λ", ylabel="RMS error (thousand jobs)")
    legend_below(figure)
