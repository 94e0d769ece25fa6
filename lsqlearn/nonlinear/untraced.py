"""Fitting a function that cannot be traced, and can only be called.

`Calls` checks the function and chooses its derivatives. `Untraced` gives it the form that the
compiled loops take. `run_untraced` tries cheap Jacobians, and then careful ones if in doubt.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np

from lsqlearn.autodiff.callback import Callback, Fill
from lsqlearn.autodiff.differences import Differences
from lsqlearn.autodiff.ensemble import Ensemble
from lsqlearn.autodiff.forward import Forward
from lsqlearn.autodiff.secants import Secants
from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import EPS, Floats
from lsqlearn.core.vectors import all_finite, norm
from lsqlearn.nonlinear.covariance import independence
from lsqlearn.nonlinear.iteration import Status
from lsqlearn.nonlinear.linearisation import fill_lengths
from lsqlearn.nonlinear.objective import UNWEIGHTED, Objective, Traced, fill_jacobian
from lsqlearn.nonlinear.options import Options
from lsqlearn.nonlinear.parameters import Parameters
from lsqlearn.nonlinear.steps.methods import LM, Settings, has_trust_region
from lsqlearn.nonlinear.user import UserFunction, UserJacobian

# With so many parameters, or with a solver inside, a fit by differences ends at this offset.
FEWEST_DEAR, ENOUGH = 20, 1e-5
# Cheap Jacobians are asked for no smaller offset. They are believed if they missed a step by less
# than the second share, and if their columns are at least so independent.
FINEST_OFFSET, SMOOTH, LEAST_INDEPENDENCE = 1e-9, 1e-2, 1e-4
# An answer that magnifies their errors by more than this is finished with finer ones. So is one
# whose columns are less independent than the second figure.
SENSITIVE, DEPENDENT = 10.0, 1e-6
# Past this many steps, they may be what is holding the fit up.
MOST_CHEAP_STEPS = 200


class Calls(Differences):
    """The user's function from p0 to the end of one fit, with its finite differences."""

    def __init__(self, user: UserFunction, parameters: Parameters, options: Options) -> None:
        super().__init__(user.__call__, parameters.bounds[0], parameters.bounds[1])
        self._user, self._parameters, self._options = user, parameters, options
        self._start = start = parameters.some_values[parameters.free]
        self._is_given, self._is_usable = parameters.has_start, False
        if self._is_given:
            self.latest = start.tobytes(), user.at_start(start, options.retry)
            self._is_usable = all_finite(self.latest[1])

    def as_sparse(self, sparse: Any, jac: Any, m: int) -> Any:
        """The function with a sparse Jacobian, or None if it has none."""
        if self._is_usable:
            self._user.require_repeatable(self._start, self.latest[1])
        function = sparse.sparse_numbers(self._user, jac, m, self._parameters, self._options)
        return function and self._verified(function)

    def as_dense(self, jac: Any, as_vector: bool) -> Any:
        user, n = self._user, len(self._start)
        if jac:
            return self._verified(UserJacobian(user, jac, self._parameters, self))
        if user.solver.startswith(("scipy.integrate._ode", "scipy.integrate._ivp")):
            with suppress(Exception):  # as in tracing, any exception means that it cannot be done
                self.ensemble = Ensemble(user.call, n, as_vector, math.prod(user.shape or ()))
        # Where a Jacobian is dear, take none for digits that lie far below the standard errors.
        if (user.solver or n >= FEWEST_DEAR) and "tolerance" not in self._options.given:
            self.enough = ENOUGH if self.ensemble is None else ENOUGH / 10
        return self

    def final_values(self, function: Any, theta: Floats, status: Status) -> Floats:
        """Those where the fit ended, once the function has passed its last tests."""
        user = self._user
        if status == Status.NOT_FINITE:
            user.at_start(self._start, is_given=self._is_given)
            raise ValueError(
                f"At p0 ({user.spell(self._start)}), the weighted residuals or their derivatives "
                "overflow. Choose a p0 nearer to the data."
            )
        values = self.at(theta)
        if self.turning is None and function.derivatives != "user":  # else its steps were foreseen
            user.require_repeatable(theta, values)
        if function is not self:  # a start of ones and zeros hides a missing factor
            function.verify(theta, "the end of the fit")
        return values

    def jacobian(self, theta: Floats, out: Floats) -> tuple[float, float]:
        """A random function fails the test of cheap Jacobians, and is refused before these."""
        if not any(self.probes):
            self._user.require_repeatable(theta, self.at(theta))
        return super().jacobian(theta, out)

    def _verified(self, function: Any) -> Any:
        if self._is_usable:
            function.verify(self._start, "p0")
        return function


