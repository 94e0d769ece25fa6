"""Bringing a learner's imports up to date when the library's code has moved.

The code is matched as text, not parsed whole, since a notebook holds magics and unfinished cells.
Whatever is not an import of lsqlearn, or a use of one of its modules, stays as it was written.
"""

import ast
import builtins
import re
from collections.abc import Iterator, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

import lsqlearn
from lsqlearn.course.exercises.progress.saved import statements

KERNELS = "lsqlearn.kernels"

# Where the chapters of version 0.1 found their kernels.
FIRST_HOMES = {
    "core.factor": "cholesky householder_fold",
    "core.kernel": "kernel",
    "core.losses": "rho weight",
    "core.vectors": "dot",
    "linear.blocks": "load_block multiply",
    "linear.cgls": "cgls",
    "linear.coordinate_descent": "soft_threshold sweep",
    "linear.epochs": "epoch",
    "linear.incomplete_cholesky": "eliminate",
    "linear.normal_equations": "form_normal_equations solve_normal_equations",
    "linear.qr": "reflect_to_triangle solve_triangle",
    "linear.ridge_solver": "ridge_triangle",
    "nonlinear.dogleg": "cauchy_point dogleg_step next_delta",
    "nonlinear.gauss_newton": "damped_solve gauss_newton_step",
    "nonlinear.levenberg_marquardt": "lm_step next_mu",
    "nonlinear.newton": "newton_step",
    "robust.irls": "iterates",
    "robust.line_search": "weighted_median",
    "robust.reweighting": "reweigh",
    "robust.robust_pca": "pursue",
    "robust.rows": "Rows",
    "robust.sampling": "fit_random_sample run_trials",
    "robust.scores": "judge mixture_cost",
    "robust.ssr3": "fill_distances rounds update_weights",
    "robust.starts": "anneal fill_biweight_roots",
    "robust.vertex_descent": "descend steepest_edge",
}
# Those of them that lsqlearn.kernels has under another name.
RENAMED: dict[str, str] = {}

_REST_OF_LINE = r"(?:\\\r?\n|[^\r\n;#])*(?<![ \t])"
_IMPORT = re.compile(
    r"(?:^(?:[ \t]*%time )?|(?<=[;:]))[ \t]*(?P<statement>"
    rf"from[ \t]+lsqlearn\b[\w.]*[ \t]+import[ \t]*(?:\((?:#.*|[^)#])*\)|{_REST_OF_LINE})"
    rf"|import[ \t]+(?=[^\n;#]*\blsqlearn\b){_REST_OF_LINE})",
    re.MULTILINE,
)
_DOTTED = re.compile(r"(?<![\w.'\"/])[A-Za-z_]\w*(?:\.\w+)+")
_STRING = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
_DEFINITION = re.compile(r"^(?:(?:def|class) (\w+)|([A-Z][A-Z_\d]*)(?::.*)? = )", re.MULTILINE)


def update_imports(cells: Sequence[str]) -> tuple[list[str], list[str]]:
    """The cells of one notebook as they should now read, and the names that are nowhere now."""
    update = _Update(cells)
    imported = [_IMPORT.sub(update.statement, cell) for cell in cells]
    return [update.uses(cell) for cell in imported], sorted(update.lost)


def home_of(module: str, name: str) -> tuple[str, str] | None:
    """The module and the name under which to find what was once ``module.name``."""
    if name in _first_kernels(module):
        return KERNELS, RENAMED.get(name, name)
    if module.endswith(f".{name}") and name in lsqlearn.__all__ and _load(f"{module}.{name}"):
        return "lsqlearn", name  # robust/ransac.py is now a folder, whose `ransac` is a file
    if hasattr(_load(module), name) or _load(f"{module}.{name}"):
        return module, name
    in_course = module.startswith("lsqlearn.course")
    homes = [
        m for m in _definitions().get(name, []) if m.startswith("lsqlearn.course") == in_course
    ]
    # If several files define the name, the one meant kept its file's name or its family.
    for part in module.split(".")[:0:-1]:
        homes = [home for home in homes if part in home.split(".")] or homes
    if len(homes) != 1:
        return None
    found = getattr(_load(homes[0]), name, None)
    stable = (m for m in ("lsqlearn", KERNELS) if getattr(_load(m), name, ...) is found)
    return next(stable, homes[0]), name


