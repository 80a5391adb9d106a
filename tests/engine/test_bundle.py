import hashlib
import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from engine.bundle.archive import FEATURES, MANIFEST, NETWORK, REFERENCE, STARTER, Bundle, pack_arrays
from engine.errors import BundleError
from engine.postprocessing.prototypes import Atlas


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
    assert (copy.id, copy.checksums, copy.training) == (starter.id, starter.checksums, starter.training)


def test_the_id_follows_the_calibration(starter):
    assert replace(starter, calibration=replace(starter.calibration, min_confidence=0.9)).id != starter.id


def test_the_starter_is_small_and_has_statistics_for_each_class(starter):
    assert STARTER.stat().st_size <= 16_000_000
    atlas = Atlas.unpack(starter.features)
    assert set(atlas.classes) == set(range(len(starter.labels)))
    assert len(starter.calibration.reaches) == len(atlas.centres)


def test_a_bundle_of_format_1_opens_with_its_id_and_its_statistics(tmp_path, starter):
    features = pack_arrays(count=[30, 10], mean=np.eye(2, 3), variance=np.full((2, 3), 4.0))
    parts = {NETWORK: b"graph", FEATURES: features, REFERENCE: b""}
    manifest = {
        "format": 1,
        "architecture": {"name": "wavelitenet"},
        "labels": ["healthy", "rust"],
        "preprocessing": {"size": 224, "denoise_levels": 4},
        "calibration": {"temperature": 0.5, "min_confidence": 0.5, "unchecked_labels": []},
        "training": {},
        "sha256": {name: hashlib.sha256(content).hexdigest() for name, content in parts.items()},
    }
    with zipfile.ZipFile(tmp_path / "old.bundle", "w") as archive:
        for name, content in {MANIFEST: json.dumps(manifest), **parts}.items():
            archive.writestr(name, content)
    old = Bundle.load(tmp_path / "old.bundle")
    deciding = [manifest["sha256"][NETWORK], *(manifest[key] for key in ("labels", "preprocessing", "calibration"))]
    assert old.id == hashlib.sha256(json.dumps(deciding).encode()).hexdigest()[:8]
    assert old.calibration.alarm_for(8) == 0.5
    drawn, classes = Atlas.unpack(old.features).draw(6000, np.random.default_rng(0))
    drawn = drawn[classes == 1]
    assert drawn.mean(0) == pytest.approx([0, 1, 0], abs=0.15)
    assert drawn.std(0) == pytest.approx(2, abs=0.15)


def test_a_bundle_of_format_2_keeps_its_id_and_its_verdicts(tmp_path, starter):
    def older(content):
        manifest = json.loads(content) | {"format": 2}
        del manifest["calibration"]["wariness"], manifest["calibration"]["second_look"]
        return json.dumps(manifest)

    old = Bundle.load(path := rewritten(tmp_path / "old.bundle", MANIFEST, older))
    assert old.calibration == replace(starter.calibration, wariness=1, second_look=0)
    stored = json.loads(zipfile.Path(path, MANIFEST).read_bytes())["calibration"]
    assert json.dumps(old.calibration.stored()) == json.dumps(stored)  # which the id is a hash of


def test_a_newer_format_is_refused_before_anything_else_is_read(tmp_path):
    with pytest.raises(BundleError, match=r"format 4 is newer.*upgrade"):
        Bundle.load(rewritten(tmp_path / "new.bundle", MANIFEST, lambda _: json.dumps({"format": 4})))


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        (NETWORK, lambda content: content[:-1] + b"?", "network.onnx does not match its checksum"),
        (NETWORK, lambda _: None, "network.onnx"),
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
