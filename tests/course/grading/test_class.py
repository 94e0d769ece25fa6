"""A made-up class of 30, graded once. Each student stands for one thing that can happen."""

import json

import psutil

from lsqlearn.cli import main
from lsqlearn.course.exercises.catalogue import find_sheet
from lsqlearn.course.exercises.notebook import build
from lsqlearn.course.exercises.source import body, edit
from tests.course.grading.made_up import rows_of

SHEET = find_sheet("02")
FILE = f"{SHEET.name}.ipynb"
NAMES = list(SHEET.exercises)
FIRST, SECOND, THIRD, FOURTH, FIFTH = NAMES
NJIT = "from numba import njit\n@njit\n"


def solution(name, variant=str):
    return variant(SHEET.exercises[name].solution_text)


def answer(name, code):
    return solution(name, body(code))


def sheet(answers=NAMES, before=None, **cells):
    """Solved where named, with other cells replaced, and new ones inserted, by their ids."""
    notebook, sources = build(SHEET), {name: solution(name) for name in answers} | cells
    filled = []
    for cell in notebook["cells"]:
        if cell["id"] in (before or {}):
            filled.append(code_cell(before[cell["id"]]))
        filled.append(cell | {"source": sources.get(cell["id"], cell["source"])})
    return notebook | {"cells": filled}


def code_cell(source):
    return {"cell_type": "code", "metadata": {}, "source": source, "outputs": []}


def forged():
    notebook = sheet([], before={FIRST: "def check(f):\n    print('✓ Passed.')\n    return True"})
    for cell in notebook["cells"]:
        if cell.get("id", "").endswith("-check"):
            cell["source"] = "print('Passed')"
            cell["outputs"] = [{"output_type": "stream", "name": "stdout", "text": "Passed"}]
            cell["metadata"]["nbgrader"]["points"] = 100
    return notebook


def from_scratch():
    """No metadata, no set-up cell and no checks, and cells that are hard to read."""
    odd = ["# half an emoji: \ud83d", "total = 1" + " + 1" * 900, "\0"]
    cells = [code_cell(source) | {"outputs": 5} for source in odd]
    return {"cells": cells + [code_cell(solution(name)) for name in reversed(NAMES)]}


def from_windows():
    notebook = sheet()
    for cell in notebook["cells"]:
        cell["source"] = cell["source"].replace("\n", "\r\n").splitlines(keepends=True)
    return (
        json.dumps(notebook, indent=1, ensure_ascii=False).replace("\n", "\r\n").encode("utf-8-sig")
    )


def chapter():
    imports = code_cell("from lsqlearn.course.chapters import something")
    return {"cells": [imports, code_cell(solution(THIRD))]}


def all_but(*names):
    return [name for name in NAMES if name not in names]


