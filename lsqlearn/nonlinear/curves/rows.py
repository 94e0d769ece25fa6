"""The x of a curve fit, seen row by row: its rows can be picked out, and its columns replaced."""

from typing import Any

import numpy as np

from lsqlearn.autodiff.tracer import Tracer
from lsqlearn.core.inputs.checks import is_ready, place, spread
from lsqlearn.core.inputs.containers import entries_of, frame_like, is_pandas
from lsqlearn.core.types import Flags, Floats
from lsqlearn.core.vectors import all_finite
from lsqlearn.nonlinear.curve_data import CurveData
from lsqlearn.nonlinear.inputs import WHOLE, Inputs


def parts_of(x: Any, inputs: Inputs) -> dict[Any, Any]:
    """The arrays that x is made of, by their names or positions."""
    if inputs.is_named:
        parts = {key: x[key] for key in inputs.units if key in x}
        return {key: p if type(p) is Tracer else np.asarray(p) for key, p in parts.items()}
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
    if type(x) is np.ndarray and x.shape == (m,):
        return x[rows]
    parts = parts_of(x, inputs)
    for key, part in parts.items():
        if (axis := row_axis(part, m)) is not None:
            parts[key] = part[(slice(None),) * axis + (rows,)]
    return assembled(parts, x, inputs, x.index[rows] if is_pandas(x) else None)


class UncertainInputs:
    """The columns of x that have errors, as ``X`` (k, m), with ``sigmas`` shaped like it."""

    def __init__(self, data: CurveData, sigma_x: Any) -> None:
        if data.target.whiten is not None:
            raise ValueError(
                "sigma_x cannot be combined with a matrix for sigma: rows must be independent."
            )
        self._inputs, m = data.inputs, len(data.y)
        self._is_a_column = is_ready(data.x) and data.x.shape == (m,)
        is_plain = type(sigma_x) is float or (is_ready(sigma_x) and sigma_x.shape == (m,))
        if self._is_a_column and is_plain and data.used is None:  # as is usual
            self.X, self.sigmas = data.x[None], np.full((1, m), sigma_x)
            if all_finite(self.sigmas[0]) and self.sigmas.item(self.sigmas.argmin()) > 0:
                return
        self._parts, self._axes = parts_of(data.x, data.inputs), dict[Any, int]()
        columns, sigmas = [np.empty((0, m))], [np.empty((0, m))]
        for key, (name, given) in self._by_part(sigma_x, m).items():
            part, axis = self._parts[key], row_axis(self._parts[key], m)
            unit = self._inputs.units.get(key, next(iter(self._inputs.units.values())))
            sigma = _sigmas(spread(given, name, unit).values, name, part, axis, data.used)
            if sigma.any():
                if part.dtype != float or (axis is None and part.size != m):
                    raise ValueError(f"{name} is for an input that is not a measurement by row.")
                self._axes[key] = -1 if axis is None else axis
                columns.append(part.swapaxes(self._axes[key], -1).reshape(-1, m))
                sigmas.append(sigma.swapaxes(self._axes[key], -1).reshape(-1, m))
        self.X, self.sigmas = np.concatenate(columns).copy(), np.concatenate(sigmas).copy()

    def moved_to(self, columns: Any) -> Any:
        """x as the model takes it, with these in place of ``X``: numbers or tracers alike."""
        if self._is_a_column:
            return columns[0]
        parts, first, x = dict(self._parts), 0, self._inputs.x
        for key, axis in self._axes.items():
            shape, count = parts[key].shape, parts[key].size // self.X.shape[1]
            if count == 1:
                parts[key] = columns[first].reshape(shape)
            else:
                block = np.stack(list(columns[first : first + count]))
                block = block.reshape(parts[key].swapaxes(axis, -1).shape)
                parts[key] = np.swapaxes(block, axis, -1)
            first += count
        return assembled(parts, x, self._inputs, x.index if is_pandas(x) else None)

    def _by_part(self, sigma_x: Any, m: int) -> dict[Any, tuple[str, Any]]:
        keys, entries = list(self._parts), entries_of(sigma_x)
        if keys == [WHOLE]:
            is_ragged = type(sigma_x) in (tuple, list) and len(sigma_x) == len(self._inputs.x) < m
            return {WHOLE: ("sigma_x", _stacked(sigma_x, self._inputs) if is_ragged else sigma_x)}
        if entries is None:
            each = isinstance(sigma_x, tuple | list) or np.ndim(sigma_x) > 0
            if each and (self._inputs.is_named or len(sigma_x) != len(keys)):
                raise ValueError(
                    f"x has {len(keys)} inputs, so give sigma_x for each, "
                    f"{'in a dictionary by name' if self._inputs.is_named else 'in a tuple'}."
                )
            entries = list(zip(keys, sigma_x if each else [sigma_x] * len(keys), strict=True))
        if unknown := [key for key, _ in entries if key not in keys]:
            raise ValueError(f"sigma_x names {unknown[0]!r}, but the inputs are {keys}.")
        return {key: (f"sigma_x[{key!r}]", sigma) for key, sigma in entries}


def _stacked(sigmas: Any, inputs: Any) -> Floats:
    """A number or a vector for each of the inputs that are stacked in x."""
    units = list(inputs.units.values())
    each = [spread(s, f"sigma_x[{k}]", units[k % len(units)]).values for k, s in enumerate(sigmas)]
    return np.array(np.broadcast_arrays(*each))


def _sigmas(sigma: Floats, name: str, x: Floats, axis: int | None, used: Flags | None) -> Floats:
    """One for each entry of x. For several inputs, a vector has one for each input."""
    if axis is not None and x.ndim == 2 and sigma.shape == (x.shape[1 - axis],):
        sigma = np.expand_dims(sigma, axis)
    elif sigma.size == 1 or sigma.squeeze().shape == x.squeeze().shape:
        sigma = sigma.reshape(x.shape if sigma.size > 1 else ())
    else:
        raise ValueError(
            f"{name} has shape {sigma.shape} but x has shape {x.shape}. Give one number, one for "
            "each input, or one for each entry of x."
        )
    sigma = np.full(x.shape, sigma)
    if used is not None and (axis is not None or x.size == len(used)):
        shape = x.shape if axis is None else [-1 if k == axis else 1 for k in range(x.ndim)]
        sigma = np.where(used.reshape(shape), sigma, 0.0)
    if (wrong := ~((sigma >= 0) & (sigma < np.inf))).any():
        at = int(np.argmax(wrong))
        raise ValueError(
            f"{place(name, x.shape, at)} is {sigma.flat[at]:g}, but must be finite and not "
            "negative. Give 0 for an x that is exact."
        )
    return sigma
