"""The exact sparse Jacobian of a traced function, by forward mode on sparse gradients.

Every entry of every vector in the graph has a gradient, which for most is a handful of nonzeros.
Their places follow from the gathers and sums alone, so they are worked out once. That leaves a
list of scalar steps, ``slots[target] += factors[k] * slots[source]``, where the factors are the
operations' partial derivatives. A gather or a join only renumbers gradients, and takes no step.
Nor does a value that is used once: its partials are multiplied into those of its user.
So the work is in proportion to the nonzeros, however many parameters there are.
"""

from collections import Counter
from functools import lru_cache, reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np

import lsqlearn.autodiff.machine as op
from lsqlearn.autodiff.machine import run
from lsqlearn.autodiff.program import Program, write_program
from lsqlearn.autodiff.rules import PARTIALS, Calculus
from lsqlearn.autodiff.structure import STEPS, Roles, dependencies
from lsqlearn.autodiff.tape import LoadedProgram
from lsqlearn.autodiff.tracer import Node, Tracer
from lsqlearn.autodiff.vocabulary import chain
from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Flags, Floats, Ints
from lsqlearn.linalg.sparse_rows import Index, Rows

_LEAVES = (op.PARAMETER, op.CONSTANT)
_MOVES = (op.JOIN, op.GATHER, op.SPREAD, op.SCATTER)
_INDEXED = (op.GATHER, op.SCATTER)
_NO_BINS, _NO_STEPS, U = np.empty(0, np.int64), np.empty((0, 3), Index), np.uint64


class TooDense(Exception):
    """The gradients have more nonzeros than were allowed."""


class Plan(NamedTuple):
    """``terms`` has the nodes with a gradient, and for each the node of its partial by an operand.

    ``tables`` has the same as `merge` reads them. So many entries of partials are ``emitted``.
    ``edges`` are the parameters that go into a comparison, so that the function may jump.
    """

    program: Program
    nodes: list[Node]
    output: int
    terms: dict[int, dict[int, int]]
    emitted: int
    tables: dict[int, Ints]
    one: int
    edges: Flags


class _Partials(Calculus):
    """Each varying node's partial derivatives, by the nearest nodes whose gradients are needed.

    A partial is ``fixed`` if it is the same at any θ. If it is also ``gapped``, it may hold zeros,
    which are gaps in the pattern. So it is not multiplied into one that varies.
    """

    def __init__(self, nodes: tuple[Node, ...], with_zeros: frozenset[int]) -> None:
        self.fixed, self._gapped, self._with_zeros = set[int](), set[int](), with_zeros
        super().__init__(nodes)
        self.one, self.of = self.lift(1.0), dict[int, dict[int, Tracer]]()
        self._uses = Counter(
            k for node in self.nodes if node[0] not in _LEAVES for k in {*node[1:3]}
        )
        for index, (operation, a, b, _) in enumerate(list(self.nodes)):
            if operation == op.PARAMETER:
                self.of[index] = {}
            elif operation == op.CONSTANT or not (operands := {a, b} & self.of.keys()):
                continue
            elif operation == op.COMBINE:
                raise TooDense
            elif operation == op.SCATTER:
                self.of[index] = self._through(a, self.one)
            elif operation in _MOVES:
                self.of[index] = dict.fromkeys(operands, self.one)
            elif own := self._by_rule(index):
                self.of[index] = own

    def record(self, operation: int, a: int, b: int, shape: tuple[int, ...]) -> Tracer:
        result = super().record(operation, a, b, shape)
        operands = set() if operation in _LEAVES else set(self.nodes[result.index][1:3])
        if operation != op.PARAMETER and operands <= self.fixed:
            self.fixed.add(result.index)
            if operands & self._gapped or (operation == op.CONSTANT and a in self._with_zeros):
                self._gapped.add(result.index)
        return result

    def _by_rule(self, index: int) -> dict[int, Tracer]:
        operation, a, b, _ = self.nodes[index]
        at, own = (self.at(a), self.at(b), self.at(index)), dict[int, Tracer]()
        for k, rule in zip((a, b), PARTIALS[operation], strict=False):
            if k in self.of:
                for operand, term in self._through(k, self.lift(rule(*at))).items():
                    own[operand] = own[operand] + term if operand in own else term
        return own

    def _through(self, k: int, partial: Tracer) -> dict[int, Tracer]:
        """The partial by node k, or those by k's own operands if that takes no more steps."""
        inner, one = self.of[k], self.one.index
        if self.nodes[k][0] in (op.PARAMETER, *_MOVES) or min(self._uses[k], len(inner)) > 1:
            return {k: partial}
        if partial.index == one:
            return inner
        if self._gapped.intersection(each.index for each in (partial, *inner.values())):
            return {k: partial}
        return {j: partial if by.index == one else chain(partial, by) for j, by in inner.items()}


