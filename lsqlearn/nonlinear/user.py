"""The user's own functions: calling them on numbers, and saying what is wrong with them."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from lsqlearn.autodiff.differences import Differences
from lsqlearn.autodiff.one_pass import in_one_pass
from lsqlearn.autodiff.stand_ins import as_copied
from lsqlearn.autodiff.tape import trace
from lsqlearn.core.inputs.checks import magnitudes, place
from lsqlearn.core.types import Flags, Floats
from lsqlearn.core.vectors import all_finite, norm
from lsqlearn.nonlinear.inputs import Inputs, fresh
from lsqlearn.nonlinear.parameters import Parameters

# Two calls of a function may differ by this share, as sums on several threads do.
REPEATABLE = 1e-6
MOST_COLUMNS = 8
FLOAT64 = np.dtype(np.float64)


@dataclass(eq=False)
class CurveModel:
    """The user's model with the inputs that it was fitted to. It is called afresh to predict."""

    function: Callable[..., Any]
    inputs: Inputs
    shape: tuple[int, ...]
    limits: Floats
    # Whether θ is traced as one array, and not as a list of scalars.
    takes_vector = False

    def at(self, x: Any, params: Any) -> Any:
        if type(params) is np.ndarray:  # ``flat`` is unpacked in half the time
            return self.function(fresh(x), *params.flat)
        return as_copied(self.function, params)(fresh(x), *params)

    def call(self, params: Any) -> Any:
        return self.at(self.inputs.x, params)

    def in_one_pass(self, params: Any) -> Any:
        return in_one_pass(self.function, self.inputs.x, params)

    @property
    def data_sets(self) -> Any:
        """The label of each row, if there are several sets."""
        return None

    def predict(self, x: Any, params: Floats) -> Floats:
        return self._values(self._like(x, params), params)

    def gradient(self, x: Any, params: Floats) -> Floats:
        x = self.inputs.x if x is None else self._like(x, params)
        with np.errstate(all="ignore"):
            values = self._values(x, params).ravel()
            known, J = np.isfinite(values), np.empty((len(params), len(values)))
            tape = trace(lambda p: self.at(x, p), len(params), as_vector=self.takes_vector)
            if tape is not None and math.prod(tape.shape) == len(values):
                tape.jacobian(params, J)
                faithful = tape.reproduces(params, values, 1.0 * known, 1e-9 * norm(values[known]))
                if faithful and (np.isfinite(J) | ~known).all():
                    return J.T

            def where_known(theta: Floats) -> Floats:
                return np.where(known, self._values(x, theta).ravel(), 0.0)

            Differences(where_known, *self.limits).jacobian(params, J)
        return J.T

    def abscissa(self) -> tuple[Floats, str] | None:
        return self.inputs.abscissa(math.prod(self.shape))

    def columns(self) -> Floats:
        """Those of the inputs that have a value for each row, as an array (k, m)."""
        x, m = self.inputs.x, math.prod(self.shape)
        parts = [x[key] for key in self.inputs.units] if self.inputs.is_named else x
        found = [np.empty((0, m))]
        for part in map(np.asarray, [x] if type(parts) is np.ndarray else parts):
            if part.shape[:-1] in (self.shape, (m,)) and part.shape[1:] != self.shape:
                part = np.moveaxis(part, -1, 0)
            if part.size % m == 0:
                found.append(part.reshape(-1, m))
            elif part.size > 1:
                with suppress(ValueError):  # one axis of a grid, or else no input by row at all
                    found.append(np.broadcast_to(part, self.shape).reshape(1, m))
        return np.vstack(found, dtype=float)[:MOST_COLUMNS]

    def _like(self, x: Any, params: Floats) -> Any:
        return self.inputs.like(x, lambda x: self.function(x, *params))

    def _values(self, x: Any, params: Floats) -> Floats:
        values = magnitudes(self.at(x, params), "model(…)")
        is_curve = values.ndim == 0 and self.abscissa() is not None
        return np.full(np.shape(x), values) if is_curve else values  # even if it is a constant


