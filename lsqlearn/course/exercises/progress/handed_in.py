"""Finding the sheets in a person's folder, whatever they are called and wherever they lie."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from lsqlearn.course.exercises.notebook import build, called_by
from lsqlearn.course.exercises.progress.saved import Damaged, Saved, mentions_def, read
from lsqlearn.course.exercises.sheet import Sheet
from lsqlearn.course.workspace import BEFORE_UPGRADE, NEWER_VERSIONS

_CLUTTER = (
    BEFORE_UPGRADE,
    NEWER_VERSIONS,
    "__MACOSX",
    "__pycache__",
    "site-packages",
    "node_modules",
)
_EXPORTS = (".zip", ".pdf", ".html", ".py")
_NOTEBOOK_START = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"(cells|nbformat)"\s*:')
_CHAPTER_IMPORT = re.compile(r"lsqlearn\.course(?!\.exercises| import exercises)")


@dataclass
class Found:
    """The files that are, or may have been, one sheet. Those with its own name come first."""

    copies: list[Saved] = field(default_factory=list)
    damaged: list[tuple[Path, str]] = field(default_factory=list)
    unidentified: list[tuple[Path, str]] = field(default_factory=list)


def is_clutter(name: str) -> bool:
    """Checkpoints, and what archivers and editors leave behind."""
    return name.startswith(".") or name in _CLUTTER or name.endswith("-checkpoint.ipynb")


def files_in(folder: Path, deep: bool = True) -> Iterator[Path]:
    """Ordinary files, at any depth if ``deep``. A link could lead to somebody else's work."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if deep and not is_clutter(name))
        paths = (Path(parent, name) for name in sorted(names) if not is_clutter(name))
        yield from (path for path in paths if os.path.isfile(path) and not path.is_symlink())


def find_copies(
    folders: Sequence[Path], sheets: Sequence[Sheet], deep: bool = True
) -> dict[str, Found]:
    """One person's work may lie in several folders."""
    found = {sheet.name: Found() for sheet in sheets}
    names = {f"{sheet.name}.ipynb" for sheet in sheets}
    notebooks = [(p, root) for root in folders for p in files_in(root, deep) if _may_be_notebook(p)]
    for path, folder in sorted(notebooks, key=lambda pair: pair[0].name not in names):
        try:
            saved = read(path)
        except Damaged as damage:
            _place_damaged(path, str(damage), folder, sheets, found)
            continue
        for sheet in sheets:
            if _is_copy(saved, sheet):
                found[sheet.name].copies.append(saved)
    return found


def _may_be_notebook(path: Path) -> bool:
    """Browsers and mail programs add an ending, as in sheet.ipynb.json, or take it away."""
    name = path.name.lower()
    if ".ipynb" in name:
        return not name.endswith(_EXPORTS)
    with suppress(OSError):
        if path.suffix.lower() in ("", ".json", ".txt"):
            with path.open("rb") as file:
                return bool(_NOTEBOOK_START.match(file.read(200)))
    return False


def _is_copy(saved: Saved, sheet: Sheet) -> bool:
    if saved.claims:
        return not saved.claims.isdisjoint(_spellings(sheet))
    if not sheet.exercises:
        opening = build(sheet)["cells"][0]["source"].partition("\n")[0]
        return opening in saved.path.read_text(encoding="utf-8", errors="replace")
    # A chapter has its sheet's file name, and may well define the same functions.
    if any(_CHAPTER_IMPORT.search(cell) for cell in saved.code):
        return False
    defined = sum(any(mentions_def(cell, name) for cell in saved.code) for name in sheet.exercises)
    return defined > (0 if _is_named_for(saved.path, sheet) else len(sheet.exercises) / 2)


def _spellings(sheet: Sheet) -> set[str]:
    """What `begin` accepts for it."""
    number = sheet.name.partition("-")[0]
    numbers = set() if sheet.file else {number, number.lstrip("0")}
    return {sheet.name, f"{sheet.name}.ipynb", called_by(sheet), *numbers}


def _is_named_for(path: Path, sheet: Sheet) -> bool:
    return sheet.name.lower() in re.sub(r"[ _]", "-", path.name.lower())


def _place_damaged(
    path: Path, damage: str, folder: Path, sheets: Sequence[Sheet], found: dict[str, Found]
) -> None:
    is_chapter = path.parent.name == "notebooks" and (path.parents[1] / "exercises").is_dir()
    if is_chapter and path.parent != folder:
        return
    owners = [sheet for sheet in sheets if _is_named_for(path, sheet)]
    for sheet in owners:
        found[sheet.name].damaged.append((path, damage))
    for sheet in () if owners else sheets:
        found[sheet.name].unidentified.append((path, damage))
