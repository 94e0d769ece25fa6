"""Robust fits as scikit-learn estimators, for its pipelines, searches and cross-validation.

Nothing else in lsqlearn needs scikit-learn.
"""

import warnings
from typing import Any, Self

import numpy as np

from lsqlearn.core.fit import Fit
from lsqlearn.core.inputs.checks import finite
from lsqlearn.core.inputs.containers import is_pandas, numeric_frame
from lsqlearn.core.types import Flags, Floats
from lsqlearn.linear.direct.solve import standard_factors
from lsqlearn.robust.consensus.robust_fit import robust_fit
from lsqlearn.robust.ssr3.ssr3 import ssr3

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.utils import check_random_state
    from sklearn.utils.validation import check_is_fitted, check_X_y, validate_data
except ImportError as error:
    raise ImportError('lsqlearn.estimators needs: pip install "scikit-learn>=1.6"') from error


class _Regressor(RegressorMixin, BaseEstimator):
    """Fitting sets ``coef_``, ``intercept_``, ``inlier_mask_``, and ``result_``, the `Fit`."""

    fit_intercept: bool

    def _solve(self, X: Any, y: Floats) -> Fit:
        raise NotImplementedError

    def fit(self, X: Any, y: Any) -> Self:
        validate_data(self, X, y, skip_check_array=True)  # which notes the names
        X, y = self._arrays(X, y)
        kept = _independent(X, y, self.fit_intercept)
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(X.shape[1])])
        self.result_ = fit = self._solve({names[j]: X[:, j] for j in np.flatnonzero(kept)}, y)
        if not fit.converged:
            warnings.warn(fit.reason, ConvergenceWarning, stacklevel=2)
        self.coef_ = np.zeros(X.shape[1])
        self.coef_[kept] = fit.params[: kept.sum()]
        self.intercept_ = float(fit.params[-1]) if self.fit_intercept else 0.0
        self.inlier_mask_ = fit.inliers
        return self

    def _arrays(self, X: Any, y: Any) -> tuple[Floats, Floats]:
        """scikit-learn's checks take a quarter of a small fit, so plain numbers go without."""
        X = frame[1] if (frame := numeric_frame(X)) else X
        y = y.to_numpy() if is_pandas(y) else y
        is_plain = all(type(a) is np.ndarray and a.dtype == float for a in (X, y))
        if is_plain and X.ndim == 2 and y.shape == X.shape[:1] and len(X) > X.shape[1] > 0:
            return finite(X, "X"), finite(y, "y")
        X, y = check_X_y(X, y, dtype=float, y_numeric=True, ensure_min_samples=2, estimator=self)
        return X, y.astype(float)

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False) @ self.coef_ + self.intercept_


class RobustRegressor(_Regressor):
    """`robust_fit`: least squares on the inliers. ``epsilon`` is how far off one may be."""

    def __init__(
        self, epsilon: float | None = None, *, fit_intercept: bool = True, random_state: Any = 0
    ) -> None:
        self.epsilon, self.fit_intercept, self.random_state = epsilon, fit_intercept, random_state

    def _solve(self, X: Any, y: Floats) -> Fit:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        return robust_fit(
            X, y, self.epsilon, intercept=self.fit_intercept, seed=int(seed), strict=False
        )


class SSR3Regressor(_Regressor):
    """`ssr3`. Without ``epsilon``, it takes one that holds the inliers of `robust_fit`."""

    def __init__(
        self, epsilon: float | None = None, *, tau: float | None = None, fit_intercept: bool = True
    ) -> None:
        self.epsilon, self.tau, self.fit_intercept = epsilon, tau, fit_intercept

    def _solve(self, X: Any, y: Floats) -> Fit:
        epsilon, intercept = self.epsilon, self.fit_intercept
        if epsilon is None:
            first = robust_fit(X, y, intercept=intercept, strict=False)
            farthest = np.abs(first.residuals[first.inliers]).max()
            epsilon = max(first.settings["epsilon"], 1.5 * farthest)
        return ssr3(X, y, epsilon, tau=self.tau, intercept=intercept, strict=False)


def _independent(X: Floats, y: Floats, intercept: bool) -> Flags:
    """The columns to fit. A pipeline makes collinear ones, as by one-hot encoding, unasked."""
    kept = np.ones(X.shape[1], bool)
    if len(X) <= X.shape[1] + intercept:
        raise ValueError(f"{len(X)} samples are too few to find outliers in {len(kept)} features.")
    while (
        null := standard_factors(X.compress(kept, axis=1), y, None, intercept)[1].null
    ) is not None:
        involved = np.flatnonzero(kept)[null[: kept.sum()].any(axis=1)]
        kept[involved[-1]] = False
        if not kept.any():
            raise ValueError("Every feature is constant, so there is nothing to fit.")
    return kept
