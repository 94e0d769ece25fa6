"""Reading a saved sheet, and the code in it, without running anything."""

import ast
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from lsqlearn.course.exercises.sheet import Exercise
from lsqlearn.course.exercises.source import parse

MOST_BYTES = 100 * 2**20
_BEGIN = re.compile(r"""^[ \t]*begin\(\s*["']([^"'\n]+)["']""", re.MULTILINE)
_DEFINITIONS = ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom


class Damaged(ValueError):
    """The message completes the sentence "The sheet is damaged: ..."."""


@dataclass(frozen=True)
class Saved:
    """
    code
        The source of each code cell.
    claims
        The sheets that it says it is: in its `begin`, or failing that in its metadata.
    records
        What `check` left in its outputs.
    """

    path: Path
    code: tuple[str, ...]
    claims: frozenset[str]
    records: tuple[Any, ...]


def read(path: Path) -> Saved:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise Damaged(f"it is larger than {MOST_BYTES >> 20} MB")
        content = path.read_bytes()
        notebook = json.loads(content)
        cells = [cell for cell in notebook["cells"] if cell.get("cell_type") == "code"]
        code = tuple(_source(cell) for cell in cells)
    except Damaged:
        raise
    except OSError as error:
        raise Damaged(f"it cannot be read ({error.strerror})") from error
    except json.JSONDecodeError as error:
        fault = f"its JSON breaks at line {error.lineno}" if content.strip() else "it is empty"
        raise Damaged(fault) from error
    except UnicodeDecodeError as error:
        raise Damaged("it is not UTF-8 text") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise Damaged("it does not have the structure of a notebook") from error
    claims = [name for source in code for name in _BEGIN.findall(source)]
    claims = claims or [str(name) for name in _at(notebook, "metadata", "lsqlearn", "sheet")]
    lists = (cell["outputs"] for cell in cells if isinstance(cell.get("outputs"), list))
    outputs = (output for found in lists for output in found)
    records = [record for output in outputs for record in _at(output, "metadata", "lsqlearn")]
    return Saved(path, code, frozenset(claims), tuple(records))


def _source(cell: dict[str, Any]) -> str:
    text = "".join(cell.get("source") or "").replace("\r\n", "\n")
    return text.encode(errors="replace").decode()  # half an emoji cannot be sent to a kernel


def _at(data: Any, *keys: str) -> list[Any]:
    """What lies under these keys, as a list of one or none, since editors drop metadata."""
    for key in keys:
        if not (isinstance(data, dict) and key in data):
            return []
        data = data[key]
    return [data]


@lru_cache(maxsize=4096)
def statements(source: str) -> tuple[ast.stmt, ...]:
    """The top-level statements of a cell, magics included. None, if it does not parse."""
    for reading in str, _as_python:
        try:
            tree = parse(reading(source))
            ast.dump(tree)  # a tree too deep to walk fails here, and not in some later use
            return tuple(tree.body)
        except (SyntaxError, ValueError, RuntimeError, MemoryError):
            continue
    return ()


def _as_python(cell: str) -> str:
    """Jupyter also runs a cell that has magics, is indented as a whole, or asks ``name?``."""
    from IPython.core.inputtransformer2 import TransformerManager

    # Left to itself, it would make a string of the code under %%time, and drop blank first lines.
    cell = re.sub(r"(?m)^([ \t]*)[%!].*", r"\1pass", cell)
    blank = cell.removesuffix(cell.lstrip()).count("\n")
    return "\n" * blank + TransformerManager().transform_cell(cell)


def bound_names(statement: ast.AST) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.alias):
        return {statement.asname or statement.name.partition(".")[0]}
    if isinstance(statement, ast.Name) and not isinstance(statement.ctx, ast.Load):
        return {statement.id}
    return set().union(*map(bound_names, ast.iter_child_nodes(statement)))


def _used_names(statement: ast.stmt) -> set[str]:
    nodes = list(ast.walk(statement))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    used = {name.id for name in names if isinstance(name.ctx, ast.Load)}
    if isinstance(statement, ast.FunctionDef):
        used -= {name.id for name in names if isinstance(name.ctx, ast.Store)}
        return used - {node.arg for node in nodes if isinstance(node, ast.arg)} - {statement.name}
    return used | bound_names(statement) if isinstance(statement, ast.AugAssign) else used


def definition(cells: Iterable[str], name: str) -> list[ast.stmt]:
    """What defines a name once these cells have run, followed by all that it depends on."""
    latest: dict[str, list[ast.stmt]] = {}
    for statement in (statement for cell in cells for statement in statements(cell)):
        for bound in bound_names(statement):
            builds_on_itself = bound in _used_names(statement)  # as in f = njit(f)
            latest[bound] = [*(latest.get(bound, []) if builds_on_itself else []), statement]
    found: list[ast.stmt] = []
    names = [name]
    for needed in names:
        for statement in latest.get(needed, []):
            found.append(statement)
            names += sorted(_used_names(statement) - set(names))
    return found


def mentions_def(source: str, name: str) -> bool:
    """True of a cell with a syntax error too."""
    return re.search(rf"(?m)^[ \t]*def\s+{name}\b", source) is not None


def is_stub(statement: ast.stmt, exercise: Exercise) -> bool:
    """Docstrings are left out of it, as a later release may reword them."""
    if not (isinstance(statement, ast.FunctionDef) and statement.name == exercise.name):
        return False
    stub = statements(exercise.stub_text)[0]
    assert isinstance(stub, ast.FunctionDef)
    return _steps(statement) in (_steps(stub), ["raise NotImplementedError()"])


def _steps(function: ast.FunctionDef) -> list[str]:
    return [ast.unparse(step) for step in function.body[bool(ast.get_docstring(function)) :]]


def only_definitions(source: str) -> str:
    """The imports, functions and constants of a cell, without anything that could run long."""

    def is_constant(statement: ast.stmt) -> bool:
        slow = ast.Call | ast.comprehension | ast.Pow
        return isinstance(statement, ast.Assign) and not any(
            isinstance(node, slow) for node in ast.walk(statement)
        )

    kept = [s for s in statements(source) if isinstance(s, _DEFINITIONS) or is_constant(s)]
    return as_source(kept)


def as_source(code: Sequence[ast.stmt]) -> str:
    return "\n".join(map(ast.unparse, code))
