from engine.images.tiling import Box
from engine.results import Diagnosis, Spot, Tile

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
        frame = Diagnosis.of(ranked[index:][::-1], [])
        assert (frame.status, frame.label, frame.confidence) == (best.status, best.label, best.confidence)


def test_a_tile_takes_the_verdict_of_the_spots_in_it():
    ground = [Tile(Box(x, 0, 120, 100), "not_tea", None, 0.9) for x in (0, 100, 200)]
    named, unnamed = (
        Spot(Box(10, 10, 20, 20), "diseased", "rust", 0.6, 1),
        Spot(Box(100, 0, 20, 20), "unknown", None, 0.8, 1),
    )
    frame = Diagnosis.of(ground, [named, unnamed])
    assert [(tile.status, tile.confidence) for tile in frame.tiles] == [
        ("diseased", 0.6),
        ("unknown", 0.8),
        ("not_tea", 0.9),
    ]
    assert (frame.label, frame.spots) == ("rust", (unnamed, named))
