"""The record of what each iteration of a solver did."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


class History:
    """A table with a row for each iteration.

    ``history.cost`` and ``history["cost"]`` give a column, ``history[3]`` gives a row as a
    dictionary, and ``history.columns`` names the columns. Row 0 is the start, so a direct
    solver has that row alone.
    """

    _make: Callable[[], dict[str, Any]]

    def __init__(self, **columns: ArrayLike) -> None:
        self._columns = {name: np.asarray(column) for name, column in columns.items()}

    @classmethod
    def when_read(cls, make: Callable[[], dict[str, Any]]) -> "History":
        """Few people read a history, and making its columns takes a tenth of a small fit."""
        history = cls.__new__(cls)
        history._make = make
        return history

    @classmethod
    def of_one(cls, params: NDArray[Any], cost: float) -> "History":
        """The single row of a direct solver."""
        return cls.when_read(partial(_one_row, params.copy(), cost))

    @cached_property
    def _columns(self) -> dict[str, Any]:
        return self._make()

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self._columns)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values()), ()))

    def __getitem__(self, key: str | int | slice) -> Any:
        if isinstance(key, str):
            return self._columns[key]
        rows = {name: column[key] for name, column in self._columns.items()}
        return History(**rows) if isinstance(key, slice) else rows

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (self[row] for row in range(len(self)))

    def __getattr__(self, name: str) -> NDArray[Any]:
        columns = {} if name.startswith("_") else self._columns
        if name not in columns:
            raise AttributeError(f"This history has no {name!r}. It has {', '.join(columns)}.")
        return columns[name]

    def __repr__(self) -> str:
        return f"History({len(self)} rows: {', '.join(self._columns)})"


def _one_row(params: NDArray[Any], cost: float) -> dict[str, Any]:
    return {"params": params[None], "cost": np.array([cost])}
