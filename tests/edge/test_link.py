import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import zmq

from edge.link import sockets
from edge.link import subscriber as subscriber_module
from edge.link.endpoints import Endpoint, LinkError
from edge.link.keys import Keys, Ticket
from edge.link.publisher import Publisher
from edge.link.subscriber import listen
from tests.support.processes import free_endpoint, receive, subscriber, wait_until

COUNT = 3000
TINY_BUFFERS = {"rcvhwm": 1, "rcvbuf": 4096}


def publish_all(publisher):
    with closing(publisher):
        wait_until(publisher.subscribers)
        for number in range(COUNT):
            publisher.publish("diagnosis", {"run": "a", "seq": number, "padding": "x" * 1000})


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
        wait_until(publisher.subscribers)
        for message in ({"run": "a", "seq": 1}, {"other": "program"}, {"run": "a", "seq": 5}):
            publisher.publish("diagnosis", message)
        assert heard.result(10) == [1, 5]
    assert "missed 3 diagnosis messages" in caplog.text


@pytest.mark.parametrize(
    ("typed", "used"),
    [("tcp://localhost:1", "tcp://127.0.0.1:1"), ("tcp://[::1]:*", "tcp://[::1]:*"), ("ipc://a", "ipc://a")],
)
def test_local_endpoints(typed, used):
    assert Endpoint.parse(typed) == Endpoint(used, is_local=True)


@pytest.mark.parametrize("typed", ["tcp://*:1", "tcp://0.0.0.0:1", "tcp://[::]:1", "tcp://127.0.0.1.office.test:1"])
def test_other_endpoints_need_keys(typed, tmp_path):
    with pytest.raises(LinkError, match="needs a key"):
        Keys(tmp_path).ticket_for("dashboard", Endpoint.parse(typed))


@pytest.mark.parametrize("typed", ["tcp://127.0.0.1:70000", "localhost", "tcp://127.0.0.1:1;office.test:1"])
def test_what_is_no_endpoint_is_refused(typed):
    with pytest.raises(LinkError, match="not a ZeroMQ endpoint"):
        Endpoint.parse(typed)


def test_off_loopback_only_a_paired_subscriber_reads_and_only_until_it_is_revoked(tmp_path):
    keys, endpoint = Keys(tmp_path), free_endpoint()

    def keyed(name):
        keys.admit("subscriber", name, endpoint, tmp_path / name)
        ticket = Ticket.load(tmp_path / name)
        own = {"curve_publickey": ticket.public_key.encode(), "curve_secretkey": ticket.secret_key.encode()}
        return {"curve_serverkey": ticket.server_key.encode(), **own}

    def publish_until_heard(sub, word):
        wait_until(lambda: publisher.publish("status", {"word": word}) or (sub.poll(20) and word in str(receive(sub))))

    staying, leaving = keyed("staying"), keyed("leaving")
    unknown = staying | dict(zip(("curve_publickey", "curve_secretkey"), zmq.curve_keypair(), strict=True))
    with (
        closing(Publisher(endpoint.replace("127.0.0.1", "*"), threading.Event(), False, keys=keys)) as publisher,
        subscriber(endpoint) as keyless,
        subscriber(endpoint, **unknown) as stranger,
        subscriber(endpoint, **staying) as stays,
        subscriber(endpoint, **leaving) as leaves,
    ):
        publish_until_heard(leaves, "before")
        Keys(tmp_path).revoke("leaving")
        publish_until_heard(stays, "after")
        while leaves.poll(300):
            assert receive(leaves)[1] == {"word": "before"}
        assert not keyless.poll(0)
        assert not stranger.poll(0)


def test_a_subscription_outlives_an_oversized_message(monkeypatch):
    monkeypatch.setattr(subscriber_module, "MAX_PART_BYTES", 1000)
    monkeypatch.setattr(subscriber_module, "RECONNECT_WITHIN_S", 0.2)
    stop = threading.Event()
    with (
        closing(Publisher(free_endpoint(), stop, lossless=False)) as publisher,
        closing(listen(publisher.endpoint, stop)) as messages,
        ThreadPoolExecutor(1) as pool,
    ):
        heard = pool.submit(next, messages)
        wait_until(publisher.subscribers)
        publisher.publish("diagnosis", {"run": "a", "seq": 0, "padding": "x" * 2000})
        wait_until(lambda: publisher.publish("diagnosis", {"run": "a", "seq": 1}) or heard.done())
        assert heard.result()[1]["seq"] == 1


def test_a_lagging_subscriber_is_not_pinged_out_of_a_lossless_run(monkeypatch):
    monkeypatch.setattr(sockets, "HEARTBEAT_MS", 20)
    monkeypatch.setattr(sockets, "HEARTBEAT_TIMEOUT_MS", 100)
    stop = threading.Event()
    publisher = Publisher(free_endpoint(), stop, lossless=True)
    with closing(listen(publisher.endpoint, stop)) as messages, ThreadPoolExecutor(1) as pool:
        sending = pool.submit(publish_all, publisher)
        for number in range(COUNT):
            time.sleep(0.5 if number in (1, COUNT - 1200) else 0)
            assert next(messages)[1]["seq"] == number
        sending.result()


def test_a_path_that_another_node_serves_is_refused(tmp_path):
    arguments = f"ipc://{tmp_path}/node", threading.Event(), False
    with closing(Publisher(*arguments)), pytest.raises(LinkError, match="already in use"):
        Publisher(*arguments)
    Publisher(*arguments).close()
