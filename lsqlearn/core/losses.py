"""Robust losses: ρ, its derivative ψ, and the weight ψ(r)/r that IRLS gives a row.

Every ρ is r²/2 near zero, and parts from it around |r| = c. In kernels a loss is an integer.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsqlearn.core.inputs.checks import choice, floats, number
from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats

HUBER, CAUCHY, TUKEY, GEMAN_MCCLURE = range(4)

# Each c, in scales, keeps 95% of the efficiency of least squares when the noise is normal.
_BUILT_IN = {
    "huber": (HUBER, 1.345),
    "cauchy": (CAUCHY, 2.385),
    "tukey": (TUKEY, 4.685),
    "geman-mcclure": (GEMAN_MCCLURE, 3.787),
}


@kernel(allocates=False)
def rho(loss: int, r: float, c: float) -> float:
    """What a residual r costs, if the loss bends at c."""
    u = abs(r) / c
    if loss == HUBER:
        return r * r / 2 if u <= 1 else c * (abs(r) - c / 2)
    if loss == CAUCHY:
        return c * c / 2 * math.log1p(u * u)
    if loss == TUKEY:  # c²/6·(1 − (1 − u²)³), multiplied out so that a small r keeps its digits
        return r * r / 2 * (1 - u**2 + u**4 / 3) if u <= 1 else c * c / 6
    return c * c / (2 * (1 + 1 / (u * u)))  # Geman-McClure


@kernel(allocates=False)
def weight(loss: int, r: float, c: float) -> float:
    """ψ(r)/r: 1 for a small residual, and less for a large one."""
    u = abs(r) / c
    if loss == HUBER:
        return 1.0 if u <= 1 else 1 / u
    if loss == CAUCHY:
        return 1 / (1 + u * u)
    if loss == TUKEY:
        return (1 - u * u) ** 2 if u <= 1 else 0.0
    return 1 / (1 + u * u) ** 2  # Geman-McClure


@kernel(reorder_sums=True, allocates=False)
def reweigh(loss: int, r: Floats, c: float, w: Floats) -> float:
    """Fill in each row's weight, and return the cost Σρ(rᵢ)."""
    cost = 0.0
    for i in range(len(r)):
        w[i] = weight(loss, r[i], c)
        cost += rho(loss, r[i], c)
    return cost


@kernel(allocates=False)
def fill_rho(loss: int, r: Floats, c: float, out: Floats) -> None:
    for i in range(len(r)):
        out[i] = rho(loss, r[i], c)


@dataclass(frozen=True, init=False)
class Loss:
    """A robust loss, with its tuning constant.

    ``Loss("tukey", tuning=3)`` is a built-in loss that bends at 3 scales. ``Loss(rho)`` is your
    own: ``rho(u)`` takes an array of residuals in units of ``tuning`` scales (by default 1), and
    returns the loss of each. It should be smooth at zero and never fall as |u| grows.
    """

    name: str
    tuning: float
    code: int | None
    function: Callable[[Floats], ArrayLike] | None

    def __init__(
        self, loss: "str | Callable[[Floats], ArrayLike] | Loss", tuning: float | None = None
    ) -> None:
        code, function = None, None
        if isinstance(loss, Loss):
            name, code, function, default = loss.name, loss.code, loss.function, loss.tuning
        elif callable(loss):
            name, function, default = getattr(loss, "__name__", "own"), loss, 1.0
        else:
            spelled = loss.lower().replace("_", "-") if isinstance(loss, str) else loss
            name = choice(spelled if spelled in list(_BUILT_IN) else loss, "loss", _BUILT_IN)
            code, default = _BUILT_IN[name]
        tuning = default if tuning is None else number(tuning, "tuning", above=0)
        self.__dict__.update(name=name, tuning=tuning, code=code, function=function)

    @property
    def convex(self) -> bool:
        """Whether the loss is known to have one minimum, so that it needs no robust start."""
        return self.code == HUBER

    def rho(self, residuals: ArrayLike, scale: float = 1.0) -> Floats:
        """The loss of each residual."""
        r, c = floats(residuals, "residuals"), self.tuning * scale
        return self._built_in(fill_rho, r, c) if self.function is None else c * c * self._own(r / c)

    def psi(self, residuals: ArrayLike, scale: float = 1.0) -> Floats:
        """ρ′: how hard each residual pulls on the fit."""
        return self.weight(residuals, scale) * floats(residuals, "residuals")

    def weight(self, residuals: ArrayLike, scale: float = 1.0) -> Floats:
        """ψ(r)/r."""
        r, c = floats(residuals, "residuals"), self.tuning * scale
        if self.function is None:
            return self._built_in(reweigh, r, c)
        # The weight is flat near zero, where the quotient would be all rounding error.
        u = np.copysign(np.maximum(np.abs(r / c), 1e-3), r)
        h = 1e-4 * np.maximum(np.abs(u), 0.1)
        points = np.array([u, u + h, u - h, u + 2 * h, u - 2 * h])
        value, *around = self._own(points.ravel()).reshape(points.shape)
        near, far = around[0] - around[1], around[2] - around[3]
        if (near * u < -1e-9 * np.abs(value * u)).any():
            raise ValueError(f"The loss {self.name} falls as a residual grows. It must not.")
        return np.maximum((8 * near - far) / (12 * h * u), 0.0)

    def weigh(self, r: Floats, scale: float) -> tuple[Floats, float]:
        """The weights and the total loss at once, of a float vector that needs no checking."""
        if self.code is None:
            return self.weight(r, scale), float(self.rho(r, scale).sum())
        w = np.empty(len(r))
        return w, reweigh(self.code, r, self.tuning * scale, w)

    def psi_slope(self, residuals: ArrayLike, scale: float = 1.0) -> Floats:
        """ψ′: how much harder each residual would pull if it grew."""
        r = floats(residuals, "residuals")
        h = (1e-6 if self.function is None else 1e-3) * (self.tuning * scale + np.abs(r))
        ends = np.array([r + h, r - h])
        above, below = self.weight(ends, scale) * ends
        return (above - below) / (2 * h)

    def _built_in(self, fill: Callable[..., object], r: Floats, c: float) -> Floats:
        out = np.empty(r.shape)
        fill(self.code, r.reshape(-1), float(c), out.reshape(-1))
        return out

    def _own(self, u: Floats) -> Floats:
        function: Any = self.function
        try:
            with np.errstate(all="ignore"):
                result = function(u.copy())
        except Exception as error:
            raise ValueError(
                f"The loss {self.name} raised {type(error).__name__}: {error}. "
                "It is called with an array of scaled residuals."
            ) from error
        values = floats(result, "the loss's result")
        if values.shape != u.shape or not np.isfinite(values).all():
            raise ValueError(
                f"The loss {self.name} must return one finite value for each residual, but for "
                f"shape {u.shape} it returned shape {values.shape}, or a NaN or an infinity."
            )
        return values
