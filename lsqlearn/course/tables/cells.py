"""From a text file or a spreadsheet to the cells under the headings that the reader has named.

Knowing the headings settles what would otherwise be a guess: the separator, the sheet, and where
a title ends. No cell is converted here.
"""

import csv
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from inspect import signature
from io import BytesIO, StringIO
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

Grid = list[list[Any]]

# The comma comes late, since a file of one column may use it as a decimal mark.
SEPARATORS = (";", "\t", ",", "|", r"\s+")
SPREADSHEET_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
MOST_LISTED = 10
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060"))


def text_of(cell: Any) -> str:
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)


def folded(cell: Any) -> str:
    """Text without the differences that a person would not count: case, spacing, composition."""
    return " ".join(unicodedata.normalize("NFKC", text_of(cell)).casefold().split())


def listed(rows: pd.Index) -> str:
    more = f" and {len(rows) - MOST_LISTED} more" if len(rows) > MOST_LISTED else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:MOST_LISTED]))}{more}"


def refuse(cells: pd.Series, wrong: pd.Series, fault: str) -> None:
    """Name the column, the rows that are wrong, and the first of their cells."""
    if wrong.any():
        first = cells[wrong].tolist()[0]
        shown = repr(first) if isinstance(first, str | float) else str(first)
        raise ValueError(f"{cells.name}, {listed(cells.index[wrong])}: {shown} {fault}")


def read_cells(file: Any, wanted: Sequence[str], options: dict[str, Any]) -> pd.DataFrame:
    """The rows under the headings, less empty ones. ``attrs["sheet"]`` names one among several.

    An empty cell is None. The columns wanted have those names, however the file spells them.
    """
    known = [*signature(pd.read_csv).parameters, *signature(pd.read_excel).parameters]
    if unknown := [name for name in options if name not in known]:
        like = get_close_matches(unknown[0], known, 1)
        advice = f" Did you mean {like[0]}?" if like else ""
        raise ValueError(f"There is no option {unknown[0]!r}.{advice}")
    options = dict(options)
    names, header = options.pop("names", None), options.pop("header", None)
    nrows, sheet = options.pop("nrows", None), options.pop("sheet_name", None)
    options.pop("usecols", None)
    content = file.read() if hasattr(file, "read") else Path(file).expanduser().read_bytes()
    is_text = not (isinstance(content, bytes) and content.startswith(SPREADSHEET_STARTS))
    grids = _splits(content, options) if is_text else _sheets(content, sheet, options)

    nearest: tuple[tuple[int, int], list[Any]] = (-1, 0), []
    for label, grid in grids:
        grid = [row for row in ([_clean(cell) for cell in row] for row in grid) if _filled(row)]
        if names is not None:
            if is_text and max(map(len, grid), default=0) < len(names):
                continue
            grid = [list(names), *grid[header + 1 if isinstance(header, int) else 0 :]]
        for top, row in enumerate(grid):
            places = _places(row, wanted)
            if len(places) == len(wanted):
                table = _table(row, places, grid[top + 1 :][:nrows], is_text)
                table.attrs["sheet"] = label
                return table
            if (likeness := (len(places), _filled(row))) > nearest[0]:
                nearest = likeness, row
    raise ValueError(_no_headings(nearest[1], wanted))


def _splits(content: str | bytes, options: dict[str, Any]) -> Iterator[tuple[str, Grid]]:
    """The text as each separator would split it."""
    encoding = options.pop("encoding", None) or "utf-8"
    # A byte that does not decode is harmless in a title, and is refused in a cell that matters.
    text = content if isinstance(content, str) else content.decode(encoding, errors="replace")
    text = re.sub("\r\n?", "\n", text.removeprefix("\ufeff").rstrip("\x1a"))
    given = options.pop("delimiter", None) or options.pop("sep", None)
    # Quotes are plain characters only as a last resort, for a title such as: "Run 4" by me.
    for quoting, sep in product(
        (csv.QUOTE_MINIMAL, csv.QUOTE_NONE), [given] if given else SEPARATORS
    ):
        mark = re.compile(re.escape(sep) if len(sep) == 1 else sep)
        width = 1 + max(len(mark.findall(line)) for line in _records(text))
        settings = {"engine": "python", "skipinitialspace": True, "quoting": quoting} | options
        with suppress(pd.errors.ParserError, pd.errors.EmptyDataError):
            table = pd.read_csv(
                StringIO(text),
                sep=sep,
                names=range(width),
                dtype=object,
                na_filter=False,
                **settings,
            )
            # pandas pads a short line with what is not text.
            yield "", [[cell for cell in row if isinstance(cell, str)] for row in table.to_numpy()]


