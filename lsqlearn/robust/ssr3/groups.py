"""The convex step of SSR3 when groups of rows must share a model.

A group's distance is the least ‖δ‖∞ for which θ + δ fits all of its rows within ε. That is a small
linear program. Its multipliers λ give a *cut*, λᵀr − ε‖λ‖₁: a function, linear in θ, that equals
the distance here and never exceeds it anywhere. The distance is the largest of finitely many cuts.
So minimise with the cuts that are known, add those that the answer shows to be missing, and repeat.

The simplex method takes sums of kinks, not maxima. Call one cut of each group its *key*. Then

    largest cut ≤ key + Σ max(cut − key, 0),

which it does take, and the two sides are equal where the key is the largest. Minimise the right
side, change the keys, and repeat. The multipliers of the kinks tell when to stop: if those of each
group add up to no more than its weight, they prove that the left side is at its minimum too.
"""

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from lsqlearn.core.inputs.categories import coded
from lsqlearn.core.kernel import kernel
from lsqlearn.core.linear_data import LinearData
from lsqlearn.core.types import Flags, Floats, Ints
from lsqlearn.robust.coordinates import Coordinates
from lsqlearn.robust.ssr3.dual_simplex import lowest_point
from lsqlearn.robust.ssr3.simplex import Simplex

FORMS = "Give a label for each row, or lists of row numbers such as [[0, 1], [4, 7, 9]]."
MOST_PASSES = 5000
# A nudge is shrunk once the rounding at which it was made is this many times that of the present z.
COARSER = 100.0


@kernel
def group_distance(
    X: Floats, r: Floats, tube: Floats, box: Floats, give: float, lam: Floats
) -> float:
    """The least t with |box·δ| ≤ t and |r + Xδ| ≤ tube + give·t for some δ. Fills in λ.

    With the identity for ``box`` and a ``give`` of 0, this is the group's distance. With no box, no
    tube and a ``give`` of 1, it is the narrowest tube that the group fits in.
    """
    k, n = X.shape
    pairs = k + len(box)
    A, b, multipliers = np.zeros((2 * pairs, n + 1)), np.zeros(2 * pairs), np.zeros(2 * pairs)
    for i in range(pairs):
        for j in range(n):
            A[2 * i + 1, j] = X[i, j] if i < k else box[i - k, j]
            A[2 * i, j] = -A[2 * i + 1, j]
        A[2 * i, n] = A[2 * i + 1, n] = give if i < k else 1.0
        if i < k:
            b[2 * i], b[2 * i + 1] = r[i] - tube[i], -r[i] - tube[i]
    t = lowest_point(A, b, multipliers)
    for i in range(k):
        lam[i] = multipliers[2 * i] - multipliers[2 * i + 1]
    return t


