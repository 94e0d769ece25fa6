"""What a fit assumes about the noise in y, which is what its statistics rest on.

The caller's ``sigma`` is a standard deviation for each y, or the covariance matrix of them all.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lsqlearn.core.inputs.checks import either, finite, read, require_positive, spread
from lsqlearn.core.record import Record
from lsqlearn.core.types import Flags, Floats


@dataclass(frozen=True, eq=False)
class Whitening:
    """Undoes correlations. LLᵀ is the covariance of y, in which a masked row stands alone."""

    L: Floats

    def __call__(self, rows: Floats) -> None:
        """Apply L⁻¹ to each row of an array (k, m), in place."""
        from scipy.linalg.blas import dtrsm  # slow to import, and seldom needed

        rows[:] = dtrsm(1.0, self.L.T, rows.T, trans_a=True).T

    def of(self, kept: Flags | None) -> "Whitening":
        """For the rows that are not masked."""
        return self if kept is None or kept.all() else Whitening(self.L[np.ix_(kept, kept)])


class Likelihood(Record):
    """Normal noise of variance 1/weight, unless a field says otherwise. The cost is half of χ².

    absolute
        Whether the level of the noise was known, and not only its ratios from row to row.
    whiten
        For noise that is correlated between rows.
    counts
        Poisson noise. χ² is then the deviance, and the fit's weights are 1/μ.
    sigma_y, sigma_x
        For errors in x, whose weights combine the two.
    rank
        How many parameters were fitted in effect, for a fit that has no covariance to tell.
    """

    absolute: bool = False
    whiten: Whitening | None = None
    counts: bool = False
    sigma_y: Floats | None = None
    sigma_x: Floats | None = None
    rank: int | None = None


class Sigma(NamedTuple):
    """``weights`` are 1/σ². There are ``root_weights`` for independent rows, or else ``whiten``."""

    weights: Floats
    root_weights: Floats | None
    whiten: Whitening | None
    hidden: Flags | None


def read_sigma(sigma: Any, shape: tuple[int, ...], unit: Any, hidden: Flags | None) -> Sigma:
    """For a y of this shape and unit. The sigma of a row that is ``hidden`` may be anything."""
    if type(sigma) is float and 1e-150 < sigma < 1e150:  # the usual case, taken quickly
        both = np.empty((2, math.prod(shape)))
        both[0], both[1] = (1 / sigma) * (1 / sigma), 1 / sigma
        return Sigma(both[0], both[1], None, hidden)
    given, rows = read(sigma, "sigma"), math.prod(shape)
    is_matrix = given.values.shape == (rows, rows) and rows > 1
    values = spread(given, "sigma", unit, 2 if is_matrix else 1).values
    if given.mask is not None and given.mask.size == rows:
        hidden = either(hidden, given.mask)
    if is_matrix:
        if hidden is not None:
            values = np.where(hidden | hidden[:, None], np.eye(rows), values)
        whiten = _whitening(finite(values, "sigma"))
        return Sigma(1 / values.diagonal(), None, whiten, hidden)
    root_weights = 1 / standard_deviations(values, shape, hidden)
    with np.errstate(all="ignore"):
        return Sigma(root_weights * root_weights, root_weights, None, hidden)


def standard_deviations(sigma: Floats, shape: tuple[int, ...], hidden: Flags | None) -> Floats:
    rows = math.prod(shape)
    fits = sigma.size == 1 or sigma.shape == shape
    if not fits and sigma.squeeze().shape not in ((rows,), np.empty(shape).squeeze().shape):
        raise ValueError(
            f"sigma has shape {sigma.shape} but y has shape {shape}. Give one number, a sigma of "
            f"the same length as y, or a covariance matrix of shape {(rows, rows)}."
        )
    if hidden is not None and sigma.size == rows:
        sigma = np.where(hidden, 1.0, sigma.ravel())
    require_positive(finite(sigma, "sigma"), "sigma")
    return np.full(rows, sigma.flat[0]) if sigma.size == 1 else sigma.ravel()


def _whitening(cov: Floats) -> Whitening:
    from scipy.linalg.lapack import dpotrf

    R, failed = dpotrf(cov.T)
    if not failed and np.count_nonzero(cov != cov.T):
        sizes = np.sqrt(cov.diagonal())
        failed = (np.abs(cov - cov.T) > 1e-6 * np.outer(sizes, sizes)).any()
    if failed:
        raise ValueError(
            "sigma is a matrix, so it must be the covariance of y: symmetric and positive definite."
        )
    return Whitening(R.T)
