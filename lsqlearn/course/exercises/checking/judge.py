"""The verdict on an answer. `check` and the grader both reach theirs here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from lsqlearn.course.exercises.checking.attempt import Outcome
from lsqlearn.course.exercises.checking.cases import Case, Key, arguments, draw_cases
from lsqlearn.course.exercises.checking.diagnosis import diagnose, is_right
from lsqlearn.course.exercises.checking.troubles import TROUBLES
from lsqlearn.course.exercises.sheet import Exercise
from lsqlearn.course.exercises.values import Value, arranged_like

Run = Callable[[Sequence[Key], bool], list[Outcome]]
"""Tries the answer on these inputs: compiled, or with its @njit functions as plain Python."""

NOT_COMPILED = (
    "Your function gives the right answers, but this exercise asks for compiled code. Put `@njit` "
    "on the line above its `def`, and see that NUMBA_DISABLE_JIT is not set."
)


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
    faults = (k for k, outcome in enumerate(outcomes) if not is_right(exercise, cases[k], outcome))
    first = next(faults, None)
    if first is None and len(outcomes) == len(cases):
        return Verdict("passed", f"`{exercise.name}` is right on all {len(cases)} inputs.")
    if first is None:
        return Verdict("failed", "Your function was not run on all the inputs.")
    first, message = diagnose(exercise, cases, outcomes, first)
    case, outcome = cases[first], outcomes[first]
    return Verdict(
        "failed",
        message,
        quote=outcome.quote,
        inputs=arguments(exercise, case.key),
        got=outcome.value,
        expected=case.expected,
        printed=outcome.printed,
    )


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
