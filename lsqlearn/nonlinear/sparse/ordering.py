"""The order in which to eliminate the parameters, so that a Cholesky factor stays sparse.

Each row of J joins its parameters to one another, as a *clique*. Eliminating a parameter merges all
its cliques into a new one, which is the pattern of its row of the factor. So the graph never grows,
and JᵀJ is never formed. The parameter with the fewest neighbours goes first, by the estimate of
Amestoy, Davis and Duff (1996). *Twins*, which are in the same cliques, go together as one node.

The graph is kept both ways. A clique's ``members`` lie side by side, and so do the ``lists`` of the
cliques that each node is in, node j's from ``tops[j]`` on.
"""

from typing import Any

import numpy as np

from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Flags, Ints
from lsqlearn.linalg.sparse_rows import Index, Rows, signed

MOST_LONG_ROWS = 50
# A row is long if it has more entries than this many √n, and than the second.
LONG, NEVER_LONG = 3.0, 30
# A clique may take in a row that makes it so much wider than its first.
PADDING = 1.2
# A node sleeps while it is in more cliques than this, as a camera is, or it would be updated for
# each of its points. The limit is raised when the other nodes have come to have as many neighbours.
AWAKE, ASLEEP = 32, -1
# For `foreseen_work`, a hub is in this many times the cliques of a typical parameter.
HUB = 8
AT_A_TIME = 30_000_000  # steps, so that Ctrl-C is heard

# A node stands for a WEIGHT of parameters, or none once it has an OWNER. It is in COUNT cliques.
WEIGHT, DEGREE, COUNT, OWNER, SEEN = range(5)
# A clique stands for a HEIGHT of rows, of J or else of the factor. Its members, from the FIRST on,
# weigh SIZE, and some are OUTSIDE the newest clique. It has no PARENT until it has been merged.
FIRST, SIZE, HEIGHT, PARENT, OUTSIDE, MARK = range(6)


def short_rows(J: Rows, n: int) -> tuple[int, float]:
    """The most entries in a row that is not set apart, and the products that JᵀJ takes of those."""
    counts, limit = J.counts.astype(float), max(LONG * n**0.5, NEVER_LONG)
    if (longest := counts[counts.argmax()]) > limit and (counts > limit).sum() <= MOST_LONG_ROWS:
        counts = counts[counts <= limit]
        longest = counts.max(initial=0)
    return int(longest), float(counts.dot(counts) + len(J.columns)) / 2


