"""Turning rows into columns, which every pass over a table begins with.

Entry by entry it takes longer than the arithmetic that follows. The compiler does not find the
quick way by itself: load a square tile into registers, and interleave them there.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lsqlearn.core.kernel import compiled_as, kernel
from lsqlearn.core.types import Floats

TILE = 8
# Columns that are filled together: few enough for their ends to stay in the cache.
BAND = 128


@kernel(allocates=False, inline=False)
def transpose_into(columns: Floats, rows: Floats) -> None:
    """columns[j, i] = rows[i, j], for as many columns as there is room for."""
    m, n = len(rows), min(rows.shape[1], len(columns))
    # The tile of a narrow table reads on into the rows below, so the last few are left out of it.
    tiled = m if n >= TILE else m - (TILE - 1) // n if n > 1 else 0
    tiled *= tiled >= TILE
    for first in range(0, n, BAND):
        for i in range(0, tiled, TILE):
            for j in range(first, min(first + BAND, n), TILE):  # the last tiles overlap
                _turn(columns, rows, min(i, tiled - TILE), max(min(j, n - TILE), 0), min(n, TILE))
    for j in range(n):
        column, rest = columns[j, tiled:], rows[tiled:]
        for i in range(m - tiled):
            column[i] = rest[i, np.uint64(j)]


@intrinsic
def _interleave(context: Any, columns: Any, rows: Any, i: Any, j: Any, width: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        i, j, width = arguments[2:]

        def line(which: int, row: Any, column: Any) -> Any:
            kind = signature.args[which]
            array = context.make_array(kind)(context, builder, arguments[which])
            entry = cgutils.get_item_pointer(context, builder, kind, array, [row, column])
            return builder.bitcast(entry, ir.VectorType(ir.DoubleType(), TILE).as_pointer())

        lines = [builder.load(line(1, builder.add(i, i.type(k)), j), align=8) for k in range(TILE)]
        zipped = [k // 2 + k % 2 * TILE for k in range(2 * TILE)]
        mask = ir.VectorType(cgutils.int32_t, TILE)
        for _ in range(TILE.bit_length() - 1):  # perfect shuffles of a square transpose it
            lines = [
                builder.shuffle_vector(upper, lower, mask(half))
                for upper, lower in zip(lines, lines[TILE // 2 :], strict=False)
                for half in (zipped[:TILE], zipped[TILE:])
            ]
        for k in range(TILE):
            with builder.if_then(builder.icmp_signed("<", j.type(k), width)):
                builder.store(lines[k], line(0, builder.add(j, j.type(k)), i), align=8)

    assert columns.layout == rows.layout == "C"
    return types.void(columns, rows, *[types.intp] * 3), generate


@compiled_as(lambda a, b, i, j, width: _interleave(a, b, i, j, width), allocates=False)  # type: ignore
def _turn(columns: Floats, rows: Floats, i: int, j: int, width: int) -> None:
    """Transpose the tile of that width whose corner is ``rows[i, j]``."""
    columns[j : j + width, i : i + TILE] = rows[i : i + TILE, j : j + width].T
