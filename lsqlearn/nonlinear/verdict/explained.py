"""Whether a curve accounts for the data: it explains most of y, or leaves only noise."""

import math

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats, Ints
from lsqlearn.core.vectors import norm

# A fit whose residuals are below this share of y's spread has explained 90% of the variance.
WELL_EXPLAINED = 0.1**0.5
# A fall in χ² that noise does not give, even to the best of many tries: five standard errors.
SIGNIFICANT = 25.0
# Autocorrelations within this many of their standard errors pass for those of noise.
WHITE = 3.5


@kernel(allocates=False)
def explains_the_data(r: Floats, first_size: float, spread: float, dof: int, orders: Ints) -> bool:
    """Whether a curve explains most of y, or leaves only noise and is no work of chance.

    It is none if it gains more than chance would, or if its start already beat a constant.
    """
    size = norm(r)
    if size <= WELL_EXPLAINED * spread:
        return True
    is_real = first_size < spread or dof * ((spread / size) ** 2 - 1) > SIGNIFICANT
    return is_real and is_white(r, orders)


@kernel(allocates=False)
def is_white(r: Floats, orders: Ints) -> bool:
    """Whether, in each order of the rows, a residual says nothing of the next or the one after."""
    size, white = norm(r), True
    for order in orders:
        for lag in (1, 2):
            correlation = 0.0
            for i in range(lag, len(order)):
                correlation += r[order[i]] / size * (r[order[i - lag]] / size)
            white &= abs(correlation) * math.sqrt(len(r)) <= WHITE
    return white


def row_orders(inputs: Floats) -> Ints:
    """The rows sorted by each input in turn, or as they come if there is none."""
    if len(inputs) == 0:
        return np.arange(inputs.shape[1])[None]
    return np.array([np.lexsort([*inputs, column]) for column in inputs])
