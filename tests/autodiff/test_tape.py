import math

import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import special

from lsqlearn.autodiff.tape import trace

X = np.linspace(0.1, 0.9, 7)
THETA = np.array([0.7, 0.35, 1.3])
MATRIX = np.random.default_rng(0).normal(size=(5, 3))


def accumulate(p):
    y = np.zeros_like(X)
    for value in p:
        y += np.exp(-value * X)
    return y


def assign(p):
    y = p[0] * X
    y[X > 0.5] = p[1] * p[2]
    return y


def fill_by_entry(p):
    r = np.zeros_like(p)
    for j in range(len(p)):
        r[j] = p[j] ** 2 - p[j - 1]
    return r


def pose(p):
    T = np.eye(3)
    T[:2, 2] = p[:2]
    return MATRIX @ T * p[2]


UNARY = [
    *(np.exp, np.expm1, np.exp2, np.log, np.log1p, np.log2, np.log10, np.sqrt, np.cbrt),
    *(np.sin, np.cos, np.tan, np.arcsin, np.arccos, np.arctan, np.sinh, np.cosh, np.tanh),
    *(np.arcsinh, np.arctanh, np.abs, np.square, np.reciprocal, np.deg2rad, np.degrees, np.sinc),
    *(special.erf, special.erfc, special.expit, special.logit, special.ndtr),
]
BINARY = [
    np.power,
    np.arctan2,
    np.hypot,
    np.maximum,
    np.minimum,
    np.fmax,
    np.fmin,
    np.logaddexp,
    np.mod,
    special.xlogy,
]
FUNCTIONS = {
    **{f.__name__: lambda p, f=f: p[2] * f(p[0] * X + 0.1 * p[1]) for f in UNARY},
    **{f.__name__: lambda p, f=f: f(p[0] * X, p[1] + 0.01 * p[2] * X) for f in BINARY},
    "arccosh": lambda p: np.arccosh(1 + p[0] * X),
    "small powers": lambda p: sum((p[0] + X) ** k for k in (-4, -2, -1, -0.5, 0, 1, 3, 5, 2.5)),
    "negative base": lambda p: (X - p[2]) ** 3 + (X - p[2]) ** 7,
    "where": lambda p: np.where(p[1] < X, p[0] * np.sqrt(X - p[1]), p[2]),
    "logic": lambda p: p[2] * ((p[1] <= X) & ~(p[0] < X) | (X > 0.85)) * X,
    "select": lambda p: np.select([p[1] > X, p[0] > X], [p[0] * X, p[1] ** 2], p[2]),
    "clip": lambda p: np.clip(p[2] * X, p[1], p[0]) + np.clip(X - p[1], 0, None),
    "steps": lambda p: p[0] * np.heaviside(X - p[1], 0.5) + np.sign(X - p[1]) * np.ceil(p[2]),
    "polyval": lambda p: np.polyval(p, X) + np.polyval([2.0, p[0], 1.0], p[1] * X),
    "list": lambda p: [10 * (p[1] - p[0] ** 2), 1 - p[0], 2.0],
    "array": lambda p: np.array([p[0] * p[1], np.exp(p[2]), 1]) - MATRIX[0],
    "object array": lambda p: np.exp(np.asarray(p) * 2),
    "stacked rows": lambda p: np.array([p[0] * X, np.sin(p[1] * X)]).ravel(),
    "concatenate": lambda p: np.concatenate([p[0] * X, 0.1 * p, [p[1] * p[2]], np.diff(p)]),
    "column_stack": lambda p: np.column_stack([X, X ** p[0], np.ones(7)]) @ p,
    "matrix": lambda p: np.tanh(MATRIX @ p) - MATRIX.dot(p) * (p @ p),
    "row times matrix": lambda p: np.exp(p) @ MATRIX.T,
    "matrices": lambda p: (np.outer(p, p) @ MATRIX.T).T[::2],
    "broadcast": lambda p: (p[:2, None] * np.exp(-p[1:, None] * X)).sum(axis=0),
    "distances": lambda p: np.linalg.norm(MATRIX - p, axis=1),
    "normalised": lambda p: X ** p[0] / np.sum(X ** p[0]) - (p[1] * X).mean(),
    "by group": lambda p: p[np.array([0, 0, 1, 2, 1, 0, 2])] * X * p[::-1][0],
    "grid": lambda p: np.exp(-((X[:, None] - p[0]) ** 2) - (X[None, :3] - p[1]) ** 2),
    "series": lambda p: pd.Series(X) * p[0] + p[1] / pd.Series(X),
    "modulus": lambda p: np.abs(p[0] / (1 + 1j * X * p[1]) + p[2]) + np.angle(X + 1j * p[1]),
    "real part": lambda p: np.real(np.exp((1j * p[0] - p[1]) * X) * (2 + 1j)) + (p[2] * 1j).imag,
    "shifted template": lambda p: p[2] * np.interp(1.5 * X[::-1] - p[1], X, X**2),
    "moving knots": lambda p: np.interp(X, X * p[0] + 0.12, np.sin(p[2] * X), p[1], -p[1]),
    "fitted knots": lambda p: np.interp(X, [0.2, 0.5, 0.8], [p[0], p[1] ** 2, p[2]]),
    "piecewise": lambda p: np.piecewise(X, [p[0] > X, p[1] > X], [lambda x: x * p[2], 1, p[0]]),
    "nan_to_num": lambda p: np.nan_to_num(np.sqrt(X - p[1]), nan=2.0),
    "pad": lambda p: np.pad(p * p, (2, 1), constant_values=3) * np.pad(p, (1, 2), "reflect"),
    "unit area": lambda p: X ** p[0] / np.trapezoid(X ** p[1], X) / np.trapezoid(p, dx=0.1),
    "unit height": lambda p: X / np.max(np.sin(4 * p[0] * X)) + np.outer(p, X).min(axis=0),
    "past a NaN": lambda p: np.fmax(np.sqrt(X - p[1]), p[0]) + np.fmin(p[2], np.sqrt(X - p[1])),
    "copysign": lambda p: np.copysign(X ** p[0], X - p[1]),
    "product": lambda p: np.prod(p[0] + X) + np.outer(p, X).prod(axis=0),
    "by columns": lambda p: (MATRIX * p).flatten("F") * np.linalg.norm(p, 2),
    "diagonals": lambda p: np.diag(p) * np.diag(np.outer(p, X[:3])) + np.trace(MATRIX * p),
    "a series' values": lambda p: np.exp(pd.Series(X) * p[0]).values,
    "pose": pose,
    "clip by name": lambda p: (X - p[1]).clip(0) + np.clip(X * p[2], a_min=None, a_max=p[0]),
    "outer": lambda p: np.subtract.outer(X, p) ** 2,
    "whole numbers": lambda p: p[0] * ((p[1] <= X) | (X < 0.3)).astype(int),
    "isclose": lambda p: np.where(np.isclose(X * p[0], 0.35, atol=0.05), p[1], p[2] * X),
    "constant": lambda p: X,
    "accumulate": accumulate,
    "assign": assign,
    "fill by entry": fill_by_entry,
}


