"""What a reader can move. A control is a description, which makes a new widget for each use."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from math import log10
from typing import Any

import ipywidgets as widgets


class Control(ABC):
    label: str
    value: Any

    @abstractmethod
    def stops(self) -> Sequence[Any]:
        """Every value at which it can stand, in order."""

    def extremes(self) -> Sequence[Any]:
        """The two ends of a slider, or every option of a choice."""
        return self.stops()

    def text(self, value: Any) -> str:
        """A value as the reader sees it."""
        return str(value)

    @abstractmethod
    def widget(self, value: Any) -> widgets.ValueWidget:
        """A new widget that stands at this value."""

    def allows(self, value: Any) -> bool:
        return value in self.stops()

    def row(self, widget: widgets.ValueWidget) -> list[widgets.Widget]:
        """What is shown to the right of the label."""
        return [widget]


@dataclass(frozen=True)
class _Between(Control):
    label: str
    low: Any
    high: Any
    value: Any

    def extremes(self) -> Sequence[float]:
        return float(self.low), float(self.high)

    def allows(self, value: Any) -> bool:
        return bool(self.low <= value <= self.high)


@dataclass(frozen=True)
class Slider(_Between):
    """A real number. The arrow keys move it by ``step``, which also sets the decimals shown."""

    step: float

    def stops(self) -> Sequence[float]:
        return _ladder(self.low, self.high, self.step)

    def text(self, value: float) -> str:
        return format(value, self._format)

    def widget(self, value: float) -> widgets.ValueWidget:
        return widgets.FloatSlider(
            value, min=self.low, max=self.high, step=self.step, readout_format=self._format
        )

    @property
    def _format(self) -> str:
        decimals = f"{self.step:.9f}".rstrip("0").partition(".")[2]
        return f".{len(decimals)}f"


@dataclass(frozen=True)
class LogSlider(_Between):
    """A positive number that ranges over powers of ten."""

    steps_per_decade: int = 10

    def stops(self) -> Sequence[float]:
        powers = _ladder(log10(self.low), log10(self.high), 1 / self.steps_per_decade)
        return [10.0**power for power in powers]

    def text(self, value: float) -> str:
        return f"{float(f'{value:.3g}'):g}"

    def widget(self, value: float) -> widgets.ValueWidget:
        low, high, step = log10(self.low), log10(self.high), 1 / self.steps_per_decade
        return widgets.FloatLogSlider(value, min=low, max=high, step=step, readout_format=".3g")


@dataclass(frozen=True)
class IntSlider(_Between):
    step: int = 1

    def extremes(self) -> Sequence[int]:
        return self.low, self.high

    def stops(self) -> Sequence[int]:
        return range(self.low, self.high + 1, self.step)

    def widget(self, value: int) -> widgets.ValueWidget:
        return widgets.IntSlider(value, min=self.low, max=self.high, step=self.step)


class Steps(IntSlider):
    """An iteration's number, with buttons for one step back and one step on."""

    def row(self, widget: widgets.ValueWidget) -> list[widgets.Widget]:
        def button(icon: str, tooltip: str, change: int) -> widgets.Button:
            made = widgets.Button(icon=icon, tooltip=tooltip, layout={"flex": "0 0 34px"})
            made.on_click(lambda _: widget.set_trait("value", widget.value + change))
            return made

        back = button("step-backward", "One step back", -self.step)
        return [back, button("step-forward", "One step on", self.step), widget]


@dataclass(frozen=True)
class Choice(Control):
    """One of a few named options."""

    label: str
    options: Sequence[Any]
    value: Any

    def stops(self) -> Sequence[Any]:
        return self.options

    def widget(self, value: Any) -> widgets.ValueWidget:
        return widgets.Dropdown(options=self.options, value=value)


class ListSlider(Choice):
    """A slider over options that have an order, such as batch sizes."""

    def extremes(self) -> Sequence[Any]:
        return self.options[0], self.options[-1]

    def widget(self, value: Any) -> widgets.ValueWidget:
        return widgets.SelectionSlider(options=self.options, value=value)


@dataclass(frozen=True)
class Toggle(Control):
    label: str
    value: bool

    def stops(self) -> Sequence[bool]:
        return False, True

    def widget(self, value: bool) -> widgets.ValueWidget:
        return widgets.Checkbox(value, indent=False)


def _ladder(low: float, high: float, step: float) -> list[float]:
    """Rounded, so that three steps of 0.1 make 0.3."""
    rungs = int((high - low) / step + 1e-9) + 1
    return [round(float(low + rung * step), 12) + 0.0 for rung in range(rungs)]
