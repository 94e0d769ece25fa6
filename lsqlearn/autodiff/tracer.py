"""Stand-ins for the parameters, which write down what a NumPy function does with them.

A tracer has a shape but no value, so what is recorded holds for any θ. The one exception is a
branch, which is taken as at the start of the fit, and recorded with its condition.

A function may keep a tracer, in a log or a cache. Once its graph is closed, it acts as the numbers
that it stood for at the start.
"""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dis import opname
from types import BuiltinFunctionType
from typing import Any

import numpy as np

import lsqlearn.autodiff.machine as op
from lsqlearn.autodiff.loops import evaluate
from lsqlearn.core.types import Floats

# (operation, a, b, size). The operands a and b are positions in the list of nodes, except that
# a parameter's a is its position in θ, and a constant's a its position among the constants.
Node = tuple[int, int, int, int]

# Past these limits a function works entry by entry, and finite differences are quicker.
MOST_NODES = 4000
MOST_ENTRIES_UNPACKED, MOST_ASSIGNMENTS, MOST_BRANCHES = 200, 16, 32
# The stand-ins: those for libraries' functions, and also those for new arrays to assign to.
LIBRARIES, BLANKS = 1, 2
BRANCH, NEEDS_NUMBERS = "a branch on a parameter", "a call that needs plain numbers"
ONLY_NEAR = "a branch, a mask or a loop, whose record held only near p0"

_FLOAT64, _blank = np.dtype(np.float64), object.__new__

# What each function means for tracers. `vocabulary`, `special` and `complex_pairs` fill these.
UFUNCS: dict[str, Callable[..., Any]] = {}
FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}


class Untraceable(TypeError):
    """The function did something that a tape cannot hold."""

    solver = ""  # the module of the solver that stopped it, if one did


class NotReal(Untraceable):
    """A complex number, which is traced as a pair of tracers."""


class Graph:
    """What has been recorded. Only the constants differ between two fits of one model.

    ``for_sparse``, every entry is taken from a fixed place, so that the pattern can be read off.
    None excepts a large dense matrix, since that settles that there is no pattern.
    ``level`` says which `stand_ins` the ``copier`` puts in, and ``wanted`` which would have helped.

    Without a ``start`` no branch can be taken. ``strayed`` counts those that θ would not take. A
    graph ``is_local`` if it may be true only near the start. ``patience`` is the number of
    scalars after which to stop, and see whether a loop is taking x entry by entry.
    """

    level = wanted = assignments = branches = 0
    is_closed = is_local = False
    patience = MOST_NODES
    strayed: Any = 0.0
    copier: Any = None

    def __init__(self, for_sparse: bool | None = False, start: Floats | None = None) -> None:
        self.for_sparse, self.start = for_sparse, start
        self.nodes: list[Node] = []
        self.constants: list[float | Floats] = []
        self._numbers: dict[int, Any] = {}

    def numbers(self, index: int) -> Any:
        """A node's entries at the start, or NaN for lack of one."""
        if index not in self._numbers:
            operation, a, b, size = self.nodes[index]
            if operation == op.CONSTANT:
                found = np.array(self.constants[a], ndmin=1)
            elif operation != op.PARAMETER:
                found = evaluate(operation, self.numbers(a), self.numbers(b), size=size)
            else:
                found = np.full(size, np.nan) if self.start is None else self.start[a:][:size] + 0
            self._numbers[index] = found
        return self._numbers[index]

    def branch(self, condition: "Tracer") -> bool:
        self.branches += 1
        if self.start is None or condition.size != 1 or self.branches > MOST_BRANCHES:
            raise Untraceable(BRANCH)
        self.refuse_equality(condition)
        is_taken, self.is_local = bool(self.numbers(condition.index)), True
        is_false = self.record(op.EQUAL, condition.index, self.lift(0.0).index, ())
        self.strayed = (is_false if is_taken else 1.0 - is_false) + self.strayed
        return is_taken

    def refuse_equality(self, condition: "Tracer") -> "Tracer":
        """A branch on == or != is a special case with no slope, or a cache that would be filled."""
        operation, _, b, _ = self.nodes[condition.index]
        if operation == op.EQUAL or (operation == op.SUBTRACT and self.nodes[b][0] == op.EQUAL):
            raise Untraceable(BRANCH)
        return condition

    def is_whole(self, index: int) -> bool:
        """Whether a node is made of comparisons and whole numbers alone."""
        operation, a, b, _ = self.nodes[index]
        if operation in (op.ADD, op.SUBTRACT, op.MULTIPLY):
            return self.is_whole(a) and self.is_whole(b)
        if operation == op.CONSTANT:
            return bool(np.all(self.constants[a] % 1 == 0))
        return operation in (op.LESS, op.EQUAL)

    def record(self, operation: int, a: int, b: int, shape: tuple[int, ...]) -> "Tracer":
        tracer = _blank(Tracer)  # much of a small fit goes here, and __init__ takes twice as long
        tracer.graph, tracer.index, tracer.shape = self, len(self.nodes), shape
        if tracer.index > MOST_NODES:
            raise Untraceable("too many operations")
        self.nodes.append((operation, a, b, math.prod(shape) if shape else 1))
        return tracer

    def constant(self, value: float | Floats, shape: tuple[int, ...]) -> "Tracer":
        if shape:  # so it works on whole arrays
            self.patience = MOST_NODES
        elif len(self.constants) > self.patience:
            self.wanted = LIBRARIES
            raise Untraceable("too many operations")
        self.constants.append(value)
        return self.record(op.CONSTANT, len(self.constants) - 1, 0, shape)

    def lift(self, value: Any) -> "Tracer":
        """Anything that NumPy would take as an operand, as a tracer."""
        if type(value) is Tracer:
            if value.graph is self:
                return value
            if not value.graph.is_closed:
                raise Untraceable("a parameter of another fit")
            value = _thawed(value)
        if type(value) is np.ndarray and value.dtype is _FLOAT64:
            return self.constant(value.flatten(), value.shape)
        if isinstance(value, (float, int)):
            return self.constant(float(value), ())
        if type(value) in (list, tuple) and any(type(item) is Tracer for item in value):
            parts: Any = [self.lift(item) for item in value]
            stack: Any = np.stack if any(part.shape for part in parts) else join
            return stack(parts)
        array = np.asanyarray(value)
        if array.dtype.kind in "fiub" and type(array) is np.ndarray:
            # A copy, since the function may go on to overwrite its own array.
            return self.constant(array.astype(np.float64, order="C").ravel(), array.shape)
        if array.dtype == object and all(isinstance(v, Tracer | float | int) for v in array.flat):
            return join([self.lift(item) for item in array.flat]).reshape(array.shape)
        kind = NotReal if array.dtype.kind == "c" else Untraceable
        raise kind(f"an operand of type {type(value).__name__}, {array.dtype.type.__name__}")


