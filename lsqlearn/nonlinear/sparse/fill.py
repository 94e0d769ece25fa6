"""How much a Cholesky factor could fill in, foreseen before any time is spent on it.

If parameters are eliminated in breadth-first order, a column of the factor has an entry only for
those in the queue. Hubs, such as a camera or a shared parameter, are left until last. The
minimum-degree ordering that is really used does better, often by far, so this is a bound.
"""

from typing import Any, NamedTuple

import numpy as np
from psutil import virtual_memory

from lsqlearn.core.kernel import kernel
from lsqlearn.nonlinear.sparse.normal_matrix import NormalMatrix

# A hub's column has this many times the entries of a typical one.
HUB = 8
# Multiplications: of a factor that is quick, and of one that is made as a last resort.
QUICK_WORK, MOST_WORK = 3e10, 2e12
# The foreseen entries are several times too many, so each is reckoned at only this many bytes.
BYTES_AN_ENTRY = 8


class Fill(NamedTuple):
    """``work`` bounds the multiplications that a factor takes.

    A good order splits the graph at about one front, which ends as a dense triangle. So the work
    that is ``likely`` is the cube of a front's width.
    """

    work: float
    likely: float
    is_quick: bool
    is_possible: bool


def foreseen_fill(normal: NormalMatrix) -> Fill:
    n, (starts, columns, _), (tops, rows, _) = normal.n, normal.pattern, normal.by_column
    counts = normal.by_column.counts
    is_hub = counts > HUB * max(np.partition(counts, n // 2)[n // 2], 1)
    seen = np.full(len(starts), -1), np.full(n, -1), np.empty(n, np.int64)
    entries, work = _sweep(starts, columns, tops, rows, is_hub, *seen)
    hubs, front = float(np.count_nonzero(is_hub)), work / max(entries, 1.0)
    work, needed = work + hubs**3 / 3, BYTES_AN_ENTRY * (entries + hubs**2 / 2)
    fits = needed < 1e8 or needed < virtual_memory().available
    limits = (fits and work <= most for most in (QUICK_WORK, MOST_WORK))
    return Fill(work, front**3 + hubs**3 / 3, *limits)


@kernel(allocates=False)
def _sweep(
    starts: Any, columns: Any, tops: Any, rows: Any, is_hub: Any, done: Any, seen: Any, queue: Any
) -> tuple[float, float]:
    entries = work = 0.0
    for root in range(len(is_hub)):
        if is_hub[root] or seen[root] >= 0:
            continue
        seen[root] = queue[0] = root
        head, tail, hubs = 0, 1, 0
        while head < tail:
            j, head = queue[head], head + 1
            for k in range(tops[j], tops[j + 1]):
                i = rows[k]
                for entry in range(starts[i], starts[i + 1] if done[i] < 0 else starts[i]):
                    other = columns[entry]
                    if seen[other] != root and is_hub[other]:
                        hubs += 1
                    elif seen[other] != root:
                        queue[tail], tail = other, tail + 1
                    seen[other] = root
                done[i] = root
            front = tail - head + hubs + 1.0
            entries, work = entries + front, work + front * front
    return entries, work
