"""Several data sets as one curve: their labels, their parameters, and the model of them all."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lsqlearn.autodiff.tracer import Tracer
from lsqlearn.core.inputs.alignment import same_index
from lsqlearn.core.inputs.bounds import by_name, limits_of
from lsqlearn.core.inputs.categories import coded, labels_in
from lsqlearn.core.inputs.checks import number, same_length
from lsqlearn.core.inputs.containers import entries_of, levels_of
from lsqlearn.core.types import Flags, Floats, Ints
from lsqlearn.nonlinear.curve_data import CurveData, curve_data
from lsqlearn.nonlinear.curves.rows import some_rows
from lsqlearn.nonlinear.parameters import Parameters, bounded, curve_parameters
from lsqlearn.nonlinear.user import CurveModel

MOST_LISTED = 20


class Labels(NamedTuple):
    """The ``levels``, and for each row the position of its own, or −1 if it is in no set."""

    levels: list[Any]
    codes: Ints

    def position(self, label: Any) -> int:
        """A label may also be given as it is spelled in the parameters' names."""
        for known in (self.levels, list(map(str, self.levels))):
            if label in known:
                return known.index(label)
        raise ValueError(f"by is {label!r}, but the data sets that were fitted are {self}.")

    def __str__(self) -> str:
        listed = ", ".join(map(repr, self.levels[:MOST_LISTED]))
        return listed + ", …" * (len(self.levels) > MOST_LISTED)


def joint_curve(
    model: Callable[..., Any], x: Any, y: Any, sigma: Any, by: Any, shared: Any, *settings: Any
) -> tuple[Parameters, CurveData, "JointModel"]:
    """``settings`` are p0, bounds and fixed."""
    same_index(x=x, y=y, by=by)
    given = read_given(model, *settings)
    masked = np.ma.getmaskarray(by) if np.ma.isMaskedArray(by) else None
    data = curve_data(x, y, sigma, given.model, given.own.some_values, masked)
    labels = read_labels(by, data.shape, data.used)
    parameters, places = joint_parameters(given, shared, labels)
    curve = data.model, data.inputs, data.shape, parameters.limits
    joint = JointModel(*curve, labels=labels, places=places)
    joint.try_broadcasting(parameters.some_values)
    return parameters, data, joint


def read_labels(by: Any, shape: tuple[int, ...], used: Flags | None) -> Labels:
    """A set whose rows are all masked is left out."""
    if np.ndim(by) == 0:
        raise ValueError(f"by is {by!r}, but must have a label for each row, as frame['run'] has.")
    if (m := int(np.prod(shape))) != max(shape):
        raise ValueError(
            f"y has shape {shape}, but with by it must be one column, with x and by as long. Use "
            "y.ravel(), np.tile for x and np.repeat for by."
        )
    (codes, distinct), used = coded(by), np.ones(m, bool) if used is None else used
    same_length("by", len(codes := codes.ravel()), "y", m)
    if (missing := used & (codes < 0)).any():
        raise ValueError(
            f"by[{missing.argmax()}] is missing. Give that row its label, or leave it out."
        )
    seen = dict.fromkeys(distinct[code] for code in np.flatnonzero(np.bincount(codes[used])))
    levels = [level for level in levels_of(by) or seen if level in seen]
    if levels_of(by) is None:
        with suppress(TypeError):
            levels = sorted(levels)
    position = {level: k for k, level in enumerate(levels)}
    levels = [int(v) if isinstance(v, float) and v.is_integer() else v for v in levels]
    if len(set(map(str, levels))) < len(levels):
        raise ValueError("by has labels that differ but are spelled alike, as 1 and '1' are.")
    return Labels(levels, np.array([*(position.get(label, -1) for label in distinct), -1])[codes])


class Given(NamedTuple):
    """What p0, bounds and fixed say of the model's ``own`` names, and of such as ``height[a]``."""

    own: Parameters
    model: Callable[..., Any]
    labelled: list[dict[str, Any]]


def read_given(model: Callable[..., Any], p0: Any, bounds: Any, fixed: Any) -> Given:
    plain, labelled = [], []
    for argument, given in (("p0", p0), ("bounds", bounds), ("fixed", fixed)):
        entries = entries_of(given) if argument == "p0" and type(given) is not list else None
        entries = list(given.items()) if isinstance(given, Mapping) else entries
        labelled.append({name: value for name, value in entries or () if _is_labelled(name)})
        rest = {name: value for name, value in entries or () if not _is_labelled(name)}
        plain.append(given if entries is None else rest or None)
    p0, bounds, fixed = plain
    return Given(*curve_parameters(model, p0, bounds, fixed), labelled)


def _is_labelled(name: Any) -> bool:
    """p[0] is the first parameter of a model that does not name them."""
    return bool(re.fullmatch(r"(?!p\[\d+\]$).+\[.*\]", str(name), re.DOTALL))


def joint_parameters(given: Given, shared: Any, labels: Labels) -> tuple[Parameters, Ints]:
    """Those of all the sets, and ``places`` (sets, n): where each set finds its own among them."""
    own, (p0, bounds, fixed) = given.own, given.labelled
    shared = [shared] if isinstance(shared, str) else list(() if shared is None else shared)
    by_name(dict.fromkeys(shared), "shared", own.names)
    names: list[str] = []
    source: list[Any] = []
    places = np.empty((len(labels.levels), len(own.names)), np.int64)
    for j, name in enumerate(own.names):
        members = [name] if name in shared else [f"{name}[{level}]" for level in labels.levels]
        places[:, j] = len(names) + np.arange(len(members))
        names, source = names + members, source + [j] * len(members)
    values, limits = own.values[source], own.limits[:, source]
    for name, value in by_name(p0, "p0", names).items():
        if own.limits[0, j := source[k := names.index(name)]] != own.limits[1, j]:
            values[k] = number(value, f"p0[{name!r}]")
    chosen = [names.index(name) for name in by_name(bounds, "bounds", names)]
    limits[:, chosen] = limits_of(bounds, tuple(names))[:, chosen]
    return bounded(tuple(names), values, limits, fixed), places


