"""A model that loops over x, traced in one pass: its loop runs once, on all of x.

That is the same function only if no entry depends on another. So it is a guess, which a fit checks.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lsqlearn.autodiff.tracer import Tracer, Untraceable
from lsqlearn.core.types import Floats


def in_one_pass(model: Callable[..., Any], x: Floats, params: Any) -> Any:
    copier = next(param for param in params if type(param) is Tracer).graph.copier
    once = _Once(x)
    copier.builtins = {"range": once.range, "enumerate": once.enumerate}
    values = copier(model)(once, *params)
    values = values[0] if len(values) == 1 else values
    if np.shape(values) != x.shape:
        raise Untraceable("a loop that is not over x")
    return values


class _EveryRow(np.ndarray):
    """An index that copies, where a slice would let the model write to the user's own arrays."""

    __array_ufunc__ = None  # type: ignore[assignment]  # so that i - 1 and i == 0 raise


class _Once:
    """It can be looped over, by entry or by position, and measured. Any other use of x raises."""

    def __init__(self, x: Floats) -> None:
        self._x, self.shape, self.size = x, x.shape, x.size
        self._rows = np.arange(len(x)).view(_EveryRow)

    def __len__(self) -> int:
        return len(self._x)

    def __iter__(self) -> Iterator[Any]:
        yield self._x.copy()

    def __getitem__(self, key: Any) -> Floats:
        if key is not self._rows:
            raise Untraceable("an entry of x")
        return self._x.copy()

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        raise Untraceable("all of x at once")

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        is_blank = function.__name__.endswith("_like")
        return function(self._x, *args[1:], **kwargs) if is_blank else NotImplemented

    def range(self, *args: Any) -> Any:
        return [self._rows] if range(*args) == range(len(self)) else range(*args)

    def enumerate(self, entries: Any, start: int = 0) -> Any:
        is_x = entries is self and start == 0
        return [(self._rows, self._x.copy())] if is_x else enumerate(entries, start)
