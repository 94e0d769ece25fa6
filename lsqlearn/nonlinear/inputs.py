"""The x of a curve fit: checked, and kept in the form in which the user's model expects it.

That is an array, a data frame, a dictionary of arrays or a tuple of them. Each array, column or
entry is a *part*, with a mask and a unit of its own.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import wraps
from typing import Any

import numpy as np

from lsqlearn.core.inputs.alignment import same_index
from lsqlearn.core.inputs.bounds import plain_numbers
from lsqlearn.core.inputs.checks import Numbers, finite, floats, magnitudes, read
from lsqlearn.core.inputs.containers import (
    columns_of,
    entries_of,
    frame_like,
    has_wrapped_items,
    is_pandas,
    is_xarray,
    name_of,
    opened,
    quantity,
    unit_on,
)
from lsqlearn.core.types import Flags, Floats

MOST_PARTS = 100
OfInputs = Callable[[Any], Any]
WHOLE = ...  # the key of the only part of a plain array


def fresh(x: Any) -> Any:
    """A copy for each call, as a model may well begin with ``x -= x0``."""
    if type(x) is np.ndarray or is_pandas(x):
        return x.copy()
    if type(x) is tuple:
        return tuple(part.copy() for part in x)
    return {key: part.copy() for key, part in x.items()} if type(x) is dict else copy(x)


@dataclass(eq=False)
class Inputs:
    """``x`` is what the model is given. The rest is needed to put new inputs in the same form.

    units
        The unit of each part, or None, by the part's key. They are in their order.
    is_named
        Whether the keys are names, and not positions.
    indices
        The type of each part that is not float64, because the model indexes with it.
    axes
        For a DataArray, its dimensions, each with its labels if they are text.
    """

    x: Any
    label: str
    units: dict[Any, Any]
    is_named: bool
    indices: dict[Any, Any]
    axes: dict[Any, list[str] | None] | None = None

    def abscissa(self, rows: int) -> tuple[Floats, str] | None:
        x = self.x
        is_axis = isinstance(x, np.ndarray) and x.shape == (rows,) and not self.indices
        return (x, self.label) if is_axis else None

    def like(self, x: Any, model: OfInputs) -> Any:
        """New inputs, with their columns matched by name and in the units that were fitted."""
        if type(x) is np.ndarray and x.dtype.kind == "f" and not self.indices:
            return floats(x, "x")  # the model is given a `fresh` copy at each call
        same_index(x=x)
        if self.axes and is_xarray(x) and set(x.dims) == set(self.axes):
            x = x.transpose(*self.axes)
            for dim, names in self.axes.items():
                if names and set(names) == set(_text_labels(x, dim) or ()):
                    x = x.sel({dim: names})
        entries = entries_of(x, self.units) if self.is_named else None
        if entries is None:
            parts, is_named = _parts(x, split=WHOLE not in self.units and not self.is_named)
            keys = list(self.units) if len(parts) == len(self.units) else [WHOLE] * len(parts)
            if keys and keys[0] not in self.units and WHOLE in parts:
                keys = [WHOLE] if not any(self.units.values()) else _refuse_form(self.units)
            pairs = zip(parts.items(), keys, strict=True)
            arrays = {at: self._converted(part, key, at) for (at, part), key in pairs}
            return _assembled(arrays, is_named, x)
        given = dict(entries)
        arrays = {key: self._converted(given[key], key, key) for key in self.units if key in given}
        if len(arrays) < len(self.units):
            self._require_unused([key for key in self.units if key not in given], model)
        if type(self.x) is not dict:
            columns = np.broadcast_arrays(*map(np.atleast_1d, arrays.values()))
            arrays = {key: column.copy() for key, column in zip(arrays, columns, strict=True)}
        return frame_like(self.x, arrays, x.index if is_pandas(x) and x.ndim == 2 else None)

    def _converted(self, part: Any, key: Any, at: Any) -> Any:
        values = floats(part, _where(at), self.units.get(key))
        if key not in self.indices:
            return values.copy()
        if not (np.isfinite(values) & (values == np.round(values))).all():
            raise ValueError(f"The model indexes with {_where(at)}, so it must be whole numbers.")
        return values.astype(self.indices[key])

    def _require_unused(self, missing: list[Any], model: OfInputs) -> None:
        rest = {key: np.array(part) for key, part in _parts(self.x)[0].items()}
        rest = {key: part for key, part in rest.items() if key not in missing}
        with_all = _tried(model, self.x)
        without = _tried(model, frame_like(self.x, rest, getattr(self.x, "index", None)))
        if without is None or not _agree(with_all, without):
            names = " or ".join(map(repr, missing))
            raise ValueError(f"x has no column {names}, which the fit was made with.")


def plain_inputs(x: Floats, label: str = "x") -> Inputs:
    return Inputs(x, label, {WHOLE: None}, False, {})


def read_inputs(
    x: Any, shape: tuple[int, ...], model: OfInputs | None = None
) -> tuple[Inputs, Flags | None]:
    """The inputs for a y of this shape, and the rows that their masks hide, if any.

    ``model`` is called only to learn what it makes of whole numbers and of units.
    """
    if type(x) is list and plain_numbers(x):
        x = np.array(x)
    dtype = x.dtype if type(x) is np.ndarray or is_pandas(x) and x.ndim == 1 else None
    if isinstance(dtype, np.dtype) and dtype.kind in "fiu":  # one part, with no mask and no unit
        values = finite(x, "x").copy()
        if dtype.kind == "f" or model is None or _tried(model, values) is not None:
            return plain_inputs(values, name_of(x) or "x"), None
    parts, is_named = _parts(x)
    found = {key: read(part, _where(key)) for key, part in parts.items()}
    arrays = {key: _filled(numbers, _where(key)) for key, numbers in found.items()}
    units = {key: numbers.unit for key, numbers in found.items()}

    def with_types(types: dict[Any, Any]) -> Any:
        typed = {key: array.astype(types.get(key, float)) for key, array in arrays.items()}
        return _assembled(typed, is_named, x)

    checked, indices = with_types({}), {}
    whole = {key: kind for key, part in parts.items() if (kind := _whole_type(part))}
    # Integers overflow and truncate in silence, so a part stays one only if the model needs that.
    if model and whole and _tried(model, checked) is None:
        if _tried(model, with_types(whole)) is not None:
            indices = whole
        for key in list(indices):
            fewer = {other: kind for other, kind in indices.items() if other != key}
            indices = indices if _tried(model, with_types(fewer)) is None else fewer
        checked = with_types(indices)
    if model and any(unit is not None for unit in units.values()):
        _require_indifference_to_units(model, checked, units, is_named)
    label = name_of(x) if WHOLE in parts else None
    axes = {dim: _text_labels(x, dim) for dim in x.dims} if is_xarray(x) and x.ndim > 1 else None
    if axes and len(shape) == 1:  # the rows of new inputs keep their own order
        axes |= {dim: None for dim in axes if x.sizes[dim] == shape[0]}
    return Inputs(checked, label or "x", units, is_named, indices, axes), _hidden_rows(found, shape)


@dataclass(eq=False)
class _InUnit:
    model: Callable[..., Any]
    unit: Any

    def __call__(self, *arguments: Any, **keywords: Any) -> Floats:
        return floats(self.model(*arguments, **keywords), "model(…)", self.unit)


def in_unit(model: Callable[..., Any], x: Any, start: Any, unit: Any) -> Callable[..., Any]:
    """The model itself or, if it returns quantities, one that converts them to y's unit."""
    if unit is None or unit_on(_tried(lambda x: model(x, *start), x)) is None:
        return model
    return wraps(model, assigned=())(_InUnit(model, unit))


