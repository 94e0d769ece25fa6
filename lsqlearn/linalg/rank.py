"""The condition number and rank of a design, and the names of the columns that lower it.

A stored number stands for any other that rounds to it. Columns are collinear if some
combination of them cancels to within that rounding. Kelvin minus Celsius is constant to 14
digits, which is all that a temperature near 300 carries. Ten powers of x cancel only to 9, and
so are independent. No units enter this test.
"""

import math
from collections.abc import Sequence

import numpy as np

from lsqlearn.core.kernel import compilable, kernel
from lsqlearn.core.progress import Progress
from lsqlearn.core.record import Record
from lsqlearn.core.transpose import transpose_into
from lsqlearn.core.types import EPS, Floats
from lsqlearn.core.vectors import hypot, norm, row_lengths
from lsqlearn.linalg.design import Design
from lsqlearn.linalg.householder import choose_mirror, reflect
from lsqlearn.linalg.triangular import invert

# Data may have been through some arithmetic, or through a text file with 15 digits.
DATA_ROUNDING = 10 * EPS

# Even in exact data an offset counts for this much, since refinement has only doubled precision.
EXACT_OFFSET = 1e-7

MEND = 'use method="svd" in ols for the solution of least norm, or use ridge.'
MOST_NAMES = 12


class Factorisation(Record):
    """A solved problem, in standard parameters.

    root
        (n, rank), with root·rootᵀ = (ZᵀWZ)⁻¹. It is R⁻¹ where there is a triangle R.
    lengths, condition
        Of the columns of √W Z, and its condition number once they are 1, to within a factor √n.
    is_clear
        Whether the rank is known. Until it is, the rest may mean nothing.
    null
        Directions that leave the fit as it is, in the user's units. None at full rank.
    triangle
        [R  Qᵀy], for the y that was solved for. The SVD keeps the rows that it was given.
    constants
        How many columns were constant, if the others are clearly independent. They were left out,
        and have zeros in the root and the triangle.
    """

    method: str
    theta: Floats
    root: Floats
    lengths: Floats
    condition: float
    triangle: Floats
    is_clear: bool = True
    null: Floats | None = None
    constants: int = 0

    def is_within(self, limit: float) -> bool:
        """Whether the columns that vary are independent, with a condition number up to that."""
        return (self.is_clear or self.constants > 0) and self.condition <= limit


@compilable()
def examine(
    triangle: Floats, centre: Floats, spread: Floats, m: int, root: Floats, lengths: Floats
) -> tuple[float, bool]:
    """Fill the ``root`` and ``lengths`` of a design's triangle.

    Returns the condition number, and whether the rank is clearly full: a quick test, which spares
    most designs their singular values.
    """
    transpose_into(root, triangle)
    for j in range(len(root)):
        lengths[j] = norm(root[j])
    invert(triangle, root)
    rounding = np.empty(len(lengths))
    fill_rounding(lengths, centre, spread, lengths[-1] * (len(root) > len(centre)), m, rounding)
    return frobenius(lengths, root), frobenius(rounding, root) < 1


@kernel(reorder_sums=True, allocates=False, inline=False)
def frobenius(factors: Floats, root: Floats) -> float:
    """The Frobenius norm of diag(factors)·root. Infinite if root is not finite."""
    squares = 0.0
    for j in range(len(root)):
        for k in range(root.shape[1]):
            squares += (factors[j] * root[j, k]) ** 2
    return math.sqrt(squares) if squares < math.inf else math.inf


def column_rounding(design: Design, lengths: Floats, exact_data: bool = False) -> Floats:
    """How far each column of √W Z, of the lengths given, may be from the one that was meant."""
    rounding = np.empty(len(lengths))
    of_offset = lengths[-1] * (EXACT_OFFSET if exact_data else 1.0) if design.intercept else 0.0
    fill_rounding(lengths, design.centre, design.spread, of_offset, design.m, rounding)
    return rounding


@kernel(allocates=False)
def fill_rounding(
    lengths: Floats, centre: Floats, spread: Floats, of_offset: float, m: int, rounding: Floats
) -> None:
    arithmetic = EPS * (4 * math.sqrt(len(lengths)) + math.sqrt(m) / 8)
    for j in range(len(lengths)):
        # Centring shortens a column, but leaves it all the rounding that it had.
        offset = of_offset * (centre[j] / spread[j]) if j < len(centre) else 0.0
        raw = hypot(lengths[j], offset)
        rounding[j] = DATA_ROUNDING * raw + arithmetic * lengths[j] if raw > 0 else 1.0


def collinearity_error(null: Floats, names: Sequence[str], intercept: bool) -> ValueError:
    """Describe the directions (n, q), in the user's units, that leave a fit unchanged."""
    slopes = len(names) - intercept
    findings = []
    for direction in null.T:
        involved = [repr(names[j]) for j in np.flatnonzero(direction[:slopes]).tolist()]
        with_intercept = bool(direction[slopes:].any())
        if len(involved) > 1:
            findings.append(
                f"{_joined(involved + ['the intercept'] * with_intercept)} are collinear"
            )
        elif with_intercept:
            findings.append(f"{_joined(involved)} is constant, which repeats the intercept")
        else:
            findings.append(f"{_joined(involved)} is all zeros")
    findings = sorted(set(findings))
    if len(findings) > MOST_NAMES:
        findings[MOST_NAMES:] = ["and there is more of the kind"]
    return ValueError(
        f"X does not have full rank, to within its rounding: {'; '.join(findings)}. The data "
        f"cannot determine those parameters. Drop a column from each such set, or {MEND}"
    )


def _joined(names: list[str]) -> str:
    if len(names) > MOST_NAMES + 1:
        names = [*names[: MOST_NAMES - 1], f"{len(names) - MOST_NAMES} more", names[-1]]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def echelon(columns: Floats, y: Floats, rounding: Floats) -> tuple[Floats, Floats]:
    """An equivalent problem whose rows are independent, and come in falling order of size.

    This is QR with the longest column first, except that what is left of a column is set to
    zero once it is no more than that column's ``rounding``. The noise in a large column then
    cannot pass for a small one (after Hough and Vavasis).
    """
    block, rounding = np.vstack([columns, y]), rounding.copy()
    lengths = row_lengths(block)
    rank = 0
    with Progress("finding the rank", min(columns.shape)) as progress:
        while True:
            spent = np.flatnonzero((lengths[:-1] <= rounding) & (lengths[:-1] > 0))
            block[spent, rank:] = lengths[spent] = 0.0
            pivot = int(lengths[:-1].argmax())
            if lengths[pivot] == 0:
                return block[:-1, :rank].copy(), block[-1, :rank].copy()
            v = block[pivot, rank + 1 :].copy()
            reflect_columns(block, rank, v, choose_mirror(block[pivot, rank], v)[1], lengths)
            block[pivot, rank + 1 :] = lengths[pivot] = 0.0
            # A column inherits the rounding of the multiple of the pivot that it has lost.
            rounding = np.maximum(
                rounding, np.abs(block[:-1, rank] / block[pivot, rank]) * rounding[pivot]
            )
            rank += 1
            progress.update(rank, "columns")


@kernel(allocates=False)
def reflect_columns(columns: Floats, row: int, v: Floats, beta: float, lengths: Floats) -> None:
    """Reflect every ``columns[j, row:]``. ``lengths`` gets that of what is left after ``row``."""
    for j in range(len(columns)):
        columns[j, row] = reflect(columns[j, row], columns[j, row + 1 :], v, beta)
        lengths[j] = norm(columns[j, row + 1 :])
