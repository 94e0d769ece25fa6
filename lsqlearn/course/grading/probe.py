"""The grader's part inside a student's kernel: it calls answers, and writes down what they return.

It is never told what they should return.
"""

import ctypes
import json
import os
import sys
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from lsqlearn.course.exercises.catalogue import find_sheet
from lsqlearn.course.exercises.checking.attempt import Outcome, attempt
from lsqlearn.course.exercises.checking.cases import Key
from lsqlearn.course.exercises.checking.watch import current_shell
from lsqlearn.course.exercises.values import from_json, to_json
from lsqlearn.course.grading.forgiving_imports import ForgivingImports, with_cause

MOST_REPORT_BYTES = 32 * 2**20
MOST_FILE_BYTES = 2**30
_PR_SET_CHILD_SUBREAPER = 36


def call(function: str, *arguments: Any) -> str:
    """A cell that calls a function of this module, whatever names the student has taken."""
    return f"__import__({__name__!r}, fromlist=['_']).{function}(*{arguments!r})"


def prepare() -> None:
    """Nobody reads a kernel's output, so a flood of it is stopped at the source."""
    shell = current_shell()
    sys.stdout, sys.stderr = (
        open(os.devnull, "w", encoding="utf-8", errors="replace")  # noqa: SIM115
        for _ in range(2)
    )
    shell.display_pub.publish = lambda *args, **kwargs: None
    shell.ast_node_interactivity = "none"
    shell.InteractiveTB.set_mode("Minimal")
    shell.ask_exit = sys.exit  # an error in this cell, not a kernel that dies during the next
    if sys.platform == "linux":
        import resource

        # Orphans stay among the kernel's descendants, where the grader finds them.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if resource.getrlimit(resource.RLIMIT_FSIZE)[1] == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_FSIZE, (MOST_FILE_BYTES, MOST_FILE_BYTES))


def forgive_imports() -> None:
    current_shell().ast_transformers.append(ForgivingImports())


def report(
    sheet: str, name: str, keys: Sequence[Key], compiled: bool, seconds: float, file: str
) -> None:
    answer = current_shell().user_ns.get(name)
    outcomes = []
    if callable(answer):
        outcomes = attempt(find_sheet(sheet).exercises[name], answer, keys, compiled, seconds)
    rows = [vars(o) | {"value": to_json(o.value), "detail": with_cause(o.detail)} for o in outcomes]
    Path(file).write_text(json.dumps(rows), encoding="ascii")


def read_report(file: Path) -> list[Outcome] | None:
    """Empty if there was no such function, and None if the report is unusable.

    It comes from the student's process, so it is data to be checked, and never a pickle.
    """
    texts = [field.name for field in fields(Outcome) if field.type is str]
    try:
        if not file.is_file() or file.stat().st_size > MOST_REPORT_BYTES:
            return None
        return [
            Outcome(
                from_json(row["value"]),
                jitted=bool(row["jitted"]),
                **{name: str(row[name])[:400] for name in texts},
            )
            for row in json.loads(file.read_bytes())
        ]
    except (OSError, ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return None
