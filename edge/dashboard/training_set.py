"""The reviewed photos, as class folders."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from itertools import count
from typing import IO

import numpy as np
import sqlalchemy as sa

from edge.dashboard.answers import NOT_DAMAGE, UNKNOWN, UNUSABLE
from edge.dashboard.database import ask
from edge.dashboard.pictures import PICTURED
from edge.messages import DAMAGE_MAP_SIDE
from engine.images.folders import SYSTEM_NAMES
from engine.spelling import plain_name, split_named

NOT_IN_A_FOLDER_NAME = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|]|^[. ]|[. ]$')
DEVICE_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)  # to Windows
MAX_FOLDER_BYTES = 200
OWN_CELLS, OTHER_DAMAGE_PERCENT = 2, 25  # of the damage map: how far a spot reaches past its box, and what is another


def reviewed_photos(connection: sa.Connection) -> Iterator[tuple[str, bytes]]:
    """Each with its path in a class folder. Those that a person could not name teach nothing, and are left out."""
    sql = f"""SELECT findings.*, (SELECT damage_map FROM pictures WHERE finding = n) AS damage_map,
        (SELECT jpeg FROM pictures WHERE finding = n) AS jpeg FROM {PICTURED}
        AND reviewed IS NOT NULL AND reviewed NOT IN ('{UNKNOWN}', '{UNUSABLE}') ORDER BY reviewed, n"""
    folders: dict[str, str] = {}
    for finding in ask(connection, sql):
        if (answer := finding.reviewed) in NOT_DAMAGE and _shows_other_damage(finding):
            continue
        if plain_name(answer) not in folders:
            folders[plain_name(answer)] = _folder_for(answer, {plain_name(name) for name in folders.values()})
        yield f"{folders[plain_name(answer)]}/{finding.id}.jpg", finding.jpeg


def write_zip(files: Iterable[tuple[str, bytes]], file: IO[bytes]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in files:
            archive.writestr(name, content)


def _shows_other_damage(finding: sa.Row) -> bool:
    """A rejection is of one spot. Among the healthy photos, a lesion beside it would be learnt as sound."""
    if finding.method != "spots" or not (finding.damage_map and finding.crop_w and finding.crop_h):
        return False

    def is_own(start_px: int, length_px: int, whole_px: int) -> np.ndarray:
        centres_px = (np.arange(DAMAGE_MAP_SIDE) + 0.5) * (cell_px := whole_px / DAMAGE_MAP_SIDE)
        return abs(centres_px - start_px - length_px / 2) <= length_px / 2 + OWN_CELLS * cell_px

    down = is_own(finding.box_y - finding.crop_y, finding.box_h, finding.crop_h)
    across = is_own(finding.box_x - finding.crop_x, finding.box_w, finding.crop_w)
    elsewhere = np.frombuffer(finding.damage_map, np.uint8)[~np.outer(down, across).ravel()]
    return bool((elsewhere >= OTHER_DAMAGE_PERCENT).any())


def _folder_for(answer: str, taken: set[str]) -> str:
    """The answer itself, wherever every system and `edge train` can take that for a class."""
    name = NOT_IN_A_FOLDER_NAME.sub("_", answer.encode()[:MAX_FOLDER_BYTES].decode(errors="ignore"))
    if split_named(name) or DEVICE_NAME.fullmatch(name) or name.casefold() in SYSTEM_NAMES:
        name = f"class {name}"
    if name != answer and plain_name(name) in ("healthy", "not tea", ""):  # by losing a character
        name += " (renamed)"
    return next(new for n in count(1) if plain_name(new := name + f" ({n})" * (n > 1)) not in taken)
