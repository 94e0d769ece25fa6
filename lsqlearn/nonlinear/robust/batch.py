"""Many curves with a robust loss, through the kernels that `answer.py` gives one curve.

A curve that would leave that file's straight path keeps the status 0, and is then fitted alone.
"""

import numpy as np

from lsqlearn.autodiff.tape import Tape
from lsqlearn.core.losses import OWN
from lsqlearn.core.progress import Progress
from lsqlearn.core.sandwich import mend_all, psi_of
from lsqlearn.core.threads import map_on_threads
from lsqlearn.core.types import Flags, Floats, Ints
from lsqlearn.nonlinear.batch import Block, block_size, run_block
from lsqlearn.nonlinear.iteration import Status
from lsqlearn.nonlinear.options import Options
from lsqlearn.nonlinear.robust.descent import MANY_ROWS
from lsqlearn.nonlinear.robust.groups import look_for_groups, partitions_by
from lsqlearn.nonlinear.robust.spikes import drop_spikes
from lsqlearn.nonlinear.robust.starts import (
    IS_CLEAR,
    STEPS,
    curves_at_once,
    fit_curves,
    for_first_fit,
    new_ends,
    rule_for,
)
from lsqlearn.nonlinear.user import UserFunction
from lsqlearn.nonlinear.verdict.explained import row_orders


def run_robust_block(
    block: Block,
    user: UserFunction,
    tape: Tape | None,
    bounds: Floats,
    options: Options,
    columns: Floats,
    progress: Progress,
    absolute_sigma: bool,
) -> None:
    """As `run_block`. The ``roots`` are those of the covariances, and ``sizes`` are √(2·cost)."""
    loss, (count, m), n = options.loss, block.Y.shape, bounds.shape[1]
    if loss is None or loss.code == OWN or not tape or not (most := curves_at_once(tape, m)):
        return
    if m > MANY_ROWS and not loss.convex:  # one by one is quicker, for each then takes a sample
        return
    precision = block.root_weights if block.root_weights.size else np.ones((count, m))
    p0, kept, orders = block.params.copy(), precision.copy(), row_orders(columns)
    parts = [slice(first, first + 10 * most) for first in range(0, count, 10 * most)]
    map_on_threads(lambda part: drop_spikes(block.Y[part], orders, n, kept[part]), parts)
    despiked = block._replace(root_weights=kept)
    run_block(despiked, user, tape, bounds, for_first_fit(options), columns, progress)

    rule, floor = rule_for(loss, options), np.zeros(m)
    has_groups = not loss.convex and options.scale is None and len(columns) > 0
    partitions = partitions_by(columns) if has_groups else None
    starts = np.stack([block.params, p0][: 1 if loss.convex else 2], axis=1)

    def work(which: Ints) -> None:
        Y, weights, ends = block.Y[which], precision[which], new_ends(len(which), m, n, rule)
        code = tape.for_a_thread()
        fit_curves(code, rule, bounds, floor, Y, weights, starts[which], not loss.convex, ends)
        last = ends.paths[np.arange(len(which)), ends.facts[:, STEPS].astype(int)]
        (values, r, w), cost, scale = ends.rows, last[:, n], last[:, n + 1 :]
        is_done = (ends.facts[:, IS_CLEAR] == 1) & (np.count_nonzero(w, axis=1) > n)
        is_done &= ~_may_have_ties(Y, weights, scale[:, 0])
        if partitions is not None:
            is_done &= ~look_for_groups(values, r / scale, weights, partitions)[1]
        if not absolute_sigma:
            mend_all(ends.bases, r / scale, w, psi_of(loss), 0.0, ends.roots, floor[:0])
        block.params[which], block.values[which] = last[:, :n], values
        block.roots[which] = ends.roots if absolute_sigma else ends.roots * scale[:, None]
        block.sizes[which], block.statuses[which] = np.sqrt(2 * cost), is_done * Status.STATIONARY
        progress.update(int(which[0]), "curves")

    sound, size = np.flatnonzero(block.statuses), min(max(block_size(count), 100), most)
    quietly = np.errstate(all="ignore")(work)  # each thread has its own state
    map_on_threads(quietly, [sound[first : first + size] for first in range(0, len(sound), size)])


def _may_have_ties(Y: Floats, weights: Floats, scales: Floats) -> Flags:
    """Whether over a third of y is one value, or the scale is within the rounding of float32."""
    third = max(int(np.count_nonzero(weights, axis=1).min()) // 3, 1)
    ordered = np.sort(np.where(weights > 0, Y, np.nan), axis=1)
    single = np.finfo(np.float32).eps * np.abs(Y).max(axis=1) * weights.max(axis=1)
    return (ordered[:, third:] == ordered[:, :-third]).any(axis=1) | (scales <= single)
