"""The lasso: the θ that minimises F + λ‖θ‖₁, with the intercept left out of the penalty.

The kink of |θⱼ| at zero holds a slope at exactly zero until its column is worth λ to the fit, so
the lasso selects columns. The method is in coordinate_descent.py and active_set.py.
"""

from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsqlearn.core.errors import ConvergenceError, checked
from lsqlearn.core.fit import Fit
from lsqlearn.core.history import History
from lsqlearn.core.inputs.checks import choice, count, number
from lsqlearn.core.linear_data import LinearData, linear_data
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import Floats
from lsqlearn.linalg.lapack import NARROW
from lsqlearn.linear.lasso.coordinate_descent import (
    MAX_ITERATIONS,
    NEVER,
    TOLERANCE,
    Iterate,
    LassoSolver,
)
from lsqlearn.linear.paths.cross_validation import (
    RULES,
    CrossValidation,
    checked_folds,
    choose,
    k_fold,
)
from lsqlearn.linear.paths.path import Path, checked_lams, grid
from lsqlearn.linear.paths.penalised import Penalised, penalised, unpenalised

MOST_RECORDED_COLUMNS = 100

# A penalty that is at least this share of the one before needs no descent to get near its answer.
SMALL_STEP = 0.75

# The default path falls to this share of lam_max, for a tall X and for a wide one.
TALL_DEPTH, WIDE_DEPTH = 1e-4, 1e-2


def lasso(
    X: Any,
    y: ArrayLike,
    lam: float,
    *,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    tolerance: float = TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
    finish: bool = True,
    strict: bool = True,
) -> Fit:
    """Minimise ½ Σ wᵢrᵢ² + lam·‖slopes‖₁. The penalty acts on X in the units given.

    lam
        scikit-learn's ``alpha`` times the number of rows. At 0 this is `ols`.
    tolerance
        The duality gap, as a share of the cost, at which the fit has converged.
    max_iterations
        The most rounds, each of which looks at every column once.
    finish
        Solve exactly on the columns that descent selects. False runs plain sweeps alone.
    strict
        False returns a fit that stopped short, instead of raising ConvergenceError.
    """
    lam = number(lam, "lam", at_least=0)
    tolerance = number(tolerance, "tolerance", above=0)
    max_iterations = count(max_iterations, "max_iterations")
    if lam == 0:
        return unpenalised("lasso", X, y, weights, intercept)
    data = linear_data(X, y, weights, intercept, by_columns=True)
    # A sparse solution to a problem with many columns costs less than a factorisation of them all.
    problem = penalised(data.X, data.y, data.weights, data.intercept, compress=data.n <= NARROW)
    solver = LassoSolver(problem)
    run = (solver.solve if finish else solver.sweep_only)(_penalties(problem, lam), tolerance)
    iterates, active = _record(run, max_iterations)
    return checked(_fit(data, problem, lam, iterates, active), strict)


def lasso_path(
    X: Any,
    y: ArrayLike,
    lams: ArrayLike | None = None,
    *,
    weights: ArrayLike | None = None,
    intercept: bool = True,
) -> Path:
    """The lasso at each of ``lams``: by default 100 penalties, falling from ``lam_max``."""
    data = linear_data(X, y, weights, intercept, by_columns=True)
    problem = penalised(data.X, data.y, data.weights, data.intercept)
    lams = _default_lams(problem) if lams is None else checked_lams(lams)
    slopes = _solve_path(problem, lams, data)
    dof = np.count_nonzero(slopes, axis=1).astype(float)
    params = problem.params(slopes)
    return Path("lasso", lams, params, data.names, data.intercept, dof, _lam_max(problem))


def lasso_cv(
    X: Any,
    y: ArrayLike,
    lams: ArrayLike | None = None,
    *,
    folds: int = 5,
    rule: str = "min",
    weights: ArrayLike | None = None,
    intercept: bool = True,
    seed: int = 0,
) -> CrossValidation:
    """Choose the lasso's penalty by k-fold cross-validation, and fit all the rows with it.

    ``rule`` is "min" for the least error, or "one-se" for the largest penalty whose error is
    within a standard error of that.
    """
    choice(rule, "rule", RULES)
    data = linear_data(X, y, weights, intercept)
    folds = checked_folds(folds, data.m)
    # Only the folds are solved, so a factorisation of many columns would be wasted on the whole.
    problem = penalised(data.X, data.y, data.weights, data.intercept, compress=data.n <= NARROW)
    return choose(
        k_fold(data, problem, folds, seed, lambda part, lams: _solve_path(part, lams, data)),
        _default_lams(problem) if lams is None else checked_lams(lams),
        lambda lam: lasso(X, y, lam, weights=weights, intercept=intercept),
        extend=lams is None,
        rule=rule,
        folds=folds,
        unit=problem.unit,
    )


