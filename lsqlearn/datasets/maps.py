"""Planar pose graphs and camera scenes: simulated, or read from a g2o file."""

import math
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lsqlearn.core.inputs.checks import count
from lsqlearn.core.types import Floats, Ints

# The lines of a g2o file that hold estimates, settings and raw scans.
NOT_MEASUREMENTS = ("VERTEX_SE2", "VERTEX_TAG", "FIX", "PARAMS_", "ROBOTLASER", "RAWLASER")


class PoseGraph(NamedTuple):
    """Edge k is pose j[k] as ``measured`` from pose i[k]: ahead, to the left, and the turn.

    ``root`` (edges, 3, 3) whitens an edge's errors. ``start`` (poses, 3) has the x, y and heading
    that chaining measurements gives, with pose 0 at zero. ``truth`` is known for a simulation.
    """

    i: Ints
    j: Ints
    measured: Floats
    root: Floats
    start: Floats
    truth: Floats | None = None

    def errors(self, poses: Any) -> Any:
        """The whitened residuals (edges, 3), in the frame of the measured pose, as in g2o."""
        east, north, turn = (poses[self.j] - poses[self.i]).T
        (ahead, left, turned), heading = self.measured.T, poses[self.i, 2]
        u, v = _rotated(east, north, -heading)
        wrapped = (turn - turned + math.pi) % (2 * math.pi) - math.pi
        error = np.stack([*_rotated(u - ahead, v - left, -turned), wrapped], axis=1)
        return np.einsum("kab,kb->ka", self.root, error)

    def residuals(self, p: Any) -> Any:
        """The same, of all the poses but the first, which anchors the map."""
        return self.errors(self.poses(p))

    @property
    def p0(self) -> Floats:
        return self.start[1:].flatten()

    @staticmethod
    def poses(p: Any) -> Any:
        return np.concatenate([np.zeros(3), p]).reshape(-1, 3)

    def with_false_closures(self, number: int, seed: int = 0) -> "PoseGraph":
        """With more edges at the end, each claiming that two random poses are close together."""
        rng, poses = np.random.default_rng(seed), len(self.start)
        i = rng.integers(poses, size=number)
        j = (i + rng.integers(2, poses - 1, number)) % poses
        claims = rng.normal(size=(number, 3)) * [0.3, 0.3, 0.2]
        extra = i, j, claims, self.root[rng.integers(len(self.i), size=number)]
        joined: Any = map(np.concatenate, zip(self[:4], extra, strict=True))
        return PoseGraph._make([*joined, self.start, self.truth])


def _rotated(x: Any, y: Any, angle: Any) -> tuple[Any, Any]:
    c, s = np.cos(angle), np.sin(angle)
    return c * x - s * y, s * x + c * y


def city_drive(poses: int = 600, blocks: int = 5, seed: int = 0) -> PoseGraph:
    """A robot that wanders a grid of streets a metre at a time, and knows a place it has been.

    Each measurement has normal errors of 3 cm each way, and of 0.01 radians.
    """
    rng, side, sigma = np.random.default_rng(seed), 5, np.array([0.03, 0.03, 0.01])
    place, way, turned, last_seen = 0j, 1 + 0j, 0, {0j: 0}
    path, pairs = [(0.0, 0.0, 0.0)], []
    for k in range(1, count(poses, "poses", at_least=2)):
        place += way
        while place.real % side == place.imag % side == 0:
            turn = int(rng.choice([-1, 0, 0, 1]))
            ahead = place + way * 1j**turn
            if 0 <= min(ahead.real, ahead.imag) <= max(ahead.real, ahead.imag) <= side * blocks:
                way, turned = way * 1j**turn, turned + turn
                break
        path.append((place.real, place.imag, turned * math.pi / 2))
        pairs += [(k - 1, k)] + [(last_seen.get(place, 0), k)] * (place in last_seen)
        last_seen[place] = k
    truth, (i, j) = np.array(path), np.array(pairs).T
    east, north, turns = (truth[j] - truth[i]).T
    exact = np.column_stack([*_rotated(east, north, -truth[i, 2]), turns])
    measured = exact + sigma * rng.normal(size=exact.shape)
    root = np.broadcast_to(np.diag(1 / sigma), (len(i), 3, 3))
    return PoseGraph(i, j, measured, root, dead_reckoning(i, j, measured), truth)


