"""The checked data of a linear fit, and the way back from its parameters to a ``Fit``."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lsqlearn.core.fit import Fit
from lsqlearn.core.inputs.alignment import same_axis, same_index
from lsqlearn.core.inputs.checks import either, finite, flat, floats, read, same_length, spread
from lsqlearn.core.inputs.columns import UNNAMED, Columns, read_columns, with_gaps
from lsqlearn.core.inputs.containers import is_pandas, labels_of
from lsqlearn.core.kernel import kernel
from lsqlearn.core.noise import Whitening, read_sigma
from lsqlearn.core.types import Flags, Floats
from lsqlearn.core.vectors import all_finite

_UNLABELLED = {np.ndarray, float, type(None)}
_BITS = np.dtype(np.uint64)
# With more columns than this, X is worth leaving in their order.
WIDE = 100


@dataclass(eq=False)
class LinearModel:
    """h(θ, x) = xᵀθ, with the rows that it was fitted to, those left out included.

    X may be the caller's own array, as a copy would slow a large fit. It then has a ``checksum``.
    """

    X: Any
    intercept: bool
    labels: tuple[str, ...] | None
    columns: Columns = UNNAMED
    checksum: int | None = None

    def __post_init__(self) -> None:
        slopes = self.labels or _numbered(self.X.shape[1])
        self.names = (*slopes, "intercept") if self.intercept else slopes

    def fitted_rows(self) -> Any:
        """X, for use after the fit has been returned."""
        if self.checksum is not None and _checksum(self.X) != self.checksum:
            raise ValueError("X has been changed in place since this fit. Fit a copy of it.")
        return self.X

    @property
    def baselines(self) -> list[str]:
        return self.columns.baselines

    def has_level(self, rows: Flags) -> bool:
        """Whether, on these rows, there is an intercept or columns that add up to a constant."""
        if self.intercept or self.columns.baseline is not None:
            return True
        X = self.fitted_rows()[rows]
        if hasattr(X, "tocsr"):
            from scipy.sparse.linalg import lsqr  # already half loaded by whoever made X

            return bool(lsqr(X, np.ones(X.shape[0]), iter_lim=100)[3] < 1e-4 * X.shape[0] ** 0.5)
        X = X / np.abs(X).max(axis=0, initial=1e-300)
        return bool(np.abs(X @ np.linalg.lstsq(X, np.ones(len(X)))[0] - 1).max() < 1e-9)

    def apply(self, X: Any, params: Floats) -> Floats:
        if not self.intercept:
            return X.dot(params)
        values = X.dot(params[:-1])
        values += params[-1]
        return values

    def predict(self, x: Any, params: Floats) -> Floats:
        return self.apply(self.columns.matrix(x, self.X.shape[1]), params)

    def gradient(self, x: Any, params: Floats) -> Floats:
        X = self.rows(x)
        return self.with_ones(X.toarray() if hasattr(X, "tocsr") else X)

    def with_ones(self, X: Floats) -> Floats:
        """These rows, with the intercept's column if there is one."""
        if not self.intercept:
            return X
        J = np.empty((len(X), X.shape[1] + 1), order="F" if X.flags.fnc else "C")
        J[:, :-1], J[:, -1] = X, 1.0
        return J

    def abscissa(self) -> tuple[Floats, str] | None:
        if self.X.shape[1] != 1 or hasattr(self.X, "tocsr") or self.columns.levels:
            return None
        return self.fitted_rows()[:, 0], self.names[0]

    def rows(self, x: Any) -> Any:
        """New inputs as rows of X. None stands for those that were fitted."""
        return self.fitted_rows() if x is None else self.columns.matrix(x, self.X.shape[1])


