"""Iterative refinement, with residuals in doubled precision.

At the solution the gradient g = XᵀWr is zero. At a computed θ it is not, and the error of θ is
(XᵀWX)⁻¹g, which the factorisation can supply cheaply. But r and g are small differences of
large terms, so that in plain arithmetic they are mostly rounding. Here each is carried as the
sum of two floats, high + low. Each correction then gains as many digits as the first solve had,
until θ is the solution for the data exactly as they are stored.
"""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numba import float64
from numba.extending import intrinsic

from lsqlearn.core.kernel import compiled_as, kernel
from lsqlearn.core.transpose import transpose_into
from lsqlearn.core.types import EPS, Floats
from lsqlearn.core.vectors import add_multiple, copy_into, dot, norm
from lsqlearn.linalg.design import Design, empty_block, map_shares, unscale
from lsqlearn.linalg.rank import Factorisation
from lsqlearn.linalg.scaling import refuse_overflow, unit_for

MOST_CORRECTIONS = 12

# The entries of X that are worked on together, with two sums for each, and the fewest rows.
BLOCK_ENTRIES, FEWEST_LANES = 3072, 32

# A parameter that has shrunk to this share of what it was may be on its way to zero.
VANISHING = 1e-6

# The last correction is left out of the residuals if it is below the first share of them. They
# are zero if it cancels all but the second share of them, which takes exact data.
UNFELT, CANCELLED = 1e-13, 1e-8


def refined(
    design: Design, y: Floats, params: Floats | None, factors: Factorisation, root_lam: float = 0.0
) -> tuple[Floats, Floats, Floats]:
    """Correct the user's params, by default those of the ``factors``, to their last digit.

    Returns them, their residuals, and ``factors.root`` in the user's units. ``root_lam`` is the
    root of a ridge penalty that the factors include, for the design's weights.
    """
    w, high = design.weights, (factors.theta if params is None else params).copy()
    root, r, misfit = factors.root.copy(), np.empty(len(y)), np.empty(factors.root.shape[1])
    amplification = factors.condition * (factors.condition if factors.method == "normal" else 1)
    is_felt, left = design.run(_refine)(
        design.X, y, w, design.centre, design.spread, factors.root, amplification, root_lam,
        w[w.argmin()], params is None, high, root, r, misfit,
    )  # fmt: skip
    if is_felt:
        refuse_overflow(high)
        # Make these the residuals of the solution itself, before it is rounded to floats.
        with np.errstate(all="ignore"):
            shift = design.times(factors.root.dot(misfit))
            r -= shift
        if norm(r) <= min(left, CANCELLED) * norm(shift):
            r[:] = 0.0
    return high, r, root


@kernel
def _refine(
    X: Any, y: Floats, w: Floats, centre: Floats, spread: Floats, standard_root: Floats,
    amplification: float, root_lam: float, lightest: float, is_standard: bool, params: Floats,
    root: Floats, r: Floats, misfit: Floats,
) -> tuple[bool, float]:  # fmt: skip
    """Returns whether r would feel the last correction, and the share of it that may be wrong."""
    n, unit, previous, offset = len(params), unit_for(y), math.inf, 0.0
    for j in range(len(centre)):
        offset = max(offset, abs(centre[j] / spread[j]))
    left = min(100 * EPS * (amplification + EPS * offset), 1.0)
    work = np.zeros((4, n))
    high, low, g, was = work[0], work[1], work[2], work[3]
    copy_into(high, params)
    if is_standard:
        unscale(high.reshape((n, 1)), centre, spread)
    unscale(root, centre, spread)
    for _ in range(MOST_CORRECTIONS):
        standard_gradient(gradient_terms(X, y, w, work, 1 / unit, r), centre, spread, g)
        for j in range(len(spread) if root_lam else 0):
            felt = min(root_lam / spread[j], 1e300)
            g[j] += felt * (felt * (high[j] / unit * spread[j]))
        size, settled = _correct(work, standard_root, root, unit, left, misfit)
        is_felt = not size <= UNFELT * norm(r) * math.sqrt(lightest)
        if settled and (previous < math.inf or not is_felt) or not size < previous / 2:
            break
        previous, doubt = size, g
        # Zero can be approached for ever, so try it. If it is wrong, the next round says so.
        for j in range(n):
            if abs(high[j]) < min(doubt[j], VANISHING * was[j]):
                high[j] = 0.0
            if high[j] == 0 or abs(low[j]) < min(doubt[j], VANISHING * EPS * was[j]):
                low[j] = 0.0
    copy_into(params, high)
    return is_felt, left


