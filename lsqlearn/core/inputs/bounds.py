"""Bounds on parameters, given by name or as SciPy takes them."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from lsqlearn.core.inputs.checks import flat, floats, in_order
from lsqlearn.core.inputs.containers import entries_of
from lsqlearn.core.types import Floats

_PLAIN = {float, int, np.float64}


def by_name(values: Any, argument: str, names: Sequence[str]) -> dict[str, Any]:
    entries = values.items() if isinstance(values, Mapping) else entries_of(values)
    if entries is None:
        raise ValueError(f"{argument} must be a dictionary, from a parameter's name to its value.")
    given = dict(entries)
    if not (known := set(names)).issuperset(given):
        unknown = [name for name in given if name not in known]
        raise ValueError(
            f"{argument} names {listed(unknown)}, but the parameters are {listed(names)}."
        )
    return given


def listed(items: Sequence[Any], most: int = 30) -> str:
    more = f" and {len(items) - most:,} more" * (len(items) > most)
    return ", ".join(map(str, items[:most])) + more


def plain_numbers(values: Any) -> bool:
    """Whether this is a list as people type it, which is quicker to check without NumPy."""
    is_list = type(values) in (list, tuple) and len(values) > 0
    return is_list and _PLAIN.issuperset(map(type, values))


@cache
def unbounded(n: int) -> Floats:
    return np.repeat([[-math.inf], [math.inf]], n, axis=1)


def limits_of(bounds: Any, names: tuple[str, ...]) -> Floats:
    """The lower and the upper bounds, (2, n)."""
    n = len(names)
    if type(bounds) is tuple and len(bounds) == 2 and plain_numbers(bounds):
        return np.array([bounds[:1] * n, bounds[1:] * n], float)
    limits = unbounded(n).copy()
    if bounds is None or isinstance(bounds, Mapping):
        for name, pair in by_name(bounds or {}, "bounds", names).items():
            if (pair := floats(pair, f"bounds[{name!r}]")).shape != (2,):
                raise ValueError(f"bounds[{name!r}] must be a pair (lower, upper).")
            limits[:, names.index(name)] = pair
        return limits
    pair = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
    is_sequence = hasattr(pair, "__getitem__") and not isinstance(pair, np.generic)
    if not is_sequence or len(pair) != 2 or hasattr(pair, "keys"):
        raise ValueError(
            "bounds must be a dictionary such as {'rate': (0, np.inf)}, or a pair (lower, upper), "
            "each a number or one for each parameter."
        )
    for row, name in enumerate(("bounds[0]", "bounds[1]")):
        limit = [pair[row]] if type(pair[row]) in (float, int) else pair[row]
        if not plain_numbers(limit):
            limit = flat(floats(in_order(limit, names, name), name), name)
        if len(limit) not in (1, n):
            raise ValueError(f"{name} has length {len(limit)}, but there are {n} parameters.")
        limits[row] = limit
    return limits


def require_ordered(limits: Floats, names: tuple[str, ...]) -> None:
    for name, lower, upper in zip(names, *limits.tolist(), strict=True):
        if lower <= upper:
            continue
        if math.isnan(lower) or math.isnan(upper):
            raise ValueError(f"The bounds of {name} hold NaN or None. Use np.inf for no bound.")
        raise ValueError(
            f"The bounds of {name} run from {lower:g} down to {upper:g}. They are given by "
            "name, or as (all the lower bounds, all the upper bounds)."
        )


def has_bounds(limits: Floats) -> bool:
    """Whether a parameter that is not fixed has a bound."""
    return bool((np.isfinite(limits) & (limits[0] != limits[1])).any())
