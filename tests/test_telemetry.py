import os
import subprocess
import sys

import pytest

from tests.support.processes import REPOSITORY

PACKAGES = ("benchmarks", "calibrate", "edge", "engine", "train")
SOURCES = sorted(path for package in PACKAGES for path in (REPOSITORY / package).rglob("*.py"))
USERS = [path for path in SOURCES if "import onnxruntime" in path.read_text() or "from onnxruntime" in path.read_text()]
WATCH = """
import importlib, os, sys

class Watch:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
            os._exit(0)

sys.meta_path.insert(0, Watch())
importlib.import_module(sys.argv[1])
"""


@pytest.mark.parametrize("module", [".".join(path.relative_to(REPOSITORY).with_suffix("").parts) for path in USERS])
def test_telemetry_is_off_before_onnx_runtime_loads(module):
    bare = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    printed = subprocess.check_output([sys.executable, "-c", WATCH, module], env=bare, cwd=REPOSITORY, text=True)
    assert printed.split() == ["1"]
