"""Drawing candidate starts from the scales that the data offer.

A parameter matters only if it puts the model's features where the data are. One that is
subtracted from x must lie among the values of x. One that multiplies x must be near the reciprocal
of a distance in x, and under a sine it should be a frequency that y contains. A tape shows which
is which. So each operation asks for a sensible value of its operand, and the request is passed
back, by inverting the operations on the way, until it reaches a parameter. No unit enters.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

import lsqlearn.autodiff.machine as op
from lsqlearn.autodiff.loops import evaluate
from lsqlearn.autodiff.structure import PRODUCTS, WAVES, dependencies
from lsqlearn.autodiff.tape import Tape
from lsqlearn.core.types import Flags, Floats
from lsqlearn.nonlinear.search.spectrum import frequencies

# Each candidate looks at this many rows: two at random to measure by, and the rest, which favour
# what is still unexplained, to put features at.
ROWS = 6
# The share of draws that ignore the data, for what the tape does not show.
BLIND = 0.1
MOST_NODES = 300
COMPARISONS = (op.SUBTRACT, op.LESS, op.EQUAL)


class Scales:
    """Random numbers of the kinds that parameters are, as columns with a row for each candidate.

    ``r`` is what remains to be explained.
    """

    def __init__(self, rng: Generator, count: int, r: Floats, widely: bool) -> None:
        self.rng, self.count, self.r, self._widely = rng, count, r, widely
        squares = (r / (np.abs(r).max() or 1.0)) ** 2
        chances = np.cumsum(squares + squares.mean() + 1e-300)
        self.rows = np.searchsorted(chances, rng.random((count, ROWS)) * chances[-1])
        self.rows[:, :2] = rng.integers(len(r), size=(count, 2))

    def coin(self, chance: float) -> Flags:
        return self.rng.random((self.count, 1)) < chance

    def sign(self) -> Floats:
        return np.where(self.coin(0.5), 1.0, -1.0)

    def decades(self, low: float, high: float) -> Floats:
        return 10 ** self.rng.uniform(low, high, (self.count, 1))

    def roughly(self, value: Any) -> Floats:
        """Mostly within a factor of ten, and positive three times in four."""
        sign = np.where(self.coin(0.5), 1.0, self.sign())
        return sign * np.abs(value) * 10 ** (0.7 * self.rng.standard_t(4, (self.count, 1)))

    def blind(self) -> Floats:
        return self.roughly(np.where(self.coin(0.6), 1.0, self.decades(-10, 10)))

    def place(self, v: Floats, which: int = 0) -> Floats:
        """Mostly close to one of the values v, and sometimes beyond them all."""
        jitter = self.sign() * self.decades(-3, 0.5) * (v[:, :1] - v[:, 1:2])
        return v[:, 2 + which % (ROWS - 2), None] + jitter

    def extent(self, v: Floats) -> Floats:
        """One of the values v, or the distance between two."""
        if v.shape[1] == 1:
            return v
        extent = np.where(self.coin(0.5), v[:, :1], v[:, :1] - v[:, 1:2])
        return np.where(np.isfinite(extent) & (extent != 0), extent, v[:, 2:3])

    def frequency(self, v: Floats, aliases: bool) -> Floats:
        return frequencies(self.rng, self.count, v, self.r, aliases, self._widely)[:, None]


class Request(NamedTuple):
    """The value wanted of a node, ``exact`` or only in size. A ``wave`` is wanted per radian."""

    value: Any
    exact: Any = False
    wave: bool = False

    def of(self, value: Any) -> "Request":
        return Request(value, self.exact, self.wave)


ANY = Request(None)


class Candidates:
    """Fills in the NaNs of ``thetas``. The values that it has already are kept, and built on."""

    def __init__(self, scales: Scales, thetas: Floats, linear: Flags, bounds: Floats) -> None:
        self._scales, self._thetas, self._linear, self._bounds = scales, thetas, linear, bounds
        self._unset = _bits(~linear)
        thetas[:, linear] = np.clip(1.0, *bounds[:, linear])

    def from_inputs(self, inputs: Floats, y: Floats) -> None:
        """With no tape to read, each parameter may be any kind of quantity."""
        scales = self._scales
        for j in np.flatnonzero(~self._linear).tolist():
            kinds = [scales.roughly(1.0), scales.roughly(scales.extent(y[scales.rows]))]
            kinds = kinds[: 1 + y.any()]
            for x in inputs[scales.rng.permutation(len(inputs))[:3]]:
                v, omega = x[scales.rows], scales.frequency(x, np.isfinite(self._bounds[1, j]))
                cycles = np.where(scales.coin(0.7), omega / (2 * np.pi), 2 * np.pi / omega)
                kinds += [scales.place(v, j), scales.place(v), scales.roughly(scales.extent(v) / 3)]
                kinds += [scales.roughly(1 / scales.extent(v))]
                kinds += [np.where(scales.coin(0.4), omega, cycles)]
            chosen = scales.rng.integers(len(kinds), size=(scales.count, 1))
            self._assign(j, Request(np.take_along_axis(np.hstack(kinds), chosen, 1), True))

    def from_tape(self, tape: Tape, y: Floats) -> None:
        self._nodes, self._constants = tape.nodes, tape.constants
        self._bits = dependencies(tape.nodes)
        self._sampled: dict[int, Floats] = {}
        self._placed: dict[bytes, int] = {}
        linear = _bits(self._linear)
        if not linear:
            level = y[self._scales.rows[:, :1]] if y.any() else None
            self._settle(tape.output, Request(level))
        # Linear parameters make up for any size, so what they multiply is asked for none.
        scaled = [node for node, bits in zip(tape.nodes, self._bits, strict=True) if bits & linear]
        operands = {k for operation, a, b, _ in scaled if operation != op.PARAMETER for k in (a, b)}
        for k in sorted(operands, key=lambda k: (not self._varies(k), k)):
            if not self._bits[k] & linear:
                self._settle(k, ANY)
        for j in range(len(self._linear)):
            self._assign(j, ANY)

    def _assign(self, j: int, request: Request) -> None:
        if not self._unset >> j & 1:
            return
        scales, (lower, upper) = self._scales, self._bounds[:, j]
        value = blind = scales.blind()
        if request.value is not None:
            value = np.where(request.exact, request.value, scales.roughly(request.value))
            value = np.where(np.isfinite(value) & ~scales.coin(BLIND), value, blind)
        if np.isfinite(upper - lower):
            inside = lower + (upper - lower) * scales.rng.random(value.shape)
        else:
            inside = lower + np.abs(value) if np.isfinite(lower) else upper - np.abs(value)
        value = np.where((lower <= value) & (value <= upper), value, inside)
        column = self._thetas[:, j : j + 1]
        column[:] = np.where(np.isnan(column), value, column)
        self._unset &= ~(1 << j)

    def _settle(self, node: int, request: Request) -> None:
        """Draw the parameters beneath a node, so that it comes out as requested."""
        if not self._pending(node):
            return
        operation, a, b, _ = self._nodes[node]
        scales, value = self._scales, request.value
        if operation == op.PARAMETER:
            self._assign(a, request)
        elif operation in (op.ADD, op.HYPOT, op.ARCTAN2, *COMPARISONS):
            self._balance(operation, a, b, request)
        elif operation == op.DIVIDE or (operation in PRODUCTS and a != b):
            self._scale(operation, a, b, request)
        elif operation == op.POWER:
            self._power(a, b, request)
        elif operation == op.EXP:
            self._settle(a, self._exponent(a, request, 1.0))
        elif operation in WAVES:
            angle = scales.rng.uniform(-np.pi, np.pi, (scales.count, 1))
            self._settle(a, Request(1.0, True, True) if self._varies(a) else Request(angle, True))
        elif operation == op.FLOOR and self._varies(a):  # as in x % period
            self._settle(a, Request(1 / (2 * np.pi), True, True))
        elif operation in _INVERSES and value is not None:
            self._settle(a, request.of(_INVERSES[operation](value)))
        else:
            self._settle(a, ANY if operation in _INVERSES else Request(1.0))
        if operation != op.PARAMETER:
            self._settle(b, ANY)

    def _balance(self, operation: int, a: int, b: int, request: Request) -> None:
        """Terms that are added must be alike in size, or one must cancel the other somewhere."""
        scales, (first, second) = self._scales, self._in_order(a, b)
        self._settle(first, request)
        if not self._pending(second):
            return
        v = self._sample(first)
        if self._varies(second) or not v.any():
            size = Request(scales.extent(v)) if v.any() else request._replace(exact=False)
            self._settle(second, request if request.wave else size)
            return
        opposite = 1.0 if operation in COMPARISONS else -1.0
        value, exact = scales.extent(v), np.zeros((scales.count, 1), bool)
        if v.shape[1] > 1:
            key = v[:4].tobytes()  # two features on one input are put at different rows
            which = self._placed[key] = self._placed.get(key, -1) + 1
            exact = scales.coin(0.8 if operation in COMPARISONS else 0.5)
            value = np.where(exact, opposite * scales.place(v, which), value)
        if request.wave:
            value, exact = scales.rng.uniform(-np.pi, np.pi, value.shape), exact | True
        elif request.value is not None and operation in (op.ADD, op.SUBTRACT):
            wanted = request.value if second == a or operation == op.ADD else -request.value
            met = scales.coin(0.15 if v.shape[1] > 1 else 0.5) | request.exact
            value, exact = np.where(met, wanted + opposite * v[:, :1], value), exact | met
        self._settle(second, Request(value, exact))

    def _scale(self, operation: int, a: int, b: int, request: Request) -> None:
        """One factor of a product makes up for the size of the other."""
        first, second = self._in_order(a, b)
        self._settle(first, ANY)
        if not self._pending(second):
            return
        scales, v = self._scales, self._sample(first)
        divides = operation == op.DIVIDE and first == b
        v = 1 / v if divides else v
        if v.shape[1] == 1 and request.value is None:
            self._settle(second, ANY)
            return
        wanted = 1.0 if request.value is None else request.value
        if v.shape[1] == 1:
            factor = v
        elif request.wave and not self._varies(second):
            x = self._everywhere(first)
            bounded = bool(self._bits[second] & _bits(np.isfinite(self._bounds[1])))
            factor = 1 / scales.frequency(1 / x if divides else x, bounded)
            request = Request(wanted, scales.coin(0.9))
        else:
            factor, request = scales.extent(v), Request(wanted, False, request.wave)
        beneath = operation == op.DIVIDE and second == b
        self._settle(second, request.of(factor / wanted if beneath else wanted / factor))

    def _power(self, a: int, b: int, request: Request) -> None:
        if not self._pending(a) and not self._varies(a):
            self._settle(b, self._exponent(b, request, np.log(self._sample(a))))
            return
        scales = self._scales
        self._settle(b, Request(scales.roughly(1.0).clip(-5, 5), scales.coin(0.8)))
        exponent = scales.extent(self._sample(b))
        if self._varies(b) and not self._varies(a):
            self._settle(a, Request(np.exp(scales.roughly(1 / exponent)), True))
        else:
            base = 1.0 if request.value is None else np.abs(request.value) ** (1 / exponent)
            self._settle(a, Request(base))

    def _exponent(self, node: int, request: Request, log_base: Any) -> Request:
        """An exponent is of order one, unless it is there to set the size of the result."""
        if request.value is None:
            return Request(1 / log_base)
        size = np.abs(np.where(request.exact, request.value, self._scales.roughly(request.value)))
        if not self._varies(node):
            return Request(np.log(size) / log_base, True)
        sets_size = self._scales.coin(0.5) & (np.ndim(request.value) > 0)
        return Request(np.where(sets_size, np.log(size), 1.0) / log_base, sets_size)

    def _in_order(self, a: int, b: int) -> tuple[int, int]:
        """The operand to take as given: one that is settled, or else one that varies by row."""
        first, second = sorted((a, b), key=lambda k: (self._pending(k), not self._varies(k)))
        return first, second

    def _pending(self, node: int) -> bool:
        return bool(self._bits[node] & self._unset)

    def _varies(self, node: int) -> bool:
        return self._nodes[node][3] > 1

    def _sample(self, node: int) -> Floats:
        """A settled node's values at each candidate's rows."""
        return self._evaluate(node, self._scales.rows, self._thetas, self._sampled)

    def _everywhere(self, node: int) -> Floats:
        """Its values at every row, for the first candidate."""
        rows = np.arange(len(self._scales.r))[None]
        return np.broadcast_to(self._evaluate(node, rows, self._thetas[:1], {})[0], rows.size)

    def _evaluate(self, node: int, rows: Any, thetas: Floats, known: dict[int, Floats]) -> Floats:
        """An operation that rearranges or sums entries passes them on, which keeps their scale."""
        if node not in known:
            operation, a, b, size = self._nodes[node]
            if operation == op.PARAMETER:
                known[node] = thetas[:, a : a + 1]
            elif operation == op.CONSTANT:
                known[node] = self._constants[a][rows % size if size > 1 else rows[:, :1] * 0]
            elif operation < op.CHAIN:
                known[node] = self._evaluate(a, rows, thetas, known)
            else:
                operands = [self._evaluate(k, rows, thetas, known) for k in (a, b)]
                known[node] = evaluate(operation, *np.broadcast_arrays(*operands))
        return known[node]


_INVERSES: dict[int, Any] = {
    op.NEGATIVE: np.negative,
    op.LOG: np.exp,
    op.SQRT: np.square,
    **dict.fromkeys(PRODUCTS, lambda square: np.sqrt(np.abs(square))),
    **dict.fromkeys((op.ABSOLUTE, *op.ACROSS_ROWS), np.positive),
}


def is_readable(tape: Tape) -> bool:
    """Whether a tape is short, and uses its parameters one by one."""
    used = {k for operation, a, b, _ in tape.nodes if operation not in _LEAVES for k in (a, b)}
    together = any(tape.nodes[k][0] == op.PARAMETER and tape.nodes[k][3] > 1 for k in used)
    return len(tape.nodes) <= MOST_NODES and not together


_LEAVES = (op.PARAMETER, op.CONSTANT)


def _bits(flags: Flags) -> int:
    return sum(1 << j for j in np.flatnonzero(flags).tolist())
