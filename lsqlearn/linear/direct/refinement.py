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
from lsqlearn.core.types import EPS, Floats, Ints
from lsqlearn.core.vectors import add_multiple, dot, norm
from lsqlearn.linalg.design import Design, empty_block
from lsqlearn.linalg.rank import Factorisation
from lsqlearn.linalg.scaling import MOST_SPREAD, power_of_two

MOST_CORRECTIONS = 12

# The entries of X that are worked on together, with two sums for each, and the fewest rows.
BLOCK_ENTRIES, FEWEST_LANES = 3072, 32

# A parameter that has shrunk to this share of what it was may be on its way to zero.
VANISHING = 1e-6

# The last correction is left out of the residuals if it is below the first share of them. They
# are zero if it cancels all but the second share of them, which takes exact data.
UNFELT, CANCELLED = 1e-13, 1e-8


def refined(
    design: Design,
    y: Floats,
    params: Floats,
    factors: Factorisation,
    root: Floats | None = None,
    root_lam: Floats | None = None,
) -> tuple[Floats, Floats]:
    """Correct params (in the user's units) to their last digit. Also returns the residuals.

    ``root`` is ``factors.root`` in those units. With ``root_lam``, the ``factors`` are those of Z
    with the rows of a ridge penalty under it, diag(root_lam).
    """
    root = design.to_user(factors.root) if root is None else root
    n, unit = len(params), power_of_two(min(norm(y), MOST_SPREAD))
    amplification = factors.condition * (factors.condition if factors.method == "normal" else 1)
    left = left_behind(amplification, design.centre, design.spread)
    high, low, was, previous = params.copy(), np.zeros(n), params, math.inf
    misfit = np.empty(root.shape[1])
    for _ in range(MOST_CORRECTIONS):
        residuals, gradient = residuals_and_gradient(design, y, high, low, 1 / unit)
        if root_lam is not None:
            with np.errstate(all="ignore"):
                gradient += root_lam * (root_lam * (high / unit * design.units))
        size, settled = correct(high, low, factors.root, root, gradient, unit, left, misfit)
        if settled or not size < previous / 2:
            break
        # Zero can be approached for ever, so try it. If it is wrong, the next round says so.
        doubt = gradient
        was, previous = np.maximum(np.abs(was), np.abs(high)), size
        high[np.abs(high) < np.minimum(doubt, VANISHING * was)] = 0.0
        low[(high == 0) | (np.abs(low) < np.minimum(doubt, VANISHING * EPS * was))] = 0.0
    if size > UNFELT * norm(residuals) * math.sqrt(design.weights[design.weights.argmin()]):
        # Make these the residuals of the solution itself, before it is rounded to floats.
        with np.errstate(all="ignore"):
            shift = design.times(factors.root @ misfit)
            residuals -= shift
        if norm(residuals) <= min(left, CANCELLED) * norm(shift):
            residuals[:] = 0.0
    return high, residuals


def residuals_and_gradient(
    design: Design, y: Floats, high: Floats, low: Floats | None, unit: float
) -> tuple[Floats, Floats]:
    """r and ZᵀWr·unit at θ = high + low, each rounded only at the end."""
    X, w, r, gradient = design.X, design.weights, np.empty(len(y)), np.empty(len(high))
    rest = np.zeros(len(high)) if low is None else low

    def share(X: Floats, rows: slice) -> Floats:
        g = np.zeros((2, X.shape[1] + 1))
        precise_pass(X, y[rows], w[rows], high, rest, unit, r[rows], g)
        return g

    if isinstance(X, np.ndarray):
        parts = design.map(share)
        terms = parts[0] if len(parts) == 1 else np.concatenate(parts)
    else:
        terms = np.zeros((2, X.shape[1] + 1))
        _sparse_pass(X.indptr, X.indices, X.data, y, w, high, rest, unit, r, terms)
    standard_gradient(terms, design.centre, design.spread, gradient)
    return r, gradient


