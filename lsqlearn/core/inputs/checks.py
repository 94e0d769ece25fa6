"""The door: whatever the caller passes becomes a float64 array here, or a clear error."""

import math
import operator
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lsqlearn.core.inputs.containers import (
    columns_of,
    converted,
    entries_of,
    has_wrapped_items,
    is_pandas,
    levels_of,
    numeric_frame,
    opened,
    unit_of_difference,
    unit_on,
)
from lsqlearn.core.transpose import transpose_into
from lsqlearn.core.types import Flags, Floats
from lsqlearn.core.vectors import all_finite

_FLOAT64 = np.dtype(np.float64)
# With more entries than this, NumPy is slow to turn columns into rows.
_LARGE = 2**14


def place(name: str, shape: tuple[int, ...], flat_index: int) -> str:
    """Name an entry as the caller would index it, as in ``X[3, 1]``."""
    if not shape:
        return name
    return f"{name}[{', '.join(str(i) for i in np.unravel_index(flat_index, shape))}]"


def is_ready(value: Any) -> bool:
    """Whether a kernel can take this as it is."""
    return type(value) is np.ndarray and value.dtype is _FLOAT64 and value.flags.carray


class Numbers(NamedTuple):
    """An array fit for a kernel, with NaN where ``mask`` is set, and the unit that it came in."""

    values: Floats
    mask: Flags | None = None
    unit: Any = None

    def to(self, unit: Any, name: str) -> Floats:
        return converted(self.values, self.unit, unit, name)

    def visible(self, name: str, filler: float = 0.0) -> Floats:
        """The values with the masked ones filled in, refusing any other that is not finite."""
        values = self.values if self.mask is None else np.where(self.mask, filler, self.values)
        return _require_finite(values, name)


def either(hidden: Flags | None, mask: Flags | None) -> Flags | None:
    """The rows that are hidden already, or by this mask."""
    if mask is None:
        return hidden
    return mask.ravel() if hidden is None else hidden | mask.ravel()


def read(value: Any, name: str) -> Numbers:
    """Real numbers in any container, with their mask and unit. NaN and inf are let through.

    The values may be the caller's own array, so never write to them.
    """
    kind = type(value)
    if kind is Numbers:
        return value
    if kind is np.ndarray or is_pandas(value) and value.ndim == 1:
        dtype = value.dtype
        if dtype is _FLOAT64 or isinstance(dtype, np.dtype) and dtype.kind in "fiub":
            return Numbers(_float64(value if kind is np.ndarray else value.to_numpy(), name))
    if kind is float or kind is np.float64:
        return Numbers(np.array(value))
    if value is None:
        raise ValueError(f"{name} is None, where numbers are needed.")
    if isinstance(value, list | tuple):
        if has_wrapped_items(value):
            return _stacked([read(item, f"{name}[{k}]") for k, item in enumerate(value)], name)
    elif hasattr(type(value), "tocsr"):
        raise ValueError(f"{name} is a sparse matrix, which is not taken here. Use .toarray().")
    elif (frame := numeric_frame(value)) is not None:
        value = frame[1]
    elif (columns := columns_of(value)) is not None:
        parts = [read(column, f"{name}[{key!r}]") for key, column in columns]
        values, mask, unit = _stacked(parts, name)
        return Numbers(_float64(values.T, name), None if mask is None else mask.T, unit)
    elif levels_of(value) is not None:
        raise ValueError(
            f"{name} is categorical, and categories are not amounts. If its levels are meant as "
            "numbers, convert it to a numeric type."
        )
    data, mask, unit = opened(value)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name} is ragged: give all of its rows the same length.") from error
    if array.dtype.kind in "US":
        array = np.asarray(data, dtype=object)  # so that only the entries that are text look it
    if mask is not None and mask.any():
        shown = np.where(mask, np.zeros((), array.dtype), array)
        return Numbers(np.where(mask, np.nan, _float64(shown, name)).copy("C"), mask, unit)
    if array.dtype.kind == "O" and array.size and unit_on(array.flat[0]) is not None:
        return read(array.tolist(), name)
    return Numbers(_float64(array, name), None, unit)


def floats(value: Any, name: str, unit: Any = None) -> Floats:
    """The values that `read` finds. A quantity is converted to ``unit``, and refused without."""
    return value if is_ready(value) else read(value, name).to(unit, name)


def magnitudes(value: Any, name: str) -> Floats:
    """As `floats`, for where any unit will do."""
    return value if is_ready(value) else read(value, name).values


def spread(value: Any, name: str, unit: Any, power: int = 1) -> Numbers:
    """A size such as sigma, on the scale of data that have this unit. A variance has power 2."""
    numbers = read(value, name)
    if numbers.unit is None:
        return numbers
    given, wanted = unit_of_difference(numbers.unit), unit_of_difference(unit, power)
    return Numbers(converted(numbers.values, given, wanted, name), numbers.mask, wanted)


def _stacked(parts: list[Numbers], name: str) -> Numbers:
    """One array from several, in the first unit that any of them has."""
    if len({part.values.shape for part in parts}) > 1:
        raise ValueError(f"{name} is ragged: give all of its parts the same length.")
    unit = next((part.unit for part in parts if part.unit is not None), None)
    values = np.array([part.to(unit, f"{name}[{k}]") for k, part in enumerate(parts)])
    if all(part.mask is None for part in parts):
        return Numbers(values, None, unit)
    shown = np.zeros(values.shape[1:], dtype=bool)
    return Numbers(values, np.array([shown if p.mask is None else p.mask for p in parts]), unit)


