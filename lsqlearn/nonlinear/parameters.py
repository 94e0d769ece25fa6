"""A model's parameters: their names, starts and bounds, and which of them are fixed.

The solver sees only the vector of the free ones. The fixed ones are put in before the model is
traced, as the constants that they are, and so cost nothing.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from types import FunctionType
from typing import Any

import numpy as np

from lsqlearn.core.inputs.bounds import (
    by_name,
    limits_of,
    plain_numbers,
    require_ordered,
    unbounded,
)
from lsqlearn.core.inputs.checks import finite, flat, floats, number
from lsqlearn.core.inputs.containers import entries_of, names_in
from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats
from lsqlearn.core.uncertainty import Uncertainty
from lsqlearn.core.vectors import all_finite

Arguments = list[inspect.Parameter]


class Parameters:
    """``values`` are the starts, NaN where there is none, and ``limits`` (2, n) are the bounds.

    ``free`` indexes those that are fitted, and ``start``, ``bounds`` and ``free_names`` are theirs
    alone. For many curves, ``values`` has a row for each.
    """

    def __init__(
        self, names: tuple[str, ...], values: Floats, limits: Floats, free: Any = slice(None)
    ) -> None:
        self.names, self.values, self.limits, self.free = names, values, limits, free
        self.all_free = type(free) is slice
        self.has_start = all_finite(values if values.ndim == 1 else values[0].copy())
        if self.all_free:
            self.start, self.bounds, self.free_names = values, limits, names
        else:
            self.start, self.bounds = values.take(free, -1), limits.take(free, 1)
            self.free_names = tuple([names[j] for j in free.tolist()])

    def starting_at(self, values: Floats) -> "Parameters":
        return Parameters(self.names, values, self.limits, self.free)

    @property
    def some_values(self) -> Floats:
        """A value for every parameter, at which to try the model out."""
        values = self.values if self.values.ndim == 1 else self.values[0]
        if self.has_start:
            return values
        return np.where(np.isnan(values), np.clip(1.0, *self.limits), values)

    def complete(self, theta: Floats, fill: float | None = None) -> Floats:
        """The free values, along the last axis, with the fixed ones or ``fill`` put in."""
        if self.all_free:
            return theta
        whole = np.empty((*theta.shape[:-1], len(self.names)))
        whole[:] = self.limits[0] if fill is None else fill
        whole.T[self.free] = theta.T
        return whole

    def of_the_free(self, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """A function of all the parameters, as one of the free: numbers or tracers alike."""
        if self.all_free:
            return function
        values, free = self.limits[0], self.free.tolist()

        def call(theta: Any) -> Any:
            if type(theta) is np.ndarray:
                return function(self.complete(theta))
            if type(theta) is not list:  # one tracer for the whole vector
                order = np.arange(len(values)) + len(free)
                order[self.free] = np.arange(len(free))
                return function(np.concatenate([theta, values])[order])
            whole = list(values)
            for j, tracer in zip(free, theta, strict=True):
                whole[j] = tracer
            return function(whole)

        return call

    def widen(self, uncertainty: Uncertainty) -> Uncertainty:
        """A fixed parameter is known exactly."""
        if self.all_free:
            return uncertainty
        return uncertainty.among(self.free, len(self.names))

    def fixing(self, fixed: Mapping[str, Any] | None) -> "Parameters":
        """With these values fixed too, as are the parameters whose bounds are equal."""
        limits = self.limits
        if fixed is not None:
            limits = limits.copy()
            position = {name: j for j, name in enumerate(self.names)}
            for name, value in by_name(fixed, "fixed", self.names).items():
                limits[:, position[name]] = number(value, f"fixed[{name!r}]")
        is_free = limits[0] != limits[1]
        if len(free := is_free.nonzero()[0]) == len(is_free):
            return self
        return Parameters(self.names, np.where(is_free, self.values, limits[0]), limits, free)

    def require_rows(self, rows: int, source: str) -> None:
        if rows < (n := len(self.free_names)):
            raise ValueError(
                f"Too few rows: {n} parameters need at least {n}, and {source} {rows}. "
                "Add data, or fix a parameter."
            )


@kernel(allocates=False)
def is_inside(values: Floats, limits: Floats) -> bool:
    """Whether every value is clear of its bounds. ``values`` may be several θ, end to end."""
    n, inside = limits.shape[1], True
    for k in range(len(values)):
        inside &= limits[0, k % n] < values[k] < limits[1, k % n]
    return inside


def curve_parameters(
    model: Callable[..., Any], p0: Any, bounds: Any, fixed: Any, many: bool = False
) -> tuple[Parameters, Callable[..., Any]]:
    """The parameters of ``model(x, a, b, ...)``, and the model as a function of just those."""
    if p0 is not None and (type(p0) is list or names_in(p0) is None):
        values = floats(p0, "p0").copy() if many and np.ndim(p0) > 1 else checked_start(p0)
        names, model = _first_parameters(model, values.shape[-1])
    else:
        given = dict(entries_of(p0) or ()) if p0 is not None else {}
        mentioned = [*given, *(names_in(fixed) or ()), *(names_in(bounds) or ())]
        names, model = _needed_parameters(model, list(given), mentioned)
        given = by_name(given, "p0", names)
        for name, value in given.items():
            given[name] = (floats if many and np.ndim(value) else number)(value, f"p0[{name!r}]")
        starts = [given.get(name, np.nan) for name in names]
        values = np.stack(np.broadcast_arrays(*starts), axis=-1) if many else np.array(starts)
    return bounded(names, values, bounds, fixed), model


def bounded(names: tuple[str, ...], values: Floats, bounds: Any, fixed: Any) -> Parameters:
    limits = unbounded(len(names)) if bounds is None else limits_of(bounds, names)
    parameters = Parameters(names, values, limits)
    if bounds is None or is_inside(values.ravel(), limits):
        return parameters if fixed is None else parameters.fixing(fixed)
    if not (limits[0] <= limits[1]).all():
        require_ordered(limits, names)
    for *row, j in np.argwhere(np.isfinite(values) & ((values < limits[0]) | (values > limits[1]))):
        raise ValueError(
            f"p0 has {names[j]} = {values[*row, j]:g}, which is outside its bounds, "
            f"{limits[0, j]:g} to {limits[1, j]:g}. Start within the bounds, or widen them."
        )
    return parameters.fixing(fixed)


@lru_cache(maxsize=32)
def numbered(n: int) -> tuple[str, ...]:
    return tuple(f"p[{j}]" for j in range(n))


def checked_start(p0: Any) -> Floats:
    if plain_numbers(p0) and abs(sum(p0)) < 1e300:
        return np.array(p0, dtype=float)
    return flat(finite(p0, "p0"), "p0").copy()


@dataclass(eq=False)
class _ByKeyword:
    """A model whose parameters cannot all be given in order, as after ``functools.partial``."""

    model: Callable[..., Any]
    names: tuple[str, ...]

    def __call__(self, x: Any, *params: Any) -> Any:
        return self.model(x, **dict(zip(self.names, params, strict=True)))


def _signature(model: Callable[..., Any]) -> tuple[Arguments, bool]:
    """The arguments after x, and whether there may be any number more."""
    model = model.pyfunc if isinstance(model, np.vectorize) else model
    try:
        arguments = list(inspect.signature(model).parameters.values())
    except (TypeError, ValueError):
        return [], True
    takes_any = any(argument.kind is argument.VAR_POSITIONAL for argument in arguments)
    named = [a for a in arguments if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)][1:]
    return [a for a in named if not (takes_any and a.kind is a.KEYWORD_ONLY)], takes_any


def _taking(model: Callable[..., Any], named: Arguments, chosen: Arguments) -> Callable[..., Any]:
    in_line = [a for a in named if a.kind is not a.KEYWORD_ONLY][: len(chosen)]
    return model if chosen == in_line else _ByKeyword(model, tuple(a.name for a in chosen))


def _first_parameters(model: Callable[..., Any], n: int) -> tuple[tuple[str, ...], Any]:
    """The n parameters that a p0 of that length starts. Others keep their defaults."""
    if type(model) is FunctionType and not model.__dict__:  # inspect takes as long as a whole fit
        count, names = model.__code__.co_argcount, model.__code__.co_varnames
        if count == n + 1 or (0 < count <= n and model.__code__.co_flags & inspect.CO_VARARGS):
            return names[1:count] + numbered(n)[count - 1 :], model
    named, takes_any = _signature(model)
    named = [a for a in named if a.kind is not a.KEYWORD_ONLY or a.default is a.empty]
    required = [a for a in named if a.default is a.empty]
    if n < len(required) or (n > len(named) and not takes_any):
        raise ValueError(
            f"p0 has length {n}, but the model's parameters are "
            f"({', '.join(a.name for a in named)}). A model is written model(x, a, b, ...), and p0 "
            "holds a start for each parameter after x."
        )
    optional = [a for a in named if a not in required][: n - len(required)]
    chosen = [a for a in named if a in required or a in optional]
    return (*(a.name for a in chosen), *numbered(n)[len(chosen) :]), _taking(model, named, chosen)


def _needed_parameters(
    model: Callable[..., Any], given: list[Any], mentioned: list[Any]
) -> tuple[tuple[str, ...], Any]:
    """As in SciPy, all that could be numbers. But a whole p0 leaves the rest as they are."""
    named, takes_any = _signature(model)
    if takes_any:
        if not mentioned:
            raise ValueError(
                "The model takes any number of parameters, so give a p0 to say how many. Or name "
                "them, as in model(x, a, b)."
            )
        return _first_parameters(model, len(set(mentioned)))
    if not named:
        raise ValueError("The model has no parameters. It is written model(x, a, b, ...).")
    needed = [a for a in named if a.default is a.empty]
    is_whole = given and {a.name for a in named[: max(len(given), len(needed))]} == set(given)
    chosen = [
        a
        for a in named
        if a in needed
        or a.name in mentioned
        or (not is_whole and a.kind is not a.KEYWORD_ONLY and type(a.default) in (float, int))
    ]
    return tuple(a.name for a in chosen), _taking(model, named, chosen)
