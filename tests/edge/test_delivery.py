"""The courier and the receiver, over real sockets."""

import json
import shutil
import sqlite3
import threading
from contextlib import closing, contextmanager

import pytest
import zmq
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from edge.clock import Clock
from edge.dashboard.database import opened_database
from edge.dashboard.receiver import Receiver
from edge.dashboard.schema import metadata
from edge.dashboard.store import Store
from edge.delivery import courier as courier_module
from edge.delivery import protocol
from edge.delivery.courier import Courier
from edge.delivery.outbox import Outbox, Parcel
from edge.link import sockets
from edge.link.keys import Keys, Ticket
from edge.state import StateError
from tests.support.processes import free_endpoint, wait_until
from tests.support.records import JPEG, clock, coverage, envelope, finding, id_of
from tests.support.system_parts import Wire, fill_disk, small_disk


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(courier_module, "LONGEST_RETRY_S", 0.2)
    monkeypatch.setattr(courier_module, "BUSY_S", 0.1)


@pytest.fixture
def office(tmp_path):
    (tmp_path / "office").mkdir()
    return tmp_path / "office"


@contextmanager
def receiving(state, bind="tcp://127.0.0.1:*"):
    stop = threading.Event()
    with opened_database(state, create=True) as engine, closing(Receiver(bind, Store(engine), Keys(state))) as receiver:
        thread = threading.Thread(target=receiver.serve, args=(stop,))
        thread.start()
        try:
            yield receiver
        finally:
            stop.set()
            thread.join()


@contextmanager
def sending(state, endpoint, parcels=()):
    state.mkdir(exist_ok=True)
    with closing(Outbox(state / "outbox", 100)) as outbox:
        outbox.add(parcels)
        with closing(Courier(endpoint, outbox, Keys(state), Clock(), "rover-1")) as courier:
            yield outbox, courier


def deliver(state, receiver, parcels=()):
    with sending(state, receiver.endpoint, parcels) as (outbox, courier):
        wait_until(lambda: courier.state == "connected" and not outbox.waiting(1, 1))
        return outbox


def ask(state, sql):
    with closing(sqlite3.connect(state / "dashboard.sqlite")) as database:
        return database.execute(sql).fetchall()


def test_the_migrations_make_the_schema_and_a_newer_one_is_refused(office):
    with opened_database(office, create=True) as engine, engine.begin() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StateError, match="newer release"), opened_database(office):
        pass


def test_each_record_is_stored_once_even_from_a_reinstalled_node(tmp_path, office):
    first, second = [finding(), coverage()], [finding(), coverage()]
    with receiving(office) as receiver:
        deliver(tmp_path / "node", receiver, first * 2)
        deliver(tmp_path / "reinstalled", receiver, second + first)
    assert ask(office, "SELECT id FROM findings ORDER BY n") == [(id_of(first[0]),), (id_of(second[0]),)]
    assert ask(office, "SELECT status, sum(count) FROM view_counts GROUP BY 1") == [("diseased", 2), ("healthy", 38)]
    assert ask(office, "SELECT node, camera FROM nodes") == [("rover-1", "left")]


def test_better_evidence_replaces_worse_in_any_order_but_only_from_its_own_node(tmp_path, office):
    revisions = [finding(JPEG + bytes([number]), id="a", revision=number, looks=number) for number in range(3)]
    with receiving(office) as receiver:
        for parcel in (revisions[0], revisions[2], revisions[1], finding(id="a", revision=9, node="rover-2")):
            deliver(tmp_path / "node", receiver, [parcel])
    assert ask(office, "SELECT looks, jpeg FROM findings JOIN pictures ON n = finding") == [(2, JPEG + b"\2")]


