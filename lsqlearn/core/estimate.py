"""The record of a finished fit: its numbers, its model and the problem that it solved."""

import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self, TypeVar

from numpy.typing import ArrayLike

from lsqlearn.core.history import History
from lsqlearn.core.noise import Likelihood
from lsqlearn.core.types import Flags, Floats
from lsqlearn.core.uncertainty import Uncertainty

Refitted = TypeVar("Refitted", covariant=True)


class Model(Protocol):
    """What a fit needs to know about h(θ, x) and its data, to predict and to plot."""

    def predict(self, x: Any, params: Floats) -> Floats:
        """h at new inputs."""

    def gradient(self, x: Any, params: Floats) -> Floats:
        """∂h/∂θ, with a row for each input. None stands for the inputs that were fitted."""

    def abscissa(self) -> tuple[Floats, str] | None:
        """The input and its name, if there is only one.

        The model of several data sets also has ``of_set(label)``, which gives the model of one.
        """


class Problem(Protocol[Refitted]):
    """The data and options of a fit, which are all that profiles and the bootstrap need.

    It may also have ``limits``, the bounds (2, n); ``refit_many(Y)``, which quickly gives the
    parameters for each row of Y, or else None; ``resample(rng, noise)``, if x is to be drawn
    again too; ``residuals_at(params)``, if those need no solving; and, where there is no
    model, ``jacobian()``.
    """

    def refit(
        self,
        *,
        y: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        fixed: Mapping[str, float] | None = None,
    ) -> Refitted:
        """Fit again by the same method. What is not given stays as it was.

        ``y`` and ``weights`` replace ``fit.y`` and ``fit.weights``, with an entry for each row
        first given. Masked rows stay out, and a weight of zero leaves a row out. ``fixed`` holds
        parameters at values, by name: they stay in ``params``, with a standard error of zero.
        """


class _WhenAsked:
    """A field that may be given as a function, which is called when the field is first read."""

    def __set__(self, fit: Any, value: Uncertainty | Callable[[], Any] | None) -> None:
        fit._uncertainty = value

    def __get__(self, fit: Any, owner: type | None = None) -> Uncertainty | None:
        value = None if fit is None else fit._uncertainty
        if callable(value):
            value = fit._uncertainty = value()
        return value


@dataclass(eq=False, repr=False)
class Estimate:
    """What a solver found. It is returned as a `Fit`, which adds intervals, reports and plots.

    params, names
        The parameters and what they are called. For a linear fit: slopes, then the intercept.
    residuals
        h(θ, x) − y, unweighted, one for each row given. NaN for a masked row.
    cost
        The objective that the method minimised, at ``params``.
    converged, reason
        Whether the solver reached its answer, and a sentence on why it stopped.
    method, settings
        The method's name, and the values that it ran with, given or chosen.
    history
        What each iteration did.
    y, weights
        The response, and the weights of the rows if there were any.
    root_weights
        For a curve with independent rows: 1/σ, which is in a float's range when 1/σ² is not.
    inliers, scale, robust_weights
        For robust fits: the rows that were trusted, the noise level that they were judged by,
        and the weight that the loss left to each.
    derivatives
        For nonlinear fits: "traced", "finite differences" or "user".
    uncertainty
        The sampling distribution of ``params``. A solver may give a function that makes it.
    problem
        What was solved, so that it can be solved again with a change.
    y_unit
        The unit that y came in, if it had one. Residuals, predictions and bands are in it.
    likelihood
        For a fit by least squares or maximum likelihood: what it assumed about the noise.
    data_sets
        The label of each row, where several data sets were fitted at once.
    y_name, row_names
        What y was called, and its pandas index.
    """

    params: Floats
    names: tuple[str, ...]
    residuals: Floats
    cost: float
    converged: bool
    reason: str
    method: str
    history: History
    settings: dict[str, Any] = field(default_factory=dict)
    model: Model | None = None
    y: Floats | None = None
    weights: Floats | None = None
    uncertainty: _WhenAsked = _WhenAsked()
    inliers: Flags | None = None
    scale: float | None = None
    robust_weights: Floats | None = None
    derivatives: str | None = None
    problem: "Problem[Self] | None" = None
    y_unit: Any = None
    likelihood: Likelihood | None = None
    data_sets: Any = None
    y_name: str | None = None
    row_names: Any = None
    root_weights: Floats | None = None

    def __getstate__(self) -> dict[str, Any]:
        """The numbers can be pickled even if the problem holds a lambda. It is then left out."""
        state = vars(self) | {"_uncertainty": self.uncertainty}
        try:
            pickle.dumps(self.problem, protocol=5, buffer_callback=lambda array: None)
        except (pickle.PicklingError, AttributeError, TypeError):
            state["problem"] = None
        return state

    def __copy__(self) -> Self:
        return replace(self)

    def __getitem__(self, name: str) -> float:
        """The parameter of that name."""
        if name not in self.names:
            raise KeyError(
                f"No parameter is called {name!r}. The names are {', '.join(self.names)}, "
                "and fit.params holds their values in that order."
            )
        if self.names.count(name) > 1:
            raise KeyError(f"Several parameters are called {name!r}. Rename the columns of X.")
        return float(self.params[self.names.index(name)])

    def __iter__(self) -> Any:
        raise TypeError("A Fit does not unpack. Read fit.params and fit.cov.")

    @cached_property
    def stderr(self) -> Floats | None:
        """Standard errors: infinite where the data cannot tell, None where theory gives none."""
        return found.stderr() if (found := self.uncertainty) else None

    @cached_property
    def cov(self) -> Floats | None:
        """The covariance matrix of the parameters, where theory gives one."""
        return self.uncertainty.cov() if self.uncertainty else None

    def predict(self, x: ArrayLike | None = None, *, by: Any = None) -> Floats:
        """The model at x, by default at the inputs that were fitted.

        After a fit of several data sets, ``by`` is the label of one, or a label for each x.
        """
        if by is not None:
            return self._of_set(x, by).predict(x)
        if self.y is None:
            raise ValueError("This fit was given residuals and no model, so it cannot predict.")
        if x is None:
            fitted = self.y + self.residuals
            joined = getattr(self.model, "joined", None)
            return joined(fitted) if joined else fitted
        if self.model is None:
            raise ValueError("A fit that was read from a file has no model, so it cannot predict.")
        return self.model.predict(x, self.params)

    def _of_set(self, x: Any, by: Any) -> Self:
        """This fit, with the model of that data set."""
        if by is None:
            return self
        if self.data_sets is None:
            raise ValueError("by names a data set, but this fit was made without by.")
        if x is None:
            raise ValueError("by goes with new inputs, so give x too.")
        model: Any = self.model
        return replace(self, model=model and model.of_set(by))
