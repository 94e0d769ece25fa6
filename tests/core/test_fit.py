import copy
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import lsqlearn as lsq
from lsqlearn.core.linear_data import linear_data

X = np.arange(12.0)
Y = 2 * X + np.cos(X)


def test_the_uncertainty_is_made_once_and_only_when_asked():
    fit, calls = lsq.ols(X, Y), []
    lazy = replace(fit, uncertainty=lambda: calls.append(1) or fit.uncertainty)
    assert lazy.predict([1.0]).shape == (1,) and not calls
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(lazy)).stderr, fit.stderr)
    np.testing.assert_array_equal(lazy.cov, fit.cov)
    assert calls == [1]


def test_a_fit_to_a_lambda_pickles_without_its_problem():
    fit = replace(lsq.ols(X, Y), problem=lambda: None)
    assert copy.copy(fit).problem is fit.problem
    assert pickle.loads(pickle.dumps(fit)).problem is None
    assert pickle.loads(pickle.dumps(replace(fit, problem="kept"))).problem == "kept"


def test_an_unfinished_fit_crosses_processes_inside_its_error():
    with pytest.raises(lsq.ConvergenceError) as caught:
        lsq.least_squares(
            lambda p: np.exp(p[0] * X) - np.exp(0.1 * X), [3], max_iterations=1, retry=False
        )
    error = pickle.loads(pickle.dumps(caught.value))
    assert str(error) == str(caught.value) and not error.fit.converged


@pytest.mark.parametrize("wrap", [np.asarray, np.ma.array, memoryview])
def test_inputs_that_were_edited_after_the_fit_are_not_used(wrap):
    x = X.copy()
    fit = lsq.ols(wrap(x), Y)
    band = fit.confidence_band()
    x[4] += 1e-3
    with pytest.raises(ValueError, match="changed in place"):
        fit.confidence_band()
    np.testing.assert_allclose(fit.confidence_band(X), band)


EDITS = {
    "beside a time": lambda A: A.__setitem__((5, 1), 1e-3),
    "a dummy among zeros": lambda A: A.__setitem__((4, 3), 1.0),
    "every sign": lambda A: np.negative(A, out=A),
    "two rows": lambda A: A.__setitem__([2, 6], A[[6, 2]]),
    "the last bit": lambda A: A.__setitem__((0, 0), np.nextafter(A[0, 0], 0)),
    "a gap": lambda A: A.__setitem__((7, 2), np.nan),
}


@pytest.mark.parametrize("edit", EDITS)
def test_any_edit_is_noticed_also_after_pickling(edit):
    rng, rows = np.random.default_rng(0), np.arange(30)
    times = 1.8e18 + 1e15 * rng.random((2, 30))
    A = np.column_stack([times[0], 1e-6 * rng.random(30), *np.eye(5)[rows % 5].T[:3], times[1]])
    fit = lsq.ols(A, rng.normal(size=30))
    assert pickle.loads(pickle.dumps(fit)).leverage.sum() == pytest.approx(7)
    EDITS[edit](A)
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        for ask in (each.confidence_band, each.bootstrap):
            with pytest.raises(ValueError, match="changed in place"):
                ask()


def test_changed_data_keep_their_names_and_masks():
    data = linear_data(pd.Series(X, name="dose"), np.ma.array(Y, mask=X == 3))
    changed = data.changed(y=np.where(X == 3, np.nan, -Y), weights=X)
    assert changed.names == ("dose", "intercept")
    np.testing.assert_array_equal(changed.y, -np.delete(Y, [0, 3]))
    np.testing.assert_array_equal(changed.weights, np.delete(X, [0, 3]))
    with pytest.raises(ValueError, match=r"y\[5\] is NaN"):
        data.changed(y=np.where(X == 5, np.nan, Y))
