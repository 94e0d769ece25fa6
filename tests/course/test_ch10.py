"""What chapter 10 says that its figures show."""

import inspect
import re
from pathlib import Path

import nbformat
import numpy as np
import pytest
from numpy.testing import assert_allclose

from lsqlearn.course.chapters import ch10
from lsqlearn.kernels import iterate


def cost_after(**values):
    state = ch10.damping.state(**values)
    return ch10.cost(state.theta + state.step)


def test_the_maps_jacobian_is_right():
    theta = np.array([0.3, -2.0])
    changes = [ch10.residuals(theta + d) - ch10.residuals(theta - d) for d in 1e-6 * np.eye(2)]
    assert_allclose(ch10.jacobian(theta).T, np.array(changes) / 2e-6, atol=1e-7)


def test_heavy_damping_is_accurate_and_gains_little():
    state = ch10.damping.state(mu=1000)
    assert state.degrees_from_downhill < 0.5 and state.gain == pytest.approx(1, abs=0.03)
    assert round(cost_after(mu=1000)) == 237


def test_the_two_dips():
    mus = np.logspace(-3, 4, 71)
    best = min(mus, key=lambda mu: cost_after(mu=mu))
    assert (round(best), round(cost_after(mu=best))) == (8, 16)
    assert cost_after(mu=0.2) < 40 and ch10.damping.state(mu=0.2).step[0] > 10


def test_one_start_needs_no_damping():
    assert round(ch10.damping.state(mu=1e-3, start="both too fast").gain, 2) == 0.98


def test_mu_rises_twice_and_then_falls():
    state = ch10.iterations.state(k=12)
    assert (np.diff(state.control) > 0).tolist() == [True] * 2 + [False] * 9
    assert (state.gain[2:] > 0.5).all()


def test_a_wild_step_that_lowers_the_cost_is_refused():
    state = ch10.iterations.state(k=2, mu=1e-3)
    assert round(state.control[1], 2) == 0.17  # far more than doubled
    assert round(state.gain[1], 2) == 1.03 and not state.accepted[1]
    by_ka, by_ke = np.linalg.norm(ch10.jacobian(state.tried[1]), axis=0)
    assert by_ka < 1e-3 * by_ke


@pytest.mark.parametrize(("mu", "rejected", "iterations"), [(1, 2, 6), (1e6, 0, 9), (1e-3, 3, 7)])
def test_the_first_mu_hardly_matters(mu, rejected, iterations):
    state = ch10.iterations.state(k=12, mu=mu)
    assert (~state.accepted).sum() == rejected
    assert np.argmax(ch10.cost(state.path) < 2.15) == iterations


def test_the_boxed_algorithm_names_the_phases_of_iterate_in_their_order():
    chapter = Path(__file__).parents[2] / "notebooks/10-levenberg-marquardt.ipynb"
    cells = nbformat.read(chapter, as_version=4).cells
    (box,) = [cell.source for cell in cells if "> **Algorithm 10.1" in cell.source]
    called = re.findall(r"(\w+)\(", inspect.getsource(inspect.unwrap(iterate)))
    unnamed = {"kernel", "iterate", "is_poor", "is_promising", "record", "copy_into"}
    assert re.findall(r"\(`(\w+)`\)", box) == [name for name in called if name not in unnamed]
