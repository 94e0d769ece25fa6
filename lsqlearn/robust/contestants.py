"""SSR3, the eight methods that it was published against, and `robust_fit`, behind one call."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from lsqlearn.core.fit import Fit
from lsqlearn.core.inputs.checks import choice
from lsqlearn.robust.bprr import bprr
from lsqlearn.robust.consensus.robust_fit import robust_fit
from lsqlearn.robust.m_estimator import m_estimator
from lsqlearn.robust.ransac.ransac import ransac
from lsqlearn.robust.robust_pca import robust_pca
from lsqlearn.robust.rr import rr
from lsqlearn.robust.ssr3.ssr3 import ssr3

SAMPLERS = ("RANSAC", "MSAC", "MLESAC", "LMedS")

CONTESTANTS: dict[str, Callable[..., Fit]] = {
    "SSR3": ssr3,
    **{name: partial(ransac, score=name.lower()) for name in SAMPLERS},
    "M-estimator": m_estimator,
    "robust PCA": robust_pca,
    "RR": rr,
    "BPRR": bprr,
    "robust_fit": robust_fit,
}


def compete(
    name: str,
    X: Any,
    y: ArrayLike,
    epsilon: float,
    *,
    intercept: bool = True,
    trials: int | None = 500,
    seed: int = 0,
    **options: Any,
) -> Fit:
    """That contestant's fit, whether or not it converged. ``options`` override its defaults.

    ``trials`` is for the four `SAMPLERS`, and ``seed`` is for them and for `robust_fit`.
    """
    method = CONTESTANTS[choice(name, "name", CONTESTANTS)]
    if name in SAMPLERS:
        method = partial(method, trials=trials, seed=seed)
    elif method is robust_fit:
        method = partial(method, seed=seed)
    return method(X, y, epsilon, intercept=intercept, strict=False, **options)
