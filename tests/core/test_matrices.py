import numpy as np
import pytest

from lsqlearn.core.matrices import (
    _clipped_power,
    clipped_inverse,
    clipped_power,
    outer_sum,
    take_root,
)


@pytest.mark.parametrize("form", [clipped_power, _clipped_power], ids=["LAPACK", "Jacobi"])
@pytest.mark.parametrize("values", [[2.0], [-1, 0, 1e-9, 3, 3, 50], [4, 4, 4]], ids=str)
def test_eigenvalues_are_clipped_before_the_power_is_taken(form, values):
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(len(values),) * 2))[0]
    S = axes * values @ axes.T
    expected = axes / np.clip(values, 0.1, 10) @ axes.T
    np.testing.assert_allclose(form((S + S.T) / 2, -1.0, 0.1, 10.0), expected, atol=1e-12)


@pytest.mark.parametrize("smallest", [-1.0, 0.0, 0.09, 0.11, 0.5])
def test_elimination_gives_way_where_an_eigenvalue_needs_raising(smallest):
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
    values = np.array([smallest, 0.8, 1.0, 2.0])
    expected = axes / np.maximum(values, 0.1) @ axes.T
    np.testing.assert_allclose(clipped_inverse(axes * values @ axes.T, 0.1), expected, atol=1e-12)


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
