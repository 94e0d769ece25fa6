import numpy as np
import pytest
from scipy import sparse

from lsqlearn.autodiff.sparse_tape import SparseTape, TooDense
from lsqlearn.autodiff.tape import record, trace
from lsqlearn.autodiff.tracer import Untraceable

RNG = np.random.default_rng(0)
N = 36
THETA = RNG.uniform(0.5, 1.5, N)
INDEX = RNG.integers(N, size=50)
STACK = RNG.normal(size=(4, 3, 3))
BANDED = sparse.diags_array([1.0, -2.0, 3.0], offsets=[-1, 0, 2], shape=(N, N)).tocsr()


def blocks(p):
    return p.reshape(4, 3, 3)


def assigned(p):
    r = p * p
    r[::3] = np.sin(p[1::3])
    return r


FUNCTIONS = {
    "gathers": lambda p: np.exp(p[INDEX]) * p[INDEX[::-1]] - p[0],
    "joins": lambda p: np.concatenate([[1.0, 2.0], np.diff(p) ** 2, p[:2], [np.sum(p**3)]]),
    "constant": lambda p: np.ones(3),
    "identity": lambda p: p,
    "assignment": assigned,
    "a branch not taken": lambda p: np.where(p > 1, np.sqrt(p - 1), p[::-1]),
    "cross": lambda p: np.cross(blocks(p)[:, 0], blocks(p)[:, 1]),
    "cross on axis 0": lambda p: np.cross(p.reshape(3, -1), STACK.reshape(3, -1), axis=0),
    "einsum": lambda p: np.einsum("kab,kb->ka", blocks(p), blocks(p)[:, 0]),
    "einsum of three": lambda p: np.einsum("ka,kab,kb->k", blocks(p)[:, 1], STACK, blocks(p)[:, 0]),
    "einsum, implicit": lambda p: np.einsum("...ij,jk", blocks(p), STACK[0]),
    "einsum, a trace": lambda p: np.einsum("kii->k", blocks(p) ** 2),
    "einsum, transposed": lambda p: np.einsum("ijk->ki", blocks(p) ** 2),
    "stacked @": lambda p: blocks(p) @ blocks(p).transpose(0, 2, 1) @ STACK[0],
    "vector @ stack": lambda p: p[:3] @ blocks(p) + STACK @ p[3:6],
    "cumsum": lambda p: np.cumsum(p**2) * np.cumsum(blocks(p), axis=1).ravel(),
    "bincount": lambda p: np.bincount(INDEX[:N], p**2, minlength=40),
    "convolve": lambda p: np.convolve(p, p[:4]),
    "convolve, same": lambda p: np.convolve([1.0, 2.0, 4.0, 8.0], p**2, "same"),
    "convolve, valid": lambda p: np.convolve(p**2, [1, 2, 4], mode="valid"),
    "solve": lambda p: np.linalg.solve(blocks(p) * (1 - np.eye(3)), STACK),
    "solve for a vector": lambda p: np.linalg.solve(STACK[0] * p[0], p[:3]),
    "solve a known matrix": lambda p: np.linalg.solve(STACK, blocks(p) ** 2),
    "inv": lambda p: np.linalg.inv(blocks(p) + STACK),
    "split": lambda p: np.multiply(*np.split(p, 2)),
    "a SciPy matrix": lambda p: BANDED @ p**2,
    "a SciPy matrix, on columns": lambda p: BANDED[:, :12] @ p.reshape(12, 3) ** 2,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_are_numpys_and_both_jacobians_are_the_slopes(name):
    f = FUNCTIONS[name]
    with np.errstate(invalid="ignore"):
        direct = f(THETA)
        slopes = np.array([f(THETA + h) - f(THETA - h) for h in 1e-6 * np.eye(N)]) / 2e-6
    tape = SparseTape(record(f, N, as_vector=True, for_sparse=True), N, np.inf)
    values, dense = np.empty(direct.size), np.empty((N, direct.size))
    tape.values(THETA, values)
    assert tape.shape == direct.shape
    np.testing.assert_allclose(values, direct.ravel(), rtol=1e-10, atol=1e-12)
    tape.sparse_jacobian(THETA + 0.1)
    J = tape.sparse_jacobian(THETA)[0].matrix(N).toarray()
    np.testing.assert_allclose(J.T, slopes.reshape(N, -1), rtol=1e-5, atol=1e-6)
    trace(f, N, as_vector=True).jacobian(THETA, dense)
    np.testing.assert_allclose(J.T, dense, rtol=1e-10, atol=1e-11)


def test_zeros_in_the_data_are_zeros_in_the_pattern():
    tape = SparseTape(
        record(lambda p: BANDED.toarray() @ p, N, as_vector=True, for_sparse=True), N, np.inf
    )
    assert tape.pattern.starts[-1] == BANDED.nnz


def test_they_stay_zeros_inside_a_nonlinear_function():
    def f(p):
        return np.exp(BANDED.toarray() * np.sin(p * np.ones((N, 1)))).sum(axis=1)

    assert SparseTape(record(f, N, as_vector=True), N, np.inf).pattern.starts[-1] == BANDED.nnz


def test_the_work_is_in_proportion_to_the_nonzeros_even_with_a_dense_row():
    def f(p):
        return np.append(np.diff(p) ** 2 * p[0], p.sum())

    n = 100_000
    assert SparseTape(record(f, n, as_vector=True), n, 20 * n).pattern.starts[-1] == 4 * n - 4
    with pytest.raises(TooDense):
        SparseTape(record(lambda p: np.sin(p - p.mean()), n, as_vector=True), n, 20 * n)


def test_what_stopped_tracing_is_named_with_its_line():
    def f(p):
        return np.sort(p) - 1

    with pytest.raises(Untraceable, match=r"sort, in `return np.sort\(p\) - 1`"):
        record(f, 3, as_vector=True)
