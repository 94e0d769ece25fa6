"""The last step of robust_fit: least squares on the chosen rows, with honest standard errors.

Those rows were chosen by their residuals. As the plane moves, rows at the edge of its band come and
go, and pull it further. The sandwich allows for that, given ψ(r) = r inside the band and 0 outside.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lsqlearn.core.linear_data import LinearData
from lsqlearn.core.losses import NO_TABLE
from lsqlearn.core.sandwich import BAND, after_choosing, sandwich
from lsqlearn.core.types import Flags, Floats
from lsqlearn.core.uncertainty import Uncertainty
from lsqlearn.linear.direct.solve import Solution, solve

# Rows within this share of the band's width from its edge show how crowded that is.
EDGE = 0.3
# Only those count whose leverage is at most this many times the greatest of a member.
REMOTEST = 2.0
# Among few rows, to drop one that is near the band may be a mistake. The first few such rows each
# add the variance of this many members. Simulation sets it.
CLOSE_CALL, MOST_CLOSE_CALLS = 8, 3


class Choice(NamedTuple):
    """The rows to fit: those with √weight·|r| up to about ``width``. No weights means all 1.

    ``note`` says what was unusual about them, and ``fault`` why they cannot be trusted, if so.
    """

    members: Flags
    width: float
    weights: Floats | None
    note: str = ""
    fault: str = ""


@np.errstate(all="ignore")  # a wild row may overflow, but has no weight
def refit_members(
    data: LinearData, members: Flags, width: float, weights: Floats | None, by_epsilon: bool
) -> tuple[Solution, Callable[[], Uncertainty]]:
    """Fit the members, and give the residuals of all the rows, and a call for the sandwich.

    ``weights`` (m,) are positive. The band holds the rows with √weight·|r| up to ``width``.
    One that was set ``by_epsilon``, and not at a gap, may cut through the noise.
    """
    X, y = data.X.compress(members, axis=0), data.y[members]
    best = solve(X, y, None if weights is None else weights[members], data.intercept)
    r = data.model.apply(data.X, best.params) - data.y
    r[members] = best.residuals
    plain = best.uncertainty
    if not 0 < plain.noise < np.inf:
        return best._replace(residuals=r), lambda: plain

    precision = np.ones(data.m) if weights is None else np.sqrt(weights)
    u, band = r * precision / plain.noise, float(width / plain.noise)
    sizes = np.abs(u)
    farthest, near = float(np.fmax.reduce(sizes)), (members | (sizes <= 3 * band)).nonzero()[0]
    basis = data.model.apply(data.X.take(near, axis=0), plain.root)
    if weights is not None:
        basis *= precision[near, None]
    u, inside = u[near], members[near]
    if close_calls := len(near) - len(y):
        # Rows that lie much further out in x than any member would not be let in, whatever their r.
        remoteness = np.einsum("ij,ij->i", basis, basis)
        eligible = remoteness <= REMOTEST * remoteness[inside].max()
        basis, u, inside = basis.compress(eligible, axis=0), u[eligible], inside[eligible]
    doubt = CLOSE_CALL * min(close_calls, MOST_CLOSE_CALLS) / len(y)

    @np.errstate(all="ignore")
    def mended() -> Uncertainty:
        psi = BAND, np.inf if len(y) == data.m else band, NO_TABLE, (EDGE * band, EDGE * band)
        found = sandwich(plain, basis, u, inside.astype(np.float64), psi, farthest)
        found.root *= (1 + doubt) ** 0.5
        if by_epsilon and close_calls:
            shift = plain.root.dot(_shift_by_tails(basis, u, inside, band))
            found.root = np.column_stack([found.root, shift])
        return after_choosing(found)

    return best._replace(residuals=r), mended


def _shift_by_tails(basis: Floats, u: Floats, inside: Flags, band: float) -> Floats:
    """How far a band twice as wide would move the fit, if rows thin out there as noise does.

    A band that cuts through noise settles wherever that happens to be dense, and its edges are
    then too empty for the sandwich to see how easily it could have settled elsewhere.
    """
    flank = ~inside & (band < np.abs(u)) & (np.abs(u) <= 2 * band)
    above, below = np.count_nonzero(flank & (u > 0)), np.count_nonzero(flank & (u < 0))
    beyond = np.count_nonzero(np.abs(u) > 2 * band)
    if not (above and below) or above + below - beyond <= (above + below + beyond) ** 0.5:
        return np.zeros(basis.shape[1])
    # The basis is orthonormal over the members, and their residuals balance.
    extra = basis[flank]
    stiffness = np.eye(basis.shape[1]) + extra.T.dot(extra)
    return np.asarray(np.linalg.solve(stiffness, u[flank].dot(extra)), float)