def test_bad_records_are_set_aside_and_newer_ones_wait_without_blocking_the_rest(tmp_path, office):
    rejected = [
        Parcel("finding", b"\xff{"),
        Parcel("finding", b"[" * 100_000),
        finding(id="../../escape"),
        finding(position={"lat": 94.2, "lon": 26.7}),
        finding(confidence=float("nan")),
        finding(time="0001-01-01T00:00:00+05:00"),
        finding(picture=b"GIF89a"),
        finding(source="x" * protocol.MAX_BODY_BYTES),
        finding(picture=JPEG + bytes(protocol.MAX_PART_BYTES)),
    ]
    with receiving(office) as receiver:
        outbox = deliver(
            tmp_path / "node", receiver, [*rejected, finding(v=2), Parcel("soil", b"{}"), finding(id="ok")]
        )
    assert (ask(office, "SELECT id FROM findings"), outbox.rejected, outbox.backlog) == ([("ok",)], len(rejected), 2)


def test_a_peer_that_talks_nonsense_holds_nobody_up(tmp_path, office):
    head = json.dumps({"v": 1, "node": "n", "outbox": "o"}).encode()
    nonsense = [[b""], [b"records", b"{"], [b"records", head, b"finding"], [b"hello", b"[]"], [b"status", b"7"]]
    with receiving(office) as receiver, zmq.Context() as context, context.socket(zmq.DEALER) as peer:
        peer.linger = 0
        peer.connect(receiver.endpoint)
        for parts in nonsense:
            peer.send_multipart(parts)
        assert [peer.recv_multipart()[0] for _ in range(4)] == [b"refused"] * 4
        peer.send(bytes(protocol.MAX_PART_BYTES + 1))
        deliver(tmp_path / "node", receiver, [finding()])
    assert ask(office, "SELECT count(*) FROM findings") == [(1,)]


@pytest.mark.parametrize("loss", ["restored from a backup", "begun again"])
def test_a_dashboard_that_lost_records_gets_them_again(tmp_path, office, loss):
    endpoint = free_endpoint()
    for number in range(2):
        with receiving(office, endpoint) as receiver:
            deliver(tmp_path / "node", receiver, [finding(), finding(recording="video", analysis="a")])
        shutil.copytree(office, tmp_path / f"backup{number}")
    shutil.rmtree(office)
    shutil.copytree(tmp_path / "backup0", office) if "backup" in loss else office.mkdir()
    with receiving(office, endpoint) as receiver:
        deliver(tmp_path / "node", receiver)
    assert ask(office, "SELECT count(*) FROM findings") == [(4,)]


def test_a_file_counts_in_the_way_it_was_last_processed(tmp_path, office):
    old, new = ([kind(recording="video", analysis=way) for kind in (finding, coverage)] for way in "ab")
    with receiving(office) as receiver:
        for parcels, way in ((old, "a"), (new, "b"), (old, "a"), (old + new, "b")):
            deliver(tmp_path / "node", receiver, parcels)
            for table in ("findings", "coverage"):
                assert ask(office, f"SELECT analysis FROM {table} WHERE NOT superseded") == [(way,)]


def test_times_are_put_right_once_the_true_time_is_known(tmp_path, office):
    unset = {"time": "1970-01-01T00:00:20.000Z", "clock_ok": False, "mono_ms": 20_000}
    before = [finding(id="early", **unset), finding(id="other-boot", boot="b0", **unset)]
    behind = finding(id="behind", time="2026-06-01T00:00:00.000Z", mono_ms=30_000)
    correction = clock(time="2027-01-02T08:00:00.000Z", mono_ms=80_000)
    with receiving(office) as receiver:
        deliver(tmp_path / "node", receiver, [*before, behind, correction])
        deliver(tmp_path / "node", receiver, [finding(id="late", **unset)])
    assert ask(office, "SELECT id, datetime(time_ms / 1000, 'unixepoch'), clock_ok FROM findings ORDER BY n") == [
        ("early", "2027-01-02 07:59:00", 1),
        ("other-boot", "1970-01-01 00:00:20", 0),
        ("behind", "2027-01-02 07:59:10", 1),
        ("late", "2027-01-02 07:59:00", 1),
    ]


