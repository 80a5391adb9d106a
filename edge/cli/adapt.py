"""`edge adapt`."""

from typing import TYPE_CHECKING

from edge.cli.options import DataArgument, ModelOption, OutOption
from edge.cli.terminal import show
from edge.cli.train import SeedOption
from engine.errors import DataError, TeascoutError

if TYPE_CHECKING:
    from calibrate.adaptation.comparison import Comparison


def adapt(data: DataArgument, out: OutOption, model: ModelOption = None, seed: SeedOption = 0) -> None:
    """Teach a bundle an estate's own photos, from a few of each class. It keeps the classes that it knew."""
    from calibrate.adaptation.adapting import adapt_bundle
    from engine.bundle import Bundle
    from engine.datasets import read_unsplit
    from engine.results import HEALTHY

    old = Bundle.load(model)
    dataset = read_unsplit(data, old)
    if not dataset.train:
        raise DataError("there are no photos to learn from; give a folder of photos for each class")
    adapted = adapt_bundle(old, dataset.train, dataset.val, seed)
    _show_comparison(adapted.comparison)
    if fault := adapted.comparison.fault():
        lacking = "photos" if HEALTHY in dataset.labels else "healthy photos, without which it learns only names"
        raise TeascoutError(f"refused, and nothing was written: {fault}; check the labels, or add {lacking}")
    adapted.bundle.save(out)
    added = [label for label in adapted.bundle.labels if label not in old.labels]
    show(f"wrote {out}: model {adapted.bundle.id}, from {old.id}; new classes: {', '.join(added) or 'none'}")
    if few := sorted(set(adapted.bundle.calibration.unchecked_labels) & set(dataset.labels)):
        show(f"too few photos to check, so answered as unknown: {', '.join(few)}")
    if adapted.bundle.damage_head == old.damage_head:
        show("no healthy photo had a spot to learn from, so it learnt names, and sees damage as before")
    if dataset.left_out:
        raise TeascoutError(f"the bundle was adapted without {dataset.left_out} unreadable photos, named above")


def _show_comparison(comparison: "Comparison") -> None:
    show(f"{'held out':>8}{'right':>16}{'wrong':>16}   class")
    for label in (*sorted(set(comparison.truth.tolist())), None):
        before, after = comparison.counts(label)
        figures = f"{before.photos:8}{f'{before.right} -> {after.right}':>16}{f'{before.wrong} -> {after.wrong}':>16}"
        show(f"{figures}   {label or 'all; the rest are unknown'}")
    show("damage is seen in {} of the sick photos before, and in {} after".format(*comparison.flagged()))
    show(f"{comparison.kept:.1%} of the old answers stay, by the bundle's feature statistics")
