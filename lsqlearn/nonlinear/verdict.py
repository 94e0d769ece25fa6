"""The verdict: is the point where a run ended an answer?

The iteration says only why it stopped. Every fit, by whatever route and after whatever repair,
comes here last. Most are at a clear minimum, which takes one small kernel to see. For the rest,
nothing is inferred from the Jacobian that can be tested on the function itself.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from lsqlearn.autodiff.structure import Roles
from lsqlearn.core.kernel import kernel
from lsqlearn.core.record import Record
from lsqlearn.core.types import EPS, Flags, Floats, Ints
from lsqlearn.core.vectors import norm
from lsqlearn.nonlinear.covariance import covariance_root, following, independence
from lsqlearn.nonlinear.dispatch import Sparse
from lsqlearn.nonlinear.edges import Profile
from lsqlearn.nonlinear.iteration import FREE_RANK, NEGLIGIBLE_OFFSET, OFFSET, PARAMS, Status
from lsqlearn.nonlinear.linearisation import fill_lengths, rank_tolerance, rounding
from lsqlearn.nonlinear.objective import Objective
from lsqlearn.nonlinear.options import CONTROLS
from lsqlearn.nonlinear.run import Run, on_bound, run_from
from lsqlearn.nonlinear.search.black_box import guarded
from lsqlearn.nonlinear.steps.methods import LM, Settings, has_trust_region

# Residuals this much smaller than the data are too small for their rounding to matter.
NEGLIGIBLE_RESIDUAL = 1e-9
# A fit whose residuals are below this share of y's spread has explained 90% of the variance.
WELL_EXPLAINED = 0.1**0.5
# A fall in χ² that noise does not give, even to the best of many tries: five standard errors.
SIGNIFICANT = 25.0
# Autocorrelations within this many of their standard errors pass for those of noise.
WHITE = 3.5
# A parameter has run away if its standard error exceeds it, and it has grown by the first factor.
# If the model was always redundant, it may only have found its scale, so that takes the second.
GROWN, GROWN_BY_ANY_MEASURE = 1e3, 1e8
# It has also run away if its term is this many times the data, and others must cancel it.
CANCELLED = 300.0
# A Jacobian with more error than this cannot show that a parameter is undetermined.
CRUDE = 0.01
MOST_ROUNDS, STEPS_IN_A_ROUND, LONG_RUN, MOST_EDGES = 50, 100, 1000, 20
# Edges are looked for until so many suspects have proved none, or they come to this many rows.
EDGE_ROWS = 2_000_000
# Of a sparse problem's parameters, only so many of the steepest are moved alone.
MOST_PROBED = 20
_LAST_CONVERGED = Status.NEAR_ENOUGH  # looking a member up takes as long as a call


class Origin(NamedTuple):
    """The sizes that the parameters set out with, and the rank that J is known to reach."""

    magnitudes: Floats
    rank: int


class Verdict(Record):
    """A run with its final status, and what its standard errors need.

    ``root`` and ``null`` are those of `covariance_root`. ``edges`` has a column for each parameter
    that places a jump: how θ moves when that one moves by its standard error. ``note`` says how
    the start was come by, and ``rival`` is another θ that fits about as well.
    """

    run: Run
    root: Any
    null: Floats | None = None
    edges: Floats | None = None
    note: str = ""
    rival: Floats | None = None

    @property
    def converged(self) -> bool:
        return self.run.status <= _LAST_CONVERGED


@kernel
def is_clear_minimum(
    status: int,
    offset: float,
    size: float,
    jacobian_error: float,
    y_size: float,
    m: int,
    theta: Floats,
    R: Floats,
    root: Floats,
) -> bool:
    """Whether the gradient has vanished, and J has full rank. It fills ``root`` with R⁻¹."""
    lengths = np.empty(len(theta))
    fill_lengths(R, lengths)
    if not independence(R, lengths, root) > rank_tolerance(m, jacobian_error):
        return False
    if status == Status.EXACT.value:
        return is_exact(size, y_size, theta, lengths)
    small = offset <= NEGLIGIBLE_OFFSET or size <= NEGLIGIBLE_RESIDUAL * y_size
    return status == Status.STATIONARY.value and small


@kernel(allocates=False)
def is_exact(size: float, y_size: float, theta: Floats, lengths: Floats) -> bool:
    """Neither a noisy model nor terms that cancel may excuse a residual."""
    small = y_size == 0 or size <= NEGLIGIBLE_RESIDUAL * y_size
    return small and size <= 8 * rounding(y_size + size, theta, lengths)


@kernel(allocates=False)
def explains_the_data(r: Floats, first_size: float, spread: float, dof: int, orders: Ints) -> bool:
    """Whether a curve explains most of y, or leaves only noise and is no work of chance.

    It is none if it gains more than chance would, or if its start already beat a constant.
    """
    size = norm(r)
    if size <= WELL_EXPLAINED * spread:
        return True
    is_real = first_size < spread or dof * ((spread / size) ** 2 - 1) > SIGNIFICANT
    return is_real and is_white(r, orders)


@kernel(allocates=False)
def is_white(r: Floats, orders: Ints) -> bool:
    """Whether, in each order of the rows, a residual says nothing of the next or the one after."""
    size, white = norm(r), True
    for order in orders:
        for lag in (1, 2):
            correlation = 0.0
            for i in range(lag, len(order)):
                correlation += r[order[i]] / size * (r[order[i - lag]] / size)
            white &= abs(correlation) * math.sqrt(len(r)) <= WHITE
    return white


def row_orders(inputs: Floats) -> Ints:
    """The rows sorted by each input in turn, or as they come if there is none."""
    if len(inputs) == 0:
        return np.arange(inputs.shape[1])[None]
    return np.array([np.lexsort([*inputs, column]) for column in inputs])


def roles_in(objective: Objective, n: int) -> Roles:
    """What a tape shows. Of any other function, a parameter may be a phase or an edge."""
    if (program := getattr(objective.function, "program", None)) is not None:
        return program.roles
    roles, edges = _any_roles(n), getattr(objective.function, "edges", None)
    return roles if edges is None else roles._replace(edges=edges)


@lru_cache
def _any_roles(n: int) -> Roles:
    return Roles(np.zeros(n, bool), np.full(n, n <= MOST_EDGES), np.ones(n, bool))


def judge(
    objective: Objective,
    settings: Settings,
    run: Run,
    bounds: Floats,
    origin: Callable[[], Origin] | None = None,
) -> Verdict:
    n, m = len(run.theta), len(objective.y)
    root: Any = None
    if not isinstance(run.R, Sparse):
        root = np.empty((n, n))
        facts = run.log[-1, OFFSET], run.size, run.jacobian_error, objective.y_size, m
        if is_clear_minimum(int(run.status), *facts, run.theta, run.R, root):
            return Verdict(run, root)

    is_centred = False
    for _ in range(MOST_ROUNDS):
        run = _beyond_a_stall(objective, settings, run, bounds)
        if run.status > Status.NEAR_ENOUGH:
            return Verdict(run, root)
        tolerance = rank_tolerance(m, run.jacobian_error)
        root, null = covariance_root(run.R, tolerance, np.ones(n, bool))
        if null is not None and run.jacobian_error > CRUDE:
            return Verdict(run._replace(status=Status.ROUGH), root)
        places, errors, lower = _find_edges(objective, run, bounds, null, root.shape[1])
        moved = _to_a_lower_stair(objective, settings, run, places, lower, bounds)
        if moved is None and not is_centred and (np.abs(places - run.theta) > 0.01 * errors).any():
            moved, is_centred = (
                _carry_on(objective, settings, run, places, errors != 0, bounds),
                True,
            )
            moved = moved if moved.size <= run.size * (1 + 1e-10) + 8 * run.noise else None
        if moved is None:
            break
        run = moved
    else:
        return Verdict(run._replace(status=Status.ROUGH), root)

    edges = None
    if np.isnan(errors).any():
        return Verdict(run._replace(status=Status.ROUGH), root)
    if errors.any():
        root, null = covariance_root(run.R, tolerance, errors == 0)
        which = np.flatnonzero(errors)
        edges = following(run.R, root, which) * errors[which]
        if 1 < len(which) <= MOST_EDGES:
            together = Profile(objective, run, bounds, int(which[0])).jointly(errors)
            edges = edges @ (together[which] / errors[which, None])
    end = Verdict(run, root, null, edges)
    if not isinstance(run.R, Sparse):
        deviations = np.hypot.reduce(np.abs(root), 1, initial=0)
        return _last_tests(objective, end, bounds, deviations, origin() if origin else None)
    if null is None and run.status <= Status.EXACT:
        return end
    # Among so many parameters, some start next to zero by chance.
    early = np.abs(run.log[:2, PARAMS : PARAMS + n]).max(axis=0)
    sizes = np.maximum(early, early.mean())
    return _last_tests(objective, end, bounds, 1 / run.lengths, Origin(sizes, n))


def _last_tests(
    objective: Objective, end: Verdict, bounds: Floats, deviations: Floats, origin: Origin | None
) -> Verdict:
    """``deviations`` are the standard errors for a noise of 1."""
    run, rank = end.run, end.root.shape[1]
    if _has_run_away(objective, run, deviations, rank, end.null, origin):
        return end._replace(run=run._replace(status=Status.RUNAWAY))
    if end.null is not None and _is_on_a_plateau(objective, run, bounds, rank):
        return end._replace(run=run._replace(status=Status.PLATEAU))
    return end


def _beyond_a_stall(objective: Objective, settings: Settings, run: Run, bounds: Floats) -> Run:
    """Test a stop that the gradient does not explain, by moving each parameter alone.

    One that cannot go downhill has met a kink in the model, or the edge of where it is finite.
    Every joint step then fails, so it is held while the others go on.
    """
    is_long = (
        run.status == Status.LIMIT and has_trust_region(settings) and run.iterations >= LONG_RUN
    )
    if is_long and run.jacobian_error > 0 and _probe(objective, run, bounds)[1].any():
        # Finite differences round off a kink, so the run creeps along it and never stalls.
        settings = settings._replace(max_iterations=2 * run.iterations)
        run = run._replace(status=Status.STALLED)
    for _ in range(MOST_ROUNDS):
        if run.status == Status.EXACT:
            if is_exact(run.size, objective.y_size, run.theta, run.lengths):
                return run
        elif run.status != Status.STALLED and (
            run.status != Status.STATIONARY
            or run.offset <= max(NEGLIGIBLE_OFFSET, settings.tolerance)
        ):
            return run
        before, (lowest, blocked, at_wall) = run, _probe(objective, run, bounds)
        if blocked.any() or lowest is not run.theta or settings.method is not LM:
            run = _carry_on(objective, settings, run, lowest, blocked, bounds)
        petty = max(1e-8, min(run.jacobian_error**2, 0.05 / objective.rows))
        if run.size > before.size * (1 - petty) - 8 * run.noise:
            kind = Status.WALL if at_wall else Status.KINK if blocked.any() else Status.FLAT
            # A sparse problem's few probes cannot speak for all its parameters.
            untested = isinstance(run.R, Sparse) and run.offset**2 * objective.rows > 1
            is_rough = (untested and not at_wall) or _is_drowned(objective, run)
            return run._replace(status=Status.ROUGH if is_rough else kind)
        if run.status == Status.LIMIT and run.iterations < settings.max_iterations:
            run = run._replace(status=Status.STALLED)
    return run._replace(status=Status.LIMIT)


def _is_drowned(objective: Objective, run: Run) -> bool:
    """Whether noise or rounding may hide a descent of several standard errors, on a poor fit."""
    noisy = run.noise > max(1e-3 * run.size, CANCELLED * EPS * objective.y_size)
    poor = run.size > 0.01 * (objective.spread or run.first_size)
    unseen = run.log[-1, FREE_RANK] < len(run.theta)
    return noisy and poor and (unseen or run.offset**2 * objective.rows > 4)


def _probe(objective: Objective, run: Run, bounds: Floats) -> tuple[Floats, Flags, bool]:
    """The lowest point along any one axis, the parameters that are blocked, and if NaN did it."""
    lowest, least = run.theta, run.size * (1 - 1e-10) - 8 * run.noise
    objective = guarded(objective, run.theta)
    blocked, at_wall, enough = np.zeros(len(lowest), bool), False, least
    lengths, cosines, probed = run.lengths, run.cosines, np.arange(len(lowest))
    if isinstance(run.R, Sparse):
        probed = np.argsort(-np.abs(cosines) * ~on_bound(run.theta, bounds))[:MOST_PROBED]
    for j, length, cosine in zip(probed, lengths[probed], cosines[probed], strict=True):
        move = -cosine * (run.size / length)
        sizes: list[float] = []
        while abs(cosine * move) * length > 4 * (run.size - enough) and len(sizes) < 30:
            moved = run.theta.copy()
            moved[j] = np.clip(moved[j] + move, *bounds[:, j])
            if moved[j] == run.theta[j] or not np.isfinite(moved[j]):
                break
            sizes.append(norm(objective.residuals(moved)))
            if sizes[-1] < least:
                lowest, least = moved, sizes[-1]
            move /= 8
        blocked[j] = len(sizes) > 1 and not any(size < enough for size in sizes)
        # A parameter with no effect left is sent absurdly far by these moves, and may overflow.
        effective = length * abs(run.theta[j]) > 1e-6 * run.size
        at_wall |= bool(blocked[j] and effective and not sizes[-1] < math.inf)
    return lowest, blocked, at_wall


def _carry_on(
    objective: Objective, settings: Settings, run: Run, theta: Floats, held: Flags, bounds: Floats
) -> Run:
    """Continue from θ, first with some parameters held and then with all free.

    This is a test of the point and not of the method, so it is made by the surest one.
    """
    if settings.method is not LM:
        settings = settings._replace(method=LM, control=CONTROLS[LM][1], scaling=True)
    for limits in (np.where(held, theta, bounds), bounds):
        left = min(settings.max_iterations - run.iterations, STEPS_IN_A_ROUND)
        run = run.then(run_from(objective, settings._replace(max_iterations=left), theta, limits))
        theta = run.theta
    return run


def _find_edges(
    objective: Objective, run: Run, bounds: Floats, null: Floats | None, rank: int
) -> Floats:
    """Each parameter's `Edge`, as the columns of an array. What is no edge has an error of 0."""
    edges = np.array([run.theta, np.zeros(len(run.theta)), run.theta])
    if null is not None:
        suspects = null.any(axis=1) & roles_in(objective, len(run.theta)).edges
        if isinstance(run.R, Sparse) and suspects.sum() > 2 * (len(run.theta) - rank):
            suspects &= run.is_level  # the others move together, in a gauge
        most = max(MOST_EDGES, EDGE_ROWS // len(objective.y))
        for tried, j in enumerate(np.flatnonzero(suspects)[:most], 1):
            edges[:, j] = Profile(objective, run, bounds, j).edge() or edges[:, j]
            if tried - np.count_nonzero(edges[1]) == MOST_EDGES:
                break
    return edges


def _to_a_lower_stair(
    objective: Objective,
    settings: Settings,
    run: Run,
    places: Floats,
    lower: Floats,
    bounds: Floats,
) -> Run | None:
    """All the edges that seem to have one are moved at once, and failing that, each alone."""
    which = np.flatnonzero(lower != places)
    for some in [which] * (len(which) > 1) + list(which):
        held = np.isin(np.arange(len(places)), some)
        theta = np.clip(np.where(held, lower, run.theta), *bounds)
        moved = _carry_on(objective, settings, run, theta, held, bounds)
        if moved.size < run.size * (1 - 1e-10):
            return moved
    return None


def _has_run_away(
    objective: Objective,
    run: Run,
    deviations: Floats,
    rank: int,
    null: Floats | None,
    origin: Origin | None,
) -> bool:
    n = len(run.theta)
    if roles_in(objective, n).linear.all():
        return False
    if origin is None:
        path = np.abs(run.log[:, PARAMS : PARAMS + n])
        origin = Origin(path[(path > 0).argmax(axis=0), np.arange(n)], 0)
    noise = max(run.size, 1e-7 * objective.spread) / max(objective.rows - n, 1) ** 0.5
    dwarfed = noise * deviations > np.abs(run.theta)
    undetermined = np.zeros(n, bool) if null is None else null.any(axis=1)
    redundant = undetermined & (rank >= max(run.highest_rank, origin.rank))
    limits = np.where(redundant, GROWN_BY_ANY_MEASURE, GROWN) * origin.magnitudes
    # Cancellation itself stalls a run. With exact derivatives, little else does.
    stalled = run.status == Status.FLAT
    loose = dwarfed | undetermined | (stalled and run.jacobian_error == 0)
    terms = run.lengths * np.abs(run.theta) * ((loose | stalled) & ~redundant)
    cancelling = (terms > CANCELLED * (objective.y_size or math.inf)).sum() >= 2
    return bool(cancelling or (loose & (np.abs(run.theta) > limits)).any())


def _is_in_a_bowl(objective: Objective, run: Run, bounds: Floats) -> bool:
    """Whether the cost rises on every side of a point where J vanishes, as for r = θ² + 2."""
    reach = np.abs(run.theta - run.log[0, PARAMS : PARAMS + len(run.theta)]) / 10
    moves = np.diag(np.where(reach > 0, reach, np.maximum(np.abs(run.theta), 1.0) / 10))
    around = np.clip(run.theta + np.r_[moves, -moves], *bounds)
    return all(norm(objective.residuals(theta)) > run.size + 8 * run.noise for theta in around)


def _is_on_a_plateau(objective: Objective, run: Run, bounds: Floats, rank: int) -> bool:
    """Whether the parameters that have no effect have left the data unexplained."""
    if run.status == Status.EXACT or on_bound(run.theta, bounds).any():
        return False
    if rank == 0:
        return isinstance(run.R, Sparse) or not _is_in_a_bowl(objective, run, bounds)
    if objective.y_size == 0 or roles_in(objective, len(run.theta)).linear.all():
        return False
    if run.size < 0.99 * objective.spread:
        return False
    r, orders = objective.residuals(run.theta), row_orders(objective.inputs())
    return run.size > 1.01 * objective.spread or objective.rows < 20 or not is_white(r, orders)
