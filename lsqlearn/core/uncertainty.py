"""Standard errors, and the half-widths of intervals and bands."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lsqlearn.core.inputs.checks import number
from lsqlearn.core.types import Flags, Floats, Ints
from lsqlearn.core.vectors import row_lengths

# A row whose leverage is this near to 1 settles a parameter alone, and has no residual.
ALONE = 1e-9


@dataclass(eq=False)
class Uncertainty:
    """The sampling distribution of a fit's parameters.

    The covariance is kept as its square root, ``cov = noise² · root @ root.T``. A band computed
    from the covariance itself would lose twice as many digits when x is far from zero.

    root
        (n, k). For a full-rank fit with design QR, this is R⁻¹.
    noise
        The standard deviation of an observation of weight 1. Infinite if it cannot be estimated.
    dof
        The degrees of freedom behind ``noise``. Infinite if it was known in advance.
    null
        (n, q) directions in which the parameters can move without changing the fit, with
        entries that are only rounding error set to zero.
    param_dof
        (n,) degrees of freedom behind each standard error, where they differ, as in a sandwich.
    """

    root: Floats
    noise: float
    dof: float
    null: Floats | None = None
    param_dof: Floats | None = None

    @property
    def rank(self) -> int:
        return self.root.shape[1]

    @property
    def held(self) -> Flags:
        """The parameters that are fixed, by name or by constraints."""
        moves: Any = self.root.any(axis=1)
        return ~moves if self.null is None else ~(moves | self.null.any(axis=1))

    def among(self, free: Ints, n: int) -> "Uncertainty":
        """The same, as the ``free`` ones of n parameters. The others are known exactly."""

        def placed(rows: Any, fill: float) -> Any:
            if rows is None:
                return None
            whole = np.empty((n, *rows.shape[1:]))
            whole.fill(fill)
            whole[free] = rows
            return whole

        root, null = placed(self.root, 0), placed(self.null, 0)
        return Uncertainty(root, self.noise, self.dof, null, placed(self.param_dof, self.dof))

    def _deviations(self) -> Any:
        return row_lengths(self.root)

    def _deviations_of(self, gradients: Floats) -> Floats:
        return row_lengths(gradients @ self.root)

    def stderr_of(self, gradients: Floats) -> Floats:
        """Standard errors of the quantities whose gradients in θ are the rows given."""
        if math.isinf(self.noise):
            return np.full(len(gradients), np.inf)
        stderr = self.noise * self._deviations_of(gradients)
        if self.null is not None:
            drift = np.abs(gradients @ self.null)
            rounding = 1e-6 * (np.abs(gradients) @ np.abs(self.null))
            stderr[(drift > rounding).any(axis=1)] = np.inf
        return stderr

    def stderr(self) -> Any:
        if math.isinf(self.noise):
            return np.full(len(self.held), np.inf)
        if (deviations := self._deviations()) is None:  # a sparse fit that is too large to factor
            return None
        stderr = self.noise * deviations
        return stderr if self.null is None else np.where(self.null.any(axis=1), np.inf, stderr)

    def cov(self) -> Floats:
        unknown = np.isinf(self.stderr())
        with np.errstate(all="ignore"):
            scaled = self.noise * self.root
            cov = scaled @ scaled.T
        cov[unknown, :] = cov[:, unknown] = np.inf
        return cov

    def quantile(self, level: float) -> float:
        """How many standard errors a two-sided interval reaches to each side, for any quantity."""
        quantiles = self.quantiles(level)
        return float(quantiles if self.param_dof is None else quantiles.max())

    def quantiles(self, level: float) -> Any:
        """The same for the parameters alone: one number for all, or one for each."""
        from scipy.special import stdtrit  # slow to import, and most fits never need it

        level = number(level, "level", above=0, below=1)
        if self.param_dof is None:
            return stdtrit(float(self.dof), (1 + level) / 2) if self.dof > 0 else np.float64(np.inf)
        return np.where(self.param_dof > 0, stdtrit(self.param_dof, (1 + level) / 2), np.inf)


def estimated_noise(residual_norm: float, dof: float) -> float:
    """The usual estimate of the noise, from the length of the weighted residuals."""
    return residual_norm / dof**0.5 if dof > 0 else np.inf
