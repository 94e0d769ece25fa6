"""Rows are paired by position, so labels that say otherwise are refused."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from lsqlearn.core.inputs.containers import is_pandas, is_xarray

_UNLABELLED = {np.ndarray, float, int, type(None)}


def same_index(**arguments: Any) -> None:
    """Refuse pandas and xarray objects, also inside tuples and dictionaries, that disagree."""
    labelled: list[tuple[str, Any]] = []
    for name, value in arguments.items():
        if type(value) not in _UNLABELLED:
            labelled += [(name, value)] if is_pandas(value) else _labelled(name, value)
    if len(labelled) < 2:
        return
    # Agreement carries over, so comparing each with the first of every shape and kind is enough.
    firsts: dict[Any, tuple[str, Any]] = {}
    for (name, value), following in pairwise(labelled):
        indexed = None if is_pandas(value) else tuple(value.indexes)
        firsts.setdefault((value.shape, indexed), (name, value))
        for first in firsts.values():
            _same_labels(*first, *following)


def _same_labels(first: str, a: Any, second: str, b: Any) -> None:
    if is_pandas(a) and is_pandas(b):
        if not a.index.equals(b.index) and len(a) == len(b):
            _refuse("pandas index", second, first)
        if a.ndim == b.ndim == 2 and _is_reordered(a.columns, b.columns):
            _refuse("order of the columns", second, first)
        return
    if is_xarray(a) and is_xarray(b):
        _same_coordinates(first, a, second, b)
    if _is_reordered(_axis_labels(a, 0), _axis_labels(b, 0)):
        _refuse("order of the labels", second, first)


def same_axis(name: str, value: Any, other: str, table: Any, axis: int) -> None:
    """Refuse a labelled vector that does not run along that axis of a labelled table."""
    if not (is_pandas(table) or is_xarray(table)) or table.ndim != 2:
        return
    for label, vector in _labelled(name, value):
        if is_xarray(vector) and is_xarray(table) and vector.dims == (table.dims[1 - axis],):
            raise ValueError(
                f"{label} runs along {vector.dims[0]!r}, which must be the "
                f"{('first', 'second')[axis]} dimension of {other}. Pass {other}.T."
            )
        if vector.ndim == 1 and _is_reordered(_axis_labels(vector, 0), _axis_labels(table, axis)):
            _refuse("order of the labels", label, other)


def _axis_labels(value: Any, axis: int) -> Any:
    if is_pandas(value):
        return value.columns if axis else value.index
    return value.indexes.get(value.dims[axis]) if value.ndim else None


def _is_reordered(a: Any, b: Any) -> bool:
    """Whether two indexes hold the same labels in different orders."""
    if a is None or b is None or a.equals(b) or len(a) != len(b):
        return False
    return bool(a.isin(b).all() and b.isin(a).all())


def _labelled(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if is_pandas(value) or is_xarray(value):
        yield name, value
    elif isinstance(value, Mapping):
        for key, part in value.items():
            yield from _labelled(f"{name}[{key!r}]", part)
    elif isinstance(value, tuple | list) and len(value) and hasattr(value[0], "__len__"):
        for k, part in enumerate(value):
            if type(part) not in (list, tuple) and (is_pandas(part) or is_xarray(part)):
                yield f"{name}[{k}]", part


def _same_coordinates(first: str, a: Any, second: str, b: Any) -> None:
    shared = [dim for dim in a.dims if dim in b.dims]
    if shared != [dim for dim in b.dims if dim in shared]:
        raise ValueError(
            f"{second} has the dimensions {b.dims} but {first} has {a.dims}. "
            "Put them in the same order, with .transpose()."
        )
    for dim in shared:
        both = dim in a.indexes and dim in b.indexes and a.sizes[dim] == b.sizes[dim]
        if both and not a.indexes[dim].equals(b.indexes[dim]):
            _refuse(f"coordinate {dim!r}", second, first)


def _refuse(what: str, name: str, other: str) -> None:
    raise ValueError(
        f"The {what} of {name} differs from that of {other}, so their entries may not belong "
        "together. Align them, or use .to_numpy() to pair them by position."
    )
