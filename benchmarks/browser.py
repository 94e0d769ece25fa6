"""Driving real JupyterLab, as ``lsqlearn start`` opens it, in headless Chromium.

The browser is the one that LSQLEARN_BROWSER names, or else a Chromium or Chrome on the PATH.
"""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Browser, Locator, Page, sync_playwright

from lsqlearn.course.workspace import shipped_files

BROWSER_NAMES = ("chromium", "chromium-browser", "google-chrome", "chrome")
QUIET_BROWSER = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
QUIET_LAB = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--port=0",
    "--LabApp.expose_app_in_browser=True",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]
# A chapter compiles the few kernels that it needs, so `lsqlearn start` need not compile them all.
START_UNCOMPILED = """
import sys
from lsqlearn import cli
from lsqlearn.course import warmup
warmup.warm_up = lambda: None
sys.exit(cli.main(["start", *sys.argv[1:]]))
"""
FAULTS = "[data-mjx-error], .jupyter-widgets-error-widget, [data-mime-type$='jupyter.stderr']"
PATIENCE = 600  # seconds, enough to compile every kernel on a busy machine


def find_browser() -> str | None:
    chosen = os.environ.get("LSQLEARN_BROWSER")
    return next(filter(None, map(shutil.which, [chosen] if chosen else BROWSER_NAMES)), None)


@contextmanager
def course_server(scratch: Path, *command: str, **variables: str) -> Iterator[str]:
    """Open a course in scratch/course, or run this command, and yield the address that it prints.

    Jupyter keeps its own files in scratch/jupyter, apart from the user's.
    """
    homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = os.environ | variables | {name: str(scratch / "jupyter") for name in homes}
    words = [*(command or (sys.executable, "-c", START_UNCOMPILED, "course")), *QUIET_LAB]
    settings = scratch / "jupyter/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True, exist_ok=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    log = scratch / "server.log"
    with log.open("wb") as file:
        server = subprocess.Popen(
            words, cwd=scratch, env=environment, stdin=subprocess.DEVNULL, stdout=file, stderr=file
        )
    try:
        deadline = time.monotonic() + PATIENCE
        while not (found := re.search(rb"(http://127\S+token=\w+)\s", log.read_bytes())):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"JupyterLab did not start:\n{log.read_text(errors='replace')}")
            time.sleep(0.1)
        yield found[1].decode()
    finally:
        server.terminate()
        try:
            server.wait(30)
        except subprocess.TimeoutExpired:
            server.kill()


