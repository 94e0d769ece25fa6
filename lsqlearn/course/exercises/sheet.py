"""How an exercise is declared. One declaration gives the sheet, the solution and the check."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeVar, get_args

from numpy.random import Generator

from lsqlearn.course.exercises import source
from lsqlearn.course.exercises.compare import Close
from lsqlearn.course.exercises.problems import Problem
from lsqlearn.course.exercises.rules import Rule, in_full
from lsqlearn.course.exercises.source import Variant

Kind = Literal["derivation", "implementation", "investigation"]
Inputs = Callable[[Generator, int], tuple[Any, ...]]
Function = TypeVar("Function", bound=Callable[..., Any])

ABOUT_PROBLEMS = """\
## Written problems

Work these on paper, or double-click the cell under each and type there. Mathematics goes between \
dollar signs: `$x^2$` gives $x^2$. No `check` reads them, so they do not count towards your \
progress. Write a whole answer before you look at the worked solution, then compare step by step."""


@dataclass(frozen=True)
class Recording:
    """What stands for a solution that the teacher has kept: its results on one set of inputs.

    inputs, expected
        For each case's key, what makes its arguments, and the solution's value.
    mistakes
        For each diagnosis, that mistake's `Outcome` in every case.
    needs
        Other exercises that the check calls. The learner's own answers take their place.
    """

    inputs: Mapping[tuple[int, int], Callable[[], tuple[Any, ...]]]
    expected: Mapping[tuple[int, int], Any]
    mistakes: dict[str, list[Any]]
    needs: Sequence[str]


@dataclass(eq=False)
class Exercise:
    """One function for the learner to write. `Sheet.exercise` describes the fields."""

    solution: Any
    title: str
    kind: Kind
    points: int
    text: str
    inputs: Inputs
    hints: Sequence[str]
    mistakes: Mapping[str, Variant]
    alternatives: Sequence[Variant]
    compare: Close
    rule: Rule
    exact_inputs: bool
    edges: Sequence[tuple[str, tuple[Any, ...]]] = field(default=(), kw_only=True)
    compiled: bool = field(default=False, kw_only=True)
    recording: Recording | None = field(default=None, kw_only=True)

    @property
    def name(self) -> str:
        return self.solution.__name__

    @property
    def parameters(self) -> list[str]:
        return list(inspect.signature(self.solution).parameters)

    @cached_property
    def marked_text(self) -> str:
        decorator = source.NJIT if self.compiled else ""
        return decorator + source.marked(source.notebook_text(self.solution))

    @property
    def solution_text(self) -> str:
        return source.unmarked(self.marked_text)

    @property
    def stub_text(self) -> str:
        return source.stub(self.marked_text)

    def function_of(self, variant: Variant) -> Callable[..., Any]:
        """A mistake or an alternative, as plain Python beside the reference solution."""
        namespace = dict(self.solution.__globals__)
        exec(variant(self.solution_text).removeprefix(source.NJIT), namespace)
        return namespace[self.name]


@dataclass(frozen=True)
class Cell:
    """A part of a sheet that is not checked. A "written" cell is for a person to mark."""

    kind: Literal["markdown", "code", "given", "written"]
    source: str
    name: str = ""
    points: int = 0


@dataclass(eq=False)
class Sheet:
    """The exercises and the text of one notebook, in the order in which they are declared.

    name
        The notebook's file name without ".ipynb". Saved sheets depend on it.
    imports
        Lines for the first cell, after ``import numpy as np``.
    chapter
        The link to what the sheet practises. The course's sheets link to their namesakes.
    """

    name: str
    title: str
    introduction: str
    imports: str = ""
    chapter: str | None = None
    contents: list[Cell | Exercise] = field(default_factory=list, init=False)
    problems: dict[str, Problem] = field(default_factory=dict, init=False)
    file: str | None = field(default=None, init=False)  # set for a teacher's own sheet

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w-]*", self.name, re.ASCII):
            raise ValueError(f"Name the sheet with letters, digits and hyphens, not {self.name!r}.")
        self.introduction = inspect.cleandoc(self.introduction)
        self.imports = inspect.cleandoc(self.imports)

    @property
    def exercises(self) -> dict[str, Exercise]:
        return {part.name: part for part in self.contents if isinstance(part, Exercise)}

    def exercise(
        self,
        title: str,
        *,
        kind: Kind,
        points: int,
        text: str,
        inputs: Inputs,
        hints: Sequence[str],
        mistakes: Mapping[str, Variant],
        alternatives: Sequence[Variant] = (),
        compare: Close | None = None,
        allow: Sequence[str] = (),
        forbid: Sequence[str] = (),
        exact_inputs: bool = False,
        edges: Mapping[str, Sequence[tuple[Any, ...]]] | None = None,
        compiled: bool = False,
    ) -> Callable[[Function], Function]:
        """Decorate the reference solution. Its name is the exercise's, and must never change.

        text, hints
            Markdown with $maths$. The hints go from a nudge to nearly the answer.
        inputs
            ``inputs(rng, size)`` returns the arguments, for sizes from 1 (tiny) to 4.
        mistakes
            Each diagnosis, in plain text, with the `edit` or `body` that commits the mistake.
        alternatives
            Right answers written another way. Tests hold the check to them.
        compare
            `Close` (the default), `Iterates` or `Property`.
        allow, forbid
            Exceptions to the rule that only investigations may call the library's solvers.
        exact_inputs
            Inputs on which rounding could change the answer are normally drawn again. This keeps
            them, for exercises about ties, thresholds or rounding itself.
        edges
            Fixed inputs that random ones would seldom hit, such as a tie, each list under the
            rule that it tests. An answer that fails only there is told that rule.
        compiled
            The answer must be an @njit function, as its stub then is. The sheet imports `njit`.
        """
        if kind not in get_args(Kind):
            raise ValueError(f"kind must be one of {', '.join(get_args(Kind))}, not {kind!r}.")
        hints = [hints] if isinstance(hints, str) else hints

        def add(solution: Function) -> Function:
            self._claim(solution.__name__)
            exercise = Exercise(
                solution=solution,
                title=title,
                kind=kind,
                points=points,
                text=inspect.cleandoc(text),
                inputs=inputs,
                hints=[inspect.cleandoc(hint) for hint in hints],
                mistakes={" ".join(words.split()): wrong for words, wrong in mistakes.items()},
                alternatives=alternatives,
                compare=compare or Close(),
                rule=Rule(
                    kind == "investigation",
                    in_full(allow),
                    in_full(forbid),
                    solution.__code__.co_names,
                ),
                exact_inputs=exact_inputs,
                edges=[(rule, edge) for rule, group in (edges or {}).items() for edge in group],
                compiled=compiled,
            )
            self.contents.append(exercise)
            return solution

        return add

    def given(self, function: Function) -> Function:
        """Decorate a helper that the sheet hands to the learner, in a cell of its own."""
        self.contents.append(Cell("given", source.notebook_text(function), function.__name__))
        return function

    def markdown(self, text: str) -> None:
        self.contents.append(Cell("markdown", inspect.cleandoc(text)))

    def folded(self, summary: str, text: str) -> None:
        """Markdown that stays hidden, such as an explanation, until ``summary`` is clicked."""
        self.markdown(
            f"<details><summary>{summary}</summary>\n\n{inspect.cleandoc(text)}\n\n</details>"
        )

    def code(self, text: str) -> None:
        """A cell to run. Put any use of an answer under ``if solved(answer):``."""
        self.contents.append(Cell("code", inspect.cleandoc("\n" + text)))

    def written(self, name: str, *, points: int, model_answer: str) -> None:
        """A cell for an answer in words. Only the teacher's version shows the model answer."""
        self._claim(name)
        self.contents.append(Cell("written", inspect.cleandoc(model_answer), name, points))

    def problem(self, problem: Problem) -> None:
        """A written answer whose worked solution the learner may ask `show_solution` for."""
        name, points = problem.name, problem.points
        self._claim(name)
        if not self.problems:
            self.markdown(ABOUT_PROBLEMS)
        self.problems[name] = problem
        label = f"*{problem.kind.capitalize()}, {points} point{'s' * (points != 1)}.*"
        self.markdown(
            f"### Problem {len(self.problems)}. {problem.title}\n\n{problem.text.strip()}\n\n"
            f'{label} For a worked solution, run `show_solution("{name}")` in a new cell.'
        )
        self.contents.append(Cell("written", problem.solution.strip(), name, points))

    def _claim(self, name: str) -> None:
        """A cell is found, and its mark is kept, by its name. The first cell's is "setup"."""
        marked = (part.name for part in self.contents if part.kind != "given")
        if name in ("setup", *marked):
            raise ValueError(f"{self.name} has two parts named {name}. Rename one.")
