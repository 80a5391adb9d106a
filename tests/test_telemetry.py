import fcntl
import os
import re
import socket
import struct
import subprocess
import sys

import pytest

from tests.support.processes import DEADLINE_S, REPOSITORY, client_of, dashboard, edge
from tests.support.system_parts import need_program, running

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
# A network with loopback alone, so that a leak is seen and still reaches nobody.
ISOLATED = "unshare", "--map-root-user", "--net"
TRACING = "--follow-forks", "--seccomp-bpf", "--trace=connect,sendto,sendmsg,sendmmsg", "--string-limit=0"
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
RECEIVER_PORT = 5556


def without_the_switch():
    return {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}


def use_each_program(folder):
    """Runs under strace, in the isolated network. Prints the port of the pages."""
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    photo = f"{folder}/IMG_0.jpg"
    with (
        dashboard(f"{folder}-office", f"tcp://127.0.0.1:{RECEIVER_PORT}") as (office, endpoint),
        client_of(office.address) as client,
        open(photo, "rb") as file,
    ):
        client.post("/api/photos", content=file.read()).raise_for_status()
        edge("run", "--camera", folder, "--dashboard", endpoint).check_returncode()
        edge("diagnose", photo).check_returncode()
        assert client.get("/api/nodes").json()
        office.terminate()  # a library may report as it unloads
        office.wait(DEADLINE_S)
    print(office.address.rpartition(":")[2])


@pytest.mark.parametrize("module", [".".join(path.relative_to(REPOSITORY).with_suffix("").parts) for path in USERS])
def test_telemetry_is_off_before_onnx_runtime_loads(module):
    bare = without_the_switch()
    printed = subprocess.check_output([sys.executable, "-c", WATCH, module], env=bare, cwd=REPOSITORY, text=True)
    assert printed.split() == ["1"]


def test_a_node_a_dashboard_and_a_diagnosis_reach_only_the_addresses_that_they_were_given(photos, tmp_path):
    """strace sees native code too. Looking up a name shows as a connection to a name server or to systemd's."""
    strace, trace, home = need_program("strace"), tmp_path / "trace", tmp_path / "home"
    if subprocess.run([*ISOLATED, strace, "true"], capture_output=True).returncode:
        pytest.skip("needs the right to make a network namespace and to trace in it")
    home.mkdir()
    bare = without_the_switch() | {"HOME": str(home), "XDG_CACHE_HOME": str(home / ".cache")}
    script = f"from tests.test_telemetry import use_each_program; use_each_program({str(photos)!r})"
    command = *ISOLATED, strace, *TRACING, f"--output={trace}", sys.executable, "-c", script
    with running(*command, env=bare, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True) as process:
        pages_port = process.communicate(timeout=2 * DEADLINE_S)[0].strip()
    assert process.returncode == 0
    calls = trace.read_text()
    reached = set(re.findall(r'sin6?_port=htons\((\d+)\)[^"]*"([^"]*)"', calls))
    assert reached == {(str(RECEIVER_PORT), "127.0.0.1"), (pages_port, "127.0.0.1")}  # the first is libzmq's
    assert "resolve" not in calls
    assert not list(home.rglob("Microsoft"))  # where the telemetry keeps its id for the device
