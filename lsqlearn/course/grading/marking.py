"""Marking one saved sheet.

Its cells run from the top, and each answer is tried as soon as it is defined, so that nothing
further down can spoil it. One that fails is tried again at the end, in case its helpers come later.
When a cell or an answer takes the kernel with it, the sheet starts again without the culprit.
"""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from uuid import uuid4

from lsqlearn.course.exercises.checking.attempt import Outcome
from lsqlearn.course.exercises.checking.cases import Key
from lsqlearn.course.exercises.checking.judge import judge
from lsqlearn.course.exercises.checking.troubles import TROUBLES
from lsqlearn.course.exercises.notebook import build
from lsqlearn.course.exercises.progress.handed_in import files_in
from lsqlearn.course.exercises.progress.saved import (
    Saved,
    as_source,
    bound_names,
    definition,
    is_stub,
    mentions_def,
    only_definitions,
    statements,
)
from lsqlearn.course.exercises.replies import example
from lsqlearn.course.exercises.sheet import Exercise, Sheet
from lsqlearn.course.grading import probe
from lsqlearn.course.grading.kernel import Kernel, KernelLost, Limits

LONGEST_EXAMPLE = 5_000
MOST_LOST_CELLS = 3
MOST_RETRIED = 100
MOST_COMPANIONS = 200
MOST_COMPANION_BYTES = 50 * 2**20


@dataclass(frozen=True)
class Mark:
    """``example`` is the smallest input on which the answer failed."""

    points: int
    feedback: str
    example: str = ""


class _NoAnswer(Exception):
    """There is nothing to judge. The message is the feedback."""


def mark_sheet(sheet: Sheet, saved: Saved, limits: Limits, seed: int) -> dict[str, Mark]:
    blank = {cell["source"] for cell in build(sheet)["cells"] if cell["cell_type"] == "code"}
    if not sheet.exercises or all(cell.strip() in blank or not cell.strip() for cell in saved.code):
        return dict.fromkeys(sheet.exercises, Mark(0, "Not attempted: the sheet is untouched."))
    return _Marking(sheet, saved, limits, seed).finish()


