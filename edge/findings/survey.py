"""Looks in, findings and coverage out."""

import hashlib
import logging
from collections import Counter
from typing import Any

import numpy as np

from edge.capture.frames import Moment
from edge.clock import Clock
from edge.evidence import EVIDENCE_PX, jpeg_of
from edge.findings.looks import DAMAGED, Look
from edge.findings.motion import Sketch
from edge.findings.scene import Harvest, Scene, record_id
from edge.findings.spots import Spot, spots_in_photo
from edge.findings.views import CLOSE_STILL_S, View
from edge.messages import COVERAGE, FINDING, Record, verdict_fields
from edge.position.fixes import MOVING_M_S

STRETCH_M, STRETCH_S, STRETCH_VIEWS = 5.0, 10.0, 500
BLIND_STEP_M = 5.0  # where there is nothing to follow, a position this far on is new ground
HEALTHY_VIEWS_A_SAMPLE = 200
IN_THE_WAY_S = 30.0
LOST_RUN_TO_WARN = 10

log = logging.getLogger(__name__)


class Survey:
    """`analysis` names all that decides the results. With a file's fingerprint it gives every record its id.

    With `repeat_s` the camera is fixed: it keeps its place through any change of light, and starts afresh after each
    such period. Unless it `pans`, no motion is looked for. `is_to_scale` if a tile is known to be the model's size.
    """

    def __init__(
        self,
        kind: str,
        analysis: str,
        clock: Clock,
        repeat_s: float | None = None,
        pans: bool = True,
        is_to_scale: bool = False,
    ) -> None:
        self._kind, self._analysis, self._clock, self._repeat_s, self._pans = kind, analysis, clock, repeat_s, pans
        self._is_to_scale = is_to_scale
        self._scene: Scene | None = None
        self._earlier: Scene | None = None  # to come back to after something has blocked the view
        self._stretch: list[View] = []
        self._sample: bytes | None = None
        self._healthy_since_sample = self._lost_in_a_row = 0
        self._period_began_s = 0.0
        self._to_recall: dict[str, Any] | None = None
        self.untracked = 0

    def see(self, look: Look) -> list[Record]:
        records = self._find_place(look)
        assert self._scene
        self._take_sample(look)
        records += self._records(self._scene.see(look))
        if self._stretch and (
            self._scene.still_s >= CLOSE_STILL_S or look.at_s - self._stretch[0].moment.at_s >= STRETCH_S
        ):
            records += self._end_stretch()
        return records

    def see_photo(self, look: Look) -> list[Record]:
        name, spots, views = self._name(look.moment.recording), spots_in_photo(look), []
        for number, spot in enumerate(spots):
            spot.id = record_id(name, "finding", number)
        for number, tile in enumerate(look.tiles):
            centre, findings = tile.box[:2] / look.tile_size + 0.5, []
            if tile.status in DAMAGED:
                own = [spot for spot in spots if spot.verdict is tile]
                spot = min(own or spots, key=lambda spot: float(np.linalg.norm(spot.centre - centre)))
                spot.views.append(f"{name}.{number}")
                findings.append(spot.id)
            views.append(View(f"{name}.{number}", look.moment, tile.status, tile.label, tuple(findings)))
        self._take_sample(look)
        return self._records(Harvest(spots, views)) + self._end_stretch()

    def rest(self) -> list[Record]:
        """Report all that is pending, because the frames have stopped. They may go on again."""
        return (self._records(self._scene.rest()) if self._scene else []) + self._end_stretch()

    def memory(self) -> dict[str, Any] | None:
        if not self._repeat_s or not self._scene:
            return None
        began = {"boot": self._clock.boot, "monotonic_s": self._period_began_s}
        time_s = self._period_began_s + self._clock.offset_s if self._clock.ok else None
        return {**began, "time_s": time_s, "scene": self._scene.memory()}

    def recall(self, memory: dict[str, Any] | None) -> None:
        self._to_recall = memory if self._repeat_s else None

    def _find_place(self, look: Look) -> list[Record]:
        scene, earlier = self._scene, self._earlier
        if self._repeat_s:
            return self._keep_place(look, self._repeat_s)
        sketch = Sketch(look.picture.pixels)
        if scene and scene.fits(look) and self._is_still_in(scene, look, sketch):
            self._lost_in_a_row = 0
            return []
        if earlier and earlier.fits(look) and not look.is_blind and earlier.motion.follow(sketch):
            self._scene, self._earlier = earlier, None  # what was in the way is not counted
            return []
        records = self._records(scene.rest()) if scene else []
        if scene:
            self._count_lost()
            is_passing = earlier and scene.looks < earlier.looks and look.at_s - scene.began.at_s < IN_THE_WAY_S
            if not scene.is_blind and not is_passing:
                self._earlier = scene
        self._scene = self._new_scene(look, sketch)
        return records

    def _is_still_in(self, scene: Scene, look: Look, sketch: Sketch) -> bool:
        here, start = look.moment.position, scene.began.position
        if scene.motion.follow(sketch) and (look.is_blind or not scene.is_blind):
            return True
        if look.is_blind:
            return scene.is_blind and not (here and start and here.metres_to(start) > BLIND_STEP_M)
        if not scene.is_blind and here and here.speed_m_s is not None and here.speed_m_s < MOVING_M_S / 4:
            scene.motion.hold(sketch)  # parked in a gale
            return True
        return False

    def _keep_place(self, look: Look, repeat_s: float) -> list[Record]:
        scene = self._scene
        if scene and scene.fits(look) and look.at_s - self._period_began_s < repeat_s:
            if self._pans and not look.is_blind and not scene.motion.follow(sketch := Sketch(look.picture.pixels)):
                scene.motion.hold(sketch)
            return []
        records, sketch = self.rest(), Sketch(look.picture.pixels)
        self._scene, self._period_began_s = self._new_scene(look, sketch), look.at_s
        memory, self._to_recall = self._to_recall, None
        if memory:
            if memory["boot"] == self._clock.boot:
                began_s = memory["monotonic_s"]
            else:  # without a clock the period starts again, which reports late rather than twice
                began_s = memory["time_s"] - self._clock.offset_s if memory["time_s"] and self._clock.ok else look.at_s
            if 0 <= look.at_s - began_s < repeat_s:
                self._scene.recall(memory["scene"], sketch)
                self._period_began_s = began_s
        return records

    def _count_lost(self) -> None:
        self.untracked += 1
        self._lost_in_a_row += 1
        if self._lost_in_a_row == LOST_RUN_TO_WARN:
            log.warning("frames do not overlap, so no spot gets a second look; go slower, or raise the frame rate")

    def _name(self, *parts: object) -> str:
        return hashlib.sha256(ascii((self._analysis, parts)).encode()).hexdigest()[:20]

    def _new_scene(self, look: Look, sketch: Sketch) -> Scene:
        return Scene(self._name(look.moment.recording, look.moment.index), look, sketch, self._is_to_scale)

    def _take_sample(self, look: Look) -> None:
        if self._healthy_since_sample >= HEALTHY_VIEWS_A_SAMPLE:
            for tile in look.tiles:
                if tile.status == "healthy":
                    self._sample, self._healthy_since_sample = jpeg_of(look.picture.crop(tile.box), EVIDENCE_PX), 0
                    return

    def _records(self, harvest: Harvest) -> list[Record]:
        records = [self._finding(spot) for spot in harvest.spots]
        for view in harvest.views:
            if self._stretch and (
                len(self._stretch) >= STRETCH_VIEWS or _is_elsewhere(self._stretch[0].moment, view.moment)
            ):
                records += self._end_stretch()
            self._stretch.append(view)
            self._healthy_since_sample += view.status == "healthy"
        return records

    def _finding(self, spot: Spot) -> Record:
        evidence, verdict = spot.evidence, spot.verdict
        assert evidence
        assert verdict
        fields = {
            **verdict_fields(verdict),
            "box": list(evidence.box),
            "crop": list(evidence.crop),
            "damage_map": evidence.damage_map,
            "looks": spot.looks,
            "views": spot.views,
            **self._origin(evidence.moment),
        }
        return Record(FINDING, spot.id, evidence.moment, fields, jpeg_of(evidence.pixels, EVIDENCE_PX), spot.revision)

    def _end_stretch(self) -> list[Record]:
        views, self._stretch = self._stretch, []
        if not views:
            return []
        counts, moment = Counter((view.status, view.label) for view in views), views[len(views) // 2].moment
        fields = {
            "views": [{"status": status, "label": label, "count": count} for (status, label), count in counts.items()],
            "damaged": [
                {"id": view.id, "status": view.status, "label": view.label, "findings": list(view.findings)}
                for view in views
                if view.status in DAMAGED
            ],
            **self._origin(moment),
        }
        sample, self._sample = self._sample, None
        return [Record(COVERAGE, record_id(views[0].id), moment, fields, sample)]

    def _origin(self, moment: Moment) -> dict[str, str | None]:
        return {"kind": self._kind, "recording": moment.recording, "analysis": moment.recording and self._analysis}


def _is_elsewhere(start: Moment, now: Moment) -> bool:
    if start.position and now.position:
        return start.row != now.row or start.position.metres_to(now.position) > STRETCH_M
    return start.row != now.row or start.position != now.position
