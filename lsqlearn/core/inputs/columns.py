"""From the caller's columns to the matrix X of a linear fit, and in the same way for new rows.

A categorical column becomes a column of 0s and 1s, a dummy, for each level but the first, whose
place the intercept takes.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lsqlearn.core.inputs.alignment import same_index
from lsqlearn.core.inputs.categories import as_categories, coded, dummies, levels_in
from lsqlearn.core.inputs.checks import Numbers, either, floats, is_ready, read, same_length
from lsqlearn.core.inputs.containers import (
    columns_of,
    entries_of,
    has_wrapped_items,
    is_pandas,
    is_xarray,
    levels_of,
    name_of,
    names_of_numeric_frame,
    opened,
)
from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Flags, Floats
from lsqlearn.core.vectors import all_finite

# A frame is read column by column if it is at least this tall, and at most this wide.
TALL, SLIM = 4000, 32
# The entries that are put into rows at a time, so that those stay in the cache.
STRIP = 2**17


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
        count = len(self.names) if self.names else width
        plain = not (self.units or self.levels)
        if plain and is_ready(x) or hasattr(type(x), "tocsr"):
            return _as_rows(x, width)
        names = names_of_numeric_frame(x)
        ready = names is not None and self.names in (None, tuple(map(str, names)))
        if plain and ready:
            return _as_rows(opened(x).data.astype(np.float64, copy=False), width)
        same_index(x=x)
        parts = None if ready and not self.levels else self._by_name(x, count)
        if parts is None and plain:
            return _as_rows(floats(x, "x"), width)
        return self.encode(parts or _by_position(x, count), "x", self.names).values

    def encode(
        self, parts: list[Any], name: str, keys: Any, ignored: Flags | None = None
    ) -> Numbers:
        """The matrix of these columns. A single number stands for a whole column."""
        blocks, masks = [], []
        for j, part in enumerate(parts):
            where = name if len(parts) == 1 and not keys else f"{name}[{keys[j] if keys else j!r}]"
            if j in self.levels:
                blocks += list(
                    dummies(coded(part), self.levels[j], where, ignored)[j != self.baseline :]
                )
                continue
            numbers = read(part, where)
            if numbers.values.ndim > 1:
                raise ValueError(f"{where} has shape {numbers.values.shape}, and is not a column.")
            blocks.append(numbers.to(self.units.get(j), where))
            masks += [] if numbers.mask is None else [numbers.mask]
        rows = max((len(block) for block in blocks if block.ndim), default=1)
        blocks = [block if block.ndim else np.full(rows, block) for block in blocks]
        for block in blocks:
            same_length(f"One column of {name}", len(block), "another", rows)
        hidden = np.any([np.broadcast_to(mask, rows) for mask in masks], axis=0) if masks else None
        return Numbers(_side_by_side(blocks, rows), hidden)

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
    """
    entries = names = None
    if type(X) is not np.ndarray or X.dtype.names:
        names = names_of_numeric_frame(X)
        if names is not None:
            X, frame = frame_entries(X), X
            if not drop and X.dtype.kind == "f" and not all_finite(X.ravel("K")):
                entries = columns_of(frame)  # so that the error names the column
        else:
            entries = entries_of(X) if is_xarray(X) and X.ndim == 2 else columns_of(X)
            is_series = entries is None and (is_pandas(X) or name_of(X) is not None)
            if is_series and as_categories(X) or levels_of(X) is not None:
                entries = [(name_of(X) or "x", X)]
            elif entries is None and (name := name_of(X)) and np.ndim(X) == 1:
                names = [name]
            elif isinstance(X, list | tuple) and X and has_wrapped_items(X[0]):  # quantities
                return _read_one_by_one(None, _by_position(X, len(X[0])), intercept, gone, drop)
    if entries is not None:
        keys, parts = [key for key, _ in entries], [column for _, column in entries]
        return _read_one_by_one(keys, parts, intercept, gone, drop)

    numbers = with_gaps(read(X, "X"), drop)
    matrix = numbers.visible("X")
    if matrix.ndim not in (1, 2):
        raise ValueError(f"X has shape {matrix.shape}, but needs a row for each observation.")
    matrix = matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix
    hidden: Any = None if numbers.mask is None else numbers.mask.reshape(matrix.shape).any(axis=1)
    labels = None if names is None else tuple(map(str, names))
    units = {} if numbers.unit is None else dict.fromkeys(range(matrix.shape[1]), numbers.unit)
    return matrix, hidden, Columns(labels, units) if labels or units else UNNAMED


def frame_entries(frame: Any) -> Any:
    """The numbers of a frame that has nothing else. Those of a tall one come as rows."""
    rows, width = frame.shape
    if rows < TALL or not 0 < width <= SLIM:
        return opened(frame).data
    return _side_by_side([opened(column).data for _, column in columns_of(frame) or ()], rows)


