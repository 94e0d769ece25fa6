"""Noticing that a function is an old version, left behind when the cell that replaces it failed."""

import ast
import re
from typing import Any

from lsqlearn.course.exercises.progress.saved import bound_names, definition, statements

_DEF = re.compile(r"(?m)^[ \t]*def\s+(\w+)")


class Leftovers:
    """Listens to a kernel's cells. A name is stale from such a failure until it is bound again."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._before: dict[str, Any] = {}
        self._defined_by: dict[str, set[str]] = {}
        self._stale: dict[str, tuple[Any, str]] = {}
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._after_cell)

    def complaint(self, name: str) -> str | None:
        """What to tell the learner, if this answer or a helper that it uses is stale."""
        code = definition(self._shell.history_manager.input_hist_raw, name)
        for used in [name, *sorted(set().union(*map(bound_names, code)))]:
            if used in self._stale and self._shell.user_ns.get(used) is self._stale[used][0]:
                return (
                    f"The cell that defines `{used}` failed with {self._stale[used][1]} when you "
                    "last ran it, so Python still holds an older version. Mend that cell, run it, "
                    "and check again."
                )
        return None

    def _before_cell(self, info: Any) -> None:
        code = statements(info.raw_cell)
        names = {step.name for step in code if isinstance(step, ast.FunctionDef)}
        if not code:  # The `def` itself may be what is broken, so go by the cell's last run too.
            names = {*_DEF.findall(info.raw_cell), *self._defined_by.get(info.cell_id, ())}
        if info.cell_id:
            self._defined_by[info.cell_id] = names
        namespace = self._shell.user_ns
        self._before = {name: namespace[name] for name in names if name in namespace}

    def _after_cell(self, result: Any) -> None:
        error = result and (result.error_before_exec or result.error_in_exec)
        for name, function in self._before.items():
            if error and self._shell.user_ns.get(name) is function:
                self._stale[name] = function, type(error).__name__
        self._before = {}
