"""What the learner sees: Markdown in a notebook, and plain text elsewhere."""

import re
from collections.abc import Collection
from typing import Any

from lsqlearn.course.exercises.checking.diagnosis import paths
from lsqlearn.course.exercises.checking.judge import Verdict
from lsqlearn.course.exercises.checking.watch import current_shell
from lsqlearn.course.exercises.problems import Problem
from lsqlearn.course.exercises.sheet import Exercise, Sheet
from lsqlearn.course.exercises.values import form, shown

HEADINGS = {"passed": "✓ Passed.", "failed": "✗ Not yet.", "todo": "To do."}
COLOURS = {"passed": "#009E73", "failed": "#D55E00", "todo": "#8C8C8C", "help": "#0072B2"}
PRINTED_LINES = 10
FENCE = "```"
KEPT = "Your teacher has kept the solutions of this sheet."


def show_verdict(exercise: Exercise, verdict: Verdict, record: dict[str, Any] | None) -> None:
    blocks = [f"**{HEADINGS[verdict.status]}** {_as_markdown(verdict.message)}"]
    if verdict.quote:
        blocks.append(_fenced(verdict.quote))
    if verdict.inputs:
        blocks += ["The smallest input that shows it:", _fenced(example(exercise, verdict))]
    if verdict.printed.strip():
        printed = "\n".join(verdict.printed.splitlines()[:PRINTED_LINES])
        blocks += ["On that input your function printed:", _fenced(printed)]
    if verdict.status == "failed":
        blocks.append(f"`hint({exercise.name})` gives a hint.")
    _show(blocks, verdict.status, {"lsqlearn": record} if record else None)
    if _in_notebook() and (found := paths(exercise, verdict.got, verdict.expected)):
        from IPython.display import display

        from lsqlearn.course.exercises.iterates_picture import iterates_picture

        display(iterates_picture(*found))


def show_hints(exercise: Exercise, count: int) -> None:
    total = len(exercise.hints)
    hints = enumerate(exercise.hints[:count], 1)
    blocks = [f"**Hint {number} of {total}.** {text}" for number, text in hints]
    if count < total:
        blocks.append("Run this again for the next hint.")
    elif exercise.recording:
        blocks.append("There are no more hints.")
    else:
        blocks.append(f"There are no more hints. `show_solution({exercise.name})` has the answer.")
    _show(blocks, "help")


def show_solution(exercise: Exercise) -> None:
    if exercise.recording:
        _show([f"{KEPT} `hint({exercise.name})` gives a hint."], "help")
    else:
        _show(["**One solution.**", _fenced(exercise.solution_text.rstrip(), "python")], "help")


def show_worked_solution(problem: Problem) -> None:
    _show([f"**A worked solution.** {problem.title}", problem.solution.strip()], "help")


def show_stale(complaint: str) -> None:
    _show([f"**✗ Not checked.** {_as_markdown(complaint)}"], "failed")


def show_summary(sheet: Sheet, now: Collection[str], earlier: Collection[str]) -> None:
    passed = {*now, *earlier}
    exercises = sheet.exercises.values()
    earned = sum(exercise.points for exercise in exercises if exercise.name in passed)
    total = sum(exercise.points for exercise in exercises)
    left = [f"`{exercise.name}`" for exercise in exercises if exercise.name not in passed]
    score = f"**{len(passed)} of {len(exercises)} exercises passed, {earned} of {total} points.**"
    outlook = f"Left to do: {', '.join(left)}." if left else "The sheet is finished. Save it."
    blocks = [f"{score} {outlook}"]
    if earlier:
        blocks.append(
            f"That includes {len(earlier)} from before. The cells that use an answer need its "
            "check to have been run since the kernel started: *Run All Cells* does that."
        )
    _show(blocks, "todo" if left else "passed")


def example(exercise: Exercise, verdict: Verdict) -> str:
    """The failing input, with what came of it and what should have."""
    width = max(len(name) for name in [*exercise.parameters[: len(verdict.inputs)], "expected"])
    given = zip(exercise.parameters, verdict.inputs, strict=False)
    lines = [shown(f"{name:>{width}} = ", thing) for name, thing in given]
    if verdict.quote:  # it never returned
        return "\n".join(lines)
    mine, right, labels = verdict.got, verdict.expected, ["yours", "expected"]
    if found := paths(exercise, mine, right):
        k = found[2]
        mine, right, labels = found[0][k], found[1][k], [f"{word}[{k}]" for word in labels]
    digits = 6
    if form(mine) == form(right) and not exercise.compare.same(mine, right):
        digits = 6 if shown("", mine) != shown("", right) else 15
    width = max(width, len(labels[1]))
    for label, value in zip(labels, (mine, right), strict=True):
        lines.append(shown(f"{label:>{width}} = ", value, digits))
    lines.insert(-2, "")
    return "\n".join(lines)


def _as_markdown(plain_text: str) -> str:
    """Outside backticks, a diagnosis holds no markup: its stars and brackets are arithmetic."""
    pieces = plain_text.split("`")
    pieces[::2] = [re.sub(r"[*_$<]", r"\\\g<0>", piece) for piece in pieces[::2]]
    return "`".join(pieces)


def _fenced(text: str, language: str = "text") -> str:
    """A block that no backticks in the learner's own text can break out of."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def _as_text(block: str) -> str:
    if block.startswith(FENCE):
        return "\n".join(block.splitlines()[1:-1])
    return re.sub(r"^\*\*(.*?)\*\*|\\([*_$<])", r"\1\2", block)


def _div(markdown: str, style: str) -> str:
    return f'<div style="{style}">\n\n{markdown}\n\n</div>'


def _in_notebook() -> bool:
    return hasattr(current_shell(), "kernel")


def _show(blocks: list[str], tone: str, metadata: dict[str, Any] | None = None) -> None:
    text = "\n\n".join(map(_as_text, blocks))
    if not _in_notebook():
        print(text)
        return
    from IPython.display import display

    # JupyterLab leaves no room round the code in an output.
    spaced = (_div(b, "margin: 0 0 1em 1.5em") if b.startswith(FENCE) else b for b in blocks)
    boxed = _div("\n\n".join(spaced), f"border-left: 4px solid {COLOURS[tone]}; padding-left: 12px")
    display({"text/markdown": boxed, "text/plain": text}, raw=True, metadata=metadata)
