"""Regression by robust PCA: clean the whole table [X y] first, and fit afterwards.

Rows on a plane make a table of low rank. Principal component pursuit (Candès, Li, Ma and Wright)
splits a table M into such a part and a sparse part that holds the gross errors:

    minimise ‖L‖* + λ‖S‖₁  subject to  L + S = M,

where the nuclear norm ‖L‖* is the sum of L's singular values. The errors that it expects are
single entries, in a table whose rank is far below its width. A row that is wrong throughout, in a
table that is one short of full rank, is a hard case for it.

rr.py builds on the same split, and on the helpers here.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lsqlearn.core.fit import Fit
from lsqlearn.core.history import History
from lsqlearn.core.inputs.checks import count, number
from lsqlearn.core.linear_data import LinearData, linear_data
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import Floats
from lsqlearn.linalg.scaling import refuse_overflow
from lsqlearn.robust.chance import beyond_chance, checked_against_chance
from lsqlearn.robust.medians import median_design

# The cleaned inputs are collinear by design. This ridge keeps θ out of their faintest directions.
RIDGE = 1e-3
# Singular values below this share of the largest count as zero. Their squares are rounding error.
NEGLIGIBLE = 1e-6
# The tolerance and most iterations of a cleaning that only serves to judge a fit.
ROUGH_CLEANING = 1e-3, 40
# Entries are cut off at this many spreads, so that they can be squared.
MOST_SPREADS = 1e100


class Table(NamedTuple):
    """[X y] with each column centred and scaled, since both norms add up entries of all columns."""

    values: Floats
    centre: Floats
    spread: Floats
    intercept: bool

    def to_user(self, slopes: Floats, level: float) -> Floats:
        with np.errstate(all="ignore"):
            slopes = slopes * self.spread[-1] / self.spread[:-1]
            level = level * self.spread[-1] + self.centre[-1] - self.centre[:-1] @ slopes
        refuse_overflow(np.array(level))
        return np.append(slopes, level) if self.intercept else slopes

    def agrees(self, data: LinearData, fit: Fit, epsilon: float, lam: float) -> bool:
        """Whether the fit has a consensus on X as given or, since X may have errors, as cleaned.

        This cleaning does not see y. One that did could bend X to suit any fit.
        """
        if beyond_chance(data.model.apply(data.X, fit.params) - data.y, data.y, epsilon, data.n):
            return True
        splits = pursue(self.values[:, :-1], lam, self.intercept)
        cleaned = last_split(splits, fit.method, *ROUGH_CLEANING)[0]
        r = data.model.apply(cleaned * self.spread[:-1] + self.centre[:-1], fit.params) - data.y
        return beyond_chance(r, data.y, epsilon, data.n)


def standard_table(data: LinearData) -> Table:
    data.require_rows()
    design = median_design(np.column_stack([data.X, data.y]), data.intercept)
    with np.errstate(over="ignore"):
        values = np.clip((design.X - design.centre) / design.spread, -MOST_SPREADS, MOST_SPREADS)
    return Table(values, design.centre, design.spread, data.intercept)


class Split(NamedTuple):
    """An iterate. ``gap`` has no units, and falls to zero as the iteration settles."""

    low_rank: Floats
    cost: float
    gap: float


def last_split(
    splits: Iterator[Split], task: str, tolerance: float, max_iterations: int
) -> tuple[Floats, dict[str, Any]]:
    """Iterate until the gap closes. Returns the low-rank part, and the fields of a ``Fit``."""
    tolerance = number(tolerance, "tolerance", above=0)
    max_iterations = count(max_iterations, "max_iterations")
    costs, gaps = [], []
    with Progress(task) as progress:
        for split in splits:
            costs.append(split.cost)
            gaps.append(split.gap)
            progress.update(len(costs))
            if split.gap <= tolerance or len(costs) == max_iterations:
                break
    converged = split.gap <= tolerance
    reason = (
        f"The split into low-rank and sparse parts settled in {len(costs)} iterations."
        if converged
        else f"The split had not settled after {len(costs)} iterations. Raise max_iterations."
    )
    fields = {"method": task, "cost": split.cost, "converged": converged, "reason": reason}
    return split.low_rank, fields | {"history": History(cost=costs, gap=gaps)}


def shrink_singular_values(A: Floats, amount: float, offset: bool) -> tuple[Floats, float]:
    """The L that minimises amount·‖L‖* + ½‖L − A‖², and its nuclear norm ‖L‖*.

    With ``offset``, the means of L's columns are free: they are left out of the norm.
    """
    means = _means(A, offset)
    centred = A - means
    # A is tall, so its right singular vectors come far more cheaply from AᵀA than from an SVD.
    squares, V = np.linalg.eigh(centred.T @ centred)
    values = np.sqrt(np.maximum(squares, amount**2))
    L = centred @ (V * (1 - amount / values) @ V.T)
    L += means
    return L, float(np.sum(values - amount))


def regress(D: Floats, y: Floats, offset: bool, ridge: float = 0.0) -> tuple[Floats, float]:
    """The slopes of least norm, and the intercept, that fit y from a D which may have low rank."""
    means, level = _means(D, offset), y.mean() if offset else 0.0
    centred = D - means
    gram = centred.T @ centred + ridge * np.eye(len(means))
    slopes = np.linalg.pinv(gram, NEGLIGIBLE**2, hermitian=True) @ (centred.T @ (y - level))
    return slopes, float(level - means @ slopes)


def rms(A: Floats) -> float:
    return float(np.linalg.norm(A) / np.sqrt(A.size))


def _means(A: Floats, offset: bool) -> Floats:
    return np.ones(len(A)) @ A / len(A) if offset else np.zeros(A.shape[1])


def pursue(M: Floats, lam: float, offset: bool) -> Iterator[Split]:
    """Alternating directions: the best S, the best L, then the multiplier μU of L + S = M."""
    L, U, mu = np.zeros_like(M), np.zeros_like(M), 3 * lam
    for iteration in itertools.count(1):
        # The best S is the part of M − L + U beyond ±λ/μ, so this is M − S + U.
        target = L + np.clip(M - L + U, -lam / mu, lam / mu)
        new_L, nuclear_norm = shrink_singular_values(target, 1 / mu, offset)
        new_U = target - new_L
        infeasible, moving = rms(new_U - U), rms(new_L - L) * mu / lam
        L, U = new_L, new_U
        yield Split(L, nuclear_norm + lam * float(np.abs(M - L).sum()), max(infeasible, moving))

        if iteration % 5 == 0 and iteration <= 500:  # μ is best where the two fall together
            factor = 2.0 if infeasible > 3 * moving else 0.5 if moving > 3 * infeasible else 1.0
            mu, U = mu * factor, U / factor


def robust_pca(
    X: Any,
    y: ArrayLike,
    epsilon: float,
    *,
    lam: float | None = None,
    intercept: bool = True,
    tolerance: float = 1e-4,
    max_iterations: int = 5000,
    strict: bool | None = None,
) -> Fit:
    """Fit the cleaned y from the cleaned X. ``epsilon`` only decides which rows are inliers.

    ``lam`` is by default 1.5/√m. The usual 1/√m is meant for tables of very low rank, and on
    others it moves so much into S that even clean data give a wrong plane.
    """
    data = linear_data(X, y, None, intercept)
    epsilon = number(epsilon, "epsilon", above=0, unit=data.y_unit)
    lam = 1.5 / data.m**0.5 if lam is None else number(lam, "lam", above=0)
    table = standard_table(data)
    splits = pursue(table.values, lam, data.intercept)
    L, fields = last_split(splits, "robust PCA", tolerance, max_iterations)

    params = table.to_user(*regress(L[:, :-1], L[:, -1], data.intercept, RIDGE * data.m))
    r = data.model.apply(data.X, params) - data.y
    settings = {"epsilon": epsilon, "lam": lam}
    fit = data.fit(params, r, inliers=np.abs(r) <= epsilon, settings=settings, **fields)
    return checked_against_chance(fit, table.agrees(data, fit, epsilon, lam), strict)
