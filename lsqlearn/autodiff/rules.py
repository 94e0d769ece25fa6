"""The chain rule, applied to a graph to give the graph of its derivatives."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import lsqlearn.autodiff.machine as op
from lsqlearn.autodiff.loops import LOOPS
from lsqlearn.autodiff.tracer import Graph, Node, Tracer, binary, join, unary
from lsqlearn.autodiff.vocabulary import chain

Partial = Callable[[Any, Any, Any], Any]

# For y = operation(a, b): ∂y/∂a, and then ∂y/∂b if there is a b.
PARTIALS: dict[int, tuple[Partial, ...]] = {
    op.ADD: (lambda a, b, y: 1.0, lambda a, b, y: 1.0),
    op.SUBTRACT: (lambda a, b, y: 1.0, lambda a, b, y: -1.0),
    op.MULTIPLY: (lambda a, b, y: b, lambda a, b, y: a),
    op.CHAIN: (lambda a, b, y: b, lambda a, b, y: a),
    op.DIVIDE: (lambda a, b, y: 1.0 / b, lambda a, b, y: -y / b),
    op.POWER: (
        lambda a, b, y: chain(b, binary(op.POWER, a, b - 1.0)),
        lambda a, b, y: chain(y, np.log(a)),
    ),
    op.ARCTAN2: (
        lambda a, b, y: b / np.hypot(a, b) / np.hypot(a, b),
        lambda a, b, y: -a / np.hypot(a, b) / np.hypot(a, b),
    ),
    op.HYPOT: (lambda a, b, y: chain(a, 1.0 / y), lambda a, b, y: chain(b, 1.0 / y)),
    op.LESS: (),
    op.EQUAL: (),
    op.FLOOR: (),
    op.SEARCH: (),
    op.SPREAD: (lambda a, b, y: 1.0,),
    op.NEGATIVE: (lambda a, b, y: -1.0,),
    op.ABSOLUTE: (lambda a, b, y: 1.0 - 2.0 * (a < 0.0),),  # 1 at zero, so that a fit can leave it
    op.SQRT: (lambda a, b, y: 0.5 / y,),
    op.EXP: (lambda a, b, y: y,),
    op.EXPM1: (lambda a, b, y: np.exp(a),),
    op.LOG: (lambda a, b, y: 1.0 / a,),
    op.LOG1P: (lambda a, b, y: 1.0 / (1.0 + a),),
    op.SIN: (lambda a, b, y: np.cos(a),),
    op.COS: (lambda a, b, y: -np.sin(a),),
    op.TAN: (lambda a, b, y: 1.0 + y * y,),
    op.ARCSIN: (lambda a, b, y: ((1.0 - a) * (1.0 + a)) ** -0.5,),
    op.ARCCOS: (lambda a, b, y: -(((1.0 - a) * (1.0 + a)) ** -0.5),),
    op.ARCTAN: (lambda a, b, y: 1.0 / (1.0 + a * a),),
    op.SINH: (lambda a, b, y: np.cosh(a),),
    op.COSH: (lambda a, b, y: np.sinh(a),),
    op.TANH: (lambda a, b, y: np.cosh(a) ** -2.0,),
    op.ARCSINH: (lambda a, b, y: 1.0 / np.hypot(a, 1.0),),
    op.ARCCOSH: (lambda a, b, y: ((a - 1.0) * (a + 1.0)) ** -0.5,),
    op.ARCTANH: (lambda a, b, y: 1.0 / ((1.0 - a) * (1.0 + a)),),
}


class Calculus(Graph):
    """A copy of a traced graph, to which derivatives can be added.

    It records nothing twice, so the derivatives share their work with each other and with the
    value. Its operands have equal sizes, as scalars are spread out first. The traced constants
    keep their positions but have no values here, since one copy serves every set of data.
    """

    def __init__(self, nodes: Sequence[Node]) -> None:
        super().__init__()
        self._recorded: dict[Node, int] = {}
        self._wholes: dict[Node, int] = {}
        self._parts: dict[int, int] = {}
        self._scalars: dict[float, Tracer] = {}
        self.traced: list[Tracer] = []
        for operation, a, b, size in nodes:
            if operation == op.CONSTANT:
                self.constants.append(math.nan)
            elif operation != op.PARAMETER:
                a, b = self.traced[a].index, self.traced[b].index
            self.traced.append(self.record(operation, a, b, (size,)))
        self.traced_constants = len(self.constants)

    def record(self, operation: int, a: int, b: int, shape: tuple[int, ...]) -> Tracer:
        size = math.prod(shape)
        if operation >= op.CHAIN:
            a, b = (self.spread(self.at(operand), size).index for operand in (a, b))
        node = (operation, a, b, size)
        if node not in self._recorded and operation in LOOPS and LOOPS[operation].results > 1:
            whole = (operation - LOOPS[operation].part, a, b, size)
            if whole not in self._wholes:
                self._wholes[whole] = len(self.nodes)
                self.nodes.append(whole)
            self._parts[len(self.nodes)] = self._wholes[whole]
        if node not in self._recorded:
            self._recorded[node] = len(self.nodes)
            self.nodes.append(node)
        return self.at(self._recorded[node])

    def constant(self, value: Any, shape: tuple[int, ...]) -> Tracer:
        if shape:
            return super().constant(value, shape)
        if value not in self._scalars:
            self._scalars[value] = super().constant(value, shape)
        return self._scalars[value]

    def with_parts(self) -> list[Node]:
        """The nodes, where an operation with several results is done once and then taken apart."""
        for operation, _, _, _ in self._wholes:
            for value in LOOPS[operation].constants:
                self.lift(value)
        nodes = list(self.nodes)
        for index, whole in self._parts.items():
            nodes[index] = op.PART, whole, whole, nodes[index][3]
        return nodes

    def at(self, index: int) -> Tracer:
        return Tracer(self, index, (self.nodes[index][3],))

    def spread(self, value: Tracer | None, size: int) -> Tracer:
        """A vector of this size, from one that is already, from a scalar, or from None for 0."""
        value = self.lift(0.0) if value is None else value
        if value.size == size:
            return value
        return self.record(op.SPREAD, value.index, value.index, (size,))

    def derivative(self, output: Tracer, j: int | Tracer) -> Tracer:
        """∂output/∂θⱼ, in one pass from the leaves up. What does not depend on θⱼ costs nothing.

        In place of j there may be a constant, whose entries all move together.
        """
        d, j = ({j.index: self.lift(1.0)}, -1) if isinstance(j, Tracer) else ({}, j)
        for index, (operation, a, b, size) in enumerate(self.nodes[: output.index + 1]):
            if operation == op.PARAMETER:
                if a <= j < a + size:
                    d[index] = self.lift(1.0 if size == 1 else np.arange(a, a + size) == j)
            elif operation != op.CONSTANT and (a in d or b in d):
                change = self._propagate(index, d.get(a), d.get(b))
                if change is not None:
                    d[index] = change
        return self.spread(d.get(output.index), output.size)

    def _propagate(self, index: int, da: Tracer | None, db: Tracer | None) -> Tracer | None:
        operation, first, second, size = self.nodes[index]
        a, b, y = self.at(first), self.at(second), self.at(index)
        if operation == op.JOIN:
            return join([self.spread(da, a.size), self.spread(db, b.size)])
        if operation in (op.GATHER, op.SCATTER):
            return self.record(operation, self.spread(da, a.size).index, second, (size,))
        if operation in op.BILINEAR:
            pairs = [] if da is None else [(self.spread(da, a.size), b)]
            pairs += [] if db is None else [(a, self.spread(db, b.size))]
            terms = [self.record(operation, u.index, v.index, (size,)) for u, v in pairs]
        else:
            terms = [
                self._product(self.lift(partial(a, b, y)), change)
                for partial, change in zip(PARTIALS[operation], (da, db), strict=False)
                if change is not None
            ]
        return sum(terms[1:], terms[0]) if terms else None

    def _product(self, a: Tracer, b: Tracer) -> Tracer:
        for factor, other in ((a, b), (b, a)):
            if factor.index == self.lift(1.0).index:
                return other
            if factor.index == self.lift(-1.0).index:
                return unary(op.NEGATIVE, other)
        return chain(a, b)
