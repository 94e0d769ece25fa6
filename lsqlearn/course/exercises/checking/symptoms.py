"""What can be said of a wrong answer that is none of its exercise's known mistakes.

A pattern is named only if it holds on every input, so that chance does not mislead the learner.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lsqlearn.core.types import Floats
from lsqlearn.course.exercises.compare import Close, Iterates
from lsqlearn.course.exercises.values import Value, form, parts

Pairs = Sequence[tuple[Any, Any]]
"""What the answer gave and what was expected, for each input."""

TRANSFORMATIONS: list[tuple[Callable[[Floats], Any], str]] = [
    (np.negative, "has the wrong sign, and is otherwise right."),
    (np.transpose, "is the transpose of the right one."),
    (np.flip, "has the right numbers in reverse order."),
    (np.square, "is the square of the right one. Is a square root missing?"),
    (np.sqrt, "is the square root of the right one."),
    (np.reciprocal, "is the reciprocal of the right one. Is a fraction upside down?"),
    (np.abs, "has the right size, but has lost its sign."),
]


def wrong_form(got: Value, expected: Value, compare: Close) -> str | None:
    """Diagnose a value of the wrong kind or shape, or one that is not a number."""
    if got is None:
        return (
            "Your function returned None. It needs a `return` on every path; "
            "printing the answer is not enough."
        )
    if isinstance(expected, tuple) and not (isinstance(got, tuple) and len(got) == len(expected)):
        names = f": {', '.join(compare.names)}" if compare.names else ""
        return f"Your function returned {form(got)}. It should return {len(expected)} items{names}."
    items = parts(got) if isinstance(expected, tuple) else [got]
    for index, (item, wanted) in enumerate(zip(items, parts(expected), strict=True)):
        subject = _subject(expected, index, compare)
        if form(item) != form(wanted):
            advice = _shape_advice(item, wanted, isinstance(compare, Iterates) and index == 0)
            return f"{subject} is {form(item)}, but should be {form(wanted)}.{advice}"
        if isinstance(item, np.ndarray) and (np.isfinite(wanted) & ~np.isfinite(item)).any():  # type: ignore[arg-type]
            return (
                f"{subject} holds {'NaN' if np.isnan(item).any() else 'infinity'}. Look for a "
                "division by zero, an overflow, or the root or logarithm of a negative number."
            )
    return None


def _subject(expected: Value, index: int, compare: Close) -> str:
    if not isinstance(expected, tuple):
        return "Your answer"
    name = f" ({compare.names[index]})" if compare.names else ""
    return f"Item {index + 1} of your answer{name}"


def _shape_advice(got: Value, expected: Value, is_path: bool) -> str:
    if not (isinstance(got, np.ndarray) and isinstance(expected, np.ndarray)):
        return ""
    if got.squeeze().shape == expected.squeeze().shape:
        if got.ndim > expected.ndim:
            return " It has a needless axis of length 1: `ravel()` or `item()` removes it."
        if got.ndim < expected.ndim:
            return " An axis of length 1 must be kept."
    if got.ndim == 2 and got.shape == expected.shape[::-1]:
        return " It looks transposed: rows and columns have changed places."
    if is_path and got.shape == expected.shape[1:]:
        return " Return every iterate, not only the last."
    if is_path and got.ndim and got.shape[1:] == expected.shape[1:]:
        if Close().same(got, expected[1:]):
            return " The steps are right, but the start is missing: it belongs in row 0."
        return " Count the iterations: the path holds the start, then one row for each."
    if got.ndim == expected.ndim + 1:
        return (
            " There is one axis too many. Is a sum missing, or has `*` taken the place of `@`, or "
            "has a column met a flat vector and been broadcast?"
        )
    return ""


def wrong_numbers(pairs: Pairs, row_counts: Sequence[int], compare: Close) -> str | None:
    """Diagnose values of the right shapes by how they relate to the expected ones."""
    first_expected = pairs[0][1]
    if isinstance(first_expected, tuple) and all(compare.same(g[::-1], e) for g, e in pairs):
        return "The items that you return are right, but in the wrong order."
    for index in range(len(parts(first_expected))):
        items: Pairs = [(parts(got)[index], parts(expected)[index]) for got, expected in pairs]
        if all(compare.same(got, expected) for got, expected in items):
            continue
        subject = _subject(first_expected, index, compare)
        if isinstance(items[0][1], np.ndarray):
            with np.errstate(all="ignore"):
                pattern = _pattern(items, row_counts, compare)
            if pattern:
                return f"{subject} {pattern}"
        return f"{subject} is not right." if isinstance(first_expected, tuple) else None
    return None


def _overwritten_rows(pairs: Pairs, compare: Close) -> str | None:
    """A path whose rows were saved as names for an array that went on changing."""
    cause = (
        "`theta -= step` and `theta[j] = …` change the array that is already in your list. Save "
        "`theta.copy()`, the start included, or write `theta = theta - step`."
    )
    if any(got.ndim == 0 or len(got) < 2 for got, _ in pairs):
        return None
    if all((got == got[-1]).all() for got, _ in pairs):
        return f"has the same iterate in every row. {cause}"
    if all(compare.same(got[:-1], expected[1:]) for got, expected in pairs):
        if all(np.array_equal(got[-1], got[-2]) for got, _ in pairs):
            return f"has each iterate one row early, and the last one twice. {cause}"
        return "lacks the start, which belongs in row 0, and has one step too many."
    if all(compare.same(got[1:], expected[1:]) for got, expected in pairs):
        if all(any(np.array_equal(got[0], row) for row in got[1:]) for got, _ in pairs):
            return (
                f"is right but for row 0, where a later iterate has overwritten the start. {cause}"
            )
        return "is right but for row 0, which should be the start."
    return None


def _pattern(pairs: Pairs, row_counts: Sequence[int], compare: Close) -> str | None:
    def always(guess: Callable[[Floats], Any], tolerance: Close = compare) -> bool:
        return all(tolerance.same(got, np.asarray(guess(expected))) for got, expected in pairs)

    def scaled_by(factors: Sequence[float]) -> bool:
        scaled = zip(pairs, factors, strict=True)
        return all(compare.same(got, np.asarray(c * expected)) for (got, expected), c in scaled)

    for transformation, words in TRANSFORMATIONS:
        if always(transformation):
            return words
    if all(np.array_equal(got, pairs[0][0]) for got, _ in pairs):
        return "is the same whatever the arguments are."
    if all(np.array_equal(got, np.round(got)) for got, _ in pairs) and not all(
        np.array_equal(expected, np.round(expected)) for _, expected in pairs
    ):
        return (
            "holds only whole numbers. An integer array drops the fraction of whatever is stored "
            "in it, and so does `//`. Make arrays with `np.zeros(n)` or `dtype=float`."
        )
    if isinstance(compare, Iterates) and (aliasing := _overwritten_rows(pairs, compare)):
        return aliasing
    if scaled_by([1 / max(m, 1) for m in row_counts]):
        return "is too small by a factor m, the number of rows. Is there a mean in place of a sum?"
    if scaled_by(row_counts):
        return "is too large by a factor m, the number of rows. Is there a sum in place of a mean?"
    got, expected = (np.concatenate([pair[k].ravel() for pair in pairs]) for k in (0, 1))
    factor = float(got @ expected / (expected @ expected))
    if abs(factor) > 1e-6 and scaled_by([factor] * len(pairs)):
        return f"is {factor:.6g} times the right one on every input. Look for a constant factor."
    offset = float(np.mean(got - expected))
    if always(lambda expected: expected + offset):
        return f"differs from the right one by {offset:+.6g} everywhere."
    if always(lambda expected: expected, Close(rtol=1e-3, atol=compare.atol)):
        return (
            "is close, but not close enough. Look for rounding, single precision, a small constant "
            "added for safety, or an approximation in place of the exact formula."
        )
    return None
