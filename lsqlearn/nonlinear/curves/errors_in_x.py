"""Errors in x: orthogonal distance regression, as ODRPACK defines it.

It minimises Σ ((h(θ, x + δ) − y)/σy)² + (δ/σx)² over θ and a correction δ to each x.
"""

from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lsqlearn.autodiff.tape import LoadedProgram, Tape
from lsqlearn.autodiff.tracer import Tracer
from lsqlearn.core.errors import ConvergenceError
from lsqlearn.core.fit import Fit
from lsqlearn.core.noise import Likelihood
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import norm
from lsqlearn.nonlinear.curves.data_sets import JointModel
from lsqlearn.nonlinear.curves.distances import TOLERANCE, Distances
from lsqlearn.nonlinear.curves.misfits import FACTOR, NoiseProblem
from lsqlearn.nonlinear.curves.rows import UncertainInputs
from lsqlearn.nonlinear.curves.starts import TIE, Start, is_determined, tuned
from lsqlearn.nonlinear.objective import UNWEIGHTED, Objective, sizes_of
from lsqlearn.nonlinear.results import Answer, least_squares_answer
from lsqlearn.nonlinear.run import run_from
from lsqlearn.nonlinear.user import UserFunction
from lsqlearn.nonlinear.verdict.explained import SIGNIFICANT, WELL_EXPLAINED

# The offset at which plain least squares hands over.
ROUGH = 0.1
MOST_LOOKS = 5


class MovingCurve:
    """The model as a function of its parameters, at the inputs ``X``.

    Traced, those are constants that can be changed afterwards, and ``constants`` says which.
    """

    def __init__(self, model: Any, inputs: UncertainInputs, X: Floats) -> None:
        self._model, self._inputs, self.X = model, inputs, X
        self.constants: tuple[int, ...] = ()

    def __call__(self, params: Any) -> Any:
        columns: Any = self.X
        if type(params) is not np.ndarray:
            some = params if type(params) is Tracer else [p for p in params if type(p) is Tracer][0]
            graph = some.graph
            # Tracing would rely on a bare constant, and a sparse pattern on any of its zeros.
            zero = graph.lift(0.0) if graph.for_sparse is False else 0.0 * some.ravel()[0]
            self.constants = tuple(range(first := len(graph.constants), first + len(columns)))
            columns = [graph.lift(columns[k]) + zero for k in range(len(columns))]
        return self._model.at(self._inputs.moved_to(columns), params)


