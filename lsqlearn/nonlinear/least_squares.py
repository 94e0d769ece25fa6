"""``least_squares``: minimise half the sum of squares of any function's results."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lsqlearn.core.fit import Fit
from lsqlearn.core.losses import Loss
from lsqlearn.nonlinear.curve_data import CurveData
from lsqlearn.nonlinear.objective import Target
from lsqlearn.nonlinear.options import checked_options, require_function
from lsqlearn.nonlinear.parameters import bounded, checked_start, numbered
from lsqlearn.nonlinear.problem import Problem
from lsqlearn.nonlinear.user import UserFunction


def least_squares(
    residuals: Callable[[Any], Any],
    p0: Any,
    *,
    absolute_sigma: bool = False,
    bounds: Any = None,
    fixed: Mapping[str, float] | None = None,
    loss: str | Callable[..., Any] | Loss | None = None,
    by_row: bool = False,
    jac: Callable[[Any], Any] | None = None,
    jac_sparsity: Any = None,
    method: str = "lm",
    names: Sequence[str] | None = None,
    strict: bool = True,
    **tuning: Any,
) -> Fit:
    """Minimise F = ½ Σ rᵢ², where ``residuals(p)`` returns r for the array of parameters p.

    ``jac(p)`` returns ∂r/∂p, and ``names``, or the keys of p0, label the parameters. The other
    arguments are those of `curve_fit`. The standard errors take the residuals to be equally noisy
    observations, and with ``absolute_sigma`` to be in units of their standard deviations.

    A large problem is solved as a sparse one if it is one. ``jac_sparsity`` (m, n) marks where the
    Jacobian may be nonzero, for a function that cannot be traced. With ``by_row``, the loss acts
    on the length of each row of a 2-D result, so that a measurement is kept or rejected whole.
    """
    if jac_sparsity is not None:
        tuning["jac_sparsity"] = jac_sparsity
    require_function(residuals, "residuals")
    if jac is not None:
        require_function(jac, "jac")
    options, start = checked_options(method, loss, tuning), checked_start(p0)
    names = list(p0) if names is None and isinstance(p0, Mapping) else names
    labels = numbered(len(start)) if names is None else tuple(map(str, names))
    if len(labels) != len(start):
        raise ValueError(f"names has length {len(labels)}, but p0 has length {len(start)}.")
    parameters = bounded(labels, start, bounds, fixed)

    user = UserFunction(residuals, "residuals", labels)
    with np.errstate(all="ignore"):
        zeros = np.zeros(user.at_start(parameters.values, options.retry).size)
    if len(zeros) == 0:
        raise ValueError("The residuals function returned an empty array.")
    if user.shape == () and len(parameters.start) > 1:
        raise ValueError(
            "Too few rows: the residuals function returned one number. Return the residuals "
            "themselves, and not the sum of their squares."
        )
    if by_row:
        if loss is None or len(user.shape or ()) != 2:
            raise ValueError(
                "by_row needs a loss, and 2-D residuals with a row for each measurement."
            )
        options = options._replace(width=len(zeros) // (user.shape or (1,))[0], sparse=True)
    data = CurveData(None, zeros, user.shape or (), None, None, Target(zeros), None, None, None)
    return Problem(residuals, jac, parameters, data, None, options, absolute_sigma).solve(strict)
