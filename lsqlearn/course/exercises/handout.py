"""The students' copy of a teacher's sheet, which holds no solution and no model answer.

It is written afresh from a list of what may travel: the texts, the stubs and the hints, and what
the solution and each mistake returned on one set of inputs. `check` judges from that recording.
"""

import ast
import pprint
import secrets
import sys
from collections.abc import Callable, Sequence
from dataclasses import astuple, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lsqlearn.course.exercises import source
from lsqlearn.course.exercises.catalogue import choose_sheets, find_sheet
from lsqlearn.course.exercises.checking.attempt import Outcome
from lsqlearn.course.exercises.checking.cases import arguments, draw_cases
from lsqlearn.course.exercises.checking.diagnosis import traces_of_mistakes
from lsqlearn.course.exercises.notebook import called_by
from lsqlearn.course.exercises.parcel import Packer, unpack
from lsqlearn.course.exercises.problems import Problem
from lsqlearn.course.exercises.replies import KEPT
from lsqlearn.course.exercises.rules import Rule
from lsqlearn.course.exercises.session import PRACTICE_SEED
from lsqlearn.course.exercises.sheet import Cell, Exercise, Recording, Sheet
from lsqlearn.course.exercises.values import from_json, to_json

VERSION = 1
HEADING = "# Written by `lsqlearn sheets` for students. `check` needs it beside the notebook."


class Withheld(Exercise):
    """An exercise whose solution is only its stub."""

    stub: str

    @property
    def name(self) -> str:
        return self._stub_node.name

    @property
    def parameters(self) -> list[str]:
        given = self._stub_node.args
        named = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
        return [argument.arg for argument in named if argument]

    @property
    def stub_text(self) -> str:
        return self.stub

    @property
    def _stub_node(self) -> Any:
        return source.parse(self.stub).body[0]


def is_students_copy(file: Path) -> bool:
    return file.read_bytes().startswith(HEADING.encode())


def teachers_sheets(names: Sequence[str], weeks: Sequence[int], plan: str | None) -> list[Sheet]:
    """The sheets that a teacher's command names."""
    sheets = choose_sheets(names, weeks, plan)
    for sheet in sheets:
        if sheet.file and is_students_copy(Path(sheet.file)):
            raise ValueError(f"{sheet.file} is the students' copy. Give the file that you wrote.")
    return sheets


def students_file(sheet: Sheet) -> str:
    about = {name: getattr(sheet, name) for name in ("name", "title", "introduction", "imports")}
    data = {
        "version": VERSION,
        "sheet": about | {"chapter": sheet.chapter},
        "contents": [_public(part, sheet) for part in sheet.contents],
        "problems": [astuple(replace(p, solution=KEPT)) for p in sheet.problems.values()],
    }
    listing = pprint.pformat(data, width=100, sort_dicts=False)
    return f"{HEADING}\nfrom {__name__} import restore\n\nsheet = restore({listing})\n"


def hidden_tests(sheet: Sheet) -> dict[str, str]:
    """Lines that make nbgrader mark on inputs that the students' copy does not hold."""
    lines = {}
    for name, exercise in sheet.exercises.items():
        call = called_by(sheet), name, _record(sheet, exercise, secrets.randbits(62))
        lines[name] = f"from {__name__} import use_recording\nuse_recording{call!r}\n"
    return lines


def _public(part: Cell | Exercise, sheet: Sheet) -> dict[str, Any]:
    if isinstance(part, Cell):
        shown = "" if part.kind == "written" else part.source
        return {"kind": part.kind, "source": shown, "name": part.name, "points": part.points}
    if source.BEGIN in part.stub_text or source.END in part.stub_text:
        raise ValueError(
            f"{part.name} would be handed out with part of its solution. Put each "
            f"`{source.BEGIN}` and `{source.END}` on a line of its own, spelled just so."
        )
    return {name: getattr(part, name) for name in ("title", "kind", "points", "text")} | {
        "hints": list(part.hints),
        "edges": [rule for rule, _ in part.edges],
        "stub": part.stub_text,
        "rule": (
            part.rule.library_is_open,
            part.rule.allow,
            part.rule.forbid,
            part.rule.scipy_solvers_named(),
        ),
        "recording": _record(sheet, part, PRACTICE_SEED),
    }


