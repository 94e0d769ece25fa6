"""Standard errors from the Jacobian at the minimum: cov = σ²(JᵀJ)⁻¹ = σ²R⁻¹R⁻ᵀ."""

import math

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Flags, Floats, Ints
from lsqlearn.core.vectors import fill, norm
from lsqlearn.linalg.triangular import forward_substitute
from lsqlearn.nonlinear.dispatch import dense_only


@kernel(allocates=False)
def independence(R: Floats, lengths: Floats, root: Floats) -> float:
    """Fill ``root`` with R⁻¹, and return how near the unit columns of J come to being dependent.

    That is the least distance from one of them to the span of the others.
    """
    least = 1.0
    for j in range(len(root)):
        fill(root[j], 0.0)
        root[j, j] = 1.0
        forward_substitute(R, root[j])
        distance = 1 / (norm(root[j]) * lengths[j])
        least = min(least, distance) if distance < math.inf else 0.0
    return least


@dense_only
def covariance_root(R: Floats, tolerance: float, free: Flags) -> tuple[Floats, Floats | None]:
    """A square root of (JᵀJ)⁻¹, with a column for each unit of rank, and J's null space.

    The parameters that are not ``free`` are taken as known.
    """
    n = len(R)
    columns = R[:, :n][:, free]
    lengths = np.hypot.reduce(np.abs(columns), axis=0)
    lengths[lengths == 0] = 1.0
    _, singular, rows = np.linalg.svd(columns / lengths, full_matrices=False)
    rank = int((singular > tolerance).sum())
    root, null = np.zeros((n, rank)), np.zeros((n, len(singular) - rank))
    root[free] = rows[:rank].T / singular[:rank] / lengths[:, None]
    blur = min(10 * tolerance / singular[rank - 1], 0.01) if rank else 0.0
    null[free] = np.where(np.abs(rows[rank:]) > blur, rows[rank:], 0.0).T / lengths[:, None]
    return root, null if null.size else None


@dense_only
def following(R: Floats, root: Floats, which: Ints) -> Floats:
    """How θ moves with each of these parameters, if those of ``root`` follow to keep the fit."""
    J = R[:, : len(R)]
    return np.eye(len(R))[:, which] - root @ (J @ root).T @ J[:, which]
