"""From a text file or a spreadsheet to columns of numbers, held against what their owner expects.

The caller names the columns, says what each may hold, and counts the rows. Whatever then has only
one reading is read, and anything else is an error that names the cause. That is what stops a totals
row, or 1.234 meant as 1,234, from passing for data.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from lsqlearn.core.inputs.checks import count
from lsqlearn.course.tables.cells import folded, listed, read_cells, refuse, text_of
from lsqlearn.course.tables.numbers import OR_MISSING, Marks, as_numbers, marks_of, readings
from lsqlearn.course.tables.times import as_days, has_date

# The lowest and highest value of a number, the levels of a category, or the format of a date.
Expected = tuple[float, float] | list[Any] | str

# A dash is not among them, since an accountant means zero by it.
MISSING = frozenset({"nan", "na", "n/a", "n.a.", "#n/a", "<na>", "nat", "null", "none"}) | {
    "#div/0!",
    "#value!",
    "#num!",
    "#ref!",
}
TOTAL = re.compile(r"((grand |sub)?totals?|sum|mean|average|avg|median)\W*")


def read_table(
    file: Any,
    columns: Mapping[str, Expected],
    *,
    rows: int,
    decimal: str | None = None,
    thousands: str | None = None,
    skipfooter: int = 0,
    na_values: Any = (),
    **options: Any,
) -> pd.DataFrame:
    """Those columns as numbers, in the rows where none is missing.

    The headings are looked for, in any letter case, below any title, on every sheet and with each
    usual separator. An account of the reading is printed, and kept in ``attrs["account"]``.

    columns
        For each heading: ``(lowest, highest)`` for numbers; a list of levels for a category, which
        becomes a 0/1 column "heading=level" for each level but the first; or a format such as
        ``"%d.%m.%Y"`` or ``"%H:%M"`` for dates and times, which become days since the earliest.
    rows
        How many rows of measurements there are, incomplete ones included. The result's index
        numbers them from 1.
    decimal, thousands
        The marks in numbers that are stored as text. Needed only where no cell settles them.
    skipfooter
        How many rows at the bottom are not measurements. Empty rows do not count. A row of units,
        a note or a labelled total is passed over without this, if ``rows`` confirms it.
    na_values
        Codes for "missing" besides NaN, n/a and the like: a list, or a list for each heading.
    options
        sheet_name, and those of ``pandas.read_csv``: encoding, sep, skiprows, names and so on.
    """
    _check_expectations(columns)
    rows = count(rows, "rows", at_least=1)
    table = read_cells(file, list(columns), options)
    notes = [f"The sheet read is {table.attrs['sheet']!r}."] if table.attrs["sheet"] else []
    table = table.iloc[: -count(skipfooter, "skipfooter", at_least=0) or None]
    codes = {name: _codes(na_values, name) for name in columns}
    table = _measurements(table, rows, columns, codes, notes)

    cells = {name: _present(table[name], columns[name], codes[name]) for name in columns}
    marks = marks_of(
        {name: cells[name][: None if isinstance(columns[name], tuple) else 0] for name in columns},
        decimal,
        thousands,
    )
    dated = any(isinstance(form, str) and has_date(form) for form in columns.values())
    categories = table[[name for name in columns if isinstance(columns[name], list)]]
    series = pd.Series([folded(list(row)) for row in categories.to_numpy()], table.index)
    parts = {}
    for name, expected in columns.items():
        kept = _uncoded(cells[name], codes[name], marks[name])
        if isinstance(expected, tuple):
            parts[name] = as_numbers(kept, expected, marks[name], notes)
        elif isinstance(expected, str):
            parts[name] = as_days(kept, expected, dated, series, notes)
        else:
            parts[name] = _dummies(kept, expected)
    return _complete_rows(parts, table.index, notes)


def _check_expectations(columns: Mapping[str, Expected]) -> None:
    if not isinstance(columns, Mapping) or not columns:
        raise ValueError('columns must say what each column may hold, as in {"Mass": (0, 10)}.')
    for name, expected in columns.items():
        is_range = isinstance(expected, tuple) and len(expected) == 2
        if not (is_range or isinstance(expected, list | str)):
            raise ValueError(
                f"columns[{name!r}] is {expected!r}. Give (lowest, highest), a list of levels, "
                "or the format of a date."
            )


def _codes(na_values: Any, name: str) -> list[Any]:
    codes = na_values.get(name) if isinstance(na_values, Mapping) else na_values
    if isinstance(codes, Iterable) and not isinstance(codes, str):
        return list(codes)
    return [] if codes is None else [codes]


def _present(cells: pd.Series, expected: Expected, codes: list[Any]) -> pd.Series:
    """A level may be called "None" or "NA", and is then not missing."""
    levels = set(map(folded, expected)) if isinstance(expected, list) else set()
    cells = cells.dropna()
    return cells[~cells.map(folded).isin((MISSING - levels) | set(map(folded, codes)))]


def _uncoded(cells: pd.Series, codes: list[Any], marks: Marks) -> pd.Series:
    """A code that is a number is that number, however it is written: -999,00 is -999."""
    numbers = pd.Series([marks.value(code) for code in codes], dtype=float).dropna()
    return cells[~cells.map(marks.value).isin(numbers)] if len(numbers) else cells


def _measurements(
    table: pd.DataFrame,
    rows: int,
    columns: Mapping[str, Expected],
    codes: dict[str, list[Any]],
    notes: list[str],
) -> pd.DataFrame:
    """Take off units, totals and notes, if that leaves just the rows that the reader counted."""
    known = {*MISSING, *(folded(code) for some in codes.values() for code in some)}
    known |= {
        folded(level) for some in columns.values() if isinstance(some, list) for level in some
    }

    def is_words(at: int) -> bool:
        cells = table.iloc[at].dropna()
        words = [folded(cell) for cell in cells]
        has_figure = any(re.match(r"(?!1/\D)\W*\d", word) for word in words)
        return not has_figure and known.isdisjoint(words)

    def is_total(at: int) -> bool:
        labels = enumerate(map(folded, table.iloc[at]))
        return any(
            TOTAL.fullmatch(word)
            and word not in known
            and (table.iloc[:, column].map(folded) == word).sum() == 1
            for column, word in labels
        )

    top, end = 0, len(table)
    while end - top > rows and is_words(top):
        top += 1
    while end - top > rows and (is_words(end - 1) or is_total(end - 1)):
        end -= 1
    if end - top != rows or is_total(end - 1):
        numbered = table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row"))
        ends = numbered.iloc[[0, -1]].fillna("").to_string() if len(table) else ""
        fault = f"{len(table)} were read" if end - top != rows else "the last looks like a total"
        raise ValueError(
            f"You expect {rows} rows, but {fault}. Count only measurements, and pass over other "
            f"rows with skipfooter or skiprows. {''.join(f'{note} ' for note in notes)}"
            f"The first and last rows read are:\n{ends}"
        )
    for at in *range(top), *range(end, len(table)):
        shown = " | ".join(map(text_of, table.iloc[at].dropna()))
        notes.append(f"Not a measurement, and passed over: {shown[:60]!r}.")
    return table.iloc[top:end].set_axis(pd.RangeIndex(1, rows + 1, name="row"))


def _dummies(cells: pd.Series, levels: list[Any]) -> pd.DataFrame:
    names = [str(level) for level in levels]

    def level_of(cell: Any) -> str | None:
        if text_of(cell) in names:
            return text_of(cell)
        values = readings(cell).values()
        like = [
            name
            for name, level in zip(names, levels, strict=True)
            if folded(name) == folded(cell) or (not isinstance(level, bool) and level in values)
        ]
        return like[0] if len(like) == 1 else None

    found = cells.map(level_of)
    fault = f"is none of its levels, {names}. (A range of numbers goes in round brackets.)"
    if any("\ufffd" in str(cell) for cell in cells):
        fault = 'is not a level in this encoding. Try encoding="cp1252".'
    refuse(cells, found.isna(), f"{fault} {OR_MISSING}")
    category = found.astype(pd.CategoricalDtype(names))
    return pd.get_dummies(category, prefix=cells.name, prefix_sep="=", drop_first=True)


def _complete_rows(parts: dict[str, Any], rows: pd.Index, notes: list[str]) -> pd.DataFrame:
    gaps = pd.DataFrame({name: ~rows.isin(part.index) for name, part in parts.items()}, rows)
    kept = rows[~gaps.any(axis=1)]
    notes.append(
        f"{len(rows)} rows were read, {len(rows) - len(kept)} left out, and {len(kept)} kept."
    )
    notes += [
        f"{name} is missing in {listed(rows[gaps[name]])}." for name in gaps if gaps[name].any()
    ]
    print(*notes, sep="\n")
    if kept.empty:
        raise ValueError("No row is complete. Take the emptiest column out of `columns`.")
    data = pd.concat([part.loc[kept] for part in parts.values()], axis=1).astype(float)
    data.attrs = {"account": " ".join(notes)}
    return data