class UserFunction:
    """A model with its x bound, or a function that gives residuals, as a map from θ to a vector.

    ``shape`` is that of y. For residuals it is None until the first call has shown it. Rows that
    are not ``used`` come back as zero, whatever the function makes of them.
    """

    def __init__(
        self,
        call: Callable[[Any], Any],
        label: str,
        names: tuple[str, ...],
        shape: tuple[int, ...] | None = None,
        used: Flags | None = None,
    ) -> None:
        self.call, self.label, self.names, self.shape, self.used = call, label, names, shape, used
        self.last_failure = self.obstacle = ""  # the obstacle is what stopped tracing
        self.solver = ""  # the module of any solver that it calls

    def __call__(self, theta: Floats) -> Floats:
        """The values at a trial point. The errors of ``math`` are its way of returning NaN."""
        try:
            result = self.call(theta.copy())
        except (ArithmeticError, ValueError) as error:
            self.last_failure = self._describe(error, theta)
            return np.full(self.shape or (), np.nan).ravel()
        except Exception as error:
            raise ValueError(self._describe(error, theta)) from error
        if type(result) is list and result and isinstance(result[0], float):
            with suppress(ValueError):
                result = np.array(result)
        if type(result) is np.ndarray and result.shape == self.shape and result.dtype is FLOAT64:
            return result.flatten() if self.used is None else self._kept(result)
        if np.iscomplexobj(result):  # a Python float to a fractional power, say
            result = np.where(np.imag(result) == 0, np.real(result), np.nan)
        values = magnitudes(result, f"{self.label}(…)")
        if values.ndim and values.size < math.prod(self.shape or ()):  # an integrator gave up
            self.last_failure = (
                f"The {self.label} function returned only shape {values.shape} at "
                f"{self.spell(theta)}."
            )
            return np.full(self.shape or (), np.nan).ravel()
        return self._flatten(values)

    def at_start(self, theta: Floats, may_overflow: bool = False, is_given: bool = True) -> Floats:
        """The values at p0, where a failure is an error. A search can recover from overflow."""
        try:
            result = self.call(theta.copy())
        except Exception as error:
            if may_overflow and self.shape and isinstance(error, ArithmeticError):
                return np.full(self.shape, np.inf).ravel()
            raise ValueError(self._describe(error, theta, "p0: ")) from error
        values = self._flatten(result)
        if all_finite(values) or (may_overflow and self._overflows(theta, values)):
            return values
        row = int(np.argmin(np.isfinite(values)))
        what = "NaN" if np.isnan(values[row]) else "infinite"
        fault = (
            f"({self.spell(theta)}), {place(self.label + '(…)', self.shape or (), row)} is {what}"
        )
        if is_given:
            raise ValueError(f"At p0 {fault}. Choose a p0 at which every value is finite.")
        raise ValueError(
            f"The model was not finite anywhere that the search looked. At {fault}. Check that "
            "row of x, or give a p0."
        )

    def jacobian_by(self, jac: Callable[..., Any], parameters: Parameters, theta: Floats) -> Any:
        try:
            return jac(parameters.complete(theta).copy())
        except Exception as error:
            where = self.spell(theta)
            raise ValueError(f"jac raised {type(error).__name__} at {where}: {error}") from error

    def dense_jacobian(self, jac: Any, parameters: Parameters, theta: Floats, m: int) -> Floats:
        """What ``jac`` gives for the free parameters and the used rows, transposed."""
        J, n = self.jacobian_by(jac, parameters, theta), len(parameters.names)
        if type(J) is not np.ndarray or J.dtype is not FLOAT64:
            J = magnitudes(J.toarray() if hasattr(J, "toarray") else J, "jac(…)")
        if J.shape != (m, n) and not (1 in (m, n) and J.size == m * n):
            raise ValueError(
                f"jac returned shape {J.shape}, but must return {(m, n)}: a row for each "
                "residual, and a column for each parameter."
            )
        J = J.reshape(m, n).T[parameters.free].copy()
        if self.used is not None:
            J[:, ~self.used] = 0.0
        return J

    def require_repeatable(self, theta: Floats, first: Floats) -> None:
        if (second := self(theta)).tobytes() == first.tobytes():
            return
        first, second = np.nan_to_num([first, second], posinf=0, neginf=0)
        if norm(first - second) > REPEATABLE * norm(first):
            raise ValueError(
                f"The {self.label} function is random: two calls at {self.spell(theta)} gave "
                "different values, so it has no minimum to find. Draw its random numbers once, "
                "outside it, or seed its generator afresh at each call."
            )

    def _overflows(self, theta: Floats, values: Floats) -> bool:
        """Whether values that are not finite grew too large, and did not leave a domain."""
        try:
            with np.errstate(over="raise"):
                self.call(theta.copy())
        except FloatingPointError:
            return True
        return not np.isnan(values).any()

    def fits(self, shape: tuple[int, ...]) -> bool:
        """Whether a result has the right shape, apart from axes of length 1."""
        if self.shape is None or shape == self.shape:
            return True
        return [k for k in shape if k != 1] == [k for k in self.shape if k != 1]

    def spell(self, theta: Floats) -> str:
        pairs = [f"{name}={value:.6g}" for name, value in zip(self.names[:8], theta, strict=False)]
        return ", ".join(pairs) + (", …" if len(theta) > 8 else "")

    def _mend(self) -> str:
        if self.label == "model":
            return "Check that x and y have the same length, and that it gives a value for each x."
        return "It must return the same number of residuals at every call."

    def _describe(self, error: Exception, theta: Floats, where: str = "") -> str:
        hint = ""
        if "scalar" in str(error) or "truth value" in str(error):
            hint = " It is given whole arrays: write np.exp for math.exp, and np.where for if."
        elif "valid indices" in str(error) and self.label == "residuals":
            hint = " It is given the parameters as an array, in the order of p0."
        return (
            f"The {self.label} function raised {type(error).__name__} at {where}"
            f"{self.spell(theta)}: {str(error).rstrip('.')}.{hint}"
        )

    def _flatten(self, result: Any) -> Floats:
        values = magnitudes(result, f"{self.label}(…)")
        if not self.fits(values.shape):
            if self.label == "model" and values.ndim == 0 and len(self.names) <= 1:
                values = np.full(self.shape or (), values)  # the model is a constant
            else:
                other = "y has" if self.label == "model" else "at p0 it returned"
                raise ValueError(
                    f"The {self.label} function returned shape {values.shape}, but {other} shape "
                    f"{self.shape}. {self._mend()}"
                )
        self.shape = self.shape or values.shape
        return self._kept(values)

    def _kept(self, values: Floats) -> Floats:
        """A copy, since a function may reuse its own array at the next call."""
        return values.flatten() if self.used is None else np.where(self.used, values.ravel(), 0.0)


