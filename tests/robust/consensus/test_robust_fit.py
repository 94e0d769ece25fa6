import numpy as np
import pytest

import lsqlearn as lsq
from benchmarks import recovery
from lsqlearn import datasets
from lsqlearn.datasets.faces import occlusion, rendered_faces
from lsqlearn.datasets.hyperplanes import KINDS, Problem, hyperplane
from tests.reference import needs_reference_data

NOISE = 0.03


def clean(m=400, n=3, seed=0, X=None):
    """Rows with normal noise, for a test to spoil the first of."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(m, n - 1)) if X is None else X
    params = rng.choice([-1, 1], X.shape[1] + 1) * rng.uniform(1, 3, X.shape[1] + 1)
    return rng, X, X @ params[:-1] + params[-1] + rng.normal(0, NOISE, len(X)), params


def error_ratio(X, y, params, spoilt, epsilon):
    """robust_fit's error over that of least squares on the rows after the first ``spoilt``."""
    p = Problem(X, y, params, np.arange(len(y)) >= spoilt, 3 * NOISE)
    best = lsq.ols(X[spoilt:], y[spoilt:])
    return p.distance(lsq.robust_fit(X, y, epsilon).params) / p.distance(best.params)


@pytest.mark.parametrize("parameters", [2, 20])
@pytest.mark.parametrize("kind", KINDS)
def test_recovers_with_epsilon_at_80_percent_and_without_at_half(kind, parameters):
    p = hyperplane(kind, 0.8, parameters=parameters)
    assert p.recovered(lsq.robust_fit(p.X, p.y, p.epsilon).params)
    p = hyperplane(kind, 0.5, parameters=parameters, inputs="normal", noise="normal")
    assert p.recovered(lsq.robust_fit(p.X, p.y).params)


@needs_reference_data
def test_recovers_the_hardest_reference_problems():
    for (make,) in recovery.reference_kinds().values():
        p = make(0.8, 20, 0)
        assert p.recovered(lsq.robust_fit(p.X, p.y, p.epsilon).params)


@pytest.mark.parametrize("epsilon", [2 * NOISE, 3 * NOISE, 30 * NOISE, None])
def test_is_as_precise_as_least_squares_on_the_inliers(epsilon):
    gaps = []
    for seed in range(8):
        rng, X, y, _ = clean(seed=seed)
        y[:120] += rng.normal(0, 5, 120)
        best = lsq.ols(X[120:], y[120:])
        gaps.append((lsq.robust_fit(X, y, epsilon).params - best.params) / best.stderr)
    # This is the share by which the variance exceeds that of the best fit.
    assert np.mean(np.square(gaps)) < 0.1


def test_far_outliers_that_agree_by_chance_do_not_shrink_the_standard_errors():
    p = hyperplane("leverage", 0.6, parameters=10)
    fit, best = lsq.robust_fit(p.X, p.y, p.epsilon), lsq.ols(p.X[p.inliers], p.y[p.inliers])
    np.testing.assert_allclose(fit.stderr, best.stderr, rtol=0.1)


def test_far_inliers_are_kept():
    rng, X, y, params = clean(X=np.random.default_rng(5).standard_t(2, (400, 6)))
    y[:100] += rng.uniform(1, 10, 100)
    assert lsq.robust_fit(X, y, 3 * NOISE).robust_weights[100:].mean() > 0.995


def test_intervals_cover():
    covered = []
    for seed in range(80):
        rng, X, y, params = clean(100, seed=seed)
        y[:30] += rng.normal(0, 2, 30)
        lower, upper = lsq.robust_fit(X, y, 2 * NOISE).confidence_intervals().T
        covered.append((lower < params) & (params < upper))
    assert 0.9 < np.mean(covered) < 0.99


