"""Checks of the keywords that choose and tune a nonlinear fit."""

from typing import Any

from lsqlearn.core.inputs.checks import choice, count, number
from lsqlearn.core.losses import Loss
from lsqlearn.core.record import Record
from lsqlearn.nonlinear.steps.methods import (
    DOGLEG,
    GAUSS_NEWTON,
    GRADIENT_DESCENT,
    LM,
    METHODS,
    NEWTON,
    Settings,
)

# For each method: the keyword that sets its first control, and that control's default. Descent
# stops a little short of the Cauchy point, which breaks up its zigzag.
CONTROLS = {
    GRADIENT_DESCENT: ("eta", 0.9), NEWTON: ("eta", 1.0), GAUSS_NEWTON: ("eta", 1.0),
    LM: ("mu", 1e-3), DOGLEG: ("delta", 0.0),
}  # fmt: skip
_DESCENT_KEYWORDS = ("batch_size", "learning_rate", "seed")
# Allowing fewer iterations than this cuts a run short on purpose.
SHORT_RUN = 100


class Options(Record):
    """``retry`` allows a search after an unsound end. ``seed`` is for descent in batches.

    ``sparse`` is None to go by size and fill. A loss judges ``width`` residuals at a time.
    ``given`` has the keywords that the user set.
    """

    settings: Settings
    retry: bool
    loss: Loss | None = None
    scale: float | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    seed: int = 0
    sparse: bool | None = None
    jac_sparsity: Any = None
    width: int = 1
    given: frozenset[str] = frozenset()


def _default_options(method: int | None) -> Options:
    tolerance, limit = (1e-8, 20_000) if method == GRADIENT_DESCENT else (1e-11, 3000)
    settings = Settings(method, CONTROLS[method][1], tolerance, limit, True, method is LM)
    return Options(settings, retry=method in (LM, DOGLEG))


_DEFAULTS = {method: _default_options(method) for method in METHODS.values()}


def checked_options(method: Any, loss: Any, given: dict[str, Any], unit: Any = None) -> Options:
    """``given`` holds the keywords that tune the iteration, and ``unit`` is that of y."""
    code = METHODS[choice(method, "method", METHODS)]
    options = _DEFAULTS[code]
    if loss is None and not given:
        return options

    keyword, descent = CONTROLS[code][0], code == GRADIENT_DESCENT
    _, control, tolerance, limit, _, _ = options.settings
    given = {name: value for name, value in given.items() if value is not None}
    by_hand = given.keys() - {"tolerance", "scale", "max_iterations", "sparse", "jac_sparsity"}
    keywords = frozenset(given)
    settings = Settings(
        code,
        number(given.pop(keyword), keyword, above=0) if keyword in given else control,
        number(given.pop("tolerance", tolerance), "tolerance", at_least=0, below=1),
        count(given.pop("max_iterations", limit), "max_iterations", at_least=0),
        bool(given.pop("scaling", True)),
        code is LM and bool(given.pop("acceleration", True)),
    )
    # Whoever sets the iteration up by hand, or cuts it short, wants to see it and no other.
    retry = options.retry and not by_hand and settings.max_iterations >= SHORT_RUN
    extra: dict[str, Any] = {"retry": bool(given.pop("retry", retry)), "given": keywords}
    extra["jac_sparsity"] = given.pop("jac_sparsity", None)
    if "sparse" in given:
        extra["sparse"] = bool(given.pop("sparse"))
    if loss is not None:
        extra["loss"] = Loss(loss)
        if "scale" in given:
            extra["scale"] = number(given.pop("scale"), "scale", above=0, unit=unit)
    if descent:
        extra["seed"] = count(given.pop("seed", 0), "seed", at_least=0)
        if "batch_size" in given:
            extra["batch_size"] = count(given.pop("batch_size"), "batch_size")
        if "learning_rate" in given:
            extra["learning_rate"] = number(given.pop("learning_rate"), "learning_rate", above=0)
    if given:
        raise _unexpected(next(iter(given)), method)
    return Options(settings, **extra)


def _unexpected(keyword: str, method: str) -> Exception:
    needs = {
        "mu": 'method="lm"',
        "acceleration": 'method="lm"',
        "delta": 'method="dogleg"',
        "eta": 'method="gauss-newton", "newton" or "gradient-descent"',
        **dict.fromkeys(_DESCENT_KEYWORDS, 'method="gradient-descent"'),
    }
    if keyword == "scale":
        return ValueError("scale belongs to a robust loss, but no loss was given.")
    if keyword in needs:
        return ValueError(f"{keyword} needs {needs[keyword]}, but method is {method!r}.")
    instead = {
        **dict.fromkeys(("maxfev", "max_nfev"), " Leave it out, or limit max_iterations."),
        "f_scale": ' For the same fit, use scale=f_scale with loss=lsq.Loss("huber", tuning=1).',
        "weights": " Use sigma, which is 1/√weight.",
        "args": " Bind the arguments with a lambda or functools.partial.",
        **dict.fromkeys(("ftol", "xtol", "gtol"), " Use tolerance."),
        **dict.fromkeys(("nan_policy", "missing"), " Mask the gaps: np.ma.masked_invalid(y)."),
    }
    mend = instead.get(keyword, " A parameter's start goes in p0.")
    return TypeError(f"There is no keyword {keyword!r}.{mend}")


def require_function(function: Any, name: str) -> None:
    if not callable(function):
        raise ValueError(f"{name} must be a function, but it is a {type(function).__name__}.")
