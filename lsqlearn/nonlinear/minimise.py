"""From a start to a verdict: go downhill, and search for another start if that ends badly."""

from collections.abc import Callable

import numpy as np

from lsqlearn.autodiff.machine import FLOOR
from lsqlearn.autodiff.structure import WAVES
from lsqlearn.autodiff.tape import Tape
from lsqlearn.core.types import Flags, Floats
from lsqlearn.core.vectors import all_finite
from lsqlearn.nonlinear.iteration import Status
from lsqlearn.nonlinear.objective import Objective, roles_in
from lsqlearn.nonlinear.options import Options
from lsqlearn.nonlinear.run import run_from
from lsqlearn.nonlinear.search.black_box import guarded
from lsqlearn.nonlinear.search.search import Search
from lsqlearn.nonlinear.soundness import ABOUT_AS_WELL, Feature, doubt_about, excess, is_better
from lsqlearn.nonlinear.steps.descent import descend_in_batches
from lsqlearn.nonlinear.symmetry import may_have_strayed, restore
from lsqlearn.nonlinear.verdict.explained import WELL_EXPLAINED
from lsqlearn.nonlinear.verdict.judge import Verdict, judge
from lsqlearn.nonlinear.verdict.runaways import Origin

# Minima are distinct if a parameter differs by so many of its standard errors.
DISTINCT = 4.0
# Values of χ² that differ by less than this are those of one and the same curve.
SAME = 1e-3
POSITIVE = 1e-300


def minimise(objective: Objective, options: Options, start: Floats, bounds: Floats) -> Verdict:
    """``start`` is NaN for each parameter that was given none."""
    if not (is_given := all_finite(start)) and roles_in(objective, len(start)).linear.all():
        # There is only one minimum, so any start will do.
        start, is_given = np.where(np.isnan(start), np.clip(0.0, *bounds), start), True
    if is_given:
        first = local_minimum(objective, options, start, start, bounds)
        if first.run.status == Status.NOT_FINITE:
            return first
    else:
        first = _best_found(objective, options, start, bounds, guided=True)
        first = first._replace(note="The start was found by a search.")
        if np.isnan(start).all():
            return first
    if not options.retry or not (doubt := doubt_about(objective, first, start, bounds)):
        return first

    found = _best_found(objective, options, start, bounds, guided=False)
    if not is_better(objective, found, first, start, bounds):
        return first if first.converged else first._replace(note="A search found no better start.")
    return found._replace(note=f"From p0, {doubt}, so a search found another start.")


def local_minimum(
    objective: Objective,
    options: Options,
    start: Floats,
    meant: Floats,
    bounds: Floats,
    origin: Callable[[], Origin] | None = None,
) -> Verdict:
    """Run the iteration, choose among symmetric answers the one like ``meant``, and judge it."""
    settings = options.settings
    if options.batch_size or options.learning_rate:
        run = descend_in_batches(objective, options, start, bounds)
    else:
        run = run_from(objective, settings, start, bounds)

    phases = turned = roles_in(objective, len(start)).phases
    if (turning := getattr(objective.function, "turning", None)) is not None:
        turned = phases & (turning * np.abs(run.theta - meant) > 2)  # radians, were it a phase
    if (options.retry or origin) and may_have_strayed(run.theta, meant, turned):
        theta, traced = run.theta.copy(), objective.traced()
        turn_back = restore if traced else restore.py_func  # type: ignore[attr-defined]
        if turn_back(
            traced or guarded(objective, theta), theta, meant, phases, bounds, run.R, run.noise
        ):
            left = max(settings.max_iterations - run.iterations, 0)
            run = run.then(
                run_from(objective, settings._replace(max_iterations=left), theta, bounds)
            )
    return judge(objective, settings, run, bounds, origin)


def _best_found(
    objective: Objective, options: Options, start: Floats, bounds: Floats, guided: bool
) -> Verdict:
    """Go downhill from each of the search's finalists, and choose the plainest of the lowest."""
    search = Search(objective, start, bounds)
    finalists, origin = search.run(guided)
    meant = np.where(np.isnan(start), POSITIVE, start)
    ends = [local_minimum(objective, options, theta, meant, bounds, origin) for theta in finalists]
    lowest = min(ends, key=lambda end: np.nan_to_num(end.run.size, nan=np.inf))
    given = ~np.isnan(start) & ~search.linear
    if guided and given.any() and lowest.run.size > WELL_EXPLAINED * objective.spread:
        # The data hold more than the model does, so the lowest need not be the feature meant.
        features = [(e, Feature(objective, e, start, bounds)) for e in ends if e.converged]
        ranks = [
            (max(f.travel()[given].max(), 1.0), e.run.size, k)
            for k, (e, f) in enumerate(features)
            if f.stands_alone()
        ]
        if ranks:
            return features[min(ranks)[2]][0]
    near = [e for e in ends if e.converged and excess(objective, e, lowest) < ABOUT_AS_WELL]
    if not near:
        return lowest
    best = _plainest(objective, near, search.linear, bounds)
    return best if best.rival is not None else best._replace(rival=search.twin(best.run.theta))


def _plainest(objective: Objective, near: list[Verdict], linear: Flags, bounds: Floats) -> Verdict:
    """Choose among minima that fit about as well, and name a rival.

    An end's rounding error measures how plain it is: it grows with frequencies, with phases, and
    with terms that cancel.
    """
    lowest, tape = min(near, key=lambda end: end.run.size), objective.function
    equals = [end for end in near if excess(objective, end, lowest) < SAME]
    best = min(equals, key=lambda end: (end.null is not None, end.run.noise))
    if type(tape) is Tape and any(node[0] in (*WAVES, FLOOR) for node in tape.nodes):
        slower = [end for end in near if end.null is None and end.run.noise < 0.8 * best.run.noise]
        best = min(slower, key=lambda end: end.run.noise, default=best)
    # Evenly spaced rows always allow exact aliases. They are news only if bounds reach out to them.
    asked = np.isfinite(bounds[1, ~linear]).any()
    others = [end for end in near if asked or abs(excess(objective, end, best)) > SAME]
    rivals = [end for end in others if _is_distinct(objective, end, best, linear)]
    if not rivals:
        return best
    return best._replace(rival=min(rivals, key=lambda end: end.run.noise).run.theta)


def _is_distinct(objective: Objective, one: Verdict, best: Verdict, linear: Flags) -> bool:
    """Whether two minima differ by more than their errors, and not just in signs and labels."""
    if best.null is not None or one.null is not None:
        return False
    a, b = one.run.theta, best.run.theta
    noise = best.run.size / max(objective.rows - len(a), 1) ** 0.5
    spread = noise * best.root if best.edges is None else np.c_[noise * best.root, best.edges]
    reach = DISTINCT * np.hypot.reduce(np.abs(spread), axis=1) + 1e-6 * np.abs(b)
    telling = ~linear
    if abs(excess(objective, one, best)) < SAME and objective.traced():
        telling &= ~roles_in(objective, len(a)).phases
    gaps = np.abs(np.abs(a[telling, None]) - np.abs(b[telling]))
    return bool((gaps > reach[telling]).all(axis=0).any())
