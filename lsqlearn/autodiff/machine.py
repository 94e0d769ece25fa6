"""The one kernel that runs every traced model.

A user's function is never compiled, since Numba would freeze its globals and take a second over
each new model. It is recorded instead, as rows of integers. Each row applies one operation to
vectors, which lie at given offsets in one block of memory. Arithmetic and exp are done here. For
anything else, the row holds the address of a loop that is compiled already (see `loops`).
"""

import math

import numpy as np

from lsqlearn.autodiff.intrinsics import ROUNDER, call_loop, multiply_add, onwards, power_of_two
from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats, Ints

# Leaves of a graph, the joining of two vectors, and one of the several results of an operation.
PARAMETER, CONSTANT, JOIN, PART = range(-4, 0)
# While a is not zero, go back to the row whose number is the DATA.
REPEAT = -5
# Moving numbers about. EMIT copies to the caller's array, and SPREAD repeats a scalar. SEARCH
# finds, for each entry of a, the interval of b that it lies in.
EMIT, COPY, SPREAD, GATHER, SCATTER, SEARCH = range(6)
# The middle entries of a convolution, its first entries, and a matrix times a vector.
CONVOLVE, CONVOLVE_HEAD, COMBINE = BILINEAR = (6, 7, 8)
ACROSS_ROWS = (JOIN, GATHER, SCATTER, SEARCH, *BILINEAR)
# The rest work entry by entry. In CHAIN, zero times anything is zero, even times inf or NaN.
CHAIN, LESS, EQUAL, GAMMA_SHAPE, ADD, SUBTRACT, MULTIPLY, DIVIDE, NEGATIVE, EXP = range(9, 19)
POWER, ARCTAN2, HYPOT, SQRT, ABSOLUTE, FLOOR, EXPM1, LOG, LOG1P, SIN, COS, TAN = range(19, 31)
ARCSIN, ARCCOS, ARCTAN, SINH, COSH, TANH, ARCSINH, ARCCOSH, ARCTANH = range(31, 40)

# The columns of a row. Each of its five operands has an offset, which advances by its pace for
# each entry of the blocks that are done, and a step in bytes. The first three are a, b and out.
OPERATION, SIZE, ADDRESS, DATA, OFFSET, PACE, STEP, COLUMNS = 0, 1, 2, 3, 4, 9, 14, 19

# ln 2 in two parts. The first is short enough that its multiples are exact.
LN2_HIGH, LN2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10
SERIES = tuple(1 / math.factorial(k) for k in range(13, 1, -1))


@kernel(allocates=False)
def run(code: Ints, memory: Floats, output: Floats) -> None:
    """The first row gives the longest size, and a block of entries that will stay in the cache."""
    done, block = 0, code[0, OFFSET]
    while done < code[0, SIZE]:
        k = 1
        while k < len(code):
            row, k = code[k], k + 1
            operation, size = row[OPERATION], row[SIZE] - done
            if size <= 0:
                continue
            size = size if size < block else block
            a = onwards(memory, row[OFFSET] + done * row[PACE])
            b = onwards(memory, row[OFFSET + 1] + done * row[PACE + 1])
            target = output if operation == EMIT else memory
            out = onwards(target, row[OFFSET + 2] + done * row[PACE + 2])
            if row[ADDRESS]:
                fourth = onwards(memory, row[OFFSET + 3] + done * row[PACE + 3])
                fifth = onwards(memory, row[OFFSET + 4] + done * row[PACE + 4])
                steps = row[STEP], row[STEP + 1], row[STEP + 2], row[STEP + 3], row[STEP + 4]
                call_loop(row[ADDRESS], row[DATA], size, (a, b, out, fourth, fifth), steps)
            elif operation == REPEAT:
                k = row[DATA] if a[0] != 0.0 else k
            elif operation <= COPY:
                for i in range(size):
                    out[i] = a[i]
            elif operation == SPREAD:
                scalar = a[0]
                for i in range(size):
                    out[i] = scalar
            elif operation == ADD:
                for i in range(size):
                    out[i] = a[i] + b[i]
            elif operation == SUBTRACT:
                for i in range(size):
                    out[i] = a[i] - b[i]
            elif operation == MULTIPLY:
                for i in range(size):
                    out[i] = a[i] * b[i]
            elif operation == DIVIDE:
                for i in range(size):
                    out[i] = a[i] / b[i]
            elif operation == CHAIN:
                for i in range(size):
                    product = a[i] * b[i]
                    out[i] = 0.0 if (a[i] == 0.0) | (b[i] == 0.0) else product
            elif operation == NEGATIVE:
                for i in range(size):
                    out[i] = -a[i]
            elif operation == EXP:
                exponential(a, out, size)
            elif operation == GATHER:
                for i in range(size):
                    out[i] = a[np.int64(b[i])]
            elif operation == SCATTER:
                for i in range(size):
                    out[np.int64(b[i])] += a[i]
            elif operation == LESS:
                for i in range(size):
                    out[i] = 1.0 if a[i] < b[i] else 0.0
            else:
                for i in range(size):
                    out[i] = 1.0 if a[i] == b[i] else 0.0
        done += block


@kernel(allocates=False)
def exponential(a: Floats, out: Floats, size: int) -> None:
    """eˣ = 2ᵏeᵘ, where k is whole and |u| ≤ ½ ln 2, so that 14 terms give eᵘ to the last bit.

    Most models spend most of their time here, and this form of it vectorises on any processor.
    """
    for i in range(size):
        vanishes = a[i] < -746.0
        x = 0.0 if vanishes else 710.0 if a[i] > 710.0 else a[i]
        k = multiply_add(x, 1 / math.log(2), ROUNDER) - ROUNDER
        u = multiply_add(k, -LN2_LOW, multiply_add(k, -LN2_HIGH, x))
        square, odd, even = u * u, SERIES[0], SERIES[1]
        for term in range(2, 12, 2):  # two short chains are quicker than a long one
            odd = multiply_add(odd, square, SERIES[term])
            even = multiply_add(even, square, SERIES[term + 1])
        series = 1 + multiply_add(square, multiply_add(odd, u, even), u)
        half = multiply_add(k, 0.5, ROUNDER)  # 2ᵏ itself may be out of range
        value = series * power_of_two(half) * power_of_two(k - (half - ROUNDER) + ROUNDER)
        out[i] = 0.0 if vanishes else value