def dead_reckoning(i: Ints, j: Ints, measured: Floats) -> Floats:
    """Chain measurements out from pose 0, by odometry where that reaches. NaN if nothing does."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

    n, ends = int(max(i.max(), j.max())) + 1, zip(i.tolist(), j.tolist(), strict=True)
    edge = {pair: k for k, pair in reversed(list(enumerate(ends)))}
    a, b = np.array(list(edge), np.int32).T
    tree = minimum_spanning_tree(csr_array((np.abs(a - b), (a, b)), shape=(n, n)))
    order, parents = breadth_first_order(tree, 0, directed=False)
    poses = np.full((n, 3), np.nan)
    poses[0] = 0.0
    for new, old in zip(order[1:].tolist(), parents[order[1:]].tolist(), strict=True):
        sign = 1 if (old, new) in edge else -1
        ahead, left, turn = sign * measured[edge[(old, new)[::sign]]]
        heading = poses[old, 2] + (turn if sign < 0 else 0.0)
        poses[new] = poses[old] + (*_rotated(ahead, left, heading), turn)
    return poses


def read_g2o(path: str | PathLike[str]) -> PoseGraph:
    """The EDGE_SE2 lines of a file. Poses are numbered from 0 in the order of their ids."""
    ids, rows = [], []
    for number, line in enumerate(Path(path).read_text("utf-8-sig").splitlines(), 1):
        tag, *fields = line.partition("#")[0].split() or ["FIX"]
        if tag.upper().startswith(NOT_MEASUREMENTS):
            continue
        where = f"Line {number} of {Path(path).name}"
        if tag.upper() != "EDGE_SE2":
            raise ValueError(
                f"{where} begins {tag[:30]!r}. A planar g2o file has lines that begin VERTEX_SE2 "
                "or EDGE_SE2, with spaces between the numbers, and comments that begin #."
            )
        try:
            pair, row = [int(field) for field in fields[:2]], [float(f) for f in fields[2:]]
            if len(row) != 9 or not all(map(math.isfinite, row)) or pair[0] == pair[1]:
                raise ValueError
        except ValueError:
            raise ValueError(
                f"{where} must have two different whole ids and then nine finite numbers, with "
                f"decimal points, but it has: {' '.join(fields)[:200]}"
            ) from None
        ids.append(pair)
        rows.append([number, *row])
    if not rows:
        raise ValueError(f"{Path(path).name} has no EDGE_SE2 line.")
    table, (names, ends) = np.array(rows), np.unique(ids, return_inverse=True)
    information = table[:, 4:][:, [[0, 1, 2], [1, 3, 4], [2, 4, 5]]]
    strengths, axes = np.linalg.eigh(information)
    if (wrong := strengths[:, 0] < -1e-9 * strengths[:, 2]).any():
        raise ValueError(
            f"Line {table[wrong, 0][0]:.0f} of {Path(path).name} has an information matrix that is "
            "not positive semidefinite. Its upper triangle is given row by row."
        )
    (i, j), measured = ends.reshape(-1, 2).T, table[:, 1:4]
    start = dead_reckoning(i, j, measured)
    if (lost := np.isnan(start[:, 0])).any():
        raise ValueError(f"No chain of edges joins pose {names[lost][0]} to pose {names[0]}.")
    # A triangular root keeps zeros in the Jacobian. QR finds it even if a direction is unmeasured.
    root: Any = np.linalg.qr(
        (axes * np.sqrt(np.abs(strengths))[:, None]).transpose(0, 2, 1), mode="r"
    )
    return PoseGraph(i, j, measured, root, start)


class Scene(NamedTuple):
    """In sighting k, camera[k] sees point[k] at ``pixels[k]``, with errors of ``noise`` pixels.

    The parameters are each camera's rotation vector and translation, and then each point.
    """

    camera: Ints
    point: Ints
    pixels: Floats
    p0: Floats
    truth: Floats
    cameras: int
    noise: float = 0.5
    focal_length: float = 800.0

    def residuals(self, p: Any) -> Any:
        """Where each point should appear, less where it did, in pixels."""
        cameras = p[: 6 * self.cameras].reshape(-1, 6)
        X = p[6 * self.cameras :].reshape(-1, 3)[self.point]
        angle = np.linalg.norm(cameras[:, :3], axis=1, keepdims=True)
        axis, c, s = (
            v[self.camera] for v in (cameras[:, :3] / angle, np.cos(angle), np.sin(angle))
        )
        along = (axis * X).sum(axis=1, keepdims=True)
        seen = c * X + s * np.cross(axis, X) + (1 - c) * along * axis + cameras[self.camera, 3:]
        return self.focal_length * seen[:, :2] / seen[:, 2:] - self.pixels


def camera_scene(cameras: int = 20, points: int = 5000, views: int = 4, seed: int = 0) -> Scene:
    """Cameras on an arc about a cloud of points, each of which is seen by ``views`` of them."""
    rng = np.random.default_rng(seed)
    count(cameras, "cameras", at_least=count(views, "views"))
    turns = rng.normal(0, 0.1, (cameras, 3)) + np.linspace(0.2, 2.2, cameras)[:, None] * [0, 1, 0]
    shifts = rng.normal([0, 0, 6], 0.3, (cameras, 3))
    truth = np.append(np.hstack([turns, shifts]), rng.uniform(-1.5, 1.5, (points, 3)))
    camera = rng.random((points, cameras)).argsort(axis=1)[:, :views].ravel()
    errors = np.append(np.tile(np.repeat([0.02, 0.1], 3), cameras), np.full(3 * points, 0.1))
    p0, point = truth + errors * rng.normal(size=len(truth)), np.repeat(np.arange(points), views)
    scene = Scene(camera, point, np.zeros((len(point), 2)), p0, truth, cameras)
    return scene._replace(pixels=rng.normal(scene.residuals(truth), scene.noise))