def _where(key: Any) -> str:
    return "x" if key is WHOLE else f"x[{key!r}]"


def _parts(x: Any, split: bool = False) -> tuple[dict[Any, Any], bool]:
    """The parts by their keys, and whether those are names."""
    if (columns := columns_of(x)) is not None:
        if len(dict(columns)) < len(columns):
            raise ValueError("x has several columns of the same name. Rename them.")
        return dict(columns), True
    if isinstance(x, tuple | list):
        # Otherwise it is one array as people type it, of numbers or of rows.
        split = split or len(x) <= MOST_PARTS and any(_is_part(part, x) for part in x)
    elif split:
        split = np.ndim(x) > 0
    return (dict(enumerate(x)) if split else {WHOLE: x}), False


def _text_labels(x: Any, dim: Any) -> list[str] | None:
    index = x.indexes.get(dim)
    return list(index) if index is not None and index.inferred_type == "string" else None


def _is_part(item: Any, whole: Any) -> bool:
    if isinstance(item, list | tuple):
        return isinstance(whole, tuple)
    return type(item) not in (float, int) and np.ndim(item) > 0


def _assembled(arrays: dict[Any, Any], is_named: bool, original: Any) -> Any:
    if is_named:
        return frame_like(original, arrays, original.index if is_pandas(original) else None)
    if WHOLE in arrays:
        return arrays[WHOLE]
    parts = tuple(arrays.values())
    return np.array(parts) if len({(part.shape, part.dtype) for part in parts}) == 1 else parts


