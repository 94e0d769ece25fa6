"""What the data say about themselves (masks, names, units, categories) is honoured or refused."""

import pickle

import astropy.units as u
import numpy as np
import pandas as pd
import pint
import polars as pl
import pytest
import statsmodels.formula.api as smf
import xarray as xr
from astropy.table import MaskedColumn, QTable, Table
from astropy.utils.masked import Masked
from numpy.testing import assert_allclose

import lsqlearn as lsq

RNG = np.random.default_rng(7)
HEAT, RAIN = RNG.uniform(1, 9, (2, 24))
CROP = 1.5 * HEAT - 4 * RAIN + 2 + RNG.normal(0, 0.1, 24)
BAD = np.isin(np.arange(24), [0, 11])
Q = pint.get_application_registry().Quantity

TABLES = {
    "dictionary": dict,
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "astropy": Table,
    "records": lambda d: np.rec.fromarrays(list(d.values()), names=list(d)),
    "xarray": lambda d: xr.Dataset({name: ("row", column) for name, column in d.items()}),
}
MASKS = {
    "numpy": lambda a: np.ma.array(a, mask=BAD),
    "list": lambda a: list(np.ma.array(a, mask=BAD)),
    "astropy": lambda a: Masked(a, mask=BAD),
    "astropy column": lambda a: MaskedColumn(a, mask=BAD),
    "astropy quantity": lambda a: QTable({"a": MaskedColumn(a, mask=BAD, unit="m")})["a"],
    "pint": lambda a: Q(np.ma.array(a, mask=BAD), "m"),
}
QUANTITIES = {"astropy": u.Quantity, "pint": Q}


def by_name(x, a, b, c):
    return a * x["heat"] + b * x["rain"] + c


def by_position(x, a, b, c):
    return a * x[0] + b * x[1] + c


def line(x, a, b):
    return a * x + b


def plane(rows=slice(None)):
    return np.linalg.lstsq(np.column_stack([HEAT, RAIN, np.ones(24)])[rows], CROP[rows])[0]


def both(X, y):
    return lsq.ols(X, y), lsq.curve_fit(by_name, X, y, [1, 1, 1])


@pytest.mark.parametrize("kind", MASKS)
def test_a_mask_is_honoured_wherever_it_is(kind):
    heat, rain, crop = (MASKS[kind](np.where(BAD, -999, a)) for a in (HEAT, RAIN, CROP))
    fits = [
        *both({"heat": HEAT, "rain": rain}, CROP),
        *both({"heat": HEAT, "rain": RAIN}, crop),
        lsq.curve_fit(by_position, (HEAT, rain), CROP, [1, 1, 1]),
        lsq.curve_fit(by_position, [heat, RAIN], CROP, [1, 1, 1]),
        lsq.ols(np.column_stack([HEAT, RAIN]), CROP, weights=MASKS[kind](np.ones(24))),
    ]
    for fit in fits:
        assert_allclose(fit.params, plane(~BAD), rtol=1e-7)


def test_masks_in_a_list_of_rows_and_on_a_grid():
    rows = np.ma.array(np.column_stack([HEAT, RAIN]), mask=np.outer(BAD, [0, 1]))
    rows.data[BAD, 1] = -999
    for X in (list(rows), [list(row) for row in rows]):
        assert_allclose(lsq.ols(X, CROP).params, plane(~BAD))
        fit = lsq.curve_fit(lambda x, *p: by_position(x.T, *p), X, CROP, [1, 1, 1])
        assert_allclose(fit.params, plane(~BAD), rtol=1e-7)
    across = np.ma.masked_less([[0.0, 1, -999, 3]], 0)
    down = np.arange(3.0)[:, None]
    fit = lsq.curve_fit(by_position, (across, down), 2 * np.arange(4) + 3 * down, [1, 1, 1])
    assert_allclose(fit.params, [2, 3, 0], atol=1e-9)


@pytest.mark.parametrize("fitted", TABLES)
def test_columns_are_matched_by_name_in_every_kind_of_table(fitted):
    new = {"other": [0.0], "rain": [1.0], "heat": [10.0]}
    row = {name: value[0] for name, value in new.items()}
    forms = [make({k: np.array(v) for k, v in new.items()}) for make in TABLES.values()]
    forms += [row, pd.Series(row), xr.DataArray([[0, 1, 10]], {"c": list(new)}, ("r", "c"))]
    record = next(pd.DataFrame(new).itertuples())
    forms += [record, [record], [row], [pd.Series(row)], forms[-1].T]
    linear, curve = both(TABLES[fitted]({"heat": HEAT, "rain": RAIN}), CROP)
    assert linear.names == ("heat", "rain", "intercept")
    for fit in (linear, pickle.loads(pickle.dumps(curve))):
        band = linear.confidence_band([10, 1]).upper
        for x in forms:
            assert_allclose(fit.predict(x), plane() @ [10, 1, 1], rtol=1e-7)
            assert_allclose(fit.confidence_band(x).upper, band, rtol=1e-7)
        with pytest.raises(ValueError, match="no column 'rain'"):
            fit.predict({"heat": [1.0], "snow": [2.0]})


