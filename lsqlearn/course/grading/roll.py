"""Who handed in what: from a folder for each student, or from a Canvas or Moodle download.

Whatever cannot be given to exactly one student is reported, and never passed over.
"""

import os
import re
import shutil
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from pathlib import Path

from lsqlearn.course.exercises.progress.handed_in import Found, files_in, find_copies, is_clutter
from lsqlearn.course.exercises.sheet import Sheet
from lsqlearn.course.grading.archives import (
    Allowance,
    Refused,
    is_archive,
    names_in,
    unpack,
    vacant,
)
from lsqlearn.course.grading.downloads import Label, before_resubmission, label_of

CLASS_FILES, CLASS_MEGABYTES = 50_000, 4_000
STUDENT_FILES, STUDENT_MEGABYTES = 2_000, 250
MOST_NESTED = 3
DEEPEST_CLASS = 6
_VERSION = re.compile(
    r"(?i)(v|version|try|attempt|draft|old|older|new|final|backup|copy|week|submission)[\W\d_]*"
)
_OTHER_ARCHIVES = (".7z", ".rar", ".tar", ".tgz", ".gz", ".bz2", ".xz")


@dataclass(eq=False)
class Student:
    """``folders`` hold their files. ``notes`` are what the teacher should look into."""

    name: str
    id: str = ""
    late: bool = False
    folders: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    found: dict[str, Found] = field(default_factory=dict)

    def shown(self, path: Path) -> str:
        """A path as the student would know it."""
        return next(path.relative_to(f) for f in self.folders if path.is_relative_to(f)).as_posix()

    def files(self) -> list[str]:
        return [self.shown(path) for folder in self.folders for path in _all_files(folder)]


@dataclass
class Roll:
    students: list[Student]
    notices: list[str]


def take_roll(
    handed_in: Path, sheets: Sequence[Sheet], scratch: Path, ignored: Collection[Path] = ()
) -> Roll:
    """Nothing is written outside ``scratch``. ``ignored`` are the grader's own files."""
    if not (handed_in.is_dir() or is_archive(handed_in)):
        raise ValueError(
            f"{handed_in} is not a folder or a .zip file. Give a download from Canvas or Moodle, "
            "or a folder with a folder for each student."
        )
    caller = _Caller(sheets, scratch, {path.resolve() for path in ignored})
    caller.read_class(caller.opened(handed_in), ())
    students = caller.finish()
    if not students:
        raise ValueError(
            f"{handed_in} holds no folders, and no files named by Canvas or Moodle. "
            "Put each student's sheets in a folder with their name."
        )
    return Roll(students, caller.notices)


