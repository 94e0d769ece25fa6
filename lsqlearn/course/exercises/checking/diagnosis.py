"""Why an answer is wrong: a mistake that the author foresaw, or failing that its symptoms."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from lsqlearn.course.exercises.checking import slips, symptoms
from lsqlearn.course.exercises.checking.attempt import Outcome
from lsqlearn.course.exercises.checking.cases import Case, arguments, evaluate
from lsqlearn.course.exercises.checking.troubles import trouble_with
from lsqlearn.course.exercises.compare import Iterates, Property
from lsqlearn.course.exercises.sheet import Exercise
from lsqlearn.course.exercises.values import Value, arranged_like, parts

RIGHT_BUT_FOR_AN_EDGE = "Your answer is right on ordinary inputs, but not on this one."
CONSTANT = (
    "Your function returns the same thing whatever it is given. Work the answer out from the "
    "arguments, not from numbers typed in or from variables elsewhere in the notebook."
)


def is_right(exercise: Exercise, case: Case, outcome: Outcome) -> bool:
    if outcome.trouble or outcome.changed:
        return False
    return exercise.compare.accepts(outcome.value, case.expected, arguments(exercise, case.key))


def diagnose(
    exercise: Exercise, cases: Sequence[Case], outcomes: Sequence[Outcome], first: int
) -> tuple[int, str]:
    """Which case to show, and what to say. ``first`` is the first case that went wrong."""
    # One fault at a time: the edges are left out of it until the ordinary inputs are right.
    count = len(cases) if cases[first].is_edge else sum(not case.is_edge for case in cases)
    message = _known_mistake(exercise, tuple(cases), outcomes, count)
    if not message:
        first, message = _unforeseen(exercise, cases[:count], outcomes[:count], first)
    if found := paths(exercise, outcomes[first].value, cases[first].expected):
        row = f"number {found[2]}" if found[2] else "the start, in row 0"
        message += f" The first iterate that differs is {row}."
    return first, message


def _known_mistake(
    exercise: Exercise, cases: tuple[Case, ...], outcomes: Sequence[Outcome], count: int
) -> str | None:
    """The mistake that does just what the answer did, on each of the first ``count`` inputs."""
    if len(outcomes) < count:
        return None
    for diagnosis, traces in traces_of_mistakes(exercise, cases).items():
        if all(
            (outcome.trouble, outcome.detail) == (trace.trouble, trace.detail)
            and exercise.compare.same(outcome.value, trace.value)
            for outcome, trace in zip(outcomes[:count], traces, strict=False)
        ) and not all(map(is_right, [exercise] * count, cases, traces)):
            return diagnosis
    return None


@lru_cache(maxsize=256)
def traces_of_mistakes(exercise: Exercise, cases: tuple[Case, ...]) -> dict[str, list[Outcome]]:
    if exercise.recording:
        return exercise.recording.mistakes

    def trace(function: Callable[..., Any], case: Case) -> Outcome:
        try:
            value = evaluate(function, arguments(exercise, case.key))
        except Exception as error:
            return Outcome.of_error(error)
        return Outcome(arranged_like(value, case.expected))

    mistakes = {**exercise.mistakes, **slips.possible_in(exercise.solution_text)}
    functions = {words: exercise.function_of(wrong) for words, wrong in mistakes.items()}
    return {words: [trace(wrong, case) for case in cases] for words, wrong in functions.items()}


def _unforeseen(
    exercise: Exercise, cases: Sequence[Case], outcomes: Sequence[Outcome], first: int
) -> tuple[int, str]:
    """The input to show, and what to say, of an answer that is none of the known mistakes."""
    trouble = trouble_with(outcomes[first])
    if cases[first].is_edge:
        rule = exercise.edges[cases[first].key[0]][0]
        if trouble:
            return first, f"{trouble} It is right on ordinary inputs. This one tests a rule: {rule}"
        fault = symptoms.wrong_form(outcomes[first].value, cases[first].expected, exercise.compare)
        return first, " ".join(filter(None, [RIGHT_BUT_FOR_AN_EDGE, rule, fault]))
    if trouble:
        return first, trouble
    compare, values = exercise.compare, [outcome.value for outcome in outcomes]
    faults = [
        symptoms.wrong_form(v, c.expected, compare) for v, c in zip(values, cases, strict=False)
    ]
    if all(compare.same(value, values[0]) for value in values) and not faults[first]:
        return first, CONSTANT
    # A wrong shape says more than wrong numbers do, and a square example can hide it.
    for k in range(first, len(outcomes)):
        if (fault := faults[k]) and not outcomes[k].trouble:
            return k, fault
    return first, _wrong_value(exercise, cases, outcomes, first)


def _wrong_value(
    exercise: Exercise, cases: Sequence[Case], outcomes: Sequence[Outcome], first: int
) -> str:
    """Diagnose an answer whose first fault lies in its numbers alone."""
    compare = exercise.compare
    if isinstance(compare, Property):
        inputs = arguments(exercise, cases[first].key)
        return compare.objection(outcomes[first].value, cases[first].expected, inputs) or ""
    pairs, row_counts = [], []
    for case, outcome in zip(cases, outcomes, strict=False):
        if not symptoms.wrong_form(outcome.value, case.expected, compare):
            arrays = (a for a in arguments(exercise, case.key) if np.ndim(a) > 0)
            pairs.append((outcome.value, case.expected))
            row_counts.append(len(next(arrays, [0])))
    # On a few tiny inputs, a pattern may be chance.
    if len(pairs) > len(cases) // 2 and (
        pattern := symptoms.wrong_numbers(pairs, row_counts, compare)
    ):
        return pattern
    right = [is_right(exercise, *pair) for pair in zip(cases, outcomes, strict=False)]
    if any(right) and right == [_has_one_column(exercise, case) for case in cases]:
        return (
            "Your answer is right when the matrix has one column, and wrong when it has more. "
            "`*`, `/` and `**` work entry by entry, which for a single column can hide a missing "
            "`@`, `.T`, `axis` or `np.linalg.solve`."
        )
    if any(right):
        return "Your answer is right on some inputs, but not on this one. Work through it by hand."
    return "Your answer is not right. Work through a small input by hand, or ask for a hint."


def _has_one_column(exercise: Exercise, case: Case) -> bool:
    return any(np.shape(given)[1:] == (1,) for given in arguments(exercise, case.key))


def paths(exercise: Exercise, got: Value, expected: Value) -> tuple[Any, Any, int] | None:
    """A solver's path, the reference's, and where they part, if they can be laid side by side."""
    if not (isinstance(exercise.compare, Iterates) and parts(got)):
        return None
    mine, right = parts(got)[0], parts(expected)[0]
    if not (isinstance(mine, np.ndarray) and isinstance(right, np.ndarray)):
        return None
    if mine.ndim != right.ndim or mine.shape[1:] != right.shape[1:] or mine.size == 0:
        return None
    k = exercise.compare.first_difference(mine, right)
    return (mine, right, k) if k < min(len(mine), len(right)) else None
