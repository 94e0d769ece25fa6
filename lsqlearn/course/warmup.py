"""Compiling the kernels before the first lesson, by making a small fit of every kind.

Numba keeps what it compiles on disk, so this is slow once and quick from then on.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from subprocess import DEVNULL, Popen
from typing import Any

import numpy as np
from scipy.sparse import csr_array

import lsqlearn as lsq
from lsqlearn.core.threads import thread_count
from lsqlearn.core.types import Floats
from lsqlearn.datasets.maps import city_drive
from lsqlearn.robust.contestants import CONTESTANTS, compete


def _decay(t: Floats, height: float, rate: float) -> Floats:
    return height * np.exp(-rate * t)


def _untraceable(t: Floats, height: float, rate: float) -> Floats:
    return _decay(t, float(height), float(rate))


def small_fits() -> dict[str, Callable[[], object]]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3))
    y = X @ [1.0, -2.0, 0.5] + 0.05 * rng.normal(size=60)
    spoilt = y + 9.0 * (np.arange(60) % 6 == 0)
    wide = rng.normal(size=(12, 150))
    t = np.linspace(0, 3, 60)
    levels = _decay(t, 2.0, 1.3) + 0.01 * rng.normal(size=60)
    drive = city_drive(500)
    kinds: list[Any] = [{}, {"method": "newton"}, {"method": "dogleg"}, {"loss": "huber"}]
    return {
        "the normal equations": lambda: lsq.ols(X, y, method="normal").stderr,
        "QR and the SVD": lambda: [lsq.ols(X, y, method=method) for method in ("qr", "svd")],
        "constraints": lambda: lsq.ols(
            X, y, bounds=(0, np.inf), equals=([1, 1, 1, 0], 1), cov="sandwich"
        ),
        "gradient descent": lambda: [
            lsq.gradient_descent(X, y, batch_size=b) for b in (None, 1, 8)
        ],
        "conjugate gradients": lambda: [
            lsq.conjugate_gradients(form, y, preconditioner=preconditioner)
            for form in (X, csr_array(X))
            for preconditioner in ("diagonal", "incomplete-cholesky")
        ],
        "ridge": lambda: [lsq.ridge(X, y, 1.0), lsq.ridge_cv(X, y), lsq.ridge(X.T, y[:3], 1.0)],
        "lasso": lambda: [lsq.lasso_cv(X, y), lsq.lasso_cv(wide, y[:12])],
        "robust losses": lambda: [
            lsq.irls(X, spoilt, loss=loss).stderr for loss in ("huber", "tukey")
        ],
        "RANSAC": lambda: lsq.ransac(X, spoilt, 0.2),
        "SSR3": lambda: [lsq.ssr3(X, spoilt, 0.2, groups=groups) for groups in (None, [[1, 2]])],
        "robust_fit": lambda: [lsq.robust_fit(X, spoilt, epsilon) for epsilon in (0.2, None)],
        "SSR3's rivals": lambda: [compete(name, X, spoilt, 0.2) for name in CONTESTANTS],
        "sparse problems": lambda: [
            lsq.least_squares(drive.residuals, drive.p0, loss="tukey", by_row=True).stderr,
            lsq.least_squares(lambda p: np.array(p, float) ** 2 - 2, np.ones(60)).stderr,
        ],
        "many curves at once": lambda: [
            lsq.curve_fit_many(_decay, t, [levels, levels], [1.0, 1.0], loss=loss)
            for loss in (None, "cauchy")
        ],
        "the bootstrap": lambda: lsq.curve_fit(_decay, t, levels, [1.0, 1.0]).bootstrap(5),
        "the search for a start": lambda: [
            lsq.curve_fit(model, t, levels, start)
            for model in (_decay, _untraceable)
            for start in (None, [-1.0, 1.0])
        ],
        "curves of other kinds": lambda: [
            lsq.curve_fit(_untraceable, t, levels, [1.0, 1.0], sigma=1 + t, loss="tukey"),
            lsq.curve_fit(_decay, t, levels, [2.0, 1.0], method="gradient-descent", batch_size=8),
            lsq.curve_fit(_decay, t, levels, [1.0, 1.0], sigma=0.1, sigma_x=0.1),
            lsq.curve_fit(_decay, t, np.rint(20 * levels**2), [50.0, 1.0], noise="poisson"),
            lsq.curve_fit(_decay, t, levels, [1.0, 1.0], by=np.arange(60) % 2),
        ],
        "curves": lambda: [
            lsq.curve_fit(_decay, t, levels, [1.0, 1.0], **options).stderr for options in kinds
        ],
    }


def warm_up() -> None:
    fits = small_fits()
    print("Compiling the kernels. The first time, this takes up to a minute.")
    with _helped_from_the_other_end():
        for number, (label, fit) in enumerate(fits.items(), 1):
            print(f"  [{number:2}/{len(fits)}] {label}", flush=True)
            fit()


@contextmanager
def _helped_from_the_other_end() -> Iterator[None]:
    """Numba compiles on one core. What a second process leaves on disk, this one need only load."""
    code = f"from {__name__} import small_fits\nfor fit in reversed(small_fits().values()): fit()"
    # With -P, no file in the learner's folder is taken for a module.
    command = [sys.executable, "-P", "-c", code if thread_count() > 1 else ""]
    with Popen(command, stdout=DEVNULL, stderr=DEVNULL) as helper:
        try:
            yield
        finally:
            helper.kill()
