"""The units through systemd's own checker, and the installer on a staged board whose system commands only log."""

import os
import re
import subprocess

import pytest

from edge.settings import load_settings
from tests.support.processes import EDGE, REPOSITORY
from tests.support.system_parts import need_program

ORIN = "NVIDIA Jetson Orin Nano Developer Kit"
LOGGING = '#!/bin/sh\necho "${0##*/} $*" >>"$CALLS"\n'


@pytest.mark.parametrize(("unit", "exposure"), [("teascout-node@left.service", 35), ("teascout-dashboard.service", 25)])
def test_a_unit_is_valid_and_hardened(tmp_path, unit, exposure):
    text = (REPOSITORY / "systemd" / unit.replace("left", "")).read_text()
    (path := tmp_path / unit).write_text(text.replace("/opt/teascout/venv/bin/edge", str(EDGE)))
    analyze = need_program("systemd-analyze")
    verified = subprocess.run([analyze, "verify", path], capture_output=True, text=True)
    assert (verified.returncode, "teascout" in verified.stderr) == (0, False)
    rating = [analyze, "security", "--offline=true", f"--threshold={exposure}", path]
    assert subprocess.run(rating, capture_output=True).returncode == 0
    command, *arguments = re.search("ExecStart=(.*)", path.read_text())[1].split()
    usage = subprocess.run([command, arguments[0], "--help"], capture_output=True, text=True).stdout
    assert all(f"{flag} " in usage for flag in arguments[1::2] if flag != "$OPTIONS")


@pytest.fixture
def install(tmp_path):
    def script(path, text):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
        (tmp_path / path).chmod(0o755)

    for name in ("apt-get", "dpkg-query", "useradd", "usermod", "chown", "systemctl"):
        script(f"bin/{name}", LOGGING)
    script("bin/id", "#!/bin/sh\necho 0\n")
    script("bin/getent", '#!/bin/sh\n[ "$1" = group ] || grep -q ^useradd "$CALLS"\n')
    script("usr/bin/python3", LOGGING)
    script("opt/teascout/venv/bin/python", LOGGING)

    def install(board, release, *options):
        if board:
            script("proc/device-tree/model", f"{board}\0")
            script("etc/nv_tegra_release", "# R{} (release), REVISION: {}, GCID: 1, BOARD: generic\n".format(*release))
        environment = os.environ | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "CALLS": str(tmp_path / "calls")}
        command = [REPOSITORY / "systemd/install.sh", "--root", tmp_path, *options]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return install


@pytest.mark.parametrize(
    ("board", "release", "words"),
    [
        ("NVIDIA Jetson Nano Developer Kit", (32, "7.4"), "Jetson Nano Developer Kit has JetPack 4"),
        ("NVIDIA Jetson Xavier NX", (35, "4.1"), "Xavier NX has JetPack 5"),
        (ORIN, (36, "4.0"), "has JetPack 6.1 (Jetson Linux 36.4.0), and Teascout needs 6.2 or later; flash"),
        (None, None, "not a Jetson"),
    ],
)
def test_an_older_board_is_refused_by_name_before_anything_changes(install, tmp_path, board, release, words):
    done = install(board, release)
    assert (done.returncode, words in done.stderr, (tmp_path / "calls").exists()) == (1, True, False)


@pytest.mark.parametrize("release", [(36, "4.3"), (38, "2.0")])
def test_installing_again_keeps_the_settings_and_a_further_camera_gets_its_own(install, tmp_path, release):
    assert install(ORIN, release).returncode == 0
    with (settings := tmp_path / "etc/teascout/main.toml").open("a") as file:
        file.write("max_fps = 5\n")
    assert install(ORIN, release).returncode == install(ORIN, release, "--name", "left").returncode == 0
    calls = (tmp_path / "calls").read_text()
    assert (calls.count("useradd"), settings.read_text().endswith("5\n"), settings.stat().st_mode & 0o777) == (
        1,
        True,
        0o600,
    )
    for call in ("venv --system-site-packages", "[tensorrt]", "--groups video", "restart teascout-node@left"):
        assert call in calls
    left = load_settings(settings.with_name("left.toml"), {})
    assert (left.bind, left.camera_name, str(left.state)) == ("tcp://127.0.0.1:5557", "left", "/var/lib/teascout/left")
