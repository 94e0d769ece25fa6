import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lsqlearn.core.transpose import transpose_into


@pytest.mark.parametrize("spare", [-1, 0, 2])
def test_every_shape_fills_its_own_entries_and_no_other(spare):
    sizes = [*range(1, 19), 127, 130, 261]
    for m in sizes:
        for n in sizes:
            rows = np.arange(1.0, m * n + 1).reshape(m, n)
            found, expected = np.zeros((2, n + spare, m + 3))
            transpose_into(found, rows)
            expected[:n, :m] = rows.T[: n + spare]
            assert_array_equal(found, expected)
