"""Columns of labels: their levels, and the dummies that stand for them."""

import re
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from lsqlearn.core.inputs.bounds import listed
from lsqlearn.core.inputs.containers import is_pandas, levels_of, opened
from lsqlearn.core.types import Flags, Floats, Ints

MOST_DUMMY_ENTRIES = 2**28  # 2 GB
# With no more labels than this, a dictionary is quicker than pandas.
FEW = 400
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
    try:
        codes, distinct = _factorised(column)
    except TypeError:
        raise ValueError("A label must be text or a number, and not a list or the like.") from None
    if all(present := [not _is_missing(label) for label in distinct]):
        return Labels(codes, distinct)
    renumbered = np.append(np.where(present, np.cumsum(present) - 1, -1), -1)
    return Labels(np.asarray(renumbered[codes]), list(compress(distinct, present)))


def _factorised(column: Any) -> tuple[Ints, list[Any]]:
    if is_pandas(column) and column.ndim == 1 and len(column) > FEW:
        codes, found = column.array.factorize()
        return codes, np.asarray(found, object).tolist()
    data, mask, _ = (column.to_numpy(object), None, None) if is_pandas(column) else opened(column)
    entries = np.asarray(data, dtype=object)
    flat = entries.ravel().tolist()
    code_of = {label: code for code, label in enumerate(dict.fromkeys(flat))}
    codes = np.fromiter(map(code_of.__getitem__, flat), np.int64, len(flat)).reshape(entries.shape)
    return codes if mask is None else np.where(mask, -1, codes), list(code_of)


def as_categories(column: Any) -> Labels | None:
    """Its labels if it is categorical, or text of which no entry is a number that was misread."""
    dtype = getattr(column, "dtype", None)
    if getattr(dtype, "kind", None) in ("f", "i"):
        return None
    if levels_of(column) is not None:
        return coded(column)
    if not (type(dtype).__name__ == "StringDtype" or _holds_text(column)):
        return None
    labels = coded(column)
    found = _found_in(labels.codes, labels.distinct)
    if not found or any(not isinstance(label, str) or _NUMBER.fullmatch(label) for label in found):
        return None
    # Measurements with their units, such as "3.2 kg", and dates, seldom repeat.
    numeric = sum(bool(_NUMBER.match(label)) for label in found)
    return labels if 2 * numeric <= np.count_nonzero(labels.codes >= 0) else None


def _holds_text(column: Any) -> bool:
    data = np.asarray(column, object) if isinstance(column, list | tuple) else opened(column).data
    may = np.ndim(data) == 1 and data.dtype.kind in "OUT"
    return may and any(isinstance(entry, str) for entry in data)


def levels_in(column: Any, labels: Labels, ignored: Flags | None, where: str) -> list[Any]:
    """The levels in the rows of the column that are not ``ignored``. Text is put in order."""
    codes, declared = labels.codes if ignored is None else labels.codes[~ignored], levels_of(column)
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


def dummies(labels: Labels, levels: list[Any], where: str, strict: bool) -> Floats:
    """A row for each level, with 1 where the labels have it, and 0 where they have another.

    If ``strict``, a missing label gives NaN and an unknown one is refused. If not, they give 0.
    """
    position = {level: k for k, level in enumerate(levels)}
    table = np.zeros((len(levels), len(labels.distinct) + 1))  # the last column is for code −1
    table[:, -1] = np.nan if strict else 0.0
    for code, label in enumerate(labels.distinct):
        if label in position:
            table[position[label], code] = 1.0
        elif strict and (rows := np.flatnonzero(labels.codes == code)).size:
            raise ValueError(
                f"{where} is {label!r} in row {rows[0]}, which is not one of the levels that are "
                f"fitted: {listed(list(map(repr, levels)), 20)}."
            )
    return table.take(labels.codes, axis=1)


def _found_in(codes: Ints, distinct: list[Any]) -> list[Any]:
    return list(compress(distinct, np.bincount(codes + 1)[1:].tolist()))


def _is_missing(label: Any) -> bool:
    if isinstance(label, str):
        return not label.strip()
    return label is None or type(label).__name__ in ("NAType", "NaTType") or label != label
