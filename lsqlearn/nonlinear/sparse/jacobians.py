"""Sparse Jacobians of functions that are not traced: the user's own, or by finite differences."""

from collections.abc import Callable
from typing import Any

import numpy as np
from psutil import virtual_memory
from scipy.sparse import csr_array

from lsqlearn.autodiff.differences import Differences, Probe
from lsqlearn.core.types import Floats, Ints
from lsqlearn.core.vectors import norm
from lsqlearn.nonlinear.parameters import Parameters
from lsqlearn.nonlinear.sparse.colouring import colours_of, find_pattern
from lsqlearn.nonlinear.sparse.matrix import Rows, reciprocal
from lsqlearn.nonlinear.user import UserFunction

# Strides are chosen anew when a column's length has changed by this factor.
OUTGROWN = 30.0
# To find a pattern, parameters are moved by about this share of their size.
PROBE = 1e-3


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


class OnNumbers:
    """A function that can only be called. ``fault`` is what a wrong Jacobian would mean."""

    fault: str
    sparse_jacobian: Callable[[Floats], tuple[Any, float, float]]

    def __init__(self, user: UserFunction, parameters: Parameters) -> None:
        self._user, self._parameters, self._bounds = user, parameters, parameters.bounds

    def values(self, theta: Floats, out: Floats) -> None:
        out[:] = self._user(theta)

    def verify(self, theta: Floats, where: str) -> None:
        J, error, _ = self.sparse_jacobian(theta)
        if not np.isfinite(J.data).all():
            raise ValueError(f"The Jacobian is NaN or infinite at {where}.")
        if wrong := self._contradiction(theta, J, error):
            raise ValueError(f"{self.fault} At {where}, along a test direction, {wrong}.")

    def _contradiction(self, theta: Floats, J: Any, error: float) -> str:
        """What a difference along a random direction has against this Jacobian, if anything."""
        shares = np.random.default_rng(0).uniform(0.5, 1, len(theta))
        strides = shares * _strides(theta, _lengths(J))
        differences, strides = self._along(theta, strides, np.zeros(len(theta), np.int64))
        measured = np.empty((1, J.shape[0]))
        differences.jacobian(np.zeros(1), measured)
        probe, given = differences.probes[0], J @ strides
        if probe is None or max(probe.error, error) > 1e-3:
            return ""  # a kink, or an effect too slight to measure
        gap = np.abs(given - measured[0]) * (True if self._user.used is None else self._user.used)
        if not norm(gap) > (1e-5 + 100 * (probe.error + error)) * norm(measured[0]):
            return ""
        row = int(np.argmax(gap))
        return (
            f"it gives row {row} a slope of {given[row]:.6g}, where the function's own is "
            f"{measured[0, row]:.6g}"
        )

    def _along(self, theta: Floats, strides: Floats, colours: Ints) -> tuple[Differences, Floats]:
        """Differences in t, where θⱼ moves by t[colours[j]] strides, away from its nearer bound."""
        below, above = theta - self._bounds[0], self._bounds[1] - theta
        strides = np.where(above >= below, strides, -strides)
        reach = np.full((2, colours.max() + 1), np.inf)
        for side, room in zip(reach, (np.minimum(below, above), np.maximum(below, above))):  # noqa: B905
            np.minimum.at(side, colours, room / np.abs(strides))

        def moved(t: Floats) -> Floats:
            return self._user(np.clip(theta + t[colours] * strides, *self._bounds))

        return Differences(moved, -reach[0], reach[1]), strides


