"""``compare``: whether the further parameters of a larger model earn their place."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from lsqlearn.core.estimate import Estimate
from lsqlearn.core.noise import Likelihood
from lsqlearn.core.types import EPS, Floats
from lsqlearn.core.vectors import norm, row_lengths
from lsqlearn.inference import statistics
from lsqlearn.inference.influence import moves, tangents
from lsqlearn.inference.statistics import kept, likelihood_of, misfit, uncertainty_of, whitened

# A move is within a model's reach if it misses by no more than this share, besides rounding.
SPANNED = 1e-5


@dataclass(frozen=True, repr=False)
class Comparison:
    """``delta_aic`` and ``delta_bic`` are the larger's less the smaller's: negative favours it.

    ``test`` is "F", "Wald" or "likelihood ratio", and ``dof`` counts the further parameters. For
    models that are not nested ``test`` is None, and ``p_value`` raises an error that says why.
    """

    delta_aic: float
    delta_bic: float
    dof: int
    test: str | None = None
    statistic: float = math.nan
    _tail: float = math.nan
    _obstacle: str = ""

    @property
    def p_value(self) -> float:
        """The chance of so great an improvement if the smaller model is true."""
        if self.test is None:
            raise ValueError(f"{self._obstacle}, so there is no test. Go by delta_aic.")
        return self._tail

    def __repr__(self) -> str:
        changes = f"AIC changes by {self.delta_aic:+.4g} and BIC by {self.delta_bic:+.4g}."
        if self.test is None:
            return f"{self._obstacle}, so there is no test. {changes}"
        further = f"{self.dof} further parameter{'s' * (self.dof != 1)}"
        return (
            f"{self.test} test of {further}: {self.statistic:.4g}, p = {self._tail:.3g}. {changes}"
        )


def compare(smaller: Estimate, larger: Estimate) -> Comparison:
    """Test a fit against a larger one of the same data, of which it is a special case."""
    for name, fit in (("smaller", smaller), ("larger", larger)):
        if not isinstance(fit, Estimate):
            raise ValueError(f"{name} must be a Fit, but it is a {type(fit).__name__}.")
    absolute, rows = _require_same_data(smaller, larger)
    further = statistics.rank(larger) - statistics.rank(smaller)
    if further < 0:
        raise ValueError("The first fit has more free parameters than the second. Swap them.")
    is_exact = statistics.is_exact(smaller)
    if is_exact and not absolute and statistics.is_exact(larger):  # only rounding tells them apart
        aic, ratio = 2.0 * further, 1.0
    else:
        aic = statistics.information(larger, "AIC") - statistics.information(smaller, "AIC")
        ratio = max(misfit(smaller), 1e-300) / max(misfit(larger), 1e-300)
    changes = aic, aic + further * (math.log(rows) - 2), further
    if obstacle := _why_not_nested(smaller, larger, further, ratio, is_exact):
        return Comparison(*changes, _obstacle=obstacle)
    if absolute:
        fall = max(statistics.chi2(smaller) - statistics.chi2(larger), 0.0)
        chance = float(scipy.special.chdtrc(further, fall))
        return Comparison(*changes, "likelihood ratio", fall, chance)
    spare = statistics.spare_rows(larger, "F test")
    test = "Wald" if statistics.is_sandwich(larger) else "F"
    F = max(ratio * ratio - 1, 0.0) * spare / further
    if test == "Wald" and not statistics.is_exact(larger):
        F = _wald(smaller, larger, further) / further
    return Comparison(*changes, test, F, float(scipy.special.fdtrc(further, spare, F)))


def _require_same_data(first: Estimate, second: Estimate) -> tuple[bool, int]:
    """Returns whether their noise was known, and how many rows they used."""
    one, other = likelihood_of(first, "comparison"), likelihood_of(second, "comparison")
    rows, other_rows = kept(first), kept(second)
    counts = len(first.residuals[rows]), len(second.residuals[other_rows])
    # Rows that one fit dropped may have been taken out of the other's table beforehand.
    has_gaps = counts[0] < len(first.residuals) == len(second.residuals)
    if counts[0] != counts[1] or has_gaps and not np.array_equal(rows, other_rows):
        raise ValueError(
            f"The fits did not use the same rows ({counts[0]} and {counts[1]}). "
            "If a column of only one has gaps, drop those rows from both."
        )
    y, *noise = map(_alike, _told(first, one, rows), _told(second, other, other_rows))
    if not y:
        raise ValueError("The fits have different y, so their costs cannot be compared.")
    if not ((one.absolute, one.counts) == (other.absolute, other.counts) and all(noise)):
        raise ValueError(
            "The fits assume different noise. Give both the same weights, sigma and absolute_sigma."
        )
    return one.absolute, counts[0]


def _told(fit: Estimate, likelihood: Likelihood, used: Any) -> list[Any]:
    """y, and the sizes of its noise. Weights that depend on the answer are not among them."""
    told = not likelihood.counts and likelihood.sigma_x is None
    weights = statistics.root_weights(fit)[used] if told and fit.weights is not None else None
    if weights is not None and (weights == 1).all():
        weights = None
    root = likelihood.whiten and likelihood.whiten.L[used][:, used]
    y = None if fit.y is None else fit.y[used]
    return [y, likelihood.sigma_x, likelihood.sigma_y, root, weights]


def _alike(a: Floats | None, b: Floats | None) -> bool:
    if a is None or b is None or a.shape != b.shape:
        return a is b
    return not np.count_nonzero(a != b) or np.allclose(a, b, rtol=1e-12, atol=0, equal_nan=True)


def _why_not_nested(
    smaller: Estimate, larger: Estimate, further: int, ratio: float, is_exact: bool
) -> str:
    """Linear models can be checked. Whether one curve is a case of another is the caller's word."""
    if further == 0:
        return "The models have equally many free parameters"
    if ratio < 1 - 1e-7:
        return "The larger model fits worse: it does not hold the smaller, or missed its minimum"
    can_tell = all(statistics.is_linear(fit) and fit.uncertainty for fit in (smaller, larger))
    if can_tell and not _spans(larger, smaller, is_exact):
        return "The smaller model is not a special case of the larger"
    return ""


