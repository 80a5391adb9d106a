import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from engine.bundle import Bundle
from engine.bundle.archive import MANIFEST
from engine.bundle.contents import STARTER
from engine.errors import BundleError
from engine.postprocessing.prototypes import Prototypes
from engine.results import is_damage
from tests.support.processes import REPOSITORY
from tests.support.spotter import spotter

FIXTURES, NETWORK = REPOSITORY / "tests/fixtures", "detector.onnx"


def rewritten(path, name, change):
    with zipfile.ZipFile(STARTER) as source, zipfile.ZipFile(path, "w") as target:
        for member in source.namelist():
            content = change(source.read(member)) if member == name else source.read(member)
            if content is not None:
                target.writestr(member, content)
    return path


def test_saving_changes_nothing_and_leaves_one_file(tmp_path, starter):
    starter.save(tmp_path / "copy.bundle")
    assert [path.name for path in tmp_path.iterdir()] == ["copy.bundle"]
    copy = Bundle.load(tmp_path / "copy.bundle")
    assert (copy.id, copy.training) == (starter.id, starter.training)
    assert (tmp_path / "copy.bundle").read_bytes() == STARTER.read_bytes()


def test_the_id_follows_all_that_decides_and_nothing_else(starter):
    other = spotter()
    changes = [
        {},
        {"calibration": replace(starter.calibration, threshold=9)},
        {"detector": other.detector},
        {"verifier": other.classifier},
        {"classifier": replace(starter.classifier, prototypes=b"")},
        {"damage_head": other.damage_head},
        {"names_head": other.names_head},
    ]
    assert len({replace(starter, **change).id for change in changes}) == len(changes)
    assert replace(starter, classifier=replace(starter.classifier, training={}, int8_ranges={})).id == starter.id


def test_the_starter_is_small_and_has_prototypes_for_each_disease(starter):
    assert STARTER.stat().st_size <= 16_000_000
    prototypes = Prototypes.unpack(starter.classifier.prototypes)
    assert set(prototypes.classes) >= {n for n, label in enumerate(starter.labels) if is_damage(label)}
    assert len(starter.calibration.radii) == len(prototypes.centres)


@pytest.mark.parametrize("name", ["format1", "format2", "format3", "adapted"])
def test_an_old_bundle_takes_the_starters_answer_to_what_is_damage(name, starter, tmp_path):
    old = Bundle.load(path := FIXTURES / f"{name}.bundle")
    assert (old.detector.graph, old.verifier.graph) == (starter.detector.graph, starter.classifier.graph)
    assert (old.damage_head, old.calibration.threshold) == (starter.damage_head, starter.calibration.threshold)
    assert old.classifier.graph == zipfile.Path(path, "network.onnx").read_bytes()
    assert np.any(Prototypes.unpack(old.classifier.prototypes).is_added) == old.is_adapted == (name == "adapted")
    # A released checkpoint knows its parent by this.
    assert old.classifier.id == json.loads((FIXTURES / "bundles.json").read_text())[path.name]["model"]
    old.save(tmp_path / "new.bundle")
    assert Bundle.load(tmp_path / "new.bundle").id == old.id


def test_a_newer_format_is_refused_before_anything_else_is_read(tmp_path):
    with pytest.raises(BundleError, match=r"format 5 is newer.*upgrade"):
        Bundle.load(rewritten(tmp_path / "new.bundle", MANIFEST, lambda _: json.dumps({"format": 5})))


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        (NETWORK, lambda content: content[:-1] + b"?", "detector.onnx does not match its checksum"),
        (NETWORK, lambda _: None, "detector.onnx"),
        (MANIFEST, lambda _: b"[]", "damaged"),
        (MANIFEST, lambda content: content[:99], "damaged"),
    ],
)
def test_a_changed_part_is_refused(tmp_path, name, change, reason):
    with pytest.raises(BundleError, match=reason):
        Bundle.load(rewritten(tmp_path / "changed.bundle", name, change))


@pytest.mark.parametrize("share", [0, 0.00005, 0.5, 0.97])
def test_a_cut_file_or_a_flipped_bit_is_refused(tmp_path, share):
    content = bytearray(STARTER.read_bytes())
    position = int(share * len(content))
    content[position] ^= 1
    for damaged in (content, content[:position]):
        (tmp_path / "bad.bundle").write_bytes(damaged)
        with pytest.raises(BundleError, match=r"bad\.bundle: damaged"):
            Bundle.load(tmp_path / "bad.bundle")


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(BundleError, match="no such bundle"):
        Bundle.load(tmp_path / "none.bundle")
