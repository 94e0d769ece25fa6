"""Each place where a chapter shows an explorer, and the values that its text names."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from math import isclose, log
from typing import Any

from lsqlearn.course.explorers.controls import Control, LogSlider, Steps, Toggle
from lsqlearn.course.what_you_saw import SHOW

_COMMENT = re.compile(r"<!--(.*?)-->", re.S)
# Numbers that are not values: of list items, equations, parts of the course, and subscripts.
_LABEL = re.compile(
    r"^[> ]*\d+\. |\(\d+\.\d+\)|(?:chapter|section|exercise|question)s? \d+|\]\(.*?\)|_\{?\d+",
    re.M | re.I,
)
_ENDS = r"\b(smallest|largest|each end|far left|far right|all the way)\b"
_NUMBER = re.compile(
    r"(?:(?P<factor>[\d.]+) ?(?:\\times|×) ?)?10\^\{?(?P<power>-?\d+)"
    r"|(?<![\w.^])(?P<plain>-?\d+(?:,\d{3})*(?:\.\d+)?(?:e-?\d+)?)"
)


@dataclass(frozen=True)
class Lesson:
    name: str  # the explorer's, with "-2" added if this is its second showing
    explorer: str
    cell: int
    start: dict[str, Any]  # the arguments of show()
    questions: str
    answers: str


def lessons_in(notebook: Any) -> Iterator[Lesson]:
    """The questions are the box above an explorer, and later paragraphs that speak of it."""
    texts = [cell.source if cell.cell_type == "markdown" else "" for cell in notebook.cells]
    shows = {
        at: found
        for at, cell in enumerate(notebook.cells)
        if cell.cell_type == "code" and (found := SHOW.search(cell.source))
    }
    seen: Counter[str] = Counter()
    for at, found in shows.items():
        seen[found[1]] += 1
        name = found[1] if seen[found[1]] == 1 else f"{found[1]}-{seen[found[1]]}"
        call: Any = ast.parse(f"show({found[2]})", mode="eval").body
        start = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
        above = next(filter(None, reversed(texts[:at])), "")
        box = [line for line in above.rpartition("**Predict")[2].splitlines() if line[:1] == ">"]
        until = min((later - 1 for later in shows if later > at), default=len(texts))
        below = [text for text in texts[at + 1 : max(until, at + 2)] if text]
        reminders = [p for text in below for p in text.split("\n\n") if "explorer" in p]
        answers = "".join(below[:1]).partition("</details>")[0].partition("\n#")[0]
        yield Lesson(name, found[1], at, start, "\n".join(box + reminders), answers)


def named_in(text: str, name: str, control: Control) -> set[Any]:
    """The stops of a control that a text may mean. To record one too many does no harm.

    A comment, as in ``<!-- y1=28, y2=58 -->``, names what the words only imply.
    """
    stops = control.stops()
    if isinstance(control, Toggle):
        return set(stops)
    given = re.findall(rf"\b{name}=([^,]+)", ",".join(_COMMENT.findall(text)))
    prose = "\n".join([_LABEL.sub(" ", _COMMENT.sub("", text)), *given])
    if isinstance(stops[0], str):
        return {s for s in stops if re.search(rf"(?<![\w-]){re.escape(s)}(?![\w-])", prose, re.I)}
    numbers = set(_numbers(prose))
    if re.search(r"\blast\b" if isinstance(control, Steps) else _ENDS, prose):
        numbers |= {stops[0], stops[-1]}
    if isinstance(control, LogSlider):
        # Its stops are not round numbers, so a text rounds them.
        within = [n for n in numbers if control.low / 1.01 <= n <= control.high * 1.01]
        return {min(stops, key=lambda stop: abs(log(stop / n))) for n in within}
    numeric = [stop for stop in stops if isinstance(stop, int | float)]
    return {stop for stop in numeric if any(isclose(stop, n) for n in numbers)}


def _numbers(text: str) -> Iterator[float]:
    for found in _NUMBER.finditer(text.replace("−", "-").replace("{,}", ",")):
        if found["plain"]:
            yield float(found["plain"].replace(",", ""))
        else:
            yield float(f"{found['factor'] or 1}e{found['power']}")
