"""Going downhill from a start with no search, and the best of the fits that a few lead to."""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, Self

from lsqlearn.core.fit import Fit
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import Floats
from lsqlearn.nonlinear.curves.data_sets import JointModel
from lsqlearn.nonlinear.iteration import Status
from lsqlearn.nonlinear.minimise import ABOUT_AS_WELL, local_minimum
from lsqlearn.nonlinear.objective import Objective, roles_in
from lsqlearn.nonlinear.options import Options
from lsqlearn.nonlinear.problem import Problem
from lsqlearn.nonlinear.results import Answer, least_squares_answer
from lsqlearn.nonlinear.user import UserFunction
from lsqlearn.nonlinear.verdict.explained import SIGNIFICANT
from lsqlearn.nonlinear.verdict.judge import Verdict

# The iterations that a first try is allowed.
BRIEF = 40
# Values of χ² this close are equal.
TIE = 1e-6
_CLEAR = Status.STATIONARY, Status.EXACT


class Descent(Problem):
    """A problem from one ``start``, a value for every parameter. Only gaps in that are searched.

    ``note`` tells the reader of a fit where the start came from. Its end gives way to a later one
    whose χ² is lower by the ``margin``, which for p0 is beyond doubt, as in `minimise`. The end
    ``is_clear`` if the gradient has vanished and every parameter is determined.
    """

    def __init__(
        self, problem: Problem, start: Floats, note: str = "", margin: float = TIE
    ) -> None:
        parameters = problem.parameters
        parameters = parameters if start is parameters.values else parameters.starting_at(start)
        rest = problem.data, problem.model, problem.options, problem.absolute_sigma
        super().__init__(problem.function, None, parameters, *rest)
        self.note, self.margin, self.is_clear, self.is_brief = note, margin, False, False

    def briefly(self) -> Self:
        """As a first try, which is soon given up."""
        most = min(self.options.settings.max_iterations, BRIEF)
        self.options, self.is_brief = tuned(self.options, max_iterations=most), True
        return self

    def _on_a_tape(self, user: UserFunction, progress: Progress) -> Any:
        found, model = super()._on_a_tape(user, progress), self.model
        if not found and type(model) is JointModel and model.stops_broadcasting(self.parameters):
            user.obstacle = ""
            return super()._on_a_tape(user, progress)
        return found

    def _answer(self, objective: Objective, user: UserFunction) -> Answer:
        if self.options.loss is not None or not self.has_start:
            return super()._answer(objective, user)
        start, (objective, options) = self.parameters.start, self._prepared(objective)
        verdict = self._downhill(objective, options, start)
        if True in (phases := roles_in(objective, len(start)).phases).tolist():
            # A sign that several waves share can only be put right for each wave alone.
            self.is_clear &= not (verdict.run.theta * start < 0)[~phases].any()
        return least_squares_answer(objective, options, verdict, self.absolute_sigma)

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
        parameters = self.parameters
        verdict = local_minimum(objective, options, theta, parameters.start, parameters.bounds)
        self.is_clear = verdict.null is None and verdict.run.status in _CLEAR
        return verdict


@lru_cache(maxsize=8)
def tuned(options: Options, **settings: Any) -> Options:
    return options._replace(settings=options.settings._replace(**settings))


def best_fit(descents: Iterable[Descent], is_final: Callable[[Fit], bool]) -> Fit:
    """Make each descent in turn, until the best fit so far ``is_final``.

    A start at which the model fails is passed over, unless it fails at them all. A fit's
    ``problem`` is its descent.
    """
    best: Any = None
    failures = []
    for descent in descents:
        try:
            fit = descent.solve(strict=False)
        except ValueError as error:
            failures.append(error)
            continue
        if descent.is_brief and not fit.converged:
            continue
        if best is None or _is_better(fit, best, best.problem.margin):
            best = fit
        if best.converged and (descent.is_clear or not descent.is_brief) and is_final(best):
            break
    if best is None:
        raise failures[0]
    best.reason = f"{best.reason} {best.problem.note}".strip()
    return best


def is_determined(fit: Fit) -> bool:
    return fit.uncertainty is not None and fit.uncertainty.null is None


def _is_better(new: Fit, old: Fit, margin: float) -> bool:
    if new.scale is None or old.scale is None:
        size, old_size = new.cost, old.cost
    else:  # each robust cost has a scale of its own
        size, old_size = new.scale**2, old.scale**2
    rows = len(new.residuals) - len(new.params)
    # Counts have a noise of their own. Judged by what it leaves, an exact fit would beat any other.
    unit = 0.5 if new.likelihood and new.likelihood.counts else size / max(rows, 1)
    fall = (old_size - size) / unit if unit else math.inf if old_size else 0.0
    if new.converged != old.converged:
        return fall > (-ABOUT_AS_WELL if new.converged else SIGNIFICANT)
    return fall > (margin if is_determined(old) else min(margin, TIE))
