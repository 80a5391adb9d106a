import re

import pytest

from edge.settings import Settings, SettingsError, load_settings, parse_assignments
from tests.support.processes import REPOSITORY


@pytest.fixture
def config(tmp_path):
    return tmp_path / "node.toml"


def test_flags_override_the_environment_and_it_the_file(config, monkeypatch):
    config.write_text(
        '\ufeffCamera = 0\r\nmax-fps = 1\r\nrow = "තේ 3"\r\ntiles = 1\r\ngps = [26.7, 94.2]\r\nrotation = 90'
    )
    monkeypatch.setenv("TEASCOUT_MAX_FPS", "2")
    monkeypatch.setenv("TEASCOUT_ROTATION", "180")
    monkeypatch.setenv("TEASCOUT_SIZE", "1280X720")
    found = load_settings(config, {"max_fps": 3.0, "row": None, **parse_assignments(["camera-offset-m=0.5,-1"])})
    assert (found.camera, found.tiles, found.gps, found.row) == ("0", "1", "26.7,94.2", "තේ 3")
    assert (found.max_fps, found.rotation, found.size, found.camera_offset_m) == (3, 180, (1280, 720), (0.5, -1))


def test_paths_start_from_the_files_own_folder(config):
    config.write_text('model = "estate.bundle"\ncamera = "node.toml"\ngps = "gpsd"\nstate = ""')
    found = load_settings(config, {})
    assert found.state is None
    assert (found.model, found.camera, found.gps) == (config.with_name("estate.bundle"), str(config), "gpsd")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("max_fsp = 5", "did you mean max_fps?"),
        ('dashbord = "x"', "did you mean dashboard?"),
        ("rotation = 45", "rotation: input should be 0, 90, 180 or 270"),
        ("max_fps = nan", "max_fps"),
        ("roi = [1, 2]", "roi: it needs more numbers"),
        ("[camera]\nsource = 0", "no sections"),
        ("version = 2", "upgrade Teascout"),
        ("camera = rtsp://admin:hunter2@camera.test", "not valid TOML"),
        ('camera = ["rtsp://admin:hunter2@camera.test"]', "camera: input should be a valid string"),
        ("started = 2027-01-02T08:00:00", "timezone"),
    ],
)
def test_mistakes_are_named_without_their_secrets(config, text, words):
    config.write_text(text)
    with pytest.raises(SettingsError, match=re.escape(words)) as error:
        load_settings(config, {})
    assert "hunter2" not in str(error.value)


def test_a_misspelt_variable_is_an_error_and_another_tools_is_not(monkeypatch):
    monkeypatch.setenv("TEASCOUT_DATA", "photos")
    assert load_settings(None, {}).camera is None
    monkeypatch.setenv("TEASCOUT_CAMRA", "0")
    with pytest.raises(SettingsError, match="did you mean TEASCOUT_CAMERA"):
        load_settings(None, {})


def test_the_manual_lists_every_setting():
    rows = re.findall(r"(?m)^\| (`[^|]*)\|", (REPOSITORY / "docs/settings.md").read_text())
    assert set(re.findall(r"`(\w+)`", "".join(rows))) == set(Settings.model_fields)


def test_the_installers_settings_load():
    assert load_settings(REPOSITORY / "systemd/node.toml", {}).camera == "0"
