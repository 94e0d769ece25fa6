"""Least squares by the singular value decomposition, which needs no full rank.

With X = USVᵀ, the solution is θ = VS⁻¹Uᵀy. A singular value that is only rounding marks a
direction in which θ can move without changing the fit. Of all those equally good solutions, the
one returned has the shortest vector of slopes, in the user's units. The intercept is not
counted, so this is the limit of ridge regression as λ goes to 0.
"""

import numpy as np

from lsqlearn.core.types import EPS, Floats, Ints
from lsqlearn.core.vectors import norm, row_lengths
from lsqlearn.linalg.design import Design
from lsqlearn.linalg.lapack import decomposed, thin_svd
from lsqlearn.linalg.rank import Factorisation, column_rounding, frobenius
from lsqlearn.linalg.scaling import unscaled_design
from lsqlearn.linalg.triangular import inverse_of_triangle
from lsqlearn.linear.direct.qr import triangle_of

# A basis of the null space of a very wide X would dwarf X itself, so a few mixtures stand in.
MOST_NULL_DIRECTIONS, MIXTURES = 200, 8

# Rows are clearly independent up to this mean condition number, and a parameter is clearly free
# if it has this share in a random move that leaves the fit as it is.
INDEPENDENT, CLEARLY_FREE = 100.0, 1e-6

# The intercept is preferred by this factor when the basic columns are chosen.
INTERCEPT_FIRST = 1e6


def by_svd(design: Design, rows: Floats, exact_data: bool = False) -> Factorisation:
    """Solve from the rows of √W [Z y], or from their triangle, which has the same solution."""
    Z, y = rows[:, :-1], rows[:, -1]
    lengths = row_lengths(Z.T)
    rounding = column_rounding(design, lengths, exact_data)
    basic, spare = _split_columns(design, Z / rounding)

    U, S, Vt = thin_svd(Z[:, basic] / lengths[basic])
    root, null = np.zeros((design.n, len(basic))), None
    root[basic] = Vt.T / S / lengths[basic, None]
    if len(spare):
        C = root[basic] @ (U.T @ Z[:, spare])  # Z_spare = Z_basic C
        slack = rounding[spare] + rounding[basic] @ np.abs(C)  # how far from exact that may be
        # An entry that is only rounding would, in small enough units, pass for a dependence.
        C[np.abs(C) <= np.outer(np.linalg.norm(root[basic], axis=1), slack)] = 0.0
        null = _null_directions(design, basic, spare, C, slack, root)
        _shorten(design, basic, spare, C, root)
    return Factorisation(
        "svd", root @ (U.T @ y), root, lengths, frobenius(lengths, root), rows, null=null
    )


@np.errstate(all="ignore")
def by_independent_rows(design: Design, rows: Floats) -> Factorisation | None:
    """What `by_svd` finds for a very wide X, as X⁺ = Xᵀ(XXᵀ)⁻¹.

    None unless the rows are clearly independent, and clearly leave every parameter undetermined.
    """
    if design.n - design.m <= MOST_NULL_DIRECTIONS:
        return None
    Z, width, units = rows[:, :-1], len(design.spread), design.spread / design.spread.max()
    units = np.append(units, norm(units) / design.m**0.5)[: design.n]
    A, ones = np.multiply(Z.T, units[:, None], order="C"), Z[:, width:]  # in the user's proportions
    means = A[:width] @ ones / design.total
    A[:width] -= means @ ones.T  # so that the intercept stays out of the norm
    R = triangle_of(unscaled_design(A, None, False), np.zeros(design.n))[:, :-1]
    inverse = inverse_of_triangle(R)
    condition = norm(R.ravel()) * norm(inverse.ravel())
    if not condition <= INDEPENDENT * design.m:
        return None
    Q = A @ inverse
    root, null = Q @ inverse.T, np.random.default_rng(0).normal(size=(design.n, MIXTURES))
    null -= Q @ (Q.T @ null)
    is_free = row_lengths(null[:width]).min() > CLEARLY_FREE
    for standard in root, null:
        shift = means.T @ standard[:width]
        standard *= units[:, None]
        standard[width:] -= shift
    null, lengths = design.to_user(null), row_lengths(Z.T)
    if design.intercept:
        is_free &= norm(null[-1]) > CLEARLY_FREE * norm(np.abs(design.centre) @ np.abs(null[:-1]))
    if not (is_free and frobenius(column_rounding(design, lengths), root) < 1):
        return None
    null /= np.abs(null).max(axis=0)
    return Factorisation("svd", root @ rows[:, -1], root, lengths, condition, rows, null=null)


def full_rank_by_svd(found: Factorisation) -> Factorisation:
    """Solve again from the triangle, of a design whose rank is not in doubt."""
    U, S, Vt = thin_svd(found.triangle[:, :-1] / found.lengths)
    root = np.ascontiguousarray(Vt.T / S / found.lengths[:, None])
    return found._replace(method="svd", theta=root @ (found.triangle[:, -1] @ U), root=root)


def _split_columns(design: Design, Z: Floats) -> tuple[Ints, Ints]:
    """Basic columns, which are independent and include the intercept, and the spare ones.

    Each column of Z is in units of its own rounding, so a singular value below 1 is noise.
    """
    _, S, Vt = thin_svd(Z)
    noise = max(1.0, 4 * EPS * design.n**0.5 * S[0])  # or the SVD's own error, if that is more
    rank, order = np.count_nonzero(noise < S), np.arange(design.n)
    if 0 < rank < design.n:
        from scipy.linalg import qr

        # Columns in large units will carry most of the fit, so they make the better basis.
        decades = np.log10(design.units) - np.log10(design.units.max())
        room = np.log10(S[rank - 1] / noise) / 2
        preference = 10 ** (decades * room / max(room, -decades.min()))
        if design.intercept:
            preference[-1] = INTERCEPT_FIRST
        order = qr(Vt[:rank] * preference, mode="r", pivoting=True)[1]
    return np.sort(order[:rank]), np.sort(order[rank:])


def _shorten(design: Design, basic: Ints, spare: Ints, C: Floats, solutions: Floats) -> None:
    """Move each solution (a column) to the one of least norm with the same θ_basic + C θ_spare."""
    slopes = len(basic) - design.intercept
    if slopes == 0:
        return
    units = design.units / design.spread.max()
    equations = np.vstack([np.diag(units[basic[:slopes]]), (C[:slopes] * units[spare]).T])
    Q, R = decomposed(np.linalg.qr, equations)
    shortest = Q[slopes:] @ (inverse_of_triangle(R).T @ solutions[basic[:slopes]])
    solutions[spare] = units[spare, None] * shortest
    solutions[basic] -= C @ solutions[spare]


def _null_directions(
    design: Design, basic: Ints, spare: Ints, C: Floats, slack: Floats, root: Floats
) -> Floats:
    """Each spare column less its equal in basic ones, in the user's units."""
    if len(spare) <= MOST_NULL_DIRECTIONS:
        mixture = np.eye(len(spare))
    else:  # whatever moves along one of them moves along a random mixture too
        mixture = np.random.default_rng(0).normal(size=(len(spare), MIXTURES)) / len(spare) ** 0.5
    standard = np.empty((design.n, mixture.shape[1]))
    standard[spare] = mixture / slack[:, None]
    standard[basic] = -C @ standard[spare]
    null = design.to_user(standard)
    if design.intercept:
        doubt = np.hypot.reduce(design.to_user(root)[-1], initial=0.0)
        null[-1, np.abs(null[-1]) <= doubt] = 0.0
    return null / np.abs(null).max(axis=0)