def test_a_model_that_reads_by_position_gets_the_fitted_order():
    X = pd.DataFrame(np.column_stack([HEAT, RAIN]))
    curve = lsq.curve_fit(lambda x, *p: by_position(x.to_numpy().T, *p), X, CROP, [1, 1, 1])
    for fit in (curve, lsq.ols(X, CROP)):
        assert_allclose(fit.predict(X[[1, 0]]), fit.predict())
        assert_allclose(fit.predict(X.iloc[3][::-1]), fit.predict()[3])


def test_the_labelled_axis_of_a_data_array_is_put_in_the_fitted_order():
    x = xr.DataArray([HEAT, RAIN], {"input": ["heat", "rain"]}, ("input", "row"))
    fit = lsq.curve_fit(by_position, x, CROP, [1, 1, 1])
    assert_allclose(fit.predict(x[::-1].T), fit.predict())


def test_a_column_that_the_model_never_reads_need_not_be_given_again():
    X = pd.DataFrame({"crop": CROP, "heat": HEAT, "rain": RAIN})
    fit = lsq.curve_fit(by_name, X, X.crop, [1, 1, 1])
    assert_allclose(fit.predict(X[["rain", "heat"]]), fit.predict())


def test_a_lazy_frame_and_a_missing_value_are_refused_by_name():
    X = pl.DataFrame({"heat": [1, 2, None, 4], "rain": [True, False, True, True]})
    with pytest.raises(ValueError, match="collect"):
        lsq.ols(X.lazy(), [1, 2, 3, 4])
    with pytest.raises(ValueError, match=r"X\['heat'\]\[2\] is NaN"):
        lsq.ols(X, [1, 2, 3, 4])


def test_labels_that_disagree_are_refused():
    heat, crop = (xr.DataArray(a, {"day": np.arange(24)}) for a in (HEAT, CROP))
    assert_allclose(lsq.ols(heat, crop).params, np.polyfit(HEAT, CROP, 1))
    image = xr.DataArray(RNG.uniform(1, 2, (3, 3)), dims=("row", "column"))
    for call in (
        lambda: lsq.ols(heat, crop[::-1]),
        lambda: lsq.ols(heat, crop.to_series()[::-1]),
        lambda: lsq.ols(heat, crop, weights=heat.assign_coords(day=heat.day + 1)),
        lambda: lsq.ols({"heat": pd.Series(HEAT), "rain": pd.Series(RAIN)[::-1]}, CROP),
        lambda: lsq.curve_fit(by_position, (heat, heat[::-1]), CROP, [1, 1, 1]),
        lambda: lsq.curve_fit(line, heat, crop, [1, 1], sigma=heat[::-1]),
        lambda: lsq.ols(heat, crop).prediction_band(heat, sigma=heat[::-1]),
    ):
        with pytest.raises(ValueError, match="Align them"):
            call()
    with pytest.raises(ValueError, match="transpose"):
        lsq.curve_fit(line, image, image.T, [1, 1])
    with pytest.raises(ValueError, match=r"X\.T"):
        lsq.ols(image.T, image[:, 0], intercept=False)


@pytest.mark.parametrize("library", QUANTITIES)
def test_units_are_converted_to_those_that_were_fitted(library):
    of = QUANTITIES[library]
    x, y = of(HEAT, "s"), of(CROP, "m")
    bare = lsq.curve_fit(line, HEAT, CROP, [1, 1], sigma=0.02, absolute_sigma=True)
    for sigma in (of(2, "cm"), 0.02, of(4 * np.eye(24), "cm**2")):
        fit = lsq.curve_fit(line, x, y, [1, 1], sigma=sigma, absolute_sigma=True)
        assert_allclose([fit.params, fit.stderr], [bare.params, bare.stderr], rtol=1e-7)
    fit = pickle.loads(pickle.dumps(lsq.ols(x, y, weights=of(np.ones(24), "cm**-2"))))
    assert_allclose(fit.weights, 1e4)
    assert_allclose(fit.predict(of([2], "min")), bare.predict([120]), rtol=1e-7)
    assert_allclose(fit.predict([of(2, "min"), of(1, "s")]), fit.predict([120, 1]))
    assert_allclose(fit.prediction_band(x, sigma=of(5, "mm")), fit.prediction_band(x, sigma=0.005))
    fit = lsq.ols({"heat": x, "rain": of(RAIN, "mm")}, y)
    for new in ({"rain": of(1, "cm"), "heat": of(1, "min")}, [of(1, "min"), of(1, "cm")]):
        assert_allclose(fit.predict(new), plane() @ [60, 10, 1])


