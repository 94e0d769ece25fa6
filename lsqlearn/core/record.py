"""A base for the small records that a fit passes around."""

from dataclasses import dataclass
from typing import Any, Self, dataclass_transform


@dataclass_transform(eq_default=False)
class Record:
    """Like a named tuple, but Python reads its fields several times as quickly."""

    def __init_subclass__(cls) -> None:
        dataclass(eq=False)(cls)

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**vars(self) | changes)
