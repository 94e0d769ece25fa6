import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lsqlearn import datasets

# The shape of X, and the least-squares slopes and intercept that textbooks give.
KNOWN = {
    "stopping_distances": ((50, 1), [3.9324, -17.5791]),
    "longley": ((16, 6), [15.0619, -0.0358192, -2.02023, -1.03323, -0.0511041, 1829.15, -3482259]),
    "engel": ((235, 1), [0.485178, 147.4754]),
    "oxygen_demand": ((6, 1), [1.7214, 8.5214]),
    "nile": ((100, 1), [-2.7143, 6132.17]),
    "pearson_york": ((10, 1), [-0.5396, 5.7612]),
    "phone_calls": ((24, 1), [5.0415, -9838.87]),
    "stack_loss": ((21, 3), [0.71564, 1.29529, -0.15212, -39.9197]),
    "cyg_ob1": ((47, 1), [-0.4133, 6.7935]),
    "hawkins_bradu_kass": ((75, 3), [0.2392, -0.3345, 0.3833, -0.3875]),
}
NAMES = sorted(path.stem for path in datasets.table.FOLDER.glob("*.csv"))


@pytest.mark.parametrize("name", KNOWN)
def test_the_usual_regression_gives_the_published_fit(name):
    table, (shape, params) = getattr(datasets, name)(), KNOWN[name]
    assert table.X.shape == shape
    design = np.column_stack([table.X, np.ones(len(table))])
    assert_allclose(np.linalg.lstsq(design, table.y, rcond=None)[0], params, rtol=3e-4)


def test_diabetes_and_co2_match_their_sources():
    from sklearn.datasets import load_diabetes
    from statsmodels.datasets import co2

    X, y = load_diabetes(return_X_y=True, scaled=False)
    assert_array_equal(datasets.diabetes().X, X)
    assert_array_equal(datasets.diabetes().y, y)
    weekly, table = co2.load_pandas().data.co2.to_numpy(), datasets.co2()
    assert_array_equal(weekly[table.week.astype(int)], table.co2)
    assert len(table) == np.isfinite(weekly).sum()
    assert_allclose(table.year, table.year[0] + table.week * 7 / 365.25, atol=0.003, rtol=0)


def test_enso_gives_the_sum_of_squares_that_nist_certifies():
    table = datasets.enso()
    angles = 2 * np.pi * table.X / [12, 44.311088700, 26.887614440]
    design = np.column_stack([np.ones(168), np.cos(angles), np.sin(angles)])
    assert_allclose(np.linalg.lstsq(design, table.y)[1], 788.53978668, rtol=1e-10)


@pytest.mark.parametrize("name", NAMES)
def test_every_table_is_complete_and_credited(name):
    table = getattr(datasets, name)()
    assert tuple(table.units) == table.columns == tuple(table.frame())
    for column in table.columns:
        assert getattr(table, column) is table[column]
        assert np.isfinite(table[column]).all() and table[column].flags.c_contiguous
    assert "As distributed with" in table.credit or name == "pearson_york"
    assert table.credit.split()[-1] in repr(table)
    assert_array_equal(pickle.loads(pickle.dumps(table)).X, table.X)


def test_where_picks_rows():
    assert datasets.puromycin().where(treated=1).rate[[0, -1]].tolist() == [76, 200]
    assert [len(datasets.theophylline().where(subject=s)) for s in range(1, 13)] == [11] * 12
    with pytest.raises(ValueError, match="subject = 13.*from 1 to 12"):
        datasets.theophylline().where(subject=13)


def test_a_wrong_name_lists_the_right_ones():
    with pytest.raises(AttributeError, match="speed, distance"):
        _ = datasets.stopping_distances().dist
    with pytest.raises(KeyError, match="speed, distance"):
        datasets.stopping_distances()["dist"]


def test_changing_a_table_leaves_the_next_one_alone():
    datasets.engel().food[:] = 0
    assert datasets.engel().food.min() > 0


def test_reading_needs_no_pandas():
    code = "import sys; from lsqlearn import datasets; datasets.co2(); print(*sys.modules)"
    assert "pandas" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
