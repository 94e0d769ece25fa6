"""The lasso: the θ that minimises F + λ‖θ‖₁, with the intercept left out of the penalty.

The kink of |θⱼ| at zero holds a slope at exactly zero until its column is worth λ to the fit, so
the lasso selects columns. solver.py finds them, by coordinate_descent.py and active_set.py.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsqlearn.core.errors import ConvergenceError, checked
from lsqlearn.core.fit import Fit
from lsqlearn.core.history import History
from lsqlearn.core.inputs.checks import choice, count, number
from lsqlearn.core.kernel import kernel
from lsqlearn.core.linear_data import LinearData, linear_data
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import Flags, Floats
from lsqlearn.core.vectors import largest
from lsqlearn.linalg.design import project_onto
from lsqlearn.linalg.lapack import NARROW, OWN_TRIANGLES
from lsqlearn.linalg.scaling import Response
from lsqlearn.linear.lasso.homotopy import Homotopy
from lsqlearn.linear.lasso.solver import MAX_ITERATIONS, NEVER, TOLERANCE, Iterate, LassoSolver
from lsqlearn.linear.paths.cross_validation import (
    RULES,
    CrossValidation,
    checked_folds,
    choose,
    held_out_error,
    k_fold,
)
from lsqlearn.linear.paths.path import Path, checked_lams, grid
from lsqlearn.linear.paths.penalised import Penalised, penalised, unpenalised

MOST_RECORDED_COLUMNS = 100

# A penalty that is at least this share of the one before needs no descent to get near its answer.
SMALL_STEP = 0.75

# Once this share of a tall X's columns is in use, it is quicker to work on the triangle of all.
CROWDED = 0.3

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
    problem = penalised(data, compress=data.n <= NARROW)
    run = _run(problem, lam, tolerance, finish)
    if finish and NARROW < data.n <= data.m / 2:
        run = _unless_crowded(run) or _run(problem := penalised(data), lam, tolerance)
    return checked(_fit(data, problem, lam, run, max_iterations), strict)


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
    problem, lams = _problem_for_path(data, lams)
    thetas = homotopy.path(lams) if (homotopy := Homotopy.of(problem)) else None
    thetas = _solve_path(data, problem, lams) if thetas is None else thetas
    params, slopes = problem.params(thetas), thetas[:, : data.X.shape[1]]
    dof = np.add.reduce(slopes != 0, axis=1, dtype=float)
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
    problem, tried = _problem_for_path(data, lams)
    homotopy = Homotopy.of(problem)

    def error_of(test: Flags, lams: Floats) -> Floats:
        if homotopy and (errors := homotopy.held_out_error(test, lams)) is not None:
            return errors
        return held_out_error(data, problem, partial(_solve_path, data), test, lams)

    curve = k_fold(problem, folds, seed, error_of)
    refit = partial(lasso, X, y, weights=weights, intercept=intercept)
    return choose(curve, tried, lams is None, rule, folds, problem.unit, refit)


def _run(
    problem: Penalised, lam: float, tolerance: float, finish: bool = True
) -> Iterator[Iterate]:
    solver = LassoSolver(problem)
    return (solver.solve if finish else solver.sweep_only)(_penalties(problem, [lam])[0], tolerance)


def _unless_crowded(run: Iterator[Iterate]) -> Iterator[Iterate] | None:
    """The same run, if its descent uses so few columns that factorising them all would not pay."""
    seen: list[Iterate] = []
    for now in run:
        if now.stage == "finish":
            return chain(seen, [now], run)
        if now.active > CROWDED * len(now.theta):
            return None
        seen.append(now)
    return iter(seen)


def _problem_for_path(data: LinearData, lams: ArrayLike | None) -> tuple[Penalised, Floats]:
    """Where a triangle is dear, the least penalty shows whether enough columns will be in use."""
    if lams is None:
        return (problem := penalised(data)), _default_lams(problem)
    lams = checked_lams(lams)
    if NARROW < (n := data.n) <= data.m and n > min(OWN_TRIANGLES, data.m / 2):
        problem = penalised(data, compress=False)
        if _unless_crowded(_run(problem, float(lams.min()), TOLERANCE)):
            return problem, lams
    return penalised(data), lams


def _penalties(problem: Penalised, lams: Any) -> Floats:
    """A row for each λ, as each standard slope feels it."""
    spread, root = problem.design.spread, problem.design.root_weight
    lams, penalties = np.asarray(lams), np.empty((len(lams), len(spread)))
    # Far below rounding only the penalties' ratios matter.
    _fill_penalties(lams, root, problem.unit, 1e-100 * spread[spread.argmin()], spread, penalties)
    return penalties


@kernel(allocates=False)
def _fill_penalties(
    lams: Floats, root: float, unit: float, least: float, spread: Floats, penalties: Floats
) -> None:
    for k in range(len(lams)):
        standard = max(lams[k] / root / root / unit, least)
        for j in range(len(spread)):
            penalties[k, j] = min(max(standard / spread[j], 1e-280), NEVER)


def _fit(
    data: LinearData, problem: Penalised, lam: float, run: Iterable[Iterate], limit: int
) -> Fit:
    iterates: list[Iterate] = []
    with Progress("lasso") as progress:
        for last in islice(run, min(limit, 2**62) + 1):
            if iterates and len(last.theta) > MOST_RECORDED_COLUMNS:
                iterates[-1].theta = np.empty(0)
            iterates.append(last)
            progress.update(len(iterates))
    params, residuals = problem.params(last.theta), problem.residuals(last.theta)
    if not last.converged:
        reason = (
            f"Stopped short after {len(iterates) - 1:,} iterations, at a relative duality gap of "
            f"{last.gap:.2g}. Allow more with max_iterations, and leave finish=True."
        )
    else:
        how = "Solved exactly" if last.stage == "finish" else "The duality gap closed"
        reason = f"{how}, with {last.active} of {len(last.theta)} slopes not zero."
    return data.fit(
        params,
        residuals if len(residuals) == data.m else None,  # a fold has fewer rows
        cost=problem.design.cost(residuals)
        + lam * sum(map(abs, params[last.theta.nonzero()].tolist())),
        converged=last.converged,
        reason=reason,
        method="lasso",
        settings={"lam": lam},
        history=History.when_read(partial(_history, problem.response, iterates)),
    )


def _history(response: Response, iterates: list[Iterate]) -> dict[str, Any]:
    names, unit = ("stage", "cost", "gap", "active"), response.unit * response.design.root_weight
    columns = {name: np.array([getattr(each, name) for each in iterates]) for name in names}
    with np.errstate(over="ignore"):
        columns["cost"] = columns["cost"] * unit * unit
    if len(iterates[-1].theta) <= MOST_RECORDED_COLUMNS:
        columns["params"] = response.to_user(np.array([each.theta for each in iterates]))
    return columns


def _solve_path(data: LinearData, problem: Penalised, lams: Floats) -> Floats:
    """Standard slopes for each penalty. The largest goes first, and each starts the next."""
    falling = lams[order := (-lams).argsort()]
    solver, rows = LassoSolver(problem), _penalties(problem, falling)  # each row becomes its slopes
    done, near = 0, falling[0] > SMALL_STEP * _lam_max(problem)
    before_leaps = (falling[1:] < SMALL_STEP * falling[:-1]).nonzero()[0].tolist()
    with Progress("lasso path", len(lams)) as progress:
        for last in [*before_leaps, len(lams) - 1]:
            while done <= last:
                progress.update(done, "penalties")
                followed = solver.follow(rows[done : last + 1]) if near else 0
                if not followed:
                    solve = solver.finish if near else solver.solve
                    run = list(islice(solve(rows[done], TOLERANCE), MAX_ITERATIONS))
                    if not run[-1].converged:
                        raise ConvergenceError(_fit(data, problem, falling[done], run, len(run)))
                    rows[done] = run[-1].theta
                done, near = done + (followed or 1), True
            near = False
    return rows.take(order.argsort(), axis=0)


def _pulls(problem: Penalised) -> Floats:
    """∂F/∂θⱼ at θ = 0, in standard units."""
    project_onto(problem.columns, problem.target, pulls := np.empty(len(problem.columns)))
    return pulls


def _lam_max(problem: Penalised) -> float:
    return problem.lam_of(largest(_pulls(problem) * problem.design.spread))


def _default_lams(problem: Penalised) -> Floats:
    """From lam_max down to where even a column in small units has had its chance to enter."""
    design, pulls = problem.design, _pulls(problem)
    if not np.count_nonzero(pulls):
        return grid(1.0, 1e-4)  # every penalty gives the same fit
    smallest = float(np.sort(design.spread[pulls != 0])[-design.m :][0])
    depth = TALL_DEPTH if design.m > design.n else WIDE_DEPTH
    return grid(_lam_max(problem), depth * problem.lam_of(smallest * largest(pulls)))
