"""The covariance of a robust fit, as a sandwich: A⁻¹ B A⁻¹.

At the fit the pulls balance, Σψ(rᵢ)xᵢ = 0. Fresh noise would upset that balance by an amount of
covariance B = Σψᵢ²xᵢxᵢᵀ, and θ would move to restore it against the stiffness A = Σψ′ᵢxᵢxᵢᵀ.
Each row speaks for its own noise, so that need not be the same everywhere. A rejected row has
ψ = ψ′ = 0, and lends no precision.

Everything is worked in the ``basis`` Q = X·root, where root·rootᵀ = (XᵀWX)⁻¹ is what the last
weighted fit left. Then QᵀWQ = I, and neither units nor ill-conditioning remain.
"""

import math
from dataclasses import replace

import numpy as np

from lsqlearn.core.kernel import compilable, kernel
from lsqlearn.core.losses import WEIGHTS, Loss, fill
from lsqlearn.core.matrices import (
    add_matrix,
    invert,
    outer_sum,
    row_products,
    take_excess,
    take_root,
    times,
)
from lsqlearn.core.reweighting import Iterate
from lsqlearn.core.scale import INLIER_SCALES
from lsqlearn.core.types import Floats
from lsqlearn.core.uncertainty import Uncertainty
from lsqlearn.core.vectors import copy_into, dot, largest, norm

# ψ′ is taken over this many standard errors of the fitted value, to each side of the residual.
REACH = 2.0
# Those errors depend on ψ′ in turn, which takes rounds, until their squares move by under this.
REACH_ROUNDS, SETTLED = 3, 0.012
# A row is rejected only doubtfully if a scale this many times as large would have kept it.
DOUBTFUL = 3.0
# Such rows add at most the first multiple of what equal noise would give. The second is as nothing.
MOST_DOUBT, NO_DOUBT = 3.0, 1e-3
# Up to this many rows are too few to be sure of rejecting another.
FEW = 4
# A row with more leverage than one of three replicates is on its own.
LONE = 1 / 3
# With more than the first, the others hardly check it. With the second, it decides its fit alone.
UNCHECKED, ALONE = 2 / 3, 0.9
# No one row takes away more than this share of the stiffness, and a far one takes less.
MOST_SOFTENING = 0.2
# The stiffness in any direction is taken as at least this share of what the weights alone give.
LEAST_STIFFNESS = 0.1
# Rows that were chosen by their residuals are worth this share of their degrees of freedom, but
# no fewer than a triplicate has. Simulation sets the share.
CHOSEN_DOF, FEWEST_DOF = 0.5, 2.5
# How far classical standard errors may fall below the weighted ones before they are given up.
MOST_UNDERSTATEMENT = 1.5
# Up to these sizes, loops are quicker than calls of BLAS and LAPACK.
FEW_COLUMNS, FEW_ENTRIES = 16, 100_000
# In place of a loss's code: ψ(u) = u for the rows in a band, which have weight, and 0 beyond it.
BAND = -1
# Sizes are cut off here, so that their squares do not overflow.
HUGE = 1e100

# A loss's code, constant and table, and the least and most over which ψ′ is taken to each side.
Psi = tuple[int, float, Floats, tuple[float, float]]


def robust_uncertainty(
    basis: Floats,
    root: Floats,
    null: Floats | None,
    last: Iterate,
    loss: Loss,
    *,
    cov: str = "sandwich",
    absolute_sigma: bool = False,
) -> Uncertainty:
    """The uncertainty of a fit by reweighting.

    ``root`` (n, k) and ``null`` are those of least squares with the weights ``last.w``, as in
    `Uncertainty`. ``basis`` (m, k) is the design or Jacobian times ``root``, with each row times
    its precision but not its robust weight.
    """
    point, scale, w, _ = last
    if absolute_sigma:
        return Uncertainty(root, 1.0, np.inf, null)
    spare = np.count_nonzero(w) - root.shape[1]
    if spare <= 0:
        return Uncertainty(root, np.inf, 0, null)
    if scale == 0:
        return Uncertainty(root, 0.0, spare, null)
    weighted = Uncertainty(root, scale, len(w) - root.shape[1], null)
    if cov == "classical":
        return _classical(weighted, basis, np.clip(point.r / scale, -HUGE, HUGE), w, loss)
    found = sandwich(weighted, basis, point.r / scale, w, psi_of(loss))
    return found if loss.convex else after_choosing(found)


