from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import SGDRegressor

import lsqlearn as lsq
from lsqlearn import datasets
from lsqlearn.linear.descent.epochs import epoch, full_gradient

BATCH_SIZES = [None, 1, 7, 32]


def problem(m=200, n=3, noise=0.5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(m, n))
    return X, X @ rng.uniform(1, 3, n) + 2 + noise * rng.normal(size=m)


def with_ones(X):
    return np.column_stack([X, np.ones(len(X))])


def least_squares(X, y):
    return np.linalg.lstsq(with_ones(X), y)[0]


@pytest.mark.parametrize("batch_size", [1, 2, 4, 10, 11])
def test_an_epoch_is_the_textbook_loop(batch_size):
    X, y = problem(m=11)
    order, expected = np.random.default_rng(1).permutation(11), np.ones(3)
    for rows in np.split(order, range(batch_size, 11, batch_size)):
        expected -= 0.03 * X[rows].T @ (X[rows] @ expected - y[rows])
    theta = np.ones(3)
    epoch(X, y, order, batch_size, 0.03, np.zeros(3), np.zeros(3), theta)
    assert_allclose(theta, expected, rtol=1e-13)


@pytest.mark.parametrize("m", [1, 2, 3, 4, 5, 11])
def test_full_gradient(m):
    X, y = problem(m=m)
    g = np.full(3, np.nan)
    full_gradient(X, y, np.ones(3), g)
    assert_allclose(g, X.T @ (X.sum(axis=1) - y), rtol=1e-12)


def test_each_epoch_uses_each_row_once_in_a_new_order():
    # Row i alone moves θᵢ, so each step shows which rows were in its batch.
    fit = lsq.gradient_descent(
        *(np.eye(10), np.ones(10)),
        batch_size=4,
        epochs=2,
        learning_rate=0.1,
        intercept=False,
        schedule="constant",
        record="batch",
        strict=False,
    )
    used = (np.diff(fit.history.params, axis=0) != 0).reshape(2, 3, 10)
    assert_allclose(fit.history.epoch, [0, 0.4, 0.8, 1, 1.4, 1.8, 2])
    assert_array_equal(used.sum(axis=2), [[4, 4, 2]] * 2)
    assert_array_equal(used.sum(axis=1), 1)
    assert (used[0] != used[1]).any()
    assert_allclose(fit.params, 1 - (1 - 0.1 * 10 / 4) ** 2)


@pytest.mark.parametrize("standardise", [False, True])
def test_learning_rate_multiplies_the_gradient_of_half_the_sum_of_squares(standardise):
    X, y = problem()
    X, start = 3 * X + 1, np.array([1.0, -1.0, 0.5, 4.0])
    fit = lsq.gradient_descent(
        X, y, learning_rate=1e-3, epochs=1, start=start, standardise=standardise, strict=False
    )
    A = with_ones(X)
    Z = with_ones((X - X.mean(axis=0)) / X.std(axis=0)) / len(y) ** 0.5 if standardise else A
    assert_allclose(fit.history.params[0], start)
    assert_allclose(A @ (fit.params - start), -1e-3 * Z @ Z.T @ (A @ start - y), atol=1e-11)


def test_raw_descent_diverges_just_past_two_over_l():
    X, y = problem()
    X = X * [1, 2, 4]
    limit = 2 / np.linalg.norm(with_ones(X), 2) ** 2
    below = lsq.gradient_descent(X, y, learning_rate=0.99 * limit, standardise=False)
    assert_allclose(below.params, least_squares(X, y), rtol=1e-7)
    default = lsq.gradient_descent(X, y, standardise=False)
    assert default.settings["learning_rate"] == pytest.approx(limit / 2)
    with pytest.raises(lsq.ConvergenceError, match=f"Diverged.*{limit:.4g}") as error:
        lsq.gradient_descent(X, y, learning_rate=1.01 * limit, standardise=False)
    assert error.value.fit.cost > error.value.fit.history.cost[0]


@pytest.mark.parametrize("batch_size", BATCH_SIZES)
@pytest.mark.parametrize("learning_rate", [50, 1e300])
def test_divergence_is_reported(batch_size, learning_rate):
    fit = lsq.gradient_descent(
        *problem(), batch_size=batch_size, learning_rate=learning_rate, strict=False
    )
    assert not fit.converged and fit.stderr is None
    assert "Diverged" in str(fit)