def _float64(array: NDArray[Any], name: str) -> Floats:
    if array.dtype is _FLOAT64 and array.flags.carray:
        return array
    if array.dtype.kind not in "fiub":
        return _from_objects(array, name)
    if array.size > _LARGE and array.ndim == 2 and array.flags.fnc:
        copy = np.empty(array.shape)  # it is stored by columns, as data frames are
        transpose_into(copy, array.T.astype(np.float64, copy=False))
        return copy
    return array.astype(np.float64, order="C")


def _from_objects(array: NDArray[Any], name: str) -> Floats:
    result = np.empty(array.size)
    for index, item in enumerate(array.flat):
        try:
            result[index] = item if type(item) is float else _real(item)
        except ValueError as fault:
            raise ValueError(f"{place(name, array.shape, index)} is {fault}") from None
    return result.reshape(array.shape)


def _real(item: Any) -> float:
    if isinstance(item, str | bytes):
        raise ValueError(f"the text {str(item)!r}. Convert it to a number first.")
    if isinstance(item, complex | np.complexfloating):
        raise ValueError("complex. Fit the real and imaginary parts as separate rows.")
    if isinstance(item, np.datetime64 | np.timedelta64) or any(
        hasattr(item, method) for method in ("isoformat", "total_seconds")
    ):
        raise ValueError("a date or a time. Convert it to a number, such as days since the start.")
    if item is None or type(item).__name__ == "NAType":
        return math.nan
    try:
        return float(item)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"a {type(item).__name__}, and not a real number.") from None


def finite(value: Any, name: str, unit: Any = None) -> Floats:
    """As `floats`, but refusing empty input, NaN and infinity."""
    return _require_finite(floats(value, name, unit), name)


def _require_finite(array: Floats, name: str) -> Floats:
    if array.size == 0:
        raise ValueError(f"{name} is empty: it has shape {array.shape}.")
    if not all_finite(array.ravel()):
        bad = np.flatnonzero(~np.isfinite(array))
        what = "NaN (missing)" if np.isnan(array.flat[bad[0]]) else "infinite"
        others = f", and {len(bad) - 1} more entries are not finite" if len(bad) > 1 else ""
        mend = "Remove or mend such entries." if array.size > 1 else "Give a finite number."
        raise ValueError(f"{place(name, array.shape, bad[0])} is {what}{others}. {mend}")
    return array


def in_order(value: Any, names: Sequence[str], name: str) -> Any:
    """Values that are given by name, in the order of ``names``. Any others, as they are."""
    entries = entries_of(value)
    if entries is None:
        return value
    given = dict(entries)
    if set(given) != set(names) or len(entries) != len(names):
        raise ValueError(
            f"{name} names {', '.join(str(key) for key, _ in entries)}, "
            f"but the parameters are {', '.join(names)}."
        )
    parts = [floats(given[key], f"{name}[{key!r}]") for key in names]
    return np.stack(np.broadcast_arrays(*parts), axis=-1)


def flat(array: NDArray[Any], name: str) -> NDArray[Any]:
    """A vector, from a vector or from a single row or column."""
    if array.ndim == 1:
        return array
    if array.ndim > 2 or array.size != max(array.shape, default=1):
        raise ValueError(f"{name} has shape {array.shape}, but must be a single row or column.")
    return array.reshape(-1)


def same_length(name: str, length: int, other: str, expected: int) -> None:
    if length != expected:
        raise ValueError(
            f"{name} has length {length} but {other} has length {expected}. "
            "Both need one entry for each row."
        )


def require_positive(array: Floats, name: str) -> None:
    if array.flat[array.argmin()] <= 0:  # quicker than min, on few entries
        index = int(np.argmax(array <= 0))
        raise ValueError(
            f"{place(name, array.shape, index)} is {array.flat[index]:g}, but {name} must be "
            "positive. Give that row a realistic value, or leave it out."
        )


def number(
    value: Any,
    name: str,
    *,
    at_least: float | None = None,
    above: float | None = None,
    below: float | None = None,
    unit: Any = None,
) -> float:
    """A single finite number within the limits given. ``unit`` is that of y, for a size in y."""
    if type(value) is np.float64 or type(value) is int and abs(value) < 1e300:
        value = float(value)
    if type(value) is not float or not math.isfinite(value):
        array = finite(spread(value, name, unit).values, name)
        if array.size != 1:
            raise ValueError(f"{name} must be a single number, but it has shape {array.shape}.")
        value = float(array.flat[0])
    if at_least is not None and value < at_least:
        raise ValueError(f"{name} is {value:g}, but must be at least {at_least:g}.")
    if above is not None and value <= above:
        raise ValueError(f"{name} is {value:g}, but must be greater than {above:g}.")
    if below is not None and value >= below:
        raise ValueError(f"{name} is {value:g}, but must be less than {below:g}.")
    return value


def count(value: Any, name: str, *, at_least: int = 1) -> int:
    """A whole number, which may be typed as ``1e4``."""
    try:
        whole = operator.index(value)
    except TypeError:
        whole = int(number(value, name))
        if whole != value:
            raise ValueError(f"{name} is {value!r}, but must be a whole number.") from None
    if not at_least <= whole < 2**63:
        raise ValueError(f"{name} is {whole}, but must be at least {at_least} and below 2⁶³.")
    return whole


def choice(value: Any, name: str, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(
            f"{name} is {value!r}, but must be one of {', '.join(map(repr, options))}."
        )
    return value
