"""Four symptoms of a poor fit, and how large chance alone makes them."""

from typing import NamedTuple

import numpy as np

from lsqlearn.core.estimate import Estimate
from lsqlearn.core.types import Floats
from lsqlearn.core.uncertainty import ALONE
from lsqlearn.core.vectors import norm
from lsqlearn.inference.influence import moves, tangents
from lsqlearn.inference.statistics import is_exact, kept, likelihood_of, uncertainty_of, whitened

SYMPTOMS = ("curvature", "heteroscedasticity", "autocorrelation", "largest |t|")
# Healthy data sets are simulated in batches, so that a long table does not fill the memory.
BATCHES, BATCH = 50, 20


class Diagnosis(NamedTuple):
    """The ``values`` (4,) of the symptoms, and the ``ranges`` (4, 2) of healthy fits."""

    values: Floats
    ranges: Floats

    @property
    def unusual(self) -> list[str]:
        """The symptoms that are outside their ranges. Each is so by chance one time in twenty."""
        rows = zip(SYMPTOMS, self.values, self.ranges, strict=True)
        return [name for name, value, (low, high) in rows if not low <= value <= high]

    def __repr__(self) -> str:
        style = "z5.2f" if self.ranges[2, 1] - self.ranges[2, 0] > 0.1 else "z7.4f"  # of many rows
        return "\n".join(
            f"{name:20}{value:{style}}   healthy from {low:{style}} to {high:{style}}"
            + "   UNUSUAL" * (name in self.unusual)
            for name, value, (low, high) in zip(SYMPTOMS, self.values, self.ranges, strict=True)
        )


def diagnose(fit: Estimate) -> Diagnosis:
    likelihood_of(fit, "diagnosis")
    if fit.y is None:
        raise ValueError("This fit was given residuals and no y, so it has no diagnosis.")
    Q, fitted = _checkable_tangents(fit), (fit.y + fit.residuals)[kept(fit)]
    r, fitted = (v / (norm(v) or 1.0) for v in (whitened(fit, fit.residuals), fitted))
    return Diagnosis(symptoms(r, Q, fitted), healthy_ranges(Q, fitted))


def linearised(fit: Estimate) -> tuple[Floats, Floats]:
    """The Jacobian and the residuals, each row times √w. Refuses a fit that leaves no evidence."""
    _checkable_tangents(fit)
    free = ~uncertainty_of(fit, "diagnosis").held
    return moves(fit, np.eye(len(free))[:, free]), whitened(fit, fit.residuals)


def _checkable_tangents(fit: Estimate) -> Floats:
    m, n = len(fit.residuals[kept(fit)]), np.sum(~uncertainty_of(fit, "diagnosis").held)
    if m < n + 2:
        raise ValueError(f"{m} rows are too few to check {n} parameters. It takes {n + 2}.")
    assert fit.stderr is not None
    if unknown := [name for name, se in zip(fit.names, fit.stderr, strict=True) if np.isinf(se)]:
        raise ValueError(f"The data do not determine {', '.join(unknown)}. Simplify the model.")
    if is_exact(fit):
        raise ValueError("The fit is exact, so there is no noise to study. Is y among the inputs?")
    Q = tangents(fit, "diagnosis")
    if (leverage := np.sum(Q**2, axis=1)).max() > 1 - ALONE:
        raise ValueError(
            f"Number {leverage.argmax() + 1} of the rows kept settles a parameter all by itself, "
            "so nothing can check it. If it is alone in its category, merge that with another."
        )
    return Q


def symptoms(r: Floats, Q: Floats, fitted: Floats) -> Floats:
    """The four symptoms of residuals r, or of each row of r. Q spans J's columns."""
    m, n = Q.shape
    r = r / np.linalg.norm(r, axis=-1, keepdims=True)
    sizes = np.abs(r) * np.sqrt((m - n) / (1 - np.sum(Q**2, axis=1)))  # |t|
    level = _unit(fitted - fitted.mean(), beside=fitted)
    curve = _unit(level**2 - Q @ (Q.T @ level**2), beside=level**2)

    curvature = r @ curve
    spread = np.sqrt(m) * np.maximum(sizes.std(axis=-1), 1e-9)
    heteroscedasticity = sizes @ level / spread
    autocorrelation = np.sum(r[..., 1:] * r[..., :-1], axis=-1)
    largest = sizes.max(axis=-1)
    return np.stack([curvature, heteroscedasticity, autocorrelation, largest], axis=-1)


def healthy_ranges(Q: Floats, fitted: Floats) -> Floats:
    """For each symptom, the limits that hold it 95% of the time when nothing is wrong: (4, 2)."""
    rng, found = np.random.default_rng(0), []
    for _ in range(BATCHES):
        noise = rng.normal(size=(BATCH, len(Q)))
        found.append(symptoms(noise @ Q @ Q.T - noise, Q, fitted))
    return np.percentile(np.vstack(found), [2.5, 97.5], axis=0).T


def _unit(v: Floats, beside: Floats) -> Floats:
    """v scaled to length 1, or zeros if it is only the rounding error of ``beside``."""
    length = np.linalg.norm(v)
    return v / length if length > 1e-12 * np.linalg.norm(beside) else 0 * v
