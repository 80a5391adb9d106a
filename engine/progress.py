"""Progress bars on standard error. They show on a terminal and leave logs and pipes alone."""

from collections.abc import Iterable
from typing import TypeVar

import rich.progress
from rich.console import Console

Item = TypeVar("Item")


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    console = Console(stderr=True)
    return rich.progress.track(
        items, description, total=total, console=console, transient=True, disable=not console.is_terminal
    )