def test_a_dashboard_with_a_full_disk_acknowledges_nothing(tmp_path):
    with small_disk(tmp_path / "disk", 4) as office, receiving(office) as receiver:
        filler = fill_disk(office)
        with sending(tmp_path / "node", receiver.endpoint, [finding(JPEG + bytes(10**6))]) as (outbox, courier):
            wait_until(lambda: "disk is full" in (courier.trouble or ""))
            assert outbox.backlog == 1
            filler.unlink()
            wait_until(lambda: not outbox.backlog)
        assert ask(office, "SELECT count(*) FROM findings") == [(1,)]


def test_a_link_that_goes_silent_is_noticed_and_mended(tmp_path, office, monkeypatch):
    monkeypatch.setattr(sockets, "HEARTBEAT_MS", 100)
    monkeypatch.setattr(sockets, "HEARTBEAT_TIMEOUT_MS", 1000)
    monkeypatch.setattr(courier_module, "WELCOME_S", 1)
    with receiving(office) as receiver, closing(Wire(receiver.endpoint)) as wire:
        wire.is_cut = True
        with sending(tmp_path / "node", wire.endpoint) as (outbox, courier):
            wait_until(lambda: courier.trouble)
            assert courier.state == "never reached"
            wire.is_cut = False
            wait_until(lambda: courier.state == "connected")
            wire.is_silent = True
            wait_until(lambda: courier.state == "lost")
            outbox.add([finding()])
            wire.is_silent = False
            wait_until(lambda: not outbox.backlog)


def test_previews_are_asked_for_and_statuses_are_noted(tmp_path, office):
    with receiving(office) as receiver, sending(tmp_path / "node", receiver.endpoint) as (_, courier):

        def is_asked():
            courier.pass_on(protocol.STATUS, envelope(fps=9))
            return not receiver.preview("rover-1", "left") and courier.is_watched

        assert not courier.is_watched
        wait_until(is_asked)
        courier.pass_on(protocol.PREVIEW, envelope(), JPEG)
        assert wait_until(lambda: receiver.preview("rover-1", "left")).jpeg == JPEG
    assert ask(office, "SELECT json_extract(status, '$.fps') FROM nodes") == [(9,)]


def test_off_loopback_only_a_paired_key_stores_and_its_name_is_the_nodes(tmp_path, office):
    node = tmp_path / "node"
    with (
        receiving(office, "tcp://0.0.0.0:*") as receiver,
        closing(Wire(receiver.endpoint)) as wire,
    ):
        with sending(tmp_path / "keyless", wire.endpoint, [finding()]) as (_, courier):
            wait_until(lambda: courier.trouble)
        wire.overheard = b""
        Keys(office).admit("node", "north-rover", wire.endpoint, tmp_path / "ticket")
        Keys(node).accept(Ticket.load(tmp_path / "ticket"))
        with sending(node, wire.endpoint, [finding(id="paired", node="impostor")]) as (outbox, courier):
            wait_until(lambda: not outbox.backlog)
            Keys(office).revoke("north-rover")
            outbox.add([finding()])
            wait_until(lambda: "refuses this node's key" in (courier.trouble or ""))
        Keys(office).admit("subscriber", "onlooker", wire.endpoint, tmp_path / "other")
        Keys(node).accept(Ticket(**vars(Ticket.load(tmp_path / "other")) | {"server": "dashboard"}))
        with sending(node, wire.endpoint) as (outbox, courier):
            wait_until(lambda: "refuses this node's key" in (courier.trouble or ""))
    assert (ask(office, "SELECT id, node FROM findings"), outbox.backlog) == ([("paired", "north-rover")], 1)
    assert b"leaf_rust" not in wire.overheard
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "ticket", Keys(office).path, Keys(node).path)} == {
        0o600
    }
