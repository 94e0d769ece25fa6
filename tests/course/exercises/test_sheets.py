"""What must hold of every sheet. Choose one with ``-k sheet02``."""

import json
import os
import re
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pytest

from lsqlearn.course.exercises import solved
from lsqlearn.course.exercises.catalogue import find_sheet, sheet_numbers
from lsqlearn.course.exercises.checking.audit import faults
from lsqlearn.course.exercises.checking.cases import arguments, draw_cases
from lsqlearn.course.exercises.notebook import build
from lsqlearn.course.exercises.values import parts
from tests.course.exercises.mutation.census import take_census

ROOT = Path(__file__).parents[3]
NAMES = Path(__file__).with_name("names")
SEEDS = range(int(os.environ.get("LSQLEARN_EXERCISE_SEEDS", "3")))
PROJECT = "17"


def pinned(number):
    path = NAMES / f"{number}.txt"
    return path.read_text().split() if path.exists() else []


# The pinned names give the list, so that collecting imports no sheet.
NUMBERS = sorted({*sheet_numbers(), *(path.stem for path in NAMES.glob("*.txt"))})
each_sheet = pytest.mark.parametrize("number", NUMBERS, ids=lambda number: f"sheet{number}")
each_exercise = pytest.mark.parametrize(
    ("number", "name"),
    [pytest.param(n, name, id=f"sheet{n}-{name}") for n in NUMBERS for name in pinned(n)],
)


@each_sheet
def test_the_names_that_saved_sheets_depend_on_are_unchanged(number):
    assert sorted(find_sheet(number).exercises) == sorted(pinned(number))


@each_exercise
def test_right_answers_pass_and_each_wrong_one_gets_its_diagnosis(number, name):
    sheet = find_sheet(number)
    assert list(faults(sheet, sheet.exercises[name], SEEDS)) == []


@each_exercise
def test_an_exercise_is_complete(number, name):
    exercise = find_sheet(number).exercises[name]
    assert len(exercise.mistakes) >= 2
    assert len(exercise.hints) >= 2
    assert exercise.alternatives
    assert exercise.solution.__doc__
    assert exercise.points > 0


@each_sheet
def test_a_sheet_mixes_the_three_kinds(number):
    kinds = {exercise.kind for exercise in find_sheet(number).exercises.values()}
    assert len(kinds) == (0 if number == PROJECT else 3)


@each_sheet
def test_the_maths_is_written_as_jupyterlab_typesets_it(number):
    sheet = find_sheet(number)
    texts = [cell["source"] for cell in build(sheet)["cells"] if cell["cell_type"] == "markdown"]
    texts += [hint for exercise in sheet.exercises.values() for hint in exercise.hints]
    texts += [problem.solution for problem in sheet.problems.values()]
    for text in texts:
        assert text.count("$") % 2 == 0, text
        # A control character is a \theta or a \frac in a string that is not raw.
        assert not re.search(r"\\\(|\\argmin|[\a\b\f\r\t\v]| {6,}(?:heta|au|imes)", text), text
    for exercise in sheet.exercises.values():
        assert not any("$" in diagnosis for diagnosis in exercise.mistakes)


@each_exercise
def test_no_mutant_that_behaves_differently_passes(number, name):
    """Add the input to the exercise's `edges`. If the mutant is right, it is an alternative."""
    sheet = find_sheet(number)
    census = take_census(sheet, sheet.exercises[name])
    assert census.killed
    assert census.escaped == []


def nested(kind):
    def convert(array):
        return kind(map(convert, array)) if array.ndim else array.item()

    return convert


# `check` takes each of these for the array that it holds, so the later cells must too.
CONTAINERS = {
    "lists": nested(list),
    "tuples": nested(tuple),
    "np.matrix": lambda array: np.asmatrix(array) if array.ndim == 2 else array,
}


def repacked(value, container):
    if isinstance(value, tuple):
        return tuple(repacked(part, container) for part in value)
    return container(value) if isinstance(value, np.ndarray) and value.ndim else value


def types_in(value):
    return [type(part) for part in parts(value)]


@each_sheet
@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_the_solved_sheet_runs_to_the_bottom_whatever_holds_the_numbers(
    number, monkeypatch, tmp_path
):
    """This reaches the cells under ``if solved(...)``, which the blank sheet skips."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: plt.close("all"))
    sheet, namespace = find_sheet(number), {"__name__": "__main__", "display": print}
    for cell in build(sheet, solutions=True)["cells"]:
        if cell["cell_type"] == "code":
            used = set(re.findall(r"solved\((\w+)\)", cell["source"])) & set(sheet.exercises)
            for container in CONTAINERS.values():
                if answers := repacking(sheet, used, namespace, container):
                    exec(cell["source"], namespace | answers | {"solved": callable})
            exec(cell["source"], namespace)
    assert [name for name in sheet.exercises if not solved(namespace[name])] == []


def repacking(sheet, names, namespace, container):
    """Those of these answers that the container changes, each made to return it."""
    answers = {}
    for name in names:
        exercise, answer = sheet.exercises[name], namespace[name]
        value = answer(*arguments(exercise, draw_cases(exercise, 0)[0].key))
        if types_in(repacked(value, container)) != types_in(value):
            answers[name] = lambda *given, f=answer, **named: repacked(
                f(*given, **named), container
            )
    return answers


@each_sheet
@pytest.mark.parametrize("solutions", [False, True])
def test_jupyter_and_nbgrader_accept_the_notebook(number, solutions):
    nbgraderformat = pytest.importorskip("nbgrader.nbgraderformat")
    notebook = nbformat.from_dict(build(find_sheet(number), solutions))
    assert len({cell.id for cell in notebook.cells}) == len(notebook.cells)
    nbformat.validate(notebook)
    nbgraderformat.MetadataValidator().validate_nb(notebook)


@each_sheet
def test_the_committed_notebook_matches_its_source(number):
    sheet = find_sheet(number)
    committed = json.loads((ROOT / "exercises" / f"{sheet.name}.ipynb").read_bytes())
    built = build(sheet)

    def essence(notebook):
        return [(c["cell_type"], "".join(c["source"]), c["metadata"]) for c in notebook["cells"]]

    assert essence(committed) == essence(built), f"run: lsqlearn sheets exercises --sheet {number}"
    assert committed["metadata"]["lsqlearn"] == built["metadata"]["lsqlearn"]
    assert f"(../notebooks/{sheet.name}.ipynb)" in built["cells"][0]["source"]