class GroupedStep:
    """The convex step, with the cuts that it has found so far.

    X (m, n) holds the rows in the user's units, and ‖box·δ‖∞ is the length of a change of model.
    ``alone`` marks the rows that are in no group, and ``unfit`` those of groups that no model fits.
    """

    def __init__(
        self,
        frame: Coordinates,
        epsilon: float,
        groups: list[Ints],
        X: Floats,
        box: Floats,
        start: Floats,
        on_the_way: Callable[[], None],
    ) -> None:
        self.frame, self.X, self.box, self.on_the_way = frame, X, box, on_the_way
        self.epsilon, self.z, self.steps = epsilon, start, 0
        self.alone, self.unfit = np.ones(len(X), bool), np.zeros(len(X), bool)
        self.groups: list[Ints] = []
        self.tube = np.full(len(X), epsilon)
        r, rounding = frame.residuals(start), frame.rounding(start)
        for rows in groups:
            self.alone[rows] = False
            narrowest = self._narrowest_tube(rows, r)
            if narrowest > epsilon + rounding[rows].max():
                self.unfit[rows] = True
            else:
                self.groups.append(rows)
                self.tube[rows] = max(epsilon, narrowest)
        count = len(self.groups)
        self.rows = np.concatenate([np.zeros(0, np.int64), *self.groups])
        self.ends = np.cumsum([0, *map(len, self.groups)])
        # Cut k, of group owner[k], is normals[k]·z − offsets[k]. The first of each is 0.
        self.owner, self.keys = np.arange(count), np.arange(count)
        self.normals, self.offsets = np.zeros((count, len(start))), np.zeros(count)
        self.nudges, self._random = np.zeros(count), np.random.default_rng(0)
        self._distances, self._blurs = np.zeros(count), np.zeros(count)
        self._add_cuts()

    def solve(self, c: Floats, w: Floats) -> bool:
        """Minimise, with weights c on lone rows' excesses, and w on grouped rows' distances."""
        if not self.alone.any() and len(self.owner) == len(self.groups):
            return True  # there is no cut but 0, so the start fits every group that can be fitted
        weights = self._sum_by_group(w[self.rows])
        for _ in range(MOST_PASSES):
            shares = self._minimise_with_keys(c[self.alone], weights)
            if shares is None:
                return False
            values = self.normals @ self.z - self.offsets - self.nudges
            self.keys = self._largest(np.where(shares > 0, values, -np.inf))
            if shares.min(initial=0.0) >= -1e-9 and not self._add_cuts():
                self.z = self._exact_z
                self._add_cuts()
                return True
        return False

    def fill_distances(self, d: Floats) -> None:
        """Give each grouped row the distance of its group."""
        d[self.rows] = np.repeat(self._distances, np.diff(self.ends))
        d[self.unfit] = np.inf

    def _minimise_with_keys(self, c: Floats, weights: Floats) -> Floats | None:
        """Move z, and return the share of its group's weight that each cut bears there."""
        key = self.keys[self.owner]
        others = np.flatnonzero(key != np.arange(len(key)))
        key, y = key[others], self.frame.y[self.alone]
        normals = (self.normals[others] - self.normals[key]).T
        columns = np.hstack([self.frame.columns[:, self.alone], normals])
        lower = np.append(y - self.epsilon, np.full(len(others), -np.inf))

        def upper(offsets: Floats) -> Floats:
            return np.append(y + self.epsilon, offsets[others] - offsets[key])

        # Many cuts meet in each corner of a group. Nudged apart, they have unique multipliers.
        simplex = Simplex(columns, lower, upper(self.offsets + self.nudges), self.z)
        c = np.append(c, weights[self.owner[others]])
        tilt = weights[:, None] * self.normals[self.keys]
        solved = simplex.solve(c, tilt, self.on_the_way)
        self.z, self.steps = simplex.theta, self.steps + simplex.steps
        self._exact_z = simplex.meeting_point(lower, upper(self.offsets))
        shares = np.zeros(len(self.owner))
        shares[others] = simplex.multipliers(c, tilt)[len(y) : len(c)] / c[len(y) :]
        shares[self.keys] = 1 - np.bincount(self.owner, shares, len(self.keys))
        return shares if solved else None

    def _add_cuts(self) -> bool:
        """Measure each group's distance at z, and make a key of each cut that was missing.

        Returns whether the cuts have changed.
        """
        rows, frame = self.rows, self.frame
        r, rounding = frame.residuals(self.z)[rows], frame.rounding(self.z)[rows]
        X, tube, lam = self.X[rows], self.tube[rows], np.zeros(len(rows))
        widened = tube + rounding
        for group in np.flatnonzero(self._sum_by_group(np.abs(r) > widened)):
            self.on_the_way()
            part = slice(self.ends[group], self.ends[group + 1])
            group_distance(X[part], r[part], widened[part], self.box, 0.0, lam[part])
        size = np.abs(lam)
        self._distances = np.maximum(self._sum_by_group(lam * r - size * tube), 0.0)
        doubt = self._sum_by_group(size * (rounding + 2.0**-42 * tube))

        known = self.normals @ self.z - self.offsets
        new = np.flatnonzero(self._distances > known[self._largest(known)] + doubt)
        normals = self._sum_by_group(lam[:, None] * frame.columns.T[rows])
        offsets = self._sum_by_group(lam * frame.y[rows] + size * tube)
        self.keys[new] = len(self.owner) + np.arange(len(new))
        self.owner = np.append(self.owner, new)
        self.normals = np.vstack([self.normals, normals[new]])
        self.offsets = np.append(self.offsets, offsets[new])
        self.nudges = np.append(self.nudges, doubt[new] * self._random.uniform(1, 32, len(new)))
        # A few cuts can send z very far out, and nudges that suited its rounding would hide a cut.
        self._blurs = np.append(self._blurs, np.full(len(new), blur := rounding.max(initial=0.0)))
        coarse = self._blurs > COARSER * blur
        self.nudges[coarse] *= blur / self._blurs[coarse]
        self._blurs[coarse] = blur
        return len(new) > 0 or bool(coarse.any())

    def _narrowest_tube(self, rows: Ints, r: Floats) -> float:
        self.on_the_way()
        Q, zeros = self.frame.columns.T[rows].copy(), np.zeros(len(rows))
        return group_distance(Q, r[rows], zeros, np.zeros((0, Q.shape[1])), 1.0, zeros.copy())

    def _largest(self, values: Floats) -> Ints:
        """For each group, the cut with the largest value."""
        return np.lexsort((values, self.owner))[np.cumsum(np.bincount(self.owner)) - 1]

    def _sum_by_group(self, values: Floats | Flags) -> Floats:
        return np.add.reduceat(values, self.ends[:-1], dtype=np.float64)