def hard_problem(kind):
    rng = np.random.default_rng(3)
    X, y = problem(noise=0.0 if kind == "exact" else 0.5)
    if kind == "diabetes":
        return datasets.diabetes().X, datasets.diabetes().y
    if kind == "heavy tails":
        X = rng.standard_cauchy(X.shape)
        y = X @ [1, 2, 3] + rng.standard_t(2, len(y))
    if kind == "unscaled":
        X = X * [900, 1, 0.01] + [2000, 3, 0]
    if kind == "microvolts":
        y = y * 1e-6
    if kind == "square":
        X, y = X[:4], y[:4]
    return X, y


@pytest.mark.parametrize("batch_size", BATCH_SIZES)
@pytest.mark.parametrize(
    "kind", ["diabetes", "heavy tails", "exact", "unscaled", "microvolts", "square"]
)
def test_defaults_reach_least_squares(kind, batch_size):
    X, y = hard_problem(kind)
    fit = lsq.gradient_descent(X, y, batch_size=batch_size)
    assert_allclose(fit.params, least_squares(X, y), rtol=1e-6)


@pytest.mark.parametrize("batch_size", BATCH_SIZES)
@pytest.mark.parametrize("intercept", [True, False])
def test_units_and_origins_do_not_matter(batch_size, intercept):
    X, y = problem()
    plain = lsq.gradient_descent(X, y, batch_size=batch_size, intercept=intercept)
    for units, y_unit in [([1e150, 1e-150, 1], 1e-100), ([1e-9, 1e3, 1e140], 1e150)]:
        moved = (X + intercept * np.array([0, 1e6, -50])) * units
        fit = lsq.gradient_descent(
            moved, (y + 1e5 * intercept) * y_unit, batch_size=batch_size, intercept=intercept
        )
        assert_allclose(fit.params[:3] * units / y_unit, plain.params[:3], rtol=1e-7)
        assert_allclose(fit.residuals / y_unit, plain.residuals, atol=1e-7)


@pytest.mark.parametrize("standardise", [True, False])
@pytest.mark.parametrize("level", [0.0, 0.1])
def test_a_constant_response(level, standardise):
    X, _ = problem()
    fit = lsq.gradient_descent(X, np.full(len(X), level), batch_size=5, standardise=standardise)
    assert_allclose(fit.params, [0, 0, 0, level], atol=1e-9)


def test_ten_epochs_of_large_data_are_as_good_as_least_squares():
    X, y = problem(m=20_000, n=20)
    fit, exact = lsq.gradient_descent(X, y, batch_size=1, epochs=10), lsq.ols(X, y)
    peer = SGDRegressor(max_iter=10, tol=None, random_state=0).fit(X, y)
    assert len(fit.history) == 11
    assert (np.abs(fit.params - exact.params) < 0.01 * exact.stderr).all()
    assert fit.cost < np.sum((peer.predict(X) - y) ** 2) / 2
    assert_allclose(fit.stderr, exact.stderr, rtol=1e-6)


def test_converged_is_never_true_of_a_bad_fit():
    verdicts = Counter()
    for seed in range(150):
        rng = np.random.default_rng(seed)
        X, y = problem(m=60, seed=seed)
        X = X + rng.choice([0, 3, 1e4]) * rng.normal(size=(60, 1))
        fit = lsq.gradient_descent(
            *(X, y),
            batch_size=rng.choice([1, 8, 60]),
            epochs=rng.choice([1, 10, 100]),
            schedule=str(rng.choice(["anchored", "constant", "decay"])),
            seed=seed,
            strict=False,
        )
        exact = lsq.ols(X, y)
        verdicts[fit.converged] += 1
        assert not fit.converged or (np.abs(fit.params - exact.params) < exact.stderr / 4).all()
    assert min(verdicts[True], verdicts[False]) > 10


def test_a_hopeless_valley_is_given_up_early():
    X, y = problem()
    X[:, 1] = X[:, 0] + 1e-7 * X[:, 1]
    with pytest.raises(lsq.ConvergenceError, match="Stopped short after 1,000 epochs.*ols"):
        lsq.gradient_descent(X, y)


