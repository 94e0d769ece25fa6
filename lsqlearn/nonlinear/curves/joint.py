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

from lsqlearn.core.errors import checked
from lsqlearn.core.fit import Fit
from lsqlearn.core.kernel import kernel
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import Floats, Ints
from lsqlearn.nonlinear.curve_data import CurveData
from lsqlearn.nonlinear.curves.data_sets import JointModel
from lsqlearn.nonlinear.curves.starts import TIE, Descent, best_fit, is_determined
from lsqlearn.nonlinear.objective import Target
from lsqlearn.nonlinear.parameters import Parameters
from lsqlearn.nonlinear.problem import Problem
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
FROM_THE_SETS = "It began at fits of each data set alone."


@dataclass(eq=False)
class JointProblem(Problem):
    model: JointModel

    def solve(self, strict: bool) -> Fit:
        self._require_rows_in_each_set()
        if self.has_start and not self.options.retry:
            fit = self._descent(self.parameters.values).solve(strict=False)
        elif (straight := self._straight_from_p0()) is not None:
            fit = straight
        else:
            with np.errstate(all="ignore"):
                apart = self._each_alone(self.parameters.values, self.limits)
                fit = best_fit(self._descents(apart), lambda fit: _rivals(fit, apart))
        self.found, fit.problem = fit.params.copy(), self
        return checked(fit, strict)

    @property
    def _is_shared(self) -> Any:
        """For each of the model's own parameters."""
        return self.model.places[0] == self.model.places[-1]

    def _descent(self, start: Floats, note: str = "", margin: float = TIE) -> Descent:
        descent = Descent(self, start, note, margin)
        if self.options.loss is not None and descent.has_start:
            descent.options = self.options._replace(retry=False)
        return descent

    def _straight_from_p0(self) -> Fit | None:
        """The end that p0 leads to, if it is sound. Only the sets in doubt are fitted alone."""
        options, (y, root_weights, whiten) = self.options, self.data.target
        if not self.has_start or options.loss or whiten:
            return None
        descent, sets = Descent(self, self.parameters.values).briefly(), len(self.model.places)
        try:
            fit = descent.solve(strict=False)
        except ValueError:
            return None
        if not (descent.is_clear or (sets > MOST_SEARCHED and is_determined(fit))):
            return None
        sums = np.zeros((sets, 5))
        _add_up(self.model.labels.codes, y, fit.residuals, root_weights, sums)
        each = sums.tolist()
        noise = sorted([left / (rows or 1) for left, _, rows, _, _ in each])[(sets - 1) // 2]
        # What the luckiest set may gain from having the shared parameters to itself, in χ².
        chance = 6 + 2 * math.log(sets) + 2 * np.count_nonzero(self._is_shared)
        for k, (left, spread, rows, _, _) in enumerate(each):
            # The sets share one level of noise, so one that is far above the median's may be lost.
            usual = noise * (rows + (2 * rows * chance) ** 0.5) + 1e-18 * spread
            is_poor = left > WELL_EXPLAINED**2 * spread and not self._leaves_noise(k, fit, spread)
            if (left > usual or is_poor) and self._gain_alone(k, left, noise) > chance:
                return None
        return fit

    def _leaves_noise(self, k: int, fit: Fit, spread: float) -> bool:
        rows, root_weights = self.model.rows[k], self.data.target.root_weights
        r = fit.residuals[rows] * (root_weights[rows] if len(root_weights) else 1.0)
        orders, dof = row_orders(self.model.alone(k).columns()), len(r) - self.model.places.shape[1]
        return explains_the_data(np.where(r == r, r, 0.0), np.inf, spread**0.5, dof, orders)

    def _gain_alone(self, k: int, left: float, noise: float) -> float:
        """The fall in set k's χ². Few rows say little of their noise, so the usual is added."""
        places = self.model.places[k]
        with suppress(ValueError):
            alone = self._alone(k, self.parameters.values[places], self.limits[:, places].copy())
            least, dof = 2 * alone.solve(strict=False).cost, len(self.model.rows[k]) - len(places)
            return (left - least) * (dof + 10) / (least + 10 * noise + 1e-300)
        return 0.0

    def _descents(self, apart: list[Fit | None]) -> Iterator[Descent]:
        given, shared = self.parameters.values, self._is_shared
        fits, suggestions = sorted(filter(None, apart), key=_doubts), []
        if fits:
            usual = np.median([fit.params for fit in fits if _doubts(fit) == _doubts(fits[0])], 0)
            own = np.array([fit.params if fit and fit.converged else usual for fit in apart])
            yield self._descent(self._joined(np.where(shared, usual, own)), FROM_THE_SETS)
            if not np.isnan(meant := given[self.model.places[0]])[shared].all():
                suggestions.append(np.where(np.isnan(meant), usual, meant))
            suggestions += [fit.params for fit in fits[:MOST_SUGGESTIONS] if shared.any()]
        if self.has_start:
            yield self._descent(given, margin=SIGNIFICANT)
        for suggestion in suggestions:
            yield self._descent(self._joined(np.where(shared, suggestion, own)), FROM_THE_SETS)
        is_small = len(self.parameters.start) <= MOST_SEARCHED_TOGETHER
        if not self.has_start and (is_small or not fits):
            yield self._descent(given)

    def _joined(self, own: Floats) -> Floats:
        """All the parameters, once each set has adjusted its ``own`` (sets, n) to the shared."""
        places, limits = self.model.places, self.limits.copy()
        start = np.empty(limits.shape[1])
        start[places] = own
        start, held = np.clip(start, *limits), places[0, self._is_shared]
        if len(held):
            limits[:, held] = start[held]
            for k, fit in enumerate(self._each_alone(start, limits)):
                start[places[k]] = fit.params if fit and fit.converged else start[places[k]]
        return start

    def _each_alone(self, start: Floats, limits: Floats) -> list[Fit | None]:
        """None for a set that is too small to be fitted alone, or on which the model fails."""
        fits: list[Fit | None] = []
        usual = None
        with Progress("fitting each data set", len(self.model.places)) as progress:
            for k, places in enumerate(self.model.places):
                own, bounds = start[places], limits[:, places].copy()
                if k == MOST_SEARCHED and (sound := [f.params for f in fits if f and f.converged]):
                    usual = np.median(sound, axis=0)
                if usual is not None:
                    own = np.where(np.isnan(own), np.clip(usual, *bounds), own)
                fits.append(None)
                with suppress(ValueError):
                    fits[k] = self._alone(k, own, bounds).solve(strict=False)
                progress.update(k + 1, "sets")
        return fits

    def _alone(self, k: int, start: Floats, limits: Floats) -> Problem:
        data, model, rows = self.data, self.model.alone(k), self.model.rows[k]
        y, root_weights, whiten = data.target
        root_weights = root_weights[rows] if len(root_weights) else np.ones(len(rows))
        if whiten is not None and data.weights is not None:
            root_weights = root_weights * np.sqrt(data.weights[rows])
        data = CurveData(
            model.inputs.x, data.y[rows], model.shape, root_weights > 0, None,
            Target(y[rows], root_weights), model.inputs, model.function, data.y_unit,
        )  # fmt: skip
        names = tuple(self.parameters.names[j] for j in self.model.places[k])
        parameters = Parameters(names, start, limits).fixing(None)
        return Problem(model.call, None, parameters, data, model, self.options, False)

    def _require_rows_in_each_set(self) -> None:
        model, used = self.model, self.data.used
        if used is None and min(map(len, model.rows)) >= model.places.shape[1]:
            return
        is_free = self.limits[0] != self.limits[1]
        needed = is_free[model.places[:, ~self._is_shared]].sum(axis=1)
        counted = model.labels.codes if used is None else model.labels.codes[used]
        rows = np.bincount(counted, minlength=len(needed))
        if (rows < needed).any():
            k = int(np.argmax(rows < needed))
            raise ValueError(
                f"Too few rows: data set {model.labels.levels[k]!r} has {rows[k]}, for "
                f"{needed[k]} parameters of its own. Share or fix more of them, or leave it out."
            )


@kernel(allocates=False)
def _add_up(codes: Ints, y: Floats, r: Floats, root_weights: Floats, sums: Floats) -> None:
    """For each set: χ² about the fit and about the mean, and its rows, weight and weighted sum."""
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
