"""Dense or sparse? The choice goes by size and fill, and each comes with defaults of its own."""

from typing import Any

import numpy as np
from psutil import virtual_memory
from scipy.sparse import issparse

from lsqlearn.autodiff.sparse_tape import SparseTape, TooDense
from lsqlearn.autodiff.tracer import Tracer
from lsqlearn.core.types import Floats
from lsqlearn.linalg.sparse_rows import Rows
from lsqlearn.nonlinear.minimise import minimise
from lsqlearn.nonlinear.objective import Objective
from lsqlearn.nonlinear.options import Options
from lsqlearn.nonlinear.parameters import Parameters
from lsqlearn.nonlinear.results import Answer, least_squares_answer
from lsqlearn.nonlinear.sparse.jacobians import (
    ColouredDifferences,
    FoundDifferences,
    OnNumbers,
    UserSparseJacobian,
    as_rows,
    pattern_near,
)
from lsqlearn.nonlinear.sparse.linearisation import SparseFunction
from lsqlearn.nonlinear.sparse.ordering import short_rows
from lsqlearn.nonlinear.sparse.robust import sparse_robust_answer
from lsqlearn.nonlinear.steps.methods import DOGLEG, LM
from lsqlearn.nonlinear.user import UserFunction

# J is sparse if JᵀJ takes no more than the first share of the products that a dense one would, or
# the second from so many parameters.
FEW_PRODUCTS, MOST_PRODUCTS, MANY = 0.05, 0.2, 100
BYTES_A_STEP = 40
NUDGE = 1e-6
# A long chain bends so easily that any usual damping would stop it. So the first step is undamped.
FIRST_CONTROLS = {LM: 1e-30, DOGLEG: 1e30}
# Each further digit costs a factorisation. This leaves a thousandth of a standard error, or less.
LARGE, LARGE_TOLERANCE, DIFFERENCES_TOLERANCE, TOLERANCE = 1000, 1e-6, 1e-7, 1e-9


def sparse_tape(result: Tracer, n: int, options: Options) -> SparseTape | None:
    """None if the Jacobian is better held dense.

    A dense tape goes through whole arrays once for each parameter. So if there are many, and they
    come as one array, the sparse tape is quicker even for a Jacobian with no zeros.
    """
    m, is_long_array = result.size, result.graph.nodes[0][3] >= MANY
    most = virtual_memory().available / BYTES_A_STEP if m * n > 1e6 else np.inf
    try:
        worth = np.inf if options.sparse else 2e5 + m * n * (10 if is_long_array else 1)
        tape = SparseTape(result, n, min(most, worth))
    except TooDense:
        return None
    if not (is_long_array or _is_worth_it(tape.pattern, n, options)):
        return None
    result.graph.constants.clear()  # the tape has its own copy, and they are large
    return tape


def sparse_numbers(
    user: UserFunction, jac: Any, m: int, parameters: Parameters, options: Options
) -> OnNumbers | None:
    """The user's own sparse Jacobian, or differences on a pattern that is given or found."""
    if jac is not None:
        is_sparse = options.sparse or issparse(user.jacobian_by(jac, parameters, parameters.start))
        return UserSparseJacobian(user, jac, m, parameters) if is_sparse else None
    n, kind = len(user.names), ColouredDifferences
    if options.jac_sparsity is not None:
        pattern: Any = Rows.of(as_rows(options.jac_sparsity, "jac_sparsity", m, parameters) != 0)
    else:
        pattern = pattern_near(user, parameters.start, parameters.bounds, bool(options.sparse))
        kind = FoundDifferences
    is_sparse = pattern and _is_worth_it(pattern, n, options)
    return kind(user, pattern, parameters) if is_sparse else None


def as_sparse(objective: Objective, options: Options, n: int) -> tuple[Objective, Options]:
    """The objective's function has a ``sparse_jacobian``. There is no search for another start."""
    function: Any = SparseFunction(objective.function)
    settings = options.settings
    if not options.given & {"mu", "delta"}:
        settings = settings._replace(control=FIRST_CONTROLS.get(settings.method, settings.control))
    if "tolerance" not in options.given:
        is_rough = function.derivatives == ColouredDifferences.derivatives
        least = LARGE_TOLERANCE if n >= LARGE else DIFFERENCES_TOLERANCE if is_rough else TOLERANCE
        settings = settings._replace(tolerance=max(least, settings.tolerance))
    return objective._replace(function=function), options._replace(settings=settings, retry=False)


def sparse_answer(
    objective: Objective, options: Options, start: Floats, bounds: Floats, absolute_sigma: bool
) -> Answer:
    """A parameter may have no slope just because it began at zero, as a rotation vector does."""
    objective, options = as_sparse(objective, options, len(start))

    def descend(theta: Floats) -> Answer:
        if options.loss is not None:
            return sparse_robust_answer(objective, options, theta, bounds, absolute_sigma)
        verdict = minimise(objective, options, theta, bounds)
        return least_squares_answer(objective, options, verdict, absolute_sigma)

    answer = descend(start)
    level = answer.verdict.run.is_level
    if level.any() and (stuck := level & (answer.verdict.run.theta == 0) & (start == 0)).any():
        nudges = stuck * np.random.default_rng(0).uniform(NUDGE / 2, NUDGE, len(start))
        again = descend(np.clip(start + np.where(bounds[1] > 0, nudges, -nudges), *bounds))
        if again.verdict.converged and again.verdict.run.is_level.sum() < level.sum():
            return again
    return answer


def _is_worth_it(pattern: Rows, n: int, options: Options) -> bool:
    m, share = len(pattern.starts) - 1, FEW_PRODUCTS if n < MANY else MOST_PRODUCTS
    return bool(options.sparse) or short_rows(pattern, n)[1] <= share * m * n * n / 2
