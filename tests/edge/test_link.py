import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from edge.link.endpoints import LinkError, local_endpoint
from edge.link.publisher import Publisher
from edge.link.subscriber import listen
from tests.support.processes import free_endpoint, receive, subscriber

COUNT = 3000
TINY_BUFFERS = {"rcvhwm": 1, "rcvbuf": 4096}


def publish_all(publisher):
    with closing(publisher):
        assert publisher.subscribers(wait_ms=10_000) == 1
        for number in range(COUNT):
            publisher.publish("diagnosis", {"seq": number, "padding": "x" * 1000})


@pytest.mark.parametrize("transport", ["tcp", "ipc"])
def test_a_slow_subscriber_loses_nothing(tmp_path, transport):
    endpoint = free_endpoint() if transport == "tcp" else f"ipc://{tmp_path}/node"
    publisher = Publisher(endpoint, threading.Event(), lossless=True)
    with subscriber(endpoint, rcvtimeo=10_000, **TINY_BUFFERS) as sub, ThreadPoolExecutor(1) as pool:
        sending = pool.submit(publish_all, publisher)
        for number in range(COUNT):
            time.sleep(0.5 if number in (0, COUNT - 20) else 0)
            assert receive(sub)[1]["seq"] == number
        sub.close()
        sending.result()
    assert not publisher.gave_up


@pytest.mark.timeout(20)
@pytest.mark.parametrize(("lossless", "patience_s"), [(False, 60), (True, 0.3)])
def test_a_stalled_subscriber_is_not_waited_for_without_end(lossless, patience_s):
    publisher = Publisher(free_endpoint(), threading.Event(), lossless, patience_s)
    with subscriber(publisher.endpoint, **TINY_BUFFERS):
        publish_all(publisher)
    assert publisher.gave_up == lossless


def test_a_subscriber_that_leaves_is_not_counted():
    with closing(Publisher(free_endpoint(), threading.Event(), lossless=False)) as publisher:
        with subscriber(publisher.endpoint, b"diag"):
            assert publisher.subscribers(wait_ms=10_000) == 1
        assert publisher.subscribers(wait_ms=10_000) == 0


def test_a_listener_reports_gaps_and_passes_over_strangers(caplog):
    stop = threading.Event()
    with (
        closing(Publisher(free_endpoint(), stop, lossless=True)) as publisher,
        closing(listen(publisher.endpoint, stop)) as messages,
        ThreadPoolExecutor(1) as pool,
    ):
        heard = pool.submit(lambda: [next(messages)[1]["seq"] for _ in range(2)])
        publisher.subscribers(wait_ms=10_000)
        for message in ({"run": "a", "seq": 1}, {"other": "program"}, {"run": "a", "seq": 5}):
            publisher.publish("diagnosis", message)
        assert heard.result(10) == [1, 5]
    assert "missed 3 diagnosis messages" in caplog.text


@pytest.mark.parametrize(
    ("typed", "used"),
    [("tcp://localhost:1", "tcp://127.0.0.1:1"), ("tcp://[::1]:*", "tcp://[::1]:*"), ("ipc://a", "ipc://a")],
)
def test_local_endpoints(typed, used):
    assert local_endpoint(typed) == used


@pytest.mark.parametrize(
    "typed", ["tcp://*:1", "tcp://0.0.0.0:1", "tcp://eth0:1", "tcp://127.0.0.1:70000", "localhost"]
)
def test_other_endpoints_are_refused(typed):
    with pytest.raises(LinkError):
        local_endpoint(typed)


def test_a_path_that_another_node_serves_is_refused(tmp_path):
    arguments = f"ipc://{tmp_path}/node", threading.Event(), False
    with closing(Publisher(*arguments)), pytest.raises(LinkError, match="already in use"):
        Publisher(*arguments)
    Publisher(*arguments).close()
