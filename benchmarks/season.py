"""A made-up estate and its season, stored through the code that stores what nodes send. Photos are drawn."""

import gc
import math
import random
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cache
from itertools import islice
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import shapely

from edge.dashboard.arrivals import add_records
from edge.dashboard.blocks import import_outlines
from edge.dashboard.database import opened_database
from edge.dashboard.estate import Estate
from edge.dashboard.outlines import Outlines
from edge.dashboard.records import Coverage, Envelope, Finding
from edge.dashboard.store import Store
from edge.evidence import jpeg_of
from engine.images.drawing import draw_canopy

ZONE = "Asia/Kolkata"
DISEASES = ("mosquito_bug", "red_spider", "brown_blight", "grey_blight", "algal_spot", None)
VIEWS_A_STRETCH, STRETCHES_A_ROW, STRETCHES_A_SAMPLE = 20, 40, 10
SPOT_PX, VIEW_PX = 1500, 259_200
GUESSES = [{"label": label, "probability": 0.3} for label in DISEASES[:3]]
BLOCK_DEGREES = 0.0019  # about 200 m
DAMAGE_MAP = (100 * np.exp(-np.square(np.indices((16, 16)) - 7).sum(0) / 18)).astype(int).ravel().tolist()

Arrival = tuple[Envelope, bytes]


@cache
def photos(side_px: int, is_spotted: bool) -> list[bytes]:
    drawn = (draw_canopy(480, 480, seed, spotted_from_x=0 if is_spotted else math.inf) for seed in range(8))
    return [jpeg_of(canopy, side_px) for canopy in drawn]


@dataclass(frozen=True)
class Season:
    """Each node patrols two of its blocks a day. Each damaged view has one finding."""

    nodes: int = 20
    blocks: int = 200
    days: int = 182
    stretches: int = 500_000
    incidence: float = 0.05
    photo_px: int = 16  # so that a season's photos fit in 400 MB. No page's data reads them

    @property
    def last_day(self) -> date:
        return datetime.now(ZoneInfo(ZONE)).date()

    def place(self, block: int, east: float, north: float) -> tuple[float, float]:
        """Longitude and latitude of a point of a block, on ground that bends."""
        row, column = divmod(block, math.ceil(math.sqrt(2 * self.blocks)))
        x, y = column + east, north - row
        return 94.2 + BLOCK_DEGREES * (x + 0.15 * math.sin(1.3 * y)), 26.75 + BLOCK_DEGREES * (y + 0.15 * math.sin(x))

    def outlines(self) -> Outlines:
        corners = (
            (0.02, 0.02),
            (0.5, 0.02),
            (0.98, 0.02),
            (0.98, 0.5),
            (0.98, 0.98),
            (0.5, 0.98),
            (0.02, 0.98),
            (0.02, 0.5),
        )
        shapes = (shapely.Polygon([self.place(block, *corner) for corner in corners]) for block in range(self.blocks))
        return Outlines({f"Block {number}": shape for number, shape in enumerate(shapes, 1)}, 0)

    def records(self) -> Iterator[Arrival]:
        rng, visits = random.Random(0), 2 * self.nodes * self.days
        for visit in range(visits):
            count = (visit + 1) * self.stretches // visits - visit * self.stretches // visits
            day, turn = divmod(visit, 2 * self.nodes)
            yield from self.visit(rng, day, turn // 2, visit % self.blocks, count)

    def visit(self, rng: random.Random, day: int, node: int, block: int, stretches: int) -> Iterator[Arrival]:
        began = datetime.combine(self.last_day - timedelta(days=self.days - 1 - day), time(7), ZoneInfo(ZONE))
        odds = self.incidence / (1 - self.incidence)
        odds *= (1 + 0.8 * math.sin(2.4 * block)) * (1 + 0.7 * math.sin(day / 16 + 1.7 * block))
        sender = {"v": 1, "node": f"rover-{node + 1}", "camera": "main", "run": f"run-{day}", "boot": f"boot-{day}"}
        sender |= {"clock_ok": True, "model": "3fa9c1d2" if day < 0.6 * self.days else "7816b884", "source": "csi://0"}
        first_row = rng.uniform(0.1, 0.5)
        for number in range(stretches):
            row, along = divmod(number, STRETCHES_A_ROW)
            lon, lat = self.place(block, 0.04 + 0.92 * along / STRETCHES_A_ROW, first_row + 0.2 * row % 0.4)
            shared = sender | {"time": began + timedelta(seconds=5 * number), "mono_ms": 5000.0 * number}
            shared |= {"position": {"lat": lat, "lon": lon, "accuracy_m": 1.5}, "row": str(row + 1)}
            name, damaged = _new_id(rng), []
            patch = 1 - 1 / (1 + odds * (1 + math.sin(along / 3)))
            for view in range(sum(rng.random() < patch for _ in range(VIEWS_A_STRETCH))):
                label = DISEASES[block % 5] if rng.random() < 0.6 else rng.choice(DISEASES)
                verdict = {"status": "diseased" if label else "unknown", "label": label}
                damaged.append({"id": f"{name}.{view}", **verdict, "findings": [id := _new_id(rng)]})
                evidence = {"box": (5, 5, 90, 90), "looks": 4, "views": [f"{name}.{view}"], "damage_map": DAMAGE_MAP}
                evidence |= {"area_px": SPOT_PX, "track": number, "candidates": GUESSES}
                finding = Finding(**shared, **verdict, **evidence, id=id, confidence=round(rng.uniform(0.5, 1), 4))
                yield finding, rng.choice(photos(self.photo_px, True))
            views = [{"status": view["status"], "label": view["label"], "count": 1} for view in damaged]
            views += [{"status": "healthy", "label": "healthy", "count": VIEWS_A_STRETCH - len(damaged)}]
            sample = b"" if number % STRETCHES_A_SAMPLE else rng.choice(photos(self.photo_px, False))
            shared |= {"damaged_px": SPOT_PX * len(damaged), "viewed_px": VIEW_PX * VIEWS_A_STRETCH}
            yield Coverage(**shared, id=name, views=[one for one in views if one["count"]], damaged=damaged), sample

    def store(self, state: Path) -> None:
        state.mkdir(parents=True, exist_ok=True)
        with opened_database(state, create=True) as engine:
            store = Store(engine)
            store.set_estate(Estate(name="Made-up estate", time_zone=ZONE))
            import_outlines(store, self.outlines(), replaces=True)
            records = self.records()
            gc.disable()  # it would look through each batch many times
            while batch := list(islice(records, 50_000)):
                with store.writing() as connection:
                    connection.exec_driver_sql("PRAGMA cache_size = -500000")
                    add_records(connection, store.filing, batch)
            gc.enable()


# Real canopy: one node's week, in which most views are damaged.
HEAVY = Season(nodes=1, blocks=14, days=7, stretches=100_000, incidence=0.8)


def _new_id(rng: random.Random) -> str:
    return str(uuid.UUID(int=rng.getrandbits(128)))