def test_only_a_constant_rate_stays_in_the_noise():
    X, y = problem()
    floor = lsq.ols(X, y).cost
    excess = {
        schedule: lsq.gradient_descent(
            X, y, batch_size=1, epochs=300, learning_rate=0.02, schedule=schedule, strict=False
        )
        .history.cost[-50:]
        .mean()
        / floor
        - 1
        for schedule in ("constant", "decay", "anchored")
    }
    assert excess["constant"] > 1e-2 and excess["decay"] < 1e-5 and excess["anchored"] < 1e-13


def test_a_tolerance_is_kept_to():
    X, y = problem()
    loose, tight = (lsq.gradient_descent(X, y, batch_size=1, tolerance=t) for t in (1e-2, 1e-13))
    assert len(loose.history) < len(tight.history)
    assert_allclose(tight.params, least_squares(X, y), rtol=1e-12)
    with pytest.raises(lsq.ConvergenceError, match="Stopped short"):
        lsq.gradient_descent(X, y, batch_size=1, epochs=5, tolerance=1e-13)


@pytest.mark.parametrize("standardise", [True, False])
def test_history_holds_the_true_costs(standardise):
    X, y = problem()
    fit = lsq.gradient_descent(X + 1, y, batch_size=16, standardise=standardise)
    r = fit.history.params @ with_ones(X + 1).T - y
    assert_allclose(fit.history.cost, (r**2).sum(axis=1) / 2, rtol=1e-11)
    assert_allclose(fit.residuals, r[-1], atol=1e-12)
    assert_array_equal(fit.history.epoch, np.arange(fit.settings["epochs"] + 1))


def test_a_long_history_is_thinned():
    fit = lsq.gradient_descent(*problem(m=6), epochs=1_000_001)
    assert fit.history.epoch[-1] == 1_000_001
    assert fit.history.params.size < 500_000


def test_the_seed_decides_the_path_and_recording_does_not():
    X, y = problem()
    first, again, other = (
        lsq.gradient_descent(X, y, batch_size=3, epochs=12, seed=seed, record=record)
        for seed, record in [(1, "epoch"), (1, "batch"), (2, "epoch")]
    )
    assert_array_equal(first.params, again.params)
    assert (first.history.params[1] != other.history.params[1]).all()


@pytest.mark.parametrize(
    "name, value",
    [
        ("batch_size", 0),
        ("batch_size", 2.5),
        ("learning_rate", 0),
        ("epochs", -1),
        ("tolerance", 0),
        ("schedule", "adam"),
        ("record", "step"),
        ("start", [1, 2]),
        ("seed", -1),
    ],
)
def test_bad_settings_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        lsq.gradient_descent(*problem(), **{name: value})


def test_collinear_columns_are_refused():
    X, y = problem()
    with pytest.raises(ValueError, match="rank.*'x0' and 'x3'"):
        lsq.gradient_descent(np.column_stack([X, 2 * X[:, 0]]), y)


@pytest.mark.parametrize("batch_size", [None, 1, 16])
def test_a_small_parameter_beside_a_large_one_gets_its_own_digits(batch_size):
    X, y = problem()
    y = y + 1e7 * X[:, 0]
    assert_allclose(
        lsq.gradient_descent(X, y, batch_size=batch_size).params, lsq.ols(X, y).params, rtol=1e-6
    )


@pytest.mark.parametrize("noise", [1e-6, 1e-9, 1e-11])
@pytest.mark.parametrize("epochs", [None, 8, 15, 200])
def test_very_precise_data_are_fitted_within_their_noise(noise, epochs):
    X, y = problem(noise=noise)
    fit, exact = lsq.gradient_descent(X, y, epochs=epochs, strict=False), lsq.ols(X, y)
    assert fit.converged or epochs in (8, 15)
    assert not fit.converged or (np.abs(fit.params - exact.params) < exact.stderr / 4).all()


def test_the_full_batch_takes_the_same_steps_by_rows(monkeypatch):
    X = np.random.default_rng(0).normal(size=(90, 41))
    by_columns = lsq.gradient_descent(X[:, 1:], X[:, 0], epochs=5, strict=False)
    monkeypatch.setattr("lsqlearn.linear.descent.schedule.CACHED_ENTRIES", 0)
    by_rows = lsq.gradient_descent(X[:, 1:], X[:, 0], epochs=5, strict=False)
    assert_allclose(by_rows.history.params, by_columns.history.params, atol=1e-13)