@pytest.mark.parametrize(("m", "n"), [(8, 2), (20, 5), (60, 3)])
def test_clean_data_nearly_always_gets_least_squares_itself(m, n):
    equal = 0
    for seed in range(25):
        _, X, y, _ = clean(m, n, seed)
        fit, ols = lsq.robust_fit(X, y), lsq.ols(X, y)
        equal += np.allclose(fit.params, ols.params, rtol=1e-12)
    assert equal >= 22


@pytest.mark.parametrize(("spoilt", "epsilon"), [(280, 3 * NOISE), (190, None)])
@pytest.mark.parametrize(("spots", "blur"), [(1, 0.0), (1, NOISE), (2, 0.0)])
def test_a_plane_tilted_through_clumps_does_not_win(spots, blur, spoilt, epsilon):
    rng, X, y, params = clean()
    spot = np.array([[6.0, 5.0, 40.0], [-4.0, 7.0, -30.0]])[np.arange(spoilt) % spots]
    spot += rng.normal(0, blur, spot.shape)
    X[:spoilt], y[:spoilt] = spot[:, :2], spot[:, 2]
    assert error_ratio(X, y, params, spoilt, epsilon) < 1.5


@pytest.mark.parametrize("epsilon", [3 * NOISE, None])
@pytest.mark.parametrize("rival", ["crossing", "parallel", "exact zeros"])
def test_the_larger_of_two_planes_wins(rival, epsilon):
    rng, X, y, params = clean()
    y[:175] = {"crossing": -y, "parallel": y + 10 * NOISE, "exact zeros": 0 * y}[rival][:175]
    assert error_ratio(X, y, params, 175, epsilon) < 2


@pytest.mark.parametrize("epsilon", [3 * NOISE, None])
def test_dummies_too_rare_for_the_sample_are_fitted(epsilon):
    rng = np.random.default_rng(0)
    level = rng.permutation(np.repeat([0, 1, 2, 3], [20_000, 9_984, 8, 8]))
    _, X, y, params = clean(X=np.column_stack([np.eye(4)[level, 1:], rng.poisson(0.3, 30_000)]))
    y[:6000] += rng.uniform(3, 30, 6000)
    np.testing.assert_allclose(lsq.robust_fit(X, y, epsilon).params, params, atol=2 * NOISE)


@pytest.mark.parametrize("epsilon", [0.1, None])
@pytest.mark.parametrize("unit", [1e-140, 1e140])
def test_units_and_origins_do_not_matter(unit, epsilon):
    p = hyperplane("scattered", 0.4, rows=300, parameters=3)
    plain = lsq.robust_fit(p.X, p.y, epsilon)
    X, y = (p.X + [1.7e9, 0]) * [1 / unit, -3], (p.y + 1e6) * unit
    moved = lsq.robust_fit(X, y, epsilon and epsilon * unit)
    np.testing.assert_array_equal(moved.robust_weights, plain.robust_weights)
    np.testing.assert_allclose(moved.residuals / unit, plain.residuals, atol=1e-5)


def test_the_same_seed_gives_the_same_search():
    p = hyperplane(rows=3000)
    first, again, other = (lsq.robust_fit(p.X, p.y, 0.1, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.history.params, again.history.params)
    assert not np.array_equal(first.history.params, other.history.params)


@pytest.mark.parametrize("epsilon", [None, 0, 0.5])
@pytest.mark.parametrize(("slope", "intercept"), [(0.1, 3.0), (0.0, 5.0), (0.7, None)])
def test_exact_data(slope, intercept, epsilon):
    x = np.arange(60.0)
    y = slope * x + (intercept or 0)
    y[::4] += np.geomspace(2, 1e250, 15)
    fit = lsq.robust_fit(x, y, epsilon, intercept=intercept is not None)
    np.testing.assert_allclose(fit.predict(x), slope * x + (intercept or 0), atol=1e-13)
    np.testing.assert_array_equal(fit.inliers, x % 4 > 0)


@pytest.mark.parametrize("epsilon", [None, 0.5])
def test_tiny_samples(epsilon):
    assert lsq.robust_fit([0, 1], [1, 3], epsilon).params == pytest.approx([2, 1])
    fit = lsq.robust_fit([0, 1, 2, 3, 4], [1.0, 3.1, 90.0, 6.9, 9.0], epsilon)
    assert fit.inliers.tolist() == [True, True, False, True, True]


def test_a_coarse_response_that_is_mostly_one_value_is_not_an_exact_fit():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 200)
    for y in (np.round(2.7 + 0.6 * x + rng.normal(0, 0.45, 200)), rng.binomial(2, 0.1 + 0.3 * x)):
        assert lsq.robust_fit(x, y).params == pytest.approx(lsq.ols(x, y).params)


