"""The detector's pass over a picture."""

from engine.images.pictures import Picture
from engine.images.tiling import Box, Tiles, tile_boxes
from engine.postprocessing.proposals import Level, proposals_in
from engine.postprocessing.search import Search, ground_of
from engine.preprocessing.inputs import Preprocessing
from engine.preprocessing.pyramid import level_sizes, levels_of, padded
from engine.preprocessing.quality import USUAL_LIMITS, QualityLimits, is_usable
from engine.results import Tile
from engine.runners.base import Runner
from engine.runtime.trace import Trace, timed


def search_picture(
    runner: Runner,
    preprocessing: Preprocessing,
    picture: Picture,
    tiles: Tiles = 1,
    limits: QualityLimits = USUAL_LIMITS,
    canopy_width_m: float | None = None,
    trace: Trace = None,
    alone: bool = False,
) -> Search:
    """The tiles have no part in what it proposes."""
    boxes, whole = tile_boxes(picture.width, picture.height, tiles), Box(0, 0, picture.width, picture.height)
    sizes = level_sizes(picture.width, picture.height, canopy_width_m)
    with timed("resize", trace):
        scaled = levels_of(picture.pixels, sizes)
    with timed("quality", trace):
        usable = {box: is_usable(picture, [picture.pixels, *scaled], box, limits) for box in {whole, *boxes}}
    if not usable[whole]:
        return Search(picture, tuple(map(Tile.unusable, boxes)), [], [])
    levels = []
    for pixels, size in zip(scaled, sizes, strict=True):
        with timed("visushrink", trace):
            batch = preprocessing.batch_of([padded(pixels)])
        levels.append(Level.of(runner.run(batch, trace, alone)["maps"][0], size, picture.width))
    with timed("verdict", trace):
        ground = tuple(ground_of(box, levels) if usable[box] else Tile.unusable(box) for box in boxes)
        return Search(picture, ground, proposals_in(levels, picture.width, picture.height), levels)
