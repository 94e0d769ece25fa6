import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import lsqlearn as lsq


@pytest.fixture
def survey():
    rng = np.random.default_rng(0)
    columns = {"site": rng.choice(["west", "east", "north"], 40), "dose": rng.normal(size=40)}
    frame = pd.DataFrame(columns | {"crop": rng.normal(size=40)}, index=range(100, 140))
    frame.loc[103, "site"] = frame.loc[110, "dose"] = frame.loc[120, "crop"] = None
    frame.loc[[110, 120], "site"] = "alps"  # a level that goes with its rows
    return frame


@pytest.mark.parametrize("form", ["text", "category", "nullable", "polars", "lists"])
def test_labels_and_gaps_give_the_fit_of_statsmodels(survey, form):
    X = survey[["site", "dose"]]
    lists = X.astype(object).where(X.notna(), None).to_dict("list")
    X = {
        "text": X,
        "category": X.astype({"site": "category"}),
        "nullable": X.convert_dtypes(),
        "polars": pl.DataFrame(lists),
        "lists": lists,
    }[form]
    fit, peer = (
        lsq.ols(X, survey.crop, missing="drop"),
        smf.ols("crop ~ site + dose", survey.dropna()).fit(),
    )
    assert fit.names == ("site[north]", "site[west]", "dose", "intercept")
    assert_allclose([fit.params, fit.stderr], np.roll([peer.params, peer.bse], -1, axis=1))
    assert fit.dropped == [103, 110, 120]
    assert "Dropped 3 rows: 103, 110, 120" in fit.summary()
    assert "from site[east]" in fit.summary()
    assert_allclose(fit.predict(survey.dropna()), peer.fittedvalues)
    assert np.isnan(fit.predict(survey.loc[[103]])).all()
    with pytest.raises(ValueError, match=r"'alps'.*not one of the levels"):
        fit.predict({"site": "alps", "dose": 1})


@pytest.mark.parametrize("name", ["site", "dose"])
def test_a_gap_is_refused_unless_it_may_be_dropped(survey, name):
    with pytest.raises(ValueError, match=rf'X\[.{name}.\]\[\d+\] is NaN.*missing="drop"'):
        lsq.ols(survey[[name]], np.arange(40))


def test_gaps_in_arrays_and_in_sigma_are_dropped_but_infinity_is_not():
    x, y, sigma = np.arange(9.0), np.cos(np.arange(9)), np.linspace(1, 2, 9)
    whole = lsq.ols(x[3:], y[3:], sigma=sigma[3:])
    x[0] = y[1] = sigma[2] = np.nan
    for noise in ({"sigma": sigma}, {"weights": sigma**-2}):
        fit = lsq.ols(x, y, missing="drop", **noise)
        assert fit.dropped == [0, 1, 2]
        assert_allclose([*fit.stderr, fit.aic], [*whole.stderr, whole.aic])
    x[5] = np.inf
    with pytest.raises(ValueError, match="infinite"):
        lsq.ols(x, y, missing="drop")


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (["1,5", "2,5", "3,5"] * 4, "is the text"),
        (["1.5", "n.d.", "<0.1"] * 4, "is the text"),
        ([f"{k}.5 kg" for k in range(12)], "is the text"),
        (["north", "North ", "east"] * 4, "Spell them alike"),
        (list("abcdefghijkl"), "is a name"),
    ],
)
def test_text_that_may_not_be_levels_is_refused(column, words):
    with pytest.raises(ValueError, match=words):
        lsq.ols(pd.DataFrame({"a": column}), np.arange(12))


@pytest.mark.parametrize("rows", [12, 600, 4200])
def test_numbered_categories_are_seen_in_a_frame_of_any_size(rows):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.normal(size=rows), "gears": np.arange(rows) % 3 + 3.0})
    y, labelled = rng.normal(size=rows), X.astype({"gears": "category"})
    assert lsq.ols(X, y).names == ("dose", "gears", "intercept")
    assert lsq.ols(labelled[["gears"]], y).names == ("gears[4.0]", "gears[5.0]", "intercept")
    by_hand = np.c_[X.dose, X.gears == 4, X.gears == 5]
    assert_allclose(lsq.ols(labelled, y).params, lsq.ols(by_hand, y).params)
    text = X.assign(gears=np.array(["a", "b", "c"])[np.arange(rows) % 3])
    text.loc[[1, 2], "gears"] = [None, " "]
    fit = lsq.ols(text, y, missing="drop")
    assert fit.dropped == [1, 2]
    assert_allclose(fit.params, lsq.ols(np.delete(by_hand, [1, 2], 0), np.delete(y, [1, 2])).params)
