"""Several data sets as one curve: their labels, their parameters, and the model of them all."""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, compress, pairwise
from typing import Any, NamedTuple

import numpy as np

from lsqlearn.autodiff.machine import GATHER, PARAMETER
from lsqlearn.autodiff.stand_ins import as_copied
from lsqlearn.autodiff.tracer import Tracer
from lsqlearn.core.inputs.alignment import same_index
from lsqlearn.core.inputs.bounds import by_name, limits_of
from lsqlearn.core.inputs.categories import coded
from lsqlearn.core.inputs.checks import number, same_length
from lsqlearn.core.inputs.containers import entries_of, levels_of
from lsqlearn.core.types import Flags, Floats, Ints
from lsqlearn.nonlinear.curve_data import CurveData, curve_data
from lsqlearn.nonlinear.curves.rows import some_rows
from lsqlearn.nonlinear.parameters import Parameters, bounded, curve_parameters
from lsqlearn.nonlinear.user import CurveModel

MOST_LISTED = 20
# With more sets than the first, so many single rows show whether each set needs a call of its own.
MANY_SETS, PROBED_ROWS = 32, 10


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
    own, model, labelled = read_given(model, *settings)
    masked = np.ma.getmaskarray(by) if isinstance(by, np.ma.MaskedArray) else None
    data = curve_data(x, y, sigma, model, own.some_values, masked)
    labels = read_labels(by, data.shape, data.used)
    parameters, places = joint_parameters(own, labelled, shared, labels)
    joint = JointModel(data.model, data.inputs, data.shape, parameters.limits, labels, places)
    joint.require_rows(data.used)
    if len(places) > MANY_SETS:
        joint.broadcasts = joint.is_row_by_row(parameters.some_values) or None
    return parameters, data, joint


def read_labels(by: Any, shape: tuple[int, ...], used: Flags | None) -> Labels:
    """A set whose rows are all masked is left out."""
    if not getattr(by, "ndim", None) and np.ndim(by) == 0:
        raise ValueError(f"by is {by!r}, but must have a label for each row, as frame['run'] has.")
    if (m := math.prod(shape)) != max(shape):
        raise ValueError(
            f"y has shape {shape}, but with by it must be one column, with x and by as long. Use "
            "y.ravel(), np.tile for x and np.repeat for by."
        )
    is_whole = type(by) is np.ndarray and by.dtype.kind == "i" and by.shape == (m,)
    if is_whole and used is None and 0 <= by[by.argmin()] <= by[by.argmax()] <= m:
        numbers = (codes := np.bincount(by)).nonzero()[0]  # of runs, say, which are taken quickly
        codes[numbers] = np.arange(len(numbers))
        return Labels(numbers.tolist(), codes.take(by))
    codes, distinct = coded(by)
    same_length("by", len(codes := codes.ravel()), "y", m)
    counted = codes if used is None else np.where(used, codes, len(distinct))
    if counted[row := counted.argmin()] < 0:
        raise ValueError(f"by[{row}] is missing. Give that row its label, or leave it out.")
    seen = dict.fromkeys(compress(distinct, np.bincount(counted).tolist()))
    declared = None if type(by) is np.ndarray else levels_of(by)
    levels = [level for level in declared or seen if level in seen]
    if declared is None:
        with suppress(TypeError):
            levels = sorted(levels)
    position = {level: k for k, level in enumerate(levels)}
    levels = [int(v) if isinstance(v, float) and v.is_integer() else v for v in levels]
    if len(set(map(str, levels))) < len(levels):
        raise ValueError("by has labels that differ but are spelled alike, as 1 and '1' are.")
    renumbered = np.array([position.get(label, -1) for label in distinct] + [-1])
    return Labels(levels, renumbered.take(codes))


