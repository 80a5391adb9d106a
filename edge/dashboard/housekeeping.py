"""What the dashboard does by itself: refile records, raise and publish alerts, and keep pictures to their quota."""

import logging
import socket
import threading
import time
import uuid
from dataclasses import asdict, replace
from itertools import count

import sqlalchemy as sa

from edge import messages
from edge.clock import now_ms, time_at, time_text
from edge.dashboard.alerts import Alert, open_alerts, update_alerts
from edge.dashboard.pictures import drop_pictures_over_quota
from edge.dashboard.store import Store
from edge.link.publisher import Publisher

IDLE_S, BUSY_S = 0.25, 0.01
ALERTS_EVERY_S, QUOTA_EVERY_S = 1.0, 30.0

log = logging.getLogger(__name__)


class Announcer:
    """Publishes each change of an alert. A subscriber that joins is told of all that are open."""

    def __init__(self, publisher: Publisher) -> None:
        self._publisher, self._subscribers = publisher, 0
        self._told: dict[str, Alert] = {}
        self._run, self._sequence = uuid.uuid4().hex, count()

    def announce(self, alerts: list[Alert]) -> None:
        now, subscriptions = {alert.id: alert for alert in alerts}, self._publisher.joined(messages.ALERT)
        news = [alert for alert in alerts if subscriptions > self._subscribers or self._told.get(alert.id) != alert]
        news += [replace(alert, state="ended") for alert in self._told.values() if alert.id not in now]
        self._told, self._subscribers = now, subscriptions
        for alert in news:
            sender = {
                "v": messages.VERSION,
                "node": socket.gethostname(),
                "run": self._run,
                "seq": next(self._sequence),
            }
            times = {"time": time_text(time_at(now_ms())), "raised": time_text(alert.raised)}
            self._publisher.publish(messages.ALERT, sender | asdict(alert) | times)


def keep_house(store: Store, announcer: Announcer | None, stop: threading.Event) -> None:
    alerts_at_s = quota_at_s = 0.0
    judged, quota_mb, trouble = None, None, None
    while not stop.is_set():
        is_busy, now = False, time.monotonic()
        try:
            # Blocks that are half filed would raise alerts, and end others, for nothing.
            if not (is_busy := store.refile_some()) and now >= alerts_at_s:
                if judged != (state := (store.changes, store.estate.today())):
                    update_alerts(store)
                if announcer:
                    with store.reading() as connection:
                        announcer.announce(open_alerts(connection, store.filing))
                judged, alerts_at_s = state, now + ALERTS_EVERY_S
            if now >= quota_at_s or quota_mb != store.estate.picture_quota_mb:
                quota_mb, has_dropped = store.estate.picture_quota_mb, drop_pictures_over_quota(store)
                is_busy, quota_at_s = is_busy or has_dropped, now + QUOTA_EVERY_S * (not has_dropped)
        except sa.exc.OperationalError as error:
            if trouble != (trouble := str(error.orig)):
                log.warning("cannot bring blocks, alerts or pictures up to date (%s); check the disk", trouble)
        stop.wait(BUSY_S if is_busy else IDLE_S)
