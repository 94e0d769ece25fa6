"""One compiled run for each of many curves, as ``curve_fit_many`` and the bootstrap need."""

import math
from typing import NamedTuple

import numpy as np

from lsqlearn.autodiff.tape import Tape, tape_values
from lsqlearn.core.inputs.checks import floats
from lsqlearn.core.kernel import kernel
from lsqlearn.core.progress import Progress
from lsqlearn.core.threads import map_on_threads
from lsqlearn.core.types import Flags, Floats, Ints
from lsqlearn.core.vectors import copy_into, norm
from lsqlearn.nonlinear.iteration import COST, OFFSET, PARAMS, iterate
from lsqlearn.nonlinear.linearisation import new_work, reached
from lsqlearn.nonlinear.nearby import nearby_minima
from lsqlearn.nonlinear.objective import UNWEIGHTED, Traced, sizes_of
from lsqlearn.nonlinear.options import Options
from lsqlearn.nonlinear.parameters import Parameters
from lsqlearn.nonlinear.run import LONGEST_COMPILED_RUN, on_bound, seconds_per_iteration
from lsqlearn.nonlinear.steps.methods import NEWTON, Settings
from lsqlearn.nonlinear.symmetry import may_have_strayed, restore
from lsqlearn.nonlinear.user import UserFunction
from lsqlearn.nonlinear.verdict.explained import explains_the_data, row_orders
from lsqlearn.nonlinear.verdict.judge import is_clear_minimum

COMPILED_ITERATIONS = 200
# A job is cut into about this many blocks, so that the cores finish together.
BLOCKS, FEWEST_IN_A_BLOCK, MOST_IN_A_BLOCK = 8, 25, 250


class Block(NamedTuple):
    """Arrays with a row for each curve. ``params`` holds the starts, and the rest is filled.

    A curve's status stays 0 unless its end is beyond doubt.
    """

    Y: Floats
    root_weights: Floats
    params: Floats
    values: Floats
    roots: Floats
    sizes: Floats
    statuses: Ints


@kernel
def fit_block(
    code: tuple[Ints, Ints, Floats],
    settings: Settings,
    bounds: Floats,
    phases: Flags,
    orders: Ints,
    retry: bool,
    block: Block,
) -> None:
    n, m = bounds.shape[1], block.Y.shape[1]
    work, log = new_work(m, n), np.empty((2, PARAMS + 2 * n))
    R, r = reached(work, m, n)
    start = np.empty(n)
    for k in range(len(block.Y)):
        y, root_weights, theta = block.Y[k], block.root_weights[k], block.params[k]
        y_size, spread = sizes_of(y, root_weights)
        objective = Traced(*code, y, y_size, root_weights)
        copy_into(start, theta)
        for again in range(2):
            status, last, size, noise, error = iterate(
                objective, settings, theta, bounds, work, log
            )
            if not again:
                first_size = math.sqrt(2 * log[0, COST])
            strayed = retry and not again and may_have_strayed(theta, start, phases)
            if not (strayed and restore(objective, theta, start, phases, bounds, R, noise)):
                break

        tape_values(code[0], code[2], theta, block.values[k])
        dof = m - n
        for weight in root_weights:
            dof -= weight == 0.0
        facts = log[min(last, 1), OFFSET], size, error, y_size, m
        clear = is_clear_minimum(status, *facts, theta, R, block.roots[k]) and dof > 0
        sound = len(orders) == 0 or explains_the_data(r, first_size, spread, dof, orders)
        if clear and (sound or y_size == 0):
            block.statuses[k], block.sizes[k] = status, size


def new_block(Y: Floats, root_weights: Floats, starts: Floats) -> Block:
    count, n = starts.shape
    blanks = np.empty(Y.shape), np.zeros((count, n, n)), np.zeros(count)
    given = floats(Y, "Y"), floats(root_weights, "sigma"), starts.copy()
    return Block(*given, *blanks, np.zeros(count, np.int64))


def block_size(count: int) -> int:
    return min(max(-(-count // BLOCKS), FEWEST_IN_A_BLOCK), MOST_IN_A_BLOCK)


def run_block(
    block: Block,
    user: UserFunction,
    tape: Tape | None,
    bounds: Floats,
    options: Options,
    columns: Floats,
    progress: Progress,
) -> None:
    """Fit the curves on all cores, if the tape and the options allow. ``columns`` are x's."""
    plain = not (options.batch_size or options.learning_rate)
    if not (plain and options.settings.method != NEWTON and tape and user.fits(tape.shape)):
        return
    (count, m), roles = block.Y.shape, tape.program.roles
    settings, retry = options.settings, options.retry
    steps = min(settings.max_iterations, COMPILED_ITERATIONS)
    longest = COMPILED_ITERATIONS * seconds_per_iteration(tape, m, tape.n)
    curves = min(block_size(count), int(LONGEST_COMPILED_RUN / longest))
    orders = row_orders(columns)
    orders = orders if retry and not roles.linear.all() else orders[:0]
    shared = settings._replace(max_iterations=steps), bounds, roles.phases, orders, retry

    def work(first: int) -> None:
        part = Block._make(array[first : first + curves] for array in block)
        fit_block(tape.for_a_thread(), *shared, part)
        progress.update(first, "curves")

    if curves > 0:
        map_on_threads(work, range(0, count, curves))
        if roles.phases.any():
            block.statuses[(on_bound(block.params, bounds) & roles.phases).any(axis=1)] = 0
        if not _told_the_truth(tape, user, block):
            block.statuses[:] = 0


def refit_all(
    user: UserFunction,
    tape: Tape,
    Y: Floats,
    root_weights: Floats,
    parameters: Parameters,
    options: Options,
) -> Floats:
    """The free parameters for each row of Y, from an answer nearby. NaN where in any doubt."""
    start, bounds = parameters.start, parameters.bounds
    params = nearby_minima(tape, start, Y, root_weights, bounds)
    hard = np.isnan(params).any(axis=1)
    if not hard.all() and not _reproduces(tape, user, params[np.argmin(hard)]):
        return np.full(params.shape, np.nan)
    if hard.any():
        each = (int(hard.sum()), 1)
        block = new_block(Y[hard], np.tile(root_weights, each), np.tile(start, each))
        with Progress("refits", each[0]) as progress:
            run_block(block, user, tape, bounds, options, np.empty((0, Y.shape[1])), progress)
        params[hard] = np.where(block.statuses[:, None] > 0, block.params, np.nan)
    return params


def _told_the_truth(tape: Tape, user: UserFunction, block: Block) -> bool:
    """Whether the tape gave what the model itself gives, on the first and the last good curve."""
    (good,) = block.statuses.nonzero()
    return all(_reproduces(tape, user, block.params[k]) for k in {*good[:1], *good[-1:]})


def _reproduces(tape: Tape, user: UserFunction, theta: Floats) -> bool:
    direct = user(theta)
    known = np.isfinite(direct) & (True if user.used is None else user.used)
    emphasis = UNWEIGHTED if known.all() else known.astype(np.float64)
    return tape.reproduces(theta, direct, emphasis, 1e-9 * norm(direct[known]))