class Lab:
    """A browser tab with JupyterLab in it."""

    def __init__(self, page: Page) -> None:
        self.page = page

    @property
    def notebook(self) -> Locator:
        """The one in front."""
        return self.page.locator("#" + self.page.evaluate("jupyterapp.shell.currentWidget.id"))

    @property
    def explorers(self) -> Locator:
        return self.notebook.locator(".lsqlearn-explorer")

    def explorer(self, name: str) -> Locator:
        """The one that a cell shows by this name, such as "ch02.projection"."""
        return self.cell_with(f"{name}.show(").locator(".lsqlearn-explorer")

    def cell_with(self, call: str) -> Locator:
        """Scroll to the first code cell that holds this text."""
        cells = "jupyterapp.shell.currentWidget.content.widgets"
        shows = "cell => cell.model.type == 'code' && cell.model.sharedModel.source.includes(call)"
        # A cell's text is not on the page until it has been scrolled to, so ask the notebook.
        index = self.page.evaluate(f"call => {cells}.findIndex({shows})", call)
        self.page.evaluate("i => jupyterapp.shell.currentWidget.content.scrollToItem(i)", index)
        return self.notebook.locator(f".jp-Cell[data-windowed-list-index='{index}']")

    def command(self, name: str, **arguments: object) -> None:
        script = "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }"
        self.page.evaluate(script, [name, arguments])

    def open(self, path: str) -> None:
        self.command("docmanager:open", path=path)
        self.wait_for_kernel()

    def wait_for_kernel(self) -> None:
        kernel = "jupyterapp.shell.currentWidget?.sessionContext?.session?.kernel"
        self.page.wait_for_function(f"{kernel}?.status == 'idle'")

    def run_all(self) -> None:
        self.command("notebook:run-all-cells")
        self.wait_for_kernel()

    def type_in_terminal(self, line: str, output: Path) -> str:
        """Type a command in the terminal in front. Returns what it prints, and its exit status."""
        self.page.locator(".xterm-helper-textarea").last.focus()
        self.page.keyboard.type(f"({line}; echo status $?) > '{output}' 2>&1\n")
        deadline = time.monotonic() + PATIENCE
        while not (output.exists() and re.search(r"status \d+\n$", output.read_text())):
            if time.monotonic() > deadline:
                raise TimeoutError(f"The terminal did not finish: {line}")
            self.page.wait_for_timeout(100)
        text = output.read_text()
        output.unlink()
        return text

    def faults(self) -> list[str]:
        """The text of every traceback, warning, broken widget and formula that failed."""
        return self.notebook.locator(FAULTS).all_text_contents()

    def close(self) -> None:
        """Save the notebook in front, close it and stop its kernel."""
        self.page.evaluate(
            """async () => {
                const panel = jupyterapp.shell.currentWidget;
                await panel.context.save();
                await panel.sessionContext.shutdown();
                panel.dispose();
            }"""
        )

    def press(self, explorer: Locator, slider: Locator, key: str, patience: float = 30) -> float:
        """Press a key on a slider, and return the milliseconds until a new picture is painted.

        Infinite, if no new picture comes within ``patience`` seconds.
        """
        slider.focus()
        explorer.locator("img").evaluate(
            """(image, patience) => { window.moveTime = new Promise(done => {
                let pressed;
                const once = {once: true, capture: true};
                addEventListener("keydown", event => pressed = event.timeStamp, once);
                const painted = () => done(performance.now() - pressed);
                image.addEventListener("load", () => requestAnimationFrame(painted), once);
                setTimeout(() => done(Infinity), 1000 * patience);
            }) }""",
            patience,
        )
        self.page.keyboard.press(key)
        return float(self.page.evaluate("window.moveTime"))


def sliders_of(explorer: Locator) -> list[Locator]:
    explorer.scroll_into_view_if_needed()
    explorer.locator("img").wait_for()
    return explorer.get_by_role("slider").all()


def inwards(slider: Locator) -> str:
    """The arrow key that moves a slider towards its middle."""
    low, now, high = (float(slider.get_attribute(f"aria-value{k}")) for k in ("min", "now", "max"))
    return "ArrowRight" if now - low < high - now else "ArrowLeft"


@contextmanager
def chromium() -> Iterator[Browser]:
    if (executable := find_browser()) is None:
        raise SystemExit("No Chromium was found. Put one on the PATH, or set LSQLEARN_BROWSER.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=QUIET_BROWSER)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def lab_at(address: str, height: int = 900) -> Iterator[Lab]:
    with chromium() as browser:
        lab = Lab(browser.new_page(viewport={"width": 1100, "height": height}))
        lab.page.set_default_timeout(60_000)
        lab.page.goto(address)
        lab.page.locator(".jp-NotebookPanel").first.wait_for()
        lab.page.evaluate("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")
        lab.wait_for_kernel()
        yield lab


@contextmanager
def new_course(height: int = 900) -> Iterator[tuple[Lab, Path]]:
    """JupyterLab on a temporary copy of the course, and the folder of that copy."""
    with (
        TemporaryDirectory() as scratch,
        course_server(Path(scratch)) as address,
        lab_at(address, height) as lab,
    ):
        yield lab, Path(scratch, "course")


def notebooks_named(names: list[str]) -> list[str]:
    """Paths within the course, for names such as 02 and exercises/02. With none, every one."""
    starts = tuple(name if "/" in name else f"notebooks/{name:0>2}" for name in names)
    return [p for p in shipped_files() if p.startswith(starts or "") and p.endswith(".ipynb")]
