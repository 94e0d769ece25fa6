import numpy as np
import pytest

from lsqlearn.nonlinear.linearisation import compress


def graded(rng, m, n, condition):
    U, V = np.linalg.qr(rng.normal(size=(m, n)))[0], np.linalg.qr(rng.normal(size=(n, n)))[0]
    return U * np.geomspace(1, 1 / condition, n) @ V


def chained(rng, m, n, _):
    """Ill-conditioned, although no pivot is small."""
    return np.linalg.qr(rng.normal(size=(m, n)))[0] @ (2 * np.eye(n) - np.triu(np.ones((n, n))))


@pytest.mark.parametrize("unit", [1e-200, 1e-150, 1.0, 1e200])
@pytest.mark.parametrize(
    ("make", "m", "n", "condition"),
    [(graded, m, 4, c) for m in (7, 1100) for c in (10, 500, 1e4, 1e6)] + [(chained, 30, 18, 0)],
)
def test_the_triangle_gives_the_step_to_nine_digits(make, m, n, condition, unit):
    rng = np.random.default_rng(m)
    J = make(rng, m, n, condition)
    r = J @ (exact := rng.normal(size=n))
    R, lengths = np.full((n, n + 1), np.nan), np.empty(n)
    compress(np.ascontiguousarray(unit * J.T), unit * r, R, lengths)
    step = np.linalg.solve(R[:, :n] / unit, R[:, n] / unit)
    assert np.linalg.norm(step - exact) < 1e-9 * np.linalg.norm(exact)
    assert lengths / unit == pytest.approx(np.linalg.norm(J, axis=0), rel=1e-12)
    assert not np.tril(R, -1).any()
