"""Least squares on a large or sparse X: preconditioning `cgls`, and deciding when to stop it."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsqlearn.core.errors import checked
from lsqlearn.core.fit import Fit
from lsqlearn.core.history import History
from lsqlearn.core.inputs.checks import choice, count, number
from lsqlearn.core.linear_data import LinearData, linear_data
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import EPS, Floats
from lsqlearn.core.vectors import largest, norm
from lsqlearn.linalg.design import Design
from lsqlearn.linalg.lapack import NARROW
from lsqlearn.linalg.rank import Factorisation
from lsqlearn.linalg.scaling import Response, refuse_overflow, standard_response
from lsqlearn.linear.cg.cgls import TIGHTEST, Preconditioner, ScaledMatrix, SparseScaledMatrix, cgls
from lsqlearn.linear.cg.convergence import corrected, least_stretch
from lsqlearn.linear.cg.incomplete_cholesky import IncompleteCholesky
from lsqlearn.linear.direct.solve import refuse_collinear, require_enough_rows, standard_factors

PRECONDITIONERS = ("diagonal", "incomplete-cholesky")

# Past this many stored parameters, the history keeps only every second, fourth, ... iteration.
HISTORY_SIZE = 2**21

# Without a preconditioner, rounding may keep the gradient this large.
LOOSEST = 1e-10

# An iteration, its θ, the length of its residuals and the largest entry of its gradient.
_Row = tuple[int, Floats, float, float]

_MEND = 'Use a stronger preconditioner, or ols with method="qr".'


def conjugate_gradients(
    X: Any,
    y: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    preconditioner: str | None = "diagonal",
    max_iterations: int | None = None,
    tolerance: float | None = None,
    check_rank: bool = True,
    strict: bool = True,
) -> Fit:
    """Fit y ≈ Xθ by least squares, for an X that is large or a scipy.sparse matrix.

    preconditioner
        None, "diagonal" or "incomplete-cholesky".
    max_iterations
        By default 5,000 + 20n.
    tolerance
        Stop when the cosine between the residuals and every column is below this, or when the
        residuals have shrunk by this factor. By default, as small as rounding allows.
    check_rank
        Refuse collinear columns and too few rows, bound the error of the answer, and go on
        until that is small. It takes up to as long as the fit itself.
    strict
        Raise `ConvergenceError` if the fit does not converge.

    ``history`` has the columns ``iteration``, ``params``, ``cost`` and ``gradient``. There are no
    standard errors, since those need the inverse that this method exists to avoid.
    """
    if preconditioner is not None:
        choice(preconditioner, "preconditioner (unless None)", PRECONDITIONERS)
    if max_iterations is not None:
        max_iterations = count(max_iterations, "max_iterations", at_least=0)
    if tolerance is not None:
        tolerance = number(tolerance, "tolerance", at_least=0, below=1)
    data = linear_data(X, y, weights, intercept, sparse=True)
    factorised = None
    if check_rank and isinstance(data.X, np.ndarray) and data.n <= min(data.m, NARROW):
        factorised = standard_factors(data.X, data.y, data.weights, data.intercept)
    fit = iterative_fit(data, factorised, preconditioner, max_iterations, tolerance, check_rank)
    return checked(fit, strict)


def iterative_fit(
    data: LinearData,
    factorised: tuple[Design, Factorisation] | None,
    preconditioner: str | None = "diagonal",
    max_iterations: int | None = None,
    tolerance: float | None = None,
    check_rank: bool = True,
) -> Fit:
    """`conjugate_gradients`, on checked arguments. A factorisation serves only to check it."""
    if check_rank:
        require_enough_rows(data)
    kind = ScaledMatrix if isinstance(data.X, np.ndarray) else SparseScaledMatrix
    design = (A := kind(data.X, data.weights, data.intercept)).design
    usual_limit = 5000 + 20 * data.n
    limit = usual_limit if max_iterations is None else max_iterations
    settings: dict[str, Any] = {"preconditioner": preconditioner}
    # A has columns of length 1, so the diagonal preconditioner is built into it.
    best: Preconditioner = np.ndarray.copy
    if preconditioner == "incomplete-cholesky":
        best = factor = IncompleteCholesky(A.inner_products())
        settings["shift"] = factor.shift
    chosen, attainable = (best, TIGHTEST) if preconditioner else _no_preconditioner(A)

    response = standard_response(design, data.y)
    rows, converged = _iterate(
        A, response.y, chosen, limit, attainable if tolerance is None else tolerance
    )
    done, theta = rows[-1][:2]
    params, residuals, sigma = response.to_user(theta), None, None
    if check_rank and (converged or limit >= usual_limit):
        if factorised is None:
            sigma = least_stretch(A, data.names, best, 2 * max(limit, usual_limit))
        else:
            refuse_collinear(*factorised, data.names)
            sigma = 1 / (norm(factorised[1].root.ravel()) * design.total**0.5)
    refuse_overflow(params)
    if not converged:
        reason = f"The gradient had not vanished at max_iterations={limit}. {_MEND}"
    elif sigma is None:
        reason = f"The gradient vanished after {done} iterations. The error was not checked."
    else:
        spare = limit - done if sigma else 0
        params, residuals, gradient, more, converged = corrected(
            A, data.y, response, params, sigma, best, spare, tolerance
        )
        reason = f"The gradient vanished after {done + more} iterations."
        if not converged and done + more == limit:
            reason = f"The error was not yet sure to be small at max_iterations={limit}. {_MEND}"
        elif not converged:
            reason = f"The gradient is small, but X is too ill-conditioned to trust that. {_MEND}"
        if more:  # the corrections get one row between them
            length = norm(A.row_scale * residuals) / response.unit
            rows.append((done + more, response.to_standard(params), length, largest(gradient)))
    if residuals is None:
        residuals = (A.times(theta) / A.row_scale - response.y) * response.unit
    return data.fit(
        params,
        residuals,
        cost=design.cost(residuals),
        converged=converged,
        reason=reason,
        method="conjugate gradients",
        settings=settings,
        history=History.when_read(partial(_history, rows, params.copy(), response)),
    )


def _no_preconditioner(A: ScaledMatrix) -> tuple[Preconditioner, float]:
    """M = I in the user's units, which are not those of A, and the tolerance that it can reach.

    Rounding in the gradient of long columns drowns that of short ones.
    """
    spread = np.maximum(A.design.spread / A.design.spread.max(), 1e-50)
    squares = np.append(spread, np.median(spread))[: A.design.n] ** 2
    attainable = min(max(EPS / float(spread.min()), TIGHTEST), LOOSEST)
    return lambda gradient: squares * gradient, attainable


def _iterate(
    A: ScaledMatrix, y: Floats, precondition: Preconditioner, limit: int, tolerance: float
) -> tuple[list[_Row], bool]:
    """Run `cgls` from zero. Returns its record, and whether the tolerance was met."""
    b, n = A.row_scale * y, A.design.n
    rows: list[_Row] = []
    every, enough, room = 1, tolerance * norm(b), max(HISTORY_SIZE // n, 8)
    with Progress("conjugate gradients") as progress, np.errstate(all="ignore"):
        for k, (theta, r, gradient) in enumerate(cgls(A, b, np.zeros(n), precondition)):
            length, slope = norm(r), largest(gradient)
            small = slope <= tolerance * length or length <= enough
            if small or k == limit:
                break
            if k % every == 0:
                rows.append((k, theta, length, slope))
                progress.update(k)
                if len(rows) > room:
                    rows, every = rows[::2], 2 * every
    return [row for row in rows if row[0] < k] + [(k, theta, length, slope)], small


def _history(rows: list[_Row], last: Floats, response: Response) -> dict[str, Any]:
    iterations, thetas, lengths, slopes = map(np.array, zip(*rows, strict=True))
    with np.errstate(all="ignore"):
        return {
            "iteration": iterations,
            "params": np.vstack([response.to_user(thetas[:-1]), last]),
            "cost": (lengths * response.unit * response.design.root_weight) ** 2 / 2,
            "gradient": np.where(lengths > 0, slopes / lengths, 0.0),
        }
