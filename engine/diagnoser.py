"""A picture in, a diagnosis out."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from engine.bundle import Bundle, Network
from engine.detection import search_picture
from engine.errors import TeascoutError
from engine.images.drawing import draw_canopy
from engine.images.pictures import Picture, read_picture
from engine.images.tiling import Tiles, photo_grid
from engine.postprocessing.postprocessor import Assessment, Postprocessor, appearance_of, evidence_of
from engine.postprocessing.proposals import Proposal
from engine.postprocessing.search import Search
from engine.preprocessing.pyramid import DECODED_SIDE
from engine.preprocessing.quality import NO_LIMITS, USUAL_LIMITS, QualityLimits
from engine.preprocessing.visushrink import check_image
from engine.results import Diagnosis, Spot
from engine.runners.base import Outputs, Runner
from engine.runners.choice import open_runners
from engine.runners.reference import check_reference
from engine.runtime.cores import share_out
from engine.runtime.precisions import Backend, Precision
from engine.runtime.trace import Trace, timed


class Diagnoser:
    """Runs a bundle, or the starter for None. Safe to call from several threads; results are the caller's to keep.

    The steps of `diagnose` take `alone`, which says that no other work wants the cores.
    """

    def __init__(
        self, model: str | Path | Bundle | None = None, backend: str = "auto", precision: str | None = None
    ) -> None:
        self.bundle = model if isinstance(model, Bundle) else Bundle.load(model)
        self.postprocessor = Postprocessor(self.bundle)
        self.runners = open_runners(self.bundle, Backend(backend), Precision(precision) if precision else None)
        # Load or compile the kernels now, and not inside the first frame's latency.
        self.search(Picture.from_frame(np.zeros((32, 1024, 3), np.uint8)), 1, NO_LIMITS)

    @property
    def runner(self) -> Runner:
        """The detector's. The others have the same back end and precision."""
        return self.runners["detector"]

    def diagnose(self, frame: np.ndarray, tiles: Tiles = 1) -> Diagnosis:
        """Find the spots in a uint8 BGR frame, and judge it as one view, as `"auto"` tiles or as `(columns, rows)`."""
        if isinstance(frame, str | Path):
            raise TypeError("diagnose takes pixels; give a path to diagnose_file")
        check_image(frame)
        return self.examine(self.search(Picture.from_frame(frame), tiles, alone=True), alone=True)

    def diagnose_file(self, path: str | Path, tiles: Tiles = 1) -> Diagnosis:
        """Diagnose a photo as `edge diagnose` does. Raises PictureError for a file that cannot be read whole."""
        picture = read_picture(Path(path), DECODED_SIDE)
        return self.examine(self.search(picture, photo_grid(tiles), alone=True), alone=True)

    def search(
        self,
        picture: Picture,
        tiles: Tiles,
        limits: QualityLimits = USUAL_LIMITS,
        canopy_width_m: float | None = None,
        trace: Trace = None,
        alone: bool = False,
    ) -> Search:
        """The detector's pass."""
        self._check_open()
        way = self.bundle.detector.preprocessing
        return search_picture(self.runner, way, picture, tiles, limits, canopy_width_m, trace, alone)

    def assess(
        self, picture: Picture, proposals: Sequence[Proposal], trace: Trace = None, alone: bool = False
    ) -> list[Assessment]:
        """A look at each proposal's crop, at the picture's full resolution."""
        self._check_open()
        if not proposals:
            return []
        bundle, role = self.bundle, "verifier" if self.bundle.verifier else "classifier"
        outputs = self._classify(role, picture, proposals, trace, alone)
        evidence = evidence_of(proposals, outputs, bundle.networks[role].labels)
        logits = self.postprocessor.damage_logits(evidence)
        damaged = np.flatnonzero(logits > 0).tolist()
        if bundle.verifier and damaged:
            named = appearance_of(self._classify("classifier", picture, [proposals[n] for n in damaged], trace, alone))
        else:
            named = appearance_of(outputs)[damaged]
        appearances = dict(zip(damaged, named, strict=True))
        return [Assessment(one, float(logits[n]), evidence[n], appearances.get(n)) for n, one in enumerate(proposals)]

    def spot_of(self, assessments: Sequence[Assessment]) -> Spot | None:
        """The verdict of one or several looks at the same place. None if it is no damage."""
        return self.postprocessor.spot_of(assessments)

    def examine(self, search: Search, trace: Trace = None, alone: bool = False) -> Diagnosis:
        """The verdict on a picture by itself."""
        looks = self.assess(search.picture, search.proposals, trace, alone)
        with timed("verdict", trace):
            spots = [spot for look in looks if (spot := self.spot_of([look]))]
            return Diagnosis.of(search.ground(looks), spots)

    def check(self) -> float:
        """The networks' largest error on their reference inputs. Raises BackendError if one is past its tolerance."""
        error = max(check_reference(self.runners[role], network) for role, network in self.bundle.networks.items())
        self.diagnose(draw_canopy(448, 448, seed=3, spotted_from_x=0))
        return error

    def close(self) -> None:
        for runner in self.runners.values():
            runner.close()

    def __enter__(self) -> "Diagnoser":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _classify(
        self, role: str, picture: Picture, proposals: Sequence[Proposal], trace: Trace, alone: bool
    ) -> Outputs:
        network: Network = getattr(self.bundle, role)
        way, batch = network.preprocessing, network.preprocessing.new_batch(len(proposals))

        def prepare(index: int) -> None:
            with timed("resize", trace):
                view = way.resize(picture.square(*proposals[index].box.centre, way.context * proposals[index].leaf_px))
            with timed("visushrink", trace):
                way.denoise_into(view, batch[index])

        share_out(prepare, range(len(proposals)))
        return self.runners[role].run(batch, trace, alone)

    def _check_open(self) -> None:
        if self.runner.closed:
            raise TeascoutError("this Diagnoser is closed; make a new one")
