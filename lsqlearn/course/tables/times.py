"""Dates and clock times, as days since the earliest."""

import re
from datetime import date, time, timedelta
from typing import Any

import numpy as np
import pandas as pd

from lsqlearn.course.tables.cells import refuse, text_of
from lsqlearn.course.tables.numbers import OR_MISSING

DAY = pd.Timedelta(days=1)
# Python's date for a time that has none.
NO_DATE = pd.Timestamp("1900-01-01", tz="UTC")
SPREADSHEET_EPOCH = pd.Timestamp("1899-12-30", tz="UTC")
# The year comes first, or the month is a word.
_SPEAKS_FOR_ITSELF = re.compile(
    r"\d{4}([-./])(0?\d|1[0-2])\1\d|(\d\d?[- ][A-Za-z]{3,9}|[A-Za-z]{3,9} \d\d?),?[- ]\d{4}"
)
_HOURS = re.compile(r"(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")


def has_date(form: str) -> bool:
    return re.search("%[djmbByYGxcF]", form) is not None


def as_days(
    cells: pd.Series, form: str, dated_elsewhere: bool, series: pd.Series, notes: list[str]
) -> pd.Series:
    """``dated_elsewhere`` says that another column has the date, so a clock need not imply it.

    ``series`` labels each row by its categories.
    """
    if "%" not in form:
        raise ValueError(f'columns[{cells.name!r}] is {form!r}, not a format like "%d.%m.%Y".')
    moments = _moments(cells, form)
    refuse(cells, moments.isna(), f"is not a date or time in the format {form!r}. {OR_MISSING}")
    if cells.empty:
        return cells
    is_stored = cells.map(lambda cell: isinstance(cell, date))
    if has_date(form):
        _refuse_swapped(cells, moments, is_stored, form)
        if (is_yearless := moments.dt.year == NO_DATE.year).any() and not re.search("%[yYG]", form):
            refuse(cells, ~is_yearless, "has a year, and other dates in its column have none.")
            half_turn = 183 if re.search("%[mbBj]", form) else 15
            fault = "is long before the date above it, and may be in the next year or month. Give "
            refuse(cells, moments.diff() < -half_turn * DAY, f"{fault}whole dates, or sort them.")
    elif not is_stored.all():
        refuse(cells, is_stored, "has a date, and other times in its column have none.")
        if not dated_elsewhere:
            turn = DAY if re.search("%[HIRTX]", form) else pd.Timedelta(hours=1)
            clock = ((moments - NO_DATE) / turn).to_numpy()
            moments = moments + turn * _turns(cells, clock, series[cells.index], notes)
    start = f"{moments.min():%Y-%m-%d %H:%M}" if has_date(form) else f"{moments.min():%H:%M}"
    notes.append(f"{cells.name} is now in days since {start}.")
    return ((moments - moments.min()) / DAY).rename(cells.name)


def _moments(cells: pd.Series, form: str) -> pd.Series:
    texts = cells.map(lambda cell: " ".join(text_of(cell).split()))
    parsed = pd.to_datetime(texts, format=form, errors="coerce", utc=True)
    if parsed.isna().any() and re.match("%[dm][-./]%[dm][-./]%[Yy]", form):
        # The order is the reader's word. What stands between day and month does not matter.
        texts = texts.str.replace(r"^(\d+)[-./](\d+)[-./]", rf"\1{form[2]}\2{form[5]}", regex=True)
        parsed = pd.to_datetime(texts, format=form, errors="coerce", utc=True)
    moments = [
        moment if isinstance(cell, str | int | float) and pd.notna(moment) else _plain(cell, form)
        for cell, moment in zip(cells, parsed, strict=True)
    ]
    return pd.to_datetime(pd.Series(moments, cells.index, dtype=object), utc=True)


def _plain(cell: Any, form: str) -> Any:
    """What needs no format: a spreadsheet's own dates and times, 2024-04-05, or 25:30:00."""
    text = text_of(cell)
    if isinstance(cell, date) or (has_date(form) and _SPEAKS_FOR_ITSELF.match(text)):
        return pd.to_datetime(text, errors="coerce", utc=True)
    if has_date(form):
        is_serial = re.search("%d[^%]|[^%a-zA-Z]%d", form) and re.fullmatch(r"\d{5}(\.\d+)?", text)
        return SPREADSHEET_EPOCH + float(text) * DAY if is_serial else pd.NaT
    if isinstance(cell, timedelta):
        return NO_DATE + cell
    if (isinstance(cell, time) or "%H" in form) and (clock := _HOURS.fullmatch(text)):
        hours, minutes, seconds = map(float, clock.groups("0"))
        return NO_DATE + pd.Timedelta(hours=hours, minutes=minutes, seconds=seconds)
    return pd.NaT


def _refuse_swapped(cells: pd.Series, moments: pd.Series, is_stored: pd.Series, form: str) -> None:
    """A spreadsheet that expects the other order turns 05/04 into a date, and leaves 13/04."""
    stored = moments[is_stored].dt
    could_swap = "%d" in form and "%m" in form and not form.startswith("%Y")
    if could_swap and not is_stored.all() and (stored.day <= 12).all():
        refuse(
            cells[is_stored],
            stored.day != stored.month,
            f"is stored as a date, but {cells[~is_stored].iloc[0]!r} is text. The spreadsheet may "
            "have swapped day and month where it could. Check them, and store all in one way.",
        )


def _turns(cells: pd.Series, clock: np.ndarray, series: pd.Series, notes: list[str]) -> np.ndarray:
    """How many times the clock has gone round by each row. Its readings are shares of a turn."""
    none = np.zeros(len(clock), int)
    if (np.diff(clock) >= 0).all() or clock.max() > 1:  # in order, or durations
        return none
    for direction in 1, -1:
        ordered = clock[::direction]
        turns = np.cumsum(np.diff(ordered, prepend=ordered[0]) < 0)
        steps = np.diff(ordered + turns)
        if steps.max() < 0.5 and steps.sum() < 1 - 1e-9:
            if turns.any():
                crossing = cells.index[::direction][turns.argmax()]
                notes.append(f"{cells.name} passes midnight, or zero, at row {crossing}.")
            return turns[::direction]
    # They are of one day if they stay clear of midnight, and their order hints at no other day:
    # they are shuffled, or go back only where a new series begins.
    back = pd.Series(np.diff(clock, prepend=clock[0]) < 0, cells.index)
    unexplained = back & (series == series.shift())
    shuffled = unexplained.sum() > max(1, len(clock) / 3)
    clear_of_midnight = 1 - np.ptp(clock) > np.diff(np.sort(clock)).max() + 1e-9
    if not clear_of_midnight or not shuffled:
        refuse(
            cells,
            unexplained if clear_of_midnight else back,
            "is earlier than the time before it. The times may cross midnight, or be on a 12-hour "
            "clock, so their days are unknown. If they are all of one day, sort the rows by time. "
            "If not, put the date in the column, or list a column of dates too.",
        )
    notes.append(f"{cells.name} is not in order, and is taken to lie within one day.")
    return none
