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
from lsqlearn.autodiff.program import Program, write_program
from lsqlearn.autodiff.rules import PARTIALS, Calculus
from lsqlearn.autodiff.structure import STEPS, Roles, dependencies
from lsqlearn.autodiff.tape import LoadedProgram, tape_jacobian
from lsqlearn.autodiff.tracer import Node, Tracer
from lsqlearn.autodiff.vocabulary import chain
from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Flags, Floats, Ints
from lsqlearn.linalg.sparse_rows import Index, Rows

_LEAVES = (op.PARAMETER, op.CONSTANT)
_MOVES = (op.JOIN, op.GATHER, op.SPREAD, op.SCATTER)
_INDEXED = (op.GATHER, op.SCATTER)
# Steps are kept in arrays of at least this many, so that a small function has only one.
FEWEST_STEPS = 8192
U = np.uint64


class TooDense(Exception):
    """The gradients have more nonzeros than were allowed."""


class Plan(NamedTuple):
    """All that follows from the graph alone. The program's Jacobian code gives so many ``factors``.

    A gradient is a span of slots. Of so many ``spans``, the first n are the parameters', and those
    from ``output`` on the result's. Each of the ``tasks`` finds some more.
    ``edges`` are the parameters that go into a comparison, so that the function may jump.
    """

    program: Program
    factors: int
    tasks: Ints
    terms: Ints
    spans: int
    output: int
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
    needed = {value}
    for index in reversed(graph.of):
        needed.update(graph.of[index] if index in needed else ())
    of = {index: own for index, own in graph.of.items() if index in needed}
    emitted = sorted({one, *(partial.index for own in of.values() for partial in own.values())})
    sizes = [node[3] for node in graph.nodes]
    *firsts, factors = np.cumsum([0] + [sizes[k] for k in emitted]).tolist()
    program = write_program(graph, [value], emitted, n, Roles(*np.zeros((3, 0), bool)))

    # A task is its operation, first span, size and the place of any indices in memory. Then come
    # the spans that it renumbers, or else its first term, their number and their entries.
    places, at, end = dict(zip(emitted, firsts, strict=True)), dict[int, int](), n
    tasks, terms = list[Any](), list[Any]()
    for index, own in of.items():
        (operation, a, b, size), partials = graph.nodes[index], [p.index for p in own.values()]
        if operation == op.PARAMETER or (partials == [one] and operation not in _MOVES):
            at[index] = a if operation == op.PARAMETER else at[next(iter(own))]
            continue
        at[index], end = end, end + size
        bins = program.places[graph.nodes[b][1]].start if operation in _INDEXED else 0
        if operation == op.JOIN:
            parts = (a, at[index]), (b, at[index] + sizes[a])
            tasks += [(op.COPY, first, sizes[k], 0, at[k], 0, 0) for k, first in parts if k in own]
        elif operation in (op.GATHER, op.SPREAD):
            tasks.append((operation, at[index], size, bins, at[a], 0, 0))
        else:
            tasks.append((operation, at[index], size, bins, len(terms), len(own), sizes[a]))
            for k, p in zip(own, partials, strict=True):
                terms.append((at[k], places[p], sizes[p] > 1, p in graph.fixed))
            end += (operation == op.SCATTER) * (size + sizes[a])

    pairs = zip(nodes, dependencies(nodes), strict=True)
    bits = reduce(or_, (bits for node, bits in pairs if node[0] in STEPS), 0)
    packed = np.frombuffer(bits.to_bytes(n // 8 + 1, "little"), np.uint8)
    edges = np.unpackbits(packed, count=n, bitorder="little") == 1
    tables = np.array(tasks, np.int64).reshape(-1, 7), np.array(terms, np.int64).reshape(-1, 4)
    spans = end if value in at else end + sizes[value]  # a constant's are empty
    return Plan(program, factors, *tables, spans, at.get(value, end), edges)


@kernel(allocates=False)
def _plan_steps(
    tasks: Ints, terms: Ints, memory: Floats, factors: Floats, spans: Any, columns: Any,
    latest: Any, steps: Any, done: int, used: int,
) -> tuple[int, int, int, int]:  # fmt: skip
    """Do the tasks that are not ``done``, with new slots from ``used`` on, while there is room.

    Returns those two numbers, the steps that were planned, and those that the next task needs.
    """
    planned = 0
    for j in range(len(latest) if done == 0 else 0):
        spans[j, 0], spans[j, 1], columns[j] = j, j + 1, j
    for task in range(done, len(tasks)):
        operation, first, size, bins, source, count, entries = tasks[task]
        out, links = spans[first : first + size], spans[first + size :, 0][:0]
        if count == 0:  # it only renumbers gradients
            for i in range(size):
                k = int(memory[U(bins + i)]) if bins else 0 if operation == op.SPREAD else i
                out[i, 0], out[i, 1] = spans[U(source + k), 0], spans[U(source + k), 1]
            continue
        if bins:  # each sum has a list of its entries, by their numbers from 1
            links = spans[first + size : first + 2 * size + entries, 0]
            for i in range(size):
                links[i] = 0
            for entry in range(entries - 1, -1, -1):
                i = int(memory[bins + entry])
                links[size + entry], links[i] = links[i], entry + 1
        sums = terms[source : source + count], links, spans, factors, columns, latest, out
        needed = _merge(*sums, steps[:0], used)
        if planned + needed > len(steps) or used + needed > len(columns):
            return task, used, planned, needed
        used, planned = _merge(*sums, steps[planned:], used) if needed else used, planned + needed
    return len(tasks), used, planned, 0


@kernel(allocates=False)
def _merge(
    terms: Ints, links: Any, spans: Any, factors: Floats, columns: Any, latest: Any, out: Any,
    steps: Any, used: int,
) -> int:  # fmt: skip
    """Plan sums of gradients. Sum i has every term's entry i, or else the entries that are linked.

    A term is the place of its spans and of its factors, their stride, and whether a factor of zero
    will always be zero. ``columns`` has each slot's parameter, and ``latest`` each parameter's
    newest slot. Returns the slots ``used``, or with no room for steps, only counts those.
    """
    step, slot, one = U(0), U(used), U(1)
    for i in range(len(out)):
        first, entry = slot, np.int64(links[i]) - 1 if len(links) else i
        while entry >= 0:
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
            entry = np.int64(links[len(out) + entry]) - 1 if len(links) else -1
        out[i, 0], out[i, 1] = first, slot
    return np.int64(slot if len(steps) else step).item()


@kernel(allocates=False)
def _collect(spans: Any, slots: Any, out: Any) -> None:
    k = U(0)
    for i in range(len(spans)):
        for slot in range(spans[i, 0], spans[i, 1]):
            out[k], k = slots[slot], k + U(1)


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
        with_zeros = [k for k, data in enumerate(constants) if k not in indices and _has_zero(data)]
        own = plan(traced, result.index, n, frozenset(with_zeros))
        super().__init__(own.program, constants)
        self.shape, self.edges, self._n, m = result.shape, own.edges, n, result.size
        self._codes = self.program.value_code, self.program.jacobian_code, self.memory
        self._factors = np.empty((1, max(own.factors, m)))
        tape_jacobian(*self._codes, np.zeros(n), self._factors)  # only the fixed ones are read

        spans, latest = np.zeros((own.spans, 2), Index), np.zeros(n, Index)
        tables, columns = (own.tasks, own.terms, self.memory, self._factors[0], spans), latest[:0]
        self._steps, done, used, needed, left = [], 0, n, 1, min(most_steps, 2**31 - n)
        while needed:
            steps = np.empty((room := max(needed, FEWEST_STEPS), 3), Index)
            if used + room > len(columns):
                columns, kept = np.empty(4 * (used + room), Index), columns[:used]
                columns[: len(kept)] = kept
            done, used, count, needed = _plan_steps(*tables, columns, latest, steps, done, used)
            self._steps.append(steps[:count])
            if needed > (left := left - count):
                raise TooDense
        self._output, starts = spans[own.output :][:m].copy(), np.zeros(m + 1, np.int64)
        np.add.accumulate(self._output[:, 1] - self._output[:, 0], dtype=np.int64, out=starts[1:])
        if starts[-1] > left:
            raise TooDense
        _collect(self._output, columns, listed := np.empty(starts[-1], Index))
        self.pattern = Rows(starts.astype(Index), listed, np.ones(len(listed), bool))
        self._slots = np.empty(used)
        self._slots[:n] = 1.0

    def sparse_jacobian(self, theta: Floats) -> tuple[Rows, float, float]:
        """J (m, n), with new values. Both its error and the function's noise are zero."""
        tape_jacobian(*self._codes, theta, self._factors)
        (starts, columns, _), slots, factors = self.pattern, self._slots, self._factors[0]
        slots[self._n :] = 0.0
        for steps in self._steps:
            accumulate(steps, factors, slots)
        _collect(self._output, slots, values := np.empty(len(columns)))
        return Rows(starts, columns, values), 0.0, 0.0


def _has_zero(data: Any) -> bool:
    return data == 0 if type(data) is float else np.count_nonzero(data) < data.size
