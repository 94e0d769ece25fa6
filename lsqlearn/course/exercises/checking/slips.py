"""Slips of NumPy that any exercise invites, made by rewriting its solution."""

import ast
from functools import partial

from lsqlearn.course.exercises.source import Variant, parse

SLIPS = {
    "You invert a matrix entry by entry. `A ** -1` and `1 / A` take the reciprocal of each entry, "
    "which is the inverse only if A is 1 × 1. Use `np.linalg.solve(A, b)`.": {
        "np.linalg.inv": "lambda A: 1 / A",
        "np.linalg.solve": "lambda A, b: (1 / A) @ b",
        "np.linalg.lstsq": "lambda A, b, rcond=None: [(1 / (A.T @ A)) @ A.T @ b]",
    },
    "You take a mean where the median is needed. One wild value can drag a mean anywhere.": {
        "np.median": "np.mean",
    },
    "Your logarithm is to base 10. The natural one is `np.log`.": {"np.log": "np.log10"},
}
"""Each diagnosis, with what takes the place of which function."""


def possible_in(solution: str) -> dict[str, Variant]:
    return {
        diagnosis: partial(_with_stand_ins, stand_ins)
        for diagnosis, stand_ins in SLIPS.items()
        if any(f"{function}(" in solution for function in stand_ins)
    }


def _with_stand_ins(stand_ins: dict[str, str], solution: str) -> str:
    tree = parse(solution)
    for call in [node for node in ast.walk(tree) if isinstance(node, ast.Call)]:
        if stand_in := stand_ins.get(ast.unparse(call.func)):
            call.func = ast.parse(stand_in, mode="eval").body
    return ast.unparse(tree)
