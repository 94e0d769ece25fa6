"""The inputs on which an answer is tried, from tiny to larger, with the reference's answers."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from lsqlearn.course.exercises.sheet import Exercise
from lsqlearn.course.exercises.values import Value, has_nan, plain

SIZES = (1, 1, 1, 2, 2, 2, 3, 3, 4, 4)
DRAWS = 40
NUDGE = 1e-14

Key = tuple[int, int]
"""A seed and a size. The grader sends these, and the student's kernel rebuilds the inputs."""

EDGE = 0
"""The size in the key of one of the exercise's `edges`, whose index takes the seed's place."""


@dataclass(frozen=True, eq=False)
class Case:
    key: Key
    expected: Value

    @property
    def is_edge(self) -> bool:
        return self.key[1] == EDGE


def arguments(exercise: Exercise, key: Key) -> tuple[Any, ...]:
    """A new copy of the inputs each time, which the caller is free to spoil."""
    if exercise.recording:
        return exercise.recording.inputs[key]()
    return deepcopy(_original_arguments(exercise, key))


@lru_cache(maxsize=64)
def _original_arguments(exercise: Exercise, key: Key) -> tuple[Any, ...]:
    seed, size = key
    if size == EDGE:
        return exercise.edges[seed][1]
    return tuple(exercise.inputs(np.random.default_rng(seed), size))


def evaluate(function: Callable[..., Any], inputs: tuple[Any, ...]) -> Value:
    """Call one of the author's functions. Mistakes may well overflow or divide by zero."""
    with np.errstate(all="ignore"):
        return plain(function(*inputs))


def draw_cases(exercise: Exercise, seed: int) -> tuple[Case, ...]:
    if exercise.recording:
        return tuple(Case(*item) for item in exercise.recording.expected.items())
    return _fresh_cases(exercise, seed)


@lru_cache(maxsize=256)
def _fresh_cases(exercise: Exercise, seed: int) -> tuple[Case, ...]:
    """The random cases, and then the edges."""
    rng = np.random.default_rng(seed)
    keys = [(index, EDGE) for index in range(len(exercise.edges))]
    edges = [Case(key, evaluate(exercise.solution, arguments(exercise, key))) for key in keys]
    return (*(_fair_case(exercise, size, rng) for size in SIZES), *edges)


def _fair_case(exercise: Exercise, size: int, rng: np.random.Generator) -> Case:
    """A right answer must never fail by bad luck, so ties and singular draws are passed over."""
    failure = None
    for _ in range(DRAWS):
        key = int(rng.integers(2**62)), size
        try:
            case = Case(key, evaluate(exercise.solution, arguments(exercise, key)))
            if _is_fair(exercise, case):
                return case
        except (ArithmeticError, ValueError, RuntimeError) as error:
            failure = error
    raise ValueError(
        f"On {DRAWS} inputs of size {size}, the reference solution of {exercise.name} raised, gave "
        "NaN, broke its own property or changed with rounding. Use milder inputs, a looser "
        "tolerance or exact_inputs=True."
    ) from failure


def _is_fair(exercise: Exercise, case: Case) -> bool:
    if has_nan(case.expected):
        return False
    answers = [case.expected]
    # Of two opposite nudges, one breaks any tie the other way.
    for nudge in () if exercise.exact_inputs else (NUDGE, -NUDGE):
        rng = np.random.default_rng(0)
        nudged = tuple(_nudged(thing, nudge, rng) for thing in arguments(exercise, case.key))
        answers.append(evaluate(exercise.solution, nudged))
    return all(
        exercise.compare.accepts(answer, case.expected, arguments(exercise, case.key))
        for answer in answers
    )


def _nudged(thing: Any, nudge: float, rng: np.random.Generator) -> Any:
    if isinstance(thing, float) or (isinstance(thing, np.ndarray) and thing.dtype == float):
        return thing * (1.0 + nudge * rng.uniform(-1, 1, np.shape(thing)))
    return thing
