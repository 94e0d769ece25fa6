import numpy as np
import pytest
from scipy import sparse

import lsqlearn as lsq
from lsqlearn.datasets.maps import camera_scene, city_drive
from lsqlearn.linalg.sparse_rows import Rows
from lsqlearn.nonlinear.sparse import cholesky, supernodes
from lsqlearn.nonlinear.sparse.normal_matrix import Damped, NormalMatrix


def jacobian(width, missing, rng, blocks=150, density=0.015):
    """That of a random graph of blocks, whose first block lacks a few parameters."""
    edges = sparse.random_array((400, blocks), density=density, rng=rng)
    J = sparse.kron(edges, np.ones((width, width)), "csr")[:, missing:]
    J.data = rng.normal(size=J.nnz)
    return J


def shuffled(J, rng):
    rows = Rows.of(J)
    order = np.argsort(np.repeat(np.arange(J.shape[0]), rows.counts) + rng.random(J.nnz))
    return Rows(rows.starts, rows.columns[order], rows.values[order])


@pytest.mark.parametrize("seed", range(24))
def test_either_factor_solves_as_a_dense_one_does(seed, monkeypatch):
    """With blocks that may not match the matrix's, held parameters, and long or full rows."""
    rng = np.random.default_rng(seed)
    width = int(rng.integers(1, 8))
    blocks = (width + seed % 2, int(rng.integers(width))) if seed % 4 else None
    monkeypatch.setattr(cholesky, "WORTH_BLOCKS", 0)
    monkeypatch.setattr(cholesky, "blocks_in", lambda normal: blocks)
    J = jacobian(width, rng.integers(width), rng, 60, rng.choice([0.005, 0.03, 0.3]))
    J = sparse.vstack([J, rng.normal(size=(seed % 3, n := J.shape[1]))], "csr")
    rows, g = shuffled(J, rng), rng.normal(size=n)
    factor = cholesky.Cholesky(NormalMatrix(rows, n), work=rng.choice([0, np.inf]))
    for held in (0.0, 0.2):
        scales, d = rows.column_lengths(n)[1] * (rng.random(n) >= held), rng.uniform(0.01, 1, n)
        factor.factor(Damped(rows, scales, d))
        A = J.toarray() * scales
        inverse = np.linalg.inv(A.T @ A + np.diag(d * d + (scales == 0)))
        np.testing.assert_allclose(factor(g), inverse @ g, rtol=1e-7, atol=1e-9)
        np.testing.assert_allclose(factor.inverse_diagonal(factor.triangle()), inverse.diagonal())


@pytest.mark.parametrize(("width", "found"), [(1, None), (2, (2, 0)), (6, (6, 1)), (7, (7, 0))])
def test_the_width_of_the_blocks_is_found(width, found):
    J = jacobian(width, found[1] if found else 0, np.random.default_rng(0))
    assert supernodes.blocks_in(NormalMatrix(Rows.of(J), J.shape[1])) == found


SCENE, GRAPH = camera_scene(6, 300), city_drive(600)
SEEN = (SCENE.point % 10 > 0) | (np.arange(1200) % 4 == 0)  # one point in ten, by one camera
LONE = SCENE._replace(camera=SCENE.camera[SEEN], point=SCENE.point[SEEN], pixels=SCENE.pixels[SEEN])
NEAR = GRAPH.p0 + np.array([[-0.5], [0.5]])
PROBLEMS = {
    "a free gauge": (SCENE, {}),
    "fixed": (SCENE, {"fixed": {f"p[{j}]": SCENE.p0[j] for j in [*range(6), 9]}}),
    "singular blocks": (LONE, {}),
    "bounds": (GRAPH, {"bounds": NEAR}),
    "a loss": (GRAPH.with_false_closures(3), {"loss": "tukey", "by_row": True}),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_fit_by_supernodes_is_that_by_qdldl(name, monkeypatch):
    (problem, options), made = PROBLEMS[name], []
    monkeypatch.setattr(cholesky, "WORTH_BLOCKS", 0)
    monkeypatch.setattr(cholesky, "eliminate", lambda R: made.append(supernodes.eliminate(R)))
    fit = lsq.least_squares(problem.residuals, problem.p0, **options)
    assert made
    monkeypatch.setattr(cholesky, "blocks_in", lambda normal: None)
    plain = lsq.least_squares(problem.residuals, problem.p0, **options)
    assert fit.dof == plain.dof
    np.testing.assert_allclose(fit.residuals, plain.residuals, atol=1e-4)
    np.testing.assert_allclose(fit.stderr, plain.stderr, rtol=1e-4)
