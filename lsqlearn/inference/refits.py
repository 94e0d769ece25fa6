"""Solving a fit's problem again, where a refit that fails is a finding and not an error."""

from typing import Any

from lsqlearn.core.estimate import Estimate
from lsqlearn.core.vectors import norm
from lsqlearn.inference.statistics import whitened


def refitted(fit: Estimate, **changes: Any) -> Estimate | None:
    """The new fit, converged or not. None if the model or the constraints do not allow it."""
    assert fit.problem is not None
    try:
        return fit.problem.refit(**changes)
    except ValueError:
        return None
    except RuntimeError as error:
        if not isinstance(unfinished := getattr(error, "fit", None), Estimate):
            raise
        return unfinished


def require_unchanged(fit: Estimate, asked: str) -> None:
    """Refuse a fit that cannot be made again, or whose function no longer gives what it gave."""
    if fit.problem is None:
        raise ValueError(
            f"This fit ({fit.method}) cannot be made again, so it has no {asked}. That takes ols, "
            "irls, curve_fit or least_squares, and a fit that was not read from a file."
        )
    if not fit.converged:
        raise ValueError(f"This fit did not converge, so it has no {asked}.")
    if (fitted_rows := getattr(fit.model, "fitted_rows", None)) is not None:
        fitted_rows()  # a linear fit has no function, and X is all that can have changed
        return
    problem: Any = fit.problem
    if getattr(problem, "residuals_at", None):
        again = problem.residuals_at(fit.params[None])[0]
    else:
        held = None if fit.likelihood is None else dict(zip(fit.names, fit.params, strict=True))
        again = problem.refit(fixed=held).residuals
    rows = [again - fit.residuals, fit.residuals, fit.residuals if fit.y is None else fit.y]
    change, size, y_size = (norm(whitened(fit, row)) for row in rows)
    if not change <= 1e-3 * size + 1e-9 * y_size:
        raise ValueError(
            f"The function no longer gives the values that were fitted, so there is no {asked}. "
            "Something that it reads has changed since. Fit again."
        )
