"""The bootstrap: add fresh noise to the fitted values, fit again, and see the parameters scatter.

Noise whose law is known is drawn from that law. Otherwise the residuals stand in for it. They are
shuffled between rows if the fit trusted its weights, and if not they keep their rows and take
random signs.
"""

import math
from collections.abc import Callable

import numpy as np
import scipy
from numpy.typing import NDArray

from lsqlearn.core.estimate import Estimate
from lsqlearn.core.inputs.checks import count
from lsqlearn.core.kernel import kernel
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import Floats
from lsqlearn.core.uncertainty import ALONE, t_quantile
from lsqlearn.core.vectors import all_finite
from lsqlearn.inference.influence import hat_diagonal
from lsqlearn.inference.refits import refitted, require_unchanged
from lsqlearn.inference.statistics import is_sandwich, kept, noise_dof, root_weights, whitened

# Resampled values of y that are held at one time.
BATCH_ENTRIES = 2**20


def bootstrap(fit: Estimate, resamples: int, seed: int) -> Floats:
    """The parameters of each resample, or NaN if its fit failed."""
    resamples = count(resamples, "resamples")
    rng = np.random.default_rng(count(seed, "seed", at_least=0))
    require_unchanged(fit, "bootstrap")
    noise_dof(fit, "bootstrap")
    params = np.empty((resamples, len(fit.params)))
    with Progress("bootstrap", resamples) as progress:
        if (resample := getattr(fit.problem, "resample", None)) is not None:  # x is drawn too
            assert fit.uncertainty is not None
            for k in range(resamples):
                progress.update(k, "resamples")
                params[k] = resample(rng, fit.uncertainty.noise)
            return params
        y, used = np.zeros(len(fit.residuals)) if fit.y is None else fit.y, kept(fit)
        fitted = (y + fit.residuals)[used]
        draw, step = _source(fit, fitted, rng), max(BATCH_ENTRIES // len(y), 1)
        refit_many = getattr(fit.problem, "refit_many", None) or (lambda Y: None)
        for first in range(0, resamples, step):
            progress.update(first, "resamples")
            part = params[first : first + step]
            Y = draw((len(part), len(fitted)))
            if len(fitted) < len(y):
                drawn, Y = Y, np.tile(y, (len(part), 1))
                Y[:, used] = drawn
            part[:] = np.nan if (quick := refit_many(Y)) is None else quick
            for k in _failures(part):
                progress.update(first + k, "resamples")
                again = refitted(fit, y=Y[k])
                part[k] = again.params if again and again.converged else np.nan
    return params


def percentiles(fit: Estimate, estimates: Floats, samples: Floats, level: float) -> Floats:
    """The limits (k, 2) of k estimates, from a column of samples for each.

    The tails are those of Student's t, since resamples take the noise level as known. If those
    are thinner than one resample, the extremes are moved out in proportion. A failed resample
    could lie anywhere, so it counts against both ends.
    """
    t = t_quantile(noise_dof(fit, "bootstrap"), level)
    tail = math.erfc(t / math.sqrt(2)) / 2
    failed = _failures(samples)
    share = len(failed) / len(samples)
    if share > (1 - level) / 2:
        raise ValueError(
            f"{len(failed)} of {len(samples)} resamples gave no answer, which is too many to "
            'leave out. The data barely determine this model: use method="profile", or bounds.'
        )
    tail = max(tail - share, 0.0) / (1 - share)
    ordered = (np.delete(samples, failed, axis=0) if share else samples).T.copy()
    ordered.sort()  # the kth of N stands for the quantile k/(N + 1)
    last, ends = ordered.shape[1] - 1, np.empty((len(ordered), 2))
    for side, share in enumerate((tail, 1 - tail)):
        place = min(max(share * (last + 2) - 1, 0), last)
        below, above = ordered[:, int(place)], ordered[:, math.ceil(place)]
        ends[:, side] = below + place % 1 * (above - below)
    if t > (reached := -float(scipy.special.ndtri(1 / max(len(samples) + 1, 3)))):
        ends += (t / reached - 1) * (ends - estimates[:, None])
    return ends


def _failures(samples: Floats) -> list[int]:
    if all_finite(samples.ravel()):
        return []
    return np.flatnonzero(np.isnan(samples).any(axis=1)).tolist()


def _source(
    fit: Estimate, fitted: Floats, rng: np.random.Generator
) -> Callable[[tuple[int, int]], Floats]:
    """A function that draws values of y for the rows used, in the shape given."""
    likelihood, used = fit.likelihood, kept(fit)
    if likelihood is not None and likelihood.counts:
        return lambda shape: rng.poisson(np.maximum(fitted, 0.0), shape).astype(float)

    whiten = None if likelihood is None else likelihood.whiten
    sizes = np.ones(len(fitted)) if fit.weights is None else 1 / root_weights(fit)[used]

    def observed(noise: Floats) -> Floats:
        noise = noise * sizes if whiten is None else noise @ whiten.L[used][:, used].T
        return np.add(noise, fitted, out=noise)

    if likelihood is not None and likelihood.absolute:
        return lambda shape: observed(rng.standard_normal(shape))
    left = 1 - hat_diagonal(fit, "bootstrap")  # of a row's variance, in r
    seen = left > ALONE
    noise = -whitened(fit, fit.residuals) / np.sqrt(np.where(seen, left, 1.0))
    if likelihood is None or is_sandwich(fit):
        noise[~seen] = np.median(np.abs(noise[seen])) / 0.6745
        return lambda shape: observed(noise * rng.choice([-1.0, 1.0], shape))
    pool = noise[seen]
    pool -= np.add.reduce(pool) / len(pool)
    if whiten is not None:
        return lambda shape: observed(rng.choice(pool, shape))

    def shuffled(shape: tuple[int, int]) -> Floats:
        Y = np.empty(shape)  # these are the draws of rng.integers, which chapter 21 makes by hand
        bits = rng.bit_generator.random_raw((Y.size + 1) // 2).view(np.uint32)
        _add_drawn(fitted, sizes, pool, bits[: Y.size].reshape(shape), Y)
        return Y

    return shuffled


@kernel(allocates=False)
def _add_drawn(
    fitted: Floats, sizes: Floats, pool: Floats, bits: NDArray[np.uint32], Y: Floats
) -> None:
    """Y = fitted + sizes·choice(pool), which in NumPy takes longer than a linear fit's refits."""
    count, half = np.uint64(len(pool)), np.uint64(32)
    for k in range(len(Y)):
        for i in range(len(fitted)):
            Y[k, i] = fitted[i] + sizes[i] * pool[(np.uint64(bits[k, i]) * count) >> half]