def _in_one_piece(X: Floats, y: Floats, w: Floats, theta: Floats, unit: float, r: Floats) -> Floats:
    terms = np.zeros((2, X.shape[1] + 1))
    precise_pass(X, y, w, theta, unit, r, terms)
    return terms


@compiled_as(_in_one_piece)
def gradient_terms(X: Any, y: Floats, w: Floats, theta: Floats, unit: float, r: Floats) -> Floats:
    """Fill r at θ = theta[0] + theta[1], and return rows that add up to [X 1]ᵀWr·unit."""
    if isinstance(X, np.ndarray):
        return np.concatenate(
            map_shares(X, lambda X, i: _in_one_piece(X, y[i], w[i], theta, unit, r[i]))
        )
    terms = np.zeros((2, X.shape[1] + 1))
    _sparse_pass((X.indptr, X.indices, X.data), y, w, theta, unit, r, terms)
    return terms


@kernel(allocates=False)
def _correct(
    work: Floats, standard_root: Floats, root: Floats, unit: float, left: float, misfit: Floats
) -> tuple[float, bool]:
    """Take the error of θ from high + low. It is root @ misfit, with misfit = unit·standard_rootᵀg.

    ``work`` holds high, low, g, and the largest that each parameter has been. g becomes how far
    each may still be off. Returns the misfit's size, and whether all are right to the last digit.
    """
    high, low, g, was = work[0], work[1], work[2], work[3]
    for k in range(len(misfit)):
        misfit[k] = 0.0
    for j in range(len(g)):
        add_multiple(misfit, g[j], standard_root[j])
    size, settled, doubt = 0.0, True, g
    for k in range(len(misfit)):
        misfit[k] *= unit
        size = max(size, abs(misfit[k]))
    for j in range(len(high)):
        was[j] = max(was[j], abs(high[j]))
        high[j], low[j] = add_product(high[j], 0.0, 1.0, low[j] - dot(root[j], misfit))
        reach = 0.0
        for k in range(len(misfit)):
            reach += abs(root[j, k])
        doubt[j] = left * size * reach
        settled &= doubt[j] <= EPS / 4 * abs(high[j])
    return size, settled


@kernel(allocates=False)
def add_product(high: float, low: float, a: float, b: float) -> tuple[float, float]:
    """(high + low) + a·b. What the product and the sum lose to rounding goes into low."""
    total = high + a * b
    part = total - high  # of the total, which came from a·b
    return total, low + ((high - (total - part)) + fused_multiply_add(a, b, -part))


