"""Robust losses: ρ, its derivative ψ, and the weight ψ(r)/r that IRLS gives a row.

Every ρ is r²/2 near zero, and parts from it around |r| = c. In kernels a loss is an integer.
A kernel cannot call a user's own loss, so it is given a table of that, and interpolates.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lsqlearn.core.inputs.checks import choice, floats, number
from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats
from lsqlearn.core.vectors import all_finite

HUBER, CAUCHY, TUKEY, GEMAN_MCCLURE, OWN = range(5)

# A table's nodes are evenly spaced in (1 + |u|)^(−1/4), out to |u| = 10¹⁰, on each side of zero.
NODES = 512
_SIZES = (1 - (np.arange(NODES) - 1) / NODES) ** -4  # 1 + |u|
_NODES = np.array([_SIZES - 1, 1 - _SIZES])
# Its rows: the weight and ψ′, each times 1 + |u|, and ρ over that. So they all level off.
WEIGHTS, SLOPES, COSTS = range(3)
_TO_LEVEL = np.array([_SIZES, _SIZES, 1 / _SIZES])[:, None]
NO_TABLE = np.empty((3, 0))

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


@kernel(allocates=False)
def slope(loss: int, r: float, c: float) -> float:
    """ψ′(r)."""
    w, u = weight(loss, r, c), min(abs(r) / c, 1e100)
    if loss == HUBER:
        return 1.0 if u <= 1 else 0.0
    if loss == CAUCHY:
        return w * (2 * w - 1)
    if loss == TUKEY:
        return (1 - u * u) * (1 - 5 * u * u) if u <= 1 else 0.0
    return w * (4 / (1 + u * u) - 3)  # Geman-McClure


@kernel(reorder_sums=True, allocates=False)
def reweigh(loss: int, r: Floats, c: float, w: Floats) -> float:
    """Fill in each row's weight, and return the cost Σρ(rᵢ)."""
    cost = 0.0
    for i in range(len(r)):
        w[i] = weight(loss, r[i], c)
        cost += rho(loss, r[i], c)
    return cost


@kernel(allocates=False, inline=False)
def fill(what: int, loss: int, table: Floats, r: Floats, c: float, out: Floats) -> None:
    """Fill in the `WEIGHTS`, `SLOPES` or `COSTS` of the residuals, for any loss."""
    if loss == OWN:
        _look_up(table[what], r, c, out)
        for i in range(len(r)):
            size = 1 + abs(r[i] / c)
            out[i] *= c * c * size if what == COSTS else 1 / size
    elif what == WEIGHTS:
        for i in range(len(r)):
            out[i] = weight(loss, r[i], c)
    elif what == SLOPES:
        for i in range(len(r)):
            out[i] = slope(loss, r[i], c)
    else:
        for i in range(len(r)):
            out[i] = rho(loss, r[i], c)


@kernel(allocates=False, reorder_sums=True)
def _look_up(sides: Floats, r: Floats, c: float, out: Floats) -> None:
    """By the cubic through the four nearest nodes. The slow roots have a vectorised loop."""
    for i in range(len(r)):
        place = NODES * (1 - math.sqrt(math.sqrt(c / (c + abs(r[i])))))
        out[i] = (place if place < NODES - 4 else NODES - 4.0) + (NODES if r[i] < 0 else 0)
    for i in range(len(r)):
        j = np.uint32(out[i])
        t, p, q, u, v = out[i] - j, sides[j], sides[j + 1], sides[j + 2], sides[j + 3]
        bend = (2 - t) * (p - 2 * q + u) + (t + 1) * (q - 2 * u + v)
        out[i] = q + t * (u - q + (t - 1) * bend * (1 / 6))


