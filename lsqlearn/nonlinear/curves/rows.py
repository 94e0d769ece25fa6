"""The x of a curve fit, seen row by row: its rows can be picked out, and its columns replaced."""

from typing import Any

import numpy as np

from lsqlearn.autodiff.tracer import Tracer
from lsqlearn.core.inputs.containers import frame_like, is_pandas
from lsqlearn.nonlinear.inputs import WHOLE, Inputs


def parts_of(x: Any, inputs: Inputs) -> dict[Any, Any]:
    """The arrays that x is made of, by their names or positions."""
    if inputs.is_named:
        return {key: _array(x[key]) for key in inputs.units if key in x}
    return dict(enumerate(x)) if type(x) is tuple else {WHOLE: x}


def assembled(parts: dict[Any, Any], x: Any, inputs: Inputs, index: Any = None) -> Any:
    """The parts in the form of x. No frame holds tracers, so a dictionary stands in for it."""
    if not inputs.is_named:
        return tuple(parts.values()) if type(x) is tuple else parts[WHOLE]
    is_traced = any(type(part) is Tracer for part in parts.values())
    return parts if is_traced else frame_like(x, parts, index)


def row_axis(part: Any, m: int) -> int | None:
    """The axis along which an array has an entry for each of m rows. Stacked inputs come first."""
    return max((axis for axis, length in enumerate(part.shape) if length == m), default=None)


def some_rows(x: Any, inputs: Inputs, rows: Any, m: int) -> Any:
    """x for these of its m rows. A part that is the same for every row is kept whole."""
    parts = parts_of(x, inputs)
    for key, part in parts.items():
        if (axis := row_axis(part, m)) is not None:
            parts[key] = part[(slice(None),) * axis + (rows,)]
    return assembled(parts, x, inputs, x.index[rows] if is_pandas(x) else None)


def _array(part: Any) -> Any:
    return part if type(part) is Tracer else np.asarray(part)
