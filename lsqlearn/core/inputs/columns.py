"""From the caller's columns to the matrix X of a linear fit, and in the same way for new rows.

A categorical column becomes a column of 0s and 1s, a dummy, for each level but the first, whose
place the intercept takes.
"""

from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from lsqlearn.core.inputs.alignment import same_index
from lsqlearn.core.inputs.categories import as_categories, coded, dummies, levels_in
from lsqlearn.core.inputs.checks import Numbers, either, finite, floats, is_ready, read, same_length
from lsqlearn.core.inputs.containers import (
    columns_of,
    entries_of,
    has_wrapped_items,
    is_pandas,
    is_xarray,
    levels_of,
    name_of,
    numeric_frame,
    side_by_side,
)
from lsqlearn.core.types import Flags, Floats


@dataclass(eq=False)
class Columns:
    """What the columns said about themselves. Those with units or levels are listed by position.

    ``baseline`` is the categorical column, if any, whose first level has a dummy too, as there is
    no intercept.
    """

    names: tuple[str, ...] | None = None
    units: dict[int, Any] = field(default_factory=dict)
    levels: dict[int, list[Any]] = field(default_factory=dict)
    baseline: int | None = None

    @property
    def labels(self) -> tuple[str, ...] | None:
        """A name for each column of X, such as ``dose`` and ``site[north]``."""
        if not self.levels or self.names is None:
            return self.names
        labels = []
        for j, name in enumerate(self.names):
            shown = self.levels.get(j, [])[j != self.baseline :]
            labels += [f"{name}[{level}]" for level in shown] or [name]
        return tuple(labels)

    @property
    def baselines(self) -> list[str]:
        """The levels that have no dummy, from which the others are measured."""
        names = self.names or ()
        return [f"{names[j]}[{of[0]}]" for j, of in self.levels.items() if j != self.baseline]

    def matrix(self, x: Any, width: int) -> Any:
        """New inputs as rows of X, which has this width. Names, units and levels are matched."""
        plain = not (self.units or self.levels)
        if plain and is_ready(x):
            return _as_rows(x, width)
        if hasattr(type(x), "tocsr"):  # not every sparse format gives up its rows
            return _as_rows(x, width).tocsr()
        frame = numeric_frame(x, self.names) if plain else None
        if frame and self.names in (None, tuple(map(str, frame[0]))):
            return _as_rows(frame[1].astype(np.float64, copy=False), width)
        same_index(x=x)
        count = len(self.names) if self.names else width
        parts = self._by_name(x, count)
        if parts is None and plain:
            return _as_rows(floats(x, "x"), width)
        parts = parts or _by_position(x, count)
        return self.encode(parts, _places("x", self.names, len(parts)), "x", strict=True)

    def encode(self, parts: list[Any], places: list[str], name: str, strict: bool) -> Floats:
        """The matrix of these columns. A single number stands for a whole column."""
        blocks: list[Floats] = []
        for j, (part, where) in enumerate(zip(parts, places, strict=True)):
            if j in self.levels:
                each = dummies(coded(part), self.levels[j], where, strict)
                blocks += list(each[j != self.baseline :])
                continue
            blocks.append(values := floats(part, where, self.units.get(j)))
            if values.ndim > 1:
                raise ValueError(f"{where} has shape {values.shape}, and is not a column.")
        rows = max([len(block) for block in blocks if block.ndim], default=1)
        blocks = [block if block.ndim else np.full(rows, block) for block in blocks]
        for block in blocks:
            same_length(f"One column of {name}", len(block), "another", rows)
        return side_by_side(blocks, rows)

    def require_finite(self, X: Floats) -> None:
        """Name the first entry that is not, as the caller knows it."""
        for label, column in zip(self.labels or (), X.T, strict=False):
            finite(column, f"X[{label!r}]")
        finite(X[:, 0] if X.shape[1] == 1 else X, "X")

    def _by_name(self, x: Any, count: int) -> list[Any] | None:
        entries = entries_of(x, self.names or ())
        if entries is None:
            return None
        names = tuple(str(key) for key, _ in entries)
        is_series = (is_pandas(x) or is_xarray(x)) and x.ndim == 1
        if is_series and (self.names is None or count == 1 and self.names[0] not in names):
            return None  # its labels are those of rows, or mean nothing to this fit
        if self.names is None:
            wanted = ("x",) if count == 1 else tuple(f"x{j}" for j in range(count))
            if set(wanted) != set(names):
                same_length("A row of x", len(names), "a row of X", count)
                wanted = names
        else:
            wanted = self.names
        if wanted == names:
            return [part for _, part in entries]
        for name in wanted:
            if name not in names:
                raise ValueError(f"x has no column {name!r}, which the fit was made with.")
            if names.count(name) > 1:
                raise ValueError(f"x has several columns called {name!r}. Rename them.")
        given = {str(key): part for key, part in entries}
        return [given[name] for name in wanted]


UNNAMED = Columns()


