import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from lsqlearn.linalg.lapack import graded_svd


@pytest.mark.parametrize("large", [0, 10**6])
@pytest.mark.parametrize("shape", [(1, 1), (6, 6), (9, 4)])
def test_jacobi_keeps_the_smallest_singular_values(shape, large, monkeypatch):
    monkeypatch.setattr("lsqlearn.linalg.lapack.LARGE", large)
    A = np.random.default_rng(0).normal(size=shape) * np.logspace(0, -60, shape[0])[:, None]
    s, Vt = graded_svd(A)
    with mpmath.workdps(150):
        _, exact, directions = mpmath.svd_r(mpmath.matrix(A.tolist()))
    assert_allclose(s, np.array(list(exact), float), rtol=1e-13)
    assert_allclose(abs(Vt), abs(np.array(directions.tolist(), float)), atol=1e-13)
