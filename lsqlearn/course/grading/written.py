"""Finding a student's answers in words, for a person to mark."""

import json
from itertools import takewhile
from pathlib import Path
from typing import Any

from lsqlearn.course.exercises.notebook import BLANK, build
from lsqlearn.course.exercises.sheet import Cell, Sheet


def questions(sheet: Sheet) -> dict[str, int]:
    """The points of each."""
    cells = (part for part in sheet.contents if isinstance(part, Cell))
    return {cell.name: cell.points for cell in cells if cell.kind == "written"}


def answers(sheet: Sheet, notebook: Path) -> dict[str, str]:
    """An answer is its cell with any that the student added below. It is left out if not found."""
    given = build(sheet)["cells"]
    cells = json.loads(notebook.read_bytes())["cells"]
    landmarks = {_text(cell) for cell in given} - {BLANK}
    roles = {_role(cell) for cell in given} - {""}
    found = {}
    for before, blank in zip(given, given[1:], strict=False):
        if (name := _role(blank)) not in questions(sheet):
            continue
        # Some editors drop a cell's metadata. Its id, or the question above it, then finds it.
        own = [k for k, cell in enumerate(cells) if name in (_role(cell), cell.get("id"))]
        below = [k + 1 for k, cell in enumerate(cells) if _text(cell) == _text(before)]
        if not (own or below):
            continue
        start = own[0] if own else below[0]
        if below and 0 < start - below[0] <= 5 and _text(before) != BLANK:
            start = below[0]
        theirs = takewhile(
            lambda cell, name=name: (
                _text(cell) not in landmarks  # type: ignore[misc]
                and _role(cell) not in roles - {name}
            ),
            cells[start:],
        )
        found[name] = "\n\n".join(filter(None, map(_content, theirs)))
    return found


def _role(cell: dict[str, Any]) -> str:
    try:
        return str(cell["metadata"]["nbgrader"]["grade_id"])
    except (KeyError, TypeError):
        return ""


def _text(cell: dict[str, Any]) -> str:
    source = cell.get("source") or ""
    text = "".join(map(str, source)) if isinstance(source, list) else str(source)
    return text.replace("\r\n", "\n").encode(errors="replace").decode().strip()


def _content(cell: dict[str, Any]) -> str:
    picture = " [A picture is attached: open the notebook.]" if cell.get("attachments") else ""
    return (_text(cell).replace(BLANK, "") + picture).strip()