class UserJacobian:
    """A function with the derivatives that its author supplied."""

    derivatives = "user"

    def __init__(
        self, user: UserFunction, jac: Any, parameters: Parameters, differences: Differences
    ) -> None:
        self._user, self._jac, self._parameters = user, jac, parameters
        self._differences, self.values = differences, differences.values
        self._latest = b"", np.empty(0)

    def jacobian(self, theta: Floats, out: Floats) -> tuple[float, float]:
        out[:] = self._at(theta, out.shape[1])
        return 0.0, 0.0

    def _at(self, theta: Floats, m: int) -> Floats:
        if self._latest[0] != (key := theta.tobytes()):
            self._latest = key, self._user.dense_jacobian(self._jac, self._parameters, theta, m)
        return self._latest[1]

    def second_derivatives(self, theta: Floats, j: int, out: Floats) -> None:
        self._differences.difference_jacobian(self.jacobian, theta, j, out)

    def _foresees_a_step(self, theta: Floats, values: Floats, J: Floats) -> bool:
        """One call tests every column, by a short step to which each adds a different share."""
        at, lengths, moved = theta.tolist(), [norm(column) for column in J], theta.copy()
        effects = sorted(abs(t) * length for t, length in zip(at, lengths, strict=True))
        effect = 3e-8 * max(effects[(len(at) - 1) // 2], norm(values) / 10)
        for j, (low, high) in enumerate(self._parameters.bounds.T.tolist()):
            size = abs(at[j]) or 1.0
            step = (effect / lengths[j] if lengths[j] else 1e-6 * size) * (1 + 0.618 * j % 1)
            if not step < 1e-3 * size:
                return False
            moved[j] = at[j] + step if at[j] + step <= high else max(at[j] - step, low)
            if moved[j] == at[j]:
                return False
        return (
            norm(self._user(moved) - values - (moved - theta) @ J) < 1e-5 * effect * len(J) ** 0.5
        )

    def verify(self, theta: Floats, where: str) -> None:
        """Refuse a Jacobian that finite differences contradict."""
        values = self._differences.at(theta)
        given = self._at(theta, len(values))
        if self._foresees_a_step(theta, values, given):
            return
        measured = np.empty_like(given)
        self._differences.jacobian(theta, measured)
        for j, probe in enumerate(self._differences.probes):
            if not np.isfinite(given[j]).all():
                raise ValueError(
                    f"jac is NaN or infinite at {where}, in the column of {self._user.names[j]}."
                )
            if probe is None or probe.error > 1e-3:
                continue  # a kink, or an effect too slight to measure
            gap = given[j] - measured[j]
            if norm(gap) > (1e-5 + 100 * probe.error) * norm(measured[j]):
                row = int(np.argmax(np.abs(gap)))
                raise ValueError(
                    f"jac is not the Jacobian of the {self._user.label} function. At {where} "
                    f"({self._user.spell(theta)}), row {row} of the column for "
                    f"{self._user.names[j]} is {given[j, row]:.6g}, where finite differences give "
                    f"{measured[j, row]:.6g}. Mend it, or leave jac out to have it worked out."
                )
