"""The checked data of a curve fit, and of many."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from lsqlearn.core.inputs.alignment import same_axis, same_index
from lsqlearn.core.inputs.checks import Numbers, either, finite, is_ready, read, spread
from lsqlearn.core.inputs.containers import is_xarray
from lsqlearn.core.noise import read_sigma
from lsqlearn.core.record import Record
from lsqlearn.core.types import Flags, Floats
from lsqlearn.core.vectors import all_finite
from lsqlearn.nonlinear.inputs import Inputs, in_unit, plain_inputs, read_inputs
from lsqlearn.nonlinear.objective import UNWEIGHTED, Target


class CurveData(Record):
    """``y`` is flat, with NaN where masked. ``used`` is None if nothing is."""

    x: Any
    y: Floats
    shape: tuple[int, ...]
    used: Flags | None
    weights: Floats | None
    target: Target
    inputs: Any
    model: Any
    y_unit: Any


def curve_data(
    x: Any, y: Any, sigma: Any, model: Any, start: Any, masked: Flags | None = None
) -> CurveData:
    """Check the data of one curve. ``start`` has a value for each of the model's parameters."""
    y = y.astype(float) if type(y) is np.ndarray and y.dtype.kind == "i" else y  # as counts are
    if _is_plain(x) and _is_plain(y) and masked is None:  # the rest takes a tenth of a small fit
        return weighed_data(y.copy(), y.shape, None, sigma, plain_inputs(x.copy()), model, None)
    same_index(x=x, y=y, sigma=sigma)
    response = read(y, "y")
    shape, y = response.values.shape, response.visible("y").flatten()
    inputs, hidden = read_inputs(x, shape, lambda x: model(x, *start))
    hidden = either(hidden, response.mask)
    if masked is not None and masked.size == y.size:
        hidden = either(hidden, masked)
    model = in_unit(model, inputs.x, start, response.unit)
    return weighed_data(y, shape, hidden, sigma, inputs, model, response.unit)


def _is_plain(value: Any) -> bool:
    return is_ready(value) and value.ndim == 1 and len(value) > 0 and all_finite(value)


def weighed_data(
    y: Floats,
    shape: tuple[int, ...],
    hidden: Flags | None,
    sigma: Any,
    inputs: Inputs,
    model: Any,
    unit: Any,
) -> CurveData:
    if sigma is hidden is None:
        return CurveData(inputs.x, y, shape, None, None, Target(y), inputs, model, unit)
    known = (inputs, model, unit)
    root_weights: Any = UNWEIGHTED
    weights, whiten = None, None
    if sigma is not None:
        weights, root_weights, whiten, hidden = read_sigma(sigma, shape, unit, hidden)
        root_weights = UNWEIGHTED if root_weights is None else root_weights
    if hidden is None or not hidden.any():
        return CurveData(inputs.x, y, shape, None, weights, Target(y, root_weights, whiten), *known)
    root_weights = ~hidden * (root_weights if len(root_weights) else 1.0)
    target = Target(np.where(hidden, 0.0, y), root_weights, whiten)
    return CurveData(inputs.x, np.where(hidden, np.nan, y), shape, ~hidden, weights, target, *known)


class BatchData(NamedTuple):
    """``Y`` has NaN where ``hidden``, which is None if nothing is. ``sigmas`` is shaped like it."""

    x: Any
    Y: Floats
    hidden: Flags | None
    sigmas: Floats | None
    inputs: Inputs
    model: Any
    y_unit: Any


def batch_data(x: Any, Y: Any, sigma: Any, model: Any, start: Any) -> BatchData:
    """Check the data of many curves. A value of Y that is not finite spoils only its own curve."""
    same_axis("x", x, "Y", Y, 1)
    same_index(x=x)
    if getattr(sigma, "ndim", None) == 1:
        same_index(x=x, sigma=sigma)
        same_axis("sigma", sigma, "Y", Y, 1)
    else:
        same_index(Y=Y, sigma=sigma)
    if is_xarray(Y) and is_xarray(x):
        same_index(x=x, Y=Y)
    elif isinstance(Y, list | tuple):
        same_index(Y=Y, x=x)
    values, mask, unit = read(Y, "Y")
    if values.ndim != 2 or values.size == 0:
        raise ValueError(
            f"Y has shape {values.shape}, but needs a row for each curve, and is not to be empty."
        )
    inputs, hidden_by_x = read_inputs(x, values.shape[1:], lambda x: model(x, *start))
    noise = None if sigma is None else _batch_sigmas(spread(sigma, "sigma", unit), values.shape)
    masks = [each for each in (mask, hidden_by_x, noise and noise.mask) if each is not None]
    hidden = reduce(np.logical_or, masks, np.zeros(values.shape, bool)) if masks else None
    hidden = hidden if hidden is not None and hidden.any() else None
    return BatchData(
        inputs.x,
        values.copy() if hidden is None else np.where(hidden, np.nan, values),
        hidden,
        None if noise is None else np.broadcast_to(noise.values, values.shape),
        inputs,
        in_unit(model, inputs.x, start, unit),
        unit,
    )


def _batch_sigmas(sigma: Numbers, shape: tuple[int, ...]) -> Numbers:
    values = sigma.values.copy() if sigma.mask is None else np.where(sigma.mask, 1.0, sigma.values)
    if values.shape not in ((), (1,), shape[1:], (1, shape[1]), (shape[0], 1), shape):
        raise ValueError(f"sigma has shape {values.shape}, which does not match Y's, {shape}.")
    if values.ndim < 2 and finite(values, "sigma").min() <= 0:
        raise ValueError(f"sigma holds {values.min():g}, but must be positive.")
    return Numbers(values, sigma.mask)
