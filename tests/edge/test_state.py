import pytest

from edge.state import StateError, read_versioned, versioned


def test_a_note_opens_in_its_own_release_and_later_ones_only(tmp_path):
    (path := tmp_path / "note.json").write_bytes(versioned({"name": "চা"}, 2))
    assert read_versioned(path, 2) == read_versioned(path, 3) == {"version": 2, "name": "চা"}
    with pytest.raises(StateError, match="newer release"):
        read_versioned(path, 1)


@pytest.mark.parametrize("content", [b"", b"[1]", b'{"version": "1"}', b"\xff\xfe{"])
def test_a_file_without_a_version_is_not_a_note(tmp_path, content):
    (path := tmp_path / "note.json").write_bytes(content)
    with pytest.raises(ValueError):  # noqa: PT011
        read_versioned(path, 1)
