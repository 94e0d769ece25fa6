"""All the differences of a model that solves a differential equation, for the price of one.

The solver cannot be traced, but what goes before it, its rates, and what comes after it can. So the
equation is solved once, for several θ side by side, with the rates run from their tape. The copies
take the same steps, which also keeps the solver's error out of their differences.
"""

from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from lsqlearn.autodiff.machine import PARAMETER
from lsqlearn.autodiff.tape import Tape, called, tape_values
from lsqlearn.autodiff.tracer import BLANKS, Graph, Tracer, Untraceable
from lsqlearn.core.kernel import kernel
from lsqlearn.core.types import Floats, Ints
from lsqlearn.core.vectors import copy_into

# odeint's own tolerances, and the least relative one that a Jacobian has any use for.
DEFAULT, RELATIVE = 1.49012e-8, 5e-7


class Ensemble:
    """Raises unless the function calls ``odeint`` or ``solve_ivp`` once, and is otherwise traced.

    The tapes take θ, then the time, and then the state.
    """

    def __init__(self, function: Any, n: int, as_vector: bool, m: int) -> None:
        self._graph, self._n, self._parts = Graph(), n, list[Tracer]()
        solvers = {"odeint": self._odeint, "solve_ivp": self._solve_ivp}
        graph = self._graph
        result = called(function, graph, n, as_vector, BLANKS, {"scipy.integrate": solvers})
        self._parts.append(result)
        if self._parts[2].size != m:
            raise Untraceable("a result of this shape")
        nodes, self._width = tuple(graph.nodes), n + 1 + self._parts[0].size
        self._start, self._rates, self._result = (
            Tape(nodes, graph.constants, part.index, self._width, (part.size,), None, ())
            for part in self._parts
        )

    def __call__(self, thetas: Floats) -> Floats:
        """The function's values for each row."""
        from scipy.integrate import odeint  # the model has imported it already

        (k, n), (d,), result = thetas.shape, self._start.shape, self._result
        inputs, states = np.zeros((k, self._width)), np.empty((k, d))
        inputs[:, :n], values = thetas, np.empty((k, *result.shape))
        for row, state in zip(inputs, states, strict=True):
            self._start.values(row, state)
        given = self._rates.program.value_code, self._rates.memory, inputs, np.empty(k * d)
        band = {"ml": d - 1, "mu": d - 1, "mxstep": 5000}
        paths = odeint(_rates_of_all, states.ravel(), self._times, given, **band, **self._limits)
        for j in range(k):
            result.memory[result.program.places[self._path]] = paths[:, j * d : j * d + d].ravel()
            result.values(inputs[j], values[j])
        return values

    def _odeint(
        self, func: Any, y0: Any, t: Any, args: Any = (), *, tfirst: bool = False,
        rtol: Any = None, atol: Any = None, hmax: float = 0.0, mxstep: int = 0, Dfun: Any = None,
    ) -> Tracer:  # fmt: skip
        graph, start = self._graph, self._graph.lift(y0).ravel()
        time = graph.record(PARAMETER, self._n, 0, ())
        state = graph.record(PARAMETER, self._n + 1, 0, start.shape)
        rates = graph.lift(func(time, state, *args) if tfirst else func(state, time, *args))
        if self._parts or rates.size != start.size or np.ndim(rtol) or np.ndim(atol):
            raise Untraceable("this use of a solver")
        self._parts += [start, rates]
        rtol, atol = (DEFAULT if given is None else given for given in (rtol, atol))
        self._limits = {"rtol": max(rtol, RELATIVE), "atol": 10 * atol, "hmax": hmax}
        self._times = np.array(t, float)
        self._path = len(graph.constants)
        return graph.lift(np.zeros((len(t), start.size)))

    def _solve_ivp(
        self, fun: Any, t_span: Any, y0: Any, method: Any = None, t_eval: Any = None, *,
        args: Any = (), rtol: Any = 1e-3, atol: Any = 1e-6, max_step: float = 0.0, jac: Any = None,
    ) -> Any:  # fmt: skip
        solve = partial(self._odeint, tfirst=True, rtol=rtol / 10, atol=atol / 100, hmax=max_step)
        path = solve(fun, y0, [t_span[0], *t_eval], args)[1:]
        return SimpleNamespace(t=np.array(t_eval, float), y=path.T, success=True, status=0)


@kernel
def _rates_of_all(
    states: Floats, time: float, code: Ints, memory: Floats, inputs: Floats, rates: Floats
) -> Floats:
    d = len(states) // len(inputs)
    for k in range(len(inputs)):
        inputs[k, -d - 1] = time
        copy_into(inputs[k, -d:], states[k * d :])
        tape_values(code, memory, inputs[k], rates[k * d :])
    return rates
