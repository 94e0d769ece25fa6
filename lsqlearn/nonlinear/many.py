"""``curve_fit_many``: one model, fitted to thousands of curves on all cores.

Every curve first gets the compiled run that ``curve_fit`` would give it, and the same first look
from the verdict. Those that this leaves in any doubt are fitted one by one.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsqlearn.autodiff.tape import trace
from lsqlearn.core.errors import checked
from lsqlearn.core.fit import Fit
from lsqlearn.core.inputs.checks import finite
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import Flags, Floats
from lsqlearn.core.vectors import row_lengths
from lsqlearn.nonlinear.batch import Block, new_block, run_block
from lsqlearn.nonlinear.curve_data import BatchData, batch_data, curve_data
from lsqlearn.nonlinear.fits import Fits
from lsqlearn.nonlinear.iteration import Status
from lsqlearn.nonlinear.options import Options, checked_options, require_function
from lsqlearn.nonlinear.parameters import Parameters, curve_parameters
from lsqlearn.nonlinear.problem import Problem
from lsqlearn.nonlinear.results import REASONS, status_reason
from lsqlearn.nonlinear.robust.batch import run_robust_block
from lsqlearn.nonlinear.run import on_bound
from lsqlearn.nonlinear.user import CurveModel, UserFunction

_REASONS = np.array(["", *(REASONS.get(status, "") for status in Status)], dtype=object)


def curve_fit_many(
    model: Callable[..., Any],
    x: Any,
    Y: Any,
    p0: Any = None,
    *,
    sigma: ArrayLike | None = None,
    absolute_sigma: bool = False,
    bounds: Any = None,
    fixed: Mapping[str, float] | None = None,
    loss: Any = None,
    method: str = "lm",
    strict: bool = False,
    **tuning: Any,
) -> Fits:
    """Fit ``model(x, a, b, ...)`` to each row of Y.

    ``p0`` is one start for all, or has a row for each curve. ``sigma`` is one number, one for
    each x, or shaped like Y. The rest is as in `curve_fit`. A curve that fails, or holds a NaN,
    is marked in the result and affects no other. With ``strict``, it raises instead.
    """
    require_function(model, "model")
    parameters, model = curve_parameters(model, p0, bounds, fixed, many=True)
    data = batch_data(x, Y, sigma, model, parameters.some_values)
    options = checked_options(method, loss, tuning, data.y_unit)
    (count, m), starts = data.Y.shape, parameters.values
    if starts.shape[:-1] not in ((), (1,), (count,)):
        raise ValueError(
            f"p0 has shape {starts.shape}, but Y has {count} rows, one for each curve."
        )
    parameters.require_rows(m, "each row of Y has")
    parameters = parameters.starting_at(np.broadcast_to(starts, (count, starts.shape[-1])))
    curve = CurveModel(data.model, data.inputs, (m,), parameters.limits)
    batch = Batch(curve, parameters, data, data.Y, options, absolute_sigma)

    with np.errstate(all="ignore"), Progress("curve_fit_many", count) as progress:
        fits, done = batch.fit_compiled(progress)
        for finished, k in enumerate(np.flatnonzero(~done), start=int(done.sum())):
            progress.update(finished, "curves")
            _fit_alone(fits, int(k), strict)
    return fits


@dataclass(eq=False)
class Batch:
    """The problems of all the curves. ``parameters`` has a row of starts for each."""

    model: CurveModel
    parameters: Parameters
    data: BatchData
    Y: Floats
    options: Options
    absolute_sigma: bool

    def fit(self, k: int) -> Fit:
        data, starts = self.data, self.parameters.values
        parameters = self.parameters.starting_at(starts[k].copy())
        finite(np.where(np.isnan(starts[k]) & self._searched, 0.0, starts[k]), "p0")
        y = self.Y[k] if data.hidden is None else np.ma.array(self.Y[k], mask=data.hidden[k])
        sigma = None if data.sigmas is None else data.sigmas[k]
        one = curve_data(data.x, y, sigma, data.model, parameters.some_values)
        one = one._replace(y_unit=data.y_unit)
        arguments = parameters, one, self.model, self.options, self.absolute_sigma
        return Problem(self.model.call, None, *arguments).solve(strict=False)

    def predict(self, x: Any, params: Floats) -> Floats:
        return self.model.predict(x, params)

    def fit_compiled(self, progress: Progress) -> tuple[Fits, Flags]:
        """The fits, and which of them are done."""
        parameters, hidden, (count, m) = self.parameters, self.data.hidden, self.Y.shape
        call, names = parameters.of_the_free(self.model.call), parameters.free_names
        user, block = UserFunction(call, "model", names, (m,)), self._new_block()
        options, tape = self.options, trace(call, len(names), as_vector=False)
        if not self._searched.any():
            self._require_a_usable_start(user, block.params)
            job = block, user, tape, parameters.bounds, options, self.model.columns(), progress
            run_robust_block(*job, self.absolute_sigma) if options.loss else run_block(*job)

        rows = m if hidden is None else m - hidden.sum(axis=1)
        is_scaled = self.absolute_sigma or options.loss
        noise = np.ones(count) if is_scaled else block.sizes / np.sqrt(rows - len(names))
        roots = block.roots * noise[:, None, None]
        stderr, cov = row_lengths(roots.reshape(count * len(names), len(names))), roots @ roots.mT
        if not parameters.all_free:
            cov = parameters.complete(parameters.complete(cov, 0.0).mT, 0.0)
        reasons = _REASONS[block.statuses]
        if np.isfinite(bounds := parameters.bounds).any():
            for k in np.flatnonzero(on_bound(block.params, bounds).any(axis=1) * block.statuses):
                reasons[k] = status_reason(block.statuses[k], 0, block.params[k], parameters)
        fits = Fits(
            parameters.names, parameters.complete(block.params),
            parameters.complete(stderr.reshape(block.params.shape), 0.0), cov,
            np.subtract(block.values, self.Y, out=block.values), block.sizes**2 / 2,
            np.full(count, "converged", "U13"), reasons, self,
        )  # fmt: skip
        return fits, block.statuses > 0

    @property
    def _searched(self) -> Any:
        """The parameters for which no curve has a start."""
        starts = self.parameters.values
        return np.isnan(starts if starts.strides[0] else starts[:1]).all(axis=0)

    def _require_a_usable_start(self, user: UserFunction, starts: Floats) -> None:
        """A model that fails at every start is the caller's mistake, and not that of one curve."""
        for start in starts[:0:-1] if self.parameters.values.strides[0] else ():
            if np.isfinite(user(start)).all():
                return
        user.at_start(starts[0], self.options.retry)

    def _new_block(self) -> Block:
        Y, hidden, sigmas = self.Y, self.data.hidden, self.data.sigmas
        root_weights = np.empty((len(Y), 0))
        if sigmas is not None:
            root_weights = np.where((sigmas > 0) & (sigmas < np.inf), 1 / sigmas, np.nan)
        if hidden is not None:
            Y = np.where(hidden, 0.0, Y)
            root_weights = np.where(hidden, 0.0, 1.0 if sigmas is None else root_weights)
        return new_block(Y, root_weights, self.parameters.start)


def _fit_alone(fits: Fits, k: int, strict: bool) -> None:
    try:
        fit = fits[k]
    except ValueError as error:
        if strict:
            raise ValueError(f"In curve {k}: {error}") from error
        fit, fits.status[k], fits.reason[k] = None, "invalid", str(error)
    else:
        fits.status[k] = "converged" if fit.converged else "not converged"
        fits.reason[k], fit.reason = fit.reason, f"In curve {k}: {fit.reason}"
        checked(fit, strict)
    for field in ("params", "stderr", "cov", "residuals", "cost"):
        getattr(fits, field)[k] = getattr(fit, field) if fit and fit.converged else np.nan
