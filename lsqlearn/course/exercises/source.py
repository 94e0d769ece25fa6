"""The texts that derive from a reference solution: as shown, as a stub, and with small edits."""

import ast
import inspect
import re
import textwrap
import tokenize
import warnings
from collections.abc import Callable
from io import StringIO
from threading import Lock
from typing import Any

# nbgrader's own markers and stub, so that its sheets and ours are alike.
BEGIN, END = "# BEGIN SOLUTION", "# END SOLUTION"
NJIT = "@njit\n"
STUB = ("# YOUR CODE HERE", "raise NotImplementedError()")
_REGION = re.compile(rf"^( *){BEGIN}\n.*?^ *{END}\n", re.MULTILINE | re.DOTALL)
_MARKER = re.compile(rf"^ *({BEGIN}|{END})\n", re.MULTILINE)
_PARSING = Lock()

Variant = Callable[[str], str]
"""Turns the text of the solution into the text of another answer, right or wrong."""


def parse(source: str) -> ast.Module:
    """One thread at a time: the grader has several, and neither of these calls is safe on them."""
    with _PARSING, warnings.catch_warnings(action="ignore"):
        return ast.parse(source)


def notebook_text(function: Callable[..., Any]) -> str:
    """A function's source as a learner would type it, with no decorator or annotations."""
    source = textwrap.dedent(inspect.getsource(function))
    lines = source.splitlines()
    definitions = [n for n in ast.walk(parse(source)) if isinstance(n, ast.FunctionDef)]
    for node in sorted(definitions, key=lambda node: -node.lineno):
        for argument in ast.walk(node.args):
            if isinstance(argument, ast.arg):
                argument.annotation = None
        first, indent = node.lineno - 1, " " * node.col_offset
        length, beside = _header(lines[first:])
        plain = [f"{indent}def {node.name}({ast.unparse(node.args)}):"]
        if beside and not beside.startswith("#"):
            plain.append(f"{indent}    {beside}")
        lines[first : first + length] = plain
    return "\n".join(lines[definitions[0].lineno - 1 :]) + "\n"


def _header(lines: list[str]) -> tuple[int, str]:
    """How many lines a `def` takes to reach its colon, and what stands after that colon."""
    depth = 0
    for token in tokenize.generate_tokens(StringIO("\n".join(lines)).readline):
        depth += (token.string in ("(", "[", "{")) - (token.string in (")", "]", "}"))
        if token.string == ":" and depth == 0:
            break
    row, column = token.end
    return row, lines[row - 1][column:].strip()


def marked(text: str) -> str:
    """Mark the whole body as the learner's to write, unless the author has marked parts of it."""
    if BEGIN in text:
        return text
    head, rest = _split(text)
    return f"{head}    {BEGIN}\n{rest}    {END}\n"


def unmarked(text: str) -> str:
    return _MARKER.sub("", text)


def stub(text: str) -> str:
    return _REGION.sub(lambda match: "".join(f"{match[1]}{line}\n" for line in STUB), marked(text))


def edit(*pieces: str) -> Variant:
    """The solution with ``old`` replaced by ``new``: ``edit(old, new, old, new, ...)``.

    Each ``old`` must occur exactly once below the docstring, so that an edit cannot go stale.
    """

    def apply(text: str) -> str:
        head, rest = _split(text)
        for old, new in zip(pieces[::2], pieces[1::2], strict=True):
            if rest.count(old) != 1:
                raise ValueError(
                    f"edit: {old!r} must occur once, but occurs {rest.count(old)} times in\n{text}"
                )
            rest = rest.replace(old, new)
        return head + rest

    return apply


def body(code: str) -> Variant:
    """The solution's signature over other code, which may be indented in any way."""
    lines = textwrap.indent(textwrap.dedent(code).strip("\n"), "    ").rstrip()
    return lambda text: f"{_split(text)[0]}{lines}\n"


def _split(text: str) -> tuple[str, str]:
    """The signature with the docstring, and the rest."""
    function = parse(text).body[0]
    assert isinstance(function, ast.FunctionDef)
    end = function.body[0].end_lineno if ast.get_docstring(function) else function.lineno
    lines = text.splitlines(keepends=True)
    return "".join(lines[:end]), "".join(lines[end:])
