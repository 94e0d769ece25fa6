"""Linear maps of tracers, mostly written out as gathers, products and sums."""

import math
from collections import Counter
from typing import Any

import numpy as np

import lsqlearn.autodiff.machine as op
from lsqlearn.autodiff.tracer import Graph, Tracer, Untraceable, binary

# A product is written out term by term, which must fit in memory.
MOST_PRODUCT_TERMS = 4_000_000
# Elimination is written out row by row.
LARGEST_SYSTEM = 8


def matmul(a: Any, b: Any) -> Any:
    if 0 in (a.ndim, b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise Untraceable("a product of these shapes")
    if (a.ndim, b.ndim) == (2, 1) and _is_dense(a):
        return _combination(a.value.reshape(a.shape).T, b)
    if (a.ndim, b.ndim) == (1, 2) and _is_dense(b):
        return _combination(b.value, a)
    if b.ndim == 1:
        return _product(a, b).sum(-1)
    b = b if a.ndim == 1 else b.reshape(*b.shape[:-2], 1, *b.shape[-2:])
    return _product(a.reshape(*a.shape, 1), b).sum(-2)


def _is_dense(matrix: Tracer) -> bool:
    """Whether it is constant, and need not be written out for the sake of a sparse Jacobian."""
    graph = matrix.graph
    if matrix.value is None or matrix.size == 0 or graph.for_sparse:
        return False
    if graph.for_sparse is False:
        return True
    n = graph.nodes[0][3]
    return n > 1 and n * max(n, *matrix.shape) <= 4 * int(np.count_nonzero(matrix.value))


def _combination(columns: Any, weights: Tracer) -> Tracer:
    graph = weights.graph
    shape = (columns.size // weights.size,)
    return graph.record(op.COMBINE, graph.lift(columns).index, weights.index, shape)


def dot(graph: Graph, a: Any, b: Any) -> Any:
    a, b = graph.lift(a), graph.lift(b)
    if b.ndim > 2:
        raise Untraceable("dot of stacked matrices")
    return matmul(a, b) if a.ndim and b.ndim else a * b


def einsum(graph: Graph, subscripts: str, *operands: Any, optimize: Any = False) -> Any:
    """Multiply the operands in turn, and sum over each index once nothing later needs it."""
    arrays = [graph.lift(operand) for operand in operands]
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    # The axes that an ellipsis stands for are named by digits, counted from the right.
    spans = [a.ndim - len(t.replace("...", "")) for t, a in zip(terms, arrays, strict=True)]
    digits = "".join(map(str, range(max(spans))))
    if not arrow:
        counts = Counter(filter(str.isalpha, inputs))
        output = "..." + "".join(sorted(index for index in counts if counts[index] == 1))
    terms = [t.replace("...", digits[len(digits) - k :]) for t, k in zip(terms, spans, strict=True)]
    output = output.replace("...", digits)
    order = output + "".join(sorted(set("".join(terms)) - set(output)))
    result: Any = None
    for k, (term, array) in enumerate(zip(terms, arrays, strict=True)):
        factor = _aligned(array, term, order)
        result = factor if result is None else _product(result, factor)
        needed = output + "".join(terms[k + 1 :])
        if done := tuple(order.index(index) for index in set(term) - set(needed)):
            result = result.sum(done, keepdims=True)
    return result.reshape(result.shape[: len(output)])


def _aligned(array: Tracer, term: str, order: str) -> Tracer:
    """The array with an axis for each index in ``order``. A repeated index takes the diagonal."""
    own = [index for index in order if index in term]
    positions = np.einsum(array.positions(), [own.index(i) for i in term], list(range(len(own))))
    shape = [array.shape[term.index(index)] if index in term else 1 for index in order]
    return array.take(np.reshape(positions, shape))


def cross(graph: Graph, a: Any, b: Any, axis: int = -1) -> Any:
    a, b = (np.moveaxis(graph.lift(v), axis, -1) for v in (a, b))  # type: ignore[type-var]
    if (a.shape[-1], b.shape[-1]) != (3, 3):
        raise Untraceable("cross of vectors that are not of length 3")
    after, before = [1, 2, 0], [2, 0, 1]
    return np.moveaxis(a[..., after] * b[..., before] - a[..., before] * b[..., after], -1, axis)


def convolve(graph: Graph, a: Any, v: Any, mode: str = "full") -> Any:
    long, short = graph.lift(a), graph.lift(v)
    (n,), (k,) = long.shape, short.shape
    if n < k:
        long, short, n, k = short, long, k, n
    size = {"full": n + k - 1, "same": n, "valid": n - k + 1}[mode]
    if k == 0:
        raise Untraceable("convolve with nothing")
    if graph.for_sparse is False:
        return graph.record(op.CONVOLVE, long.index, short.index, (size,))
    _require_room(n * k)
    i, j = np.indices((n, k)).reshape(2, -1)
    places = i + j - (n + k - 1 - size) // 2
    kept = (places >= 0) & (places < size)
    return (long[i[kept]] * short[j[kept]]).add_into(places[kept], (size,))


def interp(graph: Graph, x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, knots, heights = graph.lift(x), graph.lift(xp), graph.lift(fp)
    if not (knots.shape == heights.shape == (knots.size,) and knots.size > 1):
        raise Untraceable("interp of these shapes")
    if x.value is not None and knots.value is not None:
        found = graph.lift(np.searchsorted(knots.value[1:], x.value, "right").reshape(x.shape))
    elif graph.for_sparse is False or (knots.value is not None and heights.value is not None):
        found = graph.record(op.SEARCH, x.index, knots.index, x.shape)
    else:
        raise Untraceable("interp between moving knots")
    xp, fp = (t if t.value is None else t.value for t in (knots, heights))
    slopes = np.append((fp[1:] - fp[:-1]) / (xp[1:] - xp[:-1]), 0.0)
    knot, height, slope = (looked_up(table, found) for table in (knots, heights, slopes))
    beyond = x - knot  # negative only before the first knot
    values = height + binary(op.CHAIN, slope, binary(op.CHAIN, 1.0 - (beyond < 0.0), beyond))
    values = values if left is None else np.where(beyond < 0.0, left, values)
    return values if right is None else np.where(x > xp[-1], right, values)


def looked_up(table: Any, found: Tracer) -> Tracer:
    graph = found.graph
    return graph.record(op.GATHER, graph.lift(table).index, found.index, found.shape)


def solve(graph: Graph, A: Any, b: Any) -> Any:
    """Gauss-Jordan elimination with partial pivoting, on every matrix of a stack at once."""
    b = graph.lift(b)
    if type(A) is np.ndarray and A.dtype != object:
        return matmul(graph.lift(np.linalg.inv(A)), b)
    A, B = graph.lift(A), b.reshape(-1, 1) if b.ndim == 1 else b
    n, stack = A.shape[-1], np.broadcast_shapes(A.shape[:-2], B.shape[:-2])
    if not A.shape[-2] == B.shape[-2] == n <= LARGEST_SYSTEM:
        raise Untraceable(f"a linear system of shape {A.shape}")
    both = np.concatenate([np.broadcast_to(M, (*stack, *M.shape[-2:])) for M in (A, B)], axis=-1)
    rows = [both[..., i, :] for i in range(n)]
    for k in range(n):  # each row has lost its first k entries by now
        for i in range(k + 1, n):
            swap = abs(rows[k][..., :1]) < abs(rows[i][..., :1])
            rows[k], rows[i] = np.where(swap, rows[i], rows[k]), np.where(swap, rows[k], rows[i])
        pivot = rows[k][..., 1:] / rows[k][..., :1]
        rows = [pivot if i == k else r[..., 1:] - r[..., :1] * pivot for i, r in enumerate(rows)]
    x = np.stack(rows, axis=-2)
    return x[..., 0] if b.ndim == 1 else x


def inv(graph: Graph, A: Any) -> Any:
    return solve(graph, A, np.eye(A.shape[-1]))


def _product(a: Any, b: Any) -> Any:
    terms = math.prod(np.broadcast_shapes(a.shape, b.shape))
    # A stack of small products is no larger than a few copies of what has been computed already.
    computed = [t.size for t in (a, b) if t.value is None]
    if terms > LARGEST_SYSTEM * max(computed, default=0):
        _require_room(terms)
    return a * b


def _require_room(terms: int) -> None:
    if terms > MOST_PRODUCT_TERMS:
        raise Untraceable("a product of large matrices")
