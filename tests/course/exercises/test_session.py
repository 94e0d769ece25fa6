"""A learner's session in a real kernel: cells that fail, and a restart."""

import json
import shutil
from textwrap import indent

import pytest
from jupyter_client.manager import start_new_kernel

from lsqlearn.course.exercises.catalogue import find_sheet
from lsqlearn.course.exercises.notebook import build
from lsqlearn.course.exercises.progress.standing import standings
from tests.course.grading import made_up

SHEET = find_sheet("02")
SETUP = build(SHEET)["cells"][1]["source"]
HELPER = "def residuals(X, y, theta):\n    return X @ theta - y"
ANSWER = "def cost_gradient(X, y, theta):\n    return X.T @ residuals(X, y, theta)"
LINE = SHEET.exercises["best_line"].solution_text


class Kernel:
    def __init__(self, folder):
        self.manager, self.client = start_new_kernel(cwd=str(folder))

    def run(self, code, cell=None):
        """What the cell displays. JupyterLab sends the cell's id along with its code."""
        request = self.client.session.msg("execute_request", {"code": code, "silent": False})
        request["metadata"] = {"cellId": cell} if cell else {}
        self.client.shell_channel.send(request)
        shown = []
        while True:
            message = self.client.get_iopub_msg(timeout=120)
            content = message["content"]
            if message["parent_header"].get("msg_id") != request["header"]["msg_id"]:
                continue
            if content.get("execution_state") == "idle":
                break
            shown.append(content.get("data", {}).get("text/plain", content.get("ename", "")))
        self.client.get_shell_msg(timeout=120)
        return "".join(shown)


@pytest.fixture
def kernel(tmp_path):
    kernel = Kernel(tmp_path)
    kernel.run(SETUP)
    yield kernel
    kernel.client.stop_channels()
    kernel.manager.shutdown_kernel(now=True)


def test_what_a_failed_cell_leaves_behind_is_not_checked(kernel):
    kernel.run(HELPER, "helper")
    for cell, broken, named, error in [
        ("answer", ANSWER + " +", "cost_gradient", "SyntaxError"),
        ("answer", ANSWER.replace("def", "df"), "cost_gradient", "SyntaxError"),
        (None, ANSWER.replace("    ", ""), "cost_gradient", "IndentationError"),
        ("answer", f"import no_such_module\n{ANSWER}", "cost_gradient", "ModuleNotFoundError"),
        ("helper", HELPER + ")", "residuals", "SyntaxError"),
    ]:
        kernel.run(ANSWER, "answer")
        assert "Passed" in kernel.run("check(cost_gradient)")
        assert kernel.run(broken, cell) == error
        reply = kernel.run("check(cost_gradient)")
        assert "Not checked" in reply and f"`{named}` failed with {error}" in reply
        assert kernel.run("solved(cost_gradient)") == "False"
        assert "0 of 5" in kernel.run("summary()")

    # A failure below the `def`, or in another cell, leaves the new version in force.
    kernel.run(f"{HELPER}\n1 / 0", "helper")
    kernel.run("cost_gradient(", "scratch")
    assert "Passed" in kernel.run("check(cost_gradient)")


@pytest.mark.parametrize(
    "cell",
    [
        indent(LINE, "    "),
        "\n" + indent(LINE, "\t"),
        f"{LINE}\nnp.mean?",
        f"clock = %time 1\n{LINE}",
        f"%%time\n{LINE}",
    ],
    ids=["indented", "tabs", "help", "assigned magic", "cell magic"],
)
def test_a_pass_is_kept_for_any_cell_that_jupyter_can_run(kernel, tmp_path, cell):
    kernel.run(cell)
    assert "Passed" in kernel.run("check(best_line)")
    (tmp_path / "mine.ipynb").write_bytes(made_up.notebook(SHEET, best_line=cell))
    assert standings(tmp_path, [SHEET])[0].done == ["best_line"]


def test_summary_after_a_restart_counts_the_passes_of_the_present_code(kernel, tmp_path):
    notebook = build(SHEET)
    for cell in notebook["cells"]:
        answers = {"cost_gradient": f"{HELPER}\n{ANSWER}", "best_line": LINE}
        if cell["id"] in answers:
            cell["source"] = answers[cell["id"]]
            kernel.run(cell["source"])
            assert "Passed" in kernel.run(f"check({cell['id']})")
    (tmp_path / f"{SHEET.name}.ipynb").write_text(json.dumps(notebook))
    assert "from before" not in kernel.run("summary()")

    kernel.manager.restart_kernel(now=True)
    kernel.client.wait_for_ready(timeout=120)
    kernel.run(SETUP)
    reply = kernel.run("summary()")
    assert "2 of 5 exercises passed, 4 of 12 points" in reply and "2 from before" in reply
    kernel.run(LINE)
    assert "2 of 5" in kernel.run("summary()")
    kernel.run(LINE.replace("- slope", "+ slope"))
    assert "1 of 5" in kernel.run("summary()")

    # A sheet may lie in a home folder, and summary() is no search of all that is beneath it.
    (tmp_path / "old").mkdir()
    (tmp_path / f"{SHEET.name}.ipynb").rename(tmp_path / "old/copy.ipynb")
    shutil.copytree(tmp_path / ".lsqlearn-checks", tmp_path / "old/.lsqlearn-checks")
    assert "0 of 5" in kernel.run("summary()")
