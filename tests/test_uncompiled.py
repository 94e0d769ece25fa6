"""With ``NUMBA_DISABLE_JIT=1`` a debugger can step through any solver, to the same answer."""

import inspect
import math
import os
import pickle
import subprocess
import sys
import traceback
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array

import lsqlearn as lsq
from lsqlearn.core.uncompiled import uncompiled

RNG = np.random.default_rng(3)
X = RNG.normal(size=(24, 2))
Y = X @ [2.0, -1.0] + 3 + RNG.normal(0, 0.1, 24)
SPOILED = Y + 9 * np.isin(np.arange(24), [2, 7, 19])
T = np.linspace(0.1, 4, 16)
CURVE = 3 * np.exp(-1.2 * T) + RNG.normal(0, 0.01, 16)


def decay(t, height, rate):
    return height * np.exp(-rate * t)


def curve(model=decay, p0=(2, 1), **options):
    return lsq.curve_fit(model, T, CURVE, p0, **options)


CALLS = {
    **{
        f"ols {method}": lambda method=method: lsq.ols(X, Y, method=method)
        for method in ("auto", "normal", "qr", "svd", "cg")
    },
    "ols weighted": lambda: lsq.ols(X, Y, weights=np.arange(24)),
    "ols ill-conditioned": lambda: lsq.ols(np.vander(T + 5, 6)[:, :-1], CURVE),
    "conjugate_gradients": lambda: lsq.conjugate_gradients(X, Y),
    "conjugate_gradients sparse": lambda: lsq.conjugate_gradients(csr_array(X), Y),
    "gradient_descent": lambda: lsq.gradient_descent(X, Y),
    "gradient_descent stochastic": lambda: lsq.gradient_descent(
        X, Y, batch_size=4, epochs=5, strict=False
    ),
    "gradient_descent anchored": lambda: lsq.gradient_descent(X, Y, batch_size=1),
    "ols collinear": lambda: lsq.ols(X[:, [0, 1, 0]] * [1, 0, 1], Y, method="svd"),
    "conjugate_gradients preconditioned": lambda: lsq.conjugate_gradients(
        csr_array(X), Y, preconditioner="incomplete-cholesky"
    ),
    "least_squares sparse": lambda: lsq.least_squares(
        lambda p: np.append(np.sinh(p) - CURVE, np.diff(p)), np.ones(16), sparse=True
    ),
    "ridge collinear": lambda: lsq.ridge(X[:, [0, 1, 0]], Y, 1.0),
    "ridge wide": lambda: lsq.ridge(X.reshape(4, 12), Y[:4], 1.0),
    "lasso sweeps": lambda: lsq.lasso(X, Y, 1.0, finish=False),
    "lasso_path wide": lambda: lsq.lasso_path(X.reshape(6, 8), Y[:6]),
    "ridge": lambda: lsq.ridge(X, Y, 1.0),
    "ridge_path": lambda: lsq.ridge_path(X, Y, [0.1, 1, 10]),
    "ridge_cv": lambda: lsq.ridge_cv(X, Y).fit,
    "lasso": lambda: lsq.lasso(X, Y, 1.0),
    "lasso_path": lambda: lsq.lasso_path(X, Y, [10, 1, 0.1]),
    "lasso_cv": lambda: lsq.lasso_cv(X, Y, [10, 1, 0.1]).fit,
    **{
        f"curve_fit {method}": lambda method=method: curve(method=method)
        for method in ("lm", "dogleg", "gauss-newton", "newton", "gradient-descent")
    },
    "curve_fit bounded": lambda: curve(bounds=(0, [2.5, 9])),
    "curve_fit sigma_x": lambda: curve(sigma=0.01, sigma_x=0.02),
    "curve_fit counts": lambda: lsq.curve_fit(
        decay, T, np.rint(9 * CURVE), [9, 1], noise="poisson"
    ),
    "curve_fit robust": lambda: curve(loss="cauchy"),
    "curve_fit untraced": lambda: curve(lambda t, a, k: decay(t, float(a), float(k))),
    "curve_fit out of its domain": lambda: curve(lambda t, a, k: a - np.log(k * t), (1, 90)),
    "curve_fit_many": lambda: lsq.curve_fit_many(decay, T, [CURVE, 2 * CURVE], [2, 1]),
    "least_squares": lambda: lsq.least_squares(lambda p: decay(T, *p) - CURVE, [2, 1]),
    **{
        f"irls {loss}": lambda loss=loss: lsq.irls(X, SPOILED, loss=loss)
        for loss in ("huber", "tukey")
    },
    **{
        f"ransac {score}": lambda score=score: lsq.ransac(X, SPOILED, 0.3, score=score)
        for score in ("ransac", "msac", "mlesac", "lmeds")
    },
    "ssr3": lambda: lsq.ssr3(X, SPOILED, 0.3),
    "ssr3 groups": lambda: lsq.ssr3(X, SPOILED, 0.3, groups=[[0, 1, 3], [2, 7]]),
    "ssr3 tied": lambda: lsq.ssr3(X.round(), SPOILED.round(), 1, sum_to_one=True, strict=False),
    "robust_fit": lambda: lsq.robust_fit(X, SPOILED),
    "robust_fit with epsilon": lambda: lsq.robust_fit(X, SPOILED, 0.3),
    **{
        name: lambda name=name: getattr(lsq, name)(X, SPOILED, 0.3, strict=False)
        for name in ("bprr", "m_estimator", "robust_pca", "rr")
    },
}


def answer(name):
    result = CALLS[name]()
    stderr = getattr(result, "stderr", None)
    return np.append(result.params, [] if stderr is None else stderr)


@pytest.fixture(scope="module")
def uncompiled_answers():
    """The switch is read when Numba is imported, so this file is run again as a script."""
    package = str(Path(lsq.__file__).parents[1])
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": package}
    done = subprocess.run([sys.executable, __file__], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return pickle.loads(done.stdout)


def test_every_public_solver_is_listed():
    solvers = {name for name in lsq.__all__ if inspect.isfunction(getattr(lsq, name))}
    assert solvers - {"compare", "load"} <= {name.split()[0] for name in CALLS}


@pytest.mark.parametrize("name", CALLS)
def test_a_solver_gives_the_compiled_answer(name, uncompiled_answers):
    found = uncompiled_answers[name]
    assert not isinstance(found, str), found
    np.testing.assert_allclose(found, answer(name), rtol=1e-6, atol=1e-9)


def test_bad_arithmetic_gives_inf_and_nan_as_it_does_when_compiled():
    def risky(zero, pair):
        return 1.0 / 0, 1 / zero, math.log(zero), math.sqrt(pair[0]), math.exp(pair[1])

    expected = [np.inf, np.inf, -np.inf, np.nan, np.inf]
    np.testing.assert_array_equal(uncompiled(risky)(0.0, (-1.0, 1e9)), expected)


if __name__ == "__main__":
    from lsqlearn.core.vectors import dot

    assert inspect.isfunction(dot), "the compiler is still on"
    answers = {}
    for name in CALLS:
        try:
            answers[name] = answer(name)
        except Exception:
            answers[name] = traceback.format_exc()
    sys.stdout.buffer.write(pickle.dumps(answers))
