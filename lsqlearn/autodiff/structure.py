"""What a traced graph says about the part that each parameter plays, whatever the data."""

from collections.abc import Sequence

import numpy as np

import lsqlearn.autodiff.machine as op
from lsqlearn.autodiff.tracer import Node
from lsqlearn.core.record import Record
from lsqlearn.core.types import Flags

SUMS = (op.ADD, op.SUBTRACT, op.NEGATIVE, op.JOIN, op.GATHER, op.SCATTER)
PRODUCTS = (op.MULTIPLY, op.CHAIN)
WAVES = (op.SIN, op.COS, op.TAN)
STEPS = (op.LESS, op.EQUAL, op.FLOOR)


class Roles(Record):
    """Flags for each parameter.

    The function is ``linear`` in those so marked, all together. ``phases`` are added to the
    argument of a sine. ``edges`` go into a comparison, so the function may jump as they move.
    """

    linear: Flags
    phases: Flags
    edges: Flags


def dependencies(nodes: Sequence[Node]) -> list[int]:
    """For each node, the parameters that it depends on, as the bits of an integer."""
    bits: list[int] = []
    for operation, a, b, size in nodes:
        if operation == op.PARAMETER:
            bits.append((1 << size) - 1 << a)
        else:
            bits.append(0 if operation == op.CONSTANT else bits[a] | bits[b])
    return bits


def read_roles(nodes: Sequence[Node], output: int, n: int) -> Roles:
    bits, linear, phases, edges = dependencies(nodes), 0, 0, 0
    for j in range(n):
        if _degree(nodes, bits, linear | 1 << j, output) <= 1:
            linear |= 1 << j
    for index, (operation, a, _, _) in enumerate(nodes):
        if operation in STEPS:
            edges |= bits[index]
        elif operation in WAVES:
            phases |= _added_scalars(nodes, bits, a)
    flags = [[bool(role >> j & 1) for j in range(n)] for role in (linear, phases, edges)]
    return Roles(*np.array(flags, bool))


def _degree(nodes: Sequence[Node], bits: list[int], chosen: int, output: int) -> int:
    """The degree of the output as a polynomial in the chosen parameters: 0, 1, or 2 for worse."""
    degree = [0] * len(nodes)
    for index, (operation, a, b, _) in enumerate(nodes):
        if not bits[index] & chosen:
            continue
        if operation == op.PARAMETER:
            degree[index] = 1
        elif operation in SUMS:
            degree[index] = max(degree[a], degree[b])
        elif operation in PRODUCTS + op.BILINEAR or (operation == op.DIVIDE and not degree[b]):
            degree[index] = min(degree[a] + degree[b], 2)
        else:
            degree[index] = 2
    return degree[output]


def _added_scalars(nodes: Sequence[Node], bits: list[int], index: int) -> int:
    """The parameters of the terms of a sum that are the same for every row, or for a set."""
    found, waiting, seen = 0, [index], {index}
    while waiting:
        operation, a, b, size = nodes[index := waiting.pop()]
        if size == 1 or (operation == op.GATHER and nodes[a][0] == op.PARAMETER):
            found |= bits[index]
        elif operation in (op.ADD, op.SUBTRACT, op.NEGATIVE) or (
            operation in PRODUCTS and any(nodes[k][3] == 1 and not bits[k] for k in (a, b))
        ):
            waiting += {a, b} - seen
            seen |= {a, b}
    return found
