"""Digits on NIST's problems, and the reported cases, for lsqlearn and its peers at their defaults.

Run as ``python -m benchmarks.accuracy``. It prints the tables of docs/accuracy.md.
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import statsmodels.api as sm
from scipy import optimize
from sklearn import linear_model

import lsqlearn as lsq
from benchmarks.reference import FOLDER, cases, digits, model_of, nist
from benchmarks.tables import print_row, start_table

Answer = tuple[Any, Any]  # the parameters, and their standard errors or None


class Run(NamedTuple):
    name: str
    params: float
    stderr: float


def _our_curve_fit(model: Callable[..., Any], x: Any, y: Any, p0: Any, **options: Any) -> Answer:
    fit = lsq.curve_fit(model, x, y, p0, **options)
    return fit.params, fit.stderr


def _untraced_curve_fit(model: Callable[..., Any], x: Any, y: Any, p0: Any) -> Answer:
    return _our_curve_fit(lambda x, *params: model(x, *map(float, params)), x, y, p0)


def _scipy_curve_fit(model: Callable[..., Any], x: Any, y: Any, p0: Any, **options: Any) -> Answer:
    params, cov = optimize.curve_fit(model, x, y, p0, **options)
    return params, np.sqrt(np.diag(cov))


def _with_ones(X: Any, intercept: bool) -> Any:
    return np.column_stack([X, np.ones(len(X), X.dtype)]) if intercept else X


def _params(estimator: Any, intercept: bool) -> Any:
    return np.append(estimator.coef_, estimator.intercept_) if intercept else estimator.coef_


NONLINEAR: dict[str, Callable[..., Answer]] = {
    "lsqlearn": _our_curve_fit,
    'lsqlearn, `method="dogleg"`': partial(_our_curve_fit, method="dogleg"),
    "lsqlearn, `retry=False`": partial(_our_curve_fit, retry=False),
    'lsqlearn, `method="dogleg", retry=False`': partial(
        _our_curve_fit, method="dogleg", retry=False
    ),
    "lsqlearn, model not traceable": _untraced_curve_fit,
    "SciPy `curve_fit`": _scipy_curve_fit,
    'SciPy, `method="trf"`': partial(_scipy_curve_fit, method="trf"),
}
LINEAR: dict[str, Callable[..., Any]] = {
    "lsqlearn": lambda X, y, intercept: lsq.ols(X, y, intercept=intercept).params,
    "NumPy": lambda X, y, intercept: np.linalg.lstsq(_with_ones(X, intercept), y)[0],
    "statsmodels": lambda X, y, intercept: sm.OLS(y, _with_ones(X, intercept)).fit().params,
    "scikit-learn": lambda X, y, intercept: _params(
        linear_model.LinearRegression(fit_intercept=intercept).fit(X, y), intercept
    ),
}


def nonlinear_runs(solve: Callable[..., Answer], rng: Any = None) -> list[Run]:
    """Both starts of each problem. With ``rng``, y and each parameter are rescaled at random."""
    runs = []
    for problem in nist("nonlinear"):
        model, x, y = model_of(problem), np.array(problem["x"]), np.array(problem["y"])
        for start in problem["starts"]:
            y_unit, *units = 10.0 ** rng.integers(-12, 13, len(start) + 1) if rng else [1.0] * 2
            rescaled = partial(_in_units, model, y_unit, units) if rng else model
            try:
                params, stderr = solve(rescaled, x, y * y_unit, np.multiply(start, units))
            except (RuntimeError, ValueError):  # it did not converge, or met a NaN
                params = stderr = np.full(len(start), np.nan)
            found = digits(params / units, problem["params"], 11)
            runs.append(Run(problem["name"], found, digits(stderr / units, problem["stderr"], 11)))
    return runs


def _in_units(model: Callable[..., Any], y_unit: float, units: Any, x: Any, *params: Any) -> Any:
    return y_unit * model(x, *(value / unit for value, unit in zip(params, units, strict=True)))


def linear_runs(solve: Callable[..., Any]) -> dict[str, float]:
    return {
        p["name"]: digits(
            solve(np.array(p["X"]), np.array(p["y"]), p["intercept"]), p["params"], 15
        )
        for p in nist("linear")
    }


def inputs_of(case: dict[str, Any]) -> dict[str, Any]:
    """A case's inputs as keywords for lsqlearn."""
    inputs = dict(case["inputs"])
    for name in inputs.keys() & {"X", "x", "y"}:
        inputs[name] = np.array(inputs[name], dtype=float).astype(case.get("dtype", float))
    if "kernel" in inputs:
        inputs["loss"] = inputs.pop("kernel")
    if "model" in inputs:
        inputs["model"] = model_of(inputs)
        del inputs["names"]
    if "bounds" in inputs:
        limits = np.array(inputs["bounds"], dtype=float)
        inputs["bounds"] = np.where(np.isnan(limits), [[-np.inf], [np.inf]], limits)
    return inputs


