"""``Table``, and reading one from a CSV file whose opening comments describe it in TOML."""

import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np

from lsqlearn.core.types import Floats

if TYPE_CHECKING:
    from pandas import DataFrame

FOLDER = Path(__file__).with_name("tables")


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Named columns of numbers: ``table.speed`` or ``table["speed"]``.

    ``table.X`` and ``table.y`` hold the usual regression, of ``response`` on ``inputs``.
    """

    title: str
    description: str
    credit: str
    units: dict[str, str]
    inputs: list[str]
    response: str
    _columns: dict[str, Floats]

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self._columns)

    @property
    def X(self) -> Floats:
        """The inputs as an (m, k) matrix, with no column of ones."""
        return np.column_stack([self[name] for name in self.inputs])

    @property
    def y(self) -> Floats:
        return self[self.response]

    def where(self, **values: float) -> "Table":
        """The rows with the given values, as in ``theophylline().where(subject=1)``."""
        kept = np.ones(len(self), dtype=bool)
        for name, value in values.items():
            kept &= self[name] == value
            if not kept.any():
                span = f"That column runs from {self[name].min():g} to {self[name].max():g}."
                raise ValueError(f"No row is left with {name} = {value!r}. {span}")
        return replace(self, _columns={name: self[name][kept] for name in self.columns})

    def frame(self, *names: str) -> "DataFrame":
        """The columns named, or all of them, for pandas. A fit to a frame names its parameters."""
        from pandas import DataFrame

        return DataFrame({name: self[name] for name in names or self.columns})

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, name: str) -> Floats:
        if name not in self._columns:
            raise KeyError(self._missing(name))
        return self._columns[name]

    def __getattr__(self, name: str) -> Floats:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._columns:
            raise AttributeError(self._missing(name))
        return self._columns[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.columns]

    def __repr__(self) -> str:
        width = max(map(len, self.columns))
        columns = [
            f"  {name:{width}}  {column.min():>8g} to {column.max():<8g}  {self.units[name]}"
            for name, column in self._columns.items()
        ]
        heading = [f"{self.title}: {len(self)} rows", fill(self.description, 88)]
        return "\n".join([*heading, "", *columns, "", fill(f"Source: {self.credit}", 88)])

    def _missing(self, name: str) -> str:
        return f"No column is called {name!r}. The columns are {', '.join(self.columns)}."


def read_table(name: str) -> Table:
    lines = (FOLDER / f"{name}.csv").read_text(encoding="utf-8").splitlines()
    comments = [line.removeprefix("# ") for line in lines if line.startswith("#")]
    header, *rows = lines[len(comments) :]
    columns = np.loadtxt(rows, delimiter=",").T.copy()
    return Table(
        **tomllib.loads("\n".join(comments)),
        _columns=dict(zip(header.split(","), columns, strict=True)),
    )
