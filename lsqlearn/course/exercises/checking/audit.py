"""Testing an exercise's check, with answers run from their text as in a learner's notebook."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from lsqlearn.course.exercises.checking.attempt import attempt
from lsqlearn.course.exercises.checking.cases import draw_cases
from lsqlearn.course.exercises.checking.judge import Verdict, judge
from lsqlearn.course.exercises.sheet import Exercise, Sheet


def faults(sheet: Sheet, exercise: Exercise, seeds: Sequence[int]) -> Iterator[str]:
    """Each way in which the check would misjudge an answer that the author has foreseen."""
    solution = exercise.solution_text
    for seed in seeds:
        verdict_on = partial(judge_text, sheet, exercise, seed=seed)
        right = {"the solution": solution} | {
            f"alternative {number}": variant(solution)
            for number, variant in enumerate(exercise.alternatives, 1)
        }
        for label, text in right.items():
            if not (verdict := verdict_on(text)):
                yield f"seed {seed}: {label} fails: {verdict.message} {verdict.quote}"
        if verdict_on(exercise.stub_text).status != "todo":
            yield f"seed {seed}: the stub is not reported as still to do"
        for case in draw_cases(exercise, seed)[::3]:
            if judge(exercise, partial(attempt, exercise, _constant(case.expected)), seed):
                yield f"seed {seed}: the constant {case.expected} passes"
        for diagnosis, variant in exercise.mistakes.items():
            verdict = verdict_on(variant(solution))
            if not verdict.message.startswith(diagnosis):
                yield f"seed {seed}: the mistake {diagnosis!r} is told: {verdict.message}"


def judge_text(sheet: Sheet, exercise: Exercise, text: str, seed: int = 0) -> Verdict:
    """The verdict on a cell, run below the sheet's imports, helpers and earlier solutions."""
    namespace = surroundings(sheet, exercise)
    exec(text, namespace)
    return judge(exercise, partial(attempt, exercise, namespace[exercise.name]), seed)


def surroundings(sheet: Sheet, exercise: Exercise) -> dict[str, Any]:
    """The names in a learner's notebook that is solved down to this exercise."""
    namespace: dict[str, Any] = {"__name__": "__main__"}
    exec(f"import numpy as np\n{sheet.imports}", namespace)
    for part in sheet.contents[: sheet.contents.index(exercise)]:
        if isinstance(part, Exercise):
            exec(part.solution_text, namespace)
        elif part.kind == "given":
            exec(part.source, namespace)
    return namespace


def _constant(value: Any) -> Any:
    """Made outside this package, or it would fail as a call of the library."""
    return eval("lambda *inputs: value", {"__name__": "__main__", "value": value})
