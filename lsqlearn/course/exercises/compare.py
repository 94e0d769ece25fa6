"""The three ways in which an answer is held against the reference solution's."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from lsqlearn.core.types import Flags, Floats
from lsqlearn.course.exercises.values import Value, form, has_nan, parts


@dataclass(frozen=True)
class Close:
    """The same numbers, within ``atol + rtol * (the largest entry)``, for each item of a tuple.

    atol
        Lets rounding pass where the answer is zero. The default suits inputs of order one.
    entrywise
        Measure each entry against its own size, for answers that span orders of magnitude.
    names
        What to call the items of a tuple in a diagnosis.
    """

    _: KW_ONLY
    rtol: float = 1e-7
    atol: float = 1e-10
    entrywise: bool = False
    names: tuple[str, ...] = ()

    def accepts(self, got: Value, expected: Value, inputs: Sequence[Any]) -> bool:
        return self.same(got, expected)

    def same(self, got: Value, expected: Value) -> bool:
        if form(got) != form(expected):
            return False
        if isinstance(expected, tuple):
            return all(map(self.same, parts(got), expected))
        if isinstance(got, np.ndarray) and isinstance(expected, np.ndarray):
            return bool(self.agreeing(got, expected).all())
        return got == expected

    def agreeing(self, got: Floats, expected: Floats) -> Flags:
        size = self._size(np.where(np.isfinite(expected), np.abs(expected), 0.0))
        with np.errstate(all="ignore"):
            near = np.abs(got - expected) <= self.atol + self.rtol * size
        return near | (got == expected) | (np.isnan(got) & np.isnan(expected))

    def _size(self, magnitudes: Floats) -> Floats:
        return magnitudes if self.entrywise else magnitudes.max(initial=0.0)


@dataclass(frozen=True)
class Iterates(Close):
    """A solver's path, with a row for each iterate and the start in row 0.

    In a tuple the path comes first. `check` draws a wrong path over the right one.
    """

    def first_difference(self, got: Floats, expected: Floats) -> int:
        """The first row that differs, or that one of the two paths lacks."""
        rows = min(len(got), len(expected))
        for k in range(rows):
            if not self.same(got[: k + 1], expected[: k + 1]):
                return k
        return rows

    def _size(self, magnitudes: Floats) -> Floats:
        if self.entrywise or magnitudes.ndim == 0:
            return magnitudes
        # The largest entry so far: a path that blows up must not excuse its early steps.
        across = tuple(range(1, magnitudes.ndim))
        return np.maximum.accumulate(magnitudes.max(axis=across, keepdims=True, initial=0.0))


@dataclass(frozen=True)
class Property(Close):
    """For tasks with many right answers, of the same shape as the reference's.

    ``complaint(got, expected, *inputs)`` returns a sentence on what is wrong, or None.
    """

    complaint: Callable[..., str | None]

    def accepts(self, got: Value, expected: Value, inputs: Sequence[Any]) -> bool:
        if form(got) != form(expected) or has_nan(got):
            return False
        return self.objection(got, expected, inputs) is None

    def objection(self, got: Value, expected: Value, inputs: Sequence[Any]) -> str | None:
        try:
            with np.errstate(all="ignore"):
                return self.complaint(got, expected, *inputs)
        except (ArithmeticError, LookupError, ValueError):  # such as an index out of range
            return "Your answer has the right shape, but holds values that make no sense here."
