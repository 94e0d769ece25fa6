"""The law of the Poisson deviance, which is χ² only if the bins expect several counts each."""

import numpy as np
import scipy

from lsqlearn.core.types import Floats

# Above this mean, a series gives a bin's moments. Below it, larger counts than these never occur.
LARGE, MOST_COUNTS = 20.0, 70
# χ² stands while it puts the mean within this many standard deviations of where it is.
NEAR = 0.5


def deviance_tail(deviance: float, means: Floats, dof: int) -> float:
    """The chance of so large a deviance, from a scaled χ² that has its mean and variance."""
    mean, variance = _moments(np.maximum(means, 1e-300)) * dof / len(means)
    if abs(mean - dof) <= NEAR * (2 * dof) ** 0.5:
        return float(scipy.special.chdtrc(dof, deviance))
    scale = variance / (2 * mean)
    return float(scipy.special.chdtrc(mean / scale, deviance / scale)) if mean > 1e-6 else 1.0


def _moments(means: Floats) -> Floats:
    """The mean and the variance of the deviance of counts with these means."""
    large, small = means[means > LARGE], means[means <= LARGE]
    chance, first, second = np.exp(-small), np.zeros(len(small)), np.zeros(len(small))
    for y in range(MOST_COUNTS):
        d = 2 * (small - y + scipy.special.xlogy(y, y / small))
        first, second = first + chance * d, second + chance * d * d
        chance = chance * small / (y + 1)
    each = 1 + 1 / (6 * large)
    return np.array([first.sum() + each.sum(), np.sum(second - first**2) + 2 * each @ each])
