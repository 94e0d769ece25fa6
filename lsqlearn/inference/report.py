"""A fit's summary, as text, as HTML and as a data frame."""

import math
from contextlib import suppress
from functools import cache
from html import escape
from typing import Any

import numpy as np
import scipy

from lsqlearn.core.estimate import Estimate
from lsqlearn.core.inputs.bounds import listed
from lsqlearn.core.types import Floats
from lsqlearn.inference import statistics
from lsqlearn.inference.intervals import confidence_intervals
from lsqlearn.inference.profile import poorly_approximated

COLUMNS = ("estimate", "stderr", "t", "p", "lower", "upper")
HEADER = ("", "estimate", "std. error", "t", "p", "95% from", "to")
FIXED = ("fixed", "", "", "", "")
MOST_ROWS, FEW = 40, 5
STRONG_CORRELATION = 0.95
# A χ² in a tail this thin says that the model or the sigmas are wrong.
UNLIKELY = 0.001
MISFIT = "The misfit is more than the stated noise explains, so the errors are too small."


def _numbers(fit: Estimate, level: float = 0.95, method: str = "linear") -> Floats:
    """A row of COLUMNS for each parameter. t and p test its being zero, and are NaN if it is fixed.

    With neither standard errors nor another method, there is only the first column.
    """
    uncertainty, stderr = fit.uncertainty, fit.stderr
    if method == "linear" and stderr is None:
        return fit.params[:, None].copy()
    table = np.empty((len(fit.params), len(COLUMNS)))
    table[:, 4:] = confidence_intervals(fit, level, method)
    if uncertainty is None or stderr is None:
        table[:, 0], table[:, 1:4] = fit.params, np.nan
        return table
    with np.errstate(all="ignore"):
        t = fit.params / stderr
    if uncertainty.noise == math.inf or np.count_nonzero(stderr) < len(t):
        t[uncertainty.held] = np.nan
    freedom = uncertainty.dof if uncertainty.param_dof is None else uncertainty.param_dof
    table.T[:4] = fit.params, stderr, t, 2 * scipy.special.stdtr(freedom, -np.abs(t))
    return table


def as_frame(fit: Estimate, level: float, method: str) -> Any:
    import pandas as pd  # slow to import, and most fits never need it

    table, index = _numbers(fit, level, method), pd.Index(fit.names, name="parameter")
    return pd.DataFrame(table, index, _heading(table.shape[1]).view(), copy=False)


@cache
def _heading(columns: int) -> Any:
    import pandas as pd

    return pd.Index(COLUMNS[:columns])


def as_text(fit: Estimate, digits: int) -> str:
    title, facts, table, remarks = _report(fit, digits)
    first, *widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    layout = f"%-{first}s" + "".join([f"  %{width}s" for width in widths])
    return "\n".join([title, facts, "", *[(layout % row).rstrip() for row in table], "", *remarks])


def as_html(fit: Estimate) -> str:
    def row(tag: str, name: str, *cells: str) -> str:
        values = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells)
        return f"<tr><th>{escape(name)}</th>{values}</tr>"

    title, facts, (header, *rows), remarks = _report(fit, 6)
    # The classes keep MathJax away from the dollar signs in a column's name.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><b>{escape(title)}</b><br>{escape(facts)}</p>"
        f"<table><thead>{row('th', *header)}</thead>"
        f"<tbody>{''.join(row('td', *cells) for cells in rows)}</tbody></table>"
        f"<p>{'<br>'.join(map(escape, remarks))}</p></div>"
    )


def _report(fit: Estimate, digits: int) -> tuple[str, str, list[tuple[str, ...]], list[str]]:
    """The title, the facts under it, the table with its header, and the remarks."""
    rows, chance = _numbers(fit)[:MOST_ROWS].tolist(), math.nan
    if fit.likelihood is not None and fit.likelihood.absolute:
        with suppress(ValueError):  # a fit that has no such statistic goes without
            chance = statistics.p_value(fit)
    facts, table = _facts(fit, digits, chance), _table(fit, digits, rows)
    return _title(fit), ", ".join(facts), table, _remarks(fit, rows, chance)


def _title(fit: Estimate) -> str:
    settings = [
        f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in fit.settings.items()
    ]
    title = f"{fit.method} ({', '.join(settings)})" if settings else fit.method
    return title if fit.converged else f"{title}: NOT CONVERGED"


