"""A fit's summary, as text, as HTML and as a data frame."""

from contextlib import suppress
from html import escape
from typing import Any

import numpy as np

from lsqlearn.core.estimate import Estimate
from lsqlearn.inference import statistics
from lsqlearn.inference.intervals import confidence_intervals
from lsqlearn.inference.profile import poorly_approximated

MOST_ROWS, MOST_LISTED = 40, 5
STRONG_CORRELATION = 0.95
# A χ² in a tail this thin says that the model or the sigmas are wrong.
UNLIKELY = 0.001


def as_frame(fit: Estimate, level: float, method: str) -> Any:
    import pandas as pd  # slow to import, and most fits never need it

    columns = {"estimate": fit.params}
    if fit.stderr is not None:
        t, p = statistics.t_tests(fit)
        columns |= {"stderr": fit.stderr, "t": t, "p": p}
    if fit.stderr is not None or method != "linear":
        columns["lower"], columns["upper"] = confidence_intervals(fit, level, method).T
    index = pd.Index(fit.names, name="parameter")
    return pd.DataFrame(np.array(list(columns.values())).T, index, list(columns), copy=False)


def _facts(fit: Estimate, digits: int) -> list[str]:
    facts = [f"{statistics.rows_used(fit).sum()} rows", f"cost {fit.cost:.{digits}g}"]
    few, likelihood = min(digits, 4), fit.likelihood
    if fit.inliers is not None:
        facts.append(f"{fit.inliers.sum()} inliers")
    if fit.scale is not None:
        facts.append(f"scale {fit.scale:.{few}g}")
    elif fit.uncertainty is not None and 0 < fit.uncertainty.dof < np.inf:
        noise, dof = fit.uncertainty.noise, fit.uncertainty.dof
        facts.append(f"noise {noise:.{few}g} on {dof:g} degrees of freedom")
    with suppress(ValueError):  # a fit that has no such statistic goes without
        if likelihood is not None and likelihood.absolute:
            facts.append(
                f"{'deviance' if likelihood.counts else 'χ²'} {statistics.chi2(fit):.{few}g} on "
                f"{statistics.dof(fit)} degrees of freedom"
            )
            facts.append(f"p {_chance(statistics.p_value(fit))}")
        elif likelihood is not None and fit.converged:
            facts.append(f"R² {statistics.r2(fit):z.{few}f}")
    if fit.derivatives is not None:
        facts.append(f"derivatives: {fit.derivatives}")
    return facts


def _ratio(t: float) -> str:
    return f"{t:z.2f}" if abs(t) < 1000 else f"{t:.1e}"


def _chance(p: float) -> str:
    return "" if np.isnan(p) else "<0.0001" if p < 1e-4 else f"{p:.4f}"


def _listed(items: list[Any]) -> str:
    more = f" and {len(items) - MOST_LISTED} more" if len(items) > MOST_LISTED else ""
    return ", ".join(map(str, items[:MOST_LISTED])) + more


def _remarks(fit: Estimate) -> list[str]:
    remarks = [fit.reason]
    if rows := statistics.dropped(fit):
        remarks.append(f"Dropped {len(rows)} row{'s' * (len(rows) > 1)}: {_listed(rows)}.")
    if baselines := getattr(fit.model, "baselines", None):
        remarks.append(f"Levels are measured from {_listed(baselines)}.")
    for remark in (_on_correlations, _on_chi2, _on_linearity):
        with suppress(ValueError, RuntimeError):  # printing a fit must never fail
            remarks += remark(fit)
    return remarks


def _on_correlations(fit: Estimate) -> list[str]:
    if len(fit.params) > MOST_ROWS:
        return []
    corr = statistics.corr(fit)
    pairs = zip(*np.nonzero(np.triu(np.abs(corr) > STRONG_CORRELATION, 1)), strict=True)
    ranked = sorted(pairs, key=lambda pair: -round(float(abs(corr[pair])), 3))
    listed = [f"{fit.names[j]} with {fit.names[k]} ({corr[j, k]:.3f})" for j, k in ranked]
    return [f"Strongly correlated: {_listed(listed)}."] if listed else []


