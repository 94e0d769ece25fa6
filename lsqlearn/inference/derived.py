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
        if not all_finite(centre := value.flatten()):
            raise ValueError(f"At the fitted parameters, the function gives {value}.")
        places, params = np.array(sorted(used), np.intp), fit.params.copy()

        def g(values: Floats) -> Any:
            """The function of the parameters that it reads."""
            params[places] = values
            try:
                if isinstance(result := call(params), float):
                    return result
                return floats(result, "The function's result").flatten()
            except (ArithmeticError, ValueError):  # how math says that it has left its domain
                return centre * np.nan

        if method == "linear":
            differences = Differences(g, *limits_of(fit).take(places, axis=1))
            differences.latest = (theta := params[places]).tobytes(), centre
            differences.jacobian(theta, slopes := np.empty((len(places), len(centre))))
            gradients = np.zeros((len(params), len(centre)))
            gradients[places] = slopes
            stderr = uncertainty.stderr_of(gradients.T)
            reach = uncertainty.quantile(level) * stderr
            lower, upper = centre - reach, centre + reach
        else:
            refits = bootstrap(fit, resamples, seed)
            places, samples = np.arange(len(params)), np.empty((len(refits), len(centre)))
            for k, values in enumerate(refits):  # with all of them, as another branch may be taken
                samples[k] = g(values)
            lower, upper = percentiles(fit, centre, samples, level).T
            stderr = np.nanstd(samples, axis=0, ddof=1)
    if value.ndim == 0:
        return Derived(value.item(), stderr.item(), (lower.item(), upper.item()))
    stderr, lower, upper = (each.reshape(value.shape) for each in (stderr, lower, upper))
    return Derived(value, stderr, (lower, upper))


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
    if len(positions) < len(names):
        raise ValueError(f"The parameters {listed(names)} repeat a name. Rename the columns of X.")
    needed, named, takes_all = _arguments(function)
    if unknown := [name for name in needed if name not in positions and name not in families]:
        raise ValueError(
            f"The function takes {unknown[0]!r}, but the parameters are {listed(names)}. "
            'Call its arguments by those names, or write lambda **p: p["any name"].'
        )
    singles = positions if takes_all else {n: positions[n] for n in named if n in positions}
    groups = [name for name in named if name in families and name not in positions]
    used = set(singles.values())

    def call(params: Floats) -> Any:
        values: dict[str, Any] = {}
        for name, j in singles.items():
            values[name] = params[j]
        for name in groups:
            values[name] = _Values(families[name], params, used)
        try:
            return function(**values)
        except TypeError as error:
            for name in groups:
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