class _Caller:
    def __init__(self, sheets: Sequence[Sheet], scratch: Path, ignored: set[Path]) -> None:
        self.notices: list[str] = []
        self._sheets, self._ignored = sheets, ignored
        self._places = (scratch / str(number) for number in count())
        self._allowance = Allowance(CLASS_FILES, CLASS_MEGABYTES)
        self._labelled: dict[tuple[str, str, str], Student] = {}
        self._plain: dict[tuple[str, ...], Student] = {}
        self._unpacked: dict[Path, Path] = {}
        self._sheets_in = cache(self._names_of_sheets)

    def opened(self, archive: Path, allowance: Allowance | None = None) -> Path:
        """A folder as it is, or an archive's contents."""
        if archive.is_dir():
            return archive
        if archive in self._unpacked:
            return self._unpacked[archive]
        target = next(self._places)
        try:
            unpack(archive, target, allowance or self._allowance, _is_from_macos)
        except Refused as why:
            raise ValueError(
                f"{archive.name} has not been unpacked: {why}. Download it again, or unpack it "
                "yourself and give the folder."
            ) from why
        self._unpacked[archive] = target
        return target

    def read_class(self, folder: Path, trail: tuple[str, ...]) -> None:
        """``trail`` is the way to it from what the teacher named."""
        holders = []
        for path in self._entries(folder):
            if label := label_of(path.name, path.is_dir()):
                self._add_labelled(label, path)
            elif path.is_dir() or is_archive(path):
                holders.append(path)
            else:
                self._add_loose(path, trail)
        alone = len(holders) == 1 and not (self._labelled or self._plain)
        # Beside other students, two copies of a sheet are more likely one person's old and new.
        least = 2 if alone or self._are_sections(holders) else 3
        for path in holders:
            way = (*trail, unicodedata.normalize("NFC", path.name))
            may_descend = len(way) <= DEEPEST_CLASS
            if may_descend and (_holds_download(path, alone) or self._holds_students(path, least)):
                self.notices.append(f"Read {'/'.join(way)} as a class, not as one student.")
                self.read_class(self.opened(path), way)
            elif path.is_dir():
                self._plain[way] = Student(way[-1], folders=[path])
            else:
                self._add_file_as_student(path, way)

    def finish(self) -> list[Student]:
        students = [*self._labelled.values(), *self._plain.values()]
        namesakes = Counter(student.name for student in students)
        for way, student in self._plain.items():
            if namesakes[student.name] > 1:
                student.name = "/".join(way)
        if len(students) == 1 and self._plain:
            self.notices.append(
                f"All that was handed in is taken for one student's: {students[0].name}"
            )
        for student in students:
            self._open_archives(student)
            student.found = find_copies(student.folders, self._sheets)
        return sorted(students, key=lambda student: student.name)

    def _entries(self, folder: Path) -> list[Path]:
        return [
            path
            for path in sorted(folder.iterdir())
            if path.resolve() not in self._ignored
            and (label_of(path.name, path.is_dir()) or not is_clutter(path.name))
        ]

    def _add_labelled(self, label: Label, path: Path) -> None:
        if label.owner not in self._labelled:
            name = (
                f"{label.name} ({label.id})" if label.name and label.id else label.name + label.id
            )
            self._labelled[label.owner] = Student(name, label.id, folders=[self._new_folder()])
        student = self._labelled[label.owner]
        student.late |= label.late
        if path.is_dir():
            student.folders.append(path)
        elif not path.is_symlink():
            own = student.folders[0]
            shutil.copyfile(path, vacant(own / (label.file.lstrip(".") or "file")))
            earlier = own / before_resubmission(label)
            if ".ipynb" not in earlier.name and not is_archive(path) and not earlier.exists():
                shutil.copyfile(path, earlier)

    def _add_loose(self, path: Path, trail: tuple[str, ...]) -> None:
        """A notebook that somebody has named is theirs. One under the sheet's name is nobody's."""
        way = (*trail, path.name)
        unnamed = path.stem in [sheet.name for sheet in self._sheets]
        if ".ipynb" in path.name.lower() and not unnamed and not path.is_symlink():
            self.notices.append(f"Took {'/'.join(way)}, which is in no folder, for a student.")
            self._add_file_as_student(path, way)
        else:
            self.notices.append(f"Left out, since it is in no student's folder: {'/'.join(way)}")

    def _add_file_as_student(self, path: Path, way: tuple[str, ...]) -> None:
        self._plain[way] = Student(Path(way[-1]).stem, folders=[self._new_folder()])
        shutil.copyfile(path, self._plain[way].folders[0] / path.name)

    def _new_folder(self) -> Path:
        folder = next(self._places)
        folder.mkdir()
        return folder

    def _holds_students(self, path: Path, least: int = 2, depth: int = 0) -> bool:
        """Whether one sheet turns up in so many of the folders or archives that lie in it."""
        if not path.is_dir():
            work = (
                parts for parts in names_in(path) if re.search(r"(?i)\.ipynb|\.zip$", parts[-1])
            )
            if sum(not any(map(is_clutter, parts)) for parts in work) < least:
                return False
        try:
            modest = Allowance(STUDENT_FILES, STUDENT_MEGABYTES) if least > 2 else None
            folder = self.opened(path, modest)
        except ValueError:
            return False  # As one student's, it is refused again, and reported.
        holders = [path for path in self._entries(folder) if path.is_dir() or is_archive(path)]
        if len(holders) == 1:
            return depth < DEEPEST_CLASS and self._holds_students(holders[0], least, depth + 1)
        if any((folder / sign).exists() for sign in (".lsqlearn.json", "exercises")):
            return False
        people = [path for path in holders if not _VERSION.fullmatch(path.stem)]
        tally = Counter(name for path in people for name in self._sheets_in(path))
        return any(number >= least for number in tally.values())

    def _names_of_sheets(self, path: Path) -> set[str]:
        if not path.is_dir():  # Unopened, it may hold any of them.
            notebooks = any(".ipynb" in parts[-1].lower() for parts in names_in(path))
            return {sheet.name for sheet in self._sheets if notebooks}
        found = find_copies([path], self._sheets)
        packed = (self._sheets_in(file) for file in files_in(path) if is_archive(file))
        return {name for name in found if found[name].copies or found[name].damaged}.union(*packed)

    def _are_sections(self, holders: Sequence[Path]) -> bool:
        """Parts of one class hold different people, where students have `old` and `new` alike."""
        if len(holders) < 2 or not all(p.is_dir() and self._holds_students(p) for p in holders):
            return False
        return len({frozenset(p.name for p in self._entries(path)) for path in holders}) > 1

    def _open_archives(self, student: Student) -> None:
        allowance = Allowance(STUDENT_FILES, STUDENT_MEGABYTES)
        waiting = [(path, 1) for folder in student.folders for path in files_in(folder)]
        for path, depth in waiting:
            if is_archive(path):
                place = next(self._places)
                try:
                    if depth > MOST_NESTED:
                        raise Refused(f"it lies inside {MOST_NESTED} other archives")
                    unpack(path, place / path.name, allowance, is_clutter)
                except Refused as why:
                    student.notes.append(f"{path.name} has not been unpacked: {why}.")
                    continue
                student.folders.append(place)
                waiting += [(inner, depth + 1) for inner in files_in(place)]
            elif path.suffix.lower() in _OTHER_ARCHIVES:
                student.notes.append(f"{path.name} has not been unpacked: it is not a zip file.")


def _holds_download(path: Path, alone: bool) -> bool:
    """A student's own hw_1_2_final.ipynb has the form of Canvas's names, so one proves nothing."""
    owners, others, has_work = set(), 0, False
    for parts in _listing(path):
        if any(map(_is_from_macos, parts)):
            continue
        labels = (label_of(part, k < len(parts) - 1) for k, part in enumerate(parts))
        is_notebook = ".ipynb" in parts[-1].lower()
        if label := next(filter(None, labels), None):
            if label.system == "Moodle":
                return True
            owners.add(label.owner if alone else label.name or label.id)
            has_work |= is_notebook or parts[-1].lower().endswith((".zip", ".html"))
        elif is_notebook and not any(map(is_clutter, parts)):
            others += 1
    return has_work and len(owners) > max(others, 1)


def _listing(path: Path) -> Iterator[tuple[str, ...]]:
    if not path.is_dir():
        yield from names_in(path)
        return
    for file in files_in(path):
        yield file.relative_to(path).parts
        if is_archive(file):
            yield from names_in(file)


def _all_files(folder: Path) -> Iterator[Path]:
    """With those that are passed over, such as a checkpoint handed in by mistake."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not is_clutter(name))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _is_from_macos(name: str) -> bool:
    return name == "__MACOSX" or name.startswith("._")
