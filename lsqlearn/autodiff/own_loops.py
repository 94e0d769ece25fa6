"""Operations that no ufunc does, or does quickly. Each is compiled only for a model that uses it.

They take what a ufunc's loop takes, except that in place of steps they get the operands' lengths.
"""

import ctypes
import math
from contextlib import suppress
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from numba import cfunc, config, float64, intp, types

import lsqlearn.autodiff.machine as op
from lsqlearn.autodiff.intrinsics import ROUNDER, call_loop, onwards

# Weideman's (1994) series for the Faddeeva function, in powers of (L + iz)/(L − iz). Nearer to the
# real axis than LOWEST, it would lose digits of the real part, which is then tiny in the tails.
TERMS, LOWEST = 40, 0.02
L = (TERMS / math.sqrt(2)) ** 0.5
_ANGLES = np.arange(1 - 2 * TERMS, 2 * TERMS) * (math.pi / 2 / TERMS)
_SQUARES = (L * np.tan(_ANGLES / 2)) ** 2
_SAMPLES = np.exp(-_SQUARES) * (L * L + _SQUARES) / (2 * TERMS)
SERIES = np.cos(np.outer(np.arange(TERMS, 0, -1), _ANGLES)) @ _SAMPLES
MOST_TERMS, BLOCK = 5000, 256
# π/2 in three parts. The first two are short enough that their multiples are exact, up to FARTHEST.
QUARTER, FARTHEST = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21), 1e6
SINES, COSINES = (
    tuple((-1) ** k / math.factorial(2 * k + odd) for k in range(8, 0, -1)) for odd in (1, 0)
)


@cache
def compiled(function: Any) -> Any:
    """The function as C would call it, with its ``address``."""
    if vars(config)["DISABLE_JIT"]:
        counts, operands = ctypes.POINTER(ctypes.c_ssize_t), ctypes.POINTER(ctypes.c_double)
        kind = ctypes.CFUNCTYPE(None, ctypes.POINTER(operands), counts, counts, ctypes.c_ssize_t)
        entry = kind(function)
        return SimpleNamespace(ctypes=entry, address=ctypes.c_void_p.from_buffer(entry).value)
    pointer = types.CPointer
    signature = types.void(pointer(pointer(float64)), pointer(intp), pointer(intp), intp)
    options: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
    with suppress(RuntimeError, OSError):  # no folder can be written to
        return cfunc(signature, cache=True, **options)(function)
    return cfunc(signature, **options)(function)


def _sine(operands: Any, size: Any, lengths: Any, quarters: Any) -> None:
    """sin(x + quarters·π/2), from x = kπ/2 + u with |u| ≤ π/4. Unlike NumPy's, this vectorises."""
    x, out, is_far = operands[0], operands[2], False
    for i in range(size[0]):
        is_far |= not abs(x[i]) < FARTHEST
    if is_far:
        for i in range(size[0]):
            out[i] = np.cos(x[i]) if quarters else np.sin(x[i])
        return
    for i in range(size[0]):
        k = (x[i] * (2 / math.pi) + ROUNDER) - ROUNDER
        u = x[i] - k * QUARTER[0] - k * QUARTER[1] - k * QUARTER[2]
        square, sine, cosine, quadrant = u * u, 0.0, 0.0, np.int32(k) + quarters
        for term in range(8):
            sine, cosine = (sine + SINES[term]) * square, (cosine + COSINES[term]) * square
        value = 1 + cosine if quadrant & 1 else u + u * sine
        out[i] = -value if quadrant & 2 else value


def _combine(operands: Any, size: Any, lengths: Any, data: Any) -> None:
    """The columns in a, weighted by b. For a derivative, most of those weights are zero."""
    a, b, out, m = operands[0], operands[1], operands[2], size[0]
    for i in range(m):
        out[i] = 0.0
    for j in range(lengths[1]):
        weight, first = b[j], j * m
        for i in range(m if weight != 0.0 else 0):
            out[i] += weight * a[first + i]


def _convolve(operands: Any, size: Any, lengths: Any, first: Any) -> None:
    """a ∗ b, from entry ``first``. Each pass adds eight terms, so both are padded with zeros."""
    n, k, out = lengths[0], lengths[1], operands[2]
    padded = np.empty(n + k + 21)
    for i in range(len(padded)):
        padded[i] = 0.0
    for i in range(n):
        padded[7 + i] = operands[0][i]
    for j in range(k):
        padded[n + 14 + j] = operands[1][j]
    for i in range(size[0]):
        out[i] = 0.0
    for j in range(0, k, 8):
        a, b = onwards(padded, 0), onwards(padded, n + 14)  # here, so that the array stays alive
        b0, b1, b2, b3, b4 = b[j], b[j + 1], b[j + 2], b[j + 3], b[j + 4]
        b5, b6, b7, shift = b[j + 5], b[j + 6], b[j + 7], first - j
        for i in range(max(-shift, 0), min(n + 7 - shift, size[0])):
            at = i + shift + 7
            total = out[i] + b0 * a[at] + b1 * a[at - 1] + b2 * a[at - 2] + b3 * a[at - 3]
            out[i] = total + b4 * a[at - 4] + b5 * a[at - 5] + b6 * a[at - 6] + b7 * a[at - 7]


