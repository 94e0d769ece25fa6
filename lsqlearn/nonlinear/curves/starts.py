"""Going downhill from each of a few starts, with no search, and keeping the best fit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np

from lsqlearn.core.errors import checked
from lsqlearn.core.fit import Fit
from lsqlearn.core.progress import Progress
from lsqlearn.core.record import Record
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import norm
from lsqlearn.nonlinear.curves.data_sets import JointModel
from lsqlearn.nonlinear.dispatch import Sparse
from lsqlearn.nonlinear.iteration import Status
from lsqlearn.nonlinear.minimise import ABOUT_AS_WELL, local_minimum
from lsqlearn.nonlinear.objective import Objective
from lsqlearn.nonlinear.options import Options
from lsqlearn.nonlinear.problem import Problem
from lsqlearn.nonlinear.user import UserFunction
from lsqlearn.nonlinear.verdict.explained import SIGNIFICANT
from lsqlearn.nonlinear.verdict.judge import Verdict

# The iterations that a first try is allowed.
BRIEF = 40
# Values of χ² this close are equal.
TIE = 1e-6
_CLEAR = Status.STATIONARY, Status.EXACT


class Start(Record):
    """A value for every parameter. ``note`` tells the reader of a fit where it came from.

    Its end gives way to a later one whose χ² is lower by the ``margin``, which for p0 is beyond
    doubt, as in `minimise`. One that ``is_brief`` is a first try, and is soon given up.
    """

    values: Floats
    note: str = ""
    margin: float = TIE
    is_brief: bool = False


@dataclass(eq=False)
class Descents(Problem):
    """A copy is solved from each ``start``, the likeliest first, until the best fit `is_final`.

    An end ``is_clear`` if the gradient has vanished and every parameter is determined.
    """

    start: Any = None
    is_clear: bool = False

    def starts(self) -> Iterator[Start]:
        raise NotImplementedError

    def is_final(self, fit: Any) -> bool:
        return fit.problem.is_clear

    def solve(self, strict: bool) -> Fit:
        """A start at which the model fails is passed over, unless it fails at them all."""
        best: Any = None
        failures = []
        for start in self.starts():
            try:
                fit = Problem.solve(self._from(start), False)
            except ValueError as error:
                failures.append(error)
                continue
            if start.is_brief and not fit.converged:
                continue
            if best is None or _is_better(fit, best, best.problem.start.margin):
                best = fit
            if best.converged and self.is_final(best):
                break
        if best is None:
            raise failures[0]
        best.problem.options = self.options
        best.reason = f"{best.reason} {best.problem.start.note}".strip()
        return checked(best, strict)

    def _from(self, start: Start) -> Self:
        descent = object.__new__(type(self))  # `copy` would be a thirtieth of a small fit
        descent.__dict__ = vars(self) | {"start": start}
        if start.values is not self.parameters.values:
            descent.parameters = self.parameters.starting_at(start.values)
        if start.is_brief and self.options.settings.max_iterations > BRIEF:
            descent.options = tuned(self.options, max_iterations=BRIEF)
        return descent

    def _on_a_tape(self, user: UserFunction, progress: Progress) -> Any:
        found, model = super()._on_a_tape(user, progress), self.model
        if not found and type(model) is JointModel and model.broadcasts is None:
            model.broadcasts, user.obstacle = False, ""
            return super()._on_a_tape(user, progress)
        return found

    def _prepared(self, objective: Objective, tolerance: float = 0.0) -> tuple[Objective, Options]:
        """The objective and its options, which are sparse if the model is."""
        options, function = self.options, objective.function
        if hasattr(getattr(function, "model", function), "sparse_jacobian"):
            n = len(self.parameters.start)
            objective, options = self.sparse().as_sparse(objective, options, n)
        if tolerance > options.settings.tolerance and "tolerance" not in options.given:
            options = tuned(options, tolerance=tolerance)
        return objective, options

    def _downhill(self, objective: Objective, options: Options, theta: Floats) -> Verdict:
        meant, bounds = self.parameters.start, self.parameters.bounds
        verdict = local_minimum(objective, options, theta, meant, bounds)
        if isinstance((run := verdict.run).R, Sparse) and type(self.model) is JointModel:
            # As in a dense fit, widths that have come out negative get the sign that was meant.
            names = self.model.places[0].searchsorted(np.arange(self.limits.shape[1]), "right")
            theta, opposed = run.theta, names[self.parameters.free] * (run.theta * meant < 0)
            for name in set(opposed[opposed > 0].tolist()):
                turned = np.clip(np.where(opposed == name, -theta, theta), *bounds)
                if norm(objective.residuals(turned)) <= run.size + run.noise:
                    verdict = local_minimum(objective, options, theta := turned, meant, bounds)
        self.is_clear = verdict.null is None and verdict.run.status in _CLEAR
        return verdict


@lru_cache(maxsize=8)
def tuned(options: Options, **settings: Any) -> Options:
    return options._replace(settings=options.settings._replace(**settings))


def is_determined(fit: Fit) -> bool:
    return fit.uncertainty is not None and fit.uncertainty.null is None


def _is_better(new: Fit, old: Fit, margin: float) -> bool:
    if new.scale is None or old.scale is None:
        size, old_size = new.cost, old.cost
    else:  # each robust cost has a scale of its own
        size, old_size = new.scale**2, old.scale**2
    # Counts have a noise of their own. Judged by what it leaves, an exact fit would beat any other.
    rows = max(len(new.residuals) - len(new.params), 1)
    unit = 0.5 if new.likelihood and new.likelihood.counts else size / rows
    fall = (old_size - size) / unit if unit else math.inf if old_size else 0.0
    if new.converged != old.converged:
        return fall > (-ABOUT_AS_WELL if new.converged else SIGNIFICANT)
    return fall > (margin if is_determined(old) else min(margin, TIE))
