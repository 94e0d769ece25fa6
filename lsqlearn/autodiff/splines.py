"""SciPy's interpolating curves, traced at a moving x. Each is a table of polynomial pieces."""

import math
from typing import Any

import numpy as np

import lsqlearn.autodiff.machine as op
from lsqlearn.autodiff.algebra import looked_up
from lsqlearn.autodiff.tracer import Graph, Tracer, Untraceable

# With more knots than this for each x, making the table takes longer than finite differences.
MOST_KNOTS = 20
# So does only copying a table with this many more.
LONGEST_TABLE = 20_000
# FITPACK's `ext`, as the values below and above the knots. With None, the pieces go on for ever.
_BEYOND = {0: None, 1: (0.0, 0.0), 2: (math.nan, math.nan)}


def is_spline(value: Any) -> bool:
    kinds = {"PPoly", "BSpline", "UnivariateSpline", "interp1d"}
    return any(kind.__name__ in kinds for kind in type(value).__mro__)


def spline(graph: Graph, real: Any, x: Any) -> Tracer:
    from scipy import interpolate  # the model has imported it already

    if len(getattr(real, "x", ())) > MOST_KNOTS * np.size(x) + LONGEST_TABLE:
        raise Untraceable("a spline with many more knots than points")
    if isinstance(real, interpolate.UnivariateSpline):
        return splev(graph, x, real._eval_args, ext=real.ext)
    if isinstance(real, interpolate.interp1d):
        return _interp1d(graph, real, x)
    beyond = {True: None, False: _BEYOND[2]}[real.extrapolate]  # and not "periodic"
    if isinstance(real, interpolate.BSpline):
        return _from_b_splines(graph, x, real.tck, beyond)
    return _pieces(graph, x, real.x, real.c, beyond)


def splev(graph: Graph, x: Any, tck: Any, *, ext: int = 0) -> Tracer:
    return _from_b_splines(graph, x, tck, _BEYOND[ext])


def _interp1d(graph: Graph, real: Any, x: Any) -> Tracer:
    fill, beyond = real.fill_value, None
    if real.bounds_error or not isinstance(fill, str):  # which would be "extrapolate"
        beyond = _BEYOND[2] if real.bounds_error else np.broadcast_to(fill, 2)
    if real._kind == "linear":
        return _pieces(graph, x, real.x, [np.diff(real.y) / np.diff(real.x), real.y[:-1]], beyond)
    knots, weights, degree = real._spline.tck
    return _from_b_splines(graph, x, (knots, weights.squeeze(1), degree), beyond)


def _from_b_splines(graph: Graph, x: Any, tck: Any, beyond: Any) -> Tracer:
    """A piece's coefficients are the derivatives at its first knot, over factorials."""
    from scipy.interpolate import BSpline

    real, degree = BSpline.construct_fast(*tck), tck[2]
    if len(real.t) > MOST_KNOTS * np.size(x):
        raise Untraceable("a spline with many more knots than points")
    knots = np.unique(real.t[degree : len(real.t) - degree])
    terms = [real(knots[:-1], power) / math.factorial(power) for power in range(degree, -1, -1)]
    return _pieces(graph, x, knots, terms, beyond)


def _pieces(graph: Graph, x: Any, knots: Any, coefficients: Any, beyond: Any) -> Tracer:
    """``coefficients`` has a row for each power of x − knot, from the highest."""
    is_a_staircase = len(coefficients) == 1  # whose trend only finite differences can see
    if is_a_staircase or np.ndim(coefficients[0]) != 1 or knots[0] > knots[-1]:
        raise Untraceable("a spline of this kind")
    x = graph.lift(x)
    found = graph.record(op.SEARCH, x.index, graph.lift(knots[:-1]).index, x.shape)
    knot, *terms = (looked_up(table, found) for table in (knots, *coefficients))
    values: Any = np.polyval(terms, x - knot)
    return values if beyond is None else np.select([x < knots[0], x > knots[-1]], beyond, values)
