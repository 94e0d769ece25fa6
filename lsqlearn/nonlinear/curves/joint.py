"""One fit of many data sets. It is a plain problem, but for where it starts.

Unless p0 leads straight to a sound end, each set is fitted alone, since a search is far surer of a
few parameters than of many. The shared ones are then held at a value that the sets suggest, while
each set adjusts its own.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from lsqlearn.core.fit import Fit
from lsqlearn.core.kernel import kernel
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import Floats, Ints
from lsqlearn.nonlinear.curve_data import CurveData
from lsqlearn.nonlinear.curves.data_sets import JointModel
from lsqlearn.nonlinear.curves.starts import TIE, Descents, Start, is_determined
from lsqlearn.nonlinear.objective import Objective, Target, roles_in
from lsqlearn.nonlinear.parameters import Parameters
from lsqlearn.nonlinear.problem import Problem
from lsqlearn.nonlinear.results import Answer, least_squares_answer
from lsqlearn.nonlinear.user import UserFunction
from lsqlearn.nonlinear.verdict.explained import (
    SIGNIFICANT,
    WELL_EXPLAINED,
    explains_the_data,
    row_orders,
)

# So many sets are searched. The others start at what is usual, and are searched if that fails.
MOST_SEARCHED = 8
# So many sets' own values of the shared parameters are tried, after the median.
MOST_SUGGESTIONS = 4
# As a last resort, a problem of up to this many parameters is searched as a whole.
MOST_SEARCHED_TOGETHER = 16


@dataclass(eq=False)
class JointProblem(Descents):
    """``apart`` are the fits of each set alone, once they have been made."""

    model: JointModel
    apart: list[Fit | None] | None = None

    def starts(self) -> Iterator[Start]:
        given, options, self.apart = self.parameters.values, self.options, None
        if self.has_start and not options.retry:
            yield Start(given)
            return
        if self.has_start and not (options.loss or self.data.target.whiten):
            yield Start(given, margin=-TIE, is_brief=True)
        self.apart = apart = self._each_alone(given, self.limits)
        fits, shared = sorted(filter(None, apart), key=_doubts), self.model.shared
        if fits:
            usual = np.median([fit.params for fit in fits if _doubts(fit) == _doubts(fits[0])], 0)
            own = np.array([fit.params if fit and fit.converged else usual for fit in apart])
            yield self._joined(own, usual)
        if self.has_start:
            yield Start(given, margin=SIGNIFICANT)
        if fits and shared.any():
            yield self._joined(own, usual, searching=True)
            if not np.isnan(meant := given[self.model.places[0]])[shared].all():
                yield self._joined(own, np.where(np.isnan(meant), usual, meant))
            yield from (self._joined(own, fit.params) for fit in fits[:MOST_SUGGESTIONS])
        is_small = len(self.parameters.start) <= MOST_SEARCHED_TOGETHER
        if not self.has_start and (is_small or not fits):
            yield Start(given)

    def is_final(self, fit: Any) -> bool:
        fit.problem.apart = None  # a fit need not keep them
        if self.apart is not None:
            return not fit.problem.start.is_brief and _rivals(fit, self.apart)
        is_many = len(self.model.places) > MOST_SEARCHED
        is_clear = fit.problem.is_clear or (is_many and is_determined(fit))
        return not self.options.retry or (is_clear and not self._has_lost_a_set(fit))

    def _answer(self, objective: Objective, user: UserFunction) -> Answer:
        if self.options.loss is not None or not self.has_start:
            self.options = self.options._replace(retry=self.options.retry and not self.has_start)
            return super()._answer(objective, user)
        start, (objective, options) = self.parameters.start, self._prepared(objective)
        verdict = self._downhill(objective, options, start)
        if True in (phases := roles_in(objective, len(start)).phases).tolist():
            # A sign that several waves share can only be put right for each wave alone.
            self.is_clear &= not (verdict.run.theta * start < 0)[~phases].any()
        return least_squares_answer(objective, options, verdict, self.absolute_sigma)

    def _has_lost_a_set(self, fit: Fit) -> bool:
        """Only those in doubt are fitted alone: the poorly explained, and the unusually noisy."""
        (y, root_weights, _), model = self.data.target, self.model
        sets = sums_by_set(model, y, fit.residuals, root_weights)
        noise = sorted([left / (rows or 1) for left, _, rows in sets])[(len(sets) - 1) // 2]
        # What the luckiest set may gain from having the shared parameters to itself, in χ².
        chance = 6 + 2 * math.log(len(sets)) + 2 * sum(model.shared.tolist())
        for k, (left, spread, rows) in enumerate(sets):
            usual = noise * (rows + (2 * rows * chance) ** 0.5) + 1e-18 * spread
            is_poor = left > WELL_EXPLAINED**2 * spread and not self._leaves_noise(k, fit, spread)
            if (left > usual or is_poor) and self._gain_alone(k, left, noise) > chance:
                return True
        return False

    def _leaves_noise(self, k: int, fit: Fit, spread: float) -> bool:
        rows, root_weights = self.model.rows[k], self.data.target.root_weights
        r = fit.residuals[rows] * (root_weights[rows] if len(root_weights) else 1.0)
        orders, dof = row_orders(self.model.alone(k).columns()), len(r) - self.model.places.shape[1]
        return explains_the_data(np.where(r == r, r, 0.0), np.inf, spread**0.5, dof, orders)

    def _gain_alone(self, k: int, left: float, noise: float) -> float:
        """The fall in set k's χ². Few rows say little of their noise, so the usual is added."""
        if (alone := self._alone(k, self.parameters.values, self.limits)) is None:
            return 0.0
        least, dof = 2 * alone.cost, len(alone.residuals) - len(alone.params)
        return (left - least) * (dof + 10) / (least + 10 * noise + 1e-300)

    def _joined(self, own: Floats, suggested: Floats, searching: bool = False) -> Start:
        """Each set adjusts its ``own`` (sets, n) to the ``suggested`` values of the shared."""
        places, limits, shared = self.model.places, self.limits.copy(), self.model.shared
        (start := np.empty(limits.shape[1]))[places] = np.where(shared, suggested, own)
        start, held = np.clip(start, *limits), places[0, shared]
        if len(held):
            limits[:, held] = start[held]
            tried = np.full(len(start), np.nan) if searching else start
            for k, fit in enumerate(self._each_alone(tried, limits)):
                start[places[k]] = fit.params if fit and fit.converged else start[places[k]]
        return Start(start, "It began at fits of each data set alone.")

    def _each_alone(self, start: Floats, limits: Floats) -> list[Fit | None]:
        fits, places = list[Fit | None](), self.model.places
        with Progress("fitting each data set", len(places)) as progress:
            for k in range(len(places)):
                if k == MOST_SEARCHED and (sound := [f.params for f in fits if f and f.converged]):
                    (usual := np.empty(len(start)))[places] = np.median(sound, axis=0)
                    start = np.where(np.isnan(start), np.clip(usual, *limits), start)
                fits.append(self._alone(k, start, limits))
                progress.update(k + 1, "sets")
        return fits

    def _alone(self, k: int, start: Floats, limits: Floats) -> Fit | None:
        """None for a set that is too small to be fitted alone, or on which the model fails."""
        data, model, rows = self.data, self.model.alone(k), self.model.rows[k]
        (y, root_weights, whiten), places = data.target, self.model.places[k]
        root_weights = root_weights[rows] if len(root_weights) else np.ones(len(rows))
        if whiten is not None and data.weights is not None:
            root_weights = root_weights * np.sqrt(data.weights[rows])
        data = CurveData(
            model.inputs.x, data.y[rows], model.shape, root_weights > 0, None,
            Target(y[rows], root_weights), model.inputs, model.function, data.y_unit,
        )  # fmt: skip
        names = tuple(self.parameters.names[j] for j in places)
        own = Parameters(names, start[places], limits.take(places, 1)).fixing(None)
        with suppress(ValueError):
            return Problem(model.call, None, own, data, model, self.options, False).solve(False)
        return None


