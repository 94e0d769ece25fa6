"""What `check` leaves behind, so that ``lsqlearn progress`` can tell the truth without a kernel.

A record ties a verdict to a fingerprint of the code that earned it, with every helper that the
code uses. An edit therefore voids the verdict. Each record goes into the check's output, which
travels with the notebook, and into a file beside it, which is there even if the sheet is not saved.
"""

import hashlib
import inspect
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from lsqlearn.course.exercises.checking.watch import current_shell
from lsqlearn.course.exercises.progress.saved import as_source, definition, statements
from lsqlearn.course.exercises.sheet import Sheet

VERSION = 1
FOLDER = ".lsqlearn-checks"


def fingerprint(cells: Iterable[str], name: str) -> str:
    """Blind to comments and layout."""
    return hashlib.sha256(ascii(as_source(definition(cells, name))).encode()).hexdigest()[:16]


def keep(folder: Path, sheet: Sheet, name: str, answer: Any, passed: bool) -> dict[str, Any] | None:
    """Record a verdict, if the answer came from the cells that this kernel has run."""
    shell = current_shell()
    history = list(shell.history_manager.input_hist_raw) if shell else []
    code = as_source(definition(history, name))
    if not code or _live_source(answer, name) not in code:
        return None
    record = {
        "version": VERSION,
        "exercise": name,
        "code": fingerprint(history, name),
        "passed": passed,
    }
    with suppress(OSError):  # in a read-only folder, the output's copy must do
        (folder / FOLDER).mkdir(exist_ok=True)
        with _file(folder, sheet).open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")
    return record


def verdicts(folder: Path, sheet: Sheet, name: str, in_outputs: Iterable[Any]) -> dict[str, bool]:
    """Whether each version of an answer passed, by fingerprint, with the newest last."""
    records = list(in_outputs)
    with suppress(OSError):
        for line in _file(folder, sheet).read_bytes().splitlines():
            with suppress(ValueError):
                records.append(json.loads(line))
    found: dict[str, bool] = {}
    for record in records:
        readable = isinstance(record, dict) and record.get("version") == VERSION
        if readable and record.get("exercise") == name:
            found.pop(code := str(record.get("code")), None)
            found[code] = record.get("passed") is True
    return found


def _file(folder: Path, sheet: Sheet) -> Path:
    return folder / FOLDER / f"{sheet.name}.jsonl"


def _live_source(answer: Any, name: str) -> str:
    """The `def` in force. It is an older one if its cell failed before reaching the new one."""
    with suppress(OSError, TypeError):
        if getattr(answer, "__name__", None) == name and answer.__module__ == "__main__":
            return as_source(statements(inspect.getsource(answer)))
    return ""
