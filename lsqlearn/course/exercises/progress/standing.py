"""Where a learner stands, judged from their saved sheets and the records that `check` left."""

from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from lsqlearn.course.exercises.progress import records
from lsqlearn.course.exercises.progress.handed_in import Found, find_copies
from lsqlearn.course.exercises.progress.saved import Saved, definition, is_stub, mentions_def
from lsqlearn.course.exercises.sheet import Exercise, Sheet


class State(Enum):
    DONE = "done"
    NOT_STARTED = "not started"
    FAILING = "checked, and not right yet"
    UNCHECKED = "written, but not checked as it stands: run its cell and its check"
    EDITED = "passed once, but the saved code differs: run its cell and its check, then save"
    UNSAVED = "passed, but the saved sheet does not hold that answer: save it in Jupyter"
    TRIED_UNSAVED = "tried, but the saved sheet holds no answer"


@dataclass(frozen=True)
class Standing:
    """One sheet. It has no path if it is missing, and ``damage`` says why it cannot be read."""

    sheet: Sheet
    path: Path | None
    states: dict[str, State]
    damage: str = ""

    @property
    def done(self) -> list[str]:
        return [name for name, state in self.states.items() if state is State.DONE]

    @property
    def begun(self) -> int:
        return sum(state is not State.NOT_STARTED for state in self.states.values())


def standings(folder: Path, sheets: list[Sheet], deep: bool = True) -> list[Standing]:
    found = find_copies([folder], sheets, deep)
    return [_standing(sheet, found[sheet.name]) for sheet in sheets]


def _standing(sheet: Sheet, found: Found) -> Standing:
    copies = [
        Standing(
            sheet, saved.path, {n: _state(saved, sheet, e) for n, e in sheet.exercises.items()}
        )
        for saved in found.copies
    ]
    best = max(copies, key=lambda copy: (len(copy.done), copy.begun), default=None)
    if found.damaged and not (best and best.begun):
        path, damage = found.damaged[0]
        return Standing(sheet, path, {}, damage)
    return best or Standing(sheet, None, {})


def _state(saved: Saved, sheet: Sheet, exercise: Exercise) -> State:
    verdicts = records.verdicts(saved.path.parent, sheet, exercise.name, saved.records)
    verdict = verdicts.get(records.fingerprint(saved.code, exercise.name))
    if verdict:
        return State.DONE
    newest_passed = bool(verdicts) and list(verdicts.values())[-1]
    if verdict is False:
        return State.UNSAVED if newest_passed else State.FAILING
    code = definition(saved.code, exercise.name)
    unparsed = not code and any(mentions_def(cell, exercise.name) for cell in saved.code)
    if unparsed or (code and not is_stub(code[0], exercise)):
        return State.EDITED if any(verdicts.values()) else State.UNCHECKED
    if not verdicts:
        return State.NOT_STARTED
    return State.UNSAVED if newest_passed else State.TRIED_UNSAVED
