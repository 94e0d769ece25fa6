"""Colouring a pattern's columns, so that those of one colour share no row.

They can then be moved together, and told apart by the rows that change (Curtis, Powell and Reid,
1974). The same idea finds the pattern of a function that can only be called.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats, Ints
from lsqlearn.nonlinear.sparse.matrix import Rows

# A pattern is given up once it takes so many colours, or a quarter of the parameters.
MOST_COLOURS = 1000
# It is also given up if its rows still touch most of so many blocks.
ENOUGH_BLOCKS, MOST = 32, 0.75


def colours_of(pattern: Any) -> Ints:
    """Each column in turn takes the first colour that it can."""
    n, rows, by_column = pattern.shape[1], Rows.of(pattern), Rows.of(pattern.tocsc())
    colours = np.full(n, n)
    _colour(*rows[:2], *by_column[:2], np.full(n + 1, -1), colours)
    return colours


@kernel(allocates=False)
def _colour(starts: Any, columns: Any, tops: Any, rows: Any, taken: Ints, colours: Ints) -> None:
    for j in range(len(colours)):
        for k in range(tops[j], tops[j + 1]):
            for entry in range(starts[rows[k]], starts[rows[k] + 1]):
                taken[colours[columns[entry]]] = j
        colours[j] = 0
        while taken[colours[j]] == j:
            colours[j] += 1


def find_pattern(function: Callable[[Floats], Floats], theta: Floats, moved: Floats) -> Any:
    """Which values change when each parameter alone is ``moved``. None if too many do.

    The parameters begin as one block, which is halved again and again. Each round colours the
    blocks by what is known of them, and moves the first and the second halves of each colour.
    """
    centre, n = function(theta), len(theta)
    pattern = csr_array(np.ones((len(centre), 1), bool))
    for level in reversed(range((n - 1).bit_length())):
        halves, colours = np.arange(n) >> level, colours_of(pattern)
        if colours.max() >= min(n / 4, MOST_COLOURS):
            return None
        tests = (2 * colours[:, None] + [0, 1]).ravel()
        each = tests[halves]
        changed = np.array(
            [function(np.where(each == k, moved, theta)) != centre for k in range(tests.max() + 1)]
        )
        rows, blocks = (np.repeat(index, 2) for index in pattern.nonzero())
        blocks = 2 * blocks + np.arange(len(blocks)) % 2
        kept = changed[tests[blocks], rows] & (blocks <= halves[-1])
        shape = len(centre), halves[-1] + 1
        pattern = csr_array((kept[kept], (rows[kept], blocks[kept])), shape=shape)
        if shape[1] >= ENOUGH_BLOCKS and pattern.nnz > MOST * shape[0] * shape[1]:
            return None
    return pattern
