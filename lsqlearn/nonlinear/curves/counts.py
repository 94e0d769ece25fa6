"""Counts, by maximum likelihood.

A count y with mean μ adds 2(μ − y − y log(μ/y)) to the deviance. Its signed square root is a
residual like any other, so the one iteration minimises the deviance, and the one verdict judges it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numba import carray

from lsqlearn.autodiff.forward import Forward
from lsqlearn.core.fit import Fit
from lsqlearn.core.inputs.checks import place
from lsqlearn.core.kernel import kernel
from lsqlearn.core.noise import Likelihood
from lsqlearn.core.types import Floats
from lsqlearn.core.uncertainty import Uncertainty
from lsqlearn.core.vectors import dot, row_lengths
from lsqlearn.nonlinear.covariance import covariance_root, independence
from lsqlearn.nonlinear.curves.data_sets import JointModel
from lsqlearn.nonlinear.curves.joint import sums_by_set
from lsqlearn.nonlinear.curves.misfits import FACTOR, RESIDUAL, VALUE, Misfits, NoiseProblem
from lsqlearn.nonlinear.curves.starts import TIE, Start
from lsqlearn.nonlinear.linearisation import compress, rank_tolerance
from lsqlearn.nonlinear.objective import Objective, Target, objective_of, weigh
from lsqlearn.nonlinear.results import Answer, least_squares_answer
from lsqlearn.nonlinear.user import UserFunction
from lsqlearn.nonlinear.verdict.explained import SIGNIFICANT, WELL_EXPLAINED

# The last digits come slowly where bins are empty. This offset leaves a millionth of a standard
# error, in a million bins.
TOLERANCE = 1e-9
# A fit that leaves only Poisson noise is sound if that is under this share of the variance.
MOSTLY = 1 / 3
# An empty bin's residual, √(2μ), is infinitely steep at zero. So this much is added to y and μ.
TRACE = 1e-10
# A start may expect no counts where there are some. Larger additions forgive that, at first.
CUSHIONS = (1.0, 1e-2, 1e-5)
# A mean has been stopped by zero if its standard error is this many times itself.
STOPPED = 100.0
_ROOT_HALF = int(np.float64(0.5**0.5).view(np.int64))
FROM_LEAST_SQUARES = "It began at a fit by plain least squares."
AT_ZERO = "The expected count reaches zero, where profiles are better than standard errors."


@kernel(allocates=False)
def log(x: float) -> float:
    """As k log 2 + 2 artanh s, with k read off the bits. Unlike `math.log`, this vectorises."""
    bits = np.float64(x).view(np.int64)
    k = (bits - _ROOT_HALF) >> 52
    near_one = np.int64(bits - (k << 52)).view(np.float64)
    s, series = (near_one - 1) / (near_one + 1), 0.0
    for odd in range(21, 1, -2):
        series = (series + 1 / odd) * (s * s)
    return k * math.log(2) + 2 * (s + s * series) if x > 1e-307 else -math.inf


@kernel(allocates=False)
def deviance_residual(mean: float, y: float) -> tuple[float, float]:
    """r = ±√(2(μ − y − y log(μ/y))) for y > 0, and its slope in μ, which is (1 − y/μ)/r."""
    ratio = mean / y
    u = ratio - 1
    if abs(u) < 1e-5:
        return math.sqrt(y) * u * (1 - u / 3), (1 - 2 * u / 3) / math.sqrt(y)
    r = math.copysign(math.sqrt(2 * y * (u - log(ratio))), u)
    return r, u / (ratio * r)


def _step(operands: Any, size: Any, shape: Any, data: Any) -> None:
    """The dial is the cushion, if any. Below μ = 0 the residual goes straight on, to push it up."""
    rows, state = carray(operands[0], (3, shape[1])), carray(operands[2], (2, shape[1]))
    cushion = operands[3][0]
    for i in range(size[0]):
        mean, y, level = rows[VALUE, i], state[0, i], state[1, i]
        added, below = cushion if cushion > 0 or y > 0 else TRACE, min(mean, 0.0)
        r, rows[FACTOR, i] = deviance_residual(mean - below + added, y + added)
        rows[RESIDUAL, i] = level + r + rows[FACTOR, i] * below


class Deviances(Misfits):
    """The residuals on top of a ``level`` of 2√y, whose unit noise gives the verdict its scale."""

    def __init__(self, model: Any, n: int, y: Floats) -> None:
        super().__init__(model, n, _step, (0, 0, 2, len(y)))
        self.state[0] = y
        self.level = np.sqrt(4 * (y + TRACE), out=self.state[1])

    def information(self, theta: Floats, weights: Floats, is_smooth: bool) -> tuple[Any, bool]:
        """(JᵀWJ)⁻¹ for the Jacobian of the means, and whether zero has stopped one of those."""
        n, m, model, error = len(theta), len(weights), self.model, 0.0
        J, R, lengths, root = np.empty((n, m)), np.empty((n, n + 1)), np.empty(n), np.empty((n, n))
        root_weights, null = np.sqrt(weights, out=self.rows[FACTOR]), None
        if self.program:
            self.jacobian(theta, J)
        else:
            error, limits = 1e-8, (model.lower, model.upper)
            forward = Forward(model.function, m, *limits, model.ensemble)
            if not (is_smooth and forward.measure(theta, self.rows[VALUE], J, True)):
                error = max(error, model.jacobian(theta, J)[0])
            weigh(J, root_weights)
        compress(J, root_weights, R, lengths)
        if not independence(R, lengths, root) > (tolerance := rank_tolerance(m, error)):
            root, null = covariance_root(R, tolerance, np.ones(n, bool))
        # No leverage is above 1, so most fits need not work them out.
        may_be = root_weights[root_weights.argmax()] > STOPPED
        is_stopped = may_be and (row_lengths(J.T @ root) * root_weights > STOPPED).any()
        return Uncertainty(root, 1.0, math.inf, null), bool(is_stopped)

    def sparse_information(self, own: Any, weights: Floats) -> tuple[Any, bool]:
        """The same, from the fit's own Jacobian, whose rows have the residuals' slopes in μ."""
        fisher = own.reweighted(np.where(weights, np.sqrt(weights) / self.rows[FACTOR], 0.0))
        return fisher, (fisher.leverages((weights > STOPPED**2) * weights) > STOPPED**2).any()

    def second_derivatives(self, theta: Floats, j: int, out: Floats) -> None:
        """Differentiating r·r′ = 1 − y/μ gives r″."""
        self.move_to(theta)
        self.model.jacobian(theta, J := np.empty_like(out))
        self.model.second_derivatives(theta, j, out)
        (slope, r, mean), y = self.rows, self.state[0]
        bend = ((y + self.dial) / (mean + self.dial) ** 2 - slope**2) / (r - self.level)
        out[:] = slope * out + np.where(np.isfinite(bend) & (mean > 0), bend, 0.0) * J[j] * J


@dataclass(eq=False)
class CountsProblem(NoiseProblem):
    def starts(self) -> Iterator[Start]:
        self._require_counts(y := self.data.target.y)
        if self.has_start:
            yield Start(self.parameters.values, margin=-TIE)
        if self.options.retry or not self.has_start:
            # Weights of 1/y would favour the bins that happen to be low.
            variance = np.maximum(y, 0.0) + (y[self.used].mean() or 1.0)
            rough = self.plain(Target(y, self.used / np.sqrt(variance)))
            yield Start(rough.solve(strict=False).params, FROM_LEAST_SQUARES)

    def as_fit(self, answer: Answer, values: Floats, derivatives: str) -> Fit:
        fit = super().as_fit(answer, values, derivatives)
        fit.weights, fit.root_weights = self.weights, None
        fit.likelihood = Likelihood(True, counts=True)
        return fit

    def _answer(self, plain: Objective, user: UserFunction) -> Answer:
        theta, used = self.parameters.start, plain.root_weights
        deviances = Deviances(plain.function, len(theta), plain.y)
        target = Target(deviances.level, used)
        objective = objective_of(deviances.as_function(), target, plain.inputs, plain.progress)
        objective, options = self._prepared(objective, TOLERANCE)
        verdict, mean = self._downhill(objective, options, theta), deviances.rows[VALUE]
        if not verdict.converged:
            for cushion in (*CUSHIONS, 0.0):  # fit y + cushion by μ + cushion
                deviances.dial[0] = cushion
                deviances.refresh(theta)
                if cushion == 0:
                    self._require_possible(mean, user.spell(theta))
                theta = (verdict := self._downhill(objective, options, theta)).run.theta
        deviances.move_to(verdict.run.theta)
        weights = np.reciprocal(np.maximum(mean, 0.0) + TRACE)
        self.weights = np.where(used, weights, 0.0) if len(used) else weights
        self.is_clear = self.is_clear and self._is_sound(deviances, objective, verdict.run.size)
        answer = least_squares_answer(objective, options, verdict, absolute_sigma=True)
        if not (verdict.converged and len(theta)):
            return answer
        return self._with_information(answer, deviances, objective)

    def _is_sound(self, deviances: Deviances, objective: Objective, size: float) -> bool:
        """A low deviance alone says little, where most bins are empty. Each set is judged alone."""
        rows, level = deviances.rows, deviances.level
        sets = [[size**2, objective.spread**2, objective.rows]]
        if type(model := self.model) is JointModel:
            sets = sums_by_set(model, level, rows[RESIDUAL] - level, objective.root_weights)
        for k, (deviance, spread, count) in enumerate(sets):
            if not deviance < min(MOSTLY * spread, spread - SIGNIFICANT):
                return False
            if len(sets) > 1 or deviance >= WELL_EXPLAINED**2 * spread:
                own = model.rows[k] if type(model) is JointModel else slice(None)
                r, weights = rows[VALUE, own] - self.data.y[own], self.weights[own]
                r = np.where(weights, r, 0.0) if len(objective.root_weights) else r
                if not dot(r * r, weights) < count + 3 * (2 * count) ** 0.5:  # Pearson's χ²
                    return False
        return True

    def _with_information(self, answer: Answer, deviances: Deviances, objective: Any) -> Answer:
        """The errors are from Fisher's information, JᵀWJ with W = 1/μ."""
        verdict, own = answer.verdict, answer.fields["uncertainty"]
        if is_dense := type(verdict.root) is np.ndarray:
            is_smooth = getattr(objective.function, "turning", None) is not None
            information = partial(deviances.information, verdict.run.theta, is_smooth=is_smooth)
        else:
            information = partial(deviances.sparse_information, own)
        fisher, is_stopped = information(self.weights)
        if is_dense and (verdict.edges is not None or fisher.rank != verdict.root.shape[1]):
            return answer  # an edge has no slope, so only the verdict knows its error
        if is_stopped and verdict.null is None:
            # Empty bins do not show that a mean is zero, only that it adds under one count.
            self.weights = np.minimum(self.weights, objective.rows)
            fisher, verdict = information(self.weights)[0], verdict._replace(note=AT_ZERO)
        return Answer(verdict, answer.fields | {"uncertainty": fisher})

    def _require_possible(self, mean: Floats, where: str) -> None:
        y, used, _ = self.data.target
        for row in np.flatnonzero((mean <= 0) & (y > 0) & (used > 0 if len(used) else True))[:1]:
            raise ValueError(
                f"{place('y', self.data.shape, row)} is {y[row]:g}, but the model expects "
                f"{mean[row]:g} there even at its best ({where}), so the counts are impossible. "
                "Give the model a background, or choose another p0."
            )

    def _require_counts(self, y: Floats) -> None:
        if np.count_nonzero(y != np.abs(np.rint(y))):
            y = np.where(self.used, y, 0.0)
            for row in np.flatnonzero((y < 0) | (np.abs(y - np.rint(y)) > 1e-9 * (1 + y)))[:1]:
                raise ValueError(
                    f"{place('y', self.data.shape, row)} is {y[row]:g}, but counts are whole and "
                    "not negative. Fit the raw counts, and put the exposure or the background "
                    "into the model."
                )