def _search(operands: Any, size: Any, lengths: Any, data: Any) -> None:
    """The last j with b[j] ≤ a, or 0. Inputs are mostly in order, so it looks near the last j."""
    a, b, out, j = operands[0], operands[1], operands[2], 0
    for i in range(size[0]):
        end, stride = j + 1, 1
        while j > 0 and a[i] < b[j]:
            j, end, stride = max(j - stride, 0), j, 2 * stride
        while end < lengths[1] and b[end] <= a[i]:
            j, end, stride = end, min(end + stride, lengths[1]), 2 * stride
        while end - j > 1:
            middle = (j + end) // 2
            j, end = (middle, end) if b[middle] <= a[i] else (j, middle)
        out[i] = j


def _gamma_shape(operands: Any, size: Any, lengths: Any, data: Any) -> None:
    """∂(log F)/∂a, where one tail of the gamma distribution is F·xᵃe⁻ˣ/Γ(a).

    F is a series for the lower tail. Once the upper one is small, it is a continued fraction for
    that, taken by Lentz's method.
    """
    for i in range(size[0]):
        a, x = operands[0][i], operands[1][i]
        slope = math.nan
        if x < a + 1 + 3 * min(a, 2.0):
            term, total, rate, change = 1.0, 1.0, 0.0, 0.0
            for k in range(1, MOST_TERMS):
                inverse = 1 / (a + k)
                term, rate = term * x * inverse, rate + inverse
                total, change = total + term, change - term * rate
                if not term > 1e-16 * total:
                    slope = change / total - 1 / a
                    break
        else:
            b = x + 1 - a
            d, over_c, d_rate, c_rate, total = 1 / b, 0.0, 1 / b, 0.0, 1 / b
            for k in range(1, MOST_TERMS):
                top, b = k * (a - k), b + 2
                d_change, c_change = d * (k + top * d_rate) - 1, over_c * (k - top * c_rate) - 1
                d, over_c = 1 / (b + top * d), 1 / (b + top * over_c)
                d_rate, c_rate = -d * d_change, over_c * c_change
                total += d_rate + c_rate
                if not abs(d_rate + c_rate) > 1e-14 * abs(c_rate):
                    slope = total
                    break
        operands[2][i] = slope


def faddeeva(operands: Any, size: Any, scipys: Any, data: Any) -> None:
    """w(z), in place, at ten times SciPy's speed. Its own loop, given last, does the hard cases."""
    z, is_easy = operands[0], True
    for i in range(size[0]):
        is_easy &= (z[2 * i + 1] >= LOWEST) & (abs(z[2 * i]) + z[2 * i + 1] < 1e100)
    if not is_easy:
        call_loop(scipys[4], data, size[0], (z, z), (scipys[0], scipys[1]))
        return
    work = np.empty(4 * BLOCK)
    for first in range(0, size[0], BLOCK):
        p, q = onwards(work, 0), onwards(work, BLOCK)
        real, imaginary = onwards(work, 2 * BLOCK), onwards(work, 3 * BLOCK)
        count = min(BLOCK, size[0] - first)
        for i in range(count):
            x, y = z[2 * (first + i)], z[2 * (first + i) + 1] + L
            scale = 1 / (x * x + y * y)
            p[i], q[i], real[i], imaginary[i] = y * scale, x * scale, 0.0, 0.0  # 1/(L − iz)
        for k in range(0, TERMS, 4):
            for i in range(count):
                u, v, a, b = 2 * L * p[i] - 1, 2 * L * q[i], real[i], imaginary[i]
                for term in range(4):
                    a, b = a * u + (SERIES[k + term] - b * v), a * v + b * u
                real[i], imaginary[i] = a, b
        for i in range(count):
            u, v, a, b = p[i], q[i], real[i], imaginary[i]
            a, b = a * u - b * v + math.pi**-0.5, a * v + b * u
            z[2 * (first + i)], z[2 * (first + i) + 1] = a * u - b * v, a * v + b * u


OWN_LOOPS = {
    op.SIN: _sine,
    op.COS: _sine,
    op.COMBINE: _combine,
    op.CONVOLVE: _convolve,
    op.CONVOLVE_HEAD: _convolve,
    op.SEARCH: _search,
    op.GAMMA_SHAPE: _gamma_shape,
}