def _spans(larger: Estimate, smaller: Estimate, is_exact: bool) -> bool:
    """Whether the larger linear fit can make every move of the smaller.

    The gap between the two fits is among them, as they may hold a parameter at different values.
    One mixture of them all usually settles it.
    """
    move = moves(smaller, _mixture(smaller))
    size, r = norm(move) or 1.0, whitened(smaller, smaller.residuals)
    if not is_exact:  # the gap is given less say, since it has the rounding of y
        y: Any = smaller.y
        room = max(100 * misfit(smaller), 10 * EPS * norm(whitened(smaller, y)) / SPANNED)
        move += (whitened(larger, larger.residuals) - r) * (size / room)
    if norm(move - _following(larger, move)) <= SPANNED * size:
        return True
    outer, blur = tangents(larger, "comparison"), _blur(smaller) + _blur(larger)
    inner = np.column_stack([tangents(smaller, "comparison"), move / size])
    return row_lengths(inner.T - inner.T @ outer @ outer.T).max() <= SPANNED + blur


def _mixture(fit: Estimate) -> Floats:
    """A change of the parameters that has some of each direction open to the fit."""
    root = uncertainty_of(fit, "comparison").root
    return root.dot(np.cos(np.arange(float(root.shape[1]))))


@np.errstate(all="ignore")
def _blur(fit: Estimate) -> float:
    """The share of a move that may be rounding. Far from the origin, its terms nearly cancel."""
    model: Any = fit.model
    terms = model.apply(abs(model.X), row_lengths(uncertainty_of(fit, "comparison").root))
    terms[::2] *= -1  # or whitening correlated noise would shrink them, as it does not rounding
    return 2 * EPS * norm(whitened(fit, terms)) / (norm(moves(fit, _mixture(fit))) or 1.0)


@np.errstate(all="ignore")
def _following(fit: Estimate, move: Floats) -> Floats:
    """A move that the fit can make: the nearest to this one, if its errors are the classical."""
    model: Any = fit.model
    root, pulls = uncertainty_of(fit, "comparison").root, np.zeros(len(fit.residuals))
    pulls[kept(fit)] = move
    if fit.weights is not None:
        pulls *= statistics.root_weights(fit)
    gradient = np.empty(len(root))
    gradient[-1] = np.add.reduce(pulls)  # the intercept's, unless a slope overwrites it
    gradient[: model.X.shape[1]] = model.X.T.dot(pulls)
    return whitened(fit, model.apply(model.X, root.dot(gradient.dot(root))))


def _wald(smaller: Estimate, larger: Estimate, further: int) -> float:
    """The larger fit's move along the directions that only it has, against its own covariance."""
    uncertainty = uncertainty_of(larger, "comparison")
    inner, outer = (tangents(fit, "comparison") for fit in (smaller, larger))
    extra = outer @ np.linalg.svd(outer.T @ inner)[0][:, -further:]
    move = (whitened(larger, larger.residuals) - whitened(smaller, smaller.residuals)) @ extra
    spread = moves(larger, uncertainty.root).T @ extra
    return float(np.sum(np.linalg.lstsq(spread.T, move / uncertainty.noise)[0] ** 2))