@dataclass(eq=False)
class DistanceProblem(NoiseProblem):
    """A first try is improved by plain least squares, which is far quicker."""

    inputs: Any = None
    feet: Any = None
    sigma_y: Any = None

    def starts(self) -> Iterator[Start]:
        p0, target, retry = self.parameters.values, self.data.target, self.options.retry
        if self.has_start and retry and type(self.model) is not JointModel:
            yield Start(p0, margin=-TIE, is_brief=True)
        if retry or not self.has_start:
            plain: Any = self.plain(target).solve(strict=False)
            yield Start(plain.params)
        if self.has_start:
            yield Start(p0, margin=SIGNIFICANT)
        if retry:
            # A line cannot turn through the vertical, and the answer may lie on the other side.
            mirrored = plain.problem.changed(y=2 * target.y[self.used].mean() - target.y)
            yield Start(mirrored.solve(False).params, "It began at a fit of the opposite slope.")

    def is_final(self, fit: Any) -> bool:
        """Large errors in x can blur a feature until least squares loses it."""
        y, r = self.data.y, fit.residuals
        if self.data.used is not None:
            y, r = y[self.used], r[self.used]
        is_clear = fit.problem.is_clear or (is_determined(fit) and not fit.problem.start.is_brief)
        return is_clear and norm(r) <= WELL_EXPLAINED * sizes_of(y, UNWEIGHTED)[1]

    def as_fit(self, answer: Answer, values: Floats, derivatives: str) -> Fit:
        fit, sigma_x = super().as_fit(answer, values, derivatives), self.inputs.sigmas
        sigma_x = sigma_x[0] if len(sigma_x) == 1 else sigma_x
        fit.weights, fit.root_weights = self.weights, None
        fit.likelihood = Likelihood(self.absolute_sigma, sigma_y=self.sigma_y, sigma_x=sigma_x)
        if self.data.weights is None:
            fit.reason += " No sigma was given, so each y was taken to have a sigma of 1."
        return fit

    def _from(self, start: Start) -> Self:
        descent = super()._from(start)
        descent.function = MovingCurve(self.model, self.inputs, self.inputs.X)
        return descent

    def _on_a_tape(self, user: UserFunction, progress: Progress) -> Any:
        return super()._on_a_tape(user, progress) if user.names else None

    def _answer(self, plain: Objective, user: UserFunction) -> Answer:
        model, theta = plain.function, self.parameters.start
        curve: Any = self.function
        X, y, precision = self.inputs.X, plain.y, plain.root_weights
        if self.feet is None and not (type(model) is Tape and model.program.is_by_row):
            self._require_separate_rows(user, curve, theta)
        if self.start.is_brief and not hasattr(model, "sparse_jacobian"):
            settings = tuned(self.options, tolerance=ROUGH).settings
            theta = run_from(plain, settings, theta, self.parameters.bounds).theta
        self.parameters.require_rows(rows := plain.rows, "y has")
        used = UNWEIGHTED if rows == len(y) else np.sign(precision)
        precision = precision if len(precision) else np.ones(len(y))
        self.sigma_y = np.reciprocal(np.where(used, precision, 1.0) if len(used) else precision)
        constants = curve.constants if isinstance(model, LoadedProgram) else ()
        distances = Distances(model, len(theta), constants, (X, self.inputs.sigmas, y, precision))
        # Distances are compared with zero, but a fit is good or poor beside the spread of y.
        target = np.zeros(len(y)), used, None, 0.0, plain.spread
        objective = Objective(distances.as_function(), *target, plain.inputs, plain.progress)
        objective, options = self._prepared(objective, TOLERANCE)
        curve.X = distances.feet
        verdict = self._downhill(objective, options, theta)
        for _ in range(MOST_LOOKS):
            if not distances.look_further(verdict.run.theta, rows):
                break
            verdict = self._downhill(objective, options, verdict.run.theta)
        else:
            distances.move_to(verdict.run.theta)
        self.feet, self.weights = distances.feet.copy(), np.square(distances.rows[FACTOR])
        distances.place(X)
        curve.X = X
        return least_squares_answer(objective, options, verdict, self.absolute_sigma)

    def _require_separate_rows(self, user: UserFunction, curve: Any, theta: Floats) -> None:
        """Move every other x, and see that the values of the other rows stay."""
        X, before = self.inputs.X, user(theta)
        step = 1e-3 * np.minimum(self.inputs.sigmas, np.ptp(X, axis=1, keepdims=True))
        for moved in (odd := np.arange(X.shape[1]) % 2 == 1, ~odd):
            curve.X = X + step * moved
            change, curve.X = user(theta) - before, X
            change[~np.isfinite(change)] = 0.0
            if norm(change[~moved]) > 1e-3 * norm(change[moved]) + 1e-12 * norm(before):
                raise ValueError(
                    "With sigma_x, the model's value for each row must depend on that row's x "
                    "alone. Work out such things as x.mean() or x[0] outside the model."
                )

    def true_x(self) -> Floats:
        """x + δ at the answer: (m,) for one uncertain input, and otherwise (k, m)."""
        return (self.feet[0] if len(self.feet) == 1 else self.feet).copy()

    def resample(self, rng: np.random.Generator, noise: float) -> Floats:
        """The parameters for points drawn afresh about the feet, or NaN if that fit fails."""
        inputs, used = copy(self.inputs), self.used
        with np.errstate(all="ignore"), suppress(ValueError, ConvergenceError):
            h = np.ravel(MovingCurve(self.model, inputs, self.feet)(self.found))
            y = rng.normal(np.where(used, h, 0.0), noise * self.sigma_y * used)
            inputs.X = rng.normal(self.feet, noise * inputs.sigmas)
            return replace(self, inputs=inputs).refit(y=y).params
        return np.full(len(self.parameters.names), np.nan)
