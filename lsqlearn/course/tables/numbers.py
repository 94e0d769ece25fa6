"""Numbers as people write them: 1.234,5 and $1,000.00 and 10%."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lsqlearn.course.tables.cells import refuse

OTHER_MARK = {".": ",", ",": "."}
OR_MISSING = "If it stands for a missing value, add it to na_values."

_UNIT = re.compile(r"^([-+(]?)\s*([A-Z]{0,2}[$€£¥₹₩₽₪₺])\s*|\s*([%$€£¥₹₩₽₪₺])(?=\)?$)")
_PLAIN = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\xa0\u2009\u202f’", "--   '") | {
    ord(narrow) + 0xFEE0: narrow
    for narrow in "0123456789.,+-%$"  # the full-width forms
}


def _pattern(decimal: str) -> re.Pattern[str]:
    # Groups are of three digits, or in India of two before the last.
    mark = rf"(?P<mark>[{OTHER_MARK[decimal]} '])"
    grouped = rf"[1-9]\d?\d?{mark}(?:(?:\d{{3}}(?P=mark))*|(?:\d\d(?P=mark))*)\d{{3}}"
    return re.compile(rf"[-+]?(?=\D?\d)(?:{grouped}|\d*)(?:[{decimal}]\d*)?(?:[eE][-+]?\d+)?")


_PATTERNS = {decimal: _pattern(decimal) for decimal in OTHER_MARK}


def unit_of(cell: Any) -> str:
    """Its per cent sign or currency, if it has one."""
    found = _UNIT.search(cell.translate(_PLAIN)) if isinstance(cell, str) else None
    return (found[2] or found[3]) if found else ""


def readings(cell: Any) -> dict[str, float]:
    """The cell's value with each decimal mark under which it is a number."""
    if not isinstance(cell, str):
        is_number = isinstance(cell, int | float | np.number) and not isinstance(cell, bool)
        return dict.fromkeys(OTHER_MARK, float(cell)) if is_number else {}
    text = _UNIT.sub(lambda unit: unit[1] or "", cell.translate(_PLAIN), count=1)
    text = re.sub(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", text)  # an accountant's minus
    return {
        decimal: float(re.sub(f"[{OTHER_MARK[decimal]} ']", "", text).replace(",", "."))
        for decimal, pattern in _PATTERNS.items()
        if pattern.fullmatch(text)
    }


@dataclass(frozen=True)
class Marks:
    """The decimal mark, and whether it is safe to take the other mark for one of thousands."""

    decimal: str | None
    groups_known: bool

    def value(self, cell: Any) -> float:
        return readings(cell).get(self.decimal or ".", np.nan)

    def leave_in_doubt(self, cell: Any) -> bool:
        if self.groups_known or not isinstance(cell, str):
            return False
        return (self.decimal or "no mark") not in cell and len(set(readings(cell).values())) > 1


def marks_of(
    columns: Mapping[str, pd.Series], decimal: str | None, thousands: str | None
) -> dict[str, Marks]:
    """From what the reader has said, and from the cells that can be read in only one way.

    A column's own cells speak first, and then those of the other columns if they agree.
    """
    if decimal not in (None, *OTHER_MARK) or (thousands and thousands == decimal):
        raise ValueError('decimal must be "." or ",", and thousands must differ from it.')
    if thousands in OTHER_MARK:
        return dict.fromkeys(columns, Marks(OTHER_MARK[thousands], True))
    own = {}
    for name, cells in columns.items():
        proofs = {"".join(readings(cell)): cell for cell in cells if isinstance(cell, str)}
        own[name] = proofs.keys() & OTHER_MARK
        if decimal is None and len(own[name]) == 2:
            raise ValueError(
                f"{name} has both {proofs['.']!r} and {proofs[',']!r}, so its decimal mark is "
                'in doubt. Give decimal="." or decimal="," to be shown the rows that differ.'
            )
    marks, anywhere = {}, set().union(*own.values())
    for name in columns:
        proved = own[name] or (anywhere if len(anywhere) == 1 else set())
        mark = decimal or next(iter(proved), None)
        marks[name] = Marks(mark, mark in proved)
    return marks


def as_numbers(
    cells: pd.Series, limits: tuple[float, float], marks: Marks, notes: list[str]
) -> pd.Series:
    is_flag = cells.map(lambda cell: str(cell).lower() in ("true", "false"))
    refuse(cells, is_flag, "is not a number. For a column of yes or no, give [False, True].")
    values = cells.map(marks.value).astype(float)
    is_garbled = cells.map(lambda cell: "\ufffd" in str(cell))
    refuse(cells, is_garbled, 'is not a number in this encoding. Try encoding="cp1252".')
    mark = f" with the decimal mark {marks.decimal!r}" if marks.decimal else ""
    refuse(cells, ~np.isfinite(values), f"is not a number{mark}. {OR_MISSING}")
    fault = "may have a decimal mark or a mark between thousands. Give decimal and thousands."
    refuse(cells, cells.map(marks.leave_in_doubt), fault)

    units = cells.map(unit_of)
    if unit := next(filter(None, units), ""):
        # A sum without its currency is plain enough, but 0.5 among percentages is not.
        differs = (units != unit) & ((units != "") | ((unit == "%") & (values != 0)))
        refuse(cells, differs, f"is not in {unit}, as others in its column are.")
    if unit == "%":
        values = _percentages(values, limits, notes)
    elif limits[1] == 100 and _may_be_percentages(cells, values):
        raise ValueError(
            f"{cells.name} may go up to 100, but holds nothing above 1. A spreadsheet stores 10% "
            "as 0.1. Give a range that suits the numbers stored, such as (0, 1)."
        )
    fault = f"is outside its range, {limits}. Check its units and its marks. {OR_MISSING}"
    refuse(values, ~values.between(*limits), fault)
    return values


def _percentages(values: pd.Series, limits: tuple[float, float], notes: list[str]) -> pd.Series:
    """The range says whether the reader thinks of 10% as 10 or as 0.1."""
    as_written = limits[1] > 1 and values.between(*limits).all()
    as_written |= limits[1] >= 100 or not (values / 100).between(*limits).any()
    notes.append(f"In {values.name}, 10% is read as {10 if as_written else 0.1}.")
    return values if as_written else values / 100


def _may_be_percentages(cells: pd.Series, values: pd.Series) -> bool:
    stored = all(isinstance(cell, int | float) for cell in cells)
    return bool(stored and (values.abs() <= 1).all() and (values % 1 != 0).any())
