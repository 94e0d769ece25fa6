"""``fit.plot()``: the data and the fit, over the residuals."""

from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lsqlearn.core.estimate import Estimate
from lsqlearn.core.inputs.categories import coded
from lsqlearn.core.types import Flags, Floats
from lsqlearn.inference.statistics import kept, root_weights

# From the palette of Okabe and Ito, which the colour-blind can tell apart.
BLUE, VERMILION, INK = "#0072B2", "#D55E00", "#333333"
SET_COLOURS = (BLUE, "#E69F00", "#009E73", "#CC79A7", "#56B4E9", INK)
MOST_IN_LEGEND = 12
# Past this many rows, error bars merge into a smear.
MOST_BARS = 1000


class DataSet(NamedTuple):
    """``label`` is None if the fit has only one."""

    label: str | None
    rows: Flags
    model: Any
    colour: Any


def plot_fit(fit: Estimate, level: float, ax: Axes | None, colour: Any, name: str | None) -> Figure:
    if ax is not None and not isinstance(ax, Axes):
        raise ValueError(f"ax must be one Matplotlib Axes, but it is a {type(ax).__name__}.")
    above, below = _panels(fit, ax)
    abscissa = None if fit.model is None else fit.model.abscissa()
    if fit.y is None:
        x, label = np.arange(len(fit.residuals), dtype=float), "row"
    else:
        x, label = abscissa or (fit.y + fit.residuals, "fitted value")
    sets, (x_bars, y_bars, residual_bars) = _data_sets(fit), _error_bars(fit)
    if not abscissa:
        x_bars, y_bars = None, residual_bars
    elif ax is None and above and fit.derivatives and _spans_decades(x[kept(fit)]):
        above.set_xscale("log")
    if fit.data_sets is None and (colour is not None or name is not None):
        sets = [sets[0]._replace(label=name or "data", colour=BLUE if colour is None else colour)]
    if above is not None and fit.y is not None:
        for each in sets:
            _points(above, fit, each, x, fit.y, x_bars, y_bars)
            if abscissa and each.rows.any():
                _curve(above, fit, each, x[each.rows], level)
        if not abscissa and len(shown := x[np.isfinite(x + fit.y)]):
            ends = [shown.min(), shown.max()]
            above.plot(ends, ends, color=BLUE, label="perfect fit")
        unit = f" ({fit.y_unit})" if fit.y_unit is not None and str(fit.y_unit) else ""
        above.set_ylabel((fit.y_name or "y") + unit, parse_math=False)
        _legend(above, len(sets))
    if below is not None:
        below.axhline(0, color=BLUE if len(sets) == 1 else INK, linewidth=1)
        for each in sets:
            _points(below, fit, each, x, fit.residuals, None, residual_bars)
        below.set_ylabel("residual" if fit.y is None else "fit − y")
    last: Any = below or above
    last.set_xlabel(label, parse_math=False)
    figure = last.figure.figure
    if ax is None or not fit.converged:
        (above or last).set_title(fit.method if fit.converged else f"{fit.method}: not converged")
    if ax is None and "inline" in plt.get_backend():
        plt.close(figure)  # or a notebook would show it twice: as the result, and as left open
    return figure


def _panels(fit: Estimate, ax: Axes | None) -> tuple[Axes | None, Axes | None]:
    """Those for the data and for the residuals."""
    if fit.y is None:
        return None, ax or plt.subplots(figsize=(6.4, 3), layout="constrained")[1]
    if ax is not None:
        return ax, None
    _, (above, below) = plt.subplots(
        2, sharex=True, figsize=(6.4, 4.6), height_ratios=[2.4, 1], layout="constrained"
    )
    return above, below


def _spans_decades(x: Floats) -> bool:
    """Whether x is spaced as doses and frequencies are, and would crowd one end of a plain axis."""
    x = np.unique(x)
    if len(x) < 5 or x[0] <= 0 or 20 * np.median(x) > x[-1]:
        return False
    gaps = np.diff(np.log(x))
    return bool(gaps.max() < gaps.sum() / 3)