def psi_of(loss: Loss) -> Psi:
    return loss.code, loss.tuning, loss.table, (1e-3, 1e6 if loss.convex else 1.0)


def after_choosing(found: Uncertainty) -> Uncertainty:
    """A fit that may reject rows has chosen those that agree, so their spread is less certain."""
    assert found.param_dof is not None
    least = np.minimum(found.param_dof, FEWEST_DOF)
    found.param_dof = np.maximum(CHOSEN_DOF * found.param_dof, least)
    return found


def sandwich(
    weighted: Uncertainty, basis: Floats, u: Floats, w: Floats, psi: Psi, farthest: float = 0.0
) -> Uncertainty:
    """Mend the uncertainty of a weighted fit. u has its residuals, in units of its noise.

    ``farthest`` is the largest |u| of any rows that were left out of these arrays. u may change.
    """
    Q, root, dof = np.ascontiguousarray(basis.T), weighted.root.copy(), np.empty(len(weighted.root))
    dof.fill(weighted.dof)
    if len(Q) <= FEW_COLUMNS and Q.size <= FEW_ENTRIES:
        mend_all(Q[None], u[None], w[None], psi, farthest, root[None], dof)
    else:
        with np.errstate(all="ignore"):
            mend(Q, u, w, psi, farthest, root, dof)
    return Uncertainty(root, weighted.noise, weighted.dof, weighted.null, dof)


@kernel
def mend_all(
    bases: Floats, U: Floats, W: Floats, psi: Psi, farthest: float, roots: Floats, dof: Floats
) -> None:
    """`mend` compiled, for a stack of fits."""
    for k in range(len(roots)):
        mend(bases[k], U[k], W[k], psi, farthest, roots[k], dof)


@compilable()
def mend(
    Q: Floats, u: Floats, w: Floats, psi: Psi, farthest: float, root: Floats, dof: Floats
) -> None:
    """Turn ``root`` into the sandwich's, and lower ``dof`` if it is not empty. Q is (k, m)."""
    remoteness, work = row_products(Q, Q), np.empty((5, len(u)))  # xᵀ(XᵀWX)⁻¹x
    h, own, doubt, low, high = work[0], work[1], work[2], work[3], work[4]
    heaviest, spare, farthest, most = _leverages(u, w, remoteness, farthest, h, low, high)
    _fill_pulls(psi, u, u, w, own)
    _fill_pulls(psi, high, u, w, doubt)
    pooled, cap = _variances(w, heaviest, h, remoteness, len(Q), spare, farthest, own, doubt)
    B = outer_sum(Q, own)
    if not dot(doubt, remoteness) * FEW * most <= NO_DOUBT * pooled:
        _temper(doubt, row_products(times(outer_sum(Q, low), Q), Q), remoteness, cap)
        doubted = outer_sum(Q, doubt)
        if not dot(doubt, remoteness) <= MOST_DOUBT * pooled:  # its trace bounds its eigenvalues
            take_excess(doubted, MOST_DOUBT * pooled, 1.0)
        add_matrix(B, 1.0, doubted)

    # Where few rows bear on a parameter, ψ′ at the fit itself is a matter of luck. So it is taken
    # over the stretch in which the fit might lie.
    cov, give, reaches = B, B, psi[3]
    is_fixed = reaches[0] == reaches[1]
    for _ in range(REACH_ROUNDS):
        variances = remoteness if is_fixed else row_products(times(cov, Q), Q)
        _stretches(u, h, variances, reaches, low, high)
        _fill_pulls(psi, low, u, w, doubt)
        _fill_pulls(psi, high, u, w, own)
        _slopes(low, high, doubt, own, remoteness)
        give, before = outer_sum(Q, own), norm(cov.ravel())
        take_excess(give, LEAST_STIFFNESS * heaviest, -1.0)
        invert(give)
        cov = times(times(give, B), give)  # A⁻¹BA⁻¹
        if is_fixed or most * abs(norm(cov.ravel()) - before) < SETTLED * math.sqrt(len(Q)):
            break

    response = times(root, give)
    _satterthwaite(times(response[: len(dof)], Q), w, h, spare, farthest, dof)
    take_root(B, 0.0)
    copy_into(root.ravel(), times(response, B).ravel())


