"""A Python function in the guise of a tape, so that the compiled loops can drive it too.

Its code is one call by address, which leads back to Python. An exception cannot travel through a
kernel. So it is kept, the kernel is told what makes it stop at once, and then it is raised again.
"""

import ctypes
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

import lsqlearn.autodiff.machine as op
from lsqlearn.autodiff.program import Operand, code_of, row_of
from lsqlearn.core.types import Floats, Ints

Fill = Callable[[Floats, Floats], Any]

_ENTRY = ctypes.CFUNCTYPE(None)


class Callback:
    """Give a kernel its code and its memory, and then call `raise_any_failure`.

    ``values(θ, out)`` is a function that is compared with y. Memory is laid out as a program's is,
    with the values and then the Jacobian in place of its constants.
    """

    def __init__(self, n: int, y: Floats, values: Fill) -> None:
        m = len(y)
        self.memory = memory = np.empty(n + 2 + (n + 1) * m)
        memory[0] = np.nan
        self._n, self._y, self._failures = n, y, list[BaseException]()
        self._entries: list[Any] = []
        self.value_code = self._code(values, n + 2, memory[n + 2 : n + 2 + m], y)

    def jacobian_code(self, jacobian: Fill, columns: int) -> Ints:
        memory, n, first = self.memory, self._n, self._n + 2 + len(self._y)

        def fill(theta: Floats, out: Floats) -> None:
            memory[n] = memory[n + 1] = 1.0  # if it fails, these are what the kernel sees
            memory[n], memory[n + 1] = jacobian(theta, out)

        out = memory[first : first + columns * len(self._y)].reshape(columns, len(self._y))
        return self._code(fill, first, out, 0.0)

    def raise_any_failure(self) -> None:
        if self._failures:
            raise self._failures.pop()

    def _code(self, fill: Fill, first: int, out: Floats, at_rest: Any) -> Ints:
        server = _serve(fill, self.memory[: self._n], out, at_rest, self._failures)
        next(server)
        self._entries.append(entry := _ENTRY(server.__next__))
        code = _blank_code(first, out.size).copy()
        code[1, op.ADDRESS] = ctypes.c_void_p.from_buffer(entry).value or 0
        return code


def _serve(fill: Fill, theta: Floats, out: Floats, at_rest: Any, failures: Any) -> Iterator[None]:
    """A generator, since it resumes inside its ``try``. Ctrl-C can strike a function before it."""
    try:
        while True:
            yield
            if failures:
                break
            fill(theta, out)
    except GeneratorExit:
        raise
    except BaseException as failure:
        failures.append(failure)
    while True:  # a perfect fit with no slope, from which there is nowhere to go
        out[:] = at_rest
        yield


@lru_cache
def _blank_code(first: int, size: int) -> Ints:
    results = Operand(first)
    rows = [row_of(op.COPY, 1, results), row_of(op.EMIT, size, results, results, Operand(0))]
    return code_of(rows, size + 1)