@kernel(allocates=False)
def left_behind(amplification: float, centre: Floats, spread: Floats) -> float:
    """The share of an error that one correction may leave."""
    offset = 0.0
    for j in range(len(centre)):
        offset = max(offset, abs(centre[j] / spread[j]))
    return min(100 * EPS * (amplification + EPS * offset), 1.0)


@kernel(allocates=False)
def correct(
    high: Floats,
    low: Floats,
    standard_root: Floats,
    root: Floats,
    g: Floats,
    unit: float,
    left: float,
    misfit: Floats,
) -> tuple[float, bool]:
    """Take the error of θ from high + low. It is root @ misfit, with misfit = unit·standard_rootᵀg.

    g is overwritten with how far each parameter may still be off. Returns the size of the
    misfit, and whether every parameter is now right to its last digit.
    """
    misfit.fill(0.0)
    for j in range(len(g)):
        add_multiple(misfit, g[j], standard_root[j])
    size, settled, doubt = 0.0, True, g
    for k in range(len(misfit)):
        misfit[k] *= unit
        size = max(size, abs(misfit[k]))
    for j in range(len(high)):
        high[j], low[j] = add_product(high[j], 0.0, 1.0, low[j] - dot(root[j], misfit))
        doubt[j] = 0.0
        for k in range(len(misfit)):
            doubt[j] += left * size * abs(root[j, k])
        settled &= doubt[j] <= EPS / 4 * abs(high[j])
    return size, settled


@kernel(allocates=False)
def add_product(high: float, low: float, a: float, b: float) -> tuple[float, float]:
    """(high + low) + a·b. What the product and the sum lose to rounding goes into low."""
    product = a * b
    total = high + product
    part = total - high
    lost = (high - (total - part)) + (product - part)
    return total, low + (lost + fused_multiply_add(a, b, -product))


@kernel
def precise_pass(
    X: Floats, y: Floats, w: Floats, high: Floats, low: Floats, unit: float, r: Floats, g: Floats
) -> None:
    """Fill r with Xθ − y at θ = high + low, and add [X 1]ᵀWr·unit to g[0] + g[1].

    Row i of every block adds to a running sum of its own, so that the loops over rows vectorise.
    """
    width = X.shape[1]
    lanes = min(len(X), FEWEST_LANES * max(BLOCK_ENTRIES // FEWEST_LANES // (width + 4), 1))
    work = empty_block(3 * width + 5, lanes)
    work.fill(0.0)
    columns, sums, sums_low = work[: width + 1], work[width + 1 :], work[2 * width + 2 :]
    pull, pull_low = work[-1], work[-2]
    columns[width].fill(1.0)
    for first in range(0, len(X), lanes):
        rows = slice(first, first + lanes)
        y_here, w_here, r_here = y[rows], w[rows], r[rows]
        transpose_into(columns, X[rows])
        for i in range(len(y_here)):
            pull[i], pull_low[i] = -y_here[i], 0.0
        for j in range(len(high)):
            x, slope, slope_low = columns[j], high[j], low[j]
            for i in range(len(y_here)):
                pull[i], pull_low[i] = add_product(
                    pull[i], pull_low[i] + x[i] * slope_low, x[i], slope
                )
        for i in range(len(y_here)):
            r_here[i], pull[i], pull_low[i] = _pull(pull[i], pull_low[i], w_here[i], unit)
        for j in range(width + 1):
            x, total, total_low = columns[j], sums[j], sums_low[j]
            for i in range(len(y_here)):
                total[i], total_low[i] = add_product(
                    total[i], total_low[i] + x[i] * pull_low[i], x[i], pull[i]
                )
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
    starts: Ints,
    columns: Ints,
    X: Floats,
    y: Floats,
    w: Floats,
    high: Floats,
    low: Floats,
    unit: float,
    r: Floats,
    g: Floats,
) -> None:
    """`precise_pass`, for an X in compressed rows."""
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
