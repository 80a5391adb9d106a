from engine.images.tiling import Box
from engine.results import Diagnosis, Tile

BOX = Box(0, 0, 1, 1)


def test_a_frame_takes_the_surest_tile_of_the_first_status():
    ranked = [
        Tile(BOX, "diseased", "mite", 0.7),
        Tile(BOX, "diseased", "rust", 0.6),
        Tile(BOX, "unknown", None, 0.8),
        Tile(BOX, "healthy", "healthy", 0.9),
        Tile(BOX, "not_tea", None, 1.0),
        Tile(BOX, "unusable", None, None),
    ]
    for index, best in enumerate(ranked):
        frame = Diagnosis.from_tiles(ranked[index:][::-1])
        assert (frame.status, frame.label, frame.confidence) == (best.status, best.label, best.confidence)
