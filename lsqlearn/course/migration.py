"""Keeping a learner's own files running after an upgrade, by updating imports and links.

This is the one case in which an edited file is written to, and so its original is kept first.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lsqlearn.course.exercises.progress import records
from lsqlearn.course.exercises.progress.handed_in import is_clutter
from lsqlearn.course.files import copy_permissions, write_if_unchanged
from lsqlearn.course.imports import update_imports
from lsqlearn.course.workspace import BEFORE_UPGRADE, NEWER_VERSIONS, PARTS, Manifest, set_aside


@dataclass
class Migration:
    originals: dict[Path, Path] = field(default_factory=dict)  # of each file that was rewritten
    trouble: dict[Path, str] = field(default_factory=dict)


def migrate_folder(folder: Path, shipped: Mapping[str, bytes]) -> Migration:
    """Update every notebook and script in the folder, but for those that are as shipped."""
    done, renamed = Migration(), _renamed(folder, shipped)
    for path in list(_code_files(folder, folder)):
        try:
            before = path.read_bytes()
            if before in shipped.values():
                continue
            after, lost, fingerprints = _updated(before, path, renamed)
            if lost:
                done.trouble[path] = f"it uses {', '.join(lost)}, which this version does not have"
            if after != before:
                original = set_aside(folder / BEFORE_UPGRADE / path.relative_to(folder), before)
                copy_permissions(path, original)
                _carry_records(path.parent / records.FOLDER, fingerprints)
                if write_if_unchanged(path, before, after):
                    done.originals[path] = original
        except OSError as error:
            done.trouble[path] = f"it could not be brought up to date ({error.strerror})"
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            continue  # a damaged notebook, which `lsqlearn progress` and Jupyter both report
    return done


def _renamed(folder: Path, shipped: Mapping[str, bytes]) -> dict[str, str]:
    """The new name of each file that has gone from the folder, and is back under another number."""

    def unnumbered(name: str) -> str:
        return re.sub(r"/\w{1,2}-", "/", name)

    names = {unnumbered(name): Path(name).name for name in shipped}
    gone = (name for name in Manifest.read(folder).originals if not (folder / name).exists())
    return {Path(name).name: names[unnumbered(name)] for name in gone if unnumbered(name) in names}


def _code_files(place: Path, folder: Path) -> Iterator[Path]:
    """Links may lead to someone else's files, so only those for the course's parts are followed."""
    try:
        entries = sorted(place.iterdir())
    except OSError:
        return
    for path in entries:
        is_ours = place == folder and path.name in (*PARTS, NEWER_VERSIONS)
        if not is_ours and (is_clutter(path.name) or path.is_symlink()):
            continue
        if path.is_dir() and not (path / "pyproject.toml").exists():  # a project is not coursework
            yield from _code_files(path, folder)
        elif path.suffix in (".ipynb", ".py") and path.is_file():
            yield path


def _updated(
    content: bytes, path: Path, renamed: dict[str, str]
) -> tuple[bytes, list[str], dict[str, str]]:
    """The new content, the names that are lost, and the new fingerprint for each old one."""
    if path.suffix == ".py":
        (script,), lost = update_imports([content.decode(errors="surrogateescape")])
        return script.encode(errors="surrogateescape"), lost, {}
    for was, now in renamed.items():
        link = rb"(\]\((?:[\w./]*/)?)" + re.escape(was.encode())
        content = re.sub(link, rb"\g<1>" + now.encode(), content)
    notebook = json.loads(content)
    cells = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    old = ["".join(cell["source"]) for cell in cells]
    new, lost = update_imports(old)
    if new == old:
        return content, lost, {}
    recorded = [content, *map(Path.read_bytes, (path.parent / records.FOLDER).glob("*.jsonl"))]
    checked = {name.decode() for name in re.findall(rb'"exercise": ?"([^"]+)"', b"".join(recorded))}
    names = [name for name in checked if any(name in cell for cell in old)]
    pairs = ((records.fingerprint(old, name), records.fingerprint(new, name)) for name in names)
    fingerprints = {was: now for was, now in pairs if was != now}
    for cell, source in zip(cells, new, strict=True):
        cell["source"] = source.splitlines(keepends=True)
        for output in cell.get("outputs", []):
            record = output.get("metadata", {}).get("lsqlearn", {})
            if record.get("code") in fingerprints:
                record["code"] = fingerprints[record["code"]]
    text = json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"
    return text.encode(errors="backslashreplace"), lost, fingerprints


def _carry_records(place: Path, fingerprints: dict[str, str]) -> None:
    """An answer's imports are part of its fingerprint. It has passed under the new one too."""
    for path in place.glob("*.jsonl"):
        lines = path.read_text("utf-8", errors="replace").splitlines()
        pairs = fingerprints.items()
        if copies := [line.replace(a, b) for line in lines for a, b in pairs if a in line]:
            with path.open("a", encoding="utf-8") as file:
                file.write("\n" + "\n".join(copies) + "\n")
