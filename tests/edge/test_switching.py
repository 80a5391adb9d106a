"""Bundles from the dashboard, over a real link to a real node's loop."""

import hashlib
import threading
from contextlib import closing, contextmanager
from dataclasses import replace

import cv2
import pytest

from edge import node as node_module
from edge import switching
from edge.assembly import assembled
from edge.dashboard import receiver, rollout
from edge.delivery import courier, protocol
from edge.delivery.inbox import Inbox
from edge.link.keys import Keys, Ticket
from edge.node import Node
from edge.settings import Settings
from engine.bundle import Bundle
from engine.runtime.arrays import pack_arrays, unpack_arrays
from tests.support.cameras import robot_camera
from tests.support.office import open_office
from tests.support.processes import assert_one_line_error, edge, free_endpoint, wait_until
from tests.support.spotter import canopy_with, write_spotter
from tests.support.standin_control import standin
from tests.support.system_parts import Wire


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(courier, "LONGEST_RETRY_S", 0.2)
    monkeypatch.setattr(node_module, "STATUS_EVERY_S", 0.1)
    monkeypatch.setattr(receiver, "TICK_S", 0.1)
    monkeypatch.setattr(switching, "TRIAL_FRAMES", 3)


@pytest.fixture(scope="module")
def adapted(tmp_path_factory):
    return write_spotter(tmp_path_factory.mktemp("adapted") / "adapted.bundle", "rust")


@contextmanager
def patrolling(state, dashboard, model, **settings):
    stop, view = threading.Event(), canopy_with([(100, 90)], 240, 180)
    with robot_camera(lambda number: cv2.add(view, (number % 2,) * 3), fps=10) as (camera, _):
        own = {"camera": camera, "state": state, "dashboard": dashboard, "model": model, "node_name": "rover"}
        with assembled(Settings(**own, bind="tcp://127.0.0.1:*", **settings), frozenset(), stop) as parts:
            (thread := threading.Thread(target=Node(parts, stop).run, args=(0, 1))).start()
            try:
                yield parts
                assert thread.is_alive()
            finally:
                stop.set()
                thread.join()


def send(office, path):
    (row,) = wait_until(lambda: office.get("nodes"))
    held = office.client.post("/api/bundles", content=path.read_bytes()).json()
    office.send("POST", "orders", sha256=held["sha256"], cameras=[{"node": row["node"]}])
    return held["model"]


def outcome(office):
    wait_until(lambda: office.get("nodes")[0]["order"]["state"] in protocol.ORDER_ENDINGS)
    (row,) = office.get("nodes")
    return row["order"]["state"], row["status"]["model"], row["order"]["reason"]


def test_a_paired_node_resumes_a_bundle_over_restarts_switches_and_keeps_it(tmp_path, spotter, adapted, monkeypatch):
    state, bind, offsets, chunk_for = tmp_path / "node", free_endpoint(), [], rollout.chunk_for

    def cutting_the_link_once(store, node, fetch):
        offsets.append(fetch.offset)
        wire.is_cut |= len(offsets) == 3
        return chunk_for(store, node, fetch)

    monkeypatch.setattr(protocol, "CHUNK_BYTES", 16 << 10)
    monkeypatch.setattr(rollout, "chunk_for", cutting_the_link_once)
    with closing(Wire(bind)) as wire:
        Keys(tmp_path / "office").admit("node", "north", wire.endpoint, tmp_path / "ticket")
        Keys(state).accept(Ticket.load(tmp_path / "ticket"))
        with open_office(tmp_path / "office", bind.replace("127.0.0.1", "0.0.0.0")) as office:
            with patrolling(state, wire.endpoint, spotter):
                wait_until(lambda: office.get("nodes"))
            assert_one_line_error(edge("send", adapted, "south", "--state", office.store.folder), "it knows north")
            assert edge("send", adapted, "north", "--state", office.store.folder).returncode == 0
            assert office.get("nodes")[0]["order"]["state"] == "waiting"
            with patrolling(state, wire.endpoint, spotter) as parts:
                wait_until(lambda: parts.courier.state == "lost" and wire.is_cut)
        wire.is_cut, new = False, Bundle.load(adapted).id
        with open_office(tmp_path / "office", bind.replace("127.0.0.1", "0.0.0.0")) as office:
            with patrolling(state, wire.endpoint, spotter):
                assert outcome(office) == ("running", new, None)
            assert (offsets.count(0), offsets == sorted(offsets)) == (1, True)
    for model, running in ((spotter, new), (None, Bundle.load().id)):  # until its own settings name another
        with patrolling(state, "none", model) as parts:
            assert parts.composer.model == running


