"""A sheet as a teacher might write it, who has not copied the manual's example to the letter."""

from functools import partial

import numpy as np
import pytest

from lsqlearn.course.exercises.authoring import Sheet, body, edit, points
from lsqlearn.course.exercises.checking.audit import faults, judge_text
from lsqlearn.course.exercises.notebook import build


@pytest.fixture
def sheet():
    return Sheet("own", "", "", imports="from numba import njit")


@pytest.fixture
def declare(sheet):
    plain = {"kind": "derivation", "points": 1, "text": "", "hints": [], "mistakes": {}}
    return partial(sheet.exercise, "", inputs=points, **plain)


def test_any_layout_of_a_def_is_shown_whole_without_its_annotations(sheet, declare):
    # fmt: off
    @sheet.given
    def half(v: float) -> float: return v / 2

    @declare(mistakes={"No half.": edit("half(total)", "total")})
    def cost(x: np.ndarray,  # the inputs:
             y, unit: str = "µ#") -> float:  # in any unit
        def square(v: float): return v * v
        total = 0.0
        for miss in x - y:
            total += square(miss)
        return half(total)
    # fmt: on

    exercise = sheet.exercises["cost"]
    assert sheet.contents[0].source == "def half(v):\n    return v / 2\n"
    assert exercise.solution_text.startswith(
        "def cost(x, y, unit='µ#'):\n    def square(v):\n        return v * v\n    total = 0.0\n"
    )
    assert "square" not in exercise.stub_text
    assert list(faults(sheet, exercise, [0])) == []


def test_a_compiled_exercise_needs_no_docstring(sheet, declare):
    @declare(compiled=True, mistakes={"That is y.": body("return y.sum()")})
    def total(x, y):
        return x.sum()

    exercise = sheet.exercises["total"]
    assert exercise.stub_text.startswith("@njit\ndef total(x, y):\n    # YOUR CODE HERE")
    assert list(faults(sheet, exercise, [0])) == []


@pytest.mark.parametrize("forbid", ["numpy.polyfit", ["np.polyfit"], "np.polyfit"])
def test_a_function_is_forbidden_as_the_teacher_would_name_it(sheet, declare, forbid):
    @declare(forbid=forbid, allow="lsq.ols", hints="Centre x.")
    def slope(x, y):
        return np.cov(x, y)[0, 1] / np.var(x, ddof=1)

    exercise = sheet.exercises["slope"]
    verdict_on = partial(judge_text, sheet, exercise)
    assert "no points" in verdict_on("def slope(x, y): return np.polyfit(x, y, 1)[0]").message
    assert verdict_on("import lsqlearn\ndef slope(x, y): return lsqlearn.ols(x, y).params[0]")
    assert exercise.hints == ["Centre x."]


@pytest.mark.parametrize("name", ["why", "total", "setup"])
def test_two_answers_never_share_a_name_and_so_a_mark(sheet, declare, name):
    @declare()
    def total(x, y):
        return x.sum()

    sheet.written("why", points=1, model_answer="")
    with pytest.raises(ValueError, match=f"two parts named {name}"):
        sheet.written(name, points=1, model_answer="")


def test_folded_text_is_markdown_under_its_summary(sheet):
    sheet.folded("Why?", "\n    Since $x > 0$.\n    ")
    source = build(sheet)["cells"][-1]["source"]
    assert source == "<details><summary>Why?</summary>\n\nSince $x > 0$.\n\n</details>"
