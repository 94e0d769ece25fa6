"""Counts, by maximum likelihood.

A count y with mean μ adds 2(μ − y − y log(μ/y)) to the deviance. Its signed square root is a
residual like any other, so the one iteration minimises the deviance, and the one verdict judges it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from lsqlearn.core.fit import Fit
from lsqlearn.core.inputs.checks import place
from lsqlearn.core.noise import Likelihood
from lsqlearn.core.types import Floats
from lsqlearn.core.uncertainty import Uncertainty
from lsqlearn.nonlinear.covariance import covariance_root
from lsqlearn.nonlinear.curves.noise import NoiseProblem
from lsqlearn.nonlinear.curves.starts import Start
from lsqlearn.nonlinear.linearisation import rank_tolerance
from lsqlearn.nonlinear.objective import Target

# An empty bin's residual, √(2μ), is infinitely steep at zero. So this much is added to y and μ.
TRACE = 1e-10
# A start may expect no counts where there are some. Larger additions forgive that, at first.
CUSHIONS = (1.0, 1e-2, 1e-5)
# A mean has been stopped by zero if its standard error is this many times itself.
STOPPED = 100.0
FROM_LEAST_SQUARES = "It began at a fit by plain least squares."
AT_ZERO = "The expected count reaches zero, where profiles are better than standard errors."


def deviance_residuals(mean: Any, y: Floats) -> Any:
    """±√(2(μ − y − y log(μ/y))) for y > 0, written so that nothing cancels where μ is near y."""
    ratio = mean / y
    u = ratio - 1
    series = np.polyval([2 / 6, -2 / 5, 2 / 4, -2 / 3, 1.0], u)
    return np.sqrt(y) * u * np.sqrt(np.where(abs(u) < 1e-3, series, 2 * (u - np.log(ratio)) / u**2))


@dataclass(eq=False)
class CountsProblem(NoiseProblem):
    def solve(self, strict: bool) -> Fit:
        y = np.where(self.used, self.plain.data.target.y, 0.0)
        if (wrong := (y < 0) | (np.abs(y - np.round(y)) > 1e-9 * (1 + y))).any():
            row = int(np.argmax(wrong))
            raise ValueError(
                f"{place('y', self.plain.data.shape, row)} is {y[row]:g}, but counts are whole "
                "and not negative. Fit the raw counts, and put the exposure or the background "
                "into the model."
            )
        return super().solve(strict)

    def starts(self) -> Iterator[Start]:
        plain, y = self.plain, self.plain.data.target.y
        if plain.options.retry or not plain.has_start:
            # Weights of 1/y would favour the bins that happen to be low.
            variance = np.maximum(y, 0.0) + (y[self.used].mean() or 1.0)
            target = Target(y, self.used / np.sqrt(variance))
            rough = replace(plain, data=plain.data._replace(target=target)).solve(strict=False)
            yield Start(rough.params, FROM_LEAST_SQUARES)
        if plain.has_start:
            yield Start(plain.parameters.values, is_p0=True)

    def is_final(self, fit: Fit) -> bool:
        """A low deviance says little where most bins are empty."""
        return False

    def descend(self, start: Floats) -> Fit:
        plain = self.plain.from_start(start)
        y, user = np.where(self.used, plain.data.target.y, 0.0), plain.user()
        mean = user.at_start(plain.parameters.start)
        is_possible = (np.where(y > 0, mean > 0, mean > -TRACE) | ~self.used).all()
        fit = self._with_cushion(start, y, TRACE * (y == 0)) if is_possible else None
        if fit is None or not fit.converged:
            for cushion in CUSHIONS:
                start = self._with_cushion(start, y, np.full(len(y), cushion)).params
            self._require_possible(user(start[plain.parameters.free]), y, start)
            fit = self._with_cushion(start, y, TRACE * (y == 0))
        return self._as_counts(fit, user(fit.params[plain.parameters.free]))

    def _with_cushion(self, start: Floats, y: Floats, cushion: Floats) -> Fit:
        """The fit of y + cushion by μ + cushion."""
        plain, y = self.plain.from_start(start), y + cushion
        # Below μ = 0 the residual goes straight on, and so pushes μ back up.
        at_zero = deviance_residuals(cushion, y)
        slope = np.where(cushion == y, y**-0.5, (1 - y / cushion) / at_zero)
        slope, level = np.where(cushion > 0, slope, 0.0), 2 * np.sqrt(y)
        function = partial(_stabilised, plain.function, y, cushion, slope, level)
        data = plain.data._replace(shape=y.shape, target=plain.data.target._replace(y=level))
        return replace(plain, function=function, data=data, absolute_sigma=True).solve(strict=False)

    def _require_possible(self, mean: Floats, y: Floats, params: Floats) -> None:
        if (impossible := (y > 0) & ~(mean > 0)).any():
            row, plain = int(np.argmax(impossible)), self.plain
            raise ValueError(
                f"{place('y', plain.data.shape, row)} is {y[row]:g}, but the model expects "
                f"{mean[row]:g} there even at its best "
                f"({plain.user().spell(params[plain.parameters.free])}), so the counts are "
                "impossible. Give the model a background, or choose another p0."
            )

    def _as_counts(self, fit: Fit, mean: Floats) -> Fit:
        fit.residuals, fit.likelihood = mean - self.plain.data.y, Likelihood(True, counts=True)
        variance = np.where(self.used, np.maximum(mean, 0.0) + TRACE, np.inf)
        if (own := fit.uncertainty) is not None and fit.model is not None:
            information = (
                self._dense_information if type(own) is Uncertainty else self._sparse_information
            )
            fit.uncertainty, is_stopped = information(fit, own, variance)
            if is_stopped and own.null is None:
                # Empty bins do not show that a mean is zero, only that it adds under one count.
                variance = np.maximum(variance, 1 / self.used.sum())
                fit.uncertainty, _ = information(fit, own, variance)
                fit.reason = f"{fit.reason} {AT_ZERO}"
        fit.weights = 1 / variance
        return fit

    def _dense_information(self, fit: Fit, own: Any, variance: Floats) -> tuple[Uncertainty, bool]:
        """(JᵀWJ)⁻¹ with W = 1/μ, the inverse of Fisher's information, and if zero stops a mean."""
        model: Any = fit.model
        J = np.where(self.used[:, None], model.gradient(None, fit.params), 0.0)
        parameters = self.plain.parameters
        R: Any = np.linalg.qr(J[:, parameters.free] / np.sqrt(variance)[:, None], mode="r")
        tolerance = rank_tolerance(len(J), 0.0 if fit.derivatives == "traced" else 1e-8)
        root, null = covariance_root(R, tolerance, np.ones(len(R), bool))
        fisher = parameters.widen(Uncertainty(root, 1.0, np.inf, null))
        is_stopped = null is None and (fisher.stderr_of(J) > STOPPED * variance).any()
        # An edge has no slope, so only the verdict knows its error.
        return fisher if fisher.root.shape == own.root.shape else own, bool(is_stopped)

    def _sparse_information(self, fit: Fit, own: Any, variance: Floats) -> tuple[Uncertainty, bool]:
        """The same, from the fit's own Jacobian, whose rows have the residuals' slopes in μ."""
        y = np.where(self.used, self.plain.data.target.y, 0.0)
        mean = np.maximum(fit.residuals + y, 0.0) + TRACE * (y == 0)
        y = y + TRACE * (y == 0)
        slopes = (1 - y / mean) / deviance_residuals(mean, y)
        slopes = np.where(abs(mean / y - 1) > 1e-7, slopes, y**-0.5)
        fisher = own.reweighted(np.where(self.used, variance**-0.5 / slopes, 0.0))
        least = STOPPED**2 * variance  # the leverage of a mean that has been stopped
        rows, leverages = fisher.leverages((least < 1) / least)
        return fisher, bool((leverages > least[rows]).any())


def _stabilised(
    model: Callable[[Any], Any],
    y: Floats,
    cushion: Floats,
    slope: Floats,
    level: Floats,
    params: Any,
) -> Any:
    """The residuals on top of 2√y, which has unit noise, and so gives the verdict its scale."""
    mean = np.ravel(model(params))
    positive = np.maximum(mean, 0.0)
    return level + deviance_residuals(positive + cushion, y) + slope * (mean - positive)
