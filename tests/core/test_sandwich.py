import numpy as np
import pytest
import statsmodels.api as sm

import lsqlearn as lsq
from benchmarks import coverage
from benchmarks.coverage import Design, Method
from tests.robust.awkward import replicates


def fanning(m):
    rng = np.random.default_rng(m)
    x = rng.uniform(0, 2, m)
    return x, x + x**2 * rng.standard_t(5, m)


@pytest.mark.parametrize("loss", ["huber", "cauchy", "tukey"])
def test_a_large_sample_gets_the_textbook_sandwich(loss):
    x, y = fanning(20_000)
    fit, A = lsq.irls(x, y, loss=loss, start="least-squares"), np.column_stack([x, np.ones(len(x))])
    given = fit.residuals, fit.scale
    bread = np.linalg.inv(A.T * lsq.Loss(loss).psi_slope(*given) @ A)
    expected = bread @ (A.T * lsq.Loss(loss).psi(*given) ** 2 @ A) @ bread
    np.testing.assert_allclose(fit.cov, expected, rtol=0.02)


def test_a_loss_that_never_bends_gets_about_hc3():
    x, y = fanning(150)
    expected = sm.OLS(y, np.column_stack([x, np.ones(150)])).fit(cov_type="HC3").bse
    np.testing.assert_allclose(lsq.irls(x, y, scale=1e6).stderr, expected, rtol=0.02)


def test_each_parameter_has_the_degrees_of_freedom_of_its_own_rows():
    fit = lsq.irls(*replicates(0, 30, 3))
    reach = (fit.confidence_intervals()[:, 1] - fit.params) / fit.stderr
    assert reach[0] < 2.2
    assert (reach[1:] > 2.4).all()


def test_a_row_with_a_parameter_to_itself_borrows_the_noise_of_the_others():
    y, alone = np.random.default_rng(0).normal(size=200), 1.0 * (np.arange(200) == 0)
    assert lsq.irls(alone, y).stderr[0] == pytest.approx(1, rel=0.25)


HARD = [
    ("huber", Design("skewed x", "unequal", "heavy tails", "in full", 100)),
    ("huber", Design("rare group", "unequal", "outliers", "rounded", 20)),
    ("huber", Design("line", "equal", "normal", "floor", 1000)),
    ("tukey", Design("rare group", "unequal", "normal", "in full", 100)),
    ("tukey", Design("triplicates", "unequal", "outliers", "rounded", 20)),
    ("robust_fit", Design("two groups", "unequal", "outliers", "rounded", 100)),
    ("curve-huber", Design("line", "unequal", "outliers", "in full", 100)),
    ("curve-tukey", Design("two groups", "unequal", "heavy tails", "rounded", 20)),
]


@pytest.mark.parametrize(
    ("name", "design"), HARD, ids=lambda each: str(each).removeprefix("Design")
)
def test_intervals_cover_and_are_not_useless(name, design):
    outcome = coverage.simulate(design, coverage.METHODS[name], repeats=150, seed=0)
    assert outcome.coverage >= 0.9
    assert outcome.width < 2.6


def test_the_benchmark_sees_intervals_that_are_too_short():
    classical = Method(lambda X, y: lsq.irls(X, y, cov="classical"))
    assert coverage.simulate(HARD[0][1], classical, repeats=150, seed=0).coverage < 0.85


def test_the_designs_cross_every_three_choices():
    chosen = [set(design) for design in coverage.designs()]
    for design in coverage.designs(everything=True):
        assert any(set(design[:3]) <= each for each in chosen)
        assert any(set(design[2:]) <= each for each in chosen)


@pytest.mark.parametrize("loss", ["huber", "tukey"])
def test_loops_and_lapack_give_the_same_errors(loss, monkeypatch):
    X, y = replicates(0, 30, 3)
    looped = lsq.irls(X, y, loss=loss).confidence_intervals()
    monkeypatch.setattr("lsqlearn.core.sandwich.FEW_COLUMNS", 0)
    np.testing.assert_allclose(lsq.irls(X, y, loss=loss).confidence_intervals(), looped, rtol=1e-10)