class _Update:
    def __init__(self, cells: Sequence[str]) -> None:
        self.code = "\n".join(cells)
        self.own = set(_own_names(cells))
        self.lost: set[str] = set()
        self.modules: dict[str, str] = {}  # the module that each name in the code stood for
        self.redirected: set[str] = set()  # those of the names that now stand for KERNELS

    def statement(self, match: re.Match[str]) -> str:
        start = match.start("statement")
        before = match.string[match.string.rfind("\n", 0, start) + 1 : start]
        if _is_prose(before):
            return match[0]
        try:
            (node,) = ast.parse(match["statement"]).body
        except (SyntaxError, ValueError):
            return match[0]
        if isinstance(node, ast.ImportFrom):
            lines = list(self._from(str(node.module), node.names))
        else:
            assert isinstance(node, ast.Import)
            lines = ["import " + ", ".join(dict.fromkeys(map(self._module, node.names)))]
        if lines == [ast.unparse(node)]:
            return match[0]
        comments = re.findall(r"#[^\r\n]*", match["statement"])
        if before.strip():
            return match[0].removesuffix(match["statement"]) + "; ".join(lines)
        return before + f"\n{before}".join(comments + lines)

    def uses(self, cell: str) -> str:
        """Follow what is reached through a module, as in ``factor.cholesky``."""
        needed: set[str] = set()

        def follow(match: re.Match[str]) -> str:
            first, *rest = match[0].split(".")
            if first not in self.modules:
                return match[0]
            line = cell[cell.rfind("\n", 0, match.start()) + 1 : match.start()]
            if _is_prose(line) or re.search(r"\b(from|import)\s[^;]*$", _STRING.sub("", line)):
                return match[0]
            module = self.modules[first]
            while len(rest) > 1 and _is_module(f"{module}.{rest[0]}", rest[1]):
                module += "." + rest.pop(0)
            if first in self.own and _load(module) and rest[0] not in _first_kernels(module):
                return match[0]  # as in `datasets = []`, and then `datasets.count(x)`
            home = home_of(module, rest[0])
            if home is None:
                self.lost.add(f"{module}.{rest[0]}")
            if home in (None, (KERNELS if first in self.redirected else module, rest[0])):
                return match[0]
            assert home
            needed.add(home[0])
            return ".".join([*home, *rest[1:]])

        cell = _DOTTED.sub(follow, cell)
        lines = [f"import {module}\n" for module in sorted(needed)]
        lines = [line for line in lines if not re.search(f"(?m)^{re.escape(line)}", cell)]
        # A cell magic, a docstring and `from __future__` each have to come first.
        head = re.match(r'(%%.*\n|#.*\n|"""(?s:.*?)"""\s*\n|from __future__.*\n)*', cell)
        assert head
        return head[0] + "".join(lines) + cell[head.end() :]

    def _from(self, module: str, aliases: list[ast.alias]) -> Iterator[str]:
        if aliases[0].name == "*" and (_first_kernels(module) or not _load(module)):
            aliases = [ast.alias(name) for name in self._starred(module)]
        groups: dict[str, list[str]] = {}
        for alias in aliases:
            name, bound, whole = alias.name, alias.asname or alias.name, f"{module}.{alias.name}"
            uses = re.findall(rf"(?<![\w.]){re.escape(bound)}\.(\w+)", self.code)
            if name != "*" and name not in _first_kernels(module) and _is_module(whole, *uses):
                self.modules[bound] = whole
                if not _load(whole):
                    yield f"import {self._module(ast.alias(whole, bound))}"
                    continue
            is_as_written = name == "*" or (uses and _load(whole))
            home = (module, name) if is_as_written else home_of(module, name)
            if home is None:
                self.lost.add(whole)
            place, now = home or (module, name)
            groups.setdefault(place, []).append(now if now == bound else f"{now} as {bound}")
        # What is lost goes last, so that the rest is imported before the error.
        for place in sorted(groups, key=lambda place: place == module):
            yield f"from {place} import {', '.join(groups[place])}"
        if not aliases:
            yield f"import {KERNELS}"

    def _module(self, alias: ast.alias) -> str:
        if alias.name.partition(".")[0] == "lsqlearn":
            self.modules[alias.asname or "lsqlearn"] = alias.name if alias.asname else "lsqlearn"
            if not _load(alias.name):
                self.redirected |= {alias.asname} if alias.asname else set()
                return ast.unparse(ast.alias(KERNELS, alias.asname))
        return ast.unparse(alias)

    def _starred(self, module: str) -> list[str]:
        """What ``import *`` must have been for: whatever the code uses and never defines."""
        words = set(re.findall(r"(?<![\w.])[A-Za-z]\w*(?=\s*[(),\n]|$)", self.code))
        defined = re.findall(r"(?:def|class|as|for) (\w+)|(\w+) *=(?!=)", self.code)
        words -= {*dir(builtins), *(name for pair in defined for name in pair)}
        public = [name for name in dir(_load(module)) if not name.startswith("_")]
        found = [word for word in words if home_of(module, word)]
        return sorted({*_first_kernels(module), *public, *found})


def _own_names(cells: Sequence[str]) -> Iterator[str]:
    """Whatever the code assigns, defines or takes as an argument."""
    for node in (n for cell in cells for step in statements(cell) for n in ast.walk(step)):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name):
                yield name


def _is_prose(line_so_far: str) -> bool:
    """Whether what comes next is in a comment or a string. An f-string's braces hold code."""
    return bool(re.match(r"""[^#"']*(#|["'](?!.*\{[^}]*$))""", _STRING.sub("", line_so_far)))


def _first_kernels(module: str) -> list[str]:
    return FIRST_HOMES.get(module.removeprefix("lsqlearn."), "").split()


def _is_module(path: str, *attributes: str) -> bool:
    """Whether this is a module or was one, given what the code has taken from it."""
    parent, _, name = path.rpartition(".")
    if hasattr(_load(parent), name):
        return isinstance(getattr(_load(parent), name), ModuleType)
    known = _load(path) or _first_kernels(path)
    return bool(known or any(home_of(path, attribute) for attribute in attributes))


@cache
def _load(module: str) -> ModuleType | None:
    try:
        return None if "__" in module else import_module(module)
    except ImportError:
        return None


@cache
def _definitions() -> dict[str, list[str]]:
    """The modules that define each function, class and constant, found without importing any."""
    root, found = Path(lsqlearn.__file__).parent, dict[str, list[str]]()
    for path in sorted(root.rglob("[!_]*.py")):
        module = ".".join(path.relative_to(root.parent).with_suffix("").parts)
        for name in dict.fromkeys(map("".join, _DEFINITION.findall(path.read_text("utf-8")))):
            found.setdefault(name, []).append(module)
    return found
