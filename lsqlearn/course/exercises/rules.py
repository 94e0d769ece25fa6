"""What an answer may call. `check` and the grader apply this one rule.

A dotted name is either a module, which covers everything beneath it, or a package followed by
the name of a function anywhere inside it: "scipy.optimize", "numpy.linalg.lstsq", "lsqlearn.ols".
"""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

LSTSQ = ("numpy.linalg.lstsq", "numpy.linalg.pinv", "numpy.polyfit")
"""Ready-made linear least squares, for ``forbid=LSTSQ``."""


def _within(package: str, functions: str) -> tuple[str, ...]:
    return tuple(f"{package}.{function}" for function in functions.split())


KIN = {
    "numpy.linalg.lstsq": (
        *_within("scipy.linalg", "lstsq pinv pinvh dgels dgelsd dgelss dgelsy"),
        *_within("scipy.sparse.linalg", "lsqr lsmr"),
        "scipy.stats.linregress",
        "statistics.linear_regression",
    ),
    "numpy.linalg.solve": (
        *_within("scipy.linalg", "solve cho_solve lu_solve solve_banded solveh_banded dgesv dposv"),
        *_within("scipy.sparse.linalg", "spsolve splu factorized"),
    ),
    "numpy.linalg.inv": ("scipy.linalg.inv", "scipy.sparse.linalg.inv"),
    "numpy.linalg.qr": _within("scipy.linalg", "qr rq qr_multiply qr_insert qr_update dgeqrf"),
    "numpy.linalg.cholesky": _within("scipy.linalg", "cholesky cho_factor dpotrf"),
    "numpy.linalg.svd": _within("scipy.linalg", "svd svdvals dgesdd dgesvd"),
}
"""To forbid a function is to forbid the same thing under its other names."""

SOLVERS = (
    "lsqlearn",
    "scipy.optimize",
    "scipy.odr",
    *_within("scipy.sparse.linalg", "cg cgs bicg bicgstab gmres lgmres gcrotmk minres qmr tfqmr"),
    *_within("scipy.sparse.linalg", "lsqr lsmr"),
    *_within("scipy.interpolate", "make_lsq_spline make_smoothing_spline splrep"),
    *("sklearn", "skglm", "celer", "statsmodels", "lmfit", "iminuit", "skimage", "pingouin"),
    *("cvxpy", "cvxopt", "highspy", "pulp"),
    *("torch", "jax", "jaxopt", "optax", "tensorflow", "keras"),
)
"""Closed to derivations and implementations, unless an exercise allows them."""

# Parts of those packages that are tools, and fit nothing.
_TOOLS = (
    *_within("lsqlearn.core", "estimate history inputs kernel threads vectors"),
    *_within("scipy.optimize", "bisect brenth brentq newton ridder root_scalar toms748"),
)

# These run the library's code on their own account, not on the learner's.
_HARMLESS = (
    "importlib",
    "_frozen_importlib",
    "lsqlearn.core.fit",
    "lsqlearn.core.linear_data",
    "lsqlearn.datasets",
)


def in_full(names: str | Iterable[str]) -> tuple[str, ...]:
    """One name or several, which may begin as in a sheet's code: with ``np.`` or ``lsq.``."""
    short = {"np": "numpy", "lsq": "lsqlearn"}
    pieces = (name.partition(".") for name in ([names] if isinstance(names, str) else names))
    return tuple(short.get(package, package) + dot + rest for package, dot, rest in pieces)


@dataclass(frozen=True)
class Rule:
    """``named`` holds the names in the reference solution. What it takes from SciPy is open."""

    library_is_open: bool
    allow: tuple[str, ...]
    forbid: tuple[str, ...]
    named: tuple[str, ...] = ()

    @cache  # noqa: B019  (asked at every call that an answer makes, of a few small rules)
    def forbids(self, module: str, function: str) -> bool:
        kin = (other for name in self.forbid for other in KIN.get(name, ()))
        if _covers((*self.forbid, *kin), module, function):
            return True
        closed = () if self.library_is_open else SOLVERS
        return _covers(closed, module, function) and not self.vouches_for(module, function)

    @cache  # noqa: B019
    def vouches_for(self, module: str, function: str) -> bool:
        """Whether this function is allowed, and with it all that it calls."""
        is_named = module.startswith("scipy.") and function in self.named
        if is_named and _covers(SOLVERS, module, function):
            return True
        library = ("lsqlearn",) if self.library_is_open else ()
        return _covers((*_HARMLESS, *_TOOLS, *library, *self.allow), module, function)

    def scipy_solvers_named(self) -> tuple[str, ...]:
        """As much of ``named`` as the rule needs. The rest would hint at a withheld solution."""
        packages = ("optimize", "odr", "interpolate", "sparse.linalg")
        loaded = [sys.modules.get(f"scipy.{package}") for package in packages]
        return tuple(name for name in self.named if any(hasattr(m, name) for m in loaded))

    def __str__(self) -> str:
        if self.library_is_open:
            but = f", but not {_listed(self.forbid, 'or')}" if self.forbid else ""
            return f"You may use the library{but}."
        nor = f", nor {_listed(self.forbid, 'or')}" if self.forbid else ""
        allowed = f" You may call {_listed(self.allow, 'and', short=False)}." if self.allow else ""
        return f"Write it yourself: call no solver of lsqlearn or its peers{nor}.{allowed}"


def _covers(names: Iterable[str], module: str, function: str) -> bool:
    for name in names:
        package, _, last = name.rpartition(".")
        if f"{module}.".startswith(f"{name}."):
            return True
        if last == function and f"{module}.".startswith(f"{package}."):
            return True
    return False


def _listed(names: Iterable[str], conjunction: str, short: bool = True) -> str:
    words = (name.rpartition(".")[2] if short and name not in SOLVERS else name for name in names)
    *most, last = (f"`{word}`" for word in dict.fromkeys(words))
    return f"{', '.join(most)} {conjunction} {last}" if most else last