@kernel(allocates=False, inline=False)
def _fill_pulls(psi: Psi, at: Floats, u: Floats, w: Floats, pulls: Floats) -> None:
    """Each row's ψ, if its residual were ``at`` that value in place of u."""
    code, c, table, _ = psi
    if code == BAND:  # its edge yields, so that each row is on the side that it was put
        for i in range(len(at)):
            edge = max(abs(u[i]), c) if w[i] else min(0.999 * abs(u[i]), c)
            pulls[i] = at[i] if abs(at[i]) <= edge else 0.0
    else:
        fill(WEIGHTS, code, table, at, c, pulls)
        for i in range(len(at)):
            pulls[i] *= at[i]


@kernel(allocates=False, reorder_sums=True)
def _leverages(
    u: Floats, w: Floats, remoteness: Floats, far: float, h: Floats, trusted: Floats, near: Floats
) -> tuple[float, float, float, float]:
    """Fill in the leverages h, the same times each row's trust, and u at a doubtful scale.

    Returns the greatest weight, the degrees of freedom to spare, and the greatest |u| and h.
    """
    heaviest, spare = largest(w), 0.0
    for i in range(len(u)):
        u[i], remoteness[i] = min(max(u[i], -HUGE), HUGE), min(remoteness[i], HUGE)
        h[i], trust = min(w[i] * remoteness[i], 1.0), w[i] / heaviest
        trusted[i], near[i] = trust * h[i], u[i] / DOUBTFUL
        spare += trust * (1 - h[i])
    return heaviest, max(spare, 1e-9), min(max(far, largest(u)), HUGE), largest(h)


@kernel(allocates=False)
def _variances(
    w: Floats,
    heaviest: float,
    leverages: Floats,
    remoteness: Floats,
    k: int,
    spare: float,
    farthest: float,
    own: Floats,
    doubt: Floats,
) -> tuple[float, float]:
    """Turn ψ, and ψ at a doubtful scale, into the two parts of B.

    Returns the pooled variance, and the most that any doubt may come to.
    """
    rows = 0
    for i in range(len(w)):  # a row that is masked has neither weight nor remoteness
        rows += w[i] + remoteness[i] > 0
    pooled, strongest = dot(own, own) / spare, largest(own)
    for i in range(len(w)):
        # A row draws the fit towards itself, which leaves 1 − h of its variance to be seen in ψ².
        # Times 1 + h, that is all but h² of it, and the other rows must speak for what is left.
        pull, h, remote = own[i] * own[i], leverages[i], remoteness[i]
        variance, borrowed = pull * (1 + h), h * h * w[i] / heaviest * pooled
        if h > LONE:  # a lone far row may also be the noisiest, and then only (1 − h)² is seen
            seen = 1 - min(1.2 * (h - LONE), 0.7)
            variance /= seen * seen
        if UNCHECKED < h < 1 - 1e-9:
            # A row that all but fixes its own fit may be as far off as any other was seen to be.
            # All that vouches for it is how nearly the others predict it.
            missed = (pull / (1 - h) + pooled) / (1 - h)
            variance = max(variance, min(missed, farthest * farthest - INLIER_SCALES**2))
        own[i] = variance * (1 + k / rows) + borrowed  # the weights were fitted to these too

        # One of a few rows that is rejected, but not by far, may only show that they are all noisy.
        extra = DOUBTFUL**2 * max(doubt[i] * doubt[i] - pull, 0.0)
        doubt[i] = extra * min(FEW * remote, 1 / remote)
    return pooled, 2 * strongest * strongest


