"""Complex y with real parameters: the real parts, and then the imaginary ones, as 2m rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from lsqlearn.autodiff.complex_pairs import Pair
from lsqlearn.autodiff.stand_ins import as_copied
from lsqlearn.autodiff.tracer import Tracer, join
from lsqlearn.core.inputs.alignment import same_index
from lsqlearn.core.inputs.checks import Numbers, choice, either, flat, read
from lsqlearn.core.inputs.containers import opened
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import all_finite
from lsqlearn.nonlinear.curve_data import CurveData, weighed_data
from lsqlearn.nonlinear.inputs import fresh, read_inputs
from lsqlearn.nonlinear.user import CurveModel

PARTS = ("real", "imaginary")


def is_complex(values: Any) -> bool:
    if type(values) in (list, tuple):
        kinds = set(map(type, values))
        return any(issubclass(kind, complex | np.complexfloating) for kind in kinds)
    return getattr(getattr(values, "dtype", None), "kind", "") == "c"


def complex_data(x: Any, y: Any, sigma: Any, model: Any, start: Floats) -> CurveData:
    """A real sigma is that of both parts. A complex one has each part's own."""
    same_index(x=x, y=y, sigma=sigma)
    parts, mask, unit = _halves(y, "y")
    for part in () if all_finite(parts.ravel()) else parts:
        Numbers(part, mask).visible("y")
    m = parts.shape[1]
    inputs, hidden = read_inputs(x, (m,), lambda x: model(x, *start))
    hidden = None if (hidden := either(hidden, mask)) is None else np.tile(hidden, 2)
    if sigma is not None and (is_complex(sigma) or np.shape(sigma) in ((m,), (m, 1))):
        sigmas, mask, sigma_unit = _halves(sigma, "sigma")
        sigmas = sigmas if is_complex(sigma) else sigmas[[0, 0]]
        sigmas = np.repeat(sigmas, m) if sigmas.size == 2 else sigmas.ravel()
        sigma = Numbers(sigmas, None if mask is None else np.tile(mask, 2), sigma_unit)
    y = parts.ravel() if hidden is None else np.where(hidden, 0.0, parts.ravel())
    return weighed_data(y, (2 * m,), hidden, sigma, inputs, model, unit)


def _halves(values: Any, name: str) -> Numbers:
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype == complex and len(values):
        return Numbers(np.array([values.real, values.imag]), None, None)
    data, mask, unit = opened(values)
    data = np.asarray(data)
    parts = [flat(np.atleast_1d(read(part, name).values), name) for part in (data.real, data.imag)]
    return Numbers(np.array(parts), None if mask is None else mask.ravel(), unit)


@dataclass(eq=False)
class ComplexModel(CurveModel):
    """Its values are the two parts end to end, but it predicts complex numbers."""

    def at(self, x: Any, params: Any) -> Any:
        real, imaginary = parts = _both_parts(self.function, x, params)
        if type(real) is type(imaginary) is Tracer:
            return join(parts)
        return np.concatenate(parts, axis=None)

    @property
    def data_sets(self) -> Any:
        return np.array(PARTS, object).repeat(self.shape[0] // 2)

    def predict(self, x: Any, params: Floats) -> Any:
        real, imaginary = (self.of_set(part).predict(x, params) for part in PARTS)
        return real + 1j * imaginary

    def joined(self, rows: Floats) -> Any:
        return rows[: len(rows) // 2] + 1j * rows[len(rows) // 2 :]

    def of_set(self, label: str) -> CurveModel:
        part = partial(_part, self.function, PARTS.index(choice(label, "by", PARTS)))
        return replace(self._half(), function=part)

    def abscissa(self) -> tuple[Floats, str] | None:
        half = self._half().abscissa()
        return half and (np.tile(half[0], 2), half[1])

    def columns(self) -> Floats:
        half = self._half().columns()
        return np.vstack([np.tile(half, 2), np.repeat([0.0, 1.0], half.shape[1])])

    def _half(self) -> CurveModel:
        return CurveModel(self.function, self.inputs, (self.shape[0] // 2,), self.limits)


def _part(function: Callable[..., Any], index: int, x: Any, *params: Any) -> Any:
    return _both_parts(function, x, params)[index]


def _both_parts(function: Callable[..., Any], x: Any, params: Any) -> tuple[Any, Any]:
    values = as_copied(function, params)(fresh(x), *params)
    values = values if type(values) in (Pair, Tracer) else np.asanyarray(values)
    return values.real, values.imag