def read_groups(groups: Any, data: LinearData) -> list[Ints]:
    """The groups of two or more rows, numbered among the rows in use."""
    if groups is None:
        return []
    if not _is_collection(groups) or isinstance(groups, Mapping):
        raise ValueError(f"groups is a {type(groups).__name__}. {FORMS}")
    rows = len(data.all_y)
    if getattr(groups, "ndim", 1) == 2:
        groups = np.asanyarray(groups)
        groups = groups[:, 0] if groups.shape[1] == 1 else groups
    entries = groups.tolist() if hasattr(groups, "tolist") else list(groups)
    if all(map(_is_collection, entries)):
        owner = _from_lists(entries, rows)
    else:
        owner = _from_labels(entries, rows)
    owner = owner if data.kept is None else owner[data.kept]
    shared = np.flatnonzero(np.bincount(owner)[owner] > 1)
    shared = shared[np.argsort(owner[shared], kind="stable")]
    return np.split(shared, np.flatnonzero(np.diff(owner[shared])) + 1) if len(shared) else []


def _is_collection(value: Any) -> bool:
    is_text = isinstance(value, str | bytes)
    return isinstance(value, Iterable) and not is_text and getattr(value, "ndim", 1) > 0


def _from_labels(labels: list[Any], rows: int) -> Ints:
    """For each row, a number for its group. None, NaN and −1 are no label."""
    if len(labels) != rows:
        raise ValueError(f"groups has length {len(labels)} but y has length {rows}. {FORMS}")
    if lists := [row for row, label in enumerate(labels) if _is_collection(label)]:
        raise ValueError(f"groups[{lists[0]}] is a list, but other entries are labels. {FORMS}")
    codes, distinct = coded(labels)
    is_alone = np.array([label == -1 for label in distinct] + [True])[codes]
    return np.where(is_alone, len(distinct) + np.arange(rows), codes)


def _from_lists(lists: list[Any], rows: int) -> Ints:
    """For each row, a number for its group. Lists that share a row make one group."""
    from scipy.sparse import coo_array, csgraph  # slow to import, and most fits never need them

    members = [[_row_number(entry, k, rows) for entry in each] for k, each in enumerate(lists)]
    links = np.array([(each[0], row) for each in members for row in each], int).reshape(-1, 2)
    graph = coo_array((np.ones(len(links)), links.T), shape=(rows, rows))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1], np.int64)


def _row_number(entry: Any, group: int, rows: int) -> int:
    is_whole = hasattr(entry, "__index__") and not isinstance(entry, bool) and np.ndim(entry) == 0
    if not is_whole or not 0 <= entry < rows:
        raise ValueError(
            f"groups[{group}] holds {entry!r}, which is not a row number. Use whole numbers from 0 "
            f"to {rows - 1}, or give a label for each row."
        )
    return operator.index(entry)
