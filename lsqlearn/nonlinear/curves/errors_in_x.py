"""Errors in x: orthogonal distance regression, as ODRPACK defines it.

It minimises Σ ((h(θ, x + δ) − y)/σy)² + (δ/σx)² over θ and a correction δ to each x.
"""

from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lsqlearn.autodiff.tape import LoadedProgram, Tape
from lsqlearn.autodiff.tracer import Tracer
from lsqlearn.core.errors import ConvergenceError
from lsqlearn.core.fit import Fit
from lsqlearn.core.noise import Likelihood
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import norm
from lsqlearn.nonlinear.curves.distances import TOLERANCE, Distances
from lsqlearn.nonlinear.curves.misfits import FACTOR
from lsqlearn.nonlinear.curves.noise import NoiseProblem
from lsqlearn.nonlinear.curves.rows import UncertainInputs
from lsqlearn.nonlinear.curves.starts import TIE, Descent, is_determined, tuned
from lsqlearn.nonlinear.objective import UNWEIGHTED, Objective, sizes_of
from lsqlearn.nonlinear.problem import Problem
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
            self.constants = tuple(range(len(graph.constants), len(graph.constants) + len(columns)))
            columns = [graph.lift(columns[k]) + zero for k in range(len(columns))]
        return self._model.at(self._inputs.moved_to(columns), params)


class DistanceDescent(Descent):
    """If ``is_rough``, the start is first improved by plain least squares, which is far quicker."""

    def __init__(
        self, problem: "DistanceProblem", start: Floats, is_rough: bool = False, **origin: Any
    ) -> None:
        super().__init__(problem.plain, start, **origin)
        self._inputs, self._is_rough = problem.inputs, is_rough
        self._is_refit = problem.feet is not None
        self.function = self._curve = MovingCurve(self.model, self._inputs, self._inputs.X)

    def as_fit(self, answer: Answer, values: Floats, derivatives: str) -> Fit:
        fit, sigma_x = super().as_fit(answer, values, derivatives), self._inputs.sigmas
        sigma_x, fit.weights = sigma_x[0] if len(sigma_x) == 1 else sigma_x, self._weights
        fit.likelihood = Likelihood(self.absolute_sigma, sigma_y=self._sigma_y, sigma_x=sigma_x)
        if self.data.weights is None:
            fit.reason += " No sigma was given, so each y was taken to have a sigma of 1."
        return fit

    def _on_a_tape(self, user: UserFunction, progress: Progress) -> Any:
        return super()._on_a_tape(user, progress) if user.names else None

    def _answer(self, plain: Objective, user: UserFunction) -> Answer:
        model, curve, theta = plain.function, self._curve, self.parameters.start
        X, y, precision = self._inputs.X, plain.y, plain.root_weights
        if not (self._is_refit or (type(model) is Tape and model.program.is_by_row)):
            self._require_separate_rows(user, theta)
        if self._is_rough and not hasattr(model, "sparse_jacobian"):
            settings = tuned(self.options, tolerance=ROUGH).settings
            theta = run_from(plain, settings, theta, self.parameters.bounds).theta
        precision = precision if len(precision) else np.ones(len(y))
        self.parameters.require_rows(rows := int(np.count_nonzero(precision)), "y has")
        used = UNWEIGHTED if rows == len(y) else np.sign(precision)
        self._sigma_y = np.reciprocal(np.where(used, precision, 1.0) if len(used) else precision)
        constants = curve.constants if isinstance(model, LoadedProgram) else ()
        distances = Distances(model, len(theta), constants, (X, self._inputs.sigmas, y, precision))
        # Distances are compared with zero, but a fit is good or poor beside the spread of y.
        target = np.zeros(len(y)), used, None, 0.0, plain.spread
        objective = Objective(distances.as_function(), *target, plain.inputs, plain.progress)
        objective, options = self._prepared(objective, TOLERANCE)
        curve.X = distances.feet
        verdict = self._downhill(objective, options, theta)
        for _ in range(MOST_LOOKS):
            if not distances.look_further(verdict.run.theta):
                break
            verdict = self._downhill(objective, options, verdict.run.theta)
        else:
            distances.move_to(verdict.run.theta)
        self.feet, self._weights = distances.feet.copy(), np.square(distances.rows[FACTOR])
        distances.place(X)
        curve.X = X
        return least_squares_answer(objective, options, verdict, self.absolute_sigma)

    def _require_separate_rows(self, user: UserFunction, theta: Floats) -> None:
        """Move every other x, and see that the values of the other rows stay."""
        X, before = self._inputs.X, user(theta)
        step = 1e-3 * np.minimum(self._inputs.sigmas, np.ptp(X, axis=1, keepdims=True))
        for moved in (odd := np.arange(X.shape[1]) % 2 == 1, ~odd):
            self._curve.X = X + step * moved
            change, self._curve.X = user(theta) - before, X
            change[~np.isfinite(change)] = 0.0
            if norm(change[~moved]) > 1e-3 * norm(change[moved]) + 1e-12 * norm(before):
                raise ValueError(
                    "With sigma_x, the model's value for each row must depend on that row's x "
                    "alone. Work out such things as x.mean() or x[0] outside the model."
                )