class Graph:
    """The ``cliques`` of a pattern, and the same ``by_column``.

    One ``long`` row, such as a constraint on a sum, would join everything. So those are left out,
    as are the entries that are ``alone`` in their rows. ``of_row`` has each row's clique, or −1.
    """

    def __init__(self, J: Rows, n: int) -> None:
        self.n, m = n, len(J.starts) - 1
        self.longest, self.products = short_rows(J, n)
        (self.long,) = ((counts := J.counts) > self.longest).nonzero()
        self.alone = J.starts[:-1][counts == 1]
        starts, members = np.zeros(m + 2, Index), np.empty(len(J.columns), Index)
        self.of_row, (latest, seen) = np.empty(m, np.int64), np.zeros((2, n + 1), np.int64)
        count = _group(J[:2], self.longest, latest, seen, self.of_row, starts, members)
        self.cliques = Rows(starts[: count + 1], members[: starts[count]], None)
        self.by_column = self.cliques.by_column(n)

    def foreseen_work(self) -> tuple[float, float]:
        """Bounds on a factor's entries and multiplications, which are quicker found than its order.

        In breadth-first order, a row of the factor has an entry only for the parameters in the
        queue, and hubs can be left until last. Minimum degree does better, often by far.
        """
        n, counts = self.n, self.by_column.counts
        is_hub = counts > HUB * max(np.partition(counts, n // 2)[n // 2], 1)
        seen = np.full(len(self.cliques.starts), -1), np.full(n, -1), np.empty(n, np.int64)
        entries, work = _sweep(*self.cliques[:2], *self.by_column[:2], is_hub, *seen)
        hubs = float(np.count_nonzero(is_hub))
        return entries + hubs**2 / 2, work + hubs**3 / 3

    def eliminated(self) -> tuple[Any, Ints]:
        """The table of cliques, J's first, and each node's owner: a twin, or n + a clique."""
        n, (starts, members, _), (tops, lists, _) = self.n, self.cliques, self.by_column
        nodes, cliques = np.zeros((n, 5), np.int32), np.zeros((len(starts) + n, 6), np.int32)
        nodes[:, WEIGHT], nodes[:, DEGREE], nodes[:, COUNT] = 1, ASLEEP, self.by_column.counts
        given = cliques[: len(starts)]
        given[:, FIRST], given[:-1, SIZE] = starts, self.cliques.counts
        given[:-1, HEIGHT] = np.bincount(self.of_row + 1)[1:]
        # The nodes of each degree d are linked in a ring, with n + d as its head.
        links = np.arange(2 * n + 1, dtype=np.int32).repeat(2).reshape(-1, 2)
        twins = np.zeros(2 * n + 1, np.int32)
        graph = nodes, cliques, tops, lists.copy(), links, twins
        newest, left, limit, is_due = len(starts) - 1, n, AWAKE // 4, True
        while left:
            if len(members) < cliques[newest, FIRST] + 2 * n:
                members = np.concatenate([members, np.empty(len(members) + 4 * n, Index)])
            if is_due:
                _wake(graph, members, newest, limit := 4 * limit)
            newest, left, is_due = _eliminate(graph, members, newest, left, min(2 * limit, n))
        return cliques[:newest], nodes[:, OWNER].astype(np.int64)


@kernel(allocates=False)
def _group(
    J: Any, longest: int, latest: Ints, seen: Ints, of_row: Ints, ends: Any, members: Any
) -> int:
    """Rows share a clique if they are nearly alike, as those of one measurement are.

    Here cliques are counted from 1, and ``latest`` is the last that each parameter joined. One is
    widened only by parameters that are numbered next to its own, for others would tie far parts
    together.
    """
    (starts, columns), count, widest = J, 0, 0
    for i in range(len(of_row)):
        row, of_row[i] = columns[starts[i] : starts[i + 1]], -1
        if not 1 < len(row) <= longest:
            continue
        oldest, width, is_near = count, signed(ends[count] - ends[count - 1]), count > 0
        for j in row:
            oldest, width = min(oldest, latest[j]), width + (latest[j] != count)
            is_near &= count in (latest[signed(j) - 1], latest[j], latest[j + 1])
        if not (is_near and width <= min(widest, 3 * len(row))):
            # The newest clique will not do, but an earlier one may hold the whole row.
            others, missing = members[ends[max(oldest - 1, 0)] : ends[oldest]], 0
            if len(row) <= len(others) <= 3 * len(row):
                for j in others:
                    seen[j] = oldest
                for j in row:
                    missing += seen[j] != oldest
                if not missing:
                    of_row[i] = oldest - 1
                    continue
            ends[count + 1], count, widest = ends[count], count + 1, int(PADDING * len(row))
        for j in row:
            if latest[j] != count:
                members[ends[count]], latest[j] = j, count
                ends[count] += 1
        of_row[i] = count - 1
    return count


@kernel(allocates=False)
def _sweep(
    starts: Any, members: Any, tops: Any, lists: Any, is_hub: Flags, done: Ints, seen: Ints,
    queue: Ints,
) -> tuple[float, float]:  # fmt: skip
    """Breadth first through each piece of the graph. Cliques are ``done`` and nodes ``seen``."""
    entries = work = 0.0
    for root in range(len(is_hub)):
        if is_hub[root] or seen[root] >= 0:
            continue
        seen[root] = queue[0] = root
        head, tail, hubs = 0, 1, 0
        while head < tail:
            j, head = queue[head], head + 1
            for k in range(tops[j], tops[j + 1]):
                c = lists[k]
                for entry in range(starts[c], starts[c + 1] if done[c] < 0 else starts[c]):
                    other = members[entry]
                    if seen[other] != root and is_hub[other]:
                        hubs += 1
                    elif seen[other] != root:
                        queue[tail], tail = other, tail + 1
                    seen[other] = root
                done[c] = root
            front = tail - head + hubs + 1.0
            entries, work = entries + front, work + front * front
    return entries, work


@kernel(allocates=False)
def _eliminate(graph: Any, members: Any, new: int, left: int, limit: int) -> tuple[int, int, bool]:
    """Make cliques from ``new`` on, while some parameters are ``left`` and there is room.

    Returns those two numbers, and whether it stopped as every degree was above the ``limit``.
    """
    nodes, cliques, tops, lists, links, _ = graph
    n, least, steps = len(nodes), 0, 0
    while left and steps < AT_A_TIME and cliques[new, FIRST] + n <= len(members):
        while least <= limit and links[n + least, 0] >= n:
            least += 1
        if least > limit:
            return new, left, True
        pivot = signed(links[n + least, 0])
        _unlink(links, Index(pivot))  # of one type in each call, so that it compiles once
        end, size = _neighbours(graph, members, pivot, new, ~new)
        for k in range(tops[pivot], tops[pivot] + nodes[pivot, COUNT]):
            cliques[lists[k], PARENT] = new
        height, nodes[pivot, WEIGHT], nodes[pivot, OWNER] = nodes[pivot, WEIGHT], 0, n + new
        near = members[cliques[new, FIRST] : end]
        steps += _weigh_outside(graph, near, new)
        for j in near:
            if nodes[j, DEGREE] != ASLEEP:
                _unlink(links, j)
                if _enter(graph, j, new):
                    _join_a_twin(graph, j)
                else:  # it has no other neighbours, and so can go at once
                    height, size = height + nodes[j, WEIGHT], size - nodes[j, WEIGHT]
                    nodes[j, WEIGHT], nodes[j, OWNER] = 0, n + new
        left -= height
        for j in near:
            if nodes[j, WEIGHT] and nodes[j, DEGREE] != ASLEEP:
                nodes[j, DEGREE] = degree = min(nodes[j, DEGREE] + size, left) - nodes[j, WEIGHT]
                _link(links, j, n + degree)
                least = min(least, degree)
        cliques[new, SIZE], cliques[new, HEIGHT], cliques[new + 1, FIRST] = size, height, end
        new += 1
    return new, left, False


@kernel(allocates=False)
def _weigh_outside(graph: Any, near: Any, new: int) -> int:
    """Find how much of each clique is OUTSIDE the new one. Returns the steps that took."""
    (nodes, cliques, tops, lists, _, _), steps = graph, 0
    for j in near:
        if nodes[j, DEGREE] != ASLEEP:
            for k in range(tops[j], tops[j] + nodes[j, COUNT]):
                c, steps = lists[k], steps + 1
                outside = cliques[c, OUTSIDE] if cliques[c, MARK] == new else cliques[c, SIZE]
                cliques[c, OUTSIDE], cliques[c, MARK] = outside - nodes[j, WEIGHT], new
    return steps


@kernel(allocates=False)
def _enter(graph: Any, j: int, new: int) -> bool:
    """List the new clique for node j, in place of those that it covers. True if others remain.

    Its DEGREE becomes a bound on its neighbours beyond the new clique.
    """
    (nodes, cliques, tops, lists, _, _), count, beyond = graph, 0, 0
    for k in range(tops[j], tops[j] + nodes[j, COUNT]):
        c = lists[k]
        if not (cliques[c, PARENT] or cliques[c, OUTSIDE]):
            cliques[c, PARENT] = new
        elif not cliques[c, PARENT]:
            lists[tops[j] + count] = c
            count, beyond = count + 1, beyond + cliques[c, OUTSIDE]
    lists[tops[j] + count], nodes[j, COUNT] = new, count + 1
    nodes[j, DEGREE] = min(nodes[j, DEGREE], beyond)
    return count > 0


@kernel(allocates=False)
def _wake(graph: Any, members: Any, new: int, limit: int) -> None:
    """Bring the sleepers' lists of cliques up to date, and wake those whose lists are short."""
    nodes, cliques, tops, lists, links, _ = graph
    for j in range(len(nodes)):
        if nodes[j, WEIGHT] and nodes[j, DEGREE] == ASLEEP:
            count = 0
            for k in range(tops[j], tops[j] + nodes[j, COUNT]):
                c = signed(lists[k])
                while cliques[c, PARENT] and cliques[c, MARK] != ~j:
                    cliques[c, MARK], c = ~j, cliques[c, PARENT]
                if cliques[c, MARK] != ~j:
                    cliques[c, MARK], lists[tops[j] + count], count = ~j, c, count + 1
            nodes[j, COUNT] = count
            if count:
                _join_a_twin(graph, Index(j))
    cliques[:new, MARK].fill(0)
    for j in range(len(nodes)):
        if nodes[j, WEIGHT] and nodes[j, DEGREE] == ASLEEP and nodes[j, COUNT] <= limit:
            nodes[j, DEGREE] = _neighbours(graph, members, j, new, j + 1)[1]
            _link(links, Index(j), len(nodes) + nodes[j, DEGREE])


@kernel(allocates=False)
def _neighbours(graph: Any, members: Any, j: int, new: int, mark: int) -> tuple[int, int]:
    """List those of node j as the members of a new clique. Returns their end, and their weight."""
    nodes, cliques, tops, lists, _, _ = graph
    end, size, nodes[j, SEEN] = signed(cliques[new, FIRST]), 0, mark
    for k in range(tops[j], tops[j] + nodes[j, COUNT]):
        for entry in range(cliques[lists[k], FIRST], cliques[lists[k] + 1, FIRST]):
            other = members[entry]
            if nodes[other, WEIGHT] and nodes[other, SEEN] != mark:
                nodes[other, SEEN], members[end] = mark, other
                end, size = end + 1, size + nodes[other, WEIGHT]
    return end, size


@kernel(allocates=False)
def _join_a_twin(graph: Any, j: Any) -> None:
    """Merge node j into any with the same cliques. ``twins`` keeps the last node of each hash."""
    nodes, _, tops, lists, _, twins = graph
    count, total = nodes[j, COUNT], 0
    for k in range(tops[j], tops[j] + count):
        total = (31 * total + lists[k]) & 0x7FFFFFFF
    place = total % len(twins)
    other, alike = twins[place], 0
    if other != j and nodes[other, WEIGHT] > 0 and nodes[other, COUNT] == count:
        for k in range(count):
            alike += lists[tops[j] + k] == lists[tops[other] + k]
    if alike == count:
        nodes[other, WEIGHT] += nodes[j, WEIGHT]
        nodes[j, WEIGHT], nodes[j, OWNER] = 0, other
    else:
        twins[place] = j


@kernel(allocates=False)
def _link(links: Any, j: Any, head: int) -> None:
    links[j, 0], links[j, 1] = links[head, 0], head
    links[links[head, 0], 1] = links[head, 0] = j


@kernel(allocates=False)
def _unlink(links: Any, j: Any) -> None:
    links[links[j, 0], 1], links[links[j, 1], 0] = links[j, 1], links[j, 0]