def require_plain_call(ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> None:
    # `y += tracer` arrives as out=(y,), and Python then binds y to what is returned.
    in_place = len(options) == 1 and options.get("out", (None,))[0] is inputs[0]
    if method != "__call__" or (options and not in_place):
        raise Untraceable(f"{ufunc.__name__}.{method}".removesuffix(".__call__"))


def _thawed(value: Any) -> Any:
    """Numbers in place of any tracer whose graph is closed."""
    if type(value) in (list, tuple):
        return type(value)(map(_thawed, value))
    if type(value) is Tracer and value.graph.is_closed:
        return value.graph.numbers(value.index).reshape(value.shape)[()]
    return value


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[["Tracer", Any], Any]:
    operation = getattr(op, ufunc.__name__.upper())

    def apply(self: "Tracer", other: Any) -> Any:
        graph = self.graph
        if graph.is_closed:
            return ufunc(other, self) if reflected else ufunc(self, other)
        if type(other) is not Tracer or other.graph is not graph:
            try:
                other = graph.lift(other)
            except NotReal:
                return FUNCTIONS[complex](ufunc, (other, self) if reflected else (self, other))
        a, b = (other, self) if reflected else (self, other)
        if a.shape and b.shape and a.shape != b.shape:
            return binary(operation, a, b)
        return graph.record(operation, a.index, b.index, a.shape or b.shape)

    return apply


class Tracer(np.lib.mixins.NDArrayOperatorsMixin):
    __slots__ = ("graph", "index", "shape")
    __pandas_priority__ = 5000  # so that series * tracer comes here
    dtype = np.dtype(np.float64)

    def __init__(self, graph: Graph, index: int, shape: tuple[int, ...]) -> None:
        self.graph, self.index, self.shape = graph, index, shape

    # The mixin sends every operator through NumPy. The commonest take a short cut.
    __add__ = __radd__ = __iadd__ = _operator(np.add)
    __mul__ = __rmul__ = __imul__ = _operator(np.multiply)
    __sub__ = __isub__ = _operator(np.subtract)
    __truediv__ = __itruediv__ = _operator(np.divide)
    __rsub__ = _operator(np.subtract, reflected=True)
    __rtruediv__ = _operator(np.divide, reflected=True)

    __lt__, __gt__ = _operator(np.less), _operator(np.less, reflected=True)

    def __neg__(self) -> Any:
        if self.graph.is_closed:
            return -_thawed(self)
        return self.graph.record(op.NEGATIVE, self.index, self.index, self.shape)

    def __pow__(self, other: Any) -> Any:
        return self * self if type(other) is int and other == 2 else np.power(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        if not hasattr(other, "tocoo"):
            return np.matmul(other, self)
        A = other.tocoo()
        if A.ndim != 2 or A.shape[1:] != self.shape[:1]:
            raise Untraceable("a product of these shapes")
        terms = self[A.col] * A.data.reshape(-1, *[1] * (self.ndim - 1))
        shape = (A.shape[0], *self.shape[1:])
        return terms.add_into(np.arange(math.prod(shape)).reshape(shape)[A.row], shape)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if self.graph.is_closed:
            options = {name: _thawed(value) for name, value in options.items()}
            return getattr(ufunc, method)(*_thawed(inputs), **options)
        if method == "outer" and not options:
            a, b = map(self.graph.lift, inputs)
            return ufunc(a.reshape(a.shape + (1,) * b.ndim), b)
        if method == "__call__" and options.keys() == {"out", "where"}:  # as in a safe division
            return self.graph.lift(*options["out"]).overwrite(options["where"], ufunc(*inputs))
        if options or method != "__call__":
            require_plain_call(ufunc, method, inputs, options)
            result, out = ufunc(*inputs), inputs[0]
            if type(out) is type(result) is Tracer and out.shape == result.shape != ():
                out.index = result.index  # as the result may be thrown away
            return result
        if (rule := UFUNCS.get(ufunc.__name__)) is None:
            raise Untraceable(ufunc.__name__)
        if len(inputs) == 1:
            return rule(self)
        if type(inputs[0]) is np.ndarray and inputs[0].dtype.kind == "c":
            return FUNCTIONS[complex](ufunc, inputs)
        try:
            return rule(*map(self.graph.lift, inputs))
        except NotReal:
            return FUNCTIONS[complex](ufunc, inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if self.graph.is_closed:
            return function(*_thawed(args), **{name: _thawed(v) for name, v in kwargs.items()})
        if function not in FUNCTIONS:
            self.graph.wanted = BLANKS if function is np.copyto else 0  # np.full calls that
            raise Untraceable(function.__name__)
        return FUNCTIONS[function](self.graph, *args, **kwargs)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        frame, graph = sys._getframe(1), self.graph
        if graph.is_closed:
            return np.array(_thawed(self), dtype)
        caller = frame.f_globals.get("__name__", "")
        # A sparse matrix leaves a product to its other operand only if that converts like this.
        if caller.startswith("scipy.sparse."):
            return np.empty((), dtype=object)
        if opname[frame.f_code.co_code[frame.f_lasti]].startswith("STORE_"):
            graph.wanted = BLANKS
            raise Untraceable("assignment into an array of numbers")
        is_scipy, wants_floats = caller.startswith("scipy."), dtype not in (None, object)
        graph.wanted = 0 if wants_floats and not is_scipy else LIBRARIES
        if wants_floats or is_scipy or not graph.level or self.size > MOST_ENTRIES_UNPACKED:
            raise Untraceable("conversion to an array of numbers")
        entries, flat = np.empty(self.size, dtype=object), self.ravel()
        for i in range(self.size):
            entries[i] = flat[i]
        return entries.reshape(self.shape)

    def __bool__(self) -> bool:
        return bool(_thawed(self)) if self.graph.is_closed else self.graph.branch(self)

    def __float__(self) -> float:
        if self.graph.is_closed:
            return float(_thawed(self))
        frame = sys._getframe(1)
        for named in map(frame.f_globals.get, frame.f_code.co_names):
            if named is math or (type(named) is BuiltinFunctionType and named.__self__ is math):
                self.graph.wanted = LIBRARIES
        raise Untraceable(NEEDS_NUMBERS)

    def __repr__(self) -> str:
        return str(_thawed(self)) if self.graph.is_closed else f"<tracer of shape {self.shape}>"

    def __format__(self, form: str) -> str:
        return format(_thawed(self) if self.graph.is_closed else repr(self), form)

    def __copy__(self) -> "Tracer":
        return self.astype(float)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a scalar")
        return self.shape[0]

    def __iter__(self) -> Iterator["Tracer"]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        if self.graph.is_closed:
            return _thawed(self)[key]
        operation, first, _, _ = self.graph.nodes[self.index]
        if operation == op.PARAMETER and type(key) is int and len(self.shape) == 1:  # a short cut
            return self.graph.record(operation, first + range(self.shape[0])[key], 0, ())
        return self.take(self.positions()[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        if self.graph.is_closed:
            _thawed(self)[key] = value
            return
        self.graph.assignments += 1
        if self.graph.assignments > MOST_ASSIGNMENTS and self.graph.level == BLANKS:
            raise Untraceable("too many assignments")
        new, positions = self.graph.lift(value), self.positions()
        if type(key) is Tracer and key.shape == self.shape and not new.shape:  # as y[y < 0] = 0
            self.overwrite(key, new)
            return
        positions[key] = self.size + new.positions()
        self.index = join([self, new]).take(positions).index

    def overwrite(self, mask: Any, new: Any) -> "Tracer":
        """A view would miss this, and at only some θ. So, like a branch, it serves one fit."""
        if self.graph.start is None:
            raise Untraceable("assignment by a mask")
        self.index = FUNCTIONS[np.where](self.graph, mask, new, self).index
        self.graph.is_local = True
        return self

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def value(self) -> Any:
        """That of a constant, flattened. None for anything that may depend on a parameter."""
        operation, position, _, _ = self.graph.nodes[self.index]
        return self.graph.constants[position] if operation == op.CONSTANT else None

    @property
    def real(self) -> "Tracer":
        return self

    values = real  # as a series times a parameter is a tracer too

    @property
    def imag(self) -> Floats:
        return np.zeros(self.shape)

    @property
    def T(self) -> "Tracer":
        return self.take(self.positions().T)

    def positions(self) -> Any:
        """An array of this shape that numbers the entries. Whatever rearranges it can be traced."""
        return np.arange(self.size).reshape(self.shape)

    def take(self, positions: Any) -> "Tracer":
        """The entries at these flat positions, in the shape that the positions have."""
        graph, flat = self.graph, positions.ravel()
        if flat.size == 1 or (flat.size and _is_a_range(flat)):
            operation, first, second, _ = graph.nodes[self.index]
            if flat.size == self.size:
                return Tracer(graph, self.index, positions.shape)
            if operation == op.PARAMETER:
                return graph.record(op.PARAMETER, first + int(flat[0]), 0, positions.shape)
            if operation == op.CONVOLVE and flat[0] == 0 and _is_full(graph.nodes, self.index):
                return graph.record(op.CONVOLVE_HEAD, first, second, positions.shape)
        places = graph.constant(flat.astype(np.float64), flat.shape)
        return graph.record(op.GATHER, self.index, places.index, positions.shape)

    def add_into(self, bins: Any, shape: tuple[int, ...]) -> "Tracer":
        """An array of this shape, in which each entry has been added at its flat position."""
        return self.graph.record(op.SCATTER, self.index, self.graph.lift(bins).index, shape)

    def reshape(self, *shape: Any) -> "Tracer":
        return Tracer(self.graph, self.index, np.empty(self.shape, bool).reshape(*shape).shape)

    def transpose(self, *axes: Any) -> "Tracer":
        return self.take(self.positions().transpose(*axes))

    def ravel(self, order: str = "C") -> "Tracer":
        if order not in ("C", "F"):
            raise Untraceable("an order that depends on how an array is stored")
        return Tracer(self.graph, (self if order == "C" else self.T).index, (self.size,))

    flatten = ravel

    def astype(self, dtype: Any) -> "Tracer":
        # Rounding is left to finite differences, which see the slope of a fine staircase.
        is_whole = np.dtype(dtype) == np.int64 and self.graph.is_whole(self.index)
        if np.dtype(dtype) != np.float64 and not is_whole:
            raise Untraceable(f"conversion to {dtype}")
        return Tracer(self.graph, self.index, self.shape)


def _is_full(nodes: list[Node], convolution: int) -> bool:
    _, a, b, size = nodes[convolution]
    return size == nodes[a][3] + nodes[b][3] - 1


def _is_a_range(flat: Any) -> bool:
    return flat[-1] - flat[0] == flat.size - 1 and not np.count_nonzero(flat[1:] - flat[:-1] - 1)


def unary(operation: int, a: Tracer) -> Tracer:
    return a.graph.record(operation, a.index, a.index, a.shape)


def binary(operation: int, a: Tracer, b: Tracer) -> Tracer:
    """Apply an operation entry by entry. In the graph, an operand of size 1 is repeated."""
    shape = a.shape or b.shape
    if b.shape and b.shape != shape:
        shape = np.broadcast_shapes(a.shape, b.shape)
        a, b = (
            t if t.size in (1, math.prod(shape)) else t.take(np.broadcast_to(t.positions(), shape))
            for t in (a, b)
        )
    return a.graph.record(operation, a.index, b.index, shape)


def join(parts: Sequence[Tracer]) -> Tracer:
    """All the entries of the parts in one vector. Joining by halves copies each only log times."""
    if len(parts) == 1:
        return parts[0].ravel()
    a, b = join(parts[: len(parts) // 2]), join(parts[len(parts) // 2 :])
    return a.graph.record(op.JOIN, a.index, b.index, (a.size + b.size,))
