"""The verdict on an answer. `check` and the grader both reach theirs here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from lsqlearn.course.exercises import slips, symptoms
from lsqlearn.course.exercises.attempt import Outcome
from lsqlearn.course.exercises.cases import Case, Key, arguments, draw_cases, evaluate
from lsqlearn.course.exercises.compare import Iterates, Property
from lsqlearn.course.exercises.sheet import Exercise
from lsqlearn.course.exercises.values import Value, arranged_like, parts

Run = Callable[[Sequence[Key], bool], list[Outcome]]
"""Tries the answer on these inputs: compiled, or with its @njit functions as plain Python."""

TROUBLES = {
    "timeout": "Your function did not finish in time, even on a small input. Look for a loop whose "
    "condition never changes.",
    "input": "Your function calls `input()`. All that it needs is in its arguments.",
    "exit": "Your function calls `exit()`. Use `return` to hand back the answer.",
    "numba": "Your function is right as plain Python, but Numba cannot compile it. Numba knows "
    "only a part of NumPy, and each variable must keep one type. Write the line below with loops "
    "or simpler calls, and put `@njit` on any function of yours that it calls.",
}
NOT_COMPILED = (
    "Your function gives the right answers, but this exercise asks for compiled code. Put `@njit` "
    "on the line above its `def`, and see that NUMBA_DISABLE_JIT is not set."
)
RIGHT_BUT_FOR_AN_EDGE = "Your answer is right on ordinary inputs, but not on this one."
CONSTANT = (
    "Your function returns the same thing whatever it is given. Work the answer out from the "
    "arguments, not from numbers typed in or from variables elsewhere in the notebook."
)
ERROR_ADVICE = {
    "NameError": "Check the spelling, and run the cells above this one.",
    "No module named": "That package is not installed here. The exercises need none beyond the "
    "course's own.",
    "UnboundLocalError": "A variable is read before it has been given a value.",
    "IndexError": "Indices run from 0 to the length minus 1, with at most one for each axis.",
    "ZeroDivisionError": "Something that you divide by is zero on this input.",
    "RecursionError": "It calls itself without end.",
    "Singular matrix": "The matrix that you solve with has no inverse. Is it the one you meant?",
    "must be square": "Only a square matrix can be solved with or inverted.",
    "mismatch in its core": "The sizes do not fit. `A @ B` needs as many columns in A as rows in "
    "B: print the shapes, and look for a missing `.T`.",
    "broadcast": "The shapes do not fit. `*` works entry by entry, and `@` is the matrix product.",
    "truth value": "`if`, `and`, `max` and `min` take single values. For arrays use `np.where`, "
    "`&`, `np.maximum` and `np.minimum`.",
    "same number of dimensions": "`np.hstack`, `np.vstack` and `np.concatenate` do not turn a flat "
    "vector into a column. `np.column_stack([X, v])` does, and so does `v[:, None]`.",
    "must match exactly": "The pieces that you stack do not fit. Side by side they need equally "
    "many rows, and one above the other equally many columns: print their shapes.",
    "stack() takes": "The pieces to stack go in one list: `np.column_stack([X, v])`.",
    "as a data type": "A shape is one argument, in brackets of its own: `np.ones((m, 1))`.",
    "not aligned": "The sizes do not fit. A product needs as many columns on its left as rows on "
    "its right: print the shapes, and look for a missing `.T`.",
    "dimensional array given": "That function needs a matrix, and was given a vector or a number. "
    "The product of two flat vectors is one number, and `np.outer` makes a matrix of them.",
    "inhomogeneous": "The items of a list differ in shape, so they cannot form an array.",
    "with a sequence": "A whole array is being stored in the place of one number.",
    "converted to Python scalars": "An array is used where one number is needed. The functions of "
    "`math` take one number, and those of `np` take arrays.",
    "values to unpack": "The names on the left of `=` are not as many as the items on its right.",
    "interpreted as an integer": "A count must be a whole number. `/` always gives a float, and "
    "`//` keeps whole numbers whole.",
    "Cannot cast ufunc": "An integer array cannot take fractions. Make it with `dtype=float`.",
    "bitwise_xor": "A power is `**` in Python. `^` is an operation on bits.",
    "for ^:": "A power is `**` in Python. `^` is an operation on bits.",
    "not callable": "Round brackets call a function. Index with square ones, and write `*` in a "
    "product such as `2 * (x - c)`.",
    "'NoneType'": "Something is None. `append` and `sort` change a list in place and return "
    "None, as does a function with no `return`.",
    "'list'": "A list has no arithmetic. Make it an array first, with `np.array`.",
}


@dataclass(frozen=True)
class Verdict:
    """True if the answer passed.

    message
        The diagnosis, in our words.
    quote
        The learner's own line and exception, where there was one.
    inputs, got, expected, printed
        The smallest arguments that reveal the fault, and what came of them.
    """

    status: Literal["passed", "failed", "todo"]
    message: str
    quote: str = ""
    inputs: tuple[Any, ...] = ()
    got: Value = None
    expected: Value = None
    printed: str = ""

    def __bool__(self) -> bool:
        return self.status == "passed"

    def __repr__(self) -> str:
        return f"<{self.status}>"

    def _ipython_display_(self) -> None:
        """`check` has shown it already."""


def judge(exercise: Exercise, run: Run, seed: int) -> Verdict:
    cases = draw_cases(exercise, seed)
    keys = [case.key for case in cases]
    outcomes = run(keys, False)
    verdict = _assess(exercise, cases, outcomes)
    jitted = any(outcome.jitted for outcome in outcomes)
    if verdict and exercise.compiled and not jitted:
        return Verdict("failed", NOT_COMPILED)
    if not (verdict and jitted):
        return verdict
    if any(map(callable, arguments(exercise, keys[0]))):
        note = "It ran as plain Python, since compiled code cannot call the functions it is given."
        return replace(verdict, message=f"{verdict.message} {note}")
    verdict = _assess(exercise, cases, run(keys, True))
    if verdict.message == TROUBLES["numba"] and not exercise.compiled:
        return replace(verdict, message=f"{verdict.message} Or else remove `@njit`.")
    if verdict or verdict.message == TROUBLES["numba"]:
        return verdict
    note = "Your function is right as plain Python, but not when compiled."
    return replace(verdict, message=f"{note} {verdict.message}")


def _assess(exercise: Exercise, cases: Sequence[Case], outcomes: Sequence[Outcome]) -> Verdict:
    if (refusal := _refusal(exercise, outcomes[-1])) is not None:
        return refusal
    outcomes = [
        replace(outcome, value=arranged_like(outcome.value, case.expected))
        for outcome, case in zip(outcomes, cases, strict=False)
    ]
    faults = (k for k, outcome in enumerate(outcomes) if not _is_right(exercise, cases[k], outcome))
    first = next(faults, None)
    if first is None and len(outcomes) == len(cases):
        return Verdict("passed", f"`{exercise.name}` is right on all {len(cases)} inputs.")
    if first is None:
        return Verdict("failed", "Your function was not run on all the inputs.")
    # One fault at a time: the edges are left out of it until the ordinary inputs are right.
    count = len(cases) if cases[first].is_edge else sum(not case.is_edge for case in cases)
    message = _known_mistake(exercise, tuple(cases), outcomes, count)
    if not message:
        first, message = _diagnose(exercise, cases[:count], outcomes[:count], first)
    case, outcome = cases[first], outcomes[first]
    return Verdict(
        "failed",
        message + _first_wrong_iterate(exercise, outcome.value, case.expected),
        quote=outcome.quote,
        inputs=arguments(exercise, case.key),
        got=outcome.value,
        expected=case.expected,
        printed=outcome.printed,
    )


def _diagnose(
    exercise: Exercise, cases: Sequence[Case], outcomes: Sequence[Outcome], first: int
) -> tuple[int, str]:
    """The input to show, and what to say, of an answer that is none of the known mistakes."""
    trouble = _trouble(exercise, outcomes[first])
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


def _is_right(exercise: Exercise, case: Case, outcome: Outcome) -> bool:
    if outcome.trouble or outcome.changed:
        return False
    return exercise.compare.accepts(outcome.value, case.expected, arguments(exercise, case.key))


def _refusal(exercise: Exercise, outcome: Outcome) -> Verdict | None:
    """The verdicts that no particular input explains."""
    name = exercise.name
    if outcome.trouble == "todo":
        if outcome.detail == name:
            advice = "Put your code in place of `raise NotImplementedError()`."
            return Verdict("todo", f"`{name}` is still to do. {advice}")
        return Verdict("todo", f"`{name}` calls `{outcome.detail}`, which is still to do.")
    if outcome.trouble == "borrowed":
        fault = f"Your function calls {outcome.detail}, which does the exercise for you."
        return Verdict("failed", f"{fault} That earns no points. {exercise.rule}")
    if outcome.trouble == "signature":
        call = f"{name}({', '.join(exercise.parameters)})"
        return Verdict("failed", f"Your function must take the arguments of `{call}`.")
    if outcome.trouble == "numba":
        return Verdict("failed", TROUBLES["numba"], outcome.quote)
    return None


def _trouble(exercise: Exercise, outcome: Outcome) -> str | None:
    if outcome.trouble == "error":
        advice = next((text for sign, text in ERROR_ADVICE.items() if sign in outcome.detail), "")
        return f"Your function raised an error. {advice}".strip()
    if outcome.trouble:
        return TROUBLES.get(outcome.trouble, "Your function failed.")
    if outcome.changed:
        name = outcome.changed
        return (
            f"Your function changed its input `{name}`, which belongs to the caller. `{name} -= …` "
            f"and `{name}[i] = …` write into that array: begin with `{name} = {name}.copy()`."
        )
    return None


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
        ) and not all(map(_is_right, [exercise] * count, cases, traces)):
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
    right = [_is_right(exercise, *pair) for pair in zip(cases, outcomes, strict=False)]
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


def _first_wrong_iterate(exercise: Exercise, got: Value, expected: Value) -> str:
    found = paths(exercise, got, expected)
    if found is None:
        return ""
    row = f"number {found[2]}" if found[2] else "the start, in row 0"
    return f" The first iterate that differs is {row}."