class _Marking:
    def __init__(self, sheet: Sheet, saved: Saved, limits: Limits, seed: int) -> None:
        self._sheet, self._saved, self._limits, self._seed = sheet, saved, limits, seed
        self._cells = _without_replaced_stubs(saved.code, sheet)
        # The last cell that defines each answer.
        self._homes = {
            name: index
            for index, cell in enumerate(self._cells)
            for name in sheet.exercises
            if mentions_def(cell, name)
        }
        self._errors: dict[int, str] = {}
        self._losses: dict[int, str] = {}
        self._marks: dict[str, Mark] = {}
        self._settled: set[str] = set()

    def finish(self) -> dict[str, Mark]:
        while self._unsettled():
            with suppress(KernelLost), Kernel(self._limits) as kernel:
                self._furnish(kernel)
                self._run_sheet(kernel)
        return {name: self._explained(name) for name in self._sheet.exercises}

    def _unsettled(self) -> list[Exercise]:
        return [e for name, e in self._sheet.exercises.items() if name not in self._settled]

    def _furnish(self, kernel: Kernel) -> None:
        """Restore the sheet's locked cells, then bring the files that lay beside the notebook."""
        own = Path(self._sheet.file) if self._sheet.file else None
        if own:
            shutil.copyfile(own, kernel.folder / own.name)
        for cell in build(self._sheet)["cells"]:
            role = cell["metadata"].get("nbgrader", {})
            if role.get("locked") and not role["grade"]:
                kernel.set_up(cell["source"])
        kernel.set_up(probe.call("forgive_imports"))
        _copy_companions(self._saved.path.parent, kernel.folder)

    def _run_sheet(self, kernel: Kernel) -> None:
        for index in range(len(self._cells)):
            if not self._unsettled():
                return
            if self._cells[index].strip():
                self._run_cell(kernel, index)
            for exercise in self._unsettled():
                if self._homes.get(exercise.name) == index and exercise.name not in self._marks:
                    self._try(kernel, exercise)
        for exercise in self._unsettled():
            self._settled.add(exercise.name)
            self._try(kernel, exercise)

    def _run_cell(self, kernel: Kernel, index: int) -> None:
        try:
            if error := kernel.run(self._cells[index]):
                self._errors.setdefault(index, f"stopped with {error}")
                # What comes after the failing line may still be a right answer.
                if kernel.run(definitions := only_definitions(self._cells[index])):
                    for statement in statements(definitions)[:MOST_RETRIED]:
                        kernel.run(as_source([statement]))
        except KernelLost as lost:
            self._cells[index] = (
                "" if index in self._losses else only_definitions(self._cells[index])
            )
            self._losses[index] = str(lost)
            if len(self._losses) == MOST_LOST_CELLS:  # so that no sheet can take all night
                self._cells[index + 1 :] = map(only_definitions, self._cells[index + 1 :])
            elif len(self._losses) > 2 * MOST_LOST_CELLS:
                self._cells[index:] = [""] * len(self._cells[index:])
            raise

    def _try(self, kernel: Kernel, exercise: Exercise) -> None:
        name = exercise.name

        def run(keys: Sequence[Key], compiled: bool) -> list[Outcome]:
            file = kernel.private / f"{uuid4().hex}.json"
            # One call gets a share of the limit, so that a loop is caught with its line.
            request = name, list(keys), compiled, self._limits.seconds / 4, str(file)
            error = kernel.run(probe.call("report", self._sheet.file or self._sheet.name, *request))
            outcomes = probe.read_report(file)
            if outcomes is None:
                raise _NoAnswer(f"The answer could not be run ({error or 'no report'}).")
            if not outcomes:
                raise _NoAnswer(f"The sheet defines no function `{name}`.")
            return outcomes

        try:
            verdict = judge(exercise, run, self._seed)
        except _NoAnswer as absence:
            self._marks.setdefault(name, Mark(0, str(absence)))
            return
        except KernelLost as lost:
            self._marks[name] = Mark(0, f"The answer {lost}.")
            self._settled.add(name)
            raise
        quote = f" ({'; '.join(verdict.quote.splitlines())})" if verdict.quote else ""
        if verdict:
            self._marks[name] = Mark(exercise.points, "Correct.")
        elif verdict.status == "todo" and self._is_blank(exercise):
            self._marks[name] = Mark(0, "Not attempted.")
        else:
            shown = example(exercise, verdict)[:LONGEST_EXAMPLE] if verdict.inputs else ""
            self._marks[name] = Mark(0, (verdict.message + quote)[:LONGEST_EXAMPLE], shown)
        if verdict or verdict.message.startswith(TROUBLES["timeout"]):
            self._settled.add(name)

    def _is_blank(self, exercise: Exercise) -> bool:
        code = definition(self._cells, exercise.name)
        return bool(code) and is_stub(code[0], exercise)

    def _explained(self, name: str) -> Mark:
        """Add what befell the answer's own cell and, if it failed, the cells it may rely on."""
        mark, home = self._marks[name], self._homes.get(name)
        mishaps = self._errors | self._losses
        undefined = "defines no function" in mark.feedback or "NameError" in mark.feedback
        if home in mishaps:
            relevant = [home]
        elif mark.points:
            relevant = []
        else:
            # Check cells fail for want of the answer, and so explain nothing.
            causes = [
                k for k in self._errors if not mishaps[k].startswith("stopped with NameError")
            ]
            relevant = [*self._losses, *(causes if undefined else [])][:3]
        notes = [f"Code cell {index + 1} {mishaps[index]}." for index in relevant]
        return replace(mark, feedback=" ".join([mark.feedback, *notes]))


def _without_replaced_stubs(cells: Sequence[str], sheet: Sheet) -> list[str]:
    """An answer written in a new cell must not be undone by the stub that was left below it."""
    cells = list(cells)
    for name, exercise in sheet.exercises.items():
        bindings = [
            (index, statement)
            for index, cell in enumerate(cells)
            for statement in statements(cell)
            if name in bound_names(statement)
        ]
        stubs = [binding for binding in bindings if is_stub(binding[1], exercise)]
        for index, stub in stubs if len(stubs) < len(bindings) else ():
            lines = cells[index].split("\n")
            first = min(node.lineno for node in [stub, *getattr(stub, "decorator_list", [])])
            gone = slice(first - 1, stub.end_lineno)
            lines[gone] = [""] * len(lines[gone])
            cells[index] = "\n".join(lines)
    return cells


def _copy_companions(source: Path, target: Path) -> None:
    """A student's own modules and data, within reason."""
    room = MOST_COMPANION_BYTES
    for path in islice((p for p in files_in(source) if p.suffix != ".ipynb"), MOST_COMPANIONS):
        copy = target / path.relative_to(source)
        with suppress(OSError):
            size = path.stat().st_size
            if size <= room and not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
                room -= size
