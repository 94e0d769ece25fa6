"""Run each mutant of each solution through the real check, and look into those that pass.

``python -m tests.course.exercises.mutation.census [SHEET ...]`` prints the counts.
"""

import ast
import sys
from dataclasses import dataclass, field

from lsqlearn.course.exercises.catalogue import choose_sheets
from lsqlearn.course.exercises.checking.attempt import attempt
from lsqlearn.course.exercises.checking.audit import surroundings
from lsqlearn.course.exercises.checking.cases import arguments, draw_cases
from lsqlearn.course.exercises.checking.judge import judge
from lsqlearn.course.exercises.values import arranged_like
from tests.course.exercises.mutation.mutants import mutants
from tests.course.exercises.mutation.witnesses import Witnesses

SECONDS = 0.25


@dataclass
class Census:
    """What changed in each mutant. Those ``allowed`` are among the author's `alternatives`."""

    killed: list = field(default_factory=list)
    equivalent: list = field(default_factory=list)
    allowed: list = field(default_factory=list)
    escaped: list = field(default_factory=list)


def take_census(sheet, exercise, seed=0):
    namespace, solution = surroundings(sheet, exercise), exercise.solution_text
    witnesses = Witnesses(exercise, namespace)
    allowed = {ast.unparse(ast.parse(variant(solution))) for variant in exercise.alternatives}

    def function_of(text):
        names = dict(namespace)
        exec(text, names)
        return names[exercise.name]

    # Or a mutant's failure would prove nothing. The first run also loads what the library needs.
    exercise.solution(*arguments(exercise, draw_cases(exercise, seed)[0].key))
    assert _passes(exercise, function_of(solution), seed)
    census = Census()
    for text, change in mutants(solution).items():
        try:
            mutant = function_of(text)
        except SyntaxError:  # such as a `break` that has lost its loop
            continue
        if not _passes(exercise, mutant, seed):
            census.killed.append(change)
        elif text in allowed:
            census.allowed.append(change)
        elif (inputs := witnesses.against(getattr(mutant, "py_func", mutant))) is None:
            census.equivalent.append(change)
        else:
            census.escaped.append(f"{change}, which is wrong on {inputs}")
    return census


def _passes(exercise, answer, seed):
    """The check's verdict. For speed nothing is compiled, and the calls end at the first fault."""

    def run(keys, compiled):
        outcomes = []
        for case in draw_cases(exercise, seed):
            outcomes += attempt(exercise, answer, [case.key], False, SECONDS)
            got = arranged_like(outcomes[-1].value, case.expected)
            if not exercise.compare.accepts(got, case.expected, arguments(exercise, case.key)):
                break
        return outcomes

    return bool(judge(exercise, run, seed))


if __name__ == "__main__":
    totals = dict.fromkeys(vars(Census()), 0)
    for sheet in choose_sheets(sys.argv[1:]):
        for name, exercise in sheet.exercises.items():
            for fate, changes in vars(take_census(sheet, exercise)).items():
                totals[fate] += len(changes)
                for change in changes if fate != "killed" else []:
                    print(sheet.name[:2], name, fate, change, flush=True)
    print(sum(totals.values()), "mutants:", ", ".join(f"{n} {fate}" for fate, n in totals.items()))