@kernel(allocates=False)
def _temper(doubt: Floats, fewness: Floats, remoteness: Floats, cap: float) -> None:
    """The mean leverage of the rows that decide a row's fit is 1 over their number."""
    for i in range(len(doubt)):
        few = FEW * fewness[i] / remoteness[i]
        doubt[i] = min(doubt[i] * (few if few < 1 else 1.0), cap)


@kernel(allocates=False)
def _stretches(
    u: Floats, h: Floats, variances: Floats, reaches: tuple[float, float], low: Floats, high: Floats
) -> None:
    for i in range(len(u)):
        reach = REACH * math.sqrt((1 - h[i]) * variances[i])
        reach = min(reach if reach > reaches[0] else reaches[0], reaches[1]) + 1e-6 * abs(u[i])
        low[i], high[i] = u[i] - reach, u[i] + reach


@kernel(allocates=False)
def _slopes(low: Floats, high: Floats, at_low: Floats, at_high: Floats, remoteness: Floats) -> None:
    """Overwrite ψ ``at_high`` with its mean slope."""
    for i in range(len(low)):
        softest = -MOST_SOFTENING / (remoteness[i] * (1 + remoteness[i]))
        at_high[i] = max((at_high[i] - at_low[i]) / (high[i] - low[i]), softest)


@kernel(allocates=False, reorder_sums=True)
def _satterthwaite(
    influence: Floats, w: Floats, h: Floats, spare: float, far: float, dof: Floats
) -> None:
    """How many rows, in effect, each parameter's variance is a mean of.

    A row counts as its influence to the power 2⅝, and not 2, in case the rows that matter most
    are the noisiest.
    """
    for j in range(len(dof)):
        shares, total, borrowed, squares = influence[j], 0.0, 0.0, 0.0
        for i in range(len(w)):
            shares[i] *= w[i]
        unit = 1 / largest(shares)
        for i in range(len(w)):
            share = abs(shares[i]) * unit
            rough = np.float32(share)  # its roots take a quarter of the time
            share *= share * np.sqrt(rough * np.sqrt(np.sqrt(rough)))
            # If there is any outlier, the noise of a row that stands alone is anyone's guess.
            is_alone = far > INLIER_SCALES and ALONE < h[i] < 1 - 1e-9
            total, borrowed = total + share, borrowed + share * h[i] * h[i]
            squares += share * share * (1.0 if is_alone else (1 + h[i]) * (1 - h[i] * h[i]))
        rows = total * total / (squares + borrowed * borrowed / spare)
        if rows < dof[j]:
            dof[j] = min(max(rows, 1.0), dof[j])


def _classical(
    weighted: Uncertainty, basis: Floats, u: Floats, w: Floats, loss: Loss
) -> Uncertainty:
    """Huber's covariance: a multiple of (XᵀX)⁻¹, with his correction for small samples.

    It assumes that outliers are spread over X like the other rows. A rejected row with leverage
    breaks that, for it would still lend its precision. XᵀWX is then used in place of XᵀX.
    """
    from scipy.linalg.lapack import dgeqrf, dtrtrs

    m, slopes, pulls = len(u), loss.psi_slope(u), w * u
    if (mean := slopes.sum() / m) <= 0:
        return replace(weighted, noise=np.inf)
    correction = 1 + (1 - weighted.dof / m) * (slopes.dot(slopes) / m / mean**2 - 1)
    factor = correction * (pulls.dot(pulls) / weighted.dof) ** 0.5 / mean
    root = weighted.root * (w.sum() / m) ** 0.5
    plain = dtrtrs(dgeqrf(basis)[0][: basis.shape[1]], weighted.root.T, trans=1)[0].T
    sizes = [np.hypot.reduce(each, axis=1, initial=0.0) for each in (root, plain)]
    if (sizes[0] <= MOST_UNDERSTATEMENT * sizes[1]).all():
        root = plain
    return Uncertainty(root * factor, weighted.noise, weighted.dof, weighted.null)