def direct(function, theta):
    with np.errstate(invalid="ignore"):
        return np.asarray(function(theta), dtype=float).ravel()


def five_point(function, theta, h=1e-4):
    def difference(step):
        return function(theta + step) - function(theta - step)

    steps = h * np.eye(len(theta))
    return np.array([(8 * difference(step) - difference(2 * step)) / (12 * h) for step in steps])


def evaluate(tape, theta):
    m = math.prod(tape.shape)
    values, J = np.empty(m), np.empty((len(theta), m))
    tape.values(theta, values)
    tape.jacobian(theta, J)
    return values, J


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_both_derivatives_match_the_function(name):
    function = FUNCTIONS[name]
    tape = trace(function, 3, as_vector=True)
    values, J = evaluate(tape, THETA)
    np.testing.assert_allclose(values, direct(function, THETA), rtol=1e-13, atol=1e-15)
    expected = five_point(lambda p: direct(function, p), THETA)
    np.testing.assert_allclose(J, expected, rtol=1e-8, atol=1e-9)

    expected, second = five_point(lambda p: evaluate(tape, p)[1], THETA), np.empty_like(J)
    for j in range(3):
        tape.second_derivatives(THETA, j, second)
        np.testing.assert_allclose(second, expected[:, j], rtol=1e-7, atol=1e-8)


def test_jacobian_follows_theta_without_a_call_for_values():
    tape = trace(lambda p: np.exp(p[0] * X), 1, as_vector=False)
    J = np.empty((1, 7))
    for rate in (1.0, 1.0, -2.0):
        tape.jacobian(np.array([rate]), J)
        np.testing.assert_allclose(J[0], X * np.exp(rate * X), rtol=1e-14)


def test_sinc_keeps_its_digits_near_zero():
    x = np.array([0.0, 1e-12, 1e-6, 1e-3, 0.07, 0.08, 0.5])
    _, J = evaluate(trace(lambda p: np.sinc(x - p[0]), 1, as_vector=False), np.zeros(1))
    with mpmath.workdps(60):
        expected = [-float(mpmath.diff(mpmath.sincpi, mpmath.mpf(v))) for v in x]
    np.testing.assert_allclose(J[0], expected, rtol=1e-13, atol=1e-40)


@pytest.mark.parametrize(
    "function",
    [
        lambda p: p[0] * np.array([0.0, 1.0]) ** p[1],
        lambda p: (np.array([0.0, 1.0]) / p[0]) ** p[1],
        lambda p: p[0] / (1 + np.exp(np.array([2000.0, 1.0]) * p[1])),
        lambda p: np.sqrt((np.array([0.5, 1.0]) - p[0]) ** 2 + (0.5 - p[1]) ** 2),
    ],
)
def test_zero_times_infinity_in_the_chain_rule_is_zero(function):
    _, J = evaluate(trace(function, 2, as_vector=False), np.array([0.5, 0.5]))
    assert (J[:, 0] == 0).all()
    assert J[:, 1].any()


