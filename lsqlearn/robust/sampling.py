"""Exact fits to n random rows, and how many of them it takes to find one without outliers.

A sample of n inliers gives a model near the true one, which the other inliers then agree with.
RANSAC, the S-estimate and robust_fit all start from such fits.

A sample is degenerate if one of its rows follows from the others, as a repeated x does. Throwing
such samples away can take for ever, so rows are drawn one at a time, and only the offending row is
skipped. One pass through the data then finds a sound sample whenever there is one.
"""

import math
from typing import NamedTuple

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats, Ints
from lsqlearn.core.vectors import add_columns, add_multiple, divide
from lsqlearn.linalg.random import RandomState, random_below

# A row follows from the others if this share of it, or less, is new.
DEPENDENT = 1e-11


class Deck(NamedTuple):
    """The row numbers, which are shuffled as they are drawn, and the random generator."""

    order: Ints
    state: RandomState


@kernel(allocates=False)
def fit_random_sample(
    columns: Floats, y: Floats, deck: Deck, sample: Ints, theta: Floats, U: Floats, pivots: Ints
) -> int:
    """Solve xᵢᵀθ = yᵢ for n random rows, by Gaussian elimination, one row at a time.

    U[k] is equation k, with its y last, and it is solved for the unknown θ[pivots[k]].
    Returns how many rows were drawn, or 0 if no n of them are independent.
    """
    n, k = len(theta), 0
    for drawn in range(len(y)):
        sample[k] = _draw(deck, drawn)
        size = copy_equation(columns, y, sample[k], U[k])
        for j in range(k):  # take out the unknowns that earlier equations solve for
            if U[k, pivots[j]] != 0.0:
                add_multiple(U[k], -U[k, pivots[j]], U[j])
        pivots[k] = largest_coefficient(U[k])
        if abs(U[k, pivots[k]]) > DEPENDENT * size:  # otherwise the row says nothing new
            divide(U[k], U[k, pivots[k]])
            k += 1
        if k == n:
            substitute_back(U, pivots, theta)
            return drawn + 1
    return 0


@kernel(allocates=False)
def copy_equation(columns: Floats, y: Floats, i: int, equation: Floats) -> float:
    """equation = [xᵢ yᵢ]. Returns the largest size of an entry of xᵢ."""
    size = 0.0
    for j in range(len(columns)):
        equation[j] = columns[j, i]
        size = max(size, abs(equation[j]))
    equation[-1] = y[i]
    return size


@kernel(allocates=False)
def largest_coefficient(equation: Floats) -> int:
    largest, size = 0, 0.0
    for j in range(len(equation) - 1):
        if abs(equation[j]) > size:
            largest, size = j, abs(equation[j])
    return largest


@kernel(allocates=False)
def substitute_back(U: Floats, pivots: Ints, theta: Floats) -> None:
    """The last equation has one unknown left, the one before it two, and so on."""
    n = len(theta)
    for k in range(n - 1, -1, -1):
        value = U[k, n]
        for later in range(k + 1, n):
            value -= U[k, pivots[later]] * theta[pivots[later]]
        theta[pivots[k]] = value


@kernel(allocates=False)
def _draw(deck: Deck, drawn: int) -> int:
    """Take any row but the first ``drawn``, and put it next in the deck."""
    order = deck.order
    pick = drawn + random_below(len(order) - drawn, deck.state)
    order[drawn], order[pick] = order[pick], order[drawn]
    return int(order[drawn])


@kernel(allocates=False)
def fill_residuals(columns: Floats, y: Floats, theta: Floats, r: Floats) -> None:
    """r = Xθ − y"""
    for i in range(len(r)):
        r[i] = -y[i]
    add_columns(r, 1.0, theta, columns)


def trials_needed(inliers: float, m: int, n: int, confidence: float) -> float:
    """How many samples of n rows from m hold, with that confidence, one made of inliers only."""
    clean = math.prod(max(inliers - j, 0) / (m - j) for j in range(n))
    if clean >= 1:
        return 1.0
    return float(np.ceil(math.log1p(-confidence) / math.log1p(-clean))) if clean else math.inf