def _facts(fit: Estimate, digits: int, chance: float) -> list[str]:
    facts = [f"{statistics.row_count(fit)} rows", f"cost {fit.cost:.{digits}g}"]
    few, likelihood, uncertainty = min(digits, 4), fit.likelihood, fit.uncertainty
    if fit.inliers is not None:
        facts.append(f"{np.count_nonzero(fit.inliers)} inliers")
    if fit.scale is not None:
        facts.append(f"scale {fit.scale:.{few}g}")
    elif uncertainty is not None and 0 < uncertainty.dof < math.inf:
        facts.append(f"noise {uncertainty.noise:.{few}g} on {uncertainty.dof:g} degrees of freedom")
    with suppress(ValueError):
        if likelihood is not None and likelihood.absolute:
            facts.append(
                f"{'deviance' if likelihood.counts else 'χ²'} {statistics.chi2(fit):.{few}g} on "
                f"{statistics.dof(fit)} degrees of freedom"
            )
        elif likelihood is not None and fit.converged:
            facts.append(f"R² {statistics.r2(fit):z.{few}f}")
    if not math.isnan(chance):
        facts.append(f"p {_chance(chance)}")
    if fit.derivatives is not None:
        facts.append(f"derivatives: {fit.derivatives}")
    return facts


def _table(fit: Estimate, digits: int, rows: list[list[float]]) -> list[tuple[str, ...]]:
    """A value gets more digits where its error bar is finer."""
    table: list[tuple[str, ...]] = [HEADER[: 1 + len(rows[0])]]
    # Where the error is only rounding, the digits of t are those of the processor.
    exact = not (fit.likelihood and fit.likelihood.absolute) and statistics.is_exact(fit)
    usual, brief, fine = f".{digits}g", f".{min(digits, 4)}g", 10.0 ** (1 - digits)
    for j, (name, row) in enumerate(zip(fit.names, rows, strict=False)):
        if len(row) == 1:
            table.append((name, f"{row[0]:{usual}}"))
            continue
        (value, stderr, t, p, lower, upper), style = row, usual
        if 1e-13 * abs(value) < stderr < fine * abs(value):
            style = f".{max(digits, int(math.log10(abs(value) / stderr)) + 2)}g"
        is_tested = not (exact or math.isnan(t))
        test = (f"{t:z.2f}" if abs(t) < 1000 else f"{t:.1e}", _chance(p)) if is_tested else ("", "")
        cells = f"{stderr:{brief}}", *test, f"{lower:{style}}", f"{upper:{style}}"
        is_fixed = not is_tested and fit.uncertainty and fit.uncertainty.held[j]
        table.append((name, f"{value:{style}}", *(FIXED if is_fixed else cells)))
    if (more := len(fit.params) - len(rows)) > 0:
        table.append((f"and {more} more", *[""] * len(rows[0])))
    return table


def _chance(p: float) -> str:
    return "" if math.isnan(p) else "<0.0001" if p < 1e-4 else f"{p:.4f}"


def _remarks(fit: Estimate, rows: list[list[float]], chance: float) -> list[str]:
    remarks, is_shown = [fit.reason], fit.stderr is not None and len(fit.params) <= MOST_ROWS
    if gone := statistics.dropped(fit):
        remarks.append(f"Dropped {len(gone)} row{'s' * (len(gone) > 1)}: {listed(gone, FEW)}.")
    if baselines := getattr(fit.model, "baselines", None):
        remarks.append(f"Levels are measured from {listed(baselines, FEW)}.")
    if is_shown and (pairs := _correlated(fit)):
        remarks.append(f"Strongly correlated: {listed(pairs, FEW)}.")
    if chance <= UNLIKELY:
        remarks.append(MISFIT)
    if is_shown and (fault := _fault_of_intervals(fit, rows)):
        method = "bootstrap" if fit.likelihood is None or statistics.is_sandwich(fit) else "profile"
        remarks.append(f'{fault}. Use confidence_intervals(method="{method}").')
    return remarks


def _correlated(fit: Estimate) -> list[str]:
    corr, names = statistics.corr(fit).tolist(), fit.names
    strong = [
        (-round(abs(row[k]), 3), j, k)
        for j, row in enumerate(corr)
        for k in range(j + 1, len(row))
        if abs(row[k]) > STRONG_CORRELATION
    ]
    return [f"{names[j]} with {names[k]} ({corr[j][k]:.3f})" for _, j, k in sorted(strong)]


def _fault_of_intervals(fit: Estimate, rows: list[list[float]]) -> str:
    each = zip(fit.names, rows, *statistics.limits_of(fit).tolist(), strict=True)
    if crossing := [name for name, row, lower, upper in each if row[4] < lower or row[5] > upper]:
        return f"The interval crosses a bound for {listed(crossing, FEW)}"
    with suppress(ValueError, RuntimeError):  # printing a fit must never fail
        if names := poorly_approximated(fit):
            return f"The linear approximation behind the errors is poor for {listed(names, FEW)}"
    return ""
