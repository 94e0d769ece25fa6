import numpy as np
import pytest

from lsqlearn.core.matrices import invert, outer_sum, take_excess, take_root


@pytest.mark.parametrize(("side", "clip"), [(1.0, np.minimum), (-1.0, np.maximum)])
@pytest.mark.parametrize(
    "values", [[2.0], [0.1], [-1, 0, 0.1 + 1e-9, 3, 3, 5e3], [0.09, 0.11, 4], [4, 4, 4]], ids=str
)
def test_eigenvalues_beyond_a_level_are_brought_back_to_it(values, side, clip):
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(len(values),) * 2))[0]
    take_excess(S := axes * values @ axes.T, 0.1, side)
    np.testing.assert_allclose(S, axes * clip(values, 0.1) @ axes.T, atol=2e-9)


def test_elimination_inverts():
    A = np.random.default_rng(0).normal(size=(5, 9))
    invert(S := A @ A.T)
    np.testing.assert_allclose(S, np.linalg.inv(A @ A.T))


@pytest.mark.parametrize("shape", [(1, 5), (4, 40), (11, 2500)])
def test_the_outer_sum_is_that_of_numpy_for_factors_of_either_sign(shape):
    rng = np.random.default_rng(0)
    columns, factors = rng.normal(size=shape), rng.normal(size=shape[1])
    np.testing.assert_allclose(outer_sum(columns, factors), columns * factors @ columns.T)


@pytest.mark.parametrize("rank", [0, 2, 5])
def test_a_singular_matrix_has_a_root_too(rank):
    A = np.random.default_rng(0).normal(size=(5, rank))
    root = A @ A.T
    take_root(root, 0.0)
    np.testing.assert_allclose(root @ root.T, A @ A.T, atol=1e-12)
