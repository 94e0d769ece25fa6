"""The loops of gradient descent.

An epoch visits every row once, in batches. With r = xᵢᵀθ − yᵢ, the gradient of F = ½ Σ r² is
Σ r xᵢ, and m/b times the sum over a random batch of b rows is an unbiased estimate of it. So

    θ ← θ − η (m/b) Σ r xᵢ        (the sum is over the batch)

is full-batch descent for b = m, stochastic descent for b = 1, and mini-batch descent between.

The estimate's noise does not vanish at the minimum, so at a constant η the iterates stay in a
cloud around it. Anchoring removes the noise (the SVRG of Johnson and Zhang). It takes the exact
gradient where the epoch starts, and asks the batches only how the gradient has changed since.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lsqlearn.core.kernel import compiled_as, kernel
from lsqlearn.core.types import Floats, Ints
from lsqlearn.core.vectors import add_multiple, copy_into, dot
from lsqlearn.linalg.random import RandomState, shuffle

ANCHOR_LIFE = 16  # epochs, for an anchor that is as good as the answer
ROWS_AHEAD, ROWS_TOGETHER = 32, 1024
CACHE_LINE = 8  # in numbers


@kernel(reorder_sums=True, allocates=False)
def epoch(
    X: Floats,
    y: Floats,
    order: Ints,
    batch_size: int,
    rate: float,
    drift: Floats,
    step: Floats,
    theta: Floats,
) -> None:
    """Move theta by a step for each batch of the rows in ``order``. The last may be short.

    ``rate`` is η·m/b. ``step`` starts at zero, and so is ``drift`` unless the epoch is anchored.
    """
    m, n = len(order), len(theta)
    if batch_size == 1:
        step = theta  # there is nothing to add up, so write straight into θ
    for k in range(m):
        fetch_ahead(X, y, order, k)
        i = np.uint64(order[k])  # unsigned, which spares the test for a negative index
        r = -y[i]
        for j in range(n):
            r += X[i, j] * theta[j]
        for j in range(n):
            step[j] += drift[j] - rate * r * X[i, j]
        if batch_size > 1 and ((k + 1) % batch_size == 0 or k + 1 == m):
            for j in range(n):
                theta[j] += step[j]
                step[j] = 0.0


class Marks(NamedTuple):
    """The levels of the excess cost and of the error at which a run changes course.

    It is anchored below the excess ``anchor``, and an anchor is good below the error ``good``. It
    has arrived below ``excess`` or within ``error``, and has diverged above the excess ``ceiling``.
    """

    anchor: float
    good: float
    excess: float
    error: float
    ceiling: float


@kernel(allocates=False)
def run_epochs(
    X: Floats,
    by_columns: bool,
    targets: Floats,
    order: Ints,
    random_state: RandomState,
    batch_size: int,
    rates: Floats,
    done: int,
    bowl: Floats,
    marks: Marks,
    work: Floats,
    anchored: int,
    trail: Floats,
) -> tuple[int, int, bool, bool]:
    """Run an epoch for each of the ``rates``, from θ = ``trail[0]``, after so many are ``done``.

    The other rows of ``trail`` get θ after each epoch or, if there is room, after each batch.
    The full batch may take X transposed. ``targets`` holds y and zeros. ``work`` (5, n) starts at
    zero, and keeps the anchor between calls. Returns how many epochs were run, how many in all
    have been ``anchored``, whether the last ended the run, and whether by diverging.
    """
    m, n = len(order), trail.shape[1]
    anchor, drift, step, theta, scratch = work[0], work[1], work[2], work[3], work[4]
    stride, row = m if len(trail) == len(rates) + 1 else batch_size, 0
    excess, error = gauge(bowl, trail[0], scratch)
    for e in range(len(rates)):
        anchored += anchored > 0 or excess < marks.anchor
        # An anchor costs a pass over X. One that is as good as the answer is seldom worth moving.
        stays = (
            anchored > 1
            and (done + e) % ANCHOR_LIFE > 0
            and gauge(bowl, anchor, scratch)[1] < marks.good
        )
        if anchored and not stays:
            full_gradient(X, targets[0], trail[row], drift)
            for j in range(n):
                anchor[j], drift[j] = trail[row, j], -rates[e] * drift[j] / m
        # θ is measured from the anchor. A batch's change of gradient is then its gradient at y = 0.
        y = targets[1 if anchored else 0]
        for j in range(n):
            theta[j] = trail[row, j] - anchor[j]
        if batch_size < m:
            shuffle(order, random_state)
        for first in range(0, m, stride):
            if by_columns:
                _step_by_columns(X, y, rates[e], targets[1], step, theta)
            else:
                epoch(X, y, order[first : first + stride], batch_size, rates[e], drift, step, theta)
            row += 1
            for j in range(n):
                trail[row, j] = anchor[j] + theta[j]
        excess, error = gauge(bowl, trail[row], scratch)
        diverged = not excess <= marks.ceiling
        if diverged or excess < marks.excess or error <= marks.error:
            return e + 1, anchored, True, diverged
    return len(rates), anchored, False, False


@kernel(allocates=False)
def _step_by_columns(
    columns: Floats, y: Floats, rate: float, r: Floats, step: Floats, theta: Floats
) -> None:
    """`epoch` for the full batch. No row waits for another, so long runs of them go at a time."""
    for first in range(0, len(y), ROWS_TOGETHER):
        rows = slice(first, first + ROWS_TOGETHER)
        misses = r[: len(y[rows])]
        copy_into(misses, y[rows])
        for j in range(len(theta)):
            add_multiple(misses, -theta[j], columns[j][rows])
        for j in range(len(theta)):
            step[j] += rate * dot(misses, columns[j][rows])
    for j in range(len(theta)):
        theta[j], step[j] = theta[j] + step[j], 0.0


@kernel(allocates=False, inline=False)
def gauge(bowl: Floats, theta: Floats, offset: Floats) -> tuple[float, float]:
    """The excess cost and the error of θ. ``bowl`` is `Bowl.table`."""
    n, excess, squares = len(theta), 0.0, 0.0
    for j in range(n):
        offset[j] = theta[j] - bowl[-1, j]
    for j in range(n):
        excess += dot(bowl[j], offset) ** 2 / 2
        squares += dot(bowl[n + j], offset) ** 2
    return excess, math.sqrt(squares)


@kernel(reorder_sums=True, allocates=False)
def full_gradient(X: Floats, y: Floats, theta: Floats, g: Floats) -> None:
    """g = Xᵀ(Xθ − y), four rows at a time so that θ and g are read less often."""
    m, n = X.shape
    for j in range(n):
        g[j] = 0.0
    for a in range(0, m, 4):
        b, c, d = min(a + 1, m - 1), min(a + 2, m - 1), min(a + 3, m - 1)
        ra, rb, rc, rd = -y[a], -y[b], -y[c], -y[d]
        for j in range(n):
            ra, rb = ra + X[a, j] * theta[j], rb + X[b, j] * theta[j]
            rc, rd = rc + X[c, j] * theta[j], rd + X[d, j] * theta[j]
        rb, rc, rd = rb * (b > a), rc * (c > b), rd * (d > c)  # rows past the end count nothing
        for j in range(n):
            g[j] += ra * X[a, j] + rb * X[b, j] + rc * X[c, j] + rd * X[d, j]


@intrinsic
def _hint(context: Any, array: Any, flat_index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        for_reading, keep_close, is_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(hint, [address, for_reading, keep_close, is_data])

    return types.void(array, types.intp), generate


@compiled_as(lambda array, index: _hint(array, index), allocates=False)  # type: ignore[call-arg]
def _prefetch(array: Floats, flat_index: int) -> None:
    """Hint to the processor that an entry will soon be read. Harmless out of bounds."""


@kernel(allocates=False)
def fetch_ahead(X: Floats, y: Floats, order: Ints, k: int) -> None:
    """Start loading a row that comes a little after ``order[k]``. It changes no result."""
    if k + ROWS_AHEAD < len(order):
        i, n = order[np.uint64(k + ROWS_AHEAD)], X.shape[1]
        _prefetch(y, i)
        for line in range(3):  # the processor follows a longer row unasked
            _prefetch(X, i * n + line * CACHE_LINE)
        _prefetch(X, i * n + n - 1)