@pytest.mark.parametrize("library", QUANTITIES)
def test_units_that_cannot_be_converted_are_refused(library):
    of = QUANTITIES[library]
    with pytest.raises(ValueError, match="x has the unit k.*must be in s"):
        lsq.ols(of(HEAT, "s"), CROP).predict(of([1], "kg"))
    with pytest.raises(ValueError, match="x has the unit min"):
        lsq.ols(HEAT, CROP).predict(of([1], "min"))
    with pytest.raises(ValueError, match="sigma has the unit"):
        lsq.curve_fit(line, HEAT, CROP, [1, 1], sigma=of(1, "mm"))
    with pytest.raises(ValueError, match="p0.* has the unit"):
        lsq.curve_fit(line, HEAT, CROP, [1, of(1, "mm")])


def test_an_error_in_temperature_or_magnitude_is_a_difference():
    fit = lsq.curve_fit(line, HEAT, CROP * u.ABmag, [1, 1], sigma=500 * u.mmag)
    assert_allclose(fit.weights, 4)
    for sigma in (Q(0.5, "K"), Q(0.5, "degC"), Q(0.9, "delta_degF")):
        fit = lsq.curve_fit(line, HEAT, Q(CROP, "degC"), [1, 1], sigma=sigma)
        assert_allclose(fit.weights, 4)


@pytest.mark.parametrize("intercept", [True, False])
def test_categories_become_dummies_as_in_statsmodels(intercept):
    gears, site = np.tile([5, 3, 4], 8), np.repeat(["north", "east"], 12)
    X = pd.DataFrame({"gears": pd.Categorical(gears, [2, 3, 4, 5]), "heat": HEAT, "site": site})
    X = X.astype({"site": "category"})
    formula = "y ~ C(gears) + heat + site" + ("" if intercept else " - 1")
    peer = smf.ols(formula, X.assign(gears=gears, y=CROP)).fit()
    fit = lsq.ols(X, CROP, intercept=intercept)
    assert_allclose(sorted(fit.params), sorted(peer.params))
    assert_allclose(fit["site[north]"], peer.params["site[T.north]"])
    assert_allclose(fit["gears[5]"], peer.params["C(gears)[T.5]" if intercept else "C(gears)[5]"])
    new = pd.DataFrame({"site": ["north"], "heat": [2.0], "gears": [4]})
    for x in (new, new.iloc[0], pl.DataFrame(new.to_dict("list")), [4, 2.0, "north"]):
        assert_allclose(fit.predict(x), peer.predict(new))
    with pytest.raises(ValueError, match=r"x\['gears'\] is 2 in row 0.*3, 4, 5"):
        fit.predict(new.assign(gears=2))


def test_a_categorical_series_keeps_the_order_of_its_levels():
    labels = ["low", "high", "mid"] * 8
    order = ["low", "mid", "high"]
    for x in (
        pl.Series("dose", labels, pl.Enum(order)),
        pd.Series(pd.Categorical(labels, order), name="dose"),
    ):
        fit = lsq.ols(x, CROP)
        assert fit.names == ("dose[mid]", "dose[high]", "intercept")
        assert_allclose(fit.predict(["low", "high"]), [CROP[::3].mean(), CROP[1::3].mean()])


def test_categories_are_refused_where_numbers_are_needed():
    gears = pd.Series(np.tile([5, 3, 4], 8), dtype="category")
    with pytest.raises(ValueError, match="y is categorical"):
        lsq.ols(HEAT, gears)
    with pytest.raises(ValueError, match=r"x\['rain'\] is categorical"):
        lsq.curve_fit(by_name, pd.DataFrame({"heat": HEAT, "rain": gears}), CROP, [1, 1, 1])
    with pytest.raises(ValueError, match=r"X\['heat'\]\[0\] is the text.*categorical"):
        lsq.ols(pd.DataFrame({"heat": HEAT.astype(str)}), CROP)
    with pytest.raises(ValueError, match=r"\[3\] is NaN"):
        lsq.ols(gears.where(gears.index != 3), CROP)
