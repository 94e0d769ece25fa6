"""What a saved notebook keeps of its outputs."""

from typing import Any

from lsqlearn.course.what_you_saw import SHOW, folded

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
EXPLORER = "<Explorer: "  # how the text of an explorer's output begins

KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def prefer_pictures(notebook: Any) -> None:
    """Drop the widget from every explorer's output, which has a picture too.

    A widget dies with its kernel. JupyterLab would still prefer it, and show "model not found".
    """
    for cell in notebook.get("cells", []):
        for output in cell.get("outputs", []):
            data = output.get("data", {})
            if "".join(data.get("text/plain", "")).startswith(EXPLORER):
                data.pop(WIDGET_VIEW, None)


def save_explorers_as_pictures(server: Any) -> None:
    def before_saving(model: dict[str, Any], **_: Any) -> None:
        if model.get("type") == "notebook" and model.get("content"):
            prefer_pictures(model["content"])

    server.contents_manager.register_pre_save_hook(before_saving)


# Installing lsqlearn registers this module with every Jupyter server of its environment.
_load_jupyter_server_extension = save_explorers_as_pictures


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def fold_answers(notebook: Any) -> None:
    """Only in a notebook that shows an explorer: anyone else's text is theirs."""
    if any(cell.cell_type == "code" and SHOW.search(cell.source) for cell in notebook.cells):
        for cell in notebook.cells:
            if cell.cell_type == "markdown":
                cell.source = folded(cell.source)


def normalise(notebook: Any) -> None:
    """Remove whatever differs between two runs that computed the same things."""
    prefer_pictures(notebook)
    notebook.metadata.pop("widgets", None)
    notebook.metadata.kernelspec = KERNEL
    notebook.metadata.language_info = {"name": "python", "pygments_lexer": "ipython3"}
    for cell in notebook.cells:
        cell.metadata.pop("execution", None)
        if cell.cell_type == "code":
            # A line of progress leaves an empty display behind it.
            cell.outputs = [output for output in cell.outputs if output.get("data") != {}]
            for output in cell.outputs:
                if output.output_type == "error":
                    output.traceback = [f"{output.ename}: {output.evalue}"]  # without the paths
