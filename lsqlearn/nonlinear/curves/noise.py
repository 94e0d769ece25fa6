"""What fits with another kind of noise have in common.

Each minimises a sum of squares of its own, which is linear in no parameter and so hard to search.
Where p0 will not do, plain least squares is near enough to say where to start, and does the
searching.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from lsqlearn.core.errors import checked
from lsqlearn.core.fit import Fit
from lsqlearn.core.inputs.checks import floats, same_length
from lsqlearn.core.types import Flags, Floats
from lsqlearn.nonlinear.curves.starts import Descent, best_fit
from lsqlearn.nonlinear.problem import Problem


@dataclass(eq=False)
class NoiseProblem(ABC):
    """``plain`` has the model, the parameters and the data. ``weights`` are the last fit's."""

    plain: Problem
    weights: Floats | None = None

    @abstractmethod
    def descents(self) -> Iterator[Descent]:
        """The likeliest first."""

    @abstractmethod
    def is_final(self, fit: Fit) -> bool:
        """Whether no further start need be tried."""

    def best(self) -> Fit:
        return best_fit(self.descents(), self.is_final)

    def solve(self, strict: bool) -> Fit:
        fit = self.best()
        self.plain.found, self.weights, fit.problem = fit.params.copy(), fit.weights, self
        return checked(fit, strict)

    @property
    def limits(self) -> Floats:
        return self.plain.limits

    @property
    def used(self) -> Flags:
        y, root_weights, _ = self.plain.data.target
        return root_weights > 0 if len(root_weights) else np.ones(len(y), bool)

    def refit(
        self,
        *,
        y: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        fixed: Mapping[str, float] | None = None,
    ) -> Fit:
        """The weights follow from the noise, so new ones can only leave rows out."""
        if weights is not None:
            weights = floats(weights, "weights").ravel()
            same_length("weights", len(weights), "the fit", len(self.used))
            if not ((weights == 0) | (weights == 1) | (weights == self.weights))[self.used].all():
                raise ValueError(
                    "The weights of this fit follow from its noise. Give 0 for a row to leave "
                    "out, and 1 for the others."
                )
            own = self.plain.data.weights
            weights = (self.used & (weights != 0)) * (1.0 if own is None else own)
        return replace(self, plain=self.plain.changed(y, weights, fixed)).solve(strict=True)
