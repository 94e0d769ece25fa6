"""Choosing a penalty by how well it predicts rows that the fit has not seen."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from lsqlearn.core.fit import Fit
from lsqlearn.core.inputs.checks import count
from lsqlearn.core.linear_data import LinearData
from lsqlearn.core.progress import Progress
from lsqlearn.core.types import Flags, Floats
from lsqlearn.linear.paths.path import COLOURS, INK, with_penalty_axis
from lsqlearn.linear.paths.penalised import Penalised, penalised

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RULES = ("min", "one-se")
ROWS_AT_ONCE = 512

# The default grid grows by two powers of ten, up to this often, while its last five penalties
# lower the error to less than this share.
MOST_EXTENSIONS, STILL_FALLING = 4, 0.99

# From penalties to the mean squared error at each, and its standard error, in standard units.
ErrorCurve = Callable[[Floats], tuple[Floats, Floats]]
# From the rows held out, and penalties, to what `held_out_error` gives.
FoldError = Callable[[Flags, Floats], Floats]
Refit = Callable[[float], Fit]
# From a problem and penalties to a row of standard slopes for each.
PathSolver = Callable[[Penalised, Floats], Floats]


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """The error curve of a penalised method, and the fit at the penalty that it points to.

    fit, lam
        The fit to all the rows, and its penalty, which is ``lam_min`` or ``lam_one_se``.
    lams, errors, stderr
        The penalties tried, the weighted mean squared error of prediction at each, and the
        standard error of that mean.
    lam_min, lam_one_se
        The penalty of least error, and the largest whose error is within a standard error of it.
    folds
        How many parts the rows were split into.
    """

    fit: Fit
    lam: float
    lams: Floats
    errors: Floats
    stderr: Floats
    lam_min: float
    lam_one_se: float
    folds: int

    @property
    def params(self) -> Floats:
        return self.fit.params

    def predict(self, x: ArrayLike | None = None) -> Floats:
        return self.fit.predict(x)

    def plot(self) -> "Figure":
        """Draw the error against the penalty, and mark what each rule chooses."""
        return _plot_errors(self)

    def __repr__(self) -> str:
        return f"{self._headline()}\n\n{self.fit}"

    def _repr_html_(self) -> str:
        return f"<p>{self._headline()}</p>{self.fit._repr_html_()}"

    def _headline(self) -> str:
        return (
            f"{self.folds}-fold cross-validation: least error {self.errors.min():.4g} at "
            f"lam={self.lam_min:.4g}, and within a standard error up to lam={self.lam_one_se:.4g}."
        )


def checked_folds(folds: int, m: int) -> int:
    folds = count(folds, "folds", at_least=2)
    if folds > m:
        raise ValueError(
            f"folds is {folds}, but X has too few rows for that: {m} in use. Use fewer folds or "
            "more rows."
        )
    return folds


def held_out_error(
    data: LinearData, whole: Penalised, solve_path: PathSolver, test: Flags, lams: Floats
) -> Floats:
    """Σ wᵢrᵢ² over the ``test`` rows, of fits that are centred on the others alone."""
    held_out, total = test.nonzero()[0], np.zeros(len(lams))
    part = penalised(data, (~test).nonzero()[0], compress=whole.factors is not None)
    slopes = solve_path(part, lams) * (part.unit / whole.unit)
    for first in range(0, len(held_out), ROWS_AT_ONCE):
        rows = held_out[first : first + ROWS_AT_ONCE]
        r = slopes.dot(((data.X[rows] - part.design.centre) / part.design.spread).T)
        r -= (data.y[rows] - part.response.level) / whole.unit
        total += np.square(r, out=r).dot(whole.design.weights[rows])
    return total


def k_fold(whole: Penalised, folds: int, seed: int, error_of: FoldError) -> ErrorCurve:
    """Hold out each of ``folds`` random parts in turn."""
    rng = np.random.default_rng(count(seed, "seed", at_least=0))
    fold_of = rng.permutation(whole.design.m) % folds
    totals = np.bincount(fold_of, whole.design.weights)
    shares = totals / whole.design.total
    # F is a sum over rows, so with fewer the same balance takes a smaller penalty.
    others = 1 - shares
    others[shares.argmax()] = np.sort(shares)[:-1].sum()  # the subtraction may have cancelled

    def curve(lams: Floats) -> tuple[Floats, Floats]:
        errors = np.empty((folds, len(lams)))
        with Progress("cross-validation", folds) as progress:
            for fold, share in enumerate(others):
                progress.update(fold, "folds")
                errors[fold] = error_of(fold_of == fold, lams * share)
        errors /= totals[:, None]
        mean = shares.dot(errors)
        return mean, np.sqrt(shares.dot((errors - mean) ** 2) / (folds - 1))

    return curve


def choose(
    curve: ErrorCurve, lams: Floats, extend: bool, rule: str, folds: int, unit: float, refit: Refit
) -> CrossValidation:
    """Apply the rule. With ``extend``, a grid that ends with the error still falling grows."""
    errors, stderr = curve(lams)
    for _ in range(MOST_EXTENSIONS if extend else 0):
        if errors.argmin() < len(lams) - 1 or errors[-1] > STILL_FALLING * errors[-5]:
            break
        more = lams[-1] * np.logspace(-0.1, -2, 20)
        more_errors, more_stderr = curve(more)
        lams, errors = np.append(lams, more), np.append(errors, more_errors)
        stderr = np.append(stderr, more_stderr)
    best = np.lexsort((-lams, errors))[0]  # of equal errors, the simpler model's
    lam_min = float(lams[best])
    lam_one_se = float(lams[errors <= errors[best] + stderr[best]].max())
    lam = lam_min if rule == "min" else lam_one_se
    with np.errstate(over="ignore"):
        errors, stderr = errors * unit * unit, stderr * unit * unit
    return CrossValidation(refit(lam), lam, lams, errors, stderr, lam_min, lam_one_se, folds)


def _plot_errors(result: CrossValidation) -> "Figure":
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(6.4, 3.8), layout="constrained")
    order = np.argsort(result.lams)
    lams, errors, stderr = result.lams[order], result.errors[order], result.stderr[order]
    band = errors - stderr, errors + stderr
    axes.fill_between(
        lams, *band, color=COLOURS[0], alpha=0.2, linewidth=0, label="± one standard error"
    )
    axes.plot(lams, errors, ".-" if len(lams) < 20 else "-", color=COLOURS[0])
    axes.axvline(result.lam_min, color=INK, linewidth=1, label="least error")
    axes.axvline(result.lam_one_se, color=COLOURS[1], ls="--", label="one-standard-error rule")
    if errors.max() > 30 * errors.min() > 0:
        axes.set_yscale("log")
    title = f"{result.fit.method}: {result.folds}-fold cross-validation"
    axes.set(ylabel="mean squared error of prediction", title=title)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return with_penalty_axis(figure, axes, lams)