@dataclass(frozen=True, init=False)
class Loss:
    """A robust loss, with its tuning constant.

    ``Loss("tukey", tuning=3)`` is a built-in loss that bends at 3 scales. ``Loss(rho)`` is your
    own: ``rho(u)`` takes an array of residuals in units of ``tuning`` scales (by default 1), and
    returns the loss of each. It should be smooth at zero and never fall as |u| grows.
    """

    name: str
    tuning: float
    code: int
    function: Callable[[Floats], ArrayLike] | None

    def __init__(
        self, loss: "str | Callable[[Floats], ArrayLike] | Loss", tuning: float | None = None
    ) -> None:
        code, function = OWN, None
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
        return c * c * self._own(r / c) if self.code == OWN else self._built_in(COSTS, r, c)

    def psi(self, residuals: ArrayLike, scale: float = 1.0) -> Floats:
        """ρ′: how hard each residual pulls on the fit."""
        return self.weight(residuals, scale) * floats(residuals, "residuals")

    def weight(self, residuals: ArrayLike, scale: float = 1.0) -> Floats:
        """ψ(r)/r."""
        r, c = floats(residuals, "residuals"), self.tuning * scale
        return self._differences(r / c)[0] if self.code == OWN else self._built_in(WEIGHTS, r, c)

    def psi_slope(self, residuals: ArrayLike, scale: float = 1.0) -> Floats:
        """ψ′: how much harder each residual would pull if it grew."""
        r, c = floats(residuals, "residuals"), self.tuning * scale
        return self._differences(r / c)[1] if self.code == OWN else self._built_in(SLOPES, r, c)

    def weigh(self, r: Floats, scale: float) -> tuple[Floats, float]:
        """The weights and the total loss at once, of a float vector that needs no checking."""
        c = self.tuning * scale
        if self.code == OWN:
            w, _, costs = self._differences(r / c)
            return w, c * c * float(costs.sum())
        w = np.empty(len(r))
        return w, reweigh(self.code, r, c, w)

    @cached_property
    def table(self) -> Floats:
        """What `fill` needs. Where a loss overflows, its last finite entry is carried on."""
        if self.code != OWN:
            return NO_TABLE
        table = self._differences(_NODES, must_be_sound=False)
        table *= _TO_LEVEL
        if not all_finite(table.ravel()):
            last = np.maximum.accumulate(np.isfinite(table).all(axis=0) * np.arange(NODES), axis=1)
            table = np.take_along_axis(table, last[None], axis=2)
        return table.reshape(3, -1)

    def _built_in(self, what: int, r: Floats, c: float) -> Floats:
        out = np.empty(r.shape)
        fill(what, self.code, NO_TABLE, r.reshape(-1), float(c), out.reshape(-1))
        return out

    def _differences(self, u: Floats, must_be_sound: bool = True) -> Floats:
        """The weight, ψ′ and ρ of the user's own loss, from its values at and around each u."""
        # The weight is flat near zero, where the quotient would be all rounding error.
        at = np.copysign(np.maximum(np.abs(u), 1e-3), u)
        h = 1e-4 * np.maximum(np.abs(at), 0.1)
        points = np.array([u, at + h, at - h, at + 2 * h, at - 2 * h])
        costs, a, b, c, d = self._own(points.ravel(), must_be_sound).reshape(points.shape)
        with np.errstate(all="ignore"):
            near = a - b
            if must_be_sound and (near * at < -1e-9 * np.abs(costs * at)).any():
                raise ValueError(f"The loss {self.name} falls as a residual grows. It must not.")
            w = np.maximum((8 * near - (c - d)) / (12 * h * at), 0.0)
            return np.array([w, (c + d - a - b) / (3 * h * h), costs])

    def _own(self, u: Floats, must_be_finite: bool = True) -> Floats:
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
        if values.shape != u.shape or (must_be_finite and not all_finite(values.ravel())):
            raise ValueError(
                f"The loss {self.name} must return one finite value for each residual, but for "
                f"shape {u.shape} it returned shape {values.shape}, or a NaN or an infinity."
            )
        return values
