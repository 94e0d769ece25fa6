import numpy as np
import pytest
from numpy.testing import assert_allclose

import lsqlearn as lsq
from lsqlearn.linalg.design import load_block
from lsqlearn.linalg.scaling import (
    standard_design,
    standard_response,
)
from lsqlearn.robust.medians import median_design, median_response
from tests.linear.high_precision import plane


@pytest.mark.parametrize("unit", [1e-200, 1.0, 1e200])
def test_standard_columns_have_mean_zero_and_mean_square_one(unit):
    X, w = plane(0)[0] + [0, 1e3, 0], np.arange(1.0, 31)
    X[29, 2] = 1e4  # the heaviest row, from which the moments are first measured
    Z = standard_design(X * unit, w, True).matrix()
    assert_allclose(w @ Z / w.sum(), [0, 0, 0, 1], atol=1e-12)
    assert_allclose(w @ Z**2 / w.sum(), 1, rtol=1e-11)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("by_medians", [True, False])
def test_standard_parameters_are_the_users_in_other_units(intercept, by_medians):
    X, y = plane(1)
    X, y = X * [1e5, 1, 1e-5] + 3, 1e30 * y
    if by_medians:
        response = median_response(median_design(X, intercept), y)
    else:
        response = standard_response(standard_design(X, None, intercept), y)
    theta = np.linalg.lstsq(response.design.matrix(), response.y)[0]
    params = lsq.ols(X, y, intercept=intercept).params
    assert_allclose(response.to_user(theta), params, rtol=1e-8)
    assert_allclose(response.to_user(np.array([theta, theta])), [params, params], rtol=1e-8)
    assert_allclose(response.to_standard(params), theta, atol=1e-9)


@pytest.mark.parametrize("level", [0.0, 0.1, -1e308, 1e-320])
def test_a_constant_response_is_all_level(level):
    design = standard_design(plane(2)[0], np.arange(1.0, 31), True)
    response = standard_response(design, np.full(30, level))
    assert response.level == level
    assert not response.y.any()


@pytest.mark.parametrize("intercept", [True, False])
def test_a_block_holds_the_weighted_rows(intercept):
    X, y = plane(3)
    design = standard_design(X, np.arange(1.0, 31), intercept)
    block = np.empty((design.n + 1, 9))
    load_block(X, y, design.weights, design.centre, design.spread, 4, block)
    assert_allclose(block.T, design.weighted_rows(y, slice(4, 13)), rtol=1e-14)
