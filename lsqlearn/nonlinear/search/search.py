"""The search for a start, in rounds of drawing, screening and polishing.

The first round draws every nonlinear parameter. Later rounds also keep the best so far and draw
one of its terms again, where its residuals are largest, which is how a second peak is found. The
budget is counted in work and not in time, so a search is repeatable.
"""

import warnings
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from lsqlearn.autodiff.tracer import ONLY_NEAR, Untraceable
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import Flags, Floats
from lsqlearn.nonlinear.objective import Objective, roles_in
from lsqlearn.nonlinear.search.separable import Ranking, Separable
from lsqlearn.nonlinear.verdict.explained import WELL_EXPLAINED, is_white, row_orders
from lsqlearn.nonlinear.verdict.runaways import Origin

# In a round, for each nonlinear parameter: the candidates drawn, and those given a few steps.
DRAWN, POLISHED = 150, 6
FEW_STEPS, MANY_STEPS = 8, 60
# It ends after so many rounds that find nothing lower: sooner if only noise is left to explain.
PATIENCE, PATIENCE_WITH_NOISE, MOST_ROUNDS = 6, 2, 24
# It ends at once if only noise is left, and so many of a round's candidates agree on the lowest.
AGREEMENT = 4
# While this share of the spread of y is left, far higher frequencies are tried.
BAFFLED = 0.6
# A finalist is within this much of the lowest χ².
IN_THE_RUNNING, MOST_FINALISTS = 30.0, 5
SEED = 0


