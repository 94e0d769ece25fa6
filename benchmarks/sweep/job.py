"""One row of the sweep."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

Call = Callable[[], Any]


class Job(NamedTuple):
    """A public call on one input. It and each peer return numbers that must agree.

    ``peers`` return as much as lsqlearn does, such as standard errors. ``bare_peers`` solve the
    same problem and return less. The numbers may differ by ``slack`` times the largest.
    """

    call: str
    data: str
    ours: Call
    peers: Mapping[str, Call]
    slack: float
    bare_peers: Mapping[str, Call] = {}