def _side_by_side(columns: list[Any], rows: int) -> Floats:
    """With no copy of the whole between, whose fresh memory would cost more than a fit does."""
    X, sources = np.empty((rows, len(columns))), []
    for column in columns:  # all of one type, so that the kernel is compiled once
        sources.append(np.ascontiguousarray(column, np.float64).view())
        sources[-1].flags.writeable = False
    height = max(STRIP // max(len(columns), 1), TALL)
    for first in range(0, rows, height):
        strip = [source[first : first + height] for source in sources]
        for j in range(0, len(strip), 4):
            _put_columns(X[first : first + height], j, *(strip[j : j + 4] + strip[-1:] * 3)[:4])
    return X


@kernel(allocates=False)
def _put_columns(X: Floats, j: int, a: Floats, b: Floats, c: Floats, d: Floats) -> None:
    """Fill four columns from j on, or those that there are: a pass for each would be slower."""
    last = X.shape[1] - j - 1
    second, third = np.uint64(min(1, last)), np.uint64(min(2, last))
    fourth = np.uint64(min(3, last))
    for i in range(len(X)):
        row = X[i, j:]
        row[0], row[second], row[third], row[fourth] = a[i], b[i], c[i], d[i]


def with_gaps(numbers: Numbers, drop: bool) -> Numbers:
    """With ``drop``, mask what is NaN."""
    if not drop or not (gaps := np.isnan(numbers.values)).any():
        return numbers
    return numbers._replace(mask=gaps)


def _read_one_by_one(
    keys: list[Any] | None, parts: list[Any], intercept: bool, gone: Flags | None, drop: bool
) -> tuple[Floats, Flags | None, Columns]:
    units, labels, parts, masks = {}, {}, list(parts), []
    places = [f"X[{keys[j]!r}]" if keys else f"X[:, {j}]" for j in range(len(parts))]
    for j, (part, where) in enumerate(zip(parts, places, strict=True)):
        if keys and (found := as_categories(part)):
            labels[j] = found
            masks.append(gaps := found.codes < 0)
            unmasked = gaps & ~np.ma.getmask(part)
            if unmasked.any() and not drop:
                raise ValueError(
                    f"{where}[{unmasked.argmax()}] is NaN (missing). Mend such entries."
                )
            continue
        try:
            parts[j] = numbers = with_gaps(read(part, where), drop)
        except ValueError as error:
            if " is the text " in str(error):
                raise ValueError(f"{error} Or, if it holds labels, make it categorical.") from None
            raise
        numbers.visible(where)
        masks += [] if numbers.mask is None else [numbers.mask]
        if numbers.unit is not None:
            units[j] = numbers.unit

    levels, ignored = {}, None
    for j, found in labels.items():
        shape = found.codes.shape
        alike = [mask for mask in (*masks, gone) if mask is not None and mask.shape == shape]
        ignored = np.any(alike, axis=0)
        if ignored.all():
            raise ValueError("No rows are left: every one is masked or has a gap.")
        levels[j], parts[j] = levels_in(parts[j], found, ~ignored, places[j]), found
    baseline = None if intercept else min(levels, default=None)
    columns = Columns(tuple(map(str, keys)) if keys else None, units, levels, baseline)
    X, hidden, _ = columns.encode(parts, "X", keys, ignored)
    hidden = hidden if ignored is None or not ignored.any() else either(hidden, ignored)
    if hidden is not None:
        X[hidden] = np.nan_to_num(X[hidden])
    return Numbers(X).visible("X"), hidden, columns


def _by_position(x: Any, count: int) -> list[Any]:
    """The columns of rows that have no names, with their units and their labels intact."""
    if isinstance(x, list | tuple) and len(x) and isinstance(x[0], list | tuple):
        if {len(row) for row in x} != {count}:
            raise ValueError(f"The rows are ragged, or of the wrong length: each needs {count}.")
        return [list(column) for column in zip(*x, strict=True)]
    if count == 1 and (isinstance(x, list | tuple) or np.ndim(x) < 2):
        return [x]
    if isinstance(x, list | tuple) and not (len(x) and np.ndim(x[0])):
        return _by_position([x], count)
    if isinstance(x, list | tuple):
        return _by_position([list(row) for row in x], count)
    rows = _as_rows(x.to_numpy() if is_pandas(x) else x.data if is_xarray(x) else x, count)
    return [rows[:, j] for j in range(count)]


def _as_rows(X: Any, width: int) -> Any:
    shape = X.shape if type(X) is np.ndarray else np.shape(X)
    if len(shape) < 2:
        X = np.reshape(X, (-1, 1) if width == 1 else (1, -1))
    if X.ndim != 2 or X.shape[1] != width:
        raise ValueError(f"x has shape {shape}, but the fit has {width} columns.")
    return X
