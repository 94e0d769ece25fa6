"""What chapter 18 says of its recorded timings, which must hold again when they are re-recorded."""

import numpy as np
import pytest

from benchmarks import ladder
from lsqlearn.course.chapters import ch18
from lsqlearn.course.exercises.catalogue import find_sheet
from lsqlearn.course.exercises.checking.audit import judge_text
from lsqlearn.course.exercises.checking.judge import NOT_COMPILED

PYTHON, COMPILED, LOOPS, VECTORISED, LIBRARY = range(5)
SMALL, LARGE = ch18.MEGABYTES[0], ch18.MEGABYTES[-1]


def times(megabytes, **controls):
    return ch18.timings.state(megabytes=megabytes, **controls).here


def test_size_slows_the_kernels_and_hardly_python():
    growth = times(LARGE) / times(SMALL)
    assert growth[PYTHON] < 1.5
    assert (growth[COMPILED:] > 2).all()


def test_fortran_order_costs_most_in_a_large_table_and_undoes_vectorising():
    small, large = (times(size, layout="Fortran order") for size in (SMALL, LARGE))
    assert ((large - times(LARGE))[COMPILED:] > 3 * (small - times(SMALL))[COMPILED:]).all()
    assert large[VECTORISED] > 0.85 * large[LOOPS]
    assert small[VECTORISED] > small[LOOPS]


def test_rows_in_turn_take_about_half_the_time_and_prefetching_helps_shuffled_ones():
    shuffled = times(LARGE)
    assert 0.3 < times(LARGE, rows="in turn")[VECTORISED] / shuffled[VECTORISED] < 0.65
    assert shuffled[LIBRARY] < shuffled[VECTORISED]


def test_short_rows_gain_from_not_allocating_and_long_ones_from_vectorising_too():
    short, long = times(SMALL, columns=4), times(SMALL, columns=256)
    assert short[COMPILED] / short[LOOPS] > max(5, long[COMPILED] / long[LOOPS])
    assert short[LOOPS] / short[VECTORISED] < 1.2
    assert long[LOOPS] / long[VECTORISED] > 2


def test_the_recorder_finds_five_versions_of_one_epoch_in_the_notebook():
    steps = ladder.steps()
    assert list(steps) == list(ch18.STEPS)
    for step in steps.values():
        theta = np.zeros(2)
        step(np.array([[1.0, 2.0], [3.0, 1.0]]), np.array([1.0, 2.0]), np.array([1, 0]), 0.1, theta)
        assert theta == pytest.approx([0.6, 0.2])  # after row 1, row 0 is fitted exactly


def verdict_with(decorator, name="column_means"):
    sheet = find_sheet("18")
    exercise = sheet.exercises[name]
    return judge_text(sheet, exercise, exercise.solution_text.replace("@njit", decorator))


@pytest.mark.parametrize("name", find_sheet("18").exercises)
def test_the_sheet_insists_on_compiled_code(name):
    assert verdict_with("", name).message == NOT_COMPILED


@pytest.mark.parametrize(
    "decorator",
    [
        "from numba import jit\n@jit(forceobj=True)",
        "@(lambda f: lambda X: njit(lambda: 0)() + f(X))",
    ],
    ids=["object mode", "an idle kernel beside it"],
)
def test_code_that_the_interpreter_still_runs_is_not_compiled(decorator):
    assert verdict_with(decorator).message == NOT_COMPILED


def test_fastmath_is_named_when_it_loses_the_missing_values():
    message = verdict_with("@njit(fastmath=True)").message
    assert "not when compiled" in message
    assert "fastmath" in message
