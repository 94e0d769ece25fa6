"""The covariance of a robust fit, as a sandwich: A⁻¹ B A⁻¹.

At the fit the pulls balance, Σψ(rᵢ)xᵢ = 0. Fresh noise would upset that balance by an amount of
covariance B = Σψᵢ²xᵢxᵢᵀ, and θ would move to restore it against the stiffness A = Σψ′ᵢxᵢxᵢᵀ.
Each row speaks for its own noise, so that need not be the same everywhere. A rejected row has
ψ = ψ′ = 0, and lends no precision.

Everything is worked in the ``basis`` Q = X·root, where root·rootᵀ = (XᵀWX)⁻¹ is what the last
weighted fit left. Then QᵀWQ = I, and neither units nor ill-conditioning remain.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lsqlearn.core.losses import Loss
from lsqlearn.core.reweighting import Iterate
from lsqlearn.core.scale import INLIER_SCALES
from lsqlearn.core.types import Floats
from lsqlearn.core.uncertainty import Uncertainty

# ψ′ is taken over this many standard errors of the fitted value, to each side of the residual.
REACH, REACH_ROUNDS = 2.0, 3
# A row is rejected only doubtfully if a scale this many times as large would have kept it.
DOUBTFUL = 3.0
# Such rows add no more variance than this many times what equal noise would give.
MOST_DOUBT = 3.0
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
    u = np.copysign(np.minimum(np.abs(point.r) / scale, 1e100), point.r)
    if cov == "classical":
        return _classical(weighted, basis, u, w, loss)

    def psi(v: Floats) -> Floats:
        return loss.weigh(v, 1.0)[0] * v

    found = sandwich(weighted, basis, u, w, psi, (1e-3, 1e6 if loss.convex else 1.0))
    return found if loss.convex else after_choosing(found)


def after_choosing(found: Uncertainty) -> Uncertainty:
    """A fit that may reject rows has chosen those that agree, so their spread is less certain."""
    assert found.param_dof is not None
    least = np.minimum(found.param_dof, FEWEST_DOF)
    return replace(found, param_dof=np.maximum(CHOSEN_DOF * found.param_dof, least))


class _Basis:
    """The rows xᵢ of Q, and the sums and forms that are made of them."""

    def __init__(self, basis: Floats) -> None:
        self.columns = np.ascontiguousarray(basis.T)
        self._work = np.empty_like(self.columns)
        self.remoteness = np.minimum(self._against(self.columns), 1e100)  # xᵀ(XᵀWX)⁻¹x

    def outer_sum(self, factors: Floats) -> Floats:
        """Σ factorᵢ·xᵢxᵢᵀ"""
        return np.multiply(self.columns, factors, out=self._work).dot(self.columns.T)

    def forms(self, matrix: Floats) -> Floats:
        """xᵢᵀ·matrix·xᵢ, for each row."""
        return self._against(matrix.dot(self.columns, out=self._work))

    def _against(self, columns: Floats) -> Floats:
        return np.einsum("ji,ji->i", columns, self.columns)


@np.errstate(all="ignore")
def sandwich(
    weighted: Uncertainty,
    basis: Floats,
    u: Floats,
    w: Floats,
    psi: Callable[[Floats], Floats],
    reaches: tuple[float, float],
    farthest: float = 0.0,
) -> Uncertainty:
    """Mend the uncertainty of a weighted fit. u has its residuals, in units of its noise.

    ``reaches`` are the least and the most over which ψ′ is taken, to each side of a residual.
    ``farthest`` is the largest |u| of any rows that were left out of these arrays.
    """
    Q, heaviest, sizes = _Basis(basis), w.max(), np.abs(u)
    h, trust = np.minimum(w * Q.remoteness, 1.0), w / heaviest  # h holds the leverages
    spare = max(float(trust.dot(1 - h)), 1e-9)
    farthest = min(max(farthest, float(sizes.max())), 1e100)
    spread = filling = _filling(Q, u, trust, psi, h, spare, farthest)

    # Where few rows bear on a parameter, ψ′ at the fit itself is a matter of luck. So it is taken
    # over the stretch in which the fit might lie.
    seen, rounding = REACH**2 * (1 - h), 1e-6 * sizes
    softest = -MOST_SOFTENING / (Q.remoteness * (1 + Q.remoteness))
    for _ in range(REACH_ROUNDS):
        reach = np.sqrt(seen * Q.forms(spread.dot(spread.T)))
        reach = np.minimum(np.fmax(reach, reaches[0]), reaches[1]) + rounding
        slopes = np.maximum((psi(u + reach) - psi(u - reach)) / (reach + reach), softest)
        stiffness, axes = _eigen(Q.outer_sum(slopes))
        give = (axes / np.maximum(stiffness, LEAST_STIFFNESS * heaviest)).dot(axes.T)  # A⁻¹
        spread = give.dot(filling)

    root = weighted.root
    directions = root / np.abs(root).max(axis=1, keepdims=True, initial=1e-300)
    dof = _satterthwaite(directions.dot(give).dot(Q.columns), w, h, spare, farthest)
    dof = np.fmin(np.maximum(dof, 1.0), weighted.dof)
    return Uncertainty(root.dot(spread), weighted.noise, weighted.dof, weighted.null, dof)


def _filling(
    Q: _Basis,
    u: Floats,
    trust: Floats,
    psi: Callable[[Floats], Floats],
    h: Floats,
    spare: float,
    farthest: float,
) -> Floats:
    """A square root of B, with the allowances that small samples need."""
    pulls, remoteness = psi(u) ** 2, Q.remoteness
    pooled = pulls.sum() / spare
    # A row draws the fit towards itself, which leaves 1 − h of its variance to be seen in ψ².
    # Times 1 + h, that is all but h² of it, and the other rows must speak for what is left.
    own, borrowed = pulls * (1 + h), h * h * trust * pooled
    if h.max() > LONE:
        # A lone far row may also be the noisiest, and then only (1 − h)² is seen.
        own /= (1 - np.clip(1.2 * (h - LONE), 0, 0.7)) ** 2
        # A row that all but fixes its own fit may be as far off as any other was seen to be. All
        # that vouches for it is how nearly the others predict it.
        missed = pulls / (1 - h) ** 2 + pooled / (1 - h)
        unseen = np.minimum(missed, farthest**2 - INLIER_SCALES**2)
        own = np.where((h > UNCHECKED) & (h < 1 - 1e-9), np.maximum(own, unseen), own)
    own *= 1 + len(Q.columns) / len(u)  # the weights were fitted to these residuals too

    # One of a few rows that is rejected, but not by far, may only show that they are all noisy.
    doubt = DOUBTFUL**2 * np.maximum(psi(u / DOUBTFUL) ** 2 - pulls, 0.0)
    # The mean leverage of the rows that decide its fit is 1 over their number.
    fewness = Q.forms(Q.outer_sum(trust * h)) / remoteness
    doubt *= np.fmin(FEW * fewness, 1.0) * np.minimum(FEW * remoteness, 1 / remoteness)
    doubted = _square_root(Q.outer_sum(np.minimum(doubt, 2 * pulls.max())), MOST_DOUBT * pooled)
    return _square_root(Q.outer_sum(own + borrowed) + doubted.dot(doubted.T))


def _satterthwaite(influence: Floats, w: Floats, h: Floats, spare: float, far: float) -> Floats:
    """How many rows, in effect, each parameter's variance is a mean of. Destroys ``influence``.

    A row counts for more than its influence², in case the rows that matter most are the noisiest.
    """
    shares = np.abs(influence, out=influence)
    shares *= w
    shares /= shares.max(axis=1, keepdims=True)
    shares **= 2.6
    total, borrowed = shares.sum(axis=1), shares.dot(h * h)
    doubt = (1 + h) ** 2 * (1 - h)
    if far > INLIER_SCALES:  # then the noise of a row that stands alone is anyone's guess
        doubt[(h > ALONE) & (h < 1 - 1e-9)] = 1.0
    return total**2 / (np.square(shares, out=shares).dot(doubt) + borrowed**2 / spare)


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


def _square_root(symmetric: Floats, most: float = np.inf) -> Floats:
    values, axes = _eigen(symmetric)
    return axes * np.sqrt(np.minimum(np.maximum(values, 0.0), most))


def _eigen(symmetric: Floats) -> tuple[Floats, Floats]:
    from scipy.linalg.lapack import dsyevd  # on a small matrix, three times as quick as NumPy's

    values, axes, _ = dsyevd(symmetric)
    return values, axes
