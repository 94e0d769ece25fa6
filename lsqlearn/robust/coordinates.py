"""A regression rewritten so that rounding does the least harm, whatever its outliers.

Columns are centred and scaled by medians, which no wild row can drag away. Far rows are shortened,
and the result is factored as QR. In z = Rθ the residuals are Qz − y, the same numbers as before,
but the columns of Q are orthogonal, and neither units nor origins are left in them.
"""

from dataclasses import dataclass, replace

import numpy as np

from lsqlearn.core.linear_data import LinearData
from lsqlearn.core.transpose import transpose_into
from lsqlearn.core.types import EPS, Floats
from lsqlearn.linalg.design import Design
from lsqlearn.linalg.triangular import back_substitute
from lsqlearn.linear.direct.qr import triangle_of
from lsqlearn.linear.direct.solve import refuse_collinear, require_enough_rows, standard_factors
from lsqlearn.robust.medians import ROUGH_ROWS, median_design

# The rounding of a residual, relative to its terms, if θ came from a mildly ill-conditioned solve.
ROUNDING = 2.0**-42


@dataclass(frozen=True, eq=False)
class Coordinates:
    """``columns`` (n, m) holds the centred and scaled Xᵀ, or Qᵀ once there is an ``R``.
    ``y`` is the response less ``level``.

    ``extent`` (m,) is the largest entry of each centred and scaled row, or 1 if that is more.
    """

    columns: Floats
    y: Floats
    level: float
    design: Design
    extent: Floats
    R: Floats | None = None

    def residuals(self, z: Floats) -> Floats:
        return z.dot(self.columns) - self.y

    def params(self, z: Floats) -> Floats:
        """θ, in the user's units."""
        params = self.design.to_user(self._standard(z))
        params[-1] += self.level
        return params

    def rounding(self, z: Floats) -> Floats:
        """How far each residual at z may be from the one that exact data would have given."""
        standard, design = np.abs(self._standard(z)), self.design
        offsets = np.abs(design.centre / design.spread).dot(standard[: len(design.centre)])
        terms = self.extent * sum(standard.tolist()) + np.abs(self.y)
        return ROUNDING * terms + 4 * EPS * (offsets + abs(self.level))

    def _standard(self, z: Floats) -> Floats:
        if self.R is None:
            return z
        standard = z.copy()
        back_substitute(self.R, standard)
        return standard

    def orthogonal(self) -> "Coordinates":
        """The same problem in z = Rθ. It takes over the columns."""
        R, columns = triangle_of(self.design, np.zeros(len(self.y)))[:, :-1].copy(), self.columns
        for j in range(len(R)):
            columns[j] = (columns[j] - R[:j, j] @ columns[:j]) / R[j, j]
        return replace(self, R=R)


def coordinates(data: LinearData, level: float) -> Coordinates:
    """Centre and scale the data, and refuse too few rows or collinear columns."""
    require_enough_rows(data)
    design = median_design(data.X, data.intercept, most_rows=ROUGH_ROWS)
    columns = np.ones((data.n, data.m))
    slopes = columns[: len(design.centre)]
    transpose_into(slopes, data.X)
    slopes -= design.centre[:, None]
    slopes /= design.spread[:, None]
    extent = np.abs(columns).max(axis=0, initial=1.0)
    design.weights = 1 / (extent * extent)
    seen = slice(None) if design.weights.all() else design.weights > 0  # the rest may overflow
    factored = standard_factors(data.X[seen], data.y[seen], design.weights[seen], data.intercept)
    refuse_collinear(*factored, data.names)
    return Coordinates(columns, data.y - level, level, design, extent)
