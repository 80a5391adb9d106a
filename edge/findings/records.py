"""Findings and views as the records that are published and delivered."""

from collections import Counter

import numpy as np

from edge.capture.frames import Moment
from edge.evidence import EVIDENCE_PX, EVIDENCE_QUALITY, jpeg_of
from edge.findings.grid import DAMAGED, View
from edge.findings.observations import Observation
from edge.findings.stretch import Harvest, record_id
from edge.findings.tracks import Finding
from edge.messages import COVERAGE, FINDING, Record, spot_fields
from engine.results import Diagnosis

COVERAGE_M, COVERAGE_S, COVERAGE_VIEWS = 5.0, 10.0, 500
HEALTHY_VIEWS_A_SAMPLE = 200


class RecordBuilder:
    """Views wait here, to go out together."""

    def __init__(self, kind: str, analysis: str) -> None:
        self._kind, self._analysis = kind, analysis
        self._views: list[View] = []
        self._sample: bytes | None = None
        self._healthy_since_sample = 0

    def add(self, harvest: Harvest) -> list[Record]:
        records = [self._finding(finding) for finding in harvest.findings]
        for view in harvest.views:
            if self._views and (
                len(self._views) >= COVERAGE_VIEWS or _is_elsewhere(self._views[0].moment, view.moment)
            ):
                records += self.flush()
            self._views.append(view)
            self._healthy_since_sample += view.status == "healthy"
        return records

    def is_due(self, at_s: float) -> bool:
        return bool(self._views) and at_s - self._views[0].moment.at_s >= COVERAGE_S

    def offer_sample(self, observation: Observation, diagnosis: Diagnosis) -> None:
        healthy = next((tile for tile in diagnosis.tiles if tile.status == "healthy"), None)
        if healthy and self._healthy_since_sample >= HEALTHY_VIEWS_A_SAMPLE:
            self._sample, self._healthy_since_sample = jpeg_of(observation.picture.crop(healthy.box), EVIDENCE_PX), 0

    def flush(self) -> list[Record]:
        views, self._views = self._views, []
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
            "damaged_px": sum(view.damaged_px for view in views),
            "viewed_px": sum(view.area_px for view in views if view.status in (*DAMAGED, "healthy")),
            **self._origin(moment),
        }
        sample, self._sample = self._sample, None
        return [Record(COVERAGE, record_id(views[0].id), moment, fields, sample)]

    def _finding(self, finding: Finding) -> Record:
        evidence = finding.evidence
        fields = {
            **spot_fields(finding.spot),
            "box": list(evidence.box),
            "area_px": evidence.area_px,
            "crop": list(evidence.crop),
            "damage_map": np.rint(50 + 50 * np.tanh(evidence.damage / 2)).astype(int).ravel().tolist(),
            "looks": finding.looks,
            "views": list(finding.views),
            **self._origin(evidence.moment),
        }
        picture = jpeg_of(evidence.pixels, quality=EVIDENCE_QUALITY)
        return Record(FINDING, finding.id, evidence.moment, fields, picture, finding.revision)

    def _origin(self, moment: Moment) -> dict[str, str | None]:
        return {"kind": self._kind, "recording": moment.recording, "analysis": moment.recording and self._analysis}


def _is_elsewhere(start: Moment, now: Moment) -> bool:
    if start.position and now.position:
        return start.row != now.row or start.position.metres_to(now.position) > COVERAGE_M
    return start.row != now.row or start.position != now.position
