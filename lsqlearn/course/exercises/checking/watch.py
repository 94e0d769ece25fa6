"""Calling a learner's function so that nothing it does is a mystery, or the end of their kernel.

Under a `Watch`, the learner's @njit functions run as the plain Python that they were written in.
Compiled code ignores interrupts, checks no index and reports no line, so it is run only once the
plain form has proved right.
"""

import ctypes
import io
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from time import process_time
from types import CodeType, FrameType
from typing import Any
from unittest.mock import patch

from numba.core.registry import CPUDispatcher

from lsqlearn.course.exercises.sheet import Exercise

TICK = 0.05
MOST_PRINTED = 2_000
_EXERCISES = "lsqlearn.course.exercises."
_COMPILED_IN_SCIPY = re.compile(r"d(ge|po)\w{2,4}|qr_insert|qr_update")
_call_compiled = CPUDispatcher.__call__


class OutOfTime(BaseException):
    """Not an Exception, so that it passes through the learner's ``except Exception``."""


class AskedForInput(Exception):
    pass


class _Printed(io.StringIO):
    def write(self, text: str) -> int:
        super().write(text[: max(MOST_PRINTED - self.tell(), 0)])
        return len(text)


class Watch:
    """One call of an answer, and what was seen of it.

    borrowed
        The first function that it called against the exercise's rule.
    jitted
        Whether it called an @njit function of the learner's.
    """

    def __init__(self, exercise: Exercise, seconds: float, compiled: bool) -> None:
        self.borrowed = ""
        self.jitted = False
        self.printed = _Printed()
        self._rule = exercise.rule
        # A teacher's file lies beside the notebook, and so can be imported by its name too.
        solution = exercise.solution
        self._sheet_modules = solution.__module__, Path(solution.__code__.co_filename).stem
        self._seconds, self._compiled = seconds, compiled
        self._thread = threading.get_ident()
        self._given: set[CodeType | None] = set()
        self._vouched_frame: FrameType | None = None

    def call(self, answer: Callable[..., Any], inputs: Sequence[Any]) -> Any:
        self._given = {getattr(thing, "__code__", None) for thing in inputs}
        with ExitStack() as stack:
            stack.enter_context(redirect_stdout(self.printed))
            stack.enter_context(redirect_stderr(self.printed))
            stack.enter_context(warnings.catch_warnings(action="ignore"))
            stack.enter_context(patch("builtins.input", _refuse_input))
            if shell := current_shell():
                stack.enter_context(patch.object(shell, "ask_exit", sys.exit, create=True))
            if not self._compiled:
                stack.enter_context(patch.object(CPUDispatcher, "__call__", self._dispatch()))
            stack.enter_context(self._time_limit())
            return self._run(answer, inputs)

    def _run(self, answer: Callable[..., Any], inputs: Sequence[Any]) -> Any:
        previous = sys.getprofile()
        try:
            sys.setprofile(None if self._compiled else self._on_event)
            return answer(*inputs)
        finally:
            sys.setprofile(previous)

    def _on_event(self, frame: FrameType, event: str, _: object) -> None:
        if event == "return" and frame is self._vouched_frame:
            self._vouched_frame = None
        elif event == "call" and self._vouched_frame is None:
            module = str(frame.f_globals.get("__name__"))
            if module != __name__ and self._is_settled(module, frame.f_code):
                self._vouched_frame = frame
            elif module == "__main__":
                self._note_compiled(frame.f_code)

    def _note_compiled(self, code: CodeType) -> None:
        """A call of compiled code raises no event, so such routines are known by their names."""
        for name in filter(_COMPILED_IN_SCIPY.fullmatch, code.co_names):
            if self._rule.forbids("scipy.linalg", name):
                self.borrowed = self.borrowed or f"`{name}` from scipy"

    def _is_settled(self, module: str, code: CodeType) -> bool:
        """Note a forbidden call. True if what this function calls in turn needs no watching."""
        if code in self._given:
            return True
        if module in self._sheet_modules or module.startswith(_EXERCISES):
            self.borrowed = self.borrowed or "the reference solution"
        elif self._rule.forbids(module, code.co_name):
            self.borrowed = self.borrowed or f"`{code.co_name}` from {module.partition('.')[0]}"
        else:
            return self._rule.vouches_for(module, code.co_name)
        return True

    def _dispatch(self) -> Callable[..., Any]:
        """What calling any @njit function does for now, however the answer reaches it."""

        def call(dispatcher: Any, /, *args: Any, **kwargs: Any) -> Any:
            function = dispatcher.py_func
            if threading.get_ident() != self._thread:
                return _call_compiled(dispatcher, *args, **kwargs)
            if not str(function.__module__).startswith(("lsqlearn.", "numba.")):
                self.jitted = True
                return function(*args, **kwargs)
            sys.setprofile(None)  # a library kernel may have to compile first
            try:
                if self._vouched_frame is None:
                    self._is_settled(function.__module__, function.__code__)
                return _call_compiled(dispatcher, *args, **kwargs)
            finally:
                sys.setprofile(self._on_event)

        return call

    @contextmanager
    def _time_limit(self) -> Iterator[None]:
        finished = threading.Event()

        def keep_time() -> None:
            spent, now = 0.0, process_time()
            while not finished.wait(TICK):
                before, now = now, process_time()
                if not self._clock_is_running():
                    continue
                # Processor time, so that a busy machine fails nobody. Waiting counts a little.
                spent += min(max(now - before, TICK / 5), TICK)
                if spent > self._seconds:  # again at each tick, in case it is swallowed
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(
                        ctypes.c_ulong(self._thread), ctypes.py_object(OutOfTime)
                    )

        timer = threading.Thread(target=keep_time, daemon=True)
        timer.start()
        try:
            yield
        finally:
            finished.set()
            timer.join()

    def _clock_is_running(self) -> bool:
        """Only inside the answer, and not while it imports or compiles."""
        frame = sys._current_frames().get(self._thread)
        while frame is not None and frame.f_code is not Watch._run.__code__:
            if str(frame.f_globals.get("__name__")).startswith(("numba.core", "importlib")):
                return False
            frame = frame.f_back
        return frame is not None


def current_shell() -> Any:
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def _refuse_input(prompt: object = "") -> str:
    raise AskedForInput
