"""A regression rewritten so that rounding does the least harm, whatever its outliers.

Columns are centred and scaled by medians, which no wild row can drag away. Far rows are shortened,
and the result is factored as QR. In z = Rθ the residuals are Qz − y, the same numbers as before,
but the columns of Q are orthogonal, and neither units nor origins are left in them.
"""

from dataclasses import dataclass, replace

import numpy as np

from lsqlearn.core.linear_data import LinearData
from lsqlearn.core.types import EPS, Floats
from lsqlearn.linalg.design import Design
from lsqlearn.linalg.triangular import back_substitute
from lsqlearn.linear.direct.qr import triangle_of
from lsqlearn.linear.direct.solve import factorise, refuse_collinear, require_enough_rows
from lsqlearn.robust.medians import median_design, middle

# The rounding of a residual, relative to its terms, if θ came from a mildly ill-conditioned solve.
ROUNDING = 2.0**-42


@dataclass(frozen=True, eq=False)
class Coordinates:
    """``columns`` (n, m) holds Qᵀ, and ``y`` is the response less ``level``.

    ``extent`` (m,) is the largest entry of each centred and scaled row, or 1 if that is more.
    """

    columns: Floats
    y: Floats
    level: float
    R: Floats
    design: Design
    extent: Floats

    def residuals(self, z: Floats) -> Floats:
        return z @ self.columns - self.y

    def params(self, z: Floats) -> Floats:
        """θ, in the user's units."""
        params = self.design.to_user(self._standard(z))
        params[-1] += self.level
        return params

    def rounding(self, z: Floats) -> Floats:
        """How far each residual at z may be from the one that exact data would have given."""
        standard, design = np.abs(self._standard(z)), self.design
        offsets = np.abs(design.centre / design.spread) @ standard[: len(design.centre)]
        terms = self.extent * standard.sum() + np.abs(self.y)
        return ROUNDING * terms + 4 * EPS * (offsets + abs(self.level))

    def _standard(self, z: Floats) -> Floats:
        standard = z.copy()
        back_substitute(self.R, standard)
        return standard


def coordinates(data: LinearData, orthogonal: bool = True) -> Coordinates:
    """Rewrite the data, and refuse too few rows or collinear columns.

    Unless ``orthogonal``, the columns are only centred and scaled, and R is the identity.
    """
    require_enough_rows(data)
    design = median_design(data.X, data.intercept)
    columns = np.ascontiguousarray(design.matrix().T)
    extent = np.abs(columns).max(axis=0, initial=1.0)
    design, zeros = replace(design, weights=extent**-2.0), np.zeros(data.m)
    refuse_collinear(design, factorise(design, zeros), data.names)

    R = np.eye(data.n)
    if orthogonal:
        R = triangle_of(design, zeros)[:, :-1].copy()
        for j in range(data.n):
            columns[j] = (columns[j] - R[:j, j] @ columns[:j]) / R[j, j]
    level = middle(data.y) if data.intercept else 0.0
    return Coordinates(columns, data.y - level, level, R, design, extent)
