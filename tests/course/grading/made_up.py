"""Made-up students' work, and the ways in which it reaches a teacher."""

import csv
import io
import json
import subprocess
import sys
import zipfile

from lsqlearn.course.exercises.notebook import build


def filled(blank, sources):
    """A notebook with some cells, named by their ids, filled in."""
    cells = [cell | {"source": sources.get(cell["id"], cell["source"])} for cell in blank["cells"]]
    return blank | {"cells": cells}


def notebook(sheet, **sources):
    return json.dumps(filled(build(sheet), sources)).encode()


def hand_in(blank, target, sources):
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(json.dumps(filled(json.loads(blank.read_bytes()), sources)))


def nbgrader(folder, *arguments):
    subprocess.run([sys.executable, "-m", "nbgrader", *arguments], cwd=folder, check=True)


def zipped(files):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in files.items():
            file.writestr(name, content)
    return archive.getvalue()


def laid_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def rows_of(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save_rows(path, rows, **dialect):
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
