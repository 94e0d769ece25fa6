"""Columns of labels: their levels, and the dummies that stand for them."""

import re
from typing import Any, NamedTuple

import numpy as np

from lsqlearn.core.inputs.containers import is_pandas, levels_of, opened
from lsqlearn.core.types import Flags, Floats, Ints

MOST_DUMMY_ENTRIES = 2**28  # 2 GB
# A number as people and spreadsheets write it: 1,5  <0.1  $1 200  12%  3e-4
_NUMBER = re.compile(r"[\s<>≤≥~+\-−($€£¥]*[.,]?\d[\d\s.,']*([eE][+-]?\d+)?[\s%)$€£¥]*")


class Labels(NamedTuple):
    """A column of labels. ``codes`` index the ``distinct`` ones, and are −1 where there is none."""

    codes: Ints
    distinct: list[Any]


def coded(column: Any) -> Labels:
    """A label that is missing, blank or masked counts as none."""
    if isinstance(column, Labels):
        return column
    data, mask, _ = (column.to_numpy(object), None, None) if is_pandas(column) else opened(column)
    entries = np.array(data, dtype=object)
    flat = entries.ravel().tolist()
    distinct: list[Any] = []
    try:
        code_of = dict.fromkeys(flat, -1)
    except TypeError:
        raise ValueError("A label must be text or a number, and not a list or the like.") from None
    for label in code_of:
        if not _is_missing(label):
            code_of[label] = len(distinct)
            distinct.append(label)
    codes = np.fromiter(map(code_of.__getitem__, flat), np.int64, len(flat)).reshape(entries.shape)
    return Labels(codes if mask is None else np.where(mask, -1, codes), distinct)


def labels_in(column: Any) -> Any:
    """The entries as an array of objects, with None for each that is missing or blank."""
    codes, distinct = coded(column)
    return np.fromiter([*distinct, None], object)[codes.ravel()].reshape(codes.shape)


def as_categories(column: Any) -> Labels | None:
    """Its labels if it is categorical, or text of which no entry is a number that was misread."""
    if getattr(getattr(column, "dtype", None), "kind", None) == "f":
        return None
    if levels_of(column) is not None:
        return coded(column)
    data = np.asarray(column, object) if isinstance(column, list | tuple) else opened(column).data
    if np.ndim(data) != 1 or data.dtype.kind not in "OUT":
        return None
    if not any(isinstance(entry, str) for entry in data):
        return None
    labels = coded(column)
    found = _found_in(labels.codes, labels.distinct)
    if not all(isinstance(label, str) for label in found) or any(map(_NUMBER.fullmatch, found)):
        return None
    # Measurements with their units, such as "3.2 kg", and dates, seldom repeat.
    numeric = sum(bool(_NUMBER.match(label)) for label in found)
    return labels if 2 * numeric <= np.count_nonzero(labels.codes >= 0) else None


def levels_in(column: Any, labels: Labels, used: Flags, where: str) -> list[Any]:
    """The levels in the ``used`` rows of the column. Text is put in order."""
    codes, declared = labels.codes[used], levels_of(column)
    seen = set(_found_in(codes, labels.distinct))
    levels = sorted(seen) if declared is None else [level for level in declared if level in seen]
    if len(levels) < 2:
        raise ValueError(f"{where} is categorical with fewer than two levels. Leave it out.")
    if len(levels) * len(codes) > MOST_DUMMY_ENTRIES:
        raise ValueError(
            f"{where} has {len(levels):,} levels in {len(codes):,} rows, which is too many for "
            "dense dummies. Pass them as a scipy.sparse matrix."
        )
    if len(levels) == len(codes) > 2:
        raise ValueError(f"{where} has another label in every row, so it is a name. Leave it out.")
    spellings: dict[str, str] = {}
    for level in levels if declared is None else ():
        # The case of a short code may well be its meaning, as in the genotypes Aa and aa.
        plain = level.strip().casefold() if len(level.strip()) > 2 else level.strip()
        if (first := spellings.setdefault(plain, level)) != level:
            raise ValueError(
                f"{where} has both {first!r} and {level!r}. Spell them alike or, if they are "
                "different levels, make the column categorical."
            )
    return levels


def dummies(labels: Labels, levels: list[Any], where: str, ignored: Flags | None = None) -> Floats:
    """A row for each level: 1 where the labels have it, and NaN where they are missing."""
    position = {level: k for k, level in enumerate(levels)}
    places = np.array([*(position.get(label, -1) for label in labels.distinct), -2])[labels.codes]
    if (unseen := (places == -1) & (True if ignored is None else ~ignored)).any():
        row = int(np.argmax(unseen))
        raise ValueError(
            f"{where} is {labels.distinct[labels.codes.flat[row]]!r} in row {row}, which is not "
            f"one of the levels that are fitted: {', '.join(map(repr, levels[:20]))}"
            f"{', …' * (len(levels) > 20)}."
        )
    return np.where(places < 0, np.nan, np.equal.outer(np.arange(len(levels)), places))


def _found_in(codes: Ints, distinct: list[Any]) -> list[Any]:
    return [distinct[k] for k in np.flatnonzero(np.bincount(codes + 1)[1:]).tolist()]


def _is_missing(label: Any) -> bool:
    if isinstance(label, str):
        return not label.strip()
    return label is None or type(label).__name__ in ("NAType", "NaTType") or label != label