def with_lsqlearn(task: str, inputs: dict[str, Any]) -> Answer:
    fit = getattr(lsq, "irls" if task == "robust" else task)(**inputs)
    return fit.params, fit.stderr


def with_peer(task: str, inputs: dict[str, Any]) -> Answer:
    """SciPy for curves, statsmodels for OLS and robust losses, and scikit-learn for the rest."""
    if task == "curve_fit":
        return _scipy_curve_fit(**inputs)
    X, y, weights = inputs["X"], inputs["y"], inputs.get("weights")
    intercept = inputs.get("intercept", True)
    if task in ("ols", "robust"):
        design, norms = _with_ones(X, intercept), sm.robust.norms
        if task == "ols":
            result = sm.WLS(y, design, 1.0 if weights is None else weights).fit()
        else:
            norm = norms.HuberT() if inputs["loss"] == "huber" else norms.TukeyBiweight()
            result = sm.RLM(y, design, norm).fit()
        return result.params, result.bse
    if task == "ransac":
        ransac = linear_model.RANSACRegressor(residual_threshold=inputs["epsilon"], random_state=0)
        return _params(ransac.fit(X, y).estimator_, True), None
    if task == "ridge":
        estimator = linear_model.Ridge(inputs["lam"], fit_intercept=intercept)
    elif task == "lasso":
        estimator = linear_model.Lasso(inputs["lam"] / len(y), fit_intercept=intercept)
    else:
        estimator = linear_model.SGDRegressor(fit_intercept=intercept, random_state=0)
    return _params(estimator.fit(X, y, sample_weight=weights), intercept), None


def passes(case: dict[str, Any], solve: Callable[[str, dict[str, Any]], Answer]) -> bool:
    """Whether the answer is right, or the error names what it must."""
    expect = case["expect"]
    try:
        params, stderr = solve(case["task"], inputs_of(case))
    except (ValueError, RuntimeError, optimize._minpack.error) as error:
        return "error" in expect and expect["error"].lower() in str(error).lower()
    if "error" in expect:
        return False
    right = np.allclose(params, expect["params"], expect["rtol"], expect["atol"])
    if "stderr" in expect:
        return right and np.allclose(stderr, expect["stderr"], max(expect["rtol"], 1e-6), 0)
    return right


def print_table(header: list[str], rows: list[list[Any]]) -> None:
    start_table(*header)
    for cells in rows:
        print_row(*(f"{cell:.1f}" if isinstance(cell, float) else cell for cell in cells))


def main() -> None:
    if not nist("nonlinear"):
        sys.exit(f"No reference data in {FOLDER}. Set LSQLEARN_REFERENCE_DATA to its folder.")
    warnings.simplefilter("ignore")
    rows = []
    for name, solve in NONLINEAR.items():
        runs = nonlinear_runs(solve)
        rescaled = [nonlinear_runs(solve, np.random.default_rng(seed)) for seed in range(5)]
        rows.append(
            [
                name,
                sum(run.params >= 6 for run in runs),
                f"{np.mean([run.params for run in runs]):.2f}",
                min(sum(run.params >= 6 for run in draw) for draw in rescaled),
                sum(run.stderr >= 4 for run in runs if run.name != "Lanczos1"),
            ]
        )
    header = ["Solver", "6 digits, of 54", "Mean digits", "Rescaled", "Standard errors, of 52"]
    print_table(header, rows)

    scores = [linear_runs(solve) for solve in LINEAR.values()]
    rows = [[name, *(score[name] for score in scores)] for name in scores[0]]
    print_table(["Problem", *LINEAR], [*rows, ["Mean", *(np.mean([*s.values()]) for s in scores)]])

    rows = []
    for task in dict.fromkeys(case["task"] for case in cases()):
        chosen = [case for case in cases() if case["task"] == task]
        passed = [sum(passes(c, solve) for c in chosen) for solve in (with_lsqlearn, with_peer)]
        rows.append([task, len(chosen), *passed])
    totals = ["All", *(sum(row[column] for row in rows) for column in (1, 2, 3))]
    print_table(["Task", "Cases", "lsqlearn", "Usual peer"], [*rows, totals])


if __name__ == "__main__":
    main()
