"""Among answers that give the same curve, choosing the one that was meant.

A width that enters as its square fits equally well with either sign, and a phase after any number
of turns. A long step may land on any of them. A change is taken for such a symmetry only if the
Jacobian says that it should move the residuals far, and they do not move.
"""

import math
from typing import Any

import numpy as np

from lsqlearn.core.kernel import compilable, kernel
from lsqlearn.core.types import Flags, Floats
from lsqlearn.core.vectors import add_multiple, copy_into, norm
from lsqlearn.nonlinear.linearisation import FAR_ABOVE_ROUNDING, fill_lengths
from lsqlearn.nonlinear.objective import fill_residuals

TURNS = (2 * math.pi, 360.0, 1.0)
MOST_SIGNS = 8


@kernel
def restore(
    objective: Any,
    theta: Floats,
    meant: Floats,
    phases: Flags,
    bounds: Floats,
    R: Floats,
    noise: float,
) -> bool:
    """Give θ the signs of ``meant``, and bring its phases within half a turn. True if it moved.

    Signs are turned alone, in pairs as in a/w · exp(−x²/w²), and together with half a turn or a
    reflection of a phase, as in a · sin(ωt + φ).
    """
    n, changed = len(theta), False
    r, lengths, other = np.empty(len(objective.y)), np.empty(n), np.empty(n)
    fill_residuals(objective, theta, r)
    fill_lengths(R, lengths)
    known = objective, r, lengths, bounds, noise

    turns, opposed = np.full(n, 0.0), False
    for j in range(n):
        opposed |= _opposed(theta[j], meant[j])
    for k in range(n):
        for turn in TURNS:
            # A radian of phase changes a wave by its own size, which is no more than the data's.
            possible = objective.y_size == 0 or lengths[k] * turn < 25 * objective.y_size
            needed = opposed or abs(theta[k] - meant[k]) > turn / 2
            if phases[k] and possible and needed and not turns[k]:
                copy_into(other, theta)
                other[k] += turn if theta[k] + turn <= bounds[1, k] else -turn
                if (turn > 1 and spans(bounds, k, turn)) or _is_symmetry(known, theta, other):
                    turns[k] = turn

    tries = 0
    for j in range(n):
        tries += _opposed(theta[j], meant[j])
        for k in range(n if tries <= MOST_SIGNS else 0):
            half = turns[k] / 2
            ways = -theta[k], theta[k] + half, half - theta[k]
            for way in range(3 if half and k != j else 1):
                if _opposed(theta[j], meant[j]) and (half or _opposed(theta[k], meant[k])):
                    copy_into(other, theta)
                    other[k] = _wrapped(ways[way], meant[k], turns[k], bounds, k)
                    other[j] = -theta[j]
                    if _is_symmetry(known, theta, other):
                        copy_into(theta, other)
                        changed = True
    for k in range(n):
        copy_into(other, theta)
        other[k] = _wrapped(theta[k], meant[k], turns[k], bounds, k)
        if _is_symmetry(known, theta, other):
            copy_into(theta, other)
            changed = True
    return changed


@kernel(allocates=False)
def spans(bounds: Floats, k: int, turn: float) -> bool:
    """Whether a parameter's bounds lie one turn apart, as typed to three digits or more."""
    return abs((bounds[1, k] - bounds[0, k]) / turn - 1) < 0.02


@kernel(allocates=False)
def may_have_strayed(theta: Floats, meant: Floats, phases: Flags) -> bool:
    strayed = False
    for j in range(len(theta)):
        strayed |= _opposed(theta[j], meant[j]) or (phases[j] and abs(theta[j] - meant[j]) > 0.5)
    return strayed


@kernel(allocates=False)
def _opposed(value: float, meant: float) -> bool:
    return value < 0 < meant or meant < 0 < value


@kernel(allocates=False)
def _wrapped(phase: float, meant: float, turn: float, bounds: Floats, k: int) -> float:
    if turn == 0:
        return phase
    centre = min(max(meant, bounds[0, k] + turn / 2), bounds[1, k] - turn / 2)
    return phase - turn * (((phase - centre) / turn + 0.5) // 1.0)


@compilable()
def _is_symmetry(known: Any, theta: Floats, other: Floats) -> bool:
    """Whether the other point gives the same curve, although it is far from θ."""
    objective, r, lengths, bounds, noise = known
    expected = 0.0
    for j in range(len(theta)):
        if not bounds[0, j] <= other[j] <= bounds[1, j]:
            return False
        expected = max(expected, lengths[j] * abs(other[j] - theta[j]))
    if not expected > FAR_ABOVE_ROUNDING * noise:
        return False
    gap = np.empty(len(r))
    fill_residuals(objective, other, gap)
    add_multiple(gap, -1.0, r)
    return norm(gap) <= 16 * noise
