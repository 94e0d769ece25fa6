"""Errors in x: orthogonal distance regression, as ODRPACK defines it.

It minimises Σ ((h(θ, x + δ) − y)/σy)² + (δ/σx)² over θ and a correction δ to each x.
"""

from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from lsqlearn.core.errors import ConvergenceError
from lsqlearn.core.fit import Fit
from lsqlearn.core.inputs.checks import place, spread
from lsqlearn.core.inputs.containers import entries_of, is_pandas
from lsqlearn.core.noise import Likelihood
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import Flags, Floats
from lsqlearn.core.vectors import norm
from lsqlearn.nonlinear.curve_data import CurveData
from lsqlearn.nonlinear.curves.distances import (
    TOLERANCE,
    Distances,
    Feet,
    NumericCurve,
    Points,
    TracedCurve,
    traced_curve,
)
from lsqlearn.nonlinear.curves.noise import NoiseProblem
from lsqlearn.nonlinear.curves.rows import assembled, parts_of, row_axis
from lsqlearn.nonlinear.curves.starts import Start, is_determined
from lsqlearn.nonlinear.inputs import WHOLE
from lsqlearn.nonlinear.iteration import Status
from lsqlearn.nonlinear.minimise import minimise
from lsqlearn.nonlinear.objective import UNWEIGHTED, Target, objective_of, sizes_of
from lsqlearn.nonlinear.problem import Problem
from lsqlearn.nonlinear.results import Answer, least_squares_answer
from lsqlearn.nonlinear.user import UserFunction
from lsqlearn.nonlinear.verdict import WELL_EXPLAINED

MOST_LOOKS = 5


class UncertainInputs:
    """The columns of x that have errors, as ``X`` (k, m), with ``sigmas`` shaped like it."""

    def __init__(self, data: CurveData, sigma_x: Any) -> None:
        self._inputs, self._parts = data.inputs, parts_of(data.x, data.inputs)
        m, columns, sigmas = len(data.y), [], []
        self._axes: dict[Any, int] = {}
        for key, (name, given) in self._by_part(sigma_x, m).items():
            part, axis = self._parts[key], row_axis(self._parts[key], m)
            unit = self._inputs.units.get(key, next(iter(self._inputs.units.values())))
            sigma = _sigmas(spread(given, name, unit).values, name, part, axis, data.used)
            if sigma.any():
                if part.dtype != float or (axis is None and part.size != m):
                    raise ValueError(f"{name} is for an input that is not a measurement by row.")
                self._axes[key] = -1 if axis is None else axis
                columns.append(part.swapaxes(self._axes[key], -1).reshape(-1, m))
                sigmas.append(sigma.swapaxes(self._axes[key], -1).reshape(-1, m))
        self.X, self.sigmas = (
            np.concatenate([np.empty((0, m)), *each]).copy() for each in (columns, sigmas)
        )

    def moved_to(self, columns: Any) -> Any:
        """x as the model takes it, with these in place of ``X``: numbers or tracers alike."""
        parts, first, x = dict(self._parts), 0, self._inputs.x
        for key, axis in self._axes.items():
            shape, count = parts[key].shape, parts[key].size // self.X.shape[1]
            if count == 1:
                parts[key] = columns[first].reshape(shape)
            else:
                block = np.stack(list(columns[first : first + count]))
                block = block.reshape(parts[key].swapaxes(axis, -1).shape)
                parts[key] = np.swapaxes(block, axis, -1)
            first += count
        return assembled(parts, x, self._inputs, x.index if is_pandas(x) else None)

    def _by_part(self, sigma_x: Any, m: int) -> dict[Any, tuple[str, Any]]:
        keys, entries = list(self._parts), entries_of(sigma_x)
        if keys == [WHOLE]:
            is_ragged = (
                type(sigma_x) in (tuple, list) and len(sigma_x) == len(self._parts[WHOLE]) < m
            )
            return {WHOLE: ("sigma_x", _stacked(sigma_x, self._inputs) if is_ragged else sigma_x)}
        if entries is None:
            each = isinstance(sigma_x, tuple | list) or np.ndim(sigma_x) > 0
            if each and (self._inputs.is_named or len(sigma_x) != len(keys)):
                raise ValueError(
                    f"x has {len(keys)} inputs, so give sigma_x for each, "
                    f"{'in a dictionary by name' if self._inputs.is_named else 'in a tuple'}."
                )
            entries = list(zip(keys, sigma_x if each else [sigma_x] * len(keys), strict=True))
        if unknown := [key for key, _ in entries if key not in keys]:
            raise ValueError(f"sigma_x names {unknown[0]!r}, but the inputs are {keys}.")
        return {key: (f"sigma_x[{key!r}]", sigma) for key, sigma in entries}


