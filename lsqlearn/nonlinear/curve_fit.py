"""``curve_fit``: fit a model, written in plain NumPy, to data."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsqlearn.core.fit import Fit
from lsqlearn.core.inputs.alignment import same_index
from lsqlearn.core.inputs.bounds import plain_numbers
from lsqlearn.core.inputs.checks import choice
from lsqlearn.core.inputs.containers import labels_of
from lsqlearn.core.losses import Loss
from lsqlearn.core.types import Floats
from lsqlearn.nonlinear.curve_data import curve_data
from lsqlearn.nonlinear.curves.complex_values import ComplexModel, complex_data, is_complex
from lsqlearn.nonlinear.curves.counts import CountsProblem
from lsqlearn.nonlinear.curves.data_sets import joint_curve
from lsqlearn.nonlinear.curves.errors_in_x import DistanceProblem
from lsqlearn.nonlinear.curves.joint import JointProblem
from lsqlearn.nonlinear.curves.rows import UncertainInputs
from lsqlearn.nonlinear.inputs import fresh
from lsqlearn.nonlinear.options import checked_options, require_function
from lsqlearn.nonlinear.parameters import curve_parameters
from lsqlearn.nonlinear.problem import Problem
from lsqlearn.nonlinear.user import CurveModel


def curve_fit(
    model: Callable[..., Any],
    x: Any,
    y: ArrayLike,
    p0: Any = None,
    *,
    sigma: ArrayLike | None = None,
    absolute_sigma: bool = False,
    bounds: Any = None,
    fixed: Mapping[str, float] | None = None,
    by: ArrayLike | None = None,
    shared: Iterable[str] | None = None,
    sigma_x: Any = None,
    noise: str = "normal",
    loss: str | Callable[..., Any] | Loss | None = None,
    jac: Callable[..., Any] | None = None,
    method: str = "lm",
    strict: bool = True,
    **tuning: Any,
) -> Fit:
    """Find the parameters with which ``model(x, a, b, ...)`` comes closest to y.

    x
        An array, several stacked as rows or in a tuple, a data frame or a dictionary of arrays.
    y
        Real or complex. The parameters are always real.
    p0
        Where to start: a value for each parameter, or for some in a dictionary by name. Those
        that are left out are searched for.
    sigma, absolute_sigma
        The standard deviation of each y, or the covariance matrix of them all. Unless
        ``absolute_sigma``, only the ratios matter, and the level comes from the residuals.
    bounds, fixed
        ``{"rate": (0, np.inf)}``, or ``(lower, upper)`` as in SciPy. ``{"floor": 0}`` fixes one.
    by, shared
        A label for each row, to fit several data sets at once. Each set has its own value of every
        parameter that is not ``shared``, under a name such as ``height[a]``.
    sigma_x
        The standard deviation of each x, or 0 where it is exact: orthogonal distance regression.
    noise
        "normal", or "poisson" for counts, which are fitted by maximum likelihood.
    loss
        "huber", "cauchy", "tukey", "geman-mcclure", a `Loss`, or your own function ρ(u).
    jac
        ``jac(x, a, b, ...)`` returns ∂model/∂θ, with a row for each y. It is seldom needed.
    method
        "lm", "dogleg", "gauss-newton", "newton" or "gradient-descent".
    strict
        False returns a fit that did not converge, instead of raising ConvergenceError.
    **tuning
        ``tolerance``, ``max_iterations``, ``scaling`` and ``retry``; ``scale`` for a loss; ``mu``
        and ``acceleration`` for "lm"; ``delta`` for "dogleg"; ``eta`` for the other methods; and
        ``batch_size``, ``learning_rate`` and ``seed`` for descent. The manual describes each.
    """
    require_function(model, "model")
    if jac is not None:
        require_function(jac, "jac")
    if has_counts := noise != "normal":
        choice(noise, "noise", ("normal", "poisson"))
    y = np.array(y) if plain_numbers(y) else y  # so that a long list is looked through only once
    is_real = not is_complex(y)
    if has_counts or not (is_real and by is shared is sigma_x is None):
        _require_compatible({
            "by": by is not None, "shared": shared is not None, "sigma_x": sigma_x is not None,
            'noise="poisson"': has_counts, "complex y": not is_real, "sigma": sigma is not None,
            "loss": loss is not None, "jac": jac is not None, 'method="newton"': method == "newton",
            "batch_size": tuning.get("batch_size") is not None,
        })  # fmt: skip
    curve: CurveModel
    if by is None:
        parameters, model = curve_parameters(model, p0, bounds, fixed)
        read, kind = (curve_data, CurveModel) if is_real else (complex_data, ComplexModel)
        data = read(x, y, sigma, model, parameters.some_values)
        curve = kind(data.model, data.inputs, data.shape, parameters.limits)
    else:
        parameters, data, curve = joint_curve(model, x, y, sigma, by, shared, p0, bounds, fixed)
    options = checked_options(method, loss, tuning, data.y_unit)
    jacobian = None if jac is None else partial(_at, jac, data.x)
    parts = curve.call, jacobian, parameters, data, curve, options, absolute_sigma
    if sigma_x is not None:
        same_index(x=x, y=y, sigma_x=sigma_x)
    if sigma_x is not None and len((inputs := UncertainInputs(data, sigma_x)).X):
        fit = DistanceProblem(*parts, inputs=inputs).solve(strict)
    else:
        solver: Any = CountsProblem if has_counts else Problem if by is None else JointProblem
        fit = solver(*parts).solve(strict)
    if type(y) is not np.ndarray:
        fit.y_name, fit.row_names = labels_of(y)
    return fit


_OWN_DERIVATIVES = "Leave jac out, and the derivatives are worked out."
_UNSUPPORTED = {
    ('noise="poisson"', "sigma"): "The variance of a count is its mean, so leave sigma out.",
    ('noise="poisson"', "sigma_x"): "For large counts, give sigma=np.sqrt(y) instead of noise.",
    ('noise="poisson"', "loss"): "For large counts, give sigma=np.sqrt(y) instead of noise.",
    ('noise="poisson"', "complex y"): "Counts are real.",
    ("sigma_x", "loss"): "Find the outliers with the loss alone, and then mask them.",
    ("sigma_x", "complex y"): "An x has one correction, which both parts would have to share.",
    ("sigma_x", 'method="newton"'): 'Use "lm" or "dogleg".',
    ("sigma_x", "batch_size"): "Leave batch_size out.",
    ("by", "complex y"): "Make each part a row of its own, with a column of x that says which.",
    **{(o, "jac"): _OWN_DERIVATIVES for o in ("by", "sigma_x", 'noise="poisson"', "complex y")},
}


def _require_compatible(given: dict[str, bool]) -> None:
    if given["shared"] and not given["by"]:
        raise ValueError("shared names the parameters that data sets have in common. Give by too.")
    for (one, other), mend in _UNSUPPORTED.items():
        if given[one] and given[other]:
            raise ValueError(f"{one} cannot be combined with {other}. {mend}")


def _at(jac: Callable[..., Any], x: Any, params: Floats) -> Any:
    return jac(fresh(x), *params)
