"""Real programs and real faults: an RTSP server, gpsd, a disk that fills and a link that is cut."""

import os
import selectors
import shutil
import signal
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

SYSTEM_PYTHON = "/usr/bin/python3"
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
HOW_TO_GET = "`make system-parts` installs it"


def need_program(name):
    return shutil.which(name, path=SYSTEM_PATH) or pytest.skip(f"needs {name}; {HOW_TO_GET}")


@contextmanager
def running(*command, **options):
    """Ends with all that it has started."""
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def rtsp_camera(port, *video):
    need_program("python3")
    script = Path(__file__).with_name("rtsp_server.py")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with running(SYSTEM_PYTHON, "-I", script, port, *video, **pipes) as server:
        if not server.stdout.readline():
            pytest.skip(f"needs GStreamer's RTSP server; {HOW_TO_GET}")
        yield server


@contextmanager
def gpsd(port, log):
    """Replays `log` for ever, through gpsfake and a real gpsd."""
    need_program("gpsd")
    command = need_program("gpsfake"), "--quiet", "--nowait", "--port", port, "--cycle", 0.05, log
    with running(*command, env={"PATH": SYSTEM_PATH}, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        yield process


@contextmanager
def small_disk(folder, megabytes):
    folder.mkdir(exist_ok=True)
    mounting = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "teascout-test", folder]
    if subprocess.run(mounting, capture_output=True).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill_disk(folder):
    with suppress(OSError), (folder / "filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    return folder / "filler"


class Wire:
    """A TCP relay on loopback. It can be `cut`, or go silent with its connections open, as Wi-Fi does."""

    def __init__(self, endpoint):
        self._target = "127.0.0.1", int(endpoint.rpartition(":")[2])
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.endpoint = f"tcp://127.0.0.1:{self._listener.getsockname()[1]}"
        self.is_cut = self.is_silent = self._is_closing = False
        self.overheard = b""
        self._thread = threading.Thread(target=self._relay, daemon=True)
        self._thread.start()

    def close(self):
        self._is_closing = True
        self._thread.join()

    def _relay(self):
        peers = {}
        with selectors.DefaultSelector() as ready, self._listener:

            def drop(end):
                for side in (end, peers[end]):
                    ready.unregister(side)
                    peers.pop(side)
                    side.close()

            ready.register(self._listener, selectors.EVENT_READ)
            while not self._is_closing:
                for key, _ in ready.select(0.01):
                    if key.fileobj is self._listener:
                        self._accept(ready, peers)
                    elif key.fileobj in peers and not self._pass_on(key.fileobj, peers[key.fileobj]):
                        drop(key.fileobj)
                while peers and (self.is_cut or self._is_closing):
                    drop(next(iter(peers)))
            while peers:
                drop(next(iter(peers)))

    def _accept(self, ready, peers):
        near = self._listener.accept()[0]
        try:
            far = socket.create_connection(self._target, 5)
        except OSError:
            near.close()
            return
        near.settimeout(5)
        peers |= {near: far, far: near}
        for end in (near, far):
            ready.register(end, selectors.EVENT_READ)

    def _pass_on(self, source, sink):
        with suppress(OSError):
            piece = source.recv(1 << 16)
            self.overheard += piece[: max((1 << 20) - len(self.overheard), 0)]
            if not (self.is_silent or self.is_cut):
                sink.sendall(piece)
            return bool(piece)
        return False
