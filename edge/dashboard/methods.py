"""How a record was made: by judging each tile whole, as nodes did up to 0.5, or by detecting spots.

Tiles missed most of the damage on a whole bush, so the two are never added up or compared.
"""

from collections.abc import Iterable
from typing import Literal, get_args

Method = Literal["tiles", "spots"]  # from the oldest


def method_of(area_px: int | None) -> Method:
    """By what the record holds, and not by its date: a node may deliver months after the dashboard's upgrade."""
    return "tiles" if area_px is None else "spots"


def newest(methods: Iterable[Method]) -> Method | None:
    return max(methods, key=get_args(Method).index, default=None)
