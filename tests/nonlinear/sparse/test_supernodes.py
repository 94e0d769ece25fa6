import numpy as np
import pytest
from scipy import sparse

import lsqlearn as lsq
from lsqlearn.datasets.maps import camera_scene
from lsqlearn.nonlinear.sparse import cholesky, supernodes
from lsqlearn.nonlinear.sparse.supernodes import Supernodes, blocks_in


def normal_matrix(width, missing, rng):
    """That of a random graph of blocks, whose first block lacks a few parameters."""
    edges = sparse.random_array((400, 150), density=0.015, rng=rng)
    J = sparse.kron(edges, np.ones((width, width)), "csr")[:, missing:]
    J.data = rng.normal(size=J.nnz)
    return J.T @ J + sparse.eye_array(J.shape[1])


def upper(H):
    return sparse.triu(H, format="csc").sorted_indices()


@pytest.mark.parametrize("missing", [0, 1, 2])
def test_panels_solve_as_a_dense_factor_does(missing, monkeypatch):
    monkeypatch.setattr(supernodes, "WORK_AT_A_TIME", 1e5)
    rng = np.random.default_rng(missing)
    H = normal_matrix(3, missing, rng)
    assert blocks_in(upper(H)) == (3, missing)
    solver, g = Supernodes(upper(H), 3, missing), rng.normal(size=H.shape[0])
    np.testing.assert_allclose(solver.solve(g), np.linalg.solve(H.toarray(), g), atol=1e-12)
    solver.update(upper(H := H + sparse.diags_array(np.abs(g))))
    np.testing.assert_allclose(solver.solve(g), np.linalg.solve(H.toarray(), g), atol=1e-12)


@pytest.mark.parametrize(("width", "found"), [(1, None), (2, (2, 0)), (6, (6, 0)), (7, (7, 0))])
def test_the_width_of_the_blocks_is_found(width, found):
    assert blocks_in(upper(normal_matrix(width, 0, np.random.default_rng(0)))) == found


def test_a_bundle_adjustment_by_panels_is_that_by_qdldl(monkeypatch):
    scene, made = camera_scene(10, 4000), []
    options = {"fixed": {f"p[{j}]": scene.p0[j] for j in [*range(6), 9]}}
    monkeypatch.setattr(cholesky, "Supernodes", lambda *a: made.append(a) or Supernodes(*a))
    fit = lsq.least_squares(scene.residuals, scene.p0, **options)
    assert made
    monkeypatch.setattr(cholesky, "blocks_in", lambda K: None)
    plain = lsq.least_squares(scene.residuals, scene.p0, **options)
    np.testing.assert_allclose(fit.params, plain.params, atol=1e-6)
    np.testing.assert_allclose(fit.stderr, plain.stderr, rtol=1e-4)