class Untraced(Callback):
    """Kernels are given ``traced``. The weights are applied on this side of the call.

    With a ``goal``, the Jacobians are `Secants` that can bring a fit to that offset. The function
    may give another number of ``columns`` than it has parameters.
    """

    def __init__(self, objective: Objective, n: int, goal: float = 0.0, columns: int = -1) -> None:
        function: Any = objective.function
        is_weighted = objective.whiten is not None or len(objective.root_weights) > 0
        progress, iterations = objective.progress, count()

        def weighted(values: Callable[[Floats], Floats]) -> Callable[[Floats], Floats]:
            def call(theta: Floats) -> Floats:
                rows = values(theta).copy()
                objective.weigh(rows.reshape(-1, len(objective.y)))
                return rows

            return call if is_weighted else values

        def weighted_values(theta: Floats, out: Floats) -> None:
            function.values(theta, out)
            objective.weigh(out[None])

        def careful(theta: Floats, out: Floats) -> tuple[float, float]:
            return fill_jacobian(objective, theta, out)

        def reported(theta: Floats, out: Floats) -> Any:
            if progress is not None:
                progress.update(next(iterations))
            return jacobian(theta, out)

        y = weighted(lambda y: y)(objective.y)
        values: Fill = weighted_values if is_weighted else function.values
        jacobian: Fill = careful
        if goal:
            ensemble = function.ensemble and weighted(function.ensemble)
            limits = function.lower, function.upper
            forward = Forward(weighted(function.function), len(y), *limits, ensemble)
            self.secants = Secants(weighted(function.at), forward, careful, y, goal)
            values, jacobian = self.secants.values, self.secants.jacobian
        super().__init__(n, y, values)
        code = self.value_code, self.jacobian_code(reported, n if columns < 0 else columns)
        self.traced = Traced(*code, self.memory, y, objective.y_size, UNWEIGHTED)


def run_untraced(objective: Objective, settings: Settings, start: Floats, loop: Any) -> Any:
    """The `Run` from a start, where ``loop(traced, settings, start)`` is the compiled iteration."""

    def run_on(untraced: Untraced, settings: Settings, start: Floats) -> Any:
        run = loop(untraced.traced, settings, start)
        untraced.raise_any_failure()
        return run

    function, n = objective.function, len(start)
    if not isinstance(function, Differences):
        return run_on(Untraced(objective, n), settings, start)
    if function.enough > settings.tolerance:
        settings = settings._replace(tolerance=function.enough)
    if not (function.may_be_smooth and has_trust_region(settings)):
        return run_on(Untraced(objective, n), settings, start)

    cheap = Untraced(objective, n, max(settings.tolerance, FINEST_OFFSET))
    brief = settings._replace(max_iterations=MOST_CHEAP_STEPS)
    run = run_on(cheap, brief if settings.max_iterations > MOST_CHEAP_STEPS else settings, start)
    error = cheap.secants.error
    independent, looseness = _conditioning(run.R, run.theta, run.size, objective.rows)
    is_smooth = run.status <= Status.EXACT and error < SMOOTH
    wants_digits = is_smooth and settings.tolerance < FINEST_OFFSET
    is_sensitive = wants_digits and looseness > SENSITIVE * independent
    if is_smooth and independent > max(30 * error, LEAST_INDEPENDENCE) and not is_sensitive:
        function.turning = cheap.secants.forward.turning
        return run._replace(jacobian_error=error)

    function.may_be_smooth, function.turning = False, None
    function.is_fine = wants_digits or independent < DEPENDENT
    is_over = cheap.secants.is_careful and run.status != Status.LIMIT
    if run.iterations == MOST_CHEAP_STEPS < settings.max_iterations and not function.is_fine:
        # The Jacobians were not to blame, so the way is long. From halfway, the run would lose the
        # scaling that it has learnt, and may then crawl.
        run = run_on(Untraced(objective, n), settings, start)
    elif not is_over and run.status != Status.NOT_FINITE:
        settings = settings._replace(max_iterations=settings.max_iterations - run.iterations)
        if is_smooth and settings.method is LM:  # so near the end, damping would only waste steps
            settings = settings._replace(control=EPS)
        run = run.then(run_on(Untraced(objective, n), settings, run.theta))
    function.is_fine = False
    return run


@kernel
def _conditioning(R: Floats, theta: Floats, size: float, m: int) -> tuple[float, float]:
    """The `independence` of J's columns, and the largest relative standard error, up to 1."""
    lengths, root, largest = np.empty(len(R)), np.empty((len(R), len(R))), 0.0
    fill_lengths(R, lengths)
    independent = independence(R, lengths, root)
    for j in range(len(R)):
        largest = max(largest, norm(root[j]) * size / m**0.5 / abs(theta[j]))
    return independent, min(largest, 1.0)
