"""What a learner calls in a sheet: `begin`, `check`, `hint`, `show_solution` and `summary`."""

import os
import secrets
import sys
from collections import Counter
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from lsqlearn.course.exercises import replies
from lsqlearn.course.exercises.catalogue import find_sheet
from lsqlearn.course.exercises.checking.attempt import attempt
from lsqlearn.course.exercises.checking.judge import Verdict, judge
from lsqlearn.course.exercises.checking.watch import current_shell
from lsqlearn.course.exercises.progress import records
from lsqlearn.course.exercises.progress.saved import read
from lsqlearn.course.exercises.progress.standing import standings
from lsqlearn.course.exercises.sheet import Exercise, Sheet
from lsqlearn.course.exercises.stale import Leftovers

GRADING = "LSQLEARN_GRADING"
"""Set in the grader's kernels. It makes its own checks, so those of the sheet need not run."""

PRACTICE_SEED = 0


@dataclass
class _Session:
    sheet: Sheet
    folder: Path
    checked: dict[str, tuple[Any, Verdict]] = field(default_factory=dict)
    hints_given: Counter[str] = field(default_factory=Counter)


_session: _Session | None = None


def begin(sheet: str | int) -> None:
    """Say which sheet this notebook is: "02-normal-equations", its number, or a .py file."""
    global _session
    found = find_sheet(str(sheet))
    if _session is None or _session.sheet is not found:
        _session = _Session(found, Path.cwd())
    if shell := current_shell():
        _leftovers(shell)


def check(answer: Any) -> Verdict:
    """Try your function on inputs from tiny to larger, and say what is wrong with it.

    The result is true if it passed. If not, its ``.inputs`` are arguments that reveal the fault.
    """
    if GRADING in os.environ:
        return Verdict("passed", "")
    session, exercise, answer = _identify(answer)
    if not callable(answer):
        raise TypeError(f"{exercise.name} is no longer a function. Run its `def` cell again.")
    # nbgrader gives no marks for a cell that raises, and full marks otherwise.
    marking = "NBGRADER_EXECUTION" in os.environ
    if not marking and (complaint := _staleness(exercise.name)):
        replies.show_stale(complaint)
        return Verdict("failed", complaint)
    seed = secrets.randbits(62) if marking else PRACTICE_SEED
    verdict = _waiting(session.sheet, exercise, sys._getframe(1).f_globals)
    if verdict is None:
        verdict = judge(exercise, partial(attempt, exercise, answer), seed)
    session.checked[exercise.name] = answer, verdict
    record = None
    if verdict.status != "todo" and not marking:
        record = records.keep(session.folder, session.sheet, exercise.name, answer, bool(verdict))
    replies.show_verdict(exercise, verdict, record)
    if marking and not verdict:
        raise AssertionError(verdict.message)
    return verdict


def hint(answer: Any) -> None:
    """Show one more hint for this exercise each time."""
    session, exercise, _ = _identify(answer)
    session.hints_given[exercise.name] += 1
    replies.show_hints(exercise, session.hints_given[exercise.name])


def show_solution(answer: Any) -> None:
    """Show the solution of an exercise, or of the written problem with this name."""
    problems = _current().sheet.problems
    if isinstance(answer, str) and answer in problems:
        replies.show_worked_solution(problems[answer])
    else:
        replies.show_solution(_identify(answer)[1])


def solved(answer: Any) -> bool:
    """Whether this very function passed its last check."""
    checked = _session.checked.items() if _session else ()
    return any(
        function is answer and verdict and not _staleness(name)
        for name, (function, verdict) in checked
    )


def summary() -> None:
    """Say which exercises of this sheet have passed, and which are left."""
    namespace = sys._getframe(1).f_globals
    session = _current()
    sheet = session.sheet
    now = {name for name in sheet.exercises if solved(namespace.get(name))}
    replies.show_summary(sheet, now, _passed_earlier(session, namespace) - now)


def _passed_earlier(session: _Session, namespace: dict[str, Any]) -> set[str]:
    """The answers whose present code has a pass on record, as after a restart of the kernel.

    That code is the kernel's, if the answer's cell has been run, and otherwise the saved sheet's.
    """
    shell, sheet = current_shell(), session.sheet
    if not shell or GRADING in os.environ:
        return set()
    history = shell.history_manager.input_hist_raw
    (saved,) = standings(session.folder, [sheet], deep=False)  # it may be a whole home folder
    copy = read(saved.path) if saved.states and saved.path else None

    def has_passed(name: str) -> bool:
        if name not in namespace:
            return name in saved.done
        refuted = name in session.checked and session.checked[name][0] is namespace[name]
        verdicts = records.verdicts(session.folder, sheet, name, copy.records if copy else ())
        return not (refuted or _staleness(name)) and verdicts.get(
            records.fingerprint(history, name), False
        )

    return set(filter(has_passed, sheet.exercises))


@cache
def _leftovers(shell: Any) -> Leftovers:
    return Leftovers(shell)


def _staleness(name: str) -> str | None:
    shell = current_shell()
    return _leftovers(shell).complaint(name) if shell else None


def _waiting(sheet: Sheet, exercise: Exercise, namespace: dict[str, Any]) -> Verdict | None:
    """A check that calls another of the learner's answers is only as right as that answer."""
    for name in exercise.recording.needs if exercise.recording else ():
        other, answer = sheet.exercises[name], namespace.get(name)
        if not (callable(answer) and judge(other, partial(attempt, other, answer), PRACTICE_SEED)):
            return Verdict("todo", f"This check uses your `{name}`. Make that one pass first.")
    return None


def _current() -> _Session:
    if _session is None:
        raise ValueError('Run the first cell of the sheet, the one with begin("..."), and retry.')
    return _session


def _identify(answer: Any) -> tuple[_Session, Exercise, Any]:
    """The exercise that a function, or its name, stands for in the learner's notebook."""
    session, namespace = _current(), sys._getframe(2).f_globals
    exercises = session.sheet.exercises
    if isinstance(answer, str):
        names, answer = [answer], namespace.get(answer)
    else:
        names = [name for name in exercises if name in namespace and namespace[name] is answer]
        names = names or [getattr(answer, "__name__", "")]
    if len(names) > 1:
        raise ValueError(f"{' and '.join(names)} are the same function. Write each with its `def`.")
    if names[0] in session.sheet.problems:
        raise ValueError(
            f"{names[0]} is a written problem, so it has no check and no hints. "
            f'Compare your answer with show_solution("{names[0]}").'
        )
    if names[0] not in exercises:
        problems = ", ".join(f'"{name}"' for name in session.sheet.problems)
        raise ValueError(
            "Pass the function itself, with no brackets after it, and keep the name that the sheet "
            f"gave it. The exercises of {session.sheet.name} are {', '.join(exercises) or 'none'}."
            + (f" Its written problems are {problems}." if problems else "")
        )
    return session, exercises[names[0]], answer
