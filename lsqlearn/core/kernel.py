"""The ``@kernel`` decorator: ``@njit`` with the settings that the whole package shares."""

import hashlib
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast, overload

from numba.core import config, event
from numba.core.caching import CompileResultCacheImpl, FunctionCache, IndexDataCacheFile

from lsqlearn.core.linking import APART, Body, Kernel
from lsqlearn.core.progress import Progress

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^(?:from (lsqlearn\S*) import (\([^)]*|.*)|import (lsqlearn\S*))", re.M)


@cache
def _file_of(module: str) -> Path | None:
    place = _ROOT.joinpath(*module.split("."))
    return next((p for p in (place / "__init__.py", place.with_suffix(".py")) if p.is_file()), None)


@cache
def _read(path: Path) -> tuple[bytes, set[Path]]:
    """A file's hash, and the files of the package that it imports at its top level."""
    source = path.read_bytes()
    files = set()
    for module, names, whole in _IMPORT.findall(source.decode(errors="replace")):
        file = _file_of(module or whole)
        if names and (file is None or file.name == "__init__.py"):  # the names may be modules
            files |= {_file_of(f"{module}.{name}") or file for name in re.findall(r"\w+", names)}
        else:
            files.add(file)
    return hashlib.sha256(source).digest(), {file for file in files if file}


@cache
def source_stamp(path: Path) -> bytes:
    """Hash a file together with every module of the package that it imports, at any depth."""
    files = [path]
    for file in files:
        files.extend(_read(file)[1].difference(files))
    return hashlib.sha256(b"".join(sorted(_read(file)[0] for file in files))).digest()


class _Nowhere:
    """Stands for the cache folder of a user who can write to none, yet may read a shared one."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._line = function.__code__.co_firstlineno

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> "_Nowhere":
        return cls(function)

    def get_disambiguator(self) -> str:
        return str(self._line)

    def get_cache_path(self) -> str:
        return os.devnull

    def get_source_stamp(self) -> None:
        return None


class _Places(CompileResultCacheImpl):
    _locator_classes = [*CompileResultCacheImpl._locator_classes, _Nowhere]


class _LabelledFiles(IndexDataCacheFile):
    """Numba lists a file before it writes it, and uses the same names again.

    So after Ctrl-C, or beside another process, the file may hold some other version of the kernel.
    """

    def save(self, key: Any, data: Any) -> None:
        super().save(key, ((self._source_stamp, key), data))

    def load(self, key: Any) -> Any:
        label, data, *_ = super().load(key) or (None, None)
        return data if label == (self._source_stamp, key) else None


class _ImportAwareCache(FunctionCache):
    """Numba's own cache watches one file, and so goes stale when a callee elsewhere changes.

    It also ignores a folder that it cannot write to, such as that of a shared installation. This
    one reads what the installation's owner compiled, and keeps only the rest in the user's folder.
    """

    _impl_class = _Places

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source = Path(function.__code__.co_filename)
        name, stamp = self._impl.filename_base, source_stamp(source)
        self._cache_file = _LabelledFiles(self._cache_path, name, stamp)
        self._files = [self._cache_file]
        installed = source.with_name("__pycache__")
        if not os.access(installed, os.W_OK):
            self._files.insert(0, _LabelledFiles(str(installed), name, stamp))

    def _load_overload(self, signature: Any, context: Any) -> Any:
        key = self._index_key(signature, context.codegen())
        for file in self._files:
            with suppress(Exception):  # what cannot be read is compiled again
                if (compiled := file.load(key)) is not None:
                    return self._impl.rebuild(context, compiled)
        return None

    def _save_overload(self, signature: Any, compiled: Any) -> None:
        if not isinstance(self._impl.locator, _Nowhere):
            with suppress(OSError):  # a full disk is no reason for a fit to fail
                super()._save_overload(signature, compiled)


class _CompileProgress(event.Listener):
    """Says why a first fit is slow. A kernel's callees compile inside it, under Numba's lock."""

    def __init__(self) -> None:
        self._depth = self._compiled = 0

    def on_start(self, compiling: Any) -> None:
        # Every compilation in the process is heard here, and not all have a cache.
        disk_cache = getattr(compiling.data["dispatcher"], "_cache", None)
        if self._depth == 0 and isinstance(disk_cache, _ImportAwareCache):
            self._progress, self._depth = Progress("lsqlearn is compiling, this once"), 1
        elif self._depth:
            self._depth += 1

    def on_end(self, compiling: Any) -> None:
        if self._depth:
            self._depth, self._compiled = self._depth - 1, self._compiled + 1
            self._progress.update(self._compiled, "functions")
            if self._depth == 0:
                self._progress.close()


event.register("numba:compile", _CompileProgress())


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(
    *, reorder_sums: bool = False, allocates: bool = True, inline: bool = True
) -> Callable[[Function], Function]: ...
def kernel(
    function: Function | None = None,
    /,
    *,
    reorder_sums: bool = False,
    allocates: bool = True,
    inline: bool = True,
) -> Function | Callable[[Function], Function]:
    """Compile a function of arrays and scalars on first use, and cache it on disk.

    Division by zero gives inf or NaN, as in NumPy, and the GIL is released.

    reorder_sums
        Let the compiler vectorise sums. Never for compensated arithmetic, which it would undo.
        (Full ``fastmath`` is not offered, because it makes ``isnan`` false.)
    allocates
        False promises that the kernel creates and returns no array. It then skips reference
        counting, which otherwise dominates short loops, and compiles sooner.
    inline
        False for a loop with many callers. A vectorised copy at each takes long to compile.
    """

    def compile_lazily(function: Function) -> Function:
        if vars(config)["DISABLE_JIT"]:
            from lsqlearn.core.uncompiled import uncompiled

            return cast(Function, uncompiled(function))
        if not inline:
            APART.add(function)
        dispatcher = Kernel(function, {}, _options(reorder_sums, allocates))
        with suppress(RuntimeError, OSError):  # with no source file, the kernel runs uncached
            dispatcher._cache = _ImportAwareCache(function)
        return cast(Function, dispatcher)

    return compile_lazily if function is None else compile_lazily(function)


def compiled_as(
    twin: Callable[..., Any], *, allocates: bool = True
) -> Callable[[Function], Function]:
    """Leave a function as plain Python, and have kernels call a compiled ``twin`` in its place."""

    def mark(function: Function) -> Function:
        # The type refers to the body only weakly.
        body = vars(function)["_body"] = Body(twin, _options(False, allocates))
        vars(function)["_numba_type_"] = body._numba_type_
        return function

    return mark


def compilable(*, allocates: bool = True) -> Callable[[Function], Function]:
    """Compiled into any kernel that calls it. Called from Python, it stays plain Python."""

    def mark(function: Function) -> Function:
        return compiled_as(function, allocates=allocates)(function)

    return mark


def _options(reorder_sums: bool, allocates: bool) -> dict[str, Any]:
    return {
        "nopython": True,
        "nogil": True,
        "error_model": "numpy",
        "fastmath": {"reassoc", "contract"} if reorder_sums else False,
        "no_cfunc_wrapper": True,
        "_nrt": allocates,
    }
