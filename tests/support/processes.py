"""The real `edge` command, and a subscriber that uses nothing of ours."""

import csv
import io
import json
import socket
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import httpx2
import zmq

EDGE = Path(sys.executable).with_name("edge")
REPOSITORY = Path(__file__).parents[2]
DEADLINE_S = 120


def edge(*arguments, program=EDGE, **options):
    command = [program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE_S, **options)


@contextmanager
def started(*arguments, program=EDGE, **options):
    command = [program, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def assert_one_line_error(done, *words):
    assert done.returncode != 0
    assert "Traceback" not in done.stderr
    (line,) = [line for line in done.stderr.splitlines() if line.startswith("error: ")]
    assert done.stderr.splitlines()[-1] == line
    for word in words:
        assert word in line


def free_endpoint():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


@contextmanager
def subscriber(endpoint, topic=b"", **options):
    with zmq.Context() as context, context.socket(zmq.SUB) as sub:
        for name, setting in {"linger": 0, "rcvtimeo": DEADLINE_S * 1000, **options}.items():
            setattr(sub, name, setting)
        sub.subscribe(topic)
        sub.connect(endpoint)
        yield sub


def receive(sub):
    topic, body, *_ = sub.recv_multipart()
    return topic.decode(), json.loads(body)


def receive_next(sub, wanted, holds=lambda message: True):
    deadline = time.monotonic() + DEADLINE_S
    while time.monotonic() < deadline:
        topic, message = receive(sub)
        if topic == wanted and holds(message):
            return message
    raise TimeoutError(wanted)


def receive_until_ended(sub):
    messages = defaultdict(list)
    while not messages["status"] or messages["status"][-1]["state"] != "ended":
        topic, message = receive(sub)
        messages[topic].append(message)
    return messages


def run_to_end(camera, *options, **process_options):
    endpoint = free_endpoint()
    with (
        started(
            "run", "--camera", camera, "--bind", endpoint, "--wait-subscribers", 1, *options, **process_options
        ) as node,
        subscriber(endpoint) as sub,
    ):
        messages = receive_until_ended(sub)
        return messages, node.communicate(timeout=30)[1], node.returncode


def wait_until(holds, what="the condition"):
    deadline = time.monotonic() + DEADLINE_S
    while not (found := holds()):
        assert time.monotonic() < deadline, f"{what} never came"
        time.sleep(0.02)
    return found


@contextmanager
def dashboard(state, bind=None, *options):
    """Gives the process and its endpoint on loopback, once it is receiving. The process has the pages' `address`."""
    with started(
        "dashboard", "--state", state, "--bind", bind or "tcp://127.0.0.1:*", "--port", 0, *options
    ) as process:
        line = next(line for line in process.stderr if line.startswith(("receiving on", "error")))
        assert line.startswith("receiving"), line
        process.address = process.stdout.readline().split()[-1].rstrip("/")
        yield process, f"tcp://127.0.0.1:{line.split(';')[0].rpartition(':')[2]}"


def client_of(address, **options):
    return httpx2.Client(base_url=address, timeout=DEADLINE_S, trust_env=False, **options)


def exported(state, table="findings"):
    done = edge("export", "--state", state, "--format", "csv", "--table", table)
    assert done.returncode == 0, done.stderr
    return list(csv.DictReader(io.StringIO(done.stdout)))
