"""Four ways to judge a trial model by its residuals. For each, lower is better.

RANSAC counts the rows that miss by more than ε. MSAC also charges each inlier for its miss. MLESAC
asks how likely the residuals are, as a mixture of normal noise and uniform clutter. LMedS takes
the median residual, and so needs no ε, but does need most of the rows to be inliers.

Every cost is free of units. A residual that has overflowed counts as an outlier.
"""

import math

from lsqlearn.core.kernel import kernel
from lsqlearn.core.scale import smallest_sizes
from lsqlearn.core.types import Floats

RANSAC, MSAC, MLESAC, LMEDS = range(4)
SCORES = {"ransac": RANSAC, "msac": MSAC, "mlesac": MLESAC, "lmeds": LMEDS}

# MLESAC reads ε as the bound on 95% of normal noise.
SIGMAS_IN_EPSILON = 1.96
EM_ROUNDS, EM_TOLERANCE = 30, 1e-4


@kernel(allocates=False)
def judge(score: int, r: Floats, epsilon: float, span: float, n: int) -> tuple[float, int]:
    """The cost of a model with n parameters and residuals r, and its consensus. Destroys r."""
    m = len(r)
    consensus, squares = _inliers_and_squares(r, epsilon)
    if score == RANSAC:
        cost = m - consensus + squares / (m + 1)  # the last term is below 1: it only breaks ties
    elif score == MSAC:
        cost = m - consensus + squares  # Σ min((r/ε)², 1)
    elif score == MLESAC:
        cost = mixture_cost(r, epsilon / SIGMAS_IN_EPSILON, span)
    else:
        # Just above the middle, because any sample's own n residuals are zero.
        median = smallest_sizes(r, min(m // 2 + (n + 1) // 2, m))[1] / epsilon
        cost = median * median
    return cost, consensus


@kernel(reorder_sums=True, allocates=False)
def mixture_cost(r: Floats, sigma: float, span: float) -> float:
    """−Σ log(γ pᵢ + 1 − γ), with the share γ of inliers estimated by EM. Destroys r.

    pᵢ is the density of rᵢ as normal noise, over its density 1/span as clutter.
    """
    m, near = len(r), 0
    for i in range(m):  # beyond 8σ, pᵢ is as good as zero
        r[near] = r[i] / sigma
        near += abs(r[near]) < 8.0
    p = r[:near]
    for i in range(near):
        p[i] = span / (sigma * math.sqrt(2 * math.pi)) * math.exp(-p[i] * p[i] / 2)

    gamma = near / (2 * m)
    for _ in range(EM_ROUNDS):
        expected_inliers = 0.0
        for i in range(near):
            expected_inliers += gamma * p[i] / (gamma * p[i] + 1 - gamma)
        previous, gamma = gamma, expected_inliers / m
        if abs(gamma - previous) <= EM_TOLERANCE:
            break

    cost = -(m - near) * math.log1p(-gamma) if near < m else 0.0
    for i in range(near):
        cost -= math.log(gamma * p[i] + (1 - gamma))
    return cost


@kernel(reorder_sums=True, allocates=False)
def _inliers_and_squares(r: Floats, epsilon: float) -> tuple[int, float]:
    """How many |r| are at most ε, and Σ (r/ε)² over those."""
    inliers, squares, per_epsilon = 0, 0.0, 1 / epsilon
    for i in range(len(r)):
        within = abs(r[i]) <= epsilon
        u = r[i] * per_epsilon
        inliers += within
        squares += u * u if within else 0.0
    return inliers, squares
