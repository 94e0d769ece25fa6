"""A table that is safe to open in a spreadsheet, and never written at the cost of another."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

from lsqlearn.course.files import copy_permissions, write_atomically

# Where the list separator is a semicolon, a spreadsheet starts a new cell after each one.
_FORMULA = re.compile(r'(^|[;\t\r\n])(?=(?:[^\S\r\n]|")*+[=+\-@＝＋－＠])')
# What a spreadsheet would read as a number or a date, and show otherwise: 007, 1e5, 3-4.
_NUMBER_LIKE = re.compile(r"(?![1-9]\d{0,10}$)\d[\d.,:/eE%+-]*$")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f]")


def write_table(
    out: Path, columns: Sequence[str], rows: Iterable[Sequence[str | float]]
) -> Path | None:
    """Returns where an earlier, different file was kept. It may hold marks entered by hand."""
    text = io.StringIO(newline="")
    csv.writer(text).writerow(map(as_text, columns))
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_cell, row) for row in rows)
    # Excel takes a file for UTF-8 only if it begins with the mark.
    content = text.getvalue().encode("utf-8-sig", errors="backslashreplace")
    kept = None
    if out.exists() and (earlier := out.read_bytes()) != content:
        names = (out.with_name(f"{out.stem}.earlier-{k}{out.suffix}") for k in count(1))
        kept = next(name for name in names if not name.exists())
        write_atomically(kept, earlier)
        copy_permissions(out, kept)
    write_atomically(out.resolve(), content)
    return kept


def as_text(cell: str) -> str:
    """Put an apostrophe before anything that a spreadsheet would compute or convert."""
    return f"'{cell}" if _NUMBER_LIKE.match(cell) else _FORMULA.sub(r"\1'", cell)


def as_typed(cell: str) -> str:
    """Undo `as_text`."""
    bare = re.sub(r"(^|[;\t\r\n])'", r"\1", cell)
    return bare if as_text(bare) == cell else cell


def one_line(text: str) -> str:
    return re.sub(r"[\s\x00-\x1f]+", " ", text)


def _cell(cell: str | float) -> str | float:
    if isinstance(cell, str):
        return as_text(_CONTROLS.sub(" ", cell))
    return int(cell) if cell == int(cell) else cell