def _record(sheet: Sheet, exercise: Exercise, seed: int) -> dict[str, Any]:
    packer, cases = Packer(sheet), draw_cases(exercise, seed)
    try:
        inputs = [packer.pack(arguments(exercise, case.key)) for case in cases]
        compare = packer.pack(exercise.compare)
        _check_for_solutions(sheet, packer.sources)
    except ValueError as error:
        raise ValueError(
            f"Students need the inputs and the comparison of {exercise.name}, but {error}."
        ) from error
    results = {
        "expected": [to_json(case.expected) for case in cases],
        "mistakes": {
            words: [(to_json(trace.value), trace.trouble, trace.detail) for trace in traces]
            for words, traces in traces_of_mistakes(exercise, cases).items()
        },
    }
    return {
        "code": packer.sources,
        "needs": sorted(packer.called - {exercise.name}),
        "keys": [case.key for case in cases],
        "inputs": inputs,
        "compare": compare,
        "results": packer.pack(results),
    }


def _check_for_solutions(sheet: Sheet, sources: Sequence[str]) -> None:
    """Refuse code that repeats all that a learner is asked to write."""

    def formulas(text: str) -> set[str]:
        kinds = ast.BinOp | ast.Call | ast.Compare
        return {ast.dump(node) for node in ast.walk(source.parse(text)) if isinstance(node, kinds)}

    given = [c.source for c in sheet.contents if isinstance(c, Cell) and c.kind == "given"]
    travelling = set().union(*map(formulas, sources)) - set().union(*map(formulas, given))
    for name, exercise in sheet.exercises.items():
        hidden = formulas(exercise.solution_text) - formulas(exercise.stub_text)
        if hidden and hidden <= travelling:
            raise ValueError(
                f"their code spells out the solution of {name}. Call {name}(...) there, or use "
                "the `expected` that a complaint is given"
            )


# Sheets that have been handed out call the two below by name.


def restore(data: dict[str, Any]) -> Sheet:
    if data["version"] > VERSION:
        raise ValueError("This sheet was made with a later lsqlearn. Update yours.")
    sheet = Sheet(**data["sheet"])
    sheet.contents = [_withheld(p) if "stub" in p else Cell(**p) for p in data["contents"]]
    sheet.problems = {row[0]: Problem(*row) for row in data["problems"]}
    return sheet


def use_recording(file: str, name: str, record: dict[str, Any]) -> None:
    _play(find_sheet(file).exercises[name], record)


def _withheld(data: dict[str, Any]) -> Withheld:
    texts = {name: data[name] for name in ("title", "kind", "points", "text", "hints")}
    absent: dict[str, Any] = dict.fromkeys(["solution", "inputs", "compare"], _kept)
    exercise = Withheld(
        **texts, **absent, mistakes={}, alternatives=(), rule=Rule(*data["rule"]), exact_inputs=True
    )
    exercise.stub, exercise.edges = data["stub"], [(rule, ()) for rule in data["edges"]]
    exercise.compiled = exercise.stub.startswith(source.NJIT)
    _play(exercise, data["recording"])
    return exercise


def _kept(*_: Any) -> Any:
    raise ValueError(KEPT)


def _play(exercise: Exercise, record: dict[str, Any]) -> None:
    def opened(parcel: str) -> Any:
        return unpack(parcel, record["code"], partial(_stand_in, exercise))

    results, keys = opened(record["results"]), record["keys"]
    exercise.compare = opened(record["compare"])
    exercise.recording = Recording(
        {key: partial(opened, parcel) for key, parcel in zip(keys, record["inputs"], strict=True)},
        dict(zip(keys, map(from_json, results["expected"]), strict=True)),
        {
            words: [Outcome(from_json(value), *trouble) for value, *trouble in traces]
            for words, traces in results["mistakes"].items()
        },
        record["needs"],
    )


def _stand_in(exercise: Exercise, name: str) -> Callable[..., Any]:
    """A solution that the check calls: its recorded value, or else the learner's own answer."""

    def solution(*inputs: Any, **named: Any) -> Any:
        for case in draw_cases(exercise, PRACTICE_SEED) if name == exercise.name else ():
            recorded = arguments(exercise, case.key)
            if len(inputs) == len(recorded) and all(map(_same_input, inputs, recorded)):
                return case.expected
        return getattr(sys.modules["__main__"], name)(*inputs, **named)

    return solution


def _same_input(one: Any, other: Any) -> bool:
    if callable(one) or isinstance(one, np.random.Generator):
        return type(one) is type(other)
    return np.array_equal(one, other) if isinstance(one, np.ndarray) else one == other