@pytest.mark.parametrize("wave", [np.sin, np.cos])
@pytest.mark.parametrize("last", [0.0, 1e15, np.inf, np.nan])
def test_waves_agree_with_numpy_even_near_their_zeros(wave, last):
    spread = np.geomspace(1e-200, 9.9e5, 3000) * (-1) ** np.arange(3000)
    x = np.r_[spread, np.linspace(-7, 7, 1001), np.arange(0, 600_000, 601) * np.pi / 2, last]
    values, _ = evaluate(trace(lambda p: wave(p[0] * x), 1, as_vector=False), np.ones(1))
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(values, wave(x), rtol=7e-16)


def test_exp_agrees_with_numpy_over_its_whole_range():
    x = np.r_[np.linspace(-760, 720, 20001), np.linspace(-1, 1, 2001), np.nan, np.inf, -np.inf]
    x = np.r_[x, 1e300, -1e300, 709.78, 709.79, -745.1]
    values, _ = evaluate(trace(lambda p: np.exp(p[0] * x), 1, as_vector=False), np.ones(1))
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(values, np.exp(x), rtol=5e-16, atol=5e-324)


@pytest.mark.parametrize(
    "function",
    [
        lambda p: X * math.exp(float(p[0])),
        lambda p: X if p[0] > 0 else -X,
        lambda p: X * max(p[0], p[1]),
        lambda p: X[p[0] < X],
        lambda p: (p[0] * X).astype(np.float32),
        lambda p: (1000 * p[0] * X).astype(int),
        lambda p: p[0] * X // 0.001,
        lambda p: np.exp(1j * p[0] * X),
        lambda p: special.jv(p[0], X),
        lambda p: np.linalg.norm(MATRIX * p, 2),
        lambda p: special.lambertw(-p[0] * X, -1).real,
        lambda p: [p[0] * value for value in range(100_000)],
    ],
)
def test_what_a_tape_cannot_hold_is_declined(function):
    assert trace(function, 3, as_vector=True) is None


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize(("n", "k"), [(1, 1), (5, 8), (30, 9), (16, 16), (700, 43)])
def test_convolution_in_both_operands(mode, n, k):
    a, b = np.random.default_rng(n).normal(size=n), np.random.default_rng(k).normal(size=k)
    tape = trace(lambda p: np.convolve(a + p[0], b * p[1], mode), 2, as_vector=False)
    values, J = evaluate(tape, np.array([0.0, 1.0]))
    expected = np.convolve(a, b, mode)
    np.testing.assert_allclose(values, expected, atol=1e-13)
    np.testing.assert_allclose(J, [np.convolve(np.ones(n), b, mode), expected], atol=1e-13)


@pytest.mark.parametrize("mode", ["full", "same"])
@pytest.mark.parametrize("part", [slice(30), slice(3), slice(2, 30), 0])
def test_a_part_of_a_convolution(mode, part):
    a, b = np.random.default_rng(0).normal(size=(2, 35))
    tape = trace(lambda p: np.convolve(a * p[0], b, mode)[part], 1, as_vector=False)
    for found in evaluate(tape, np.ones(1)):
        np.testing.assert_allclose(found.ravel(), np.convolve(a, b, mode)[part], atol=1e-13)


def test_interp_takes_inputs_in_any_order():
    rng = np.random.default_rng(0)
    knots, heights = np.sort(rng.normal(size=300)), rng.normal(size=300)
    x = np.r_[2 * rng.normal(size=999), knots, np.inf, -np.inf, np.nan]
    tape = trace(lambda p: np.interp(x - p[0], knots, heights), 1, as_vector=False)
    values, _ = evaluate(tape, np.zeros(1))
    np.testing.assert_allclose(values, np.interp(x, knots, heights), atol=1e-12)


@pytest.mark.parametrize("m", [495, 496, 497, 992, 1500])
def test_a_long_vector_is_taken_in_blocks_with_the_same_result(m):
    def model(x, a, b, c):
        return a * b * special.voigt_profile(x - c, a, b) + np.sin(c) * special.airy(b * x)[2] + c

    x = np.linspace(-3, 3, m)
    values, J = evaluate(trace(lambda p: model(x, *p), 3, as_vector=False), THETA)
    np.testing.assert_allclose(values, model(x, *THETA), rtol=1e-13)
    np.testing.assert_allclose(J, five_point(lambda p: model(x, *p), THETA), atol=1e-8)


def test_memory_does_not_grow_with_the_length_of_the_formula():
    x = np.linspace(0, 1, 1000)

    def long_sum(p):
        y = p[0] * x
        for _ in range(200):
            y = 0.5 * y + 1.0
        return y

    assert len(trace(long_sum, 1, as_vector=False).memory) < 12 * len(x)