@dataclass(eq=False)
class LinearData:
    """The rows that take part in a fit: masked rows and those of weight zero are gone.

    X (m, columns) has no column of ones, and may be the caller's own array, so never write to
    it. ``weights`` are positive, or None. ``kept`` marks these rows among all that were given,
    and is None if none was dropped. ``whiten`` is for correlated noise, over all the rows, and
    ``y_labels`` are y's name and index.
    """

    X: Any
    y: Floats
    weights: Floats | None
    kept: Flags | None
    model: LinearModel
    all_y: Floats
    all_weights: Floats | None
    y_unit: Any = None
    whiten: Whitening | None = None
    y_labels: tuple[str | None, Any] = (None, None)

    @property
    def intercept(self) -> bool:
        return self.model.intercept

    @property
    def names(self) -> tuple[str, ...]:
        return self.model.names

    @property
    def m(self) -> int:
        return len(self.y)

    @property
    def n(self) -> int:
        """The number of parameters, the intercept included."""
        return len(self.model.names)

    def require_rows(self, spare: int = 0, mend: str = "Add rows or drop columns.") -> None:
        """Refuse data with fewer rows than parameters, plus ``spare``."""
        if len(self.y) < len(self.model.names) + spare:
            raise ValueError(
                f"Too few rows: {self.n} parameters need at least {self.n + spare}, and X has "
                f"{self.m} in use, so its rank is too low. {mend}"
            )

    def changed(self, y: Any = None, weights: Any = None) -> "LinearData":
        """The same X with another y or other weights, one for each row first given."""
        self.model.fitted_rows()
        hidden = np.isnan(self.all_y)
        values, mask, _ = numbers = read(self.all_y if y is None else y, "y")
        values = flat(numbers.to(self.y_unit, "y"), "y")
        same_length("y", len(values), "X", len(hidden))
        hidden = hidden if mask is None else hidden | mask.ravel()
        y = finite(np.where(hidden, 0.0, values), "y")
        whiten = self.whiten if weights is None else None
        weights = self.all_weights if weights is None else _weights(weights, len(y), self.y_unit)
        return _rows_in_use(self.model, y, weights, hidden, self.y_unit, whiten, self.y_labels)

    def fit(self, params: Floats, residuals: Floats | None = None, **fields: Any) -> Fit:
        """Wrap up a result. What is given for each kept row is spread over all the rows."""
        if residuals is None or self.kept is not None:
            with np.errstate(all="ignore"):  # a diverged fit is still reported
                everywhere = self.model.apply(self.model.X, params) - self.all_y
            if residuals is not None:
                everywhere[self.kept] = residuals
            residuals = everywhere
        for name in () if self.kept is None else ("inliers", "robust_weights"):
            if fields.get(name) is not None:
                spread = np.zeros(len(residuals), fields[name].dtype)
                spread[self.kept] = fields[name]
                fields[name] = spread
        fit = Fit(params, self.model.names, residuals, **fields)
        fit.model, fit.y, fit.weights = self.model, self.all_y, self.all_weights
        fit.y_unit, (fit.y_name, fit.row_names) = self.y_unit, self.y_labels
        return fit


def linear_data(
    X: Any,
    y: Any,
    weights: Any = None,
    intercept: bool = True,
    *,
    sparse: bool = False,
    sigma: Any = None,
    drop: bool = False,
    by_columns: bool = False,
) -> LinearData:
    """Check the arguments of a linear fit. With ``sparse``, a scipy.sparse X stays so, as CSR.

    With ``drop``, a row in which anything is missing is masked. With ``by_columns``, a wide X that
    is stored that way stays so.
    """
    if intercept not in (True, False):
        raise ValueError(f"intercept is {intercept!r}, but must be True or False.")
    labels: Any = (None, None)
    if not {type(X), type(y), type(weights), type(sigma)} <= _UNLABELLED:
        same_index(X=X, y=y, weights=weights, sigma=sigma)
        if not (is_pandas(X) and is_pandas(y)):
            same_axis("y", y, "X", X, 0)
        name, index = labels_of(y)
        labels = name, X.index if index is None and is_pandas(X) else index
    response = with_gaps(read(y, "y"), drop)
    gone = None if response.mask is None else response.mask.ravel()
    if drop:
        weights, sigma = (
            None if value is None else with_gaps(read(value, name), drop)
            for name, value in (("weights", weights), ("sigma", sigma))
        )
        for mask in (each.mask for each in (weights, sigma) if each is not None):
            gone = either(gone, mask) if np.size(mask) == response.values.size else gone
    if sparse and hasattr(type(X), "tocsr"):
        X, hidden, columns, checksum = _sparse_matrix(X), None, UNNAMED, None
    else:
        X, hidden, columns, checksum = _dense_matrix(X, bool(intercept), gone, drop, by_columns)
    y = flat(response.visible("y"), "y").copy()
    if X.shape[0] != len(y) == X.shape[1]:
        raise ValueError(
            f"X has shape {X.shape} but y has length {len(y)}. X needs a row for each "
            "observation: pass X.T."
        )
    same_length("X", X.shape[0], "y", len(y))
    hidden, whiten = either(hidden, gone), None
    if sigma is not None:
        if weights is not None:
            raise ValueError("Give weights or sigma, not both: a weight is 1/sigma².")
        weights, _, whiten, hidden = read_sigma(sigma, y.shape, response.unit, hidden)
        if not 1e-305 < weights[weights.argmin()] <= weights[weights.argmax()] < np.inf:
            raise ValueError("sigma is too large or too small to be squared. Use other units.")
    elif weights is not None:
        weights = _weights(weights, len(y), response.unit)
    model = LinearModel(X, bool(intercept), columns.labels, columns, checksum)
    return _rows_in_use(model, y, weights, hidden, response.unit, whiten, labels)


