import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import splu

import lsqlearn as lsq
from lsqlearn.datasets.maps import camera_scene
from lsqlearn.linalg.sparse_rows import Damped, Rows
from lsqlearn.nonlinear.sparse import cholesky, covariance, ordering
from lsqlearn.nonlinear.sparse.solver import Solver


def factor_of(J):
    rows = Rows.of(sparse.csr_array(J))
    return rows, cholesky.Cholesky(rows, ordering.Graph(rows, J.shape[1]))


def awkward(seed):
    """Blocks that may have gaps, hubs, long rows, and rows and columns that are empty or mixed."""
    rng = np.random.default_rng(seed)
    shape, density = rng.integers(1, [200, 50]), rng.choice([0.01, 0.03, 0.1, 0.5])
    edges = sparse.random_array(tuple(shape), density=density, rng=rng)
    edges = sparse.hstack([edges, rng.random((shape[0], seed % 3)) < 0.6])
    J = sparse.kron(edges, np.ones(rng.integers(1, [6, 6])), "csr")
    J.data = rng.normal(size=J.nnz) * (rng.random(J.nnz) < rng.choice([1, 0.9]))
    J.eliminate_zeros()
    J = sparse.vstack([J, rng.normal(size=(seed % 4 // 2, J.shape[1]))], "csr")
    return J[rng.permutation(J.shape[0])][:, rng.permutation(J.shape[1])] if seed % 5 == 0 else J


@pytest.mark.parametrize("seed", range(40))
def test_the_factor_solves_as_a_dense_one_does(seed):
    J, rng = awkward(seed), np.random.default_rng(seed)
    (rows, factor), g = factor_of(J), rng.normal(size=(n := J.shape[1]))
    for held in (0.0, 0.2):
        scales, d = rows.column_lengths(n)[1] * (rng.random(n) >= held), rng.uniform(0.01, 1, n)
        factor.factorise(damped := Damped(rows, scales, d))
        A = J.toarray() * scales
        inverse = np.linalg.inv(A.T @ A + np.diag(d * d + (scales == 0)))
        np.testing.assert_allclose(factor(g), inverse @ g, rtol=1e-7, atol=1e-9)
        diagonal = covariance.inverse_diagonal(damped, Solver(rows, n))
        np.testing.assert_allclose(diagonal, inverse.diagonal())
        covariance.factorise_by_rotations(factor)
        np.testing.assert_allclose(factor(g), inverse @ g, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(("long", "loose"), [(30, 5), (8, 8), (3, 1), (4, 9), (49, 60)])
@pytest.mark.parametrize("has_gauge", [False, True])
def test_long_rows_may_be_all_that_holds_some_parameters(long, loose, has_gauge):
    rng, n = np.random.default_rng(long), 90
    B, short = rng.normal(size=(long, n)), np.eye(n)[: n - loose]
    if has_gauge:
        B, short = B - B.mean(axis=1, keepdims=True), np.diff(short, axis=0)
    A = np.vstack([B, short, short])
    y = rng.normal(size=len(A))
    fit, dense = (
        lsq.least_squares(lambda p: A @ p - y, np.zeros(n), jac=lambda _, J=J: J, sparse=is_sparse)
        for J, is_sparse in ((sparse.csr_array(A), True), (A, False))
    )
    assert fit.dof == dense.dof
    np.testing.assert_allclose(fit.residuals, dense.residuals, atol=1e-6)
    np.testing.assert_allclose(fit.stderr, dense.stderr, rtol=1e-5)


def incidence(*ends):
    rows = np.tile(np.arange(len(ends[0])), len(ends))
    return sparse.csr_array((np.ones(len(rows)), (rows, np.concatenate(ends))))


def grid(*shape):
    cells = np.arange(np.prod(shape)).reshape(shape)
    pairs = [(np.delete(cells, 0, k), np.delete(cells, -1, k)) for k in range(len(shape))]
    return incidence(*np.hstack([np.reshape(pair, (2, -1)) for pair in pairs]))


RNG, STEPS = np.random.default_rng(0), np.arange(3000)
SETS, CAMERAS = RNG.integers(200, size=20_000), (STEPS // 30 + RNG.integers(8, size=(4, 3000)))
GRAPHS = {
    "a chain": grid(3000),
    "a square": grid(60, 60),
    "a cube": grid(13, 13, 13),
    "sets with their rows mixed": incidence(0 * SETS, 1 + SETS, 201 + SETS),
    "a moving camera": incidence(np.tile(STEPS, 4), 3000 + CAMERAS.ravel()),
    "landmarks along a road": incidence(STEPS, STEPS + 1, 3001 + STEPS // 50),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_the_order_fills_in_about_as_little_as_superlus(name):
    J = GRAPHS[name][:, np.random.default_rng(1).permutation(n := GRAPHS[name].shape[1])]
    H = (J.T @ J + sparse.eye_array(n)).tocsc()
    peer = splu(H, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    slack = 1.6 if "landmarks" in name else 1.2  # they sleep, and so are counted twice in degrees
    assert factor_of(J)[1].factor.starts[n] < slack * peer.L.nnz


def test_points_that_one_camera_sees_are_undetermined_and_the_rest_is_solved():
    scene = camera_scene(4, 30)
    seen = (scene.point % 10 > 0) | (np.arange(120) % 4 == 0)
    lone = scene._replace(**{k: getattr(scene, k)[seen] for k in ("camera", "point", "pixels")})
    fit, dense = (lsq.least_squares(lone.residuals, lone.p0, sparse=s) for s in (True, False))
    assert fit.dof == dense.dof
    np.testing.assert_allclose(fit.residuals, dense.residuals, atol=1e-4)
