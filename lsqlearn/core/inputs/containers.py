"""What containers say about their numbers: masks, units, categories and the names of columns.

``np.asarray`` drops all of these without a word. Frames are read through narwhals, apart from
those of pandas, where going direct saves more time than a small fit takes. Units are
those of astropy and pint, and neither library is imported.
"""

from collections.abc import Iterable, Mapping
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np

from lsqlearn.core.transpose import transpose_into
from lsqlearn.core.types import Floats

_PLAIN = {float, int, bool, str, np.float64, np.float32, np.int64, np.ndarray, type(None)}
_SEQUENCES = {list, tuple}
_BARE = _PLAIN | _SEQUENCES
# A frame is read column by column if it is at least this tall, and at most this wide.
TALL, SLIM = 4000, 32
# So many entries take little time to convert, even if they turn out to be objects.
SMALL = 400


class Contents(NamedTuple):
    data: Any
    mask: Any = None
    unit: Any = None


def is_pandas(value: Any) -> bool:
    return hasattr(type(value), "iat")


def is_xarray(value: Any) -> bool:
    return hasattr(type(value), "coords") and hasattr(type(value), "dtype")


def through_narwhals(value: Any) -> Any:
    """A frame or series of Polars, PyArrow or the like, or None for anything else."""
    if type(value) in _BARE or is_pandas(value) or isinstance(value, (np.ndarray, dict)):
        return None
    import narwhals.stable.v2 as nw  # slow to import, and most fits never need it

    wrapped = nw.from_native(value, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise ValueError("A lazy frame holds no numbers yet. Call .collect() on it first.")
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def opened(value: Any) -> Contents:
    """Take the mask and the unit off one array, series or number."""
    if type(value) in _BARE:
        return Contents(value)
    if is_pandas(value):
        return Contents(value.to_numpy())
    if is_xarray(value):
        return opened(value.data)
    if (wrapped := through_narwhals(value)) is not None:
        return Contents(wrapped.to_numpy())
    unit, data = unit_on(value), getattr(value, "magnitude", value)
    if hasattr(data, "unmasked"):  # astropy's own kind of masked array
        return Contents(np.asarray(data.unmasked), data.mask, unit)
    data = np.asanyarray(data)
    if isinstance(data, np.ma.MaskedArray):
        return Contents(np.asarray(data.data), np.ma.getmaskarray(data), unit)
    return Contents(np.asarray(data), None, unit)


def has_wrapped_items(value: Any) -> bool:
    """Whether a list or tuple holds, at any depth, something that may have a mask or a unit."""
    if not isinstance(value, list | tuple):
        return False
    kinds = set(map(type, value))
    while kinds and kinds <= _SEQUENCES:
        kinds = set(map(type, chain.from_iterable(value)))
        value = list(chain.from_iterable(value)) if kinds <= _SEQUENCES else value
    return any(
        kind in _SEQUENCES or hasattr(kind, "__array__") and not issubclass(kind, np.generic)
        for kind in kinds - _PLAIN
    )


def columns_of(value: Any) -> list[tuple[Any, Any]] | None:
    """The names and columns of a frame, table, dictionary or record array. Otherwise None."""
    if isinstance(value, np.ndarray | np.void):
        names = value.dtype.names
    elif type(value) in _BARE or is_xarray(value):
        return None
    elif is_pandas(value):
        return list(value.items()) if value.ndim == 2 else None
    elif isinstance(value, Mapping):
        names = tuple(value)
    elif hasattr(type(value), "colnames"):
        names = value.colnames
    else:
        frame = through_narwhals(value)
        if not hasattr(frame, "columns"):
            return None
        return [(name, frame[name].to_native()) for name in frame.columns]
    return None if names is None else [(name, value[name]) for name in names]


def numeric_frame(value: Any, known: Any = None) -> tuple[list[Any], Any] | None:
    """The names and the matrix of a frame that has nothing but plain numbers. Otherwise None.

    The names that are ``known`` have been those of such a frame before.
    """
    if not is_pandas(value):
        frame = through_narwhals(value)
        schema = getattr(frame, "schema", None)
        plain = schema and all(dtype.is_float() or dtype.is_integer() for dtype in schema.values())
        return (frame.columns, _matrix_of(value)) if plain else None
    if value.ndim != 2:
        return None
    (rows, width), names = value.shape, value.columns.tolist()
    whole: Any = value.to_numpy() if rows * width <= SMALL or tuple(names) == known else None
    # To list the dtypes takes longer than a small fit does, and its matrix often tells as much.
    # Categories may pass for numbers there, but not in a view of several columns, all of one dtype.
    tells = whole is not None and (whole.dtype == object or width > 1 and not whole.flags.writeable)
    for dtype in [whole.dtype] if tells else value.dtypes.tolist():
        if not (isinstance(dtype, np.dtype) and dtype.kind in "fiub"):
            return None
    return names, _matrix_of(value) if whole is None else whole


def _matrix_of(frame: Any) -> Any:
    rows, width = frame.shape
    by_columns = rows >= TALL and 0 < width <= SLIM
    # If the matrix of one row is a view, so is that of them all.
    if not by_columns or is_pandas(frame) and not frame.iloc[:1].to_numpy().flags.writeable:
        return frame.to_numpy(float) if is_pandas(frame) else opened(frame).data
    return side_by_side([opened(column).data for _, column in columns_of(frame) or ()], rows)


def side_by_side(columns: list[Any], rows: int) -> Floats:
    """With no copy of the whole between, whose fresh memory would cost more than a fit does."""
    X = np.empty((rows, len(columns)))
    for first in range(0, rows if columns else 0, TALL):  # a strip stays in the cache
        strip = np.array([column[first : first + TALL] for column in columns], float)
        transpose_into(X[first : first + TALL], strip)
    return X


def entries_of(value: Any, expected: Iterable[Any] = ()) -> list[tuple[Any, Any]] | None:
    """As `columns_of`, but also for a labelled row, a list of such rows, or a DataArray.

    Labels count as names if they include all that are expected or, on a last axis, are text.
    """
    wanted = set(map(str, expected))

    def has_wanted(labels: Any) -> bool:
        return len(wanted) > 1 and wanted <= set(map(str, labels))

    if is_pandas(value) and value.ndim == 1:
        is_named = value.index.inferred_type == "string" or has_wanted(value.index)
        return list(value.items()) if is_named else None
    if is_xarray(value):
        indexes = {dim: value.indexes[dim] for dim in value.dims[::-1] if dim in value.indexes}
        named = [dim for dim, index in indexes.items() if has_wanted(index)]
        is_text = [dim for dim, index in indexes.items() if index.inferred_type == "string"]
        named += [dim for dim in is_text if dim == value.dims[-1]]
        if not named:
            return None
        return [(name, value.isel({named[0]: j})) for j, name in enumerate(indexes[named[0]])]
    if not isinstance(value, list | tuple):
        return columns_of(value)
    if has_wanted(fields := getattr(value, "_fields", ())):
        return list(zip(fields, value, strict=True))
    if not (value and wanted and has_wanted(first := dict(entries_of(value[0], wanted) or ()))):
        return None
    rows = [dict(entries_of(row, wanted) or ()) for row in value]
    return [(key, [row[key] for row in rows]) for key in first if all(key in row for row in rows)]


def names_in(value: Any) -> list[Any] | None:
    entries = entries_of(value)
    return None if entries is None else [name for name, _ in entries]


def name_of(value: Any) -> str | None:
    """What a single series or column is called. Polars calls an unnamed one ""."""
    name = getattr(value, "name", None)
    return None if name is None else str(name) or None


def labels_of(y: Any) -> tuple[str | None, Any]:
    """What a response is called, and what its rows are, as far as it says."""
    if not is_pandas(y):
        return name_of(y), None
    if y.ndim == 1:
        return name_of(y), y.index
    return (str(y.columns[0]), y.index) if y.shape[1] == 1 else (None, None)


def levels_of(value: Any) -> list[Any] | None:
    """The levels that occur in a categorical series, in their own order. Otherwise None."""
    if type(getattr(value, "dtype", None)).__name__ == "CategoricalDtype":
        labels = value.data if is_xarray(value) else getattr(value, "array", value)
        counts = np.bincount(labels.codes.astype(np.intp) + 1)[1:].tolist()
        return list(compress(labels.categories.tolist(), counts))
    series = through_narwhals(value)
    if type(getattr(series, "dtype", None)).__name__ not in ("Categorical", "Enum"):
        return None
    seen = set(series.drop_nulls().to_list())
    return [level for level in getattr(series.dtype, "categories", sorted(seen)) if level in seen]


def frame_like(frame: Any, columns: dict[Any, Any], index: Any = None) -> Any:
    """Columns in the same kind of frame. What is not a frame becomes a dictionary."""
    if is_pandas(frame):
        return type(frame)(columns, index=index)
    if (wrapped := through_narwhals(frame)) is None:
        return columns
    import narwhals.stable.v2 as nw

    return nw.from_dict(columns, backend=wrapped.implementation).to_native()


def unit_on(value: Any) -> Any:
    """The unit of a quantity or of a table's column, or None."""
    unit = getattr(value, "unit", None)
    if hasattr(unit, "is_equivalent"):
        return unit
    return value.units if hasattr(type(value), "magnitude") else None


def quantity(values: Any, unit: Any) -> Any:
    if hasattr(unit, "is_equivalent"):
        return values * unit
    return unit._REGISTRY.Quantity(values, unit)  # pint will not multiply by °C


def unit_of_difference(unit: Any, power: int = 1) -> Any:
    """The unit of a residual, or of a power of it. For °C, that is a step of one degree."""
    if unit is None:
        return None
    step = unit_on(quantity(1.0, unit) - quantity(0.0, unit))
    return getattr(step, "function_unit", step) ** power  # for astropy's magnitudes, plain mag


def converted(values: Floats, unit: Any, wanted: Any, name: str) -> Floats:
    """Values in the unit wanted, where None asks for pure numbers. Bare values are left alone."""
    if unit is None or unit is wanted:
        return values
    try:
        result = quantity(values, unit).to("" if wanted is None else wanted)
    except (TypeError, ValueError):
        needed = (
            f"it must be in {wanted}, or in a unit that converts to that"
            if wanted is not None
            else "there is no unit to convert it to. Give plain numbers, on the scale of the data"
        )
        raise ValueError(f"{name} has the unit {unit}, but {needed}.") from None
    return np.array(getattr(result, "magnitude", result), dtype=float, order="C")
