"""Whatever an answer returns, reduced to a few plain kinds that can be compared, sent and shown."""

import inspect
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from lsqlearn.core.types import Floats

MOST_NUMBERS = 100_000
MOST_PARTS = 20


@dataclass(frozen=True)
class Other:
    """Something that no exercise asks for, such as a dictionary."""

    description: str


Value: TypeAlias = "Floats | str | Other | tuple[Value, ...] | None"


def plain(thing: Any, depth: int = 0) -> Value:
    """Numbers, flags and lists of them become float arrays, and a tuple stays a tuple."""
    if thing is None or isinstance(thing, str):
        return thing if thing is None else thing[:200]
    if isinstance(thing, Fraction):
        return np.array(float(thing))
    has_parts = isinstance(thing, tuple | list) and len(thing) <= MOST_PARTS and depth < 3
    if not (has_parts and isinstance(thing, tuple)):
        array = _as_array(thing)
        if array is not None and array.size > MOST_NUMBERS:
            return Other(f"a huge array of shape {array.shape}")
        if array is not None:
            return array.astype(float) if array.dtype.kind != "c" else Other("complex numbers")
    if has_parts:
        return tuple(plain(part, depth + 1) for part in thing)
    if isinstance(thing, list | tuple):
        return Other(f"a {type(thing).__name__} whose items differ in shape or are not numbers")
    return Other(f"an object of type {type(thing).__name__}")


def _as_array(thing: Any) -> np.ndarray | None:
    try:
        array = np.asarray(thing.toarray() if hasattr(thing, "toarray") else thing)
    except (ValueError, TypeError):
        return None
    return array if array.dtype.kind in "biufc" else None


def arranged_like(got: Value, expected: Value) -> Value:
    """A tuple, a list and an array of the same numbers are the same answer."""
    if isinstance(expected, tuple):
        if isinstance(got, np.ndarray) and got.shape[:1] == (len(expected),):
            got = tuple(np.asarray(row) for row in got)
        if isinstance(got, tuple) and len(got) == len(expected):
            return tuple(map(arranged_like, got, expected))
    elif isinstance(got, tuple) and (array := _as_array(got)) is not None:
        return array
    return got


def parts(value: Value) -> list[Value]:
    return list(value) if isinstance(value, tuple) else [value]


def has_nan(value: Value) -> bool:
    return any(isinstance(part, np.ndarray) and np.isnan(part).any() for part in parts(value))


def form(value: Value) -> str:
    """Its kind and shape in words. Two values can be compared if these are equal."""
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}" if value.ndim else "a single number"
    if isinstance(value, tuple):
        return f"{len(value)} items ({'; '.join(map(form, value))})"
    if isinstance(value, Other):
        return value.description
    return "None" if value is None else "a string"


def to_json(value: Value) -> Any:
    if isinstance(value, np.ndarray):
        return {"shape": value.shape, "numbers": value.ravel().tolist()}
    if isinstance(value, tuple):
        return [to_json(part) for part in value]
    return {"other": value.description} if isinstance(value, Other) else value


def from_json(data: Any) -> Value:
    if isinstance(data, list):
        return tuple(from_json(part) for part in data)
    if isinstance(data, dict) and "other" in data:
        return Other(str(data["other"]))
    if isinstance(data, dict):
        return np.array(data["numbers"], dtype=float).reshape(data["shape"])
    return None if data is None else str(data)


def shown(label: str, thing: Any, digits: int = 6) -> str:
    """The label, then an input or a value, with the rows of a matrix lined up."""
    if isinstance(thing, tuple):
        lines = [shown(" " * len(label), part, digits) for part in thing]
        return label + ",\n".join(lines)[len(label) :]
    if isinstance(thing, np.ndarray | float):
        array = np.asarray(thing)
        numerals = np.array2string(
            array,
            separator=", ",
            prefix=label,
            max_line_width=88,
            threshold=40,
            formatter={"float_kind": _numeral(array, digits)},
        )
        return label + numerals
    if isinstance(thing, np.random.Generator):
        return f"{label}a random generator"
    if callable(thing):
        summary = (inspect.getdoc(thing) or "").partition("\n")[0]
        return f"{label}a function: {summary}" if summary else f"{label}a function"
    return label + (thing.description if isinstance(thing, Other) else repr(thing))


def _numeral(array: np.ndarray, digits: int) -> Any:
    """A formatter that gives all of an array's numbers one width."""
    numbers = array.ravel()[:40] if array.ndim > 1 and array.dtype.kind == "f" else ()
    width = max((len(f"{number:.{digits}g}") for number in numbers), default=0)
    return lambda number: f"{number + 0.0:.{digits}g}".rjust(width)
