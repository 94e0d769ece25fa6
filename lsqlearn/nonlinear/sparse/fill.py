"""The choice of a preconditioner, by how much a Cholesky factor could fill in.

If parameters are eliminated in breadth-first order, a column of the factor has an entry only for
those in the queue. Hubs, such as a camera or a shared parameter, are left until last. The
minimum-degree ordering that is really used does better, often by far, so this is a bound.
"""

from typing import Any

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
# An incomplete factor is worth having if AᵀA takes this few products for each entry of A.
FEW_PRODUCTS = 20
# An iteration takes as long as so many of a factor's multiplications, for each entry of A.
WORK_AN_ENTRY = 20
FEW_STEPS, MANY_STEPS = 100, 3000


def ladder_for(normal: NormalMatrix) -> tuple[list[tuple[str, int]], float]:
    """The preconditioners to try in turn, with the iterations allowed, and a factor's work."""
    (work, likely), entries = foreseen_work(normal), len(normal.pattern.values)
    factor = [("complete", FEW_STEPS)] if work <= MOST_WORK else []
    if work > QUICK_WORK and normal.products <= FEW_PRODUCTS * entries:
        return [("diagonal", 2 * FEW_STEPS), ("incomplete", MANY_STEPS), *factor], work
    if work > QUICK_WORK:
        return [("diagonal", MANY_STEPS), *factor], work
    iteration = WORK_AN_ENTRY * (entries + normal.n)
    worth, at_most = int(likely / iteration), work / iteration
    if worth >= FEW_STEPS or (at_most > 30 and _iterations_needed(normal) < at_most):
        return [("diagonal", min(max(worth, FEW_STEPS), MANY_STEPS)), *factor], work
    return factor, work


def foreseen_work(normal: NormalMatrix) -> tuple[float, float]:
    """A factor's multiplications: a bound, infinite if memory is short, and the likely number.

    A good order splits the graph at about one front, which ends as a dense triangle.
    """
    n, counts = normal.n, normal.by_column.counts
    is_hub = counts > HUB * max(np.partition(counts, n // 2)[n // 2], 1)
    seen = np.full(len(normal.pattern.starts), -1), np.full(n, -1), np.empty(n, np.int64)
    entries, work = _sweep(*normal.pattern[:2], *normal.by_column[:2], is_hub, *seen)
    hubs, front = float(np.count_nonzero(is_hub)), work / max(entries, 1.0)
    needed = BYTES_AN_ENTRY * (entries + hubs**2 / 2)
    fits = needed < 1e8 or needed < virtual_memory().available
    return work + hubs**3 / 3 if fits else np.inf, front**3 + hubs**3 / 3


def _iterations_needed(normal: NormalMatrix) -> float:
    """By the diagonal alone. Rows with one entry, such as priors, bound the least eigenvalue."""
    J, n = normal.pattern, normal.n
    alone = J.starts[:-1][J.counts == 1]
    if len(alone) < n:
        return np.inf
    shares = J.values[alone] * J.column_lengths(n)[1][J.columns[alone]]
    return 15 / np.sqrt(np.bincount(J.columns[alone], shares**2, n).min())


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