@dataclass(eq=False)
class DistanceProblem(NoiseProblem):
    """``feet`` are the last fit's."""

    inputs: UncertainInputs = field(kw_only=True)
    feet: Any = None

    def best(self) -> Fit:
        fit: Any = super().best()
        self.feet = fit.problem.feet
        return fit

    def descents(self) -> Iterator[Descent]:
        plain, p0 = self.plain, self.plain.parameters.values
        has_start, retry = plain.has_start, plain.options.retry
        if has_start and retry and type(plain) is Problem:
            yield DistanceDescent(self, p0, is_rough=True, margin=-TIE).briefly()
        if retry or not has_start:
            yield DistanceDescent(self, plain.solve(strict=False).params)
        if has_start:
            yield DistanceDescent(self, p0, margin=SIGNIFICANT)
        if retry:
            # A line cannot turn through the vertical, and the answer may lie on the other side.
            y, note = plain.data.target.y, "It began at a fit of the opposite slope."
            mirrored = plain.changed(y=2 * y[self.used].mean() - y).solve(strict=False)
            yield DistanceDescent(self, mirrored.params, note=note)

    def is_final(self, fit: Fit) -> bool:
        """Large errors in x can blur a feature until least squares loses it."""
        y, r = self.plain.data.y, fit.residuals
        if self.plain.data.used is not None:
            y, r = y[self.used], r[self.used]
        return is_determined(fit) and norm(r) <= WELL_EXPLAINED * sizes_of(y, UNWEIGHTED)[1]

    def true_x(self) -> Floats:
        """x + δ at the answer: (m,) for one uncertain input, and otherwise (k, m)."""
        return (self.feet[0] if len(self.feet) == 1 else self.feet).copy()

    def resample(self, rng: np.random.Generator, noise: float) -> Floats:
        """The parameters for points drawn afresh about the feet, or NaN if that fit fails."""
        found, inputs, precision = self.plain.found, copy(self.inputs), self.plain.data.target[1]
        assert found is not None
        sigma_y = 1 / np.where(self.used, precision if len(precision) else 1.0, np.inf)
        with np.errstate(all="ignore"), suppress(ValueError, ConvergenceError):
            h = np.ravel(MovingCurve(self.plain.model, inputs, self.feet)(found))
            y = rng.normal(np.where(self.used, h, 0.0), noise * sigma_y)
            inputs.X = rng.normal(self.feet, noise * inputs.sigmas)
            return replace(self, inputs=inputs).refit(y=y).params
        return np.full(len(found), np.nan)


def with_errors_in_x(plain: Problem, sigma_x: Any) -> Problem | DistanceProblem:
    """The problem itself, if every x is exact."""
    if plain.data.target.whiten is not None:
        raise ValueError(
            "sigma_x cannot be combined with a matrix for sigma: rows must be independent."
        )
    inputs = UncertainInputs(plain.data, sigma_x)
    return DistanceProblem(plain, inputs=inputs) if len(inputs.X) else plain
