import json
import zipfile
from dataclasses import replace

import pytest

from engine.bundle import MANIFEST, NETWORK, STARTER, Bundle, unpack_arrays
from engine.errors import BundleError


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
    assert unpack_arrays(starter.features)["mean"].shape == (len(starter.labels), 1280)


def test_a_newer_format_is_refused_before_anything_else_is_read(tmp_path):
    with pytest.raises(BundleError, match=r"format 3 is newer.*upgrade"):
        Bundle.load(rewritten(tmp_path / "new.bundle", MANIFEST, lambda _: json.dumps({"format": 3})))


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