class ColouredDifferences(OnNumbers):
    derivatives = "finite differences"
    fault = "jac_sparsity leaves out an entry of the Jacobian that is not zero."

    def __init__(self, user: UserFunction, pattern: Any, parameters: Parameters) -> None:
        super().__init__(user, parameters)
        self._lengths = np.zeros(pattern.shape[1])
        self._follow(pattern)

    def _follow(self, pattern: Any) -> None:
        self._pattern, self._colours = pattern, colours_of(pattern)
        self._rows = np.repeat(np.arange(pattern.shape[0]), np.diff(pattern.indptr))
        self._strides: Floats | None = None
        self._probes: list[Probe | None] = []

    def sparse_jacobian(self, theta: Floats) -> tuple[Any, float, float]:
        for _ in range(3):
            if self._strides is None:
                self._strides, self._probes = _strides(theta, self._lengths), []
            J, error, noise = self._measure(theta, self._strides)
            now, then = _lengths(J), self._lengths
            if not ((now > OUTGROWN * then) | ((then > OUTGROWN * now) & (now > 0))).any():
                break
            self._lengths, self._strides = now, None
        return J, error, noise

    def _measure(self, theta: Floats, strides: Floats) -> tuple[Any, float, float]:
        pattern, colours = self._pattern, self._colours
        differences, strides = self._along(theta, strides, colours)
        self._probes = differences.probes = self._probes or differences.probes
        slopes = np.empty((len(self._probes), pattern.shape[0]))
        error, noise = differences.jacobian(np.zeros(len(slopes)), slopes)
        values = slopes[colours[pattern.indices], self._rows] / strides[pattern.indices]
        return csr_array((values, pattern.indices, pattern.indptr), pattern.shape), error, noise


class FoundDifferences(ColouredDifferences):
    """With a pattern that was found by trial, and so may not hold everywhere.

    Each Jacobian is tested, and if it fails, the pattern there is added.
    """

    def sparse_jacobian(self, theta: Floats) -> tuple[Any, float, float]:
        J, error, noise = super().sparse_jacobian(theta)
        if not self._contradiction(theta, J, error):
            return J, error, noise
        pattern = pattern_near(self._user, theta, self._bounds, 0.0)
        if pattern is None:
            require_memory(*J.shape, self._user.obstacle)
        self._follow(
            self._pattern + csr_array(np.ones(J.shape, bool) if pattern is None else pattern)
        )
        return super().sparse_jacobian(theta)

    def verify(self, theta: Floats, where: str) -> None:
        """That has been done."""


def pattern_near(user: UserFunction, theta: Floats, bounds: Floats, jitter: float) -> Any:
    """Tried at a ``jitter`` from θ, whose zeros and ties may hide entries. None if it is dense."""
    rng, room = np.random.default_rng(0), np.array([bounds[0] - theta, bounds[1] - theta])
    side = np.where(room[1] >= -room[0], room[1], room[0])
    most = PROBE * _strides(theta, np.zeros(len(theta)))
    moves = np.clip(side / 2, -most, most) * rng.uniform(0.5, 1, (2, len(theta)))
    base = theta + jitter * moves[0]
    return find_pattern(user, base, base + moves[1])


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

    def __init__(
        self, user: UserFunction, jac: Callable[[Floats], Any], m: int, parameters: Parameters
    ) -> None:
        super().__init__(user, parameters)
        self._jac, self._m = jac, m

    def sparse_jacobian(self, theta: Floats) -> tuple[Any, float, float]:
        result = self._user.jacobian_by(self._jac, self._parameters, theta)
        return as_rows(result, "jac(…)", self._m, self._parameters), 0.0, 0.0


def _lengths(J: Any) -> Floats:
    return Rows.of(J).column_lengths(J.shape[1])


def _strides(theta: Floats, lengths: Floats) -> Floats:
    """A move for each parameter, so that all have about the same effect, if that is known.

    They are powers of two, so that θ plus a step is mostly exact. A weak column's is limited, as
    it may be weak only here.
    """
    sizes = np.abs(theta)
    sizes = np.maximum(sizes, np.median(sizes[sizes > 0]) if sizes.any() else 1.0)
    if lengths.any():
        effect = np.median((lengths * sizes)[lengths > 0])
        even = np.clip(effect * reciprocal(lengths), 1e-4 * np.abs(theta), 1e6 * sizes)
        sizes = np.where(lengths > 0, even, sizes)
    return np.exp2(np.round(np.log2(sizes)))