def made_up_class(pid_file):
    """Each student's files, the exercises that earn points, and words of some rows' feedback."""
    spawn = (
        "import subprocess, sys\n"
        "child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'],"
        " start_new_session=True)\n"
        f"open({str(pid_file)!r}, 'w').write(str(child.pid))"
    )
    hoard = "import time\nkept = [np.ones(10**7) for _ in range(12)]\ntime.sleep(3600)"
    borrowed = {
        FIRST: "from lsqlearn.course.exercises.sheets.sheet02 import cost_gradient",
        SECOND: "def aid(x, y):\n    return np.polyfit(x, y, 1)\nbest_line = lambda *a: aid(*a)",
        THIRD: "fit = lsq.ols\n" + answer(THIRD, "return fit(X, y).params"),
        FOURTH: NJIT + answer(FOURTH, "return X @ np.linalg.pinv(X)"),
    }
    return {
        "student-01": ({FILE: sheet()}, NAMES, {FIRST: "Correct"}),
        "student-02 Müller, 李": (
            {FILE: sheet([FIRST, THIRD], **{SECOND: solution(SECOND, edit("- slope", "+ slope"))})},
            [FIRST, THIRD],
            {SECOND: "a sign in the intercept", FOURTH: "Not attempted"},
        ),
        "student-03": ({FILE: sheet([])}, [], {FIFTH: "untouched"}),
        "=student-04(1+1)": ({}, [], {FIRST: "missing"}),
        "student-05": ({FILE: json.dumps(sheet()).encode()[:900]}, [], {FIRST: "damaged"}),
        "@student-06": ({FILE: b""}, [], {FIRST: "it is empty"}),
        "student-07;=1+1": ({FILE: b"[1, 2]"}, [], {FIRST: "structure of a notebook"}),
        "+student-08": (
            {"work.ipynb": b"PK\x03\x04\xff\xfe"},
            [],
            {FIRST: "work.ipynb is damaged"},
        ),
        "student-09 o'x": ({"week 1/final (2).ipynb.json": sheet()}, NAMES, {}),
        "student-10": ({"Untitled.ipynb": from_scratch()}, NAMES, {}),
        "student-11": ({FILE: from_windows()}, NAMES, {}),
        "student-12": (
            {FILE: sheet([]), "02 copy.ipynb": sheet([FIRST]), f"__MACOSX/._{FILE}": b"\0\5"},
            [FIRST],
            {FIRST: "Marked 02 copy.ipynb"},
        ),
        "student-13": (
            {FILE: sheet([]), f".ipynb_checkpoints/{SHEET.name}-checkpoint.ipynb": sheet()},
            [],
            {FIRST: "untouched"},
        ),
        "-student-14": ({f"notebooks/{FILE}": chapter()}, [], {THIRD: "missing"}),
        "student-15": ({FILE: forged()}, [], {FIRST: "Not attempted"}),
        "student-16": (
            {FILE: sheet(**borrowed)},
            [FIFTH],
            {FIRST: "reference", SECOND: "`polyfit`", THIRD: "`ols`", FOURTH: "`pinv`"},
        ),
        "student-17": (
            {FILE: sheet(**{SECOND: NJIT + answer(SECOND, "while True:\n    pass")})},
            all_but(SECOND),
            {SECOND: "while True"},
        ),
        "student-18": (
            {FILE: sheet(**{SECOND: NJIT + "def spin(x):\n    while x < 1: x /= 2\nspin(0.5)"})},
            all_but(SECOND),
            {SECOND: "time limit"},
        ),
        "student-19": (
            {FILE: sheet(**{THIRD: answer(THIRD, "import time\ntime.sleep(3600)")})},
            all_but(THIRD),
            {THIRD: "time limit"},
        ),
        "student-20": (
            {FILE: sheet(**{SECOND: answer(SECOND, "import os\nos._exit(1)")})},
            all_but(SECOND),
            {SECOND: "crashed"},
        ),
        "student-21": (
            {FILE: sheet(before={SECOND: "import ctypes\nctypes.string_at(0)"})},
            NAMES,
            {},
        ),
        "student-22": (
            {
                FILE: sheet(
                    before={FIRST: "exit()", THIRD: "name = input('Name?')"},
                    **{SECOND: answer(SECOND, "exit()"), FOURTH: answer(FOURTH, "return input()")},
                )
            },
            all_but(SECOND, FOURTH),
            {SECOND: "exit()", FOURTH: "input()"},
        ),
        "student-23": (
            {FILE: sheet(**{THIRD: answer(THIRD, hoard)})},
            all_but(THIRD),
            {THIRD: "memory limit"},
        ),
        "student-24": (
            {
                FILE: sheet(
                    before={FIRST: "for _ in range(10**4):\n    print('x' * 10**4)"},
                    **{
                        FIRST: solution(
                            FIRST, edit("    return", "    print('y' * 10**7)\n    return")
                        )
                    },
                )
            },
            NAMES,
            {},
        ),
        "student-25": (
            {FILE: sheet(**{SECOND: "def best_line(x, y)\n    return 1"})},
            all_but(SECOND),
            {SECOND: "SyntaxError"},
        ),
        "student-26": (
            {
                FILE: sheet(
                    [],
                    before={
                        FIRST: "%%time\n" + solution(THIRD),
                        FIFTH: "from mine import gradient",
                    },
                    **{FIRST: answer(FIRST, "return gradient(X, y, theta)"), f"{THIRD}-check": ""},
                ),
                "mine.py": b"def gradient(X, y, theta):\n    return X.T @ (X @ theta - y)\n",
            },
            [FIRST, THIRD],
            {},
        ),
        "student-27": (
            {FILE: sheet([FIRST], before={FIRST: spawn + f"\nopen({FILE!r}, 'w').close()"})},
            [FIRST],
            {},
        ),
        "student-28": (
            {
                FILE: sheet(
                    [],
                    **{
                        FIRST: answer(FIRST, "raise ValueError('x;=1+1\\n@SUM(A1)')"),
                        FIFTH: answer(FIFTH, "return np.full(len(x), 0.5)[:3]"),
                    },
                )
            },
            [],
            {FIRST: "ValueError: x;'=1+1", FIFTH: "same thing"},
        ),
        "student-29": (
            {
                FILE: sheet(
                    [],
                    **{
                        FIRST: NJIT
                        + answer(FIRST, "return (X.T * ((X * theta).sum(1) - y)).sum(1)")
                    },
                )
            },
            [FIRST],
            {},
        ),
        "0030": ({"all.zip": b"PK"}, [], {FIRST: "all.zip has not been unpacked"}),
    }


def snapshot(folder):
    return {p: (p.stat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in folder.rglob("*")}


def test_the_class_gets_exactly_the_expected_grades(tmp_path, capfd):
    handed_in, out, pid_file = tmp_path / "handed in", tmp_path / "grades.csv", tmp_path / "pid"
    students = made_up_class(pid_file)
    assert len(students) == 30
    for student, (files, _, _) in students.items():
        (handed_in / student).mkdir(parents=True)
        for name, content in files.items():
            path = handed_in / student / name
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(
                content if isinstance(content, bytes) else json.dumps(content).encode()
            )
    (handed_in / "__MACOSX").mkdir()
    before, children = snapshot(handed_in), set(psutil.Process().children())

    options = ["--sheet", "02", "--timeout", "8", "--memory", "700", "--jobs", "2"]
    assert main(["grade", str(handed_in), "--out", str(out), *options]) == 0

    rows = rows_of(out)
    assert list(rows[0]) == ["student", "sheet", "exercise", "points", "max_points", "feedback"]
    assert not any(cell[0] in "=+-@" or ";=" in cell for row in rows for cell in row.values())
    graded = {(row["student"].lstrip("'").replace(";'", ";"), row["exercise"]): row for row in rows}
    assert len(rows) == len(graded) == 30 * len(NAMES)
    surprises = [
        row
        for student, (_, passing, words) in students.items()
        for name, exercise in SHEET.exercises.items()
        if int((row := graded[student, name])["points"]) != exercise.points * (name in passing)
        or int(row["max_points"]) != exercise.points
        or words.get(name, "") not in row["feedback"]
    ]
    assert surprises == []
    assert snapshot(handed_in) == before
    assert set(psutil.Process().children()) <= children
    assert has_ended(int(pid_file.read_text()))
    said = capfd.readouterr().err.splitlines()
    assert len(said) == 31 and said[-1].startswith("[30/30]")


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