def _rows_in_use(
    model: LinearModel, y: Floats, weights: Floats | None, hidden: Flags | None, *rest: Any
) -> LinearData:
    kept = None if weights is None or weights[weights.argmin()] > 0 else weights > 0
    if hidden is not None:
        kept = ~hidden if kept is None else kept & ~hidden
        y[hidden] = np.nan
    if kept is None or kept.all():
        return LinearData(model.X, y, weights, None, model, y, weights, *rest)
    if not kept.any():
        raise ValueError(
            "No rows are left: every one is masked, has a gap, or has a weight of zero."
        )
    kept_weights = None if weights is None else weights[kept]
    X = model.X.compress(kept, axis=0) if type(model.X) is np.ndarray else model.X[kept]
    return LinearData(X, y[kept], kept_weights, kept, model, y, weights, *rest)


def _checksum(X: Floats) -> int | None:
    """A number that changes if any entry is edited or moved. None if an entry is not finite."""
    total, is_finite = _hash(X.ravel("K").view(_BITS))
    return total if is_finite else None


@kernel(allocates=False)
def _hash(entries: NDArray[np.uint64]) -> tuple[int, bool]:
    """Multiply the two halves of each float's bits, each plus a key for its place, and add up.

    A sum of the floats themselves would not notice an edit to a column that is small beside others.
    """
    total, key, exponents = np.uint64(0), np.uint64(0), np.uint64(0)
    half, low, step = np.uint64(32), np.uint64(2**32 - 1), np.uint64(0x1E3779B97F4A7C15)
    for i in range(len(entries)):  # unlike +, np.add wraps quietly with the compiler off
        key = np.add(key, step)
        mixed = np.add(entries[i], key)
        total = np.add(total, (mixed >> half) * (mixed & low))
        exponents |= (entries[i] & np.uint64(0x7FF << 52)) + np.uint64(1 << 52)
    return int(total), not exponents >> np.uint64(63)  # only the greatest exponent carries so far


@lru_cache(maxsize=16)
def _numbered(width: int) -> tuple[str, ...]:
    return ("x",) if width == 1 else tuple(f"x{j}" for j in range(width))


def _weights(value: Any, rows: int, y_unit: Any) -> Floats:
    try:
        numbers = spread(value, "weights", y_unit, -2)
    except ValueError:  # they are not 1/sigma², so only their ratios have a meaning
        numbers = read(value, "weights")
    weights = flat(numbers.visible("weights"), "weights").copy()
    same_length("weights", len(weights), "y", rows)
    if weights[row := weights.argmin()] < 0:
        raise ValueError(
            f"weights[{row}] is {weights[row]:g}, but a weight cannot be negative. "
            "Use 1/sigma², or 0 to leave a row out."
        )
    return weights


def _dense_matrix(
    given: Any, intercept: bool, gone: Flags | None, drop: bool, by_columns: bool
) -> tuple[Floats, Flags | None, Columns, int | None]:
    """What `read_columns` finds, and a checksum if that is not a copy."""
    X, hidden, columns = read_columns(given, intercept, gone, drop)
    if not (by_columns and X.flags.fnc and X.shape[1] > WIDE):
        X = floats(X, "X")
    is_own = X.base is None and X is not given
    checksum = None if is_own else _checksum(X)
    if checksum is None and not (is_own and all_finite(X.ravel("K"))):
        columns.require_finite(X)
    return X, hidden, columns, checksum


def _sparse_matrix(value: Any) -> Any:
    from scipy.sparse import csr_array  # already loaded by whoever made the matrix

    X = csr_array(value.reshape(-1, 1) if value.ndim == 1 else value, copy=True)
    if 0 in X.shape:
        raise ValueError(f"X is empty: it has shape {X.shape}.")
    X.data = finite(X.data, "X.data") if X.nnz else np.zeros(0)
    X.check_format(full_check=True)
    X.sum_duplicates()
    return X
