"""Reading the reference data, which is kept outside the repository."""

import json
import os
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

FOLDER = Path(os.environ.get("LSQLEARN_REFERENCE_DATA", Path(__file__).parents[2] / "shared"))


def nist(kind: str) -> list[dict[str, Any]]:
    """NIST's "linear" or "nonlinear" problems, or none if the folder is absent."""
    path = FOLDER / "nist" / f"{kind}.json"
    return json.loads(path.read_bytes()) if path.is_file() else []


def cases() -> list[dict[str, Any]]:
    """Small inputs of kinds that users have reported, each with its right answer."""
    return [json.loads(path.read_bytes()) for path in sorted(FOLDER.glob("cases/*.json"))]


def script(name: str) -> dict[str, Any]:
    """What one of the folder's Python files defines, or nothing if the folder is absent."""
    path = FOLDER / name
    return runpy.run_path(str(path)) if path.is_file() else {}


def model_of(description: dict[str, Any]) -> Callable[..., Any]:
    """The function whose formula a NIST problem or a case gives as text."""
    return eval(f"lambda x, {', '.join(description['names'])}: {description['model']}", {"np": np})


def digits(found: ArrayLike, certified: ArrayLike, cap: float) -> float:
    """Digits of agreement in the worst entry: −log₁₀ of its relative error, from 0 to ``cap``."""
    error = np.max(np.abs(np.subtract(found, certified) / certified))
    return float(np.clip(-np.log10(max(error, 10.0**-cap)), 0, cap)) if error < np.inf else 0.0