def read_columns(
    X: Any, intercept: bool, gone: Flags | None = None, drop: bool = False
) -> tuple[Floats, Flags | None, Columns]:
    """The matrix with 0 where masked, the rows that are masked, and what its columns were.

    The rows that are ``gone`` give a category no level. With ``drop``, what is missing is masked.
    The matrix may be the caller's own, stored either way, and has yet to be found finite.
    """
    names = None
    if type(X) is not np.ndarray or X.dtype.names:
        if (frame := numeric_frame(X)) is not None:
            names, X = frame
        elif (entries := _entries(X)) is not None:
            keys, parts = [key for key, _ in entries], [column for _, column in entries]
            return _read_one_by_one(keys, parts, intercept, gone, drop)
        elif isinstance(X, list | tuple) and X and has_wrapped_items(X[0]):  # quantities
            return _read_one_by_one(None, _by_position(X, len(X[0])), intercept, gone, drop)
        elif (name := name_of(X)) and np.ndim(X) == 1:
            names = [name]
    is_whole = type(X) is np.ndarray and X.dtype == np.float64 and X.flags.forc
    matrix, mask, unit = with_gaps(Numbers(X) if is_whole else read(X, "X"), drop)
    if matrix.size == 0 or matrix.ndim not in (1, 2):
        finite(matrix, "X")  # which refuses one that is empty
        raise ValueError(f"X has shape {matrix.shape}, but needs a row for each observation.")
    hidden: Any = None
    if mask is not None:
        matrix, hidden = np.where(mask, 0.0, matrix), mask.reshape(len(mask), -1).any(axis=1)
    matrix = matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix
    if names is unit is None:
        return matrix, hidden, UNNAMED
    units = {} if unit is None else dict.fromkeys(range(matrix.shape[1]), unit)
    return matrix, hidden, Columns(None if names is None else tuple(map(str, names)), units)


def _entries(X: Any) -> list[tuple[Any, Any]] | None:
    """The named columns of a table, or a single column of labels."""
    entries = entries_of(X) if is_xarray(X) and X.ndim == 2 else columns_of(X)
    if entries is not None:
        return entries
    is_series = is_pandas(X) or name_of(X) is not None
    has_labels = is_series and as_categories(X) or levels_of(X) is not None
    return [(name_of(X) or "x", X)] if has_labels else None


def with_gaps(numbers: Numbers, drop: bool) -> Numbers:
    """With ``drop``, mask what is NaN."""
    if not drop or not np.count_nonzero(gaps := np.isnan(numbers.values)):
        return numbers
    return Numbers(numbers.values, gaps, numbers.unit)


def _places(name: str, keys: Any, count: int) -> list[str]:
    if keys:
        return [f"{name}[{key!r}]" for key in keys]
    return [name] if count == 1 else [f"{name}[:, {j}]" for j in range(count)]


def _read_one_by_one(
    keys: list[Any] | None, parts: list[Any], intercept: bool, gone: Flags | None, drop: bool
) -> tuple[Floats, Flags | None, Columns]:
    places, units, labels, masks = _places("X", keys, len(parts)), {}, {}, []
    for j, (part, where) in enumerate(zip(parts, places, strict=True)):
        if keys and (found := as_categories(part)):
            labels[j] = found
            if np.count_nonzero(gaps := found.codes < 0):
                masks.append(gaps)
                if not drop and (unmasked := gaps & ~np.ma.getmask(part)).any():
                    row = unmasked.argmax()
                    raise ValueError(f"{where}[{row}] is NaN (missing). Mend such entries.")
            continue
        try:
            parts[j], mask, unit = with_gaps(read(part, where), drop)
        except ValueError as error:
            if " is the text " in str(error):
                raise ValueError(f"{error} Or, if it holds labels, make it categorical.") from None
            raise
        if mask is not None:
            parts[j] = np.where(mask, 0.0, parts[j])
            masks.append(mask)
        if unit is not None:
            units[j] = unit

    levels = {}
    for j, found in labels.items():
        alike = [m for m in (*masks, gone) if m is not None and m.shape == found.codes.shape]
        ignored = reduce(either, alike, None)
        if ignored is not None and ignored.all():
            raise ValueError("No rows are left: every one is masked or has a gap.")
        levels[j], parts[j] = levels_in(parts[j], found, ignored, places[j]), found
    baseline = None if intercept else min(levels, default=None)
    columns = Columns(tuple(map(str, keys)) if keys else None, units, levels, baseline)
    X = columns.encode(parts, places, "X", strict=False)
    hidden = reduce(np.logical_or, masks, np.zeros(len(X), bool)) if masks else None
    return X if X.size else finite(X, "X"), hidden, columns  # which refuses an empty X


def _by_position(x: Any, count: int) -> list[Any]:
    """The columns of rows that have no names, with their units and their labels intact."""
    if isinstance(x, list | tuple):
        if count == 1 and not (x and isinstance(x[0], list | tuple)):
            return [x]
        listed = x if x and (isinstance(x[0], list | tuple) or np.ndim(x[0])) else [x]
        if {len(row) for row in listed} != {count}:
            raise ValueError(f"The rows are ragged, or of the wrong length: each needs {count}.")
        return [list(column) for column in zip(*listed, strict=True)]
    if count == 1 and np.ndim(x) < 2:
        return [x]
    rows = _as_rows(x.to_numpy() if is_pandas(x) else x.data if is_xarray(x) else x, count)
    return [rows[:, j] for j in range(count)]


def _as_rows(X: Any, width: int) -> Any:
    if len(shape := X.shape if type(X) is np.ndarray else np.shape(X)) < 2:
        X = np.reshape(X, (-1, 1) if width == 1 else (1, -1))
    if X.ndim != 2 or X.shape[1] != width:
        raise ValueError(f"x has shape {shape}, but the fit has {width} columns.")
    return X