def test_a_node_goes_back_from_a_bundle_that_fails_and_its_patrol_goes_on(tmp_path, spotter, adapted, monkeypatch):
    good, own = Bundle.load(adapted), Bundle.load(spotter).id
    replace(good, detector=replace(good.detector, graph=b"no network")).save(tmp_path / "broken.bundle")
    reference = unpack_arrays(good.classifier.reference)
    reference["damage"] *= 2
    wrong = replace(good.classifier, reference=pack_arrays(**reference))
    replace(good, classifier=wrong).save(tmp_path / "wrong.bundle")
    with (
        open_office(tmp_path / "office") as office,
        patrolling(tmp_path / "node", office.running.endpoint, spotter) as parts,
    ):
        for name, why in (("broken", "network"), ("wrong", "reference outputs")):
            send(office, tmp_path / f"{name}.bundle")
            state, model, reason = outcome(office)
            assert (state, model, why in reason) == ("failed", own, True), reason

        monkeypatch.setattr(switching, "TRIAL_FRAMES", 10**6)
        new = send(office, adapted)
        wait_until(lambda: parts.composer.model == new)
        parts.pipeline.diagnoser.runner.closed = True  # as a GPU that fails
        state, _, reason = outcome(office)
        assert (state, "failed on a frame" in reason) == ("failed", True)
        wait_until(lambda: office.get("nodes")[0]["status"]["model"] == own)
        assert list((tmp_path / "node" / "models").glob("*.bundle")) == []


def test_on_the_tensorrt_standin_a_second_engine_is_built_beside_the_first_and_nothing_leaks(
    tmp_path, spotter, adapted
):
    with (
        standin(),
        open_office(tmp_path / "office") as office,
        patrolling(tmp_path / "node", office.running.endpoint, spotter, backend="tensorrt", precision="fp32"),
    ):
        new = send(office, adapted)
        assert outcome(office) == ("running", new, None)
        assert office.get("nodes")[0]["status"]["backend"] == "tensorrt"


def test_an_inbox_refuses_what_it_cannot_trust(tmp_path):
    content = b"a bundle"
    sha256 = hashlib.sha256(content).hexdigest()

    def after(inbox, id, size, sent):
        inbox.offer(id, sha256, size)
        inbox.take(id, 0, sent)
        return inbox.report()["state"], inbox.report()["reason"] or ""

    inbox = Inbox(tmp_path, None)
    assert "checksum" in after(inbox, "1", 8, b"a bungle")[1]
    assert "no longer" in after(inbox, "2", 8, b"")[1]
    assert "limit of 256 MiB" in after(inbox, "3", 1 << 40, content)[1]
    assert "accept_models" in after(Inbox(tmp_path / "closed", None, accepts=False), "4", 8, content)[1]
    with pytest.raises(ValueError, match="checksum"):
        inbox.offer("5", "../../keys", 8)
    assert after(inbox, "6", 8, content) == ("building", "")
    assert [bool(Inbox(tmp_path, None).to_build()) for _ in range(3)] == [True, True, False]  # each time it is killed
    assert "died 2 times" in Inbox(tmp_path, None).report()["reason"]
