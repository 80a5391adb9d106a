"""The reviewed photos, as class folders."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from itertools import count
from typing import IO

import sqlalchemy as sa

from edge.dashboard.answers import UNKNOWN, UNUSABLE
from edge.dashboard.database import ask
from edge.dashboard.pictures import PICTURED
from engine.datasets.spelling import plain_name, split_named
from engine.images.folders import SYSTEM_NAMES

NOT_IN_A_FOLDER_NAME = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|]|^[. ]|[. ]$')
DEVICE_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)  # to Windows
MAX_FOLDER_BYTES = 200


def reviewed_photos(connection: sa.Connection) -> Iterator[tuple[str, bytes]]:
    """Each with its path in a class folder. Those that a person could not name teach nothing, and are left out."""
    sql = f"""SELECT id, reviewed, (SELECT jpeg FROM pictures WHERE finding = n) FROM {PICTURED}
        AND reviewed IS NOT NULL AND reviewed NOT IN ('{UNKNOWN}', '{UNUSABLE}') ORDER BY reviewed, n"""
    folders: dict[str, str] = {}
    for id, answer, jpeg in ask(connection, sql):
        if plain_name(answer) not in folders:
            folders[plain_name(answer)] = _folder_for(answer, {plain_name(name) for name in folders.values()})
        yield f"{folders[plain_name(answer)]}/{id}.jpg", jpeg


def write_zip(files: Iterable[tuple[str, bytes]], file: IO[bytes]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in files:
            archive.writestr(name, content)


def _folder_for(answer: str, taken: set[str]) -> str:
    """The answer itself, wherever every system and `edge train` can take that for a class."""
    name = NOT_IN_A_FOLDER_NAME.sub("_", answer.encode()[:MAX_FOLDER_BYTES].decode(errors="ignore"))
    if split_named(name) or DEVICE_NAME.fullmatch(name) or name.casefold() in SYSTEM_NAMES:
        name = f"class {name}"
    if name != answer and plain_name(name) in ("healthy", "not tea", ""):  # by losing a character
        name += " (renamed)"
    return next(new for n in count(1) if plain_name(new := name + f" ({n})" * (n > 1)) not in taken)
