"""Functions of the parameters, with errors carried through them: var g = ∇gᵀ cov ∇g."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from inspect import CO_VARARGS, CO_VARKEYWORDS, signature
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from lsqlearn.autodiff.differences import Differences
from lsqlearn.core.estimate import Estimate
from lsqlearn.core.inputs.bounds import listed
from lsqlearn.core.inputs.checks import choice, floats
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import all_finite
from lsqlearn.inference.bootstrap import bootstrap, percentiles
from lsqlearn.inference.statistics import limits_of, uncertainty_of


class Derived(NamedTuple):
    """Numbers, or arrays if the function gave one. ``interval`` is (lower, upper)."""

    value: Any
    stderr: Any
    interval: tuple[Any, Any]


class _Values(Mapping[str, Any]):
    """Parameters by their labels, which need not be given as text. It notes which are ``read``."""

    def __init__(self, places: dict[str, int], params: Floats, read: set[int]) -> None:
        self._places, self._params, self._read = places, params, read

    def __getitem__(self, key: Any) -> Any:
        if (j := self._places.get(str(key))) is None:
            raise KeyError(f"No parameter has the label {key!r}. There are {listed(list(self))}.")
        self._read.add(j)
        return self._params[j]

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


def derived(
    fit: Estimate,
    function: Callable[..., Any],
    level: float,
    method: str,
    resamples: int,
    seed: int,
) -> Derived:
    choice(method, "method", ("linear", "bootstrap"))
    uncertainty = uncertainty_of(fit, "derived errors")
    call, used = _by_name(function, fit.names)
    with np.errstate(all="ignore"):
        if not isinstance(result := call(fit.params), float) and np.iscomplexobj(result):
            raise ValueError("The function's result is complex. Return its parts, or its abs.")
        value = floats(result, "The function's result")
        if not all_finite(value.ravel()):
            raise ValueError(f"At the fitted parameters, the function gives {value}.")

        def nearby(params: Floats) -> Floats:
            try:
                if isinstance(result := call(params), float):
                    return np.array([result])
                return floats(result, "The function's result").flatten()
            except (ArithmeticError, ValueError):  # how math says that it has left its domain
                return np.full(value.size, np.nan)

        if method == "linear":
            gradients = _gradients(nearby, fit, sorted(used), value.size)
            stderr = uncertainty.stderr_of(gradients.T)
            reach = uncertainty.quantile(level) * stderr
            ends = value.ravel() - reach, value.ravel() + reach
        else:
            samples = np.array([nearby(params) for params in bootstrap(fit, resamples, seed)])
            ends = tuple(percentiles(fit, samples, level).T)
            stderr = np.nanstd(samples, axis=0, ddof=1)
    estimate, error, lower, upper = (
        each.reshape(value.shape) if value.ndim else each.item() for each in (value, stderr, *ends)
    )
    return Derived(estimate, error, (lower, upper))


def _gradients(g: Callable[[Floats], Floats], fit: Estimate, used: list[int], size: int) -> Floats:
    """∇g (n, size), which is zero but for the parameters that are ``used``."""
    params, gradients = fit.params.copy(), np.zeros((len(fit.params), size))
    places, rows = np.array(used, np.intp), np.empty((len(used), size))

    def of_used(values: Floats) -> Floats:
        params[places] = values
        return g(params)

    Differences(of_used, *limits_of(fit).take(places, axis=1)).jacobian(params[places], rows)
    gradients[places] = rows
    return gradients


def _by_name(
    function: Callable[..., Any], names: tuple[str, ...]
) -> tuple[Callable[[Floats], Any], set[int]]:
    """The function as one of θ, and the places in θ that its calls have read.

    ``height`` stands for height[a], height[b], …
    """
    if not callable(function):
        raise ValueError(f"derived takes a function, but was given a {type(function).__name__}.")
    families: dict[str, dict[str, int]] = {}
    for j, name in enumerate(names):
        if "[" in name and (member := re.fullmatch(r"(\w+)\[(.*)\]", name)):
            families.setdefault(member[1], {})[member[2]] = j
    positions = {name: j for j, name in enumerate(names)}
    needed, named, takes_all = _arguments(function)
    known = families.keys() | positions.keys()
    if unknown := [name for name in needed if name not in known]:
        raise ValueError(
            f"The function takes {unknown[0]!r}, but the parameters are {listed(names)}. "
            'Call its arguments by those names, or write lambda **p: p["any name"].'
        )
    wanted = known.intersection(named) | (positions.keys() if takes_all else set())
    used = {positions[name] for name in wanted & positions.keys()}

    def call(params: Floats) -> Any:
        values = {
            name: params[positions[name]]
            if name in positions
            else _Values(families[name], params, used)
            for name in wanted
        }
        try:
            return function(**values)
        except TypeError as error:
            for name in sorted(wanted - positions.keys()):
                labels = list(families[name])
                error.add_note(
                    f"{name} holds a value for each of {listed(labels)}. "
                    f"Take one of them, as in {name}[{labels[0]!r}]."
                )
            raise

    return call, used


def _arguments(function: Any) -> tuple[Sequence[str], Sequence[str], bool]:
    """The names that it needs, all that it has, and whether it takes any others."""
    if type(function) is FunctionType and not (function.__defaults__ or vars(function)):
        code = function.__code__  # inspect.signature takes as long as all the rest
        if not (code.co_kwonlyargcount or code.co_flags & (CO_VARARGS | CO_VARKEYWORDS)):
            return (names := code.co_varnames[: code.co_argcount]), names, False
    given = signature(function).parameters.values()
    named = [a for a in given if a.kind is not a.VAR_KEYWORD]
    needed = [a.name for a in named if a.default is a.empty]
    return needed, [a.name for a in named], len(named) < len(given)
