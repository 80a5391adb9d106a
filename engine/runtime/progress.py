"""Progress bars on standard error. They show on a terminal and leave logs and pipes alone."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

Item = TypeVar("Item")


def progress_display() -> Progress:
    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    with progress_display() as display:
        yield from display.track(items, total=total, description=description)