def _records(text: str) -> list[str]:
    """The lines, and also the longer ones that a line break inside quotes makes."""
    return [*text.split("\n"), *re.sub(r'"[^"]*"', "", text).split("\n")]


def _sheets(content: bytes, chosen: Any, options: dict[str, Any]) -> Iterator[tuple[str, Grid]]:
    """Each sheet, or the one chosen. (pandas' own reader may turn a TRUE into 1.)"""
    skipped = options.get("skiprows") or 0
    skipped = range(skipped) if isinstance(skipped, int) else skipped
    is_skipped = skipped if callable(skipped) else set(skipped).__contains__
    try:
        book = CalamineWorkbook.from_filelike(BytesIO(content))
        names = book.sheet_names
        picked = [name for at, name in enumerate(names) if chosen in (None, at, name)]
        if not picked:
            raise ValueError(f"There is no sheet {chosen!r}. The sheets are {names}.")
        for name in picked:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            grid = sheet.to_python(skip_empty_area=False)
            for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
                for row in grid[top + 1 : bottom + 1]:  # one label for several rows
                    row[left : left + 1] = grid[top][left : left + 1]
            rows = [row for at, row in enumerate(grid) if not is_skipped(at)]
            yield name * (len(names) > 1), rows
    except CalamineError as error:
        raise ValueError(f"The spreadsheet is damaged, or has a password: {error}") from error


def _clean(cell: Any) -> Any:
    return (cell.translate(_INVISIBLE).strip() or None) if isinstance(cell, str) else cell


def _filled(row: list[Any]) -> int:
    return len(row) - row.count(None)


def _places(row: list[Any], wanted: Sequence[str]) -> dict[str, list[int]]:
    """The columns that each heading could mean. An exact match wins, so that t is not T."""
    texts = ["" if cell is None else text_of(cell) for cell in row]
    loose = [None if text in wanted else folded(text) for text in texts]
    places = {}
    for name in wanted:
        among, sought = (texts, name) if name in texts else (loose, folded(name))
        if sought in among:
            places[name] = [at for at, text in enumerate(among) if text == sought]
    return places


def _table(top: list[Any], places: dict[str, list[int]], body: Grid, is_text: bool) -> pd.DataFrame:
    headings = ["" if cell is None else text_of(cell) for cell in top]
    for name, (at, *others) in places.items():
        if others or headings[at] != text_of(top[at]):
            raise ValueError(f"More than one column could be {name!r}. Rename the others.")
        headings[at] = name
    width = len(top)
    for number, row in enumerate(body, 1):
        if is_text and _filled(row[width:]):
            raise ValueError(
                f"The lines do not split into the same columns as the headings: row {number} has "
                f"{len(row)} cells, {row}, and not {width}. Is the separator also used in a number?"
            )
    # A long table may repeat its headings on each page.
    rows = [(row + [None] * width)[:width] for row in body if row != top]
    return pd.DataFrame(rows, columns=headings, dtype=object)


def _no_headings(nearest: list[Any], wanted: Sequence[str]) -> str:
    found = [text_of(cell)[:60] for cell in nearest if cell is not None][:30]
    if not found:
        return "The file has no cells, or none that skiprows leaves."
    missing = next(name for name in wanted if name not in _places(nearest, wanted))
    if re.search("[\0\ufffd]", "".join(found)):
        return (
            f"No column is headed {missing!r}, and the file is not text in the encoding given, "
            'which is UTF-8 by default. Save it as "CSV UTF-8", or try encoding="cp1252" or '
            'encoding="utf-16".'
        )
    return (
        f"No column is headed {missing!r}. The row most like your headings is {found}. Check the "
        "spelling, and any sep, skiprows or sheet_name. For a file without headings, give names."
    )