def read_given(model: Callable[..., Any], p0: Any, bounds: Any, fixed: Any) -> Any:
    """The model's own parameters, the model, and what is said of such names as ``height[a]``."""
    if type(p0) is list and bounds is fixed is None:
        return *curve_parameters(model, p0, None, None), []
    plain, labelled = [], []
    for argument, given in (("p0", p0), ("bounds", bounds), ("fixed", fixed)):
        entries = entries_of(given) if argument == "p0" and type(given) is not list else None
        entries = list(given.items()) if isinstance(given, Mapping) else entries
        labelled.append({name: value for name, value in entries or () if _is_labelled(name)})
        rest = {name: value for name, value in entries or () if not _is_labelled(name)}
        plain.append(given if entries is None else rest or None)
    return *curve_parameters(model, plain[0], plain[1], plain[2]), labelled


def _is_labelled(name: Any) -> bool:
    """p[0] is the first parameter of a model that does not name them."""
    return bool(re.fullmatch(r"(?!p\[\d+\]$).+\[.*\]", str(name), re.DOTALL))


def joint_parameters(own: Parameters, labelled: Any, shared: Any, labels: Labels) -> Any:
    """Those of all the sets, and ``places`` (sets, n): where each set finds its own among them."""
    shared = [shared] if isinstance(shared, str) else list(() if shared is None else shared)
    if not set(shared) <= set(own.names):
        by_name(dict.fromkeys(shared), "shared", own.names)
    names, columns, source, sets = list[str](), [], [], len(labels.levels)
    for j, name in enumerate(own.names):
        members = [name] if name in shared else [f"{name}[{level}]" for level in labels.levels]
        first = len(names)
        columns.append([first] * sets if name in shared else range(first, first + sets))
        names += members
        source += [j] * len(members)
    places, values = np.array(list(zip(*columns, strict=True))), own.values.take(source)
    if not labelled:
        return bounded(tuple(names), values, None, None), places
    limits, (p0, bounds, fixed) = own.limits[:, source], labelled
    for name, value in by_name(p0, "p0", names).items():
        if limits[0, k := names.index(name)] != limits[1, k]:
            values[k] = number(value, f"p0[{name!r}]")
    chosen = [names.index(name) for name in by_name(bounds, "bounds", names)]
    limits[:, chosen] = limits_of(bounds, tuple(names))[:, chosen]
    return bounded(tuple(names), values, limits, fixed), places


