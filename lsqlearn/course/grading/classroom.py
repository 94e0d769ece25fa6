"""Marking every sheet of every student, several at a time."""

from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from lsqlearn.course.exercises.checking.cases import draw_cases
from lsqlearn.course.exercises.progress.saved import Saved
from lsqlearn.course.exercises.sheet import Sheet
from lsqlearn.course.grading import written
from lsqlearn.course.grading.kernel import Limits
from lsqlearn.course.grading.marking import Mark, mark_sheet
from lsqlearn.course.grading.roll import Student
from lsqlearn.course.imports import update_imports

MOST_COPIES = 5


class Row(NamedTuple):
    """An exercise. ``example`` is the input on which it failed."""

    sheet: str
    exercise: str
    points: int
    max_points: int
    feedback: str
    example: str


class Written(NamedTuple):
    """An answer in words. ``note`` says why there is no text."""

    sheet: str
    exercise: str
    max_points: int
    text: str
    note: str
    needs_reading: bool


class Result(NamedTuple):
    """``about`` holds remarks on each sheet, and ``notes`` those that the teacher should see."""

    student: Student
    rows: list[Row]
    written: list[Written]
    about: dict[str, list[str]]
    notes: list[str]

    @property
    def parts(self) -> list[Row | Written]:
        return [*self.rows, *self.written]


def mark_class(
    students: Sequence[Student], sheets: Sequence[Sheet], limits: Limits, seed: int, jobs: int
) -> Generator[Result, None, None]:
    """Each student in turn. Close the iterator to stop the work."""
    # This also compiles what the exercises need of the library, on nobody's clock.
    for sheet in sheets:
        if any(student.found[sheet.name].copies for student in students):
            for exercise in sheet.exercises.values():
                draw_cases(exercise, seed)
    # A sheet from an earlier release imports from where things then were.
    for found in (found for student in students for found in student.found.values()):
        found.copies = [replace(s, code=tuple(update_imports(s.code)[0])) for s in found.copies]
    pool = ThreadPoolExecutor(jobs)
    try:
        work = [[pool.submit(_mark, one, s, limits, seed) for s in sheets] for one in students]
        for student, futures in zip(students, work, strict=True):
            yield _joined(student, [future.result() for future in futures])
    finally:
        limits.stop.set()
        pool.shutdown(cancel_futures=True)


def _joined(student: Student, parts: Sequence[Result]) -> Result:
    notes = [*student.notes, *(note for part in parts for note in part.notes)]
    if not any(found.copies or found.damaged for found in student.found.values()):
        files = student.files()
        more = f" and {len(files) - 5} more" if len(files) > 5 else ""
        notes.append(f"No sheet was found. Handed in: {', '.join(files[:5]) or 'nothing'}{more}.")
    return Result(
        student,
        [row for part in parts for row in part.rows],
        [answer for part in parts for answer in part.written],
        {name: remarks for part in parts for name, remarks in part.about.items()},
        list(dict.fromkeys(notes)),
    )


def _mark(student: Student, sheet: Sheet, limits: Limits, seed: int) -> Result:
    found = student.found[sheet.name]
    words = {saved.path: written.answers(sheet, saved.path) for saved in found.copies}
    marks, best, notes = _best_copy(student, sheet, words, limits, seed)
    unreadable = found.damaged or ([] if found.copies else found.unidentified)
    notes += [f"{student.shown(path)} is damaged: {why}." for path, why in unreadable[:3]]
    absence = ""
    if best is None:
        absence = "The sheet cannot be read." if found.damaged else "The sheet is missing."
        marks = dict.fromkeys(sheet.exercises, Mark(0, absence))
    rows = [
        Row(
            sheet.name, name, mark.points, sheet.exercises[name].points, mark.feedback, mark.example
        )
        for name, mark in marks.items()
    ]
    copies = [words[path] for path in sorted(words, key=lambda path: path != best)]
    answers = [_written(sheet, name, copies, absence) for name in written.questions(sheet)]
    about = [*notes, *(student.notes if absence else [])]
    return Result(student, rows, answers, {sheet.name: about}, notes)


def _written(sheet: Sheet, name: str, copies: Sequence[dict[str, str]], absence: str) -> Written:
    """The marked copy's answer, or failing that another's."""
    texts = [answers[name] for answers in copies if name in answers]
    text = next(filter(None, texts), "")
    lost = not (texts or absence)
    note = "The notebook has no cell for this answer." if lost else absence or "No answer."
    points = written.questions(sheet)[name]
    return Written(sheet.name, name, points, text, "" if text else note, bool(text) or lost)


def _best_copy(
    student: Student, sheet: Sheet, words: dict[Path, dict[str, str]], limits: Limits, seed: int
) -> tuple[dict[str, Mark], Path | None, list[str]]:
    """Dates do not survive mail and archives, so among copies the one with most points counts."""
    distinct: dict[object, Saved] = {}
    for saved in student.found[sheet.name].copies:
        distinct.setdefault((saved.code, *words[saved.path].items()), saved)
    copies = list(distinct.values())
    if not copies:
        return {}, None, []
    marked = {saved.path: mark_sheet(sheet, saved, limits, seed) for saved in copies[:MOST_COPIES]}
    best = max(marked, key=lambda path: _merit(marked[path], words[path]))
    notes = []
    if len(copies) > 1:
        others = ", ".join(student.shown(path) for path in marked if path != best)
        notes.append(
            f"Marked {student.shown(best)}, the best of {len(marked)} differing copies. "
            f"Passed over: {others}."
        )
    if unmarked := [student.shown(saved.path) for saved in copies[MOST_COPIES:]]:
        notes.append(f"{len(unmarked)} more were not marked: {', '.join(unmarked[:10])}.")
    return marked[best], best, notes


def _merit(marks: dict[str, Mark], words: dict[str, str]) -> tuple[int, int, int]:
    attempted = sum(not mark.feedback.startswith("Not attempted") for mark in marks.values())
    return sum(mark.points for mark in marks.values()), attempted, sum(map(len, words.values()))
