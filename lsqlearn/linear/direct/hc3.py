"""The sandwich covariance of least squares, HC3, in which each row speaks for its own noise.

cov = (XᵀX)⁻¹ Xᵀ diag(eᵢ²) X (XᵀX)⁻¹, where eᵢ = rᵢ/(1 − hᵢ) is the error with which the other
rows would predict row i.
"""

import numpy as np

from lsqlearn.core.linear_data import LinearData
from lsqlearn.core.types import Floats
from lsqlearn.core.uncertainty import ALONE, Uncertainty
from lsqlearn.core.vectors import row_lengths
from lsqlearn.linear.direct.factorise import triangle_for


def hc3(data: LinearData, residuals: Floats, plain: Uncertainty) -> Uncertainty:
    """Mend the ``plain`` uncertainty. A row of leverage 1 shows no noise, and takes the rest's."""
    if not (0 < plain.noise < np.inf and plain.root.size):
        return plain
    Q, r = data.model.apply(data.X, plain.root), residuals / plain.noise
    if data.weights is not None:
        root_weights = np.sqrt(data.weights)
        Q, r = root_weights[:, None] * Q, root_weights * r
    left = 1 - row_lengths(Q) ** 2
    errors = np.where(left > ALONE, r / np.maximum(left, ALONE), 1.0)
    R = triangle_for(Q, errors * errors)[:, :-1]
    return Uncertainty(plain.root @ R.T, plain.noise, plain.dof, plain.null)
