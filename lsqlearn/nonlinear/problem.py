"""A nonlinear problem: a function, its parameters and its data. It can be solved again and again.

Solving chooses the derivatives, minimises, and makes sure that a traced function told the truth.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lsqlearn.autodiff.differences import Differences
from lsqlearn.autodiff.tape import Tape, record, tape_of, trace
from lsqlearn.autodiff.tracer import ONLY_NEAR, Untraceable
from lsqlearn.core.errors import checked
from lsqlearn.core.fit import Fit
from lsqlearn.core.inputs.checks import finite, floats, same_length
from lsqlearn.core.noise import Likelihood
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import all_finite
from lsqlearn.nonlinear.batch import refit_all
from lsqlearn.nonlinear.curve_data import CurveData
from lsqlearn.nonlinear.dispatch import Sparse
from lsqlearn.nonlinear.iteration import Status
from lsqlearn.nonlinear.minimise import minimise
from lsqlearn.nonlinear.objective import Function, Objective, Target, objective_of
from lsqlearn.nonlinear.options import Options
from lsqlearn.nonlinear.parameters import Parameters
from lsqlearn.nonlinear.results import TITLES, Answer, least_squares_answer, reason_for, widened
from lsqlearn.nonlinear.robust.answer import robust_answer
from lsqlearn.nonlinear.steps.methods import NEWTON
from lsqlearn.nonlinear.untraced import Calls
from lsqlearn.nonlinear.user import CurveModel, UserFunction
from lsqlearn.nonlinear.verdict.tapes import confirmed_values, has_jacobian

# With fewer parameters than the first, a dense Jacobian is quick however many zeros it has. Up to
# the second it still serves a loss, a list of scalars, and a search when a sparse fit has failed.
FEWEST_SPARSE, MANY = 48, 100


@dataclass(eq=False)
class Problem:
    """``function`` and ``jac`` take all the parameters. Residuals have no ``model``, and y = 0."""

    function: Callable[[Any], Any]
    jac: Callable[[Floats], Any] | None
    parameters: Parameters
    data: CurveData
    model: CurveModel | None
    options: Options
    absolute_sigma: bool
    found: Floats | None = None

    @np.errstate(all="ignore")  # a trial step that overflows is simply rejected
    def solve(self, strict: bool) -> Fit:
        data, parameters = self.data, self.parameters
        rows = len(data.y) if data.used is None else int(data.used.sum())
        parameters.require_rows(rows, "y has" if self.model else "the residuals function returns")
        if self.options.loss is not None and data.target.whiten is not None:
            raise ValueError("A robust loss judges rows one by one, so sigma cannot be a matrix.")
        user = self.user()
        with Progress("nonlinear fit") as progress:
            traced = self._on_a_tape(user, progress)
            answer, values, derivatives = traced or self._on_numbers(user, progress)
        if isinstance(answer.verdict.run.R, Sparse) and not answer.verdict.converged:
            options = self.options
            if options.retry and not options.sparse and len(user.names) < MANY:
                self.options = options._replace(sparse=False)
                return Problem.solve(self, strict)
        fit = self.as_fit(answer, values, derivatives)
        if user.last_failure and not fit.converged:
            fit.reason += f" {user.last_failure}"
        if user.obstacle and not self.jac:
            fit.reason += f" The derivatives are not exact, as tracing stopped at {user.obstacle}."
        return checked(fit, strict)

    def user(self) -> UserFunction:
        """The function of the free parameters."""
        return UserFunction(
            self.parameters.of_the_free(self.function), "model" if self.model else "residuals",
            self.parameters.free_names, self.data.shape, self.data.used,
        )  # fmt: skip

    def as_fit(self, answer: Answer, values: Floats, derivatives: str) -> Fit:
        data, parameters, verdict = self.data, self.parameters, answer.verdict
        residuals, reason = values - data.y, reason_for(verdict, parameters)
        self.found = parameters.complete(verdict.run.theta)
        fields = answer.fields if parameters.all_free else widened(answer.fields, parameters)
        fit = Fit(
            self.found.copy(), parameters.names, residuals, converged=verdict.converged,
            reason=reason, method=TITLES[self.options.settings.method], **fields,
        )  # fmt: skip
        fit.problem, fit.derivatives, fit.weights = self, derivatives, data.weights
        if data.weights is not None and data.target.whiten is None:
            fit.root_weights = data.target.root_weights
            if data.used is not None:  # a masked row keeps its sigma, for the prediction band
                fit.root_weights = np.where(data.used, fit.root_weights, np.sqrt(data.weights))
        if (model := self.model) is not None:
            fit.model, fit.data_sets = model, model.data_sets
            fit.y, fit.y_unit = data.y, data.y_unit
        if self.options.loss is None:
            fit.likelihood = Likelihood(self.absolute_sigma, data.target.whiten)
        return fit

    @property
    def has_start(self) -> bool:
        return self.parameters.has_start

    @property
    def takes_vector(self) -> bool:
        return self.model is None or self.model.takes_vector

    def changed(
        self, y: Any = None, weights: Any = None, fixed: Mapping[str, float] | None = None
    ) -> Self:
        """The problem that `refit` solves."""
        assert self.found is not None
        parameters = self.parameters.starting_at(self.found).fixing(fixed)
        options, data = self.options._replace(retry=False), _changed(self.data, y, weights)
        return replace(self, parameters=parameters, options=options, data=data)

    @property
    def limits(self) -> Floats:
        return self.parameters.limits

    def refit(
        self,
        *,
        y: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        fixed: Mapping[str, float] | None = None,
    ) -> Fit:
        """Fit again from the answer, and stay in its basin, as profiles and the bootstrap need."""
        return self.changed(y, weights, fixed).solve(strict=True)

    def refit_many(self, Y: Floats) -> Floats | None:
        """The parameters for each row of Y, by compiled runs. NaN where one ends in any doubt."""
        assert self.found is not None
        parameters, data = self.parameters.starting_at(self.found), self.data
        if data.target.whiten is not None or self.jac is not None or self.sparse():
            return None
        call, names = parameters.of_the_free(self.function), parameters.free_names
        user = UserFunction(call, "model", names, data.shape, data.used)
        Y = Y if data.used is None else np.where(data.used, Y, 0.0)
        with np.errstate(all="ignore"):
            tape = trace(call, len(names), as_vector=self.takes_vector)
            if self.options.loss is not None or tape is None or not user.fits(tape.shape):
                return None
            options = self.options._replace(retry=False)
            return parameters.complete(
                refit_all(user, tape, Y, data.target.root_weights, parameters, options)
            )

    def residuals_at(self, points: Floats) -> Floats:
        """What refits with every parameter held would give, for each row of values (k, n)."""
        function, residuals = self._of_all(), np.empty((len(points), len(self.data.y)))
        with np.errstate(all="ignore"):
            for params, row in zip(points, residuals, strict=True):
                np.subtract(function(params), self.data.y, row)
        return residuals

    def jacobian(self) -> Floats:
        """∂r/∂θ at the answer, (m, n), for residuals that have no model to give it."""
        assert self.found is not None
        J = np.empty((len(self.found), len(self.data.y)))
        with np.errstate(all="ignore"):
            Differences(self._of_all(), *self.limits).jacobian(self.found, J)
        return J.T

    def _of_all(self) -> UserFunction:
        label, data = "model" if self.model else "residuals", self.data
        return UserFunction(self.function, label, self.parameters.names, data.shape, data.used)

    def _on_a_tape(self, user: UserFunction, progress: Progress) -> Any:
        """The fit with exact derivatives, or None if there is no tape that can be trusted."""
        try:
            if (tape := self._tape(user)) is None:
                return None
            objective = self._objective(tape, progress)
            answer = self._answer(objective, user)
        except Untraceable as obstacle:
            user.obstacle, user.solver = str(obstacle), obstacle.solver
            return None
        verdict, bounds = answer.verdict, self.parameters.bounds
        values = confirmed_values(tape, user, verdict, objective, self._emphasis(answer), bounds)
        if values is None:
            user.obstacle = ONLY_NEAR if tape.is_local else ""
            return None
        if not self.jac:
            return answer, values, tape.derivatives
        theta = verdict.run.theta
        given = user.dense_jacobian(self.jac, self.parameters, theta, len(values))
        return (answer, values, "user") if has_jacobian(tape, user, theta, given) else None

    def _tape(self, user: UserFunction) -> Any:
        n, sparse, parameters, model = len(user.names), self.sparse(), self.parameters, self.model
        if sparse and self.jac:
            return None
        start = parameters.start if parameters.has_start and not sparse else None
        in_one_pass = None
        if start is not None and type(model) is CurveModel and self.function == model.call:
            in_one_pass = parameters.of_the_free(model.in_one_pass)
        result = record(
            user.call, n, as_vector=self.takes_vector, start=start, in_one_pass=in_one_pass,
            for_sparse=bool(sparse) and self.options.sparse,
        )  # fmt: skip
        if not user.fits(result.shape):
            return None
        if tape := sparse and sparse.sparse_tape(result, n, self.options):
            return tape
        self._require_memory(user)
        return tape_of(result, n)

    def _on_numbers(self, user: UserFunction, progress: Progress) -> tuple[Answer, Floats, str]:
        """The fit with the user's Jacobian, or with finite differences."""
        calls, sparse = Calls(user, self.parameters, self.options), self.sparse()
        if not (function := sparse and calls.as_sparse(sparse, self.jac, len(self.data.y))):
            self._require_memory(user)
            function = calls.as_dense(self.jac, self.takes_vector)
        answer = self._answer(self._objective(function, progress), user)
        run = answer.verdict.run
        return answer, calls.final_values(function, run.theta, run.status), function.derivatives

    def sparse(self) -> Any:
        """The module that tries the problem as a sparse one, or None if it is to be dense."""
        options, wish = self.options, self.options.sparse
        n = len(self.parameters.start)
        if wish is False or (n < FEWEST_SPARSE and not (wish and n)):
            return None
        if not wish and n < MANY and (options.loss is not None or not self.takes_vector):
            return None
        needs_dense = {
            'method="newton"': options.settings.method == NEWTON,
            "batch_size or learning_rate": options.batch_size or options.learning_rate,
            "a matrix for sigma": self.data.target.whiten is not None,
            "a search for p0": not self.has_start,
        }
        for what, is_so in needs_dense.items():
            if is_so and wish:
                raise ValueError(f"A sparse fit, or one by_row, cannot be made with {what}.")
            if is_so:
                return None
        from lsqlearn.nonlinear.sparse import choice  # SciPy's sparse matrices are slow to import

        return choice

    def _require_memory(self, user: UserFunction) -> None:
        if len(user.names) >= MANY:
            from lsqlearn.nonlinear.sparse.jacobians import require_memory

            require_memory(len(self.data.y), len(user.names), user.obstacle)

    def _answer(self, objective: Objective, user: UserFunction) -> Answer:
        options, start, bounds = self.options, self.parameters.start, self.parameters.bounds
        if hasattr(objective.function, "sparse_jacobian"):
            sparse = self.sparse()
            return sparse.sparse_answer(objective, options, start, bounds, self.absolute_sigma)
        answer = self._minimised(objective, start, bounds)
        run = answer.verdict.run
        if run.status != Status.NOT_FINITE or not options.retry or np.isnan(start).any():
            return answer
        if all_finite(user.at_start(start, may_overflow=True)) and type(objective.function) is Tape:
            return answer  # only the tape is at fault, and finite differences may do
        answer = self._minimised(objective, np.full(len(start), np.nan), bounds)
        note = "At p0 the model overflowed, so a search found another start."
        return answer._replace(verdict=answer.verdict._replace(note=note))

    def _minimised(self, objective: Objective, start: Floats, bounds: Floats) -> Answer:
        if self.options.loss is not None:
            return robust_answer(objective, self.options, start, bounds, self.absolute_sigma)
        verdict = minimise(objective, self.options, start, bounds)
        return least_squares_answer(objective, self.options, verdict, self.absolute_sigma)

    def _objective(self, function: Function, progress: Progress) -> Objective:
        inputs = self.model.columns if self.model else lambda: np.empty((0, len(self.data.y)))
        return objective_of(function, self.data.target, inputs, progress)

    def _emphasis(self, answer: Answer) -> Any:
        """How much each row counted in the end."""
        _, root_weights, whiten = self.data.target
        if whiten is not None:
            assert self.data.weights is not None
            return np.sqrt(self.data.weights) * (root_weights if len(root_weights) else 1.0)
        if (robust := answer.fields.get("robust_weights")) is not None:
            return np.sqrt(robust) * (root_weights if len(root_weights) else 1.0)
        return root_weights


def _changed(data: CurveData, y: Any, weights: Any) -> CurveData:
    """The same rows with other values or weights. Masked rows stay out."""
    m, (values, root_weights, whiten) = len(data.y), data.target
    shown = ~np.isnan(data.y)
    if y is not None:
        if np.iscomplexobj(y) and 2 * np.size(y) == m:
            y = np.r_[np.ravel(y).real, np.ravel(y).imag]
        same_length("y", (values := floats(y, "y").ravel()).size, "the fit", m)
        values = finite(np.where(shown, values, 0.0), "y")
        data = data._replace(y=np.where(shown, values, np.nan))
    if weights is not None:
        same_length("weights", (weights := floats(weights, "weights").ravel()).size, "the fit", m)
        if (weights := finite(np.where(shown, weights, 0.0), "weights")).min() < 0:
            raise ValueError(f"weights holds {weights.min():g}, but a weight cannot be negative.")
        root_weights, whiten = np.sqrt(weights), None
        data = data._replace(weights=weights)
    return data._replace(target=Target(values, root_weights, whiten))