@kernel
def precise_pass(
    X: Floats, y: Floats, w: Floats, theta: Floats, unit: float, r: Floats, g: Floats
) -> None:
    """Fill r with Xθ − y at θ = theta[0] + theta[1], and add [X 1]ᵀWr·unit to g[0] + g[1].

    Row i of every block adds to a running sum of its own, so that the loops over rows vectorise.
    """
    width, high, low = X.shape[1], theta[0], theta[1]
    lanes = min(len(X), FEWEST_LANES * max(BLOCK_ENTRIES // FEWEST_LANES // (width + 4), 1))
    work = empty_block(3 * width + 5, lanes)
    columns, sums, sums_low = work[: width + 1], work[width + 1 :], work[2 * width + 2 :]
    pull, pull_low = work[-1], work[-2]
    for j in range(width, len(work)):
        for i in range(lanes):
            work[j, i] = j == width  # the column of ones, and sums of zero
    for first in range(0, len(X), lanes):
        rows = slice(first, first + lanes)
        y_here, w_here, r_here = y[rows], w[rows], r[rows]
        transpose_into(columns[:width], X[rows])
        for i in range(len(y_here)):
            pull[i], pull_low[i] = -y_here[i], 0.0
        for j in range(len(high)):
            x, slope, slope_low = columns[j], high[j], low[j]
            for i in range(len(y_here)):
                small = fused_multiply_add(x[i], slope_low, pull_low[i])
                pull[i], pull_low[i] = add_product(pull[i], small, x[i], slope)
        for i in range(len(y_here)):
            r_here[i], pull[i], pull_low[i] = _pull(pull[i], pull_low[i], w_here[i], unit)
        for j in range(width + 1):
            x, total, total_low = columns[j], sums[j], sums_low[j]
            for i in range(len(y_here)):
                small = fused_multiply_add(x[i], pull_low[i], total_low[i])
                total[i], total_low[i] = add_product(total[i], small, x[i], pull[i])
    for i in range(lanes):
        for j in range(width + 1):
            g[0, j], g[1, j] = add_product(g[0, j], g[1, j] + sums_low[j, i], 1.0, sums[j, i])


@kernel(allocates=False)
def _pull(high: float, low: float, w: float, unit: float) -> tuple[float, float, float]:
    """The residual high + low as one float, and w·unit times it as two."""
    r, r_low = add_product(high, 0.0, 1.0, low)
    pull, pull_low = add_product(0.0, w * (r_low * unit), w, r * unit)
    return r, pull, pull_low


@kernel(allocates=False)
def _sparse_pass(
    rows: Any, y: Floats, w: Floats, theta: Floats, unit: float, r: Floats, g: Floats
) -> None:
    """`precise_pass`, for an X in compressed rows."""
    (starts, columns, X), high, low = rows, theta[0], theta[1]
    level, level_low = (high[-1], low[-1]) if len(high) == g.shape[1] else (0.0, 0.0)
    for i in range(len(y)):
        places, entries = columns[starts[i] : starts[i + 1]], X[starts[i] : starts[i + 1]]
        total, total_low = add_product(-y[i], level_low, 1.0, level)
        for k in range(len(places)):
            j, x = np.uint64(places[k]), entries[k]
            total, total_low = add_product(total, total_low + x * low[j], x, high[j])
        r[i], pull, pull_low = _pull(total, total_low, w[i], unit)
        g[0, -1], g[1, -1] = add_product(g[0, -1], g[1, -1] + pull_low, 1.0, pull)
        for k in range(len(places)):
            j, x = np.uint64(places[k]), entries[k]
            g[0, j], g[1, j] = add_product(g[0, j], g[1, j] + x * pull_low, x, pull)


@kernel(allocates=False)
def standard_gradient(terms: Floats, centre: Floats, spread: Floats, gradient: Floats) -> None:
    """From rows that add up to [X 1]ᵀv, fill ``gradient`` with Zᵀv."""
    for j in range(len(gradient)):
        origin, unit = (centre[j], spread[j]) if j < len(centre) else (0.0, 1.0)
        high = low = 0.0
        for k in range(len(terms)):
            high, low = add_product(high, low, 1.0, terms[k, j])
            high, low = add_product(high, low, -origin, terms[k, -1])
        gradient[j] = (high + low) / unit


@intrinsic
def _fma(context: Any, a: Any, b: Any, c: Any) -> Any:
    return float64(float64, float64, float64), lambda _, builder, __, args: builder.fma(*args)


@compiled_as(lambda a, b, c: _fma(a, b, c))  # type: ignore[call-arg]
def fused_multiply_add(a: float, b: float, c: float) -> float:
    """a·b + c with a single rounding. Compiled, it is one instruction."""
    if not math.isfinite(a * b + c):
        return a * b + c
    return float(Fraction(a) * Fraction(b) + Fraction(c))
