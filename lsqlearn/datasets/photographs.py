"""Reading a folder of aligned photographs as grey levels from 0 to 1."""

import mimetypes
from collections import Counter
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from lsqlearn.core.inputs.checks import count
from lsqlearn.core.types import Floats


def load_faces(folder: str | PathLike[str], *, longest_side: int | None = 256) -> dict[str, Floats]:
    """Each person's photographs as an (images, height, width) array, under their folder's name.

    ``folder`` holds one person's images, or a folder for each person. A person's images must be
    of one size, and aligned. Those larger than ``longest_side`` pixels are reduced to it.
    """
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise ValueError(f"folder is {str(root)!r}, but there is no such folder.")
    limit = None if longest_side is None else count(longest_side, "longest_side")
    folders = [root.resolve(), *(path for path in _visible(root) if path.is_dir())]
    people = {path.name: files for path in folders if (files := _image_files(path))}
    if not people:
        raise ValueError(
            f"There are no images in {root}, nor in the folders directly inside it. Give a folder "
            "of files such as .png, .jpg or .pgm."
        )
    return {name: _read_person(files, limit) for name, files in people.items()}


def _visible(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise ValueError(f"The folder {folder} cannot be read: {error.strerror}.") from error


def _image_files(folder: Path) -> list[Path]:
    """Files named as images. Formats that Pillow lacks count too, so none is silently left out."""
    readable = {end for end, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    return [
        path
        for path in _visible(folder)
        if not path.is_dir()
        and (
            path.suffix.lower() in readable
            or (mimetypes.guess_type(path.name)[0] or "").startswith("image/")
        )
    ]


def _read_person(files: list[Path], limit: int | None) -> Floats:
    if len(files) < 2:
        raise ValueError(
            f"{files[0]} is the only image in its folder, but a face is rebuilt from other images "
            "of the same person. Add some, or move it away."
        )
    images, sizes = zip(*(_read(path, limit) for path in files), strict=True)
    usual = Counter(sizes).most_common(1)[0][0]
    if odd := [
        f"{path} is {size}" for path, size in zip(files, sizes, strict=True) if size != usual
    ]:
        more = f" (and {len(odd) - 5} more differ)" if len(odd) > 5 else ""
        raise ValueError(
            f"The images are of unequal size: {files[sizes.index(usual)]} is {usual} pixels, but "
            f"{', '.join(odd[:5])}{more}. Crop them to one size, with the eyes in the same place."
        )
    return np.stack(images)


def _read(path: Path, limit: int | None) -> tuple[Floats, str]:
    """The upright image, and its size before any reduction."""
    try:
        with Image.open(path) as image:
            grey, white = _grey(ImageOps.exif_transpose(image))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(
            f"{path} cannot be read as an image ({error}). Save it again as PNG, or move it away."
        ) from error
    size = f"{grey.width} by {grey.height}"
    if limit is not None:
        grey.thumbnail((limit, limit), Image.Resampling.BOX, reducing_gap=None)
    return np.asarray(grey, dtype=np.float64) / white, size


def _grey(image: Image.Image) -> tuple[Image.Image, int]:
    """The image in floating-point grey, and the level that stands for white."""
    if image.mode[0] not in "IF":
        return image.convert("RGBA").convert("L").convert("F"), 255
    # Pillow's own conversion to grey would clip these at 255.
    levels, white = np.asarray(image, dtype=np.float32), 1 if image.mode == "F" else 65535
    if not 0 <= levels.min() <= levels.max() <= white:
        raise ValueError(f"its levels are not all between 0 and {white}")
    return Image.fromarray(levels), white
