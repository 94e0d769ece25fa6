"""Standard errors, and the half-widths of intervals and bands."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # which loads scipy.special, a slow import, only when it is first used

from lsqlearn.core.inputs.checks import number
from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Flags, Floats, Ints
from lsqlearn.core.vectors import row_lengths

# A row whose leverage is this near to 1 settles a parameter alone, and has no residual.
ALONE = 1e-9
# The entries of a product that are held at one time, so that they stay in the cache.
STRIP = 2**16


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
            whole = np.full((n, *rows.shape[1:]), float(fill))
            whole[free] = rows
            return whole

        root, null = placed(self.root, 0), placed(self.null, 0)
        return Uncertainty(root, self.noise, self.dof, null, placed(self.param_dof, self.dof))

    def _deviations(self) -> Any:
        return row_lengths(self.root)

    def _deviations_of(self, gradients: Floats) -> Floats:
        return product_lengths(gradients, self.root)

    def stderr_of(self, gradients: Floats) -> Floats:
        """Standard errors of the quantities whose gradients in θ are the rows given."""
        if math.isinf(self.noise):
            return np.full(gradients.shape[0], np.inf)
        stderr = self._deviations_of(gradients)
        stderr *= self.noise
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
        return t_quantile(self.dof if self.param_dof is None else self.param_dof.min(), level)

    def quantiles(self, level: float) -> Any:
        """The same for the parameters alone: one number for all, or one for each."""
        if self.param_dof is None:
            return t_quantile(self.dof, level)
        return np.array([t_quantile(dof, level) for dof in self.param_dof.tolist()])


def t_quantile(dof: float, level: float) -> float:
    """The t that holds this share of Student's distribution between −t and t."""
    share = (1 + number(level, "level", above=0, below=1)) / 2
    return float(scipy.special.stdtrit(float(dof), share)) if dof > 0 else math.inf


def estimated_noise(residual_norm: float, dof: float) -> float:
    """The usual estimate of the noise, from the length of the weighted residuals."""
    return residual_norm / dof**0.5 if dof > 0 else np.inf


def product_lengths(G: Any, root: Floats) -> Floats:
    """The lengths of the rows of G @ root. A G that is one column short stands for [G, 1]."""
    (m, width), k = G.shape, root.shape[1]
    lengths, height = np.empty(m), max(STRIP // (k or 1), 256)
    offsets = root[width].copy() if width < len(root) else np.zeros(k)
    for first in range(0, m, height):
        columns = np.ascontiguousarray(root[:width].T @ G[first : first + height].T)
        column_lengths(columns, offsets, lengths[first : first + height])
    return lengths


@kernel(allocates=False)
def column_lengths(A: Floats, offsets: Floats, lengths: Floats) -> None:
    """Fill in the length of each column of A, once the offsets are added to it."""
    for i in range(len(lengths)):
        lengths[i] = 0.0
    for k in range(len(A)):
        offset = offsets[k]
        for i in range(len(lengths)):
            lengths[i] += (A[k, i] + offset) * (A[k, i] + offset)
    extremes = 0  # whose squares may have left a float's range
    for i in range(len(lengths)):
        lengths[i] = math.sqrt(lengths[i])
        extremes += (lengths[i] < 1e-140) | (lengths[i] > 1e140)
    for i in range(len(lengths) if extremes else 0):
        if lengths[i] < 1e-140 or lengths[i] > 1e140:
            lengths[i] = 0.0
            for k in range(len(A)):
                lengths[i] = math.hypot(lengths[i], A[k, i] + offsets[k])