def _stacked(sigmas: Any, inputs: Any) -> Floats:
    """A number or a vector for each of the inputs that are stacked in x."""
    units = list(inputs.units.values())
    each = [spread(s, f"sigma_x[{k}]", units[k % len(units)]).values for k, s in enumerate(sigmas)]
    return np.array(np.broadcast_arrays(*each))


def _sigmas(sigma: Floats, name: str, x: Floats, axis: int | None, used: Flags | None) -> Floats:
    """One for each entry of x. For several inputs, a vector has one for each input."""
    if axis is not None and x.ndim == 2 and sigma.shape == (x.shape[1 - axis],):
        sigma = np.expand_dims(sigma, axis)
    elif sigma.size == 1 or sigma.squeeze().shape == x.squeeze().shape:
        sigma = sigma.reshape(x.shape if sigma.size > 1 else ())
    else:
        raise ValueError(
            f"{name} has shape {sigma.shape} but x has shape {x.shape}. Give one number, one for "
            "each input, or one for each entry of x."
        )
    sigma = np.full(x.shape, sigma)
    if used is not None and (axis is not None or x.size == len(used)):
        shape = x.shape if axis is None else [-1 if k == axis else 1 for k in range(x.ndim)]
        sigma = np.where(used.reshape(shape), sigma, 0.0)
    if (wrong := ~((sigma >= 0) & (sigma < np.inf))).any():
        at = int(np.argmax(wrong))
        raise ValueError(
            f"{place(name, x.shape, at)} is {sigma.flat[at]:g}, but must be finite and not "
            "negative. Give 0 for an x that is exact."
        )
    return sigma


@dataclass(eq=False)
class DistanceProblem(NoiseProblem):
    inputs: UncertainInputs = field(kw_only=True)
    _feet: dict[bytes, Floats] = field(default_factory=dict, init=False)

    def starts(self) -> Iterator[Start]:
        plain = self.plain
        if plain.options.retry or not plain.has_start:
            yield Start(plain.solve(strict=False).params)
        if plain.has_start:
            yield Start(plain.parameters.values, is_p0=True)
        if plain.options.retry:
            # A line cannot turn through the vertical, and the answer may lie on the other side.
            y = plain.data.target.y
            mirrored = plain.changed(y=2 * y[self.used].mean() - y).solve(strict=False)
            yield Start(mirrored.params, "It began at a fit of the opposite slope.")

    def is_final(self, fit: Fit) -> bool:
        """Large errors in x can blur a feature until least squares loses it."""
        y, r = self.plain.data.y[self.used], fit.residuals[self.used]
        return is_determined(fit) and norm(r) <= WELL_EXPLAINED * norm(y - y.sum() / len(y))

    def descend(self, start: Floats) -> Fit:
        plain, points = self.plain.from_start(start), self._points()
        parameters, user = plain.parameters, plain.user()
        parameters.require_rows(int(np.count_nonzero(points.precision)), "y has")
        user.at_start(parameters.start)
        for curve in self._curves(plain, points):
            if not curve.is_by_row and self.weights is None:
                self._require_separate_rows(parameters.start)
            answer, feet = _nearest(Distances(curve, points), plain)
            run = answer.verdict.run
            if run.status != Status.NOT_FINITE and self._is_true(curve, run.theta, feet.x):
                break
        if run.status == Status.NOT_FINITE:
            raise ValueError(
                f"At p0 ({user.spell(parameters.start)}), the distances or their derivatives "
                "overflow. Choose a p0 nearer to the data."
            )
        fit = plain.as_fit(answer, user(run.theta), curve.derivatives)
        sigma_x = points.sigma_x[0] if len(points.x) == 1 else points.sigma_x
        sigma_y = 1 / np.where(self.used, points.precision, 1.0)
        fit.likelihood = Likelihood(plain.absolute_sigma, sigma_y=sigma_y, sigma_x=sigma_x)
        fit.weights = feet.precision**2
        if plain.data.weights is None:
            fit.reason += " No sigma was given, so each y was taken to have a sigma of 1."
        self._feet[fit.params.tobytes()] = feet.x
        return fit

    def true_x(self) -> Floats:
        """x + δ at the answer: (m,) for one uncertain input, and otherwise (k, m)."""
        assert self.plain.found is not None
        x = self._feet[self.plain.found.tobytes()].copy()
        return x[0] if len(x) == 1 else x

    def resample(self, rng: np.random.Generator, noise: float) -> Floats:
        """The parameters for points drawn afresh about the feet, or NaN if that fit fails."""
        found, inputs, feet = self.plain.found, copy(self.inputs), np.atleast_2d(self.true_x())
        assert found is not None
        sigma_y = 1 / np.where(self.used, self._points().precision, np.inf)
        with np.errstate(all="ignore"), suppress(ValueError, ConvergenceError):
            y = rng.normal(self._values(found[self.plain.parameters.free], feet), noise * sigma_y)
            inputs.X = rng.normal(feet, noise * inputs.sigmas)
            return replace(self, inputs=inputs).refit(y=y).params
        return np.full(len(found), np.nan)

    def _points(self) -> Points:
        y, root_weights, _ = self.plain.data.target
        precision = root_weights if len(root_weights) else np.ones(len(y))
        return Points(self.inputs.X, self.inputs.sigmas, y, precision)

    def _at(self, theta: Any, columns: Any) -> Any:
        model: Any = self.plain.model
        x = self.inputs.moved_to(columns)
        return self.plain.parameters.of_the_free(lambda params: model.at(x, params))(theta)

    def _values(self, theta: Floats, X: Floats) -> Floats:
        data, names = self.plain.data, self.plain.parameters.free_names
        return UserFunction(lambda t: self._at(t, X), "model", names, data.shape, data.used)(theta)

    def _curves(self, plain: Problem, points: Points) -> Iterator[TracedCurve | NumericCurve]:
        parameters, options, sparse = plain.parameters, plain.options, plain.sparse()
        taped = sparse and partial(sparse.sparse_tape, options=options)
        n, m = len(parameters.start), len(points.y)
        if traced := traced_curve(self._at, n, points.x, plain.takes_vector, taped):
            yield traced

        def coloured(function: Any) -> Any:
            user = UserFunction(function, "model", parameters.free_names, (m,), plain.data.used)
            return sparse.sparse_numbers(user, None, m, parameters, options)

        yield NumericCurve(self._values, points, parameters.bounds, sparse and coloured)

    def _is_true(self, curve: TracedCurve | NumericCurve, theta: Floats, X: Floats) -> bool:
        """Whether a tape gives what the model itself does."""
        h, direct = np.empty(X.shape[1]), self._values(theta, X)[self.used]
        curve.evaluate(theta, X, h, np.empty(X.shape))
        return norm(h[self.used] - direct) <= 1e-9 * norm(direct)

    def _require_separate_rows(self, theta: Floats) -> None:
        """Move every other x, and see that the values of the other rows stay."""
        X = self.inputs.X
        before, odd = self._values(theta, X), np.arange(X.shape[1]) % 2 == 1
        step = 1e-3 * np.minimum(self.inputs.sigmas, np.ptp(X, axis=1, keepdims=True))
        for moved in (odd, ~odd):
            change = np.nan_to_num(self._values(theta, X + step * moved) - before)
            if norm(change[~moved]) > 1e-3 * norm(change[moved]) + 1e-12 * norm(before):
                raise ValueError(
                    "With sigma_x, the model's value for each row must depend on that row's x "
                    "alone. Work out such things as x.mean() or x[0] outside the model."
                )