class Search:
    def __init__(self, objective: Objective, start: Floats, bounds: Floats) -> None:
        if getattr(objective.function, "is_local", False):
            raise Untraceable(ONLY_NEAR)
        self._rng, self._start = np.random.default_rng(SEED), start
        with warnings.catch_warnings(action="ignore"):
            self._problem = Separable(objective, start, bounds, self._rng)
        self.linear: Flags = self._problem.linear
        self.twin = self._problem.twin
        self._roles = roles_in(objective, len(start))
        self._breadth = min(max((~self.linear).sum(), 1), 8)
        self._agreeing, self._depth = 0, 0.25

    def run(self, guided: bool) -> tuple[list[Floats], Callable[[], Origin]]:
        """The best distinct starts. If ``guided``, they keep the values that p0 gives."""
        problem, held = self._problem, np.where(guided & ~self.linear, self._start, np.nan)
        if guided := not np.isnan(held).all():
            problem.bounds = np.where(np.isnan(held), problem.bounds, held)
            self._depth = 1.0  # the feature that p0 points to may be a lesser one
        with (
            Progress("searching for a start") as progress,
            warnings.catch_warnings(action="ignore"),
        ):
            count = problem.affordable(2 * DRAWN * self._breadth)
            groups = [problem.draw(np.tile(held, (count, 1)))]
            groups += [] if np.isnan(self._start).any() else [self._around_the_start()]
            found, idle = self._round(groups), 0
            origin = cache(partial(self._origin, groups[0], found))
            for number in range(1, MOST_ROUNDS):
                if found.sizes[0] < np.inf:
                    problem.unexplained = -problem.objective.residuals(found.thetas[0])
                problem.is_baffled = found.sizes[0] > BAFFLED * problem.objective.spread
                if self.linear.all() or problem.spent > 1 or idle >= self._patience(found):
                    break
                progress.update(number, "rounds")
                new = self._round(self._variations(found.thetas[0], held))
                gain = new.sizes[0] < found.sizes[0] * (1 - 1e-4) - problem.rounding
                found, idle = found.merged(new), 0 if gain else idle + 1
            return self._finalists(found, guided), origin

    def _round(self, groups: list[Floats]) -> Ranking:
        """Screen each group, give its most promising a few steps, and finish the best of those."""
        problem, chosen = self._problem, []
        wanted = problem.affordable(POLISHED * (2 + self._breadth), FEW_STEPS)
        for thetas in groups:
            thetas[:], sizes, _ = problem.polish(thetas, 0)
            # The very lowest are often all in one basin, so some are taken from further down.
            share = max(wanted * len(thetas) // sum(map(len, groups)), 2)
            last = max((sizes < np.inf).sum() - 1, 0)
            ranks = np.arange(share) + self._depth * last * np.linspace(0, 1, share) ** 3
            chosen.append(thetas[np.unique(ranks.astype(int).clip(max=last))])
        ranking = problem.polish(np.vstack(chosen), FEW_STEPS)
        # Of those with one cost, the plainest goes on, and the least plain as it may be an alias.
        changes = np.diff(ranking.levels) > 0
        self._agreeing = int((ranking.levels == 0).sum())
        distinct = ranking.thetas[np.r_[True, changes] | np.r_[changes, True]]
        return problem.polish(distinct[: max(int(wanted * self._depth), 2)], MANY_STEPS)

    def _variations(self, best: Floats, held: Floats) -> list[Floats]:
        """Groups of candidates: new ones, and the best so far with some parameters drawn again."""
        problem, open_ = self._problem, np.isnan(held) & ~self.linear
        count = problem.affordable(DRAWN * self._breadth)
        terms = [term & open_ for term in problem.terms(best)]
        terms = [term for term in terms if 0 < term.sum() < open_.sum()]
        patterns = [held, *(np.where(term, np.nan, best) for term in terms)]
        groups = [np.tile(pattern, (count // len(patterns) + 1, 1)) for pattern in patterns]
        some = (self._rng.random((count // 2 + 1, len(best))) < 0.4) & open_
        if open_.sum() > 1 and some.any():
            groups.append(np.where(some[some.any(axis=1)], np.nan, best))
        groups = [problem.draw(thetas) for thetas in groups]
        if (edges := self._roles.edges & ~self.linear).any():
            # An edge has no slope to follow, so it is moved a little way at random.
            shape = groups[0].shape
            shares = 10 ** self._rng.uniform(-4, 0, shape) * self._rng.choice([-1, 1], shape)
            shares *= edges & (self._rng.random(shape) < 1.5 / edges.sum())
            groups.append(np.clip(best + shares * (groups[0] - best), *problem.bounds))
        return groups

    def _around_the_start(self) -> Floats:
        """p0 may be right but for its amplitudes, a sign, or two terms that begin equal."""
        shape = self._problem.affordable(DRAWN), len(self._start)
        factors = 10 ** (self._rng.normal(size=shape) * np.linspace(0, 1, shape[0])[:, None])
        factors[1:] *= self._rng.choice([1, 1, 1, 1, -1], shape)[1:]
        start = np.where(self._start == 0, np.nan, self._start)
        return self._problem.draw(np.clip(start * factors, *self._problem.bounds))

    def _patience(self, found: Ranking) -> int:
        problem = self._problem
        hopeful = problem.rounding < found.sizes[0] < np.inf and not is_white(
            problem.unexplained, row_orders(problem.objective.inputs())
        )
        well = found.sizes[0] <= WELL_EXPLAINED * problem.objective.spread
        if well and not hopeful and self._agreeing >= AGREEMENT:
            return 0
        return (PATIENCE if hopeful else PATIENCE_WITH_NOISE) * (1 if problem.tape else 2)

    def _origin(self, screened: Floats, found: Ranking) -> Origin:
        """What is usual for this model, from the better half of the first candidates."""
        better = screened[: len(screened) // 2 + 1]
        samples = [*better[:: len(better) // 4 + 1], found.thetas[0]]
        magnitudes = np.quantile(np.abs(np.nan_to_num(better)), 0.75, axis=0)
        return Origin(magnitudes, max(map(self._problem.rank_at, samples)))

    def _finalists(self, found: Ranking, guided: bool) -> list[Floats]:
        """Those that may yet be lowest, each once, whatever its signs and its terms' order."""
        problem, finalists = self._problem, []
        seen: list[Floats] = []
        dof = max(problem.objective.rows - len(self._start), 1)
        close = found.sizes <= found.sizes[0] * (1 + IN_THE_RUNNING / dof) ** 0.5 + problem.rounding
        most = MOST_FINALISTS
        if guided and found.sizes[0] > WELL_EXPLAINED * problem.objective.spread:
            close, most = np.diff(found.levels, prepend=-1) > 0, 3 * MOST_FINALISTS
        telling = ~self.linear & ~(self._roles.phases & (problem.tape is not None))
        for theta, size, _ in zip(*found.at(close), strict=True):
            mark = np.sort(np.abs(theta[telling]))
            if len(seen) < most and not any(np.allclose(mark, m, 1e-3, 0) for m in seen):
                seen.append(mark)
                finalists.append(problem.plainest(theta, size, self._start))
        return finalists
