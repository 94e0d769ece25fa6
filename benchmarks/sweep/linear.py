"""Linear fits: `ols` with each of its options, ridge, the lasso and the iterative solvers.

A peer that needs a column of ones is handed it ready made. `conjugate_gradients` is timed with its
check of the rank and the error, and without, which is what SciPy's solvers do.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import skglm
import statsmodels.api as sm
from scipy import linalg, optimize, sparse, stats
from scipy.sparse.linalg import lsmr, lsqr
from sklearn import linear_model
from sklearn.model_selection import PredefinedSplit

import lsqlearn as lsq
from benchmarks.highs import with_ones
from benchmarks.sweep.job import Call, Job

TINY, USUAL, LARGE = (40, 3), (1000, 10), (50_000, 12)
SIZES = TINY, USUAL, LARGE


class Table(NamedTuple):
    """``design`` is X with its column of ones, and ``sigma`` is the noise of each row."""

    label: str
    X: Any
    y: Any
    design: Any
    sigma: Any


def table(m: int, n: int, frame: bool = False, used: int | None = None) -> Table:
    """Neighbouring columns are correlated. Only ``used`` of them bear on y, by default all."""
    rng = np.random.default_rng(0)
    X, sigma = rng.normal(size=(m, n)), rng.uniform(0.5, 2, m)
    for j in range(1, n):
        X[:, j] = 0.6 * X[:, j - 1] + 0.8 * X[:, j]
    slopes = rng.normal(size=n) * (rng.permutation(n) < (used or n))
    y, label = X @ slopes + 1 + sigma * rng.normal(size=m), f"{m:,} × {n:,}"
    if not frame:
        return Table(label, X, y, with_ones(X), sigma)
    named = pd.DataFrame(X, columns=[f"x{j}" for j in range(n)])
    return Table(f"{label}, frame", named, pd.Series(y), named.assign(one=1.0), pd.Series(sigma))


def tables(*sizes: tuple[int, int], frames: tuple[tuple[int, int], ...] = ()) -> Iterator[Table]:
    yield from (table(*size) for size in sizes)
    yield from (table(*size, frame=True) for size in frames)


def our_errors(X: Any, y: Any, **options: Any) -> Any:
    fit = lsq.ols(X, y, **options)
    return fit.params, fit.stderr


def our_params(solver: Any, *arguments: Any, **options: Any) -> Any:
    return solver(*arguments, **options).params


def statsmodels(model: Any, *data: Any, given: Any = None, **options: Any) -> dict[str, Call]:
    """By its default, the pseudo-inverse, which is quicker than its QR."""

    def errors() -> Any:
        result = model(*data, **given or {}).fit(**options)
        return result.params, result.bse

    return {"statsmodels": errors}


def learned(estimator: Any, X: Any, y: Any, **options: Any) -> Call:
    def params() -> Any:
        estimator.fit(X, y, **options)
        return np.append(estimator.coef_, estimator.intercept_)

    return params


def plain() -> Iterator[Job]:
    for label, X, y, design, _ in tables(*SIZES, (5000, 60), (2000, 400), frames=(TINY, USUAL)):
        ours, peers = partial(our_errors, X, y), statsmodels(sm.OLS, y, design)
        solvers = {
            "NumPy lstsq": lambda A=design, y=y: np.linalg.lstsq(A, y)[0],
            "SciPy gelsy": lambda A=design, y=y: linalg.lstsq(A, y, lapack_driver="gelsy")[0],
        }
        bare = {name: partial(_beside, solve, ours()[1]) for name, solve in solvers.items()}
        yield Job("ols, standard errors", label, ours, peers, 1e-9, bare)
    label, X, y, _, _ = table(*LARGE, frame=True)
    peers = {"scikit-learn": learned(linear_model.LinearRegression(), X, y)}
    yield Job("ols", label, partial(our_params, lsq.ols, X, y), peers, 1e-9)
    _, X, y, _, _ = table(*LARGE)  # as pandas reads a file, with each column stored apart
    apart = pd.DataFrame({f"x{j}": column.copy() for j, column in enumerate(X.T)}, copy=False)
    peers = {"scikit-learn": learned(linear_model.LinearRegression(), apart, y)}
    yield Job("ols", "50,000 × 12, as read", partial(our_params, lsq.ols, apart, y), peers, 1e-9)
    for label, X, y, _, _ in tables((20, 1), (100_000, 1)):
        x = X[:, 0].copy()
        peers = {"polyfit": partial(_polyfit, x, y), "linregress": partial(_linregress, x, y)}
        yield Job("ols, a line", label, partial(our_errors, x, y), peers, 1e-9)
    for m in (40, 10_000):
        x = np.linspace(1, 9, m)
        y = np.sin(x) + 0.1 * np.random.default_rng(0).normal(size=m)
        X, peers = np.vander(x, 7)[:, :-1].copy(), {"polyfit": partial(_polyfit, x, y, 6)}
        yield Job("ols, a polynomial", f"{m:,} × 6", partial(our_errors, X, y), peers, 1e-6)
    for method, size in [("qr", TINY), ("qr", LARGE), ("svd", TINY), ("cg", USUAL)]:
        label, X, y, design, _ = table(*size)
        ours = partial(our_errors, X, y, method=method)
        yield Job(f"ols, method={method}", label, ours, statsmodels(sm.OLS, y, design), 1e-7)


def _beside(params: Call, stderr: Any) -> Any:
    """For a peer that has no standard errors."""
    return params(), stderr


def _polyfit(x: Any, y: Any, degree: int = 1) -> Any:
    params, cov = np.polyfit(x, y, degree, cov=True)
    return params, np.sqrt(cov.diagonal())


def _linregress(x: Any, y: Any) -> Any:
    line = stats.linregress(x, y)
    return [line.slope, line.intercept], [line.stderr, line.intercept_stderr]


def noise() -> Iterator[Job]:
    for label, X, y, design, sigma in tables(*SIZES, frames=(USUAL,)):
        weights = sigma**-2
        peers = statsmodels(sm.WLS, y, design, weights)
        yield Job("ols, weights", label, partial(our_errors, X, y, weights=weights), peers, 1e-9)
        peers = statsmodels(sm.OLS, y, design, cov_type="HC3")
        yield Job("ols, sandwich", label, partial(our_errors, X, y, cov="sandwich"), peers, 1e-9)
    for label, X, y, design, sigma in tables(TINY, USUAL):
        ours = partial(our_errors, X, y, sigma=sigma, absolute_sigma=True)
        peers = statsmodels(sm.WLS, y, design, sigma**-2, cov_type="fixed scale")
        yield Job("ols, absolute sigma", label, ours, peers, 1e-9)
    for label, X, y, design, _ in tables(TINY, (500, 10)):
        cov = linalg.toeplitz(0.7 ** np.arange(len(y)))
        peers = statsmodels(sm.GLS, y, design, cov)
        yield Job("ols, covariance of y", label, partial(our_errors, X, y, sigma=cov), peers, 1e-9)


def constraints() -> Iterator[Job]:
    for m, n in [TINY, (1000, 5), (1000, 20), (1000, 200), (1000, 1500)]:
        rng = np.random.default_rng(0)
        X = rng.random((m, n))
        y = X @ (rng.random(n) * (rng.random(n) < 0.5)) + rng.normal(size=m)
        ours = partial(our_params, lsq.ols, X, y, bounds=(0, np.inf), intercept=False)
        estimator = linear_model.LinearRegression(positive=True, fit_intercept=False)
        peers = {"scikit-learn": lambda e=estimator, X=X, y=y: e.fit(X, y).coef_}
        if n < m:
            peers["lsq_linear"] = partial(_lsq_linear, X, y, (0, np.inf))
        bare = {"nnls": lambda X=X, y=y: optimize.nnls(X, y)[0]}
        yield Job("ols, non-negative", f"{m:,} × {n:,}", ours, peers, 1e-6, bare)
    for label, X, y, design, _ in tables(TINY, USUAL, (10_000, 12)):
        n = X.shape[1]
        ours = partial(our_params, lsq.ols, X, y, bounds=(-0.5, 0.5))
        peers = {"lsq_linear": partial(_lsq_linear, design, y, (-0.5, 0.5))}
        yield Job("ols, bounds", label, ours, peers, 1e-8)
        equals = np.append(np.ones(n), 0.0), 1.0
        peers = {"statsmodels": partial(_slopes_adding_to_one, X, y)}
        yield Job("ols, equals", label, partial(our_errors, X, y, equals=equals), peers, 1e-8)
        peers = {"statsmodels": partial(_without_first, y, design)}
        yield Job("ols, fixed", label, partial(our_errors, X, y, fixed={"x0": 2}), peers, 1e-9)
    for m, n in (TINY, USUAL):
        rng = np.random.default_rng(0)
        X = rng.random((m, n))
        y = X @ np.linspace(-0.5, 2.5, n) / n + 0.05 * rng.normal(size=m)  # some bounds bind
        options = {"bounds": (0, np.inf), "equals": (np.ones(n), 1), "intercept": False}
        ours = partial(our_params, lsq.ols, X, y, **options)
        yield Job("ols, shares", f"{m:,} × {n}", ours, {"SLSQP": partial(_slsqp, X, y)}, 1e-4)


def _lsq_linear(A: Any, y: Any, bounds: Any) -> Any:
    return optimize.lsq_linear(A, y, bounds, method="bvls").x


def _slopes_adding_to_one(X: Any, y: Any) -> Any:
    """By substituting for the first, which is several times as quick as ``fit_constrained``."""
    result = sm.OLS(y - X[:, 0], with_ones(X[:, 1:] - X[:, :1])).fit()
    first = 1 - result.params[:-1].sum(), result.cov_params()[:-1, :-1].sum() ** 0.5
    return np.append(first[0], result.params), np.append(first[1], result.bse)


def _without_first(y: Any, design: Any) -> Any:
    result = sm.OLS(y - 2 * design[:, 0], design[:, 1:]).fit()
    return np.append(2.0, result.params), np.append(0.0, result.bse)


def _slsqp(X: Any, y: Any) -> Any:
    XtX, Xty, ones = X.T @ X, X.T @ y, np.ones(X.shape[1])
    return optimize.minimize(
        lambda p: (p @ XtX @ p / 2 - Xty @ p, XtX @ p - Xty),
        ones / len(ones),
        jac=True,
        method="SLSQP",
        bounds=[(0, None)] * len(ones),
        constraints={"type": "eq", "fun": lambda p: p.sum() - 1, "jac": lambda p: ones},
        tol=1e-9,
    ).x


def untidy() -> Iterator[Job]:
    for label, X, y, design, _ in tables(frames=SIZES):
        gaps = y.where(np.arange(len(y)) % 10 > 0)
        peers = statsmodels(sm.OLS, gaps, design, given={"missing": "drop"})
        yield Job("ols, missing", label, partial(our_errors, X, gaps, missing="drop"), peers, 1e-9)
        sites = X.assign(site=np.random.default_rng(0).choice(["east", "north", "west"], len(y)))
        peers = {"statsmodels": partial(_with_dummies, sites, y)}
        yield Job("ols, categories", label, partial(our_errors, sites, y), peers, 1e-9)


def _with_dummies(X: Any, y: Any) -> Any:
    design = pd.get_dummies(X, drop_first=True, dtype=float).assign(one=1.0)
    return statsmodels(sm.OLS, y, design)["statsmodels"]()


def iterative() -> Iterator[Job]:
    for m, n in [(2000, 50), (20_000, 400), (100_000, 5000)]:
        rng, label = np.random.default_rng(0), f"{m:,} × {n:,}, sparse"
        X = sparse.random_array((m, n), density=5 / n, format="csr", rng=rng)
        y, A = X @ rng.normal(size=n) + rng.normal(size=m), sparse.hstack([X, np.ones((m, 1))])
        peers, bare = {"scikit-learn": _sparse_regression(X, y)}, _krylov(A.tocsr(), y)
        yield Job("ols", label, partial(our_params, lsq.ols, X, y), peers, 1e-7, bare)
        ours = partial(our_params, lsq.conjugate_gradients, X, y, tolerance=1e-10, check_rank=False)
        yield Job("conjugate_gradients, unchecked", label, ours, bare, 1e-7)
    for label, X, y, design, _ in tables(*SIZES):
        ours = partial(our_params, lsq.conjugate_gradients, X, y, tolerance=1e-10, check_rank=False)
        yield Job("conjugate_gradients, unchecked", label, ours, _krylov(design, y), 1e-7)
        ours = partial(our_params, lsq.conjugate_gradients, X, y)
        # Of the peers, only this one finds the rank.
        peers = {"scikit-learn": learned(linear_model.LinearRegression(), X, y)}
        yield Job("conjugate_gradients", label, ours, peers, 1e-7, _krylov(design, y))
    for label, X, y, _, _ in tables(*SIZES, frames=(USUAL,)):
        # After as many epochs, the peer is still this far from least squares.
        epochs, slack = (100, 0.3) if len(y) < 100 else (10, 0.1)
        ours = partial(our_params, lsq.gradient_descent, X, y, batch_size=1, epochs=epochs)
        peer = linear_model.SGDRegressor(max_iter=epochs, tol=None, random_state=0)
        peers = {"SGDRegressor": learned(peer, X, y)}
        yield Job(f"SGD, {epochs} epochs", label, partial(ours, strict=False), peers, slack)
    for label, X, y, _, _ in tables(*SIZES):
        ours = partial(our_params, lsq.gradient_descent, X, y, tolerance=1e-6)
        peer = linear_model.Ridge(0, solver="sag", tol=1e-6, random_state=0)
        yield Job("gradient_descent", label, ours, {"scikit-learn SAG": learned(peer, X, y)}, 1e-4)


def _sparse_regression(X: Any, y: Any) -> Call:
    return learned(linear_model.LinearRegression(tol=1e-10), X, y)


def _krylov(A: Any, y: Any) -> dict[str, Call]:
    return {
        "lsqr": lambda: lsqr(A, y, atol=1e-10, btol=1e-10)[0],
        "lsmr": lambda: lsmr(A, y, atol=1e-10, btol=1e-10, maxiter=1000)[0],
    }


def ridge() -> Iterator[Job]:
    for label, X, y, _, _ in tables(*SIZES, (2000, 400), (100, 2000), frames=(TINY, LARGE)):
        peers = {"scikit-learn": learned(linear_model.Ridge(3.0), X, y)}
        yield Job("ridge", label, partial(our_params, lsq.ridge, X, y, 3.0), peers, 1e-9)
    lams = np.geomspace(1e4, 1e-2, 100)
    for label, X, y, _, _ in tables(TINY, USUAL, (10_000, 12), (400, 60), (100, 2000)):
        ours = partial(our_params, lsq.ridge_path, X, y, lams)
        peers = {"scikit-learn": partial(_ridge_path, X, y, lams)}
        yield Job("ridge_path", label, ours, peers, 1e-9)
        peers = {"RidgeCV": learned(linear_model.RidgeCV(lams), X, y)}
        yield Job("ridge_cv", label, partial(our_params, lsq.ridge_cv, X, y, lams), peers, 1e-8)


def _ridge_path(X: Any, y: Any, lams: Any) -> Any:
    """One call, with a copy of y for each penalty."""
    peer = linear_model.Ridge(lams, solver="svd").fit(X, np.tile(y[:, None], len(lams)))
    return np.column_stack([peer.coef_, peer.intercept_])


def lasso() -> Iterator[Job]:
    sizes = [*SIZES, (400, 60), (2000, 400), (100, 2000)]
    for m, n, frame in [(*size, False) for size in sizes] + [(*TINY, True), (*LARGE, True)]:
        label, X, y, _, _ = table(m, n, frame, used=min(1 + n // 3, 20))
        top = float(np.abs(X.T @ (y - y.mean())).max())
        peers = {
            "scikit-learn": learned(linear_model.Lasso(top / 30 / m, tol=1e-7), X, y),
            "scikit-learn, Gram": learned(
                linear_model.Lasso(top / 30 / m, tol=1e-7, precompute=m > n), X, y
            ),
            "skglm": learned(skglm.Lasso(top / 30 / m, tol=1e-7), X, y),
        }
        yield Job("lasso", label, partial(our_params, lsq.lasso, X, y, top / 30), peers, 1e-4)
        if frame:
            continue
        lams = top * np.geomspace(1, 1e-3 if m > n else 1e-2, 100)
        ours = partial(our_params, lsq.lasso_path, X, y, lams)
        peers = {
            "lasso_path": partial(_lasso_path, X, y, lams),
            "lars_path": partial(_lars_path, X, y, lams),
        }
        yield Job("lasso_path", label, ours, peers, 0.05)  # the peer's tolerance is its default
        folds = PredefinedSplit(np.random.default_rng(0).permutation(m) % 5)
        peers = {"LassoCV": learned(linear_model.LassoCV(alphas=lams / m, cv=folds), X, y)}
        yield Job("lasso_cv", label, partial(our_params, lsq.lasso_cv, X, y, lams), peers, 0.05)
        if n < m <= 1000:  # each side with its own grid and its own folds
            peers = {
                "LassoCV": learned(linear_model.LassoCV(), X, y),
                "LassoLarsCV": learned(linear_model.LassoLarsCV(), X, y),
            }
            yield Job(
                "lasso_cv, defaults", label, partial(our_params, lsq.lasso_cv, X, y), peers, 0.2
            )


def _lasso_path(X: Any, y: Any, lams: Any) -> Any:
    centre, level = X.mean(axis=0), y.mean()
    slopes = linear_model.lasso_path(X - centre, y - level, alphas=lams / len(y))[1].T
    return np.column_stack([slopes, level - slopes @ centre])


def _lars_path(X: Any, y: Any, lams: Any) -> Any:
    centre, level, alphas = X.mean(axis=0), y.mean(), lams / len(y)
    knots, _, at_knots = linear_model.lars_path(
        X - centre, y - level, Gram="auto", method="lasso", alpha_min=alphas[-1], max_iter=5000
    )
    slopes, used = np.zeros((len(lams), len(centre))), np.flatnonzero(at_knots.any(axis=1))
    slopes[:, used] = np.transpose([np.interp(-alphas, -knots, at_knots[j]) for j in used])
    return np.column_stack([slopes, level - slopes @ centre])


def jobs() -> Iterator[Job]:
    for part in (plain, noise, constraints, untidy, iterative, ridge, lasso):
        yield from part()