def _refuse_form(units: dict[Any, Any]) -> Any:
    raise ValueError(f"x must have the parts that were fitted: {', '.join(map(repr, units))}.")


def _whole_type(part: Any) -> Any:
    """int64 or bool, for a part that holds such values. Otherwise None."""
    if unit_on(part) is not None or has_wrapped_items(part):
        return None
    kind = np.asarray(opened(part).data).dtype.kind
    return {"i": np.int64, "u": np.int64, "b": np.bool_}.get(kind)


def _filled(numbers: Numbers, name: str) -> Floats:
    """The values, with one that is harmless to the model wherever they are masked."""
    if numbers.mask is None or numbers.mask.all():
        return numbers.visible(name)
    numbers.visible(name)
    return numbers.visible(name, numbers.values.flat[np.argmin(numbers.mask)])


def _hidden_rows(parts: dict[Any, Numbers], shape: tuple[int, ...]) -> Flags | None:
    masks = {_where(key): part.mask for key, part in parts.items() if part.mask is not None}
    if not masks:
        return None
    shapes = {part.values.shape for part in parts.values()}
    if len(shapes) == 1 and len(parts) == math.prod(shape) != math.prod(*shapes):  # they are rows
        return np.array([part.mask is not None and part.mask.any() for part in parts.values()])
    return np.any([_masked_rows(mask, shape, name) for name, mask in masks.items()], axis=0)


def _masked_rows(mask: Any, shape: tuple[int, ...], name: str) -> Flags:
    rows = math.prod(shape)
    if mask.size == rows:
        return mask.ravel()
    if mask.shape[1:] in (shape, (rows,)):
        return mask.any(axis=0).ravel()
    if mask.shape[:-1] in (shape, (rows,)):
        return mask.any(axis=-1).ravel()
    if mask.ndim == len(shape):  # one axis of a grid
        with suppress(ValueError):
            return np.broadcast_to(mask, shape).ravel()
    raise ValueError(f"{name} has shape {mask.shape} but y has {shape}, so its mask fits no rows.")


def _tried(model: OfInputs, x: Any) -> Any:
    """The model's values, or None if it fails. The solver reports a failure that matters."""
    with suppress(Exception), np.errstate(all="ignore"):
        return model(fresh(x))
    return None


def _agree(a: Any, b: Any) -> bool:
    a, b = magnitudes(a, "model(…)"), magnitudes(b, "model(…)")
    return a.shape == b.shape and np.allclose(a, b, rtol=1e-9, atol=0, equal_nan=True)


def _require_indifference_to_units(
    model: OfInputs, x: Any, units: dict[Any, Any], is_named: bool
) -> None:
    """The model gets bare numbers, which is wrong if it counts on units: in ``np.sin(degrees)``."""
    bare = _parts(x, split=WHOLE not in units)[0]
    parts = {
        key: np.array(part) if units[key] is None else quantity(np.array(part), units[key])
        for key, part in bare.items()
    }
    dressed = parts if is_named else parts[WHOLE] if WHOLE in parts else tuple(parts.values())
    without, with_units = _tried(model, x), _tried(model, dressed)
    if without is not None and with_units is not None and not _agree(without, with_units):
        listed = ", ".join(str(unit) for unit in units.values() if unit is not None)
        raise ValueError(
            f"The model's values depend on the unit of x ({listed}), but a model is given plain "
            "numbers. Convert x to the unit that it expects, such as radians for np.sin."
        )
