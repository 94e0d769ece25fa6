"""Writing a file so that an interruption leaves either the old one or the new one, whole."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from uuid import uuid4


def write_atomically(path: Path, content: bytes, only_if: Callable[[], bool] | None = None) -> bool:
    """Returns whether it wrote. ``only_if`` is asked at the last moment, after the slow part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".lsqlearn-{uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            copy_permissions(path, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if only_if is not None and not only_if():
            return False
        os.replace(draft, path)
        return True
    finally:
        draft.unlink(missing_ok=True)


def write_if_unchanged(path: Path, before: bytes, after: bytes) -> bool:
    """Returns whether it wrote, which it does not if the file has been edited since ``before``."""
    return write_atomically(path, after, only_if=lambda: path.read_bytes() == before)


def copy_permissions(original: Path, copy: Path) -> None:
    """What was private stays so. There may be no original, or a disk that keeps no permissions."""
    with suppress(OSError):
        shutil.copymode(original, copy)
