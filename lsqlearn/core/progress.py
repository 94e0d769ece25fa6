"""A line of progress for work that turns out to be long."""

import sys
from threading import current_thread, main_thread
from time import monotonic
from typing import Any

QUIET_SECONDS = 2.0
REFRESH_SECONDS = 0.25


class Progress:
    """Use as ``with Progress("lasso") as progress``, and call `update` as often as is handy.

    Nothing shows for the first two seconds, or where there is neither a terminal nor a notebook.
    The line is gone at the end, so a notebook's outputs never depend on how long a fit took.
    """

    _width = 0
    _display: Any = None

    def __init__(self, task: str, total: int | None = None) -> None:
        self._task, self._total, self._due = task, total, monotonic() + QUIET_SECONDS

    def __enter__(self) -> "Progress":
        return self

    def update(self, done: int, unit: str = "iterations") -> None:
        if monotonic() >= self._due and current_thread() is main_thread():
            self._due = monotonic() + REFRESH_SECONDS
            out_of = f" of {self._total:,}" if self._total else ""
            self._show(f"{self._task}: {done:,}{out_of} {unit}")

    def close(self, *exception: object) -> None:
        if self._width:
            self._show("")

    __exit__ = close

    def _show(self, line: str) -> None:
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        if hasattr(shell, "kernel"):
            from IPython.display import display

            # nbval compares a display as it was first sent, so that one is empty.
            self._display = self._display or display({}, raw=True, display_id=True)
            self._display.update({"text/plain": line} if line else {}, raw=True)
        elif sys.stderr is not None and sys.stderr.isatty():
            print(line.ljust(self._width), end="\r", file=sys.stderr, flush=True)
        self._width = max(self._width, len(line))