def _on_chi2(fit: Estimate) -> list[str]:
    if statistics.p_value(fit) > UNLIKELY:
        return []
    return ["The misfit is more than the stated noise explains, so the errors are too small."]


def _on_linearity(fit: Estimate) -> list[str]:
    if len(fit.params) > MOST_ROWS:
        return []
    (lower, upper), ends = statistics.limits_of(fit), confidence_intervals(fit, 0.95)
    crossing = np.flatnonzero((ends[:, 0] < lower) | (ends[:, 1] > upper))
    if len(crossing):
        fault = f"The interval crosses a bound for {_listed([fit.names[j] for j in crossing])}"
    elif names := poorly_approximated(fit):
        fault = f"The linear approximation behind the errors is poor for {_listed(names)}"
    else:
        return []
    method = "bootstrap" if fit.likelihood is None or statistics.is_sandwich(fit) else "profile"
    return [f'{fault}. Use confidence_intervals(method="{method}").']


def _title(fit: Estimate) -> str:
    settings = ", ".join(
        f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in fit.settings.items()
    )
    title = f"{fit.method} ({settings})" if settings else fit.method
    return title if fit.converged else f"{title}: NOT CONVERGED"


def _table(fit: Estimate, digits: int) -> list[list[str]]:
    """The header and the rows. A value gets more digits where its error bar is finer."""
    shown = range(min(len(fit.params), MOST_ROWS))
    if fit.stderr is None:
        header = ["", "estimate"]
        rows = [[fit.names[j], f"{fit.params[j]:.{digits}g}"] for j in shown]
    else:
        header, rows = ["", "estimate", "std. error", "t", "p", "95% from", "to"], []
        limits, (t, p) = confidence_intervals(fit, 0.95), statistics.t_tests(fit)
        held, absolute = statistics.is_held(fit), fit.likelihood and fit.likelihood.absolute
        exact = not absolute and statistics.is_exact(fit)
        for j in shown:
            value, stderr = fit.params[j], fit.stderr[j]
            needed = digits
            if 1e-13 * abs(value) < stderr < abs(value):
                needed = max(digits, int(np.log10(abs(value) / stderr)) + 2)
            estimate, lower, upper = (f"{v:.{needed}g}" for v in (value, *limits[j]))
            # Where the error is only rounding, the digits of t are those of the processor.
            test = ("", "") if np.isnan(t[j]) or exact else (_ratio(t[j]), _chance(p[j]))
            errors = [f"{stderr:.{min(digits, 4)}g}", *test, lower, upper]
            rows.append([fit.names[j], estimate, *(["fixed", *[""] * 4] if held[j] else errors)])
    if len(fit.params) > MOST_ROWS:
        rows.append([f"and {len(fit.params) - MOST_ROWS} more", *[""] * (len(header) - 1)])
    return [header, *rows]


def as_text(fit: Estimate, digits: int) -> str:
    table = _table(fit, digits)
    name_width, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    lines = [
        "  ".join([name.ljust(name_width), *map(str.rjust, cells, widths)]).rstrip()
        for name, *cells in table
    ]
    return "\n".join([_title(fit), ", ".join(_facts(fit, digits)), "", *lines, "", *_remarks(fit)])


def as_html(fit: Estimate) -> str:
    def row(tag: str, name: str, *cells: str) -> str:
        values = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells)
        return f"<tr><th>{escape(name)}</th>{values}</tr>"

    header, *rows = _table(fit, 6)
    # The classes keep MathJax away from the dollar signs in a column's name.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><b>{escape(_title(fit))}</b><br>{escape(', '.join(_facts(fit, 6)))}</p>"
        f"<table><thead>{row('th', *header)}</thead>"
        f"<tbody>{''.join(row('td', *cells) for cells in rows)}</tbody></table>"
        f"<p>{'<br>'.join(map(escape, _remarks(fit)))}</p></div>"
    )