def sums_by_set(model: JointModel, y: Floats, r: Floats, root_weights: Floats) -> list[list[float]]:
    """For each set: χ² about the fit and about the mean, and its rows."""
    _add_up(model.labels.codes, y, r, root_weights, sums := np.zeros((len(model.places), 5)))
    return sums[:, :3].tolist()


@kernel(allocates=False)
def _add_up(codes: Ints, y: Floats, r: Floats, root_weights: Floats, sums: Floats) -> None:
    """The last two sums are of the weights, and of the weighted y."""
    for is_centred in range(2):
        for i in range(len(y)):
            k, weight = codes[i], root_weights[i] ** 2 if len(root_weights) else 1.0
            if weight > 0 and is_centred:
                sums[k, 0] += weight * r[i] ** 2
                sums[k, 1] += weight * (y[i] - sums[k, 4] / sums[k, 3]) ** 2
            elif weight > 0:
                sums[k, 2] += 1
                sums[k, 3] += weight
                sums[k, 4] += weight * y[i]


def _doubts(fit: Fit) -> int:
    return (not fit.converged) + (not is_determined(fit))


def _rivals(fit: Fit, apart: list[Fit | None]) -> bool:
    """Whether a joint fit is as good as the separate ones, but for what sharing costs by chance."""
    if not (is_determined(fit) and all(apart)):
        return False
    separate = list(filter(None, apart))
    if fit.scale is not None:
        return fit.scale <= 2 * max(each.scale or 0.0 for each in separate)
    fitted = sum(len(each.params) for each in separate)
    least, spare = sum(each.cost for each in separate), len(fit.residuals) - fitted
    allowed = SIGNIFICANT + 2 * (fitted - len(fit.params))
    return spare > 0 and spare * (fit.cost - least) <= allowed * least