def _penalties(problem: Penalised, lams: float | Floats) -> Floats:
    """λ as each standard slope feels it. Several penalties give a row each."""
    spread, root = problem.design.spread, problem.design.root_weight
    with np.errstate(over="ignore"):
        # Far below rounding only the penalties' ratios matter.
        standard = np.maximum(lams / root / root / problem.unit, 1e-100 * spread.min())
        return np.minimum(np.maximum(standard[..., None] / spread, 1e-280), NEVER)


def _record(run: Iterator[Iterate], limit: int) -> tuple[list[Iterate], list[int]]:
    """The iterates, and how many slopes each uses. With many columns, only the last keeps its θ."""
    iterates: list[Iterate] = []
    active = []
    with Progress("lasso") as progress:
        for iterate in islice(run, min(limit, 2**62) + 1):
            if iterates and len(iterate.theta) > MOST_RECORDED_COLUMNS:
                iterates[-1] = iterates[-1]._replace(theta=np.empty(0))
            iterates.append(iterate)
            active.append(int(np.count_nonzero(iterate.theta)))
            progress.update(len(iterates))
    return iterates, active


def _fit(
    data: LinearData, problem: Penalised, lam: float, iterates: list[Iterate], active: list[int]
) -> Fit:
    stages, thetas, costs, gaps, _ = zip(*iterates, strict=True)
    last, unit = iterates[-1], problem.unit * problem.design.root_weight
    params, residuals = problem.params(last.theta), problem.residuals(last.theta)
    costs = tuple(cost * unit * unit for cost in costs)
    columns: dict[str, Any] = {"stage": stages, "cost": costs, "gap": gaps, "active": active}
    if len(last.theta) <= MOST_RECORDED_COLUMNS:
        columns["params"] = problem.params(np.array(thetas))
    if not last.converged:
        reason = (
            f"Stopped short after {len(iterates) - 1:,} iterations, at a relative duality gap of "
            f"{last.gap:.2g}. Allow more with max_iterations, and leave finish=True."
        )
    else:
        how = "Solved exactly" if last.stage == "finish" else "The duality gap closed"
        reason = f"{how}, with {active[-1]} of {len(last.theta)} slopes not zero."
    return data.fit(
        params,
        residuals if len(residuals) == data.m else None,  # a fold has fewer rows
        cost=problem.design.cost(residuals) + lam * float(np.abs(params[: len(last.theta)]).sum()),
        converged=last.converged,
        reason=reason,
        method="lasso",
        settings={"lam": lam},
        history=History(**columns),
    )


def _solve_path(problem: Penalised, lams: Floats, data: LinearData) -> Floats:
    """Standard slopes for each penalty. The largest goes first, and each starts the next."""
    order = np.argsort(-lams)
    solver, slopes = LassoSolver(problem), np.empty((len(lams), data.X.shape[1]))
    falling, done = lams[order], 0
    penalties = _penalties(problem, falling)
    leaps = np.append(np.flatnonzero(falling[1:] < SMALL_STEP * falling[:-1]) + 1, len(lams))
    with Progress("lasso path", len(lams)) as progress:
        for start, end in pairwise([0, *leaps.tolist()]):
            while done < end:
                progress.update(done, "penalties")
                followed = 0 if done == start else solver.follow(penalties[done:end], slopes[done:])
                if not followed:
                    solve = solver.solve if done == start else solver.finish
                    run = list(islice(solve(penalties[done], TOLERANCE), MAX_ITERATIONS))
                    if not run[-1].converged:
                        record = _record(iter(run), len(run))
                        raise ConvergenceError(_fit(data, problem, falling[done], *record))
                    slopes[done] = run[-1].theta
                done += followed or 1
    return slopes[np.argsort(order)]


def _pulls(problem: Penalised) -> Floats:
    """|∂F/∂θⱼ| at θ = 0, in the user's units but for a factor of each column's spread."""
    root = problem.design.root_weight
    with np.errstate(over="ignore"):
        return np.abs(problem.columns @ problem.target) * root * problem.unit * root


def _lam_max(problem: Penalised) -> float:
    with np.errstate(over="ignore"):
        return float((_pulls(problem) * problem.design.spread).max())


def _default_lams(problem: Penalised) -> Floats:
    """From lam_max down to where even a column in small units has had its chance to enter."""
    design, pulls = problem.design, _pulls(problem)
    if not pulls.any():
        return grid(1.0, 1e-4)  # every penalty gives the same fit
    smallest = np.sort(design.spread[pulls > 0])[-design.m :][0]
    depth = TALL_DEPTH if design.m > design.n else WIDE_DEPTH
    return grid(_lam_max(problem), depth * float(smallest) * float(pulls.max()))
