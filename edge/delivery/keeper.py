"""Records reach the disk before anyone hears of them. While the disk refuses them, they wait in memory."""

import logging
import sqlite3
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from edge.clock import WRONG_BY_S, Clock
from edge.delivery.outbox import Outbox, Parcel
from edge.delivery.worth import Appraiser
from edge.messages import CLOCK, Composer, Message, Record, to_json

HOLD_BYTES = 32 << 20
RETRY_S = 1.0
DROP_COUNTS = ("pictures_dropped", "records_dropped")

log = logging.getLogger(__name__)


class Kept(NamedTuple):
    parcel: Parcel
    message: Message | None  # None for what is not published


class Keeper:
    """Without an outbox, as in a trial on files, records pass straight through."""

    def __init__(self, outbox: Outbox | None, composer: Composer, clock: Clock) -> None:
        self._outbox, self._composer, self._clock = outbox, composer, clock
        self._appraiser = Appraiser()
        self._held: list[Kept] = []
        self._held_bytes, self._retry_at_s = 0, 0.0
        self._notes: dict[str, Any] = {}
        self._dropped: Counter[str] = Counter()  # from memory, and not yet noted in the outbox
        self._told_of = self.dropped()
        self._unset_in_boot = outbox.note("unset_clock") if outbox else None
        self._boot, self._offset_s = clock.boot, clock.offset_s
        self.trouble: str | None = None

    @property
    def held(self) -> int:
        return len(self._held)

    def dropped(self) -> dict[str, int]:
        return {name: self._dropped[name] + (self._outbox.note(name, 0) if self._outbox else 0) for name in DROP_COUNTS}

    def keep(self, records: Sequence[Record], memory: object = None, last_try: bool = False) -> list[Kept]:
        """What is now safe to publish, which may be from earlier calls. `memory` is stored with the records."""
        for record in records:
            message = self._composer.record(record)
            worth = self._appraiser.worth_of(message) if record.picture else 0.0
            body, revises = to_json(message).encode(), record.id if record.revision else None
            parcel = Parcel(record.topic, body, record.picture, not record.moment.taken, worth, revises)
            self._hold(Kept(parcel, None if record.revision else message))
            if parcel.is_live and not message["clock_ok"]:
                self._unset_in_boot = self._notes["unset_clock"] = message["boot"]
        if memory:
            self._notes["survey"] = memory
        self._watch_clock()
        if not self._held or (self._outbox and not self._store(self._outbox, last_try)):
            return []
        kept, self._held, self._held_bytes = self._held, [], 0
        return [one for one in kept if one.message]

    def _watch_clock(self) -> None:
        """Once the time is known, or has leapt forward, the dashboard is told so that it can put records right."""
        boot, offset_s = self._clock.boot, self._clock.offset_s
        has_leapt = boot == self._boot and offset_s > self._offset_s + WRONG_BY_S
        self._boot, self._offset_s = boot, offset_s
        if (has_leapt or self._unset_in_boot == boot) and self._clock.ok:
            self._hold(Kept(Parcel(CLOCK, to_json(self._composer.clock()).encode()), None))
            self._unset_in_boot = self._notes["unset_clock"] = None

    def _store(self, outbox: Outbox, last_try: bool) -> bool:
        if time.monotonic() < self._retry_at_s and not last_try:
            return False
        try:
            outbox.add([one.parcel for one in self._held], self._notes | (self.dropped() if self._dropped else {}))
        except (sqlite3.Error, OSError) as error:
            if not self.trouble:
                log.error("cannot write %s (%s); records wait in memory until there is room", outbox.path, error)
            self.trouble, self._retry_at_s = str(error), time.monotonic() + RETRY_S
            with suppress(sqlite3.Error):
                outbox.make_room()
            return False
        if self.trouble:
            log.info("%s can be written again", outbox.path)
        self.trouble, self._notes, self._dropped = None, {}, Counter()
        for name, count in self.dropped().items():
            if count > self._told_of[name]:
                log.warning("the outbox is full: %d %s so far", count, name.replace("_", " "))
                self._told_of[name] = 2 * count
        return True

    def _hold(self, kept: Kept) -> None:
        self._held.append(kept)
        self._held_bytes += _size(kept)
        while self._held_bytes > HOLD_BYTES:
            pictured = (index for index, one in enumerate(self._held) if one.parcel.picture)
            index = min(pictured, key=lambda index: self._held[index].parcel.worth, default=None)
            least = self._held.pop(index or 0)
            self._held_bytes -= _size(least)
            self._dropped["records_dropped" if index is None else "pictures_dropped"] += 1
            if index is not None:
                self._held.insert(index, bare := least._replace(parcel=least.parcel._replace(picture=None)))
                self._held_bytes += _size(bare)


def _size(kept: Kept) -> int:
    """The message takes several times its text."""
    return 6 * len(kept.parcel.body) + len(kept.parcel.picture or b"")
