"""In a student's kernel, an import that the grader lacks costs only the code that uses it.

Students work on Colab and on machines of their own, and leave imports behind.
"""

import ast
import builtins
import copy
import re
from typing import Any

_LACKING = "_lsqlearn_lacking"


class ForgivingImports(ast.NodeTransformer):
    """Imports each name on its own, and notes a failure in place of raising it."""

    def __init__(self) -> None:
        vars(builtins).setdefault(_LACKING, {})
        self._needed: set[str] = set()

    def visit_Try(self, node: ast.Try) -> ast.AST:
        """The student has said what should happen if the body fails."""
        body, node.body = node.body, []
        self.generic_visit(node)
        node.body = body
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        """A function that uses its import must still raise, for its caller may expect that."""
        outside = self._needed
        self._needed = outside | {n.id for n in ast.walk(node) if isinstance(n, ast.Name)}
        self.generic_visit(node)
        self._needed = outside
        return node

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> Any:
        if isinstance(node, ast.ImportFrom) and node.module == "__future__":
            return node
        return [self._forgiven(node, alias) for alias in node.names]

    visit_ImportFrom = visit_Import

    def _forgiven(self, node: ast.Import | ast.ImportFrom, alias: ast.alias) -> ast.stmt:
        single = copy.copy(node)
        single.names = [alias]
        name = alias.asname or alias.name.partition(".")[0]
        if name in self._needed:
            return single
        note = f"{_LACKING}[{name!r}] = f'{{type(_error).__name__}}: {{_error}}'"
        guarded: Any = ast.parse(f"try: pass\nexcept Exception as _error: {note}").body[0]
        for part in ast.walk(guarded):
            ast.copy_location(part, node)
        guarded.body = [single]
        return guarded


def with_cause(detail: str) -> str:
    """Add to a NameError the failed import that explains it."""
    undefined = re.match(r"NameError: name '(\w+)' is not defined", detail)
    cause = getattr(builtins, _LACKING, {}).get(undefined[1]) if undefined else None
    return f"{detail}, since the grader could not import it: {cause}" if cause else detail
