"""Running an answer on each input. This alone happens in the learner's own process."""

import inspect
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any

import numpy as np
from numba.core.errors import NumbaError

from lsqlearn.course.exercises.checking import watch
from lsqlearn.course.exercises.checking.cases import Key, arguments
from lsqlearn.course.exercises.checking.watch import AskedForInput, OutOfTime, Watch
from lsqlearn.course.exercises.sheet import Exercise
from lsqlearn.course.exercises.values import Value, plain
from lsqlearn.course.numba_errors import quote_line, summarise

SECONDS = 5.0


@dataclass
class Outcome:
    """What one call came to.

    trouble, detail
        Why there is no value: "todo", "borrowed", "signature", "timeout", "input", "exit",
        "numba" or "error", with the name or the message that belongs to it.
    line
        The learner's line on which it happened.
    changed
        The name of an input that the call altered.
    """

    value: Value = None
    trouble: str = ""
    detail: str = ""
    line: str = ""
    changed: str = ""
    printed: str = ""
    jitted: bool = False

    @classmethod
    def of_error(cls, error: BaseException, line: str = "") -> "Outcome":
        """An answer is matched to a known mistake by this text, so both are worded here."""
        return cls(trouble="error", detail=f"{type(error).__name__}: {error}"[:400], line=line)

    @property
    def quote(self) -> str:
        return "\n".join(filter(None, [self.line, self.detail]))


def attempt(
    exercise: Exercise,
    answer: Callable[..., Any],
    keys: Sequence[Key],
    compiled: bool,
    seconds: float = SECONDS,
) -> list[Outcome]:
    """An outcome for each key, ending early where more calls could tell nothing new."""
    outcomes = []
    for key in keys:
        outcomes.append(_call(exercise, answer, key, Watch(exercise, seconds, compiled)))
        if outcomes[-1].trouble not in ("", "error"):
            break
    return outcomes


def _call(exercise: Exercise, answer: Callable[..., Any], key: Key, watcher: Watch) -> Outcome:
    inputs = arguments(exercise, key)
    try:
        outcome = Outcome(plain(watcher.call(answer, inputs)))
    except (Exception, SystemExit, OutOfTime) as error:
        outcome = _failure(error, answer, inputs)
    if watcher.borrowed:
        outcome = Outcome(trouble="borrowed", detail=watcher.borrowed)
    for name, now, before in zip(
        exercise.parameters, inputs, arguments(exercise, key), strict=False
    ):
        if not _intact(now, before):
            outcome.changed = outcome.changed or name
    outcome.printed = watcher.printed.getvalue()
    outcome.jitted = _is_kernel(answer) if exercise.compiled else watcher.jitted
    return outcome


def _is_kernel(answer: Callable[..., Any]) -> bool:
    """Compiled as a whole. In object mode the interpreter would still do the work."""
    return bool(getattr(answer, "targetoptions", {}).get("nopython"))


def _intact(now: Any, before: Any) -> bool:
    if isinstance(before, list | tuple):
        return len(now) == len(before) and all(map(_intact, now, before))
    if isinstance(before, np.ndarray):
        return now.shape == before.shape and now.tobytes() == before.tobytes()
    return True


def _failure(error: BaseException, answer: Callable[..., Any], inputs: Sequence[Any]) -> Outcome:
    frames = _learners_frames(error)
    line = quote_line(frames[-1][0].f_code.co_filename, frames[-1][1]) if frames else ""
    if isinstance(error, NotImplementedError) and frames and not isinstance(error, NumbaError):
        unfinished = frames[-1][0].f_code.co_qualname.partition(".")[0]
        return Outcome(trouble="todo", detail=unfinished, line=line)
    for kind, trouble in (OutOfTime, "timeout"), (AskedForInput, "input"), (SystemExit, "exit"):
        if isinstance(error, kind):
            return Outcome(trouble=trouble, line=line)
    if isinstance(error, NumbaError) or type(error).__module__.startswith("numba."):
        what, where = summarise(error)
        return Outcome(trouble="numba", detail=what[:400], line=where)
    if isinstance(error, TypeError) and not _accepts(answer, inputs):
        return Outcome(trouble="signature")
    return Outcome.of_error(error, line)


def _learners_frames(error: BaseException) -> list[tuple[FrameType, int]]:
    """The frames in the namespace where the answer was written, outermost first."""
    frames = list(traceback.walk_tb(error.__traceback__))
    ours = [k for k, (frame, _) in enumerate(frames) if frame.f_code is Watch._run.__code__]
    beneath = frames[ours[-1] + 1 :] if ours else []
    beneath = [entry for entry in beneath if entry[0].f_globals is not vars(watch)]
    return [entry for entry in beneath if entry[0].f_globals is beneath[0][0].f_globals]


def _accepts(answer: Callable[..., Any], inputs: Sequence[Any]) -> bool:
    try:
        inspect.signature(answer).bind(*inputs)
    except (TypeError, ValueError):
        return False
    return True
