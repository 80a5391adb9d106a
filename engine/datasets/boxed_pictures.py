"""Pictures with no class folders, whose `boxes.csv` has a label for each box. Each box is a sample of its own."""

import logging
import os
from pathlib import Path

from engine.datasets.label_tables import read_groups
from engine.datasets.leaf_boxes import FILE_NAME, read_box_rows
from engine.datasets.samples import Sample
from engine.errors import DataError
from engine.images.folders import find_pictures
from engine.results import HEALTHY, is_damage
from engine.spelling import Spellings, plain_name, split_named, undamaged_folder

DOUBTFUL = ("minor", "dead")

log = logging.getLogger(__name__)


def read_boxed_pictures(root: Path, spellings: Spellings) -> list[Sample] | None:
    """None if `root` is not such a set, nor one split of one."""
    top = root.parent if split_named(root.name) and not (root / FILE_NAME).is_file() else root
    rows = read_box_rows(top)
    boxed = [(path.parent, label) for path, label, box in rows if box]
    folders = {plain_name(folder.name) for folder, _ in boxed if folder != top and not split_named(folder.name)}
    if not boxed or len(folders) > 1 or any(not label or plain_name(label) in folders for _, label in boxed):
        return None
    groups, listed = read_groups(top), {os.path.realpath(path) for path, _, _ in rows}
    unlisted = [path for path in find_pictures(root) if isinstance(path, Path) and os.path.realpath(path) not in listed]
    sound = [(path, label, None) for path in unlisted if (label := undamaged_folder(path, top))]
    if left_out := len(unlisted) - len(sound):
        log.warning("%s: %d pictures are left out, because %s does not list them", root, left_out, FILE_NAME)
    samples = []
    for path, written, box in (*rows, *sound):
        is_doubtful = plain_name(written) in DOUBTFUL
        label = plain_name(written) if is_doubtful else spellings.of(written or HEALTHY)
        if not box and is_damage(label):
            raise DataError(f"{top / FILE_NAME}: {path.name} is {written}, but has no box; give cx, cy, w and h")
        parts = Path(os.path.relpath(path, top)).parts[:-1]
        if top == root or parts[:1] == (root.name,):
            split = next(filter(None, map(split_named, parts)), None) if top == root else None
            group = groups.get(os.path.realpath(path))
            samples.append(Sample(path, label, split, group, crop=box, is_doubtful=is_doubtful))
    return samples
