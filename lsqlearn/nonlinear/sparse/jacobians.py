"""Sparse Jacobians of functions that are not traced: the user's own, or by finite differences."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from psutil import virtual_memory
from scipy.sparse import csr_array

from lsqlearn.autodiff.differences import Differences, Probe
from lsqlearn.core.types import EPS, Floats, Ints
from lsqlearn.core.vectors import norm
from lsqlearn.linalg.sparse_rows import Rows
from lsqlearn.nonlinear.parameters import Parameters
from lsqlearn.nonlinear.sparse.colouring import colours_of, find_pattern, full_pattern
from lsqlearn.nonlinear.user import UserFunction

# Strides are chosen anew when their effects have come to differ by this factor.
OUTGROWN = 30.0
# To find a pattern, parameters are moved by about this share of their size.
PROBE = 1e-3
# To find their units they are moved by the first share, which grows so much, so many times.
FIRST_MOVE, GROWTH, GROWTHS = 1e-9, 1e4, 10


def as_rows(matrix: Any, name: str, m: int, parameters: Parameters) -> Any:
    """The columns of the free parameters, as a CSR matrix of our own."""
    shape = m, len(parameters.names)
    if np.shape(matrix) != shape:
        raise ValueError(
            f"{name} has shape {np.shape(matrix)}, but must have {shape}: a row for each "
            "residual, and a column for each parameter."
        )
    rows = csr_array(matrix, dtype=float, copy=True)
    rows = rows if parameters.all_free else rows[:, parameters.free]
    rows.sum_duplicates()
    return rows


class Directions:
    """Differences in t, where θⱼ moves by t[colours[j]] of its stride, away from its nearer bound.

    The steps that were found in t are kept from one θ to the next.
    """

    def __init__(self, user: UserFunction, bounds: Floats, strides: Floats, colours: Ints) -> None:
        self._user, self._bounds, self.strides, self._colours = user, bounds, strides, colours
        self._probes: list[Probe | None] = [None] * (colours.max() + 1)

    def slopes(self, theta: Floats) -> tuple[Floats, Floats, float, float]:
        """The slopes in t (colours, m), the strides with their signs, the error and the noise."""
        (lower, upper), strides, colours = self._bounds, self.strides, self._colours
        reach = np.full((2, len(self._probes)), np.inf)
        if is_bounded := np.isfinite(self._bounds).any():
            room = np.array([theta - lower, upper - theta])
            for side, distances in zip(reach, np.sort(room, axis=0), strict=True):
                np.minimum.at(side, colours, distances / strides)
            strides = np.where(room[1] >= room[0], strides, -strides)

        def moved(t: Floats) -> Floats:
            there = theta + t[colours] * strides
            return self._user(np.clip(there, lower, upper) if is_bounded else there)

        differences = Differences(moved, -reach[0], reach[1])
        differences.probes = self._probes
        slopes = np.empty((len(self._probes), math.prod(self._user.shape or ())))
        return slopes, strides, *differences.jacobian(np.zeros(len(slopes)), slopes)


class OnNumbers:
    """A function that can only be called. ``fault`` is what a wrong Jacobian would mean."""

    fault: str
    sparse_jacobian: Callable[[Floats], tuple[Rows, float, float]]

    def __init__(self, user: UserFunction, parameters: Parameters) -> None:
        self._user, self._parameters, self._bounds = user, parameters, parameters.bounds

    def values(self, theta: Floats, out: Floats) -> None:
        out[:] = self._user(theta)

    def verify(self, theta: Floats, where: str) -> None:
        J, error, _ = self.sparse_jacobian(theta)
        if not np.isfinite(J.values).all():
            raise ValueError(f"The Jacobian is NaN or infinite at {where}.")
        test = self._random_direction(_strides(theta, J.column_lengths(len(theta))[0]))
        if wrong := self._contradiction(test, theta, J, error):
            raise ValueError(f"{self.fault} At {where}, along a test direction, {wrong}.")

    def _random_direction(self, strides: Floats) -> Directions:
        shares = np.random.default_rng(0).uniform(0.5, 1, len(strides))
        return Directions(self._user, self._bounds, shares * strides, np.zeros(len(strides), int))

    def _contradiction(self, test: Directions, theta: Floats, J: Rows, error: float) -> str:
        """What a difference along one direction has against this Jacobian, if anything."""
        (measured,), strides, own_error, _ = test.slopes(theta)
        if not 0 < own_error <= 1e-3 or error > 1e-3:
            return ""  # a kink, or an effect too slight to measure
        given = J.times(strides)
        gap = np.abs(given - measured) * (True if self._user.used is None else self._user.used)
        if not norm(gap) > (1e-5 + 100 * (own_error + error)) * norm(measured):
            return ""
        row = int(np.argmax(gap))
        return f"it gives row {row} a slope of {given[row]:.6g}, and not {measured[row]:.6g}"


class ColouredDifferences(OnNumbers):
    derivatives = "finite differences"
    fault = "jac_sparsity leaves out an entry of the Jacobian that is not zero."

    def __init__(self, user: UserFunction, pattern: Rows, parameters: Parameters) -> None:
        super().__init__(user, parameters)
        self._follow(pattern)
        self._pace(self._first_strides(parameters.start))

    def _follow(self, pattern: Rows) -> None:
        m, n = len(pattern.starts) - 1, self._bounds.shape[1]
        self._pattern, self._colours = pattern, colours_of(pattern, n)
        if 2 * self._colours.max() > n:  # as one long row brings about
            require_memory(m, n, self._user.obstacle)
        self._rows, self._columns = np.arange(m).repeat(pattern.counts), pattern.columns.astype(int)
        self._places = m * self._colours[self._columns] + self._rows

    def _pace(self, strides: Floats) -> None:
        self._directions = Directions(self._user, self._bounds, strides, self._colours)
        self._test = self._random_direction(strides)

    def _first_strides(self, theta: Floats) -> Floats:
        """Units are unknown, so each move begins tiny, and grows until it is clearly felt."""
        columns, centre = self._columns, self._user(theta)
        m, n = len(centre), len(theta)
        moves, lengths = FIRST_MOVE * _sizes(theta), np.zeros(n)
        unfelt, changes = np.bincount(columns, None, n) > 0, np.zeros((self._colours.max() + 1, m))
        rounding = 1e3 * EPS * np.bincount(columns, np.abs(centre)[self._rows], n)
        for _ in range(GROWTHS):
            moved = theta + _inwards(theta, moves, self._bounds)
            for colour in np.unique(self._colours[unfelt]):
                group = unfelt & (self._colours == colour)
                changes[colour] = np.abs(self._user(np.where(group, moved, theta)) - centre)
            change = np.bincount(columns, changes.take(self._places), n)
            felt = unfelt & (change > rounding) & (change < np.inf)
            lengths[felt] = change[felt] / moves[felt]
            if not (unfelt := unfelt & (change <= rounding)).any():
                break
            moves[unfelt] *= GROWTH
        reach = np.where(theta == 0, np.inf, moves / FIRST_MOVE)
        return _strides(theta, lengths, np.where(lengths > 0, reach, _sizes(theta)))

    def sparse_jacobian(self, theta: Floats) -> tuple[Rows, float, float]:
        for _ in range(3):
            slopes, strides, error, noise = self._directions.slopes(theta)
            J = Rows(*self._pattern[:2], slopes.take(self._places) / strides.take(self._columns))
            better = _strides(theta, J.column_lengths(len(theta))[0], np.abs(strides))
            ratios = better / np.abs(strides)
            if not ratios.max() > OUTGROWN * ratios.min():
                break
            self._pace(better)
        return J, error, noise


class FoundDifferences(ColouredDifferences):
    """With a pattern that was found by trial, and so may not hold everywhere.

    Each Jacobian is tested, and if it fails, the pattern there is added.
    """

    def sparse_jacobian(self, theta: Floats) -> tuple[Rows, float, float]:
        J, error, noise = super().sparse_jacobian(theta)
        if not self._contradiction(self._test, theta, J, error):
            return J, error, noise
        strides, n = self._directions.strides, len(theta)
        pattern = pattern_near(self._user, theta, self._bounds, True, strides)
        self._follow(Rows.of(self._pattern.matrix(n) + pattern.matrix(n)))
        self._pace(strides)
        return super().sparse_jacobian(theta)

    def verify(self, theta: Floats, where: str) -> None:
        """That has been done."""


def pattern_near(
    user: UserFunction, theta: Floats, bounds: Floats, must_be: bool, strides: Floats | None = None
) -> Any:
    """None if it is dense, unless there ``must_be`` one. With no ``strides``, θ is a start."""
    shares = np.random.default_rng(0).uniform(0.5, 1, (2, len(theta)))
    moves = PROBE * shares[0] * (_sizes(theta) if strides is None else strides)
    if strides is None:  # its zeros and ties would hide entries
        theta = theta + shares[1] * _inwards(theta, moves, bounds)
    pattern = find_pattern(user, theta, theta + _inwards(theta, moves, bounds))
    for _ in range(GROWTHS):  # a move may be too small to be felt
        if not (pattern and (unfelt := np.bincount(pattern.columns, None, len(theta)) == 0).any()):
            break
        moves[unfelt] *= GROWTH
        values = user(theta + unfelt * _inwards(theta, moves, bounds))
        if np.isfinite(values).all() and (values != user(theta)).any():
            more = _inwards(theta, moves * GROWTH**unfelt, bounds)
            pattern = find_pattern(user, theta, theta + more)
    if pattern is None and must_be:
        require_memory(m := math.prod(user.shape or ()), len(theta), user.obstacle)
        return full_pattern(m, len(theta))
    return pattern


def require_memory(m: int, n: int, obstacle: str) -> None:
    """Refuse a dense problem that is too large, before any of it is allocated."""
    needed, available = 8 * (2 * m * n + 8 * n * n), virtual_memory().available
    if needed > available:
        traced = f" Tracing stopped at {obstacle}." if obstacle else ""
        raise ValueError(
            f"A dense Jacobian of {m:,} residuals by {n:,} parameters needs {needed / 1e9:,.1f} GB "
            f"of memory to solve, and {available / 1e9:,.1f} GB is free. Make each residual depend "
            f"on few parameters, and any jac a sparse matrix.{traced}"
        )


class UserSparseJacobian(OnNumbers):
    derivatives = "user"
    fault = "jac is not the Jacobian of the function."

    def __init__(self, user: UserFunction, jac: Any, m: int, parameters: Parameters) -> None:
        super().__init__(user, parameters)
        self._jac, self._m = jac, m

    def sparse_jacobian(self, theta: Floats) -> tuple[Rows, float, float]:
        result = self._user.jacobian_by(self._jac, self._parameters, theta)
        return Rows.of(as_rows(result, "jac(…)", self._m, self._parameters)), 0.0, 0.0


def _strides(theta: Floats, lengths: Floats, before: Floats | None = None) -> Floats:
    """A move for each parameter, so that all have about the same effect, if that is known.

    They are powers of two, so that θ plus a step is mostly exact. A weak column's is limited, as
    it may be weak only here.
    """
    own, sizes, live = np.abs(theta), _sizes(theta), lengths > 0
    strides = sizes if before is None else before
    if np.count_nonzero(live):
        wanted = np.maximum(_middle((lengths * sizes)[live]) / lengths, 1e-4 * own)
        most = np.maximum(1e6 * np.maximum(own, _middle(sizes)), strides)
        strides = np.where(live, np.minimum(wanted, most), strides)
    return np.exp2(np.round(np.log2(strides)))


def _sizes(theta: Floats) -> Floats:
    """A parameter that is zero is taken to be like the others, or about 1 if that is less."""
    if np.count_nonzero(sizes := np.abs(theta)) < len(sizes):
        sizes[sizes == 0] = min(_middle(sizes[sizes > 0]), 1.0) if sizes.any() else 1.0
    return sizes


def _inwards(theta: Floats, moves: Floats, bounds: Floats) -> Floats:
    """The moves, away from the nearer bounds, and at most half way to the others."""
    below, above = bounds - theta
    return np.clip(np.where(above >= -below, above, below) / 2, -moves, moves)


def _middle(values: Floats) -> float:
    return np.partition(values, len(values) // 2)[len(values) // 2]
