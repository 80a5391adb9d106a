"""The rows of each table, with what the papers claim for them."""

from dataclasses import dataclass, replace

from train.networks.from_timm import COMPARISONS
from train.pruning.narrowing import Cut
from train.recipe import PRESETS, Recipe

VIEWS = 5000  # for each row: on 2 cores, about 3 minutes of WaveLiteNet and 5 of I-MobileNetV2


@dataclass(frozen=True)
class Run:
    """With a `parent`, it prunes that run's bundle."""

    data: str
    recipe: Recipe
    views: int = VIEWS
    cut: Cut | None = None
    parent: "Run | None" = None
    teacher: "Run | None" = None

    def seeded(self, seed: int) -> "Run":
        """Runs that are built on share one seed, so that the rows on top of them can be compared."""
        return replace(self, recipe=replace(self.recipe, seed=seed))


@dataclass(frozen=True)
class Row:
    name: str
    run: Run
    claim: str = ""


def _row(paper: str, name: str, claim: str = "", **settings: object) -> Row:
    """The paper's recipe, but for a cosine and averaged weights: at a constant rate, so short a run ends in noise."""
    return Row(name, Run("tddet", PRESETS[paper].changed(cosine=True, averaged=True, **settings)), claim)


def _mobile(name: str, options: str, claim: str = "") -> Row:
    return _row("i-mobilenetv2", name, claim, arch=f"i-mobilenetv2:{options}".rstrip(":"))


def _wave(name: str, options: str, claim: str = "", **settings: object) -> Row:
    return _row("wavelitenet", name, claim, arch=f"wavelitenet:{options}".rstrip(":"), **settings)


PLAIN = {"loss": "cross-entropy"}
WHOLE = Run("datta", Recipe(arch="i-mobilenetv2"), views=8900)
MOBILENET_V2 = _mobile("MobileNetV2", "attention=off,multi-branch=off", "the base")
MOBILENET_V3 = _wave("MobileNetV3", "layout=22362,fusions=0,attention=se", "96.55", **PLAIN, visushrink=False)
WAVELITENET = _wave("WaveLiteNet", "", "98.70")


def _pruned(method: str, keep: float, keep_parameters: float, claim: str = "") -> Row:
    run = Run("datta", Recipe(), 1780, Cut(method, keep, keep_parameters), parent=WHOLE, teacher=WHOLE)
    return Row(f"{method}, to {keep:.0%}", run, claim)


TABLES: dict[str, list[Row]] = {
    "i-mobilenetv2": [
        MOBILENET_V2,
        _mobile("+ attention", "multi-branch=off", "+1.33"),
        _mobile("+ multi-branch", "", "+1.58 more"),
    ],
    "wavelitenet": [
        MOBILENET_V3,
        _wave("+ fusion", "attention=se", "98.08", **PLAIN),
        _wave("+ CBAM", "", "", **PLAIN),
        replace(WAVELITENET, name="+ focal loss"),
        _wave("VisuShrink off", "", visushrink=False),
    ],
    "pruning": [
        Row("unpruned", WHOLE),
        _pruned("amc", 0.43, 0.38, "-1.06"),
        _pruned("taylor", 0.43, 0.38, "better, but larger"),
        _pruned("slimming", 0.43, 0.38, "worse"),
        _pruned("uniform", 0.43, 0.38),
        Row("amc, fine-tuned for 8 epochs", replace(_pruned("amc", 0.43, 0.38).run, views=7120), "-1.06"),
    ],
    "search": [
        _pruned("random", 0.43, 0.38),
        *(_pruned(method, 0.25, 0.38) for method in ("amc", "uniform", "random")),
    ],
    "best": [
        *(Row(f"I-MobileNetV2, {name}", replace(WHOLE, data=name)) for name in ("datta", "tddet")),
        *(
            Row(f"WaveLiteNet, {name}", Run(name, Recipe(learning_rate=1e-3, visushrink=False), 10_000))
            for name in ("tddet", "sickness")
        ),
    ],
    "positions": [
        MOBILENET_V2,
        *(
            _mobile(f"CA-{position.title()}", f"attention={position},multi-branch=off", claim)
            for position, claim in (("first", "+0.30"), ("second", "+0.71"), ("third", "-0.33"))
        ),
        _mobile("CA-Last", "multi-branch=off", "+1.33"),
    ],
    "augmentation": [WAVELITENET, _wave("no augmentation", "", "lower", augmentations=())],
    "rates": [
        _wave(f"{rate:g}", "", claim, learning_rate=rate)
        for rate, claim in ((5e-3, "diverges"), (1e-3, ""), (5e-4, "best"), (1e-4, "lower"), (5e-5, "lower"))
    ],
    "structure": [
        WAVELITENET,
        *(_wave(option, option, "lower") for option in ("attention=se", "attention=eca")),
        *(_wave(option, option, "lower") for option in ("layout=22321", "layout=22322", "layout=22342")),
        *(_wave(option, option, "lower") for option in ("fusions=0", "fusions=1", "fusions=2")),
        *(_wave(option, option, "lower") for option in ("ratio=0.5", "ratio=1.5", "ratio=2")),
    ],
    "networks": [
        _row("i-mobilenetv2", "I-MobileNetV2"),
        _row("i-mobilenetv2", "WaveLiteNet", arch="wavelitenet"),
        *(
            _row("i-mobilenetv2", name, arch=f"timm:{timm_name}")
            for name, timm_name in COMPARISONS.items()
            if timm_name
        ),
    ],
}