def _data_sets(fit: Estimate) -> list[DataSet]:
    used, model = np.zeros(len(fit.residuals), bool), fit.model
    used[kept(fit)] = True
    if fit.data_sets is None:
        return [DataSet(None, used, model, BLUE)]
    codes, distinct = coded(fit.data_sets)
    shown = list(dict.fromkeys(codes[used].tolist()))
    few = len(shown) <= len(SET_COLOURS)
    colours: Any = SET_COLOURS if few else plt.get_cmap("viridis")(np.linspace(0, 0.9, len(shown)))
    of_set = getattr(model, "of_set", lambda label: model)
    return [
        DataSet(str(distinct[k]), used & (codes == k), of_set(distinct[k]), colour)
        for k, colour in zip(shown, colours, strict=False)
    ]


def _error_bars(fit: Estimate) -> tuple[Floats | None, Floats | None, Floats | None]:
    """A standard deviation of each x, y and residual. Relative sigmas are scaled to the fit."""
    likelihood, m = fit.likelihood, len(fit.residuals)
    noise = fit.scale if fit.uncertainty is None else fit.uncertainty.noise
    noise = 1.0 if likelihood is not None and likelihood.absolute else noise
    if fit.weights is None or m > MOST_BARS or noise is None or not np.isfinite(noise):
        return None, None, None
    with np.errstate(all="ignore"):
        bars = noise / root_weights(fit)
    if likelihood is None or (x_bars := likelihood.sigma_x) is None:
        return None, bars, bars
    y_bars = None if likelihood.sigma_y is None else noise * likelihood.sigma_y
    return noise * x_bars if x_bars.shape == (m,) else None, y_bars, bars


def _points(axes: Axes, fit: Estimate, each: DataSet, x: Floats, y: Floats, *bars: Any) -> None:
    """``bars`` are the errors of x and of y, or None."""
    size, colour = 4 if len(y) < 500 else 1.5, INK if each.label is None else each.colour
    rejected = each.rows & (False if fit.inliers is None else ~fit.inliers)
    good = each.rows & ~rejected
    label = each.label or ("inliers" if rejected.any() else "data")
    axes.plot(x[good], y[good], "o", color=colour, markersize=size, label=label)
    if rejected.any():
        style: Any = {"color": VERMILION, "markersize": size + 1, "label": "outliers"}
        axes.plot(x[rejected], y[rejected], "x", **style)
    if any(sizes is not None for sizes in bars):
        xerr, yerr = (None if sizes is None else sizes[good] for sizes in bars)
        axes.errorbar(x[good], y[good], yerr, xerr, "none", ecolor=colour, elinewidth=0.8, zorder=1)


def _curve(axes: Axes, fit: Estimate, each: DataSet, x: Floats, level: float) -> None:
    # With the data's own x among the points, no peak that they show falls between two.
    space: Any = np.geomspace if axes.get_xscale() == "log" and x.min() > 0 else np.linspace
    ends = x.min(), x.max()
    x = np.union1d(space(*ends, 400), x) if len(x) <= 20_000 else space(*ends, 20_000)
    curve, alone = each.model.predict(x, fit.params), each.label is None
    axes.plot(x, curve, color=each.colour, label="fit" if alone else None, zorder=3)
    if fit.uncertainty is not None:
        stderr = fit.uncertainty.stderr_of(each.model.gradient(x, fit.params))
        reach = fit.uncertainty.quantile(level) * stderr
        if np.isfinite(reach).any():
            label = f"{100 * level:g}% confidence band" if alone else None
            style: Any = {"color": each.colour, "alpha": 0.2, "linewidth": 0, "label": label}
            axes.fill_between(x, curve - reach, curve + reach, **style)


def _legend(axes: Axes, sets: int) -> None:
    if sets <= MOST_IN_LEGEND:
        handles, labels = axes.get_legend_handles_labels()
        once = dict(zip(labels, handles, strict=True))
        for text in axes.legend(once.values(), once, framealpha=0.7).get_texts():
            text.set_parse_math(False)