@lru_cache(maxsize=16)
def plan(nodes: tuple[Node, ...], output: int, n: int, with_zeros: frozenset[int]) -> Plan:
    graph = _Partials(nodes, with_zeros)
    value, one = graph.traced[output].index, graph.one.index
    needed, terms = {value}, {}
    for index in reversed(graph.of):
        if index in needed:
            terms[index] = {k: partial.index for k, partial in graph.of[index].items()}
            needed.update(terms[index])
    emitted = sorted({one, *(partial for each in terms.values() for partial in each.values())})
    ends = np.cumsum([0] + [graph.nodes[k][3] for k in emitted]).tolist()
    program = write_program(graph, [value], emitted, n, Roles(*np.zeros((3, 0), bool)))
    places = dict(zip([*emitted, -1], ends, strict=True))
    terms = dict(reversed(terms.items()))
    sizes = [node[3] for node in graph.nodes]
    tables = {
        index: np.array([
            (t * sizes[operand], places[partial], sizes[partial] > 1, partial in graph.fixed)
            for t, (operand, partial) in enumerate(own.items())
        ])
        for index, own in terms.items()
    }  # fmt: skip
    pairs = zip(nodes, dependencies(nodes), strict=True)
    bits = reduce(or_, (bits for node, bits in pairs if node[0] in STEPS), 0)
    packed = np.frombuffer(bits.to_bytes(n // 8 + 1, "little"), np.uint8)
    edges = np.unpackbits(packed, count=n, bitorder="little") == 1
    return Plan(program, graph.nodes, value, terms, places[-1], tables, one, edges)


def _has_a_zero(data: Any) -> bool:
    return bool(data == 0 if type(data) is float else np.count_nonzero(data == 0))


@kernel(allocates=False)
def merge(
    bins: Ints, entries: Ints, terms: Ints, spans: Any, factors: Floats,
    columns: Any, used: int, latest: Any, steps: Any, out: Any,
) -> int:  # fmt: skip
    """Plan sums of gradients. Sum i has every term's ``entries`` from bins[i] up to bins[i + 1].

    With no bins, it has entry i. A gradient is a span of slots, and ``columns`` has each slot's
    parameter. A term is the place of its spans and of its factors, their stride, and whether a
    factor of zero will always be zero. New slots are taken from ``used`` on, and ``latest`` is each
    parameter's newest. Returns the new ``used``, or with no room for steps, only counts them.
    """
    step, slot, one = U(0), U(used), U(1)
    for i in range(len(out)):
        first = out[i, 0] = slot
        for k in range(bins[i], bins[i + 1]) if len(bins) else range(i, i + 1):
            entry = entries[k] if len(bins) else k
            for t in range(len(terms)):
                span, factor = U(terms[t, 0] + entry), U(terms[t, 1] + terms[t, 2] * entry)
                if terms[t, 3] and factors[factor] == 0.0:
                    continue
                if len(steps) == 0:
                    step += U(spans[span, 1] - spans[span, 0])
                    continue
                for source in range(spans[span, 0], spans[span, 1]):
                    column = columns[source]
                    if latest[column] < first:
                        latest[column], columns[slot] = slot, column
                        slot += one
                    steps[step, 0], steps[step, 1], steps[step, 2] = latest[column], factor, source
                    step += one
        out[i, 1] = slot
    return int(slot if len(steps) else step)


@kernel(allocates=False)
def accumulate(steps: Any, factors: Floats, slots: Floats) -> None:
    """The chain rule. Zero times anything is zero, so a branch not taken leaves no NaN."""
    for k in range(len(steps)):
        factor, change = factors[steps[k, 1]], slots[steps[k, 2]]
        product = factor * change
        if product == product or (factor != 0.0 and change != 0.0):
            slots[steps[k, 0]] += product


class SparseTape(LoadedProgram):
    """A traced function whose Jacobian takes at most ``most_steps``, or else `TooDense`."""

    def __init__(self, result: Tracer, n: int, most_steps: float) -> None:
        traced, constants = tuple(result.graph.nodes), result.graph.constants
        indices = {traced[b][1] for kind, _, b, _ in traced if kind in _INDEXED}
        with_zeros = frozenset(
            k for k, data in enumerate(constants) if k not in indices and _has_a_zero(data)
        )
        self._plan = plan(traced, result.index, n, with_zeros)
        super().__init__(self._plan.program, constants)
        self.shape, self._steps_left = result.shape, min(most_steps, 2**31 - n)
        self._factors, self._values = np.empty(self._plan.emitted), np.empty(result.size)
        self._fill_factors(np.zeros(n))  # only the fixed ones are read
        self._columns, self._used = np.arange(n, dtype=Index), n
        self._latest, self.edges = np.zeros(n, Index), self._plan.edges
        self._steps: list[tuple[Any, slice]] = []

        spans, starts = self._spans(constants), np.zeros(result.size + 1, np.int64)
        (counts := spans[:, 1] - spans[:, 0]).cumsum(dtype=np.int64, out=starts[1:])
        self._spend(starts[-1])
        self._output = slots = (spans[:, 0] - starts[:-1]).repeat(counts) + np.arange(starts[-1])
        self.pattern = Rows(starts.astype(Index), self._columns[slots], np.ones(len(slots), bool))
        self._slots = np.empty(self._used)
        self._slots[:n] = 1.0
        del self._columns, self._latest

    def sparse_jacobian(self, theta: Floats) -> tuple[Rows, float, float]:
        """J (m, n), with new values. Both its error and the function's noise are zero."""
        self._fill_factors(theta)
        for steps, targets in self._steps:
            self._slots[targets] = 0.0
            accumulate(steps, self._factors, self._slots)
        return Rows(self.pattern.starts, self.pattern.columns, self._slots[self._output]), 0.0, 0.0

    def _fill_factors(self, theta: Floats) -> None:
        if np.count_nonzero(self.memory[: len(theta)] != theta):
            self.values(theta, self._values)
        run(self.program.jacobian_code, self.memory, self._factors)

    def _spans(self, constants: list[Any]) -> Any:
        """The first slot and the end of the gradient of each entry of the output."""
        nodes, terms = self._plan.nodes, self._plan.terms
        spans: dict[int, Any] = {}

        def of(index: int) -> Any:
            return spans[index] if index in spans else np.zeros((nodes[index][3], 2), Index)

        last_read = {operand: index for index in terms for operand in terms[index]}
        for index, own in terms.items():
            operation, a, b, size = nodes[index]
            if operation in _INDEXED:
                places = np.array(constants[nodes[b][1]], np.int64, ndmin=1)
            if operation == op.PARAMETER:
                spans[index] = (
                    np.arange(a, a + size + 1, dtype=Index).repeat(2)[1:-1].reshape(-1, 2)
                )
            elif operation == op.JOIN:
                spans[index] = np.concatenate([of(a), of(b)])
            elif operation == op.SPREAD:
                spans[index] = spans[a].repeat(size, axis=0)
            elif operation == op.GATHER:
                spans[index] = spans[a].take(places, axis=0)
            elif operation == op.SCATTER:
                bins = np.concatenate([[0], np.bincount(places, minlength=size).cumsum()])
                spans[index] = self._merged(index, spans, bins, places.argsort(kind="stable"))
            elif list(own.values()) == [self._plan.one]:
                spans[index] = spans[next(iter(own))]
            else:
                spans[index] = self._merged(index, spans, _NO_BINS, _NO_BINS)
            for operand in own:
                if last_read[operand] == index:
                    del spans[operand]
        return of(self._plan.output)

    def _merged(self, index: int, spans: dict[int, Any], bins: Ints, entries: Ints) -> Any:
        plan, first = self._plan, self._used
        sources = np.concatenate([spans[operand] for operand in plan.terms[index]])
        sums = bins, entries, plan.tables[index], sources, self._factors
        out = np.empty((plan.nodes[index][3], 2), Index)
        self._spend(count := merge(*sums, self._columns, first, self._latest, _NO_STEPS, out))
        if first + count > len(self._columns):
            self._columns, kept = np.empty(4 * (first + count), Index), self._columns[:first]
            self._columns[:first] = kept
        if count:
            steps = np.empty((count, 3), Index)
            self._used = merge(*sums, self._columns, first, self._latest, steps, out)
            self._steps.append((steps, slice(first, self._used)))
        return out

    def _spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise TooDense
