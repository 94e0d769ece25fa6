import numpy as np
from numpy.testing import assert_allclose

from lsqlearn.linalg.updating import append_column, remove_column, split


def test_the_factors_follow_columns_that_come_and_go():
    rng = np.random.default_rng(0)
    columns, Qt, R = rng.normal(size=(6, 9)), np.zeros((6, 9)), np.zeros((6, 6))
    columns[3] = columns[0] + 1e-9 * columns[3]
    for k, column in enumerate(columns):
        inside, outside = np.empty(k), np.empty(9)
        append_column(Qt, R, inside, outside, split(Qt, column, inside, outside))
    remove_column(Qt, R, 1, 6)
    assert_allclose(Qt[:5] @ Qt[:5].T, np.eye(5), atol=1e-14)
    assert_allclose(np.triu(R[:5, :5]).T @ Qt[:5], np.delete(columns, 1, axis=0), atol=1e-14)