@dataclass(eq=False)
class JointModel(CurveModel):
    """``function`` is the model of one set, and is called for each with that set's rows of x.

    A model that ``broadcasts`` gives the same if it is called once, with a value of each parameter
    for each row. Its tape then has as few operations for a thousand sets as for one. While that is
    None, only tracing relies on it, and a tape is checked against the sets one by one.
    """

    labels: Labels
    places: Ints
    broadcasts: bool | None = None
    is_for_new_rows: bool = False
    takes_vector = True

    @cached_property
    def rows(self) -> list[Ints]:
        """Those of each set."""
        codes, sets = self.labels.codes + 1, len(self.places)
        order = codes.astype(np.min_scalar_type(sets)).argsort(kind="stable")  # by radix, if small
        ends = accumulate(np.bincount(codes, minlength=sets + 1).tolist())
        return [order[first:end] for first, end in pairwise(ends)]

    @property
    def shared(self) -> Flags:
        return self.places[0] == self.places[-1]

    @property
    def data_sets(self) -> Any:
        return np.fromiter([*self.labels.levels, None], object)[self.labels.codes]

    def at(self, x: Any, params: Any) -> Any:
        if self.broadcasts or (type(params) is Tracer and self.broadcasts is None):
            return self._all_at_once(x, params)
        m, values, function = len(self.labels.codes), [], as_copied(self.function, params)
        entries = [params[j] for j in range(len(params))]
        for k, places in enumerate(self.places.tolist()):
            if len(rows := self.rows[k]):
                h = function(some_rows(x, self.inputs, rows, m), *[entries[j] for j in places])
                values.append(h if getattr(h, "shape", ()) == rows.shape else self._spread(h, k))
        joined, rows = np.concatenate(values), np.concatenate(self.rows)
        if type(joined) is Tracer:
            return joined.add_into(rows, (m,))
        (whole := np.zeros(m, joined.dtype))[rows] = joined
        return whole

    def _spread(self, values: Any, k: int) -> Any:
        values, m, label = np.ravel(values), len(self.rows[k]), self.labels.levels[k]
        if values.size not in (1, m):
            raise ValueError(f"it gave {values.size} values for the {m} rows of data set {label!r}")
        return np.broadcast_to(values, m)

    @np.errstate(all="ignore")
    def is_row_by_row(self, params: Floats) -> bool:
        """Whether single rows, with the least and greatest x, give alone what they do among all."""
        (codes, x), columns = (self.labels.codes, self.inputs.x), super().columns()
        moves = (abs(params) + 1e-3) * np.sin(np.arange(len(params))) / 100
        params, m = np.clip(params + moves, *self.limits), len(codes)
        rows = [int(k * 0.618034 % 1 * m) for k in range(PROBED_ROWS)]
        with suppress(Exception):
            together = self._all_at_once(x, params)
            for i in (*rows, *columns.argmin(axis=1), *columns.argmax(axis=1)):
                own = params[self.places[codes[i]]]
                (h,) = self.function(some_rows(x, self.inputs, [i], m), *own)
                if codes[i] >= 0 and not abs(h - together[i]) <= 1e-12 * abs(h):
                    return False
            return together.shape == (m,) and np.ptp(together[rows]) > 0
        return False

    def require_rows(self, used: Flags | None) -> None:
        codes = self.labels.codes if used is None else self.labels.codes[used]
        if (rows := np.bincount(codes))[rows.argmin()] < self.places.shape[1]:
            needed = (self.limits[0] != self.limits[1])[self.places[:, ~self.shared]].sum(axis=1)
            for k in np.flatnonzero(rows < needed)[:1]:
                raise ValueError(
                    f"Too few rows: data set {self.labels.levels[k]!r} has {rows[k]}, for "
                    f"{needed[k]} parameters of its own. Share or fix more, or leave it out."
                )

    def predict(self, x: Any, params: Floats) -> Floats:
        if not self.is_for_new_rows:
            raise ValueError(f"Say which data set to predict, with by=. They are {self.labels}.")
        with np.errstate(all="ignore"):
            rows = np.size(super().at(self._like(x, params), params[self.places[0]]))
        same_length("by", len(self.labels.codes), "x", rows)
        return super().predict(x, params)

    def of_set(self, label: Any) -> Any:
        """The model of one set, or of new rows that each have a label."""
        if np.ndim(label) > 0:
            codes, distinct = coded(label)
            distinct += [None] * bool((codes < 0).any())  # which `position` refuses
            places = np.array([self.labels.position(level) for level in distinct], np.int64)
            labels = self.labels._replace(codes=places[codes.ravel()])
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
        ends, codes = self.places[0].tolist(), self.labels.codes
        spans = zip(ends, self.places[-1].tolist(), strict=True)
        if type(params) is not Tracer or params.graph.nodes[params.index][0] != PARAMETER:
            each = [params[a] if a == b else params[a : b + 1][codes] for a, b in spans]
            return super().at(x, each)
        # The same, but quicker. As parameters of their own, slices show the tape which are linear.
        record, index, each = params.graph.record, params.graph.lift(np.maximum(codes, 0.0)), []
        for a, b in spans:
            own = record(PARAMETER, a, 0, () if a == b else (b + 1 - a,))
            each.append(own if a == b else record(GATHER, own.index, index.index, codes.shape))
        return super().at(x, each)

    def _like(self, x: Any, params: Floats) -> Any:
        return self.inputs.like(x, lambda x: self.function(x, *params[self.places[0]]))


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