@dataclass(eq=False)
class JointModel(CurveModel):
    """``function`` is the model of one set, and is called for each with that set's rows of x.

    A model that ``broadcasts`` gives the same if it is called once, with a value of each parameter
    for each row. Its tape then has as few operations for a thousand sets as for one.
    """

    labels: Labels = field(kw_only=True)
    places: Ints = field(kw_only=True)
    broadcasts: bool = False
    is_for_new_rows: bool = False
    takes_vector = True

    @cached_property
    def rows(self) -> list[Ints]:
        """Those of each set."""
        order = np.argsort(self.labels.codes, kind="stable")
        sets = np.arange(len(self.places))
        return np.split(order, np.searchsorted(self.labels.codes[order], sets))[1:]

    @property
    def data_sets(self) -> Any:
        return np.fromiter([*self.labels.levels, None], object)[self.labels.codes]

    def at(self, x: Any, params: Any) -> Any:
        if self.broadcasts and type(params) is Tracer:
            return self._all_at_once(x, params)
        m, values = len(self.labels.codes), []
        is_a_column = type(x) is np.ndarray and x.shape == (m,)
        for label, rows, places in zip(
            self.labels.levels, self.rows, self.places.tolist(), strict=True
        ):
            if len(rows):
                own_x = x[rows] if is_a_column else some_rows(x, self.inputs, rows, m)
                own = np.ravel(self.function(own_x, *(params[j] for j in places)))
                if own.size not in (1, len(rows)):
                    raise ValueError(
                        f"it gave {own.size} values for the {len(rows)} rows of data set {label!r}"
                    )
                values.append(own if own.size > 1 else np.broadcast_to(own, len(rows)))
        order = np.zeros(m, np.int64)
        order[np.concatenate(self.rows)] = np.arange(sum(map(len, self.rows)))
        return np.concatenate(values)[order]

    def try_broadcasting(self, params: Floats) -> None:
        """A fit checks its tape against `at` on numbers, so a false yes costs only time."""
        params = np.clip(
            params + (abs(params) + 1e-3) * np.sin(np.arange(len(params))) / 100, *self.limits
        )
        with suppress(Exception), np.errstate(all="ignore"):
            together = np.ravel(self._all_at_once(self.inputs.x, params))
            self.broadcasts = all(
                np.allclose(
                    together[self.rows[k]],
                    np.ravel(self.alone(k).call(params[self.places[k]])),
                    1e-12,
                    0,
                    True,
                )
                for k in {0, len(self.places) // 2, len(self.places) - 1}
            )

    def predict(self, x: Any, params: Floats) -> Floats:
        if not self.is_for_new_rows:
            raise ValueError(f"Say which data set to predict, with by=. They are {self.labels}.")
        same_length("by", len(self.labels.codes), "x", self._rows_in(x, params))
        return super().predict(x, params)

    def of_set(self, label: Any) -> Any:
        """The model of one set, or of new rows that each have a label."""
        if np.ndim(label) > 0:
            each = labels_in(label).ravel().tolist()
            position = {level: self.labels.position(level) for level in dict.fromkeys(each)}
            labels = self.labels._replace(codes=np.array([position[level] for level in each]))
            return replace(self, labels=labels, is_for_new_rows=True)
        k = self.labels.position(label)
        return OneSet(self.alone(k), self.places[k])

    def alone(self, k: int) -> CurveModel:
        """Set k's model and inputs, with the parameters that it has."""
        x = some_rows(self.inputs.x, self.inputs, self.rows[k], len(self.labels.codes))
        limits = self.limits[:, self.places[k]].copy()
        return CurveModel(self.function, replace(self.inputs, x=x), self.rows[k].shape, limits)

    def columns(self) -> Floats:
        return np.vstack([super().columns(), self.labels.codes])

    def _all_at_once(self, x: Any, params: Any) -> Any:
        # A slice of θ is traced as parameters of their own, so the tape knows which are linear.
        each = [
            params[first] if first == last else params[first : last + 1][self.labels.codes]
            for first, last in zip(self.places[0], self.places[-1], strict=True)
        ]
        return super().at(x, each)

    def _like(self, x: Any, params: Floats) -> Any:
        return self.inputs.like(x, lambda x: self.function(x, *params[self.places[0]]))

    def _rows_in(self, x: Any, params: Floats) -> int:
        with np.errstate(all="ignore"):
            return np.size(super().at(self._like(x, params), params[self.places[0]]))


@dataclass(eq=False)
class OneSet:
    """The model of one set, as a function of the parameters of them all."""

    model: CurveModel
    places: Ints

    def predict(self, x: Any, params: Floats) -> Floats:
        return self.model.predict(x, params[self.places])

    def gradient(self, x: Any, params: Floats) -> Floats:
        own = self.model.gradient(x, params[self.places])
        J = np.zeros((len(own), len(params)))
        J[:, self.places] = own
        return J

    def abscissa(self) -> tuple[Floats, str] | None:
        return self.model.abscissa()
