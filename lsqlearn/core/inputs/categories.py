"""Columns of labels: their levels, and the dummies that stand for them."""

import re
from typing import Any

import numpy as np

from lsqlearn.core.inputs.containers import is_pandas, levels_of, opened
from lsqlearn.core.types import Flags, Floats

MOST_DUMMY_ENTRIES = 2**28  # 2 GB
# A number as people and spreadsheets write it: 1,5  <0.1  $1 200  12%  3e-4
_NUMBER = re.compile(r"[\s<>≤≥~+\-−($€£¥]*[.,]?\d[\d\s.,']*([eE][+-]?\d+)?[\s%)$€£¥]*")


def labels_in(column: Any) -> Any:
    """The entries as an array of objects, with None for each that is missing or blank."""
    data, mask, _ = (column.tolist(), None, None) if is_pandas(column) else opened(column)
    labels = np.array(data, dtype=object)
    for k, label in enumerate(labels.flat):
        if type(label).__name__ in ("NAType", "NaTType") or label != label or _is_blank(label):
            labels.flat[k] = None
    if mask is not None:
        labels[mask] = None
    return labels


def holds_labels(column: Any) -> bool:
    """Whether it is categorical, or text of which no entry is a number that was read wrongly."""
    if levels_of(column) is not None:
        return True
    data = np.asarray(column, object) if isinstance(column, list | tuple) else opened(column).data
    if np.ndim(data) != 1 or data.dtype.kind not in "OUT":
        return False
    if not any(isinstance(entry, str) for entry in data):
        return False
    labels = [label for label in labels_in(column) if label is not None]
    if not all(isinstance(label, str) for label in labels):
        return False
    levels = set(labels)
    # Measurements with their units, such as "3.2 kg", and dates, seldom repeat.
    numeric = sum(bool(_NUMBER.match(level)) for level in levels)
    return not any(map(_NUMBER.fullmatch, levels)) and 2 * numeric <= len(labels)


def levels_in(column: Any, labels: Any, where: str) -> list[Any]:
    """The levels among ``labels``, which are some of the column's. Text is put in order."""
    seen, declared = set(labels.tolist()) - {None}, levels_of(column)
    levels = sorted(seen) if declared is None else [level for level in declared if level in seen]
    if len(levels) < 2:
        raise ValueError(f"{where} is categorical with fewer than two levels. Leave it out.")
    if len(levels) * len(labels) > MOST_DUMMY_ENTRIES:
        raise ValueError(
            f"{where} has {len(levels):,} levels in {len(labels):,} rows, which is too many for "
            "dense dummies. Pass them as a scipy.sparse matrix."
        )
    if len(levels) == len(labels) > 2:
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


def dummies(labels: Any, levels: list[Any], where: str, ignored: Flags | None = None) -> Floats:
    """A row for each level: 1 where the labels have it, and NaN where they are missing."""
    position = {level: k for k, level in enumerate(levels)} | {None: -2}
    codes = np.array([position.get(label, -1) for label in labels.flat], dtype=int)
    if (unseen := (codes == -1) & (True if ignored is None else ~ignored)).any():
        row = int(np.argmax(unseen))
        raise ValueError(
            f"{where} is {labels.flat[row]!r} in row {row}, which is not one of the levels that "
            f"are fitted: {', '.join(map(repr, levels[:20]))}{', …' * (len(levels) > 20)}."
        )
    codes = codes.reshape(labels.shape)
    return np.where(codes < 0, np.nan, np.equal.outer(np.arange(len(levels)), codes))


def _is_blank(label: Any) -> bool:
    return isinstance(label, str) and not label.strip()
