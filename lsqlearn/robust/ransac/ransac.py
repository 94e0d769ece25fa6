"""Random sample consensus: search for the model that most rows agree with, then refit it on them.

The search is in trials.py, and its four scores in scores.py. This file decides when to stop. If
a share w of the rows are inliers, a sample of n is clean with probability about wⁿ, so

    trials = log(1 − confidence) / log(1 − wⁿ).

w is unknown, and is estimated from the best model so far. That model is refitted first, because an
exact fit to n noisy rows misses many inliers, and the power n magnifies the error.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lsqlearn.core.fit import Fit
from lsqlearn.core.inputs.checks import choice, count, number
from lsqlearn.core.linear_data import LinearData, linear_data
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import Flags, Floats
from lsqlearn.linalg.scaling import Response
from lsqlearn.linear.direct.solve import require_enough_rows, require_full_rank, solve
from lsqlearn.robust.chance import beyond_chance, checked_against_chance, no_consensus
from lsqlearn.robust.medians import median_design, median_response, weighted_columns
from lsqlearn.robust.ransac.scores import SCORES
from lsqlearn.robust.ransac.trials import Columns, Sampler
from lsqlearn.robust.rows import Rows
from lsqlearn.robust.sampling import trials_needed

# The formula asks for one clean sample, but a clean sample can still be a poor one.
FEWEST_TRIALS = 100
MOST_REFITS = 30
# Beyond this, a single trial takes seconds, and almost no sample is clean.
MOST_PARAMETERS = 1000
# Whole-number data put rows at exactly ε, where rounding would otherwise decide.
SLACK = 1 + 1e-9


class _Refit(NamedTuple):
    """Rows, and the residuals and cost of the least-squares fit to them."""

    rows: Flags
    r: Floats
    cost: float


def ransac(
    X: Any,
    y: ArrayLike,
    epsilon: float,
    *,
    score: str = "ransac",
    trials: int | None = None,
    intercept: bool = True,
    seed: int = 0,
    confidence: float = 0.999,
    max_trials: int = 100_000,
    refit: bool = True,
    strict: bool | None = None,
) -> Fit:
    """Fit y ≈ Xθ to the rows that one model can pass within ``epsilon`` of, by random sampling.

    score
        How trial models are ranked: "ransac", "msac", "mlesac" or "lmeds".
    trials
        Make exactly this many. By default the search goes on until a sample of inliers has been
        drawn with the given ``confidence``, and has not converged if ``max_trials`` comes first.
    refit
        False returns the best sample's exact fit, instead of least squares on its inliers.
    strict
        False returns a fit that has not converged. By default that is an error, but only a warning
        if ``trials`` is given.
    """
    choice(score, "score", SCORES)
    confidence = number(confidence, "confidence", above=0, below=1)
    limit = count(max_trials, "max_trials") if trials is None else count(trials, "trials")
    seed = count(seed, "seed", at_least=0)
    data = linear_data(X, y, None, intercept)
    epsilon = number(epsilon, "epsilon", above=0, unit=data.y_unit)
    require_enough_rows(data)
    if data.n > MOST_PARAMETERS:
        raise ValueError(
            f"X has {data.n:,} parameters, but the limit here is {MOST_PARAMETERS:,}. Use irls."
        )

    design = median_design(data.X, data.intercept, most_rows=200)
    response = median_response(design, data.y)
    columns, standard_y = weighted_columns(response)
    sampler = Sampler(columns.T, standard_y, epsilon * SLACK / response.unit, score, seed)
    with np.errstate(all="ignore"):  # a wild sample's model may overflow
        best, needed = _search(data, sampler, limit, confidence, adaptive=trials is None)
        refitted = _least_squares(data, best.rows)
        exact = response.to_user(sampler.theta)
        params = refitted if refit and refitted is not None else exact
        r = data.model.apply(data.X, params) - data.y
        cost = sampler.cost_of(r / response.unit)

    inliers = np.abs(r) <= epsilon
    is_real = beyond_chance(best.r * response.unit, data.y, epsilon * SLACK, data.n)
    support = int(np.count_nonzero(inliers if refit else best.rows))
    fault = (
        _fault(data.m, support, is_real, score, sampler.trials, needed) if trials is None else ""
    )
    fit = data.fit(
        params,
        r,
        cost=cost,
        converged=not fault,
        reason=fault or _success(inliers, sampler.trials, needed, confidence),
        method=score,
        settings={"epsilon": epsilon, "trials": sampler.trials, "seed": seed},
        history=sampler.history(partial(_in_callers_terms, data.kept, response)),
        inliers=inliers,
    )
    return checked_against_chance(fit, is_real, strict)


def _search(
    data: LinearData, sampler: Sampler, limit: int, confidence: float, adaptive: bool
) -> tuple[_Refit, float]:
    """Run the trials. Returns the best consensus, and how many trials it calls for."""
    best, refitted_trial_cost = None, None
    goal = min(FEWEST_TRIALS, limit) if adaptive else limit
    with Progress("ransac", None if adaptive else limit) as progress:
        while True:
            sampler.advance(goal - sampler.trials)
            if sampler.degenerate:
                require_full_rank(data)
                raise ValueError(
                    "X is so close to losing rank that no sample of its rows determines a model. "
                    "Drop a column that nearly repeats the others."
                )
            progress.update(sampler.trials, "trials")
            if best is None and sampler.trials < goal:
                continue
            if best is None or sampler.cost != refitted_trial_cost:
                found, refitted_trial_cost = _refit_until_stable(sampler), sampler.cost
                best = found if best is None or found.cost < best.cost else best
            needed = trials_needed(
                _inliers_for_count(sampler, best.rows), data.m, data.n, confidence
            )
            goal = int(min(needed, limit)) if adaptive else limit
            if sampler.trials >= goal:
                return best, needed


def _refit_until_stable(sampler: Sampler) -> _Refit:
    """Refit the best trial on its inliers, find the inliers again, and repeat until they stay.

    Each round lowers Σ min(r², ε²), so the rounds cannot cycle.
    """
    table, theta = Rows(sampler.columns, sampler.y), sampler.theta
    rows = within = np.abs(r := table.residuals(theta)) <= sampler.epsilon
    for _ in range(MOST_REFITS):
        if np.count_nonzero(within) < table.n:
            break
        rows, theta = within, table.step(theta, r, within.astype(np.float64))
        within = np.abs(r := table.residuals(theta)) <= sampler.epsilon
        if not np.count_nonzero(within != rows):
            break
    return _Refit(rows, r, sampler.cost_of(r))


def _least_squares(data: LinearData, rows: Flags) -> Floats | None:
    """The fit to those rows, to full precision. None if they do not determine one."""
    if np.count_nonzero(rows) < data.n:
        return None
    found = solve(data.X.compress(rows, axis=0), data.y[rows], None, data.intercept)
    if found.rank < data.n:
        require_full_rank(data)  # a sample can pass for sound on the rounding of collinear columns
        return None
    return found.params


def _in_callers_terms(kept: Flags | None, response: Response, columns: Columns) -> Columns:
    """The sampler's record, in the caller's units and row numbers."""
    with np.errstate(all="ignore"):
        columns["params"] = response.to_user(columns["params"])
    if kept is not None:
        columns["sample"] = np.flatnonzero(kept)[columns["sample"]]
    return columns


def _inliers_for_count(sampler: Sampler, rows: Flags) -> float:
    """Skipping dependent rows favours the rest, so count inliers among the rows that were drawn."""
    inliers, drawn = np.count_nonzero(rows), sampler.times_drawn
    return float(min(inliers, drawn[rows].sum() / drawn.mean()) if sampler.skipped else inliers)


def _fault(m: int, inliers: int, is_real: bool, score: str, trials: int, needed: float) -> str:
    """Why an adaptive search's answer cannot be trusted, if it cannot."""
    found = f"{inliers:,} of the {m:,} rows are within epsilon of the best model"
    if score == "lmeds" and 2 * inliers < m:
        return f"LMedS needs most rows to be inliers, but only {found}. Try another score."
    if trials < needed:
        return (
            f"Only {found}, which calls for {needed:.3g} trials, and the search stopped at "
            f"{trials:,}. Check epsilon, raise max_trials, or use robust_fit."
        )
    return "" if is_real else f"{no_consensus(inliers, m)} Raise epsilon."


def _success(inliers: Flags, trials: int, needed: float, confidence: float) -> str:
    within = np.count_nonzero(inliers)
    found = f"After trial {trials:,}, {within:,} of {len(inliers):,} rows are within epsilon"
    if trials >= needed:
        return f"{found}."
    return f"{found}. A confidence of {100 * confidence:g}% would take {needed:.3g} trials."
