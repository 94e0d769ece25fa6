"""Colouring a pattern's columns, so that those of one colour share no row.

They can then be moved together, and told apart by the rows that change (Curtis, Powell and Reid,
1974). The same idea finds the pattern of a function that can only be called.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats, Ints
from lsqlearn.linalg.sparse_rows import Index, Rows

PARTS = 4
# A pattern is given up if a round would take as many calls as there are parameters, or these.
MOST_CALLS, MOST_ENTRIES = 4000, 5e7
# It is also given up if its rows still touch most of so many blocks.
ENOUGH_BLOCKS, MOST = 32, 0.75


def colours_of(pattern: Rows, n: int) -> Ints:
    """Each column in turn takes the first colour that it can."""
    _colour(*pattern[:2], *pattern.by_column(n)[:2], np.full(n + 1, -1), colours := np.full(n, n))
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


def find_pattern(function: Callable[[Floats], Floats], theta: Floats, moved: Floats) -> Rows | None:
    """Which values change when each parameter alone is ``moved``. None if too many do.

    The parameters begin as one block, which is split again and again. Each round colours the
    blocks by what is known of them, and moves each part of each colour's blocks in turn.
    """
    centre, n = function(theta), len(theta)
    pattern, count = full_pattern(len(centre), 1), 1
    width = PARTS ** math.ceil(math.log(n + 0.5, PARTS))
    while (width := width // PARTS) > 0:
        parts, colours = np.arange(n) // width, colours_of(pattern, count)
        calls, count = PARTS * (colours.max() + 1), parts[-1] + 1
        if calls >= min(n, MOST_CALLS) or PARTS * len(pattern.columns) > MOST_ENTRIES:
            return None
        tests = (PARTS * colours[:, None] + np.arange(PARTS)).ravel()
        each, changed = tests[parts], np.zeros((calls, len(centre)), bool)
        for test in np.bincount(each).nonzero()[0].tolist():
            changed[test] = function(np.where(each == test, moved, theta)) != centre
        rows = np.arange(len(centre)).repeat(PARTS * pattern.counts)
        blocks = (PARTS * pattern.columns[:, None] + np.arange(PARTS)).ravel()
        (kept,) = (changed[tests[blocks], rows] & (blocks < count)).nonzero()
        starts = kept.searchsorted(PARTS * pattern.starts).astype(Index)
        pattern = Rows(starts, blocks[kept].astype(Index), np.ones(len(kept), bool))
        if count > ENOUGH_BLOCKS and len(kept) > MOST * len(centre) * count:
            return None
    return pattern


def full_pattern(m: int, n: int) -> Rows:
    columns = np.tile(np.arange(n, dtype=Index), m)
    return Rows(n * np.arange(m + 1, dtype=Index), columns, np.ones(m * n, bool))