def _nearest(distances: Distances, plain: Problem) -> tuple[Answer, Feet]:
    """Minimise, and again if a point then proves nearer to another part of the curve."""
    x, _, y, precision = distances.points
    settings, theta, bounds = (
        plain.options.settings,
        plain.parameters.start,
        plain.parameters.bounds,
    )
    settings = settings._replace(tolerance=max(settings.tolerance, TOLERANCE))
    options = plain.options._replace(settings=settings)
    target = Target(
        np.zeros(len(y)), UNWEIGHTED if precision.all() else (precision > 0).astype(np.float64)
    )
    with Progress("orthogonal distance") as progress:
        objective = objective_of(distances, target, lambda: x, progress)
        # Distances are compared with zero, but a fit is good or poor beside the spread of y.
        objective = objective._replace(spread=sizes_of(y, distances.feet(theta).precision)[1])
        if distances.curve.sparse:
            objective, options = plain.sparse().as_sparse(objective, options, len(theta))
        verdict = minimise(objective, options, theta, bounds)
        for _ in range(MOST_LOOKS):
            if not distances.look_further(verdict.run.theta):
                break
            verdict = minimise(objective, options, verdict.run.theta, bounds)
    answer = least_squares_answer(objective, options, verdict, plain.absolute_sigma)
    return answer, distances.feet(verdict.run.theta)


def with_errors_in_x(plain: Problem, sigma_x: Any) -> Problem | DistanceProblem:
    """The problem itself, if every x is exact."""
    if plain.data.target.whiten is not None:
        raise ValueError(
            "sigma_x cannot be combined with a matrix for sigma: rows must be independent."
        )
    inputs = UncertainInputs(plain.data, sigma_x)
    return DistanceProblem(plain, inputs=inputs) if len(inputs.X) else plain
