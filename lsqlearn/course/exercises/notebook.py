"""A sheet as a notebook with nbgrader's metadata: the learner's version, or the teacher's."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lsqlearn.course.exercises.sheet import Exercise, Sheet
from lsqlearn.course.exercises.source import BEGIN, END
from lsqlearn.course.outputs import KERNEL

VERSION = 1
BLANK = "YOUR ANSWER HERE"

HOW_TO = """\
Run the cell below first. For each exercise, put your code in place of \
`raise NotImplementedError()`, run its cell, and run the `check` under it, which says what is \
wrong and shows a small input that reveals it. Keep each function's name.{either} If you are \
stuck, type `hint({name})` in a new cell for one hint at a time{more}."""
COMPILED_OR_NOT = " Plain Python and `@njit` both work."
OR_THE_SOLUTION = ", or `show_solution({name})` for the answer"

# nbgrader puts this back before it marks, which undoes any `check` of the student's own.
RESTORE_CHECK = """\
### BEGIN HIDDEN TESTS
from lsqlearn.course.exercises import check
{more}### END HIDDEN TESTS
"""


def build(
    sheet: Sheet, solutions: bool = False, hidden: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """The notebook's JSON, without outputs. ``hidden`` adds lines to exercises' hidden tests."""
    cells = list(_cells(sheet, solutions, hidden or {}))
    for number, cell in enumerate(cells):
        cell["id"] = cell["metadata"].get("nbgrader", {}).get("grade_id", f"cell-{number}")[:64]
    about = {"version": VERSION, "sheet": sheet.name, "digest": _digest(cells)}
    metadata = {"kernelspec": KERNEL, "lsqlearn": about}
    return {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}


def is_as_built(path: Path) -> bool:
    """Whether a file is a sheet that nobody has edited, and that may thus be built again."""
    try:
        notebook = json.loads(path.read_bytes())
        return notebook["metadata"]["lsqlearn"]["digest"] == _digest(notebook["cells"])
    except (ValueError, LookupError, TypeError):
        return False


def called_by(sheet: Sheet) -> str:
    """What its notebook passes to `begin`."""
    return Path(sheet.file).name if sheet.file else sheet.name


def _digest(cells: list[dict[str, Any]]) -> str:
    sources = json.dumps(["".join(cell["source"]) for cell in cells])
    return hashlib.sha256(sources.encode()).hexdigest()[:16]


def _cells(sheet: Sheet, solutions: bool, hidden: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    yield _cell("markdown", _opening(sheet))
    if sheet.problems or any(isinstance(c, Exercise) or c.kind == "code" for c in sheet.contents):
        yield _cell("code", _setup(sheet), "setup", locked=True)
    for part in sheet.contents:
        if isinstance(part, Exercise):
            number = list(sheet.exercises).index(part.name) + 1
            yield from _exercise_cells(part, number, solutions, hidden.get(part.name, ""))
        elif part.kind == "given":
            yield _cell("code", part.source, f"{part.name}-given", locked=True)
        elif part.kind == "written":
            text = part.source if solutions else BLANK
            yield _cell("markdown", text, part.name, solution=True, grade=True, points=part.points)
        else:
            yield _cell(part.kind, part.source)
    if sheet.exercises:
        yield _cell("markdown", "## Where you stand")
        yield _cell("code", "summary()")


def _opening(sheet: Sheet) -> str:
    number = sheet.name.partition("-")[0]
    heading = f"# Exercises {number}: {sheet.title}" if number.isdigit() else f"# {sheet.title}"
    paragraphs = [heading, sheet.introduction]
    if sheet.chapter:
        paragraphs.append(f"This sheet goes with [this chapter]({sheet.chapter}).")
    elif not sheet.file:
        paragraphs.append(
            f"This sheet goes with [chapter {number}](../notebooks/{sheet.name}.ipynb)."
        )
    if sheet.exercises:
        name = next(iter(sheet.exercises))
        more = "" if sheet.file else OR_THE_SOLUTION.format(name=name)
        either = "" if any(e.compiled for e in sheet.exercises.values()) else COMPILED_OR_NOT
        paragraphs.append(HOW_TO.format(name=name, either=either, more=more))
    return "\n\n".join(paragraphs)


def _setup(sheet: Sheet) -> str:
    imports = (
        f"import numpy as np\n\n{sheet.imports}\n" if sheet.imports else "import numpy as np\n\n"
    )
    if sheet.exercises:
        tools = "begin, check, hint, show_solution, solved, summary"
    elif sheet.problems:
        tools = "begin, show_solution"
    else:
        return imports
    return f'{imports}from lsqlearn.course.exercises import {tools}\n\nbegin("{called_by(sheet)}")'


def _exercise_cells(
    exercise: Exercise, number: int, solutions: bool, hidden: str
) -> Iterator[dict[str, Any]]:
    name, points = exercise.name, exercise.points
    label = f"*{exercise.kind.capitalize()}, {points} point{'s' * (points != 1)}.* {exercise.rule}"
    yield _cell("markdown", f"## {number}. {exercise.title}\n\n{exercise.text}\n\n{label}")
    worked = exercise.marked_text.replace(BEGIN, f"##{BEGIN}").replace(END, f"##{END}")
    yield _cell("code", worked if solutions else exercise.stub_text, name, solution=True)
    test = f"{RESTORE_CHECK.format(more=hidden) if solutions else ''}check({name})"
    yield _cell("code", test, f"{name}-check", grade=True, locked=True, points=points)


def _cell(kind: str, source: str, grade_id: str = "", **role: Any) -> dict[str, Any]:
    cell: dict[str, Any] = {"cell_type": kind, "metadata": {}, "source": source.rstrip()}
    if grade_id:
        plain = {"grade": False, "solution": False, "locked": False, "task": False}
        cell["metadata"]["nbgrader"] = plain | role | {"grade_id": grade_id, "schema_version": 3}
    if kind == "code":
        cell |= {"execution_count": None, "outputs": []}
    return cell
