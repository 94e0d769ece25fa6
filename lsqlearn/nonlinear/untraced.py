"""An objective that can only be called from Python, in the form that the compiled loops take."""

from collections.abc import Callable
from itertools import count
from typing import Any

from lsqlearn.autodiff.callback import Callback, Fill
from lsqlearn.autodiff.forward import Forward
from lsqlearn.autodiff.secants import Secants
from lsqlearn.core.types import Floats
from lsqlearn.nonlinear.objective import UNWEIGHTED, Objective, Traced, fill_jacobian


class Untraced(Callback):
    """Kernels are given ``traced``. The weights are applied on this side of the call.

    With a ``goal``, the Jacobians are `Secants` that can bring a fit to that offset. The function
    may give another number of ``columns`` than it has parameters.
    """

    def __init__(self, objective: Objective, n: int, goal: float = 0.0, columns: int = -1) -> None:
        function: Any = objective.function
        is_weighted = objective.whiten is not None or len(objective.root_weights) > 0
        progress, iterations = objective.progress, count()

        def weighted(values: Callable[[Floats], Floats]) -> Callable[[Floats], Floats]:
            def call(theta: Floats) -> Floats:
                rows = values(theta).copy()
                objective.weigh(rows.reshape(-1, len(objective.y)))
                return rows

            return call if is_weighted else values

        def weighted_values(theta: Floats, out: Floats) -> None:
            function.values(theta, out)
            objective.weigh(out[None])

        def careful(theta: Floats, out: Floats) -> tuple[float, float]:
            return fill_jacobian(objective, theta, out)

        def reported(theta: Floats, out: Floats) -> Any:
            if progress is not None:
                progress.update(next(iterations))
            return jacobian(theta, out)

        y = weighted(lambda y: y)(objective.y)
        values: Fill = weighted_values if is_weighted else function.values
        jacobian: Fill = careful
        if goal:
            ensemble = function.ensemble and weighted(function.ensemble)
            limits = function.lower, function.upper
            forward = Forward(weighted(function.function), len(y), *limits, ensemble)
            self.secants = Secants(weighted(function.at), forward, careful, y, goal)
            values, jacobian = self.secants.values, self.secants.jacobian
        super().__init__(n, y, values)
        code = self.value_code, self.jacobian_code(reported, n if columns < 0 else columns)
        self.traced = Traced(*code, self.memory, y, objective.y_size, UNWEIGHTED)
