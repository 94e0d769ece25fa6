"""Faces under many lights, and the problem of rebuilding one that is partly covered.

One person's images lie near a subspace, so each is nearly a weighted sum of the others. Finding
the weights is a regression with a row for each pixel, in which covered pixels are the outliers.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lsqlearn.core.inputs.checks import count, finite, flat, floats, number
from lsqlearn.core.types import Flags, Floats
from lsqlearn.datasets.head import render
from lsqlearn.datasets.photographs import load_faces

__all__ = ["Occlusion", "cover", "load_faces", "occlusion", "rendered_faces"]

# The published experiment: blocks of 30 by 30 pixels, on images of 192 by 168.
SHAPE, BLOCK = (192, 168), 30


def rendered_faces(
    people: int = 5, lights: int = 24, shape: tuple[int, int] = SHAPE
) -> dict[str, Floats]:
    """Made-up people, in the form that `load_faces` gives: (lights, height, width) by name."""
    if np.shape(shape) != (2,):
        raise ValueError(f"shape is {shape!r}, but must be (height, width).")
    height, width = (count(side, "shape", at_least=2) for side in shape)
    return {
        f"rendered {person + 1}": render(person, count(lights, "lights"), (height, width))
        for person in range(count(people, "people"))
    }


def cover(
    image: ArrayLike,
    blocks: int = 10,
    *,
    size: int | None = None,
    shade: float = 1.0,
    seed: int = 0,
) -> tuple[Floats, Flags]:
    """A copy of the image under square blocks, which may overlap, and which pixels they hide.

    ``shade`` is 0 for black and 1 for white. ``size`` is by default 30 pixels on an image of 192
    by 168, and in proportion on others.
    """
    image = finite(image, "image")
    if image.ndim != 2:
        raise ValueError(f"image has shape {image.shape}, but must be (height, width).")
    if size is None:
        scaled = round(BLOCK * np.sqrt(image.size / np.prod(SHAPE)))
        size = int(np.clip(scaled, 1, min(image.shape)))
    if (size := count(size, "size")) > min(image.shape):
        raise ValueError(f"size is {size}, which does not fit in an image of shape {image.shape}.")
    rng = np.random.default_rng(count(seed, "seed", at_least=0))
    hidden = np.zeros(image.shape, dtype=bool)
    for _ in range(count(blocks, "blocks", at_least=0)):
        top, left = rng.integers(np.array(image.shape) - size + 1)
        hidden[top : top + size, left : left + size] = True
    return np.where(hidden, number(shade, "shade"), image), hidden


@dataclass(frozen=True, eq=False)
class Occlusion:
    """A covered image as a regression: y is its pixels, and each column of X is another image.

    ``original``, ``covered`` and ``hidden`` are (height, width).
    """

    X: Floats
    original: Floats
    covered: Floats
    hidden: Flags

    @property
    def y(self) -> Floats:
        return self.covered.ravel()

    @property
    def inliers(self) -> Flags:
        """The rows that no block hides."""
        return ~self.hidden.ravel()

    def rebuilt(self, params: ArrayLike) -> Floats:
        """The image that a fit's parameters give, with or without an intercept at their end."""
        theta, columns = flat(floats(params, "params"), "params"), self.X.shape[1]
        if len(theta) - columns not in (0, 1):
            raise ValueError(f"params has length {len(theta)}, but X has {columns} columns.")
        return (self.X @ theta[:columns] + theta[columns:].sum()).reshape(self.original.shape)

    def rms(self, params: ArrayLike) -> float:
        """How far the rebuilt image is from the original, over all the pixels."""
        return float(np.sqrt(np.mean((self.rebuilt(params) - self.original) ** 2)))


def occlusion(
    images: ArrayLike,
    which: int = 0,
    blocks: int = 10,
    *,
    size: int | None = None,
    shade: float = 1.0,
    seed: int = 0,
) -> Occlusion:
    """`cover` image number ``which`` of one person, to be rebuilt from that person's others."""
    if isinstance(images, dict):
        raise ValueError("images holds several people. Pick one of them, as in faces[name].")
    stack = finite(images, "images")
    if stack.ndim != 3 or len(stack) < 2:
        raise ValueError(f"images has shape {stack.shape}, but must be (2 or more, height, width).")
    if (which := count(which, "which", at_least=0)) >= len(stack):
        raise ValueError(f"which is {which}, but the images are numbered 0 to {len(stack) - 1}.")
    others = np.delete(stack, which, axis=0).reshape(len(stack) - 1, -1)
    covered, hidden = cover(stack[which], blocks, size=size, shade=shade, seed=seed)
    return Occlusion(np.ascontiguousarray(others.T), stack[which].copy(), covered, hidden)
