"""A fit's numbers as a JSON file. Reading one runs no code, and needs no model function."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from lsqlearn.core.estimate import Estimate
from lsqlearn.core.history import History
from lsqlearn.core.noise import Likelihood, Whitening
from lsqlearn.core.uncertainty import Uncertainty

FORMAT, VERSION = "lsqlearn fit", 1
Loaded = TypeVar("Loaded", bound=Estimate)


def _floats(value: Any) -> Any:
    return np.array(value, float)


def _labels(value: Any) -> Any:
    return np.fromiter(value, object)


# Each field that is stored, and how it is read back. Any but the first seven may be null.
FIELDS: dict[str, Any] = {
    "names": lambda names: tuple(map(str, names)), "params": _floats, "cost": float,
    "converged": bool, "reason": str, "method": str, "residuals": _floats,
    "settings": dict, "derivatives": str, "scale": float, "y_name": str, "y_unit": str,
    "y": _floats, "weights": _floats, "root_weights": _floats, "robust_weights": _floats,
    "inliers": lambda flags: np.array(flags, bool), "data_sets": _labels, "row_names": _labels,
}  # fmt: skip
UNCERTAINTY = {"root": _floats, "noise": float, "dof": float, "null": _floats, "param_dof": _floats}
ERRORS = {"noise": float, "dof": float, "rank": int, "held": FIELDS["inliers"]}
STDERR = {"stderr": _floats}
LIKELIHOOD = {
    "absolute": bool, "whiten": lambda L: Whitening(_floats(L)), "counts": bool,
    "sigma_y": _floats, "sigma_x": _floats, "rank": int,
}  # fmt: skip
# These need the model, so they are worked out before it is left behind.
STATISTICS = {"r2": float, "leverage": _floats, "cooks_distance": _floats}


class ErrorsAlone(Uncertainty):
    """What is kept of a fit whose covariance matrix is too large to write."""

    rank: int = 0
    held: Any = None

    def __init__(self, noise: float, dof: float, rank: int, held: Any, stderr: Any = None) -> None:
        self.noise, self.dof, self.rank, self.held, self._stderr = noise, dof, rank, held, stderr

    def __repr__(self) -> str:
        return f"ErrorsAlone(noise={self.noise}, dof={self.dof})"

    def stderr(self) -> Any:
        return self._stderr

    @property
    def root(self) -> Any:  # type: ignore[override]
        raise ValueError(
            f"That needs covariances, and a saved fit of {len(self.held):,} parameters keeps only "
            "its standard errors. Take what you need before saving, or use pickle."
        )

    def cov(self) -> Any:
        return self.root


def save(fit: Estimate, path: Any) -> None:
    record = {"format": FORMAT, "version": VERSION, "stderr": fit.stderr} | _record(fit, FIELDS)
    try:
        record["uncertainty"] = fit.uncertainty and _record(fit.uncertainty, UNCERTAINTY)
    except ValueError:  # a large sparse fit has no whole covariance to write
        record |= {"uncertainty": None, "errors": _record(fit.uncertainty, ERRORS)}
    record["likelihood"] = fit.likelihood and _record(fit.likelihood, LIKELIHOOD)
    for name in STATISTICS:
        with suppress(ValueError):
            record[name] = getattr(fit, name)
    Path(path).write_text(json.dumps(_plain(record), allow_nan=False) + "\n", encoding="utf-8")


def load(path: Any, kind: type[Loaded]) -> Loaded:
    try:
        record = json.loads(Path(path).read_bytes())
        if record["format"] != FORMAT:
            raise ValueError("it is in another format")
        if record["version"] > VERSION:
            raise ValueError(f"it is of version {record['version']}, so upgrade lsqlearn")
        fit = kind(**_fields(record, FIELDS), history=History())
        if record["uncertainty"] is not None:
            fit.uncertainty = Uncertainty(**_fields(record["uncertainty"], UNCERTAINTY))
        elif "errors" in record:
            fit.uncertainty = ErrorsAlone(**_fields(record | record["errors"], ERRORS | STDERR))
        if record["likelihood"] is not None:
            fit.likelihood = Likelihood(**_fields(record["likelihood"], LIKELIHOOD))
        vars(fit).update(_fields(record, STATISTICS))
        if len({len(each) for each in (fit.names, fit.params, fit.stderr) if each is not None}) > 1:
            raise ValueError("its names, parameters and errors differ in number")
    except (ValueError, TypeError, KeyError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} cannot be read as a saved fit: {cause}.") from error
    return fit


def _record(source: Any, fields: dict[str, Any]) -> dict[str, Any]:
    return {name: getattr(source, name) for name in fields}


def _fields(record: dict[str, Any], readers: dict[str, Any]) -> dict[str, Any]:
    return {key: read(record[key]) for key, read in readers.items() if record.get(key) is not None}


def _plain(value: Any) -> Any:
    """What JSON can hold. It has no NaN or infinity, so those become "nan", "inf" and "-inf"."""
    value = value.L if isinstance(value, Whitening) else value
    value = value.tolist() if hasattr(value, "tolist") and not hasattr(value, "units") else value
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    is_number = isinstance(value, int) or isinstance(value, float) and abs(value) < np.inf
    return value if value is None or is_number else str(value)
