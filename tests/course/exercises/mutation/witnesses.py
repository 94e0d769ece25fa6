"""Whether a mutant behaves differently from the solution, decided without the exercise's check.

The check's ten random inputs and its edges play no part. Here there are hundreds: fresh draws,
and each of them spoilt in ways that know nothing of the exercise.
"""

import ast
from contextlib import suppress
from copy import deepcopy
from functools import cached_property
from itertools import compress

import numpy as np

from lsqlearn.course.exercises.checking.cases import evaluate
from lsqlearn.course.exercises.checking.watch import OutOfTime, Watch
from lsqlearn.course.exercises.source import NJIT
from lsqlearn.course.exercises.values import arranged_like, parts

DRAWS = 12
SECONDS = 10
TIES = 4


class Witnesses:
    def __init__(self, exercise, namespace):
        self._exercise, self._namespace = exercise, namespace

    def against(self, mutant):
        """Inputs on which the mutant is wrong, or None."""
        cases, tried = self._cases, []
        try:
            return self._within(SECONDS, self._search, mutant, cases, tried)
        except OutOfTime:
            return tried[-1]

    def _within(self, seconds, function, *inputs):
        return Watch(self._exercise, seconds, compiled=True).call(function, inputs)

    def _search(self, mutant, cases, tried):
        for inputs, expected in cases:
            tried.append(inputs)
            given = deepcopy(inputs)
            got = arranged_like(_result(mutant, given), expected)
            arrays = [(a, b) for a, b in zip(given, inputs, strict=True) if hasattr(a, "shape")]
            intact = all(np.array_equal(a, b, equal_nan=True) for a, b in arrays)
            if not (intact and self._exercise.compare.accepts(got, expected, deepcopy(inputs))):
                return inputs
        return None

    @cached_property
    def _cases(self):
        rng = np.random.default_rng(2024)
        draws = [tuple(self._exercise.inputs(rng, 1 + k % 4)) for k in range(DRAWS)]
        positive = [all(map(_is_positive, column)) for column in zip(*draws, strict=True)]
        found = []

        def collect(inputs):
            for varied in self._variations(inputs, rng):
                if all(map(_is_positive, compress(varied, positive))):
                    expected = _result(self._exercise.solution, deepcopy(varied))
                    if _is_an_answer(expected):
                        found.append((varied, expected))

        for inputs in draws:
            with suppress(OutOfTime):
                self._within(SECONDS / DRAWS / 2, collect, inputs)
        return found

    def _variations(self, inputs, rng):
        yield inputs
        yield tuple(np.round(thing) if _is_real_array(thing) else thing for thing in inputs)
        met = self._numbers_compared(inputs)
        for k, thing in enumerate(inputs):
            others = list(_spoilt(thing, rng))
            if isinstance(thing, float) and met:
                others += list(rng.choice(met, TIES))
            for other in others:
                yield *inputs[:k], other, *inputs[k + 1 :]

    def _numbers_compared(self, inputs):
        """What the solution's comparisons saw. An input that is set to one of these makes a tie."""
        seen = []

        def note(value):
            if np.asarray(value).dtype.kind == "f":
                seen.extend(np.ravel(value))
            return value

        _result(self._listening(note), deepcopy(inputs))
        return [number for number in seen if np.isfinite(number)]

    def _listening(self, note):
        tree = ast.parse(self._exercise.solution_text.removeprefix(NJIT))
        for node in [node for node in ast.walk(tree) if isinstance(node, ast.Compare)]:
            sides = [node.left, *node.comparators]
            node.left, *node.comparators = (ast.Call(ast.Name("_note"), [s], []) for s in sides)
        namespace = self._namespace | {"_note": note}
        exec(ast.unparse(tree), namespace)
        return namespace[self._exercise.name]


def _spoilt(thing, rng):
    if _is_real_array(thing) and thing.size:
        yield from (-thing, thing / 1024, thing * 16, thing[::-1].copy())
        zeroed, repeated = thing.copy(), thing.copy()
        zeroed.flat[rng.integers(thing.size)] = 0.0
        repeated[rng.integers(len(thing))] = thing[0]
        yield from (zeroed, repeated)
    if isinstance(thing, np.ndarray) and thing.size > 1:
        yield from (thing[:-1], thing[..., :-1])[: thing.ndim]
    elif callable(thing):  # level stretches make ties, and a wrong slope leads nowhere
        yield from (lambda *given: np.round(thing(*given)), lambda *given: -thing(*given))
    elif isinstance(thing, float):
        yield from (0.0, thing / 16, thing / 2, thing * 2, thing * 16)
    elif isinstance(thing, int) and not isinstance(thing, bool):
        yield from (1, thing + 1, 4 * thing)


def _result(function, inputs):
    try:
        return evaluate(function, inputs)
    except Exception:
        return None


def _is_an_answer(value):
    """Where the solution itself fails, the inputs are outside the exercise."""
    return all(
        isinstance(part, str) or (isinstance(part, np.ndarray) and np.isfinite(part).all())
        for part in parts(value)
    )


def _is_real_array(thing):
    return isinstance(thing, np.ndarray) and thing.dtype == float and thing.ndim > 0


def _is_positive(thing):
    return isinstance(thing, np.ndarray | float | int) and bool(np.all(np.asarray(thing) > 0))