@pytest.mark.parametrize(("m", "n"), [(3, 2), (25, 15), (300, 2), (1000, 10)])
@pytest.mark.parametrize("noise", ["normal", "uniform", "exponential"])
def test_noise_is_not_handed_back_as_a_fit(noise, m, n):
    rng = np.random.default_rng(m)
    X, y = rng.normal(size=(m, n - 1)), getattr(rng, noise)(size=m)
    with pytest.raises(lsq.ConvergenceError, match="no consensus") as caught:
        lsq.robust_fit(X, y, 0.02 * y.std())
    assert caught.value.fit.stderr is None


@pytest.mark.parametrize("m", [8, 500])
@pytest.mark.parametrize("epsilon", [2, 5, 1e300])
def test_clean_data_with_no_slope_is_a_fine_fit(epsilon, m):
    x, y = np.random.default_rng(1).normal(size=(2, m))
    fit, ols = lsq.robust_fit(x, y, epsilon), lsq.ols(x, y)
    assert (np.abs(fit.params - ols.params) < 0.3 * ols.stderr).all()
    np.testing.assert_array_equal(fit.inliers, np.abs(fit.residuals) <= epsilon)


@pytest.mark.parametrize(
    ("table", "known", "doubtful"),
    [
        (datasets.cyg_ob1, {11, 20, 30, 34}, {7, 9}),
        (datasets.phone_calls, set(range(15, 21)), {14, 21}),
        (datasets.hawkins_bradu_kass, set(range(1, 11)), set()),
    ],
)
def test_finds_the_known_outliers(table, known, doubtful):
    for seed in range(3):
        fit = lsq.robust_fit(table().X, table().y, seed=seed)
        assert known <= set(np.flatnonzero(~fit.inliers) + 1) <= known | doubtful


@pytest.mark.parametrize("shade", [0.0, 1.0])
def test_rebuilds_a_covered_face(shade):
    (images,) = rendered_faces(people=1, shape=(64, 56)).values()
    face = occlusion(images, shade=shade)
    fit = lsq.robust_fit(face.X, face.y, 0.05, intercept=False)
    told = lsq.ols(face.X[face.inliers], face.y[face.inliers], intercept=False)
    assert face.rms(fit.params) < 1.15 * face.rms(told.params)


def test_collinear_columns_are_refused_but_a_wild_row_does_not_make_them_so():
    _, X, y, params = clean()
    with pytest.raises(ValueError, match="rank.*'x0' and 'x2'"):
        lsq.robust_fit(np.column_stack([X, 2 * X[:, 0]]), y)
    X[0] = 1e30
    assert error_ratio(X, y, params, 1, None) == pytest.approx(1)


def test_the_benchmark_tells_success_from_failure(capsys):
    easy = [lambda fraction, parameters, seed: hyperplane(fraction=0.2, rows=60, seed=seed)]
    hopeless = [lambda fraction, parameters, seed: hyperplane(fraction=0.9, rows=60, seed=seed)]
    recovery.print_recovery({"easy": easy, "hopeless": hopeless}, range(1), peer=False)
    lines = capsys.readouterr().out.strip().splitlines()
    assert [line.split(" | ")[2] for line in lines[2:]] == ["100.0%", "0.0%", "50.0%"]
