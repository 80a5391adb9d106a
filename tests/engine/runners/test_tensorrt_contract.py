import platform
import shutil
import subprocess
import sys

import pytest

from tests.support.nvidia_bindings import VERSIONS, install_bindings
from tests.support.processes import REPOSITORY
from tests.support.standin_control import STANDIN, standin_environment

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64") or not shutil.which("gcc"),
    reason="NVIDIA's bindings are for x86-64 Linux, and their placeholder libraries need gcc",
)


def departures(version, standin=STANDIN):
    bindings = install_bindings(version)
    paths = {"PYTHONPATH": f"{standin}:{STANDIN}:{bindings}", "LD_LIBRARY_PATH": str(bindings)}
    command = [sys.executable, "-m", "tests.support.tensorrt_contract"]
    output = subprocess.check_output(command, env=standin_environment(version) | paths, cwd=REPOSITORY, text=True)
    *found, last = output.splitlines()
    assert last == f"checked {version}"
    return found


@pytest.mark.parametrize("version", VERSIONS)
def test_all_that_we_use_is_in_nvidias_bindings(version):
    assert departures(version) == []


def test_the_check_notices_a_departure(tmp_path):
    source = (STANDIN / "tensorrt.py").read_text()
    mistakes = {
        "def execute_async_v3": "def execute_async_v2",
        ", ignore_mismatch: bool": "",
        "name: str, memory: int": "name: str, memory: str",
        "0 if _STRONG else 1": "1",
    }
    for right, wrong in mistakes.items():
        source = source.replace(right, wrong)
    (tmp_path / "tensorrt.py").write_text(source)
    assert len(departures(VERSIONS[-1], tmp_path)) == len(mistakes)
