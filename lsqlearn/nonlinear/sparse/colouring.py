"""Colouring a pattern's columns, so that those of one colour share no row.

They can then be moved together, and told apart by the rows that change (Curtis, Powell and Reid,
1974). The same idea finds the pattern of a function that can only be called.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats, Ints
from lsqlearn.nonlinear.sparse.matrix import Rows

PARTS = 4
# A pattern is given up if a round would take as many calls as there are parameters, or these.
MOST_CALLS, MOST_ENTRIES = 4000, 5e7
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

    The parameters begin as one block, which is split again and again. Each round colours the
    blocks by what is known of them, and moves each part of each colour's blocks in turn.
    """
    centre, n = function(theta), len(theta)
    pattern, width = (
        csr_array(np.ones((len(centre), 1), bool)),
        PARTS ** math.ceil(math.log(n + 0.5, PARTS)),
    )
    while (width := width // PARTS) > 0:
        parts, colours = np.arange(n) // width, colours_of(pattern)
        if PARTS * (colours.max() + 1) >= min(n, MOST_CALLS) or PARTS * pattern.nnz > MOST_ENTRIES:
            return None
        tests = (PARTS * colours[:, None] + np.arange(PARTS)).ravel()
        each, changed = tests[parts], np.zeros((tests.max() + 1, len(centre)), bool)
        for test in np.unique(each):
            changed[test] = function(np.where(each == test, moved, theta)) != centre
        rows = np.repeat(np.arange(len(centre)), PARTS * np.diff(pattern.indptr))
        blocks = (PARTS * pattern.indices[:, None] + np.arange(PARTS)).ravel()
        kept = np.flatnonzero(changed[tests[blocks], rows] & (blocks <= parts[-1]))
        entries = np.ones(len(kept), bool), blocks[kept], kept.searchsorted(PARTS * pattern.indptr)
        pattern = csr_array(entries, shape=(len(centre), parts[-1] + 1))
        if parts[-1] >= ENOUGH_BLOCKS and len(kept) > MOST * math.prod(pattern.shape):
            return None
    return pattern
