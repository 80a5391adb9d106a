"""A running dashboard: the receiver, the housekeeping and the pages, each on its own thread."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from edge.dashboard.background import Background
from edge.dashboard.database import opened_database
from edge.dashboard.housekeeping import Announcer, keep_house
from edge.dashboard.login import Login
from edge.dashboard.receiver import Receiver
from edge.dashboard.store import Store
from edge.dashboard.uploads import Uploads
from edge.dashboard.web.app import create_app
from edge.dashboard.web.board import Board
from edge.dashboard.web.server import Listener
from edge.link.endpoints import LinkError
from edge.link.keys import Keys
from edge.link.publisher import Publisher
from edge.state import locked

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    state: Path
    bind: str
    host: str = "127.0.0.1"
    port: int = 0
    alerts: str | None = None
    model: Path | None = None
    background: Path | None = None
    certificate: Path | None = None
    key: Path | None = None
    banner: str | None = None  # shown on every page


@dataclass(frozen=True)
class Running:
    store: Store
    endpoint: str
    address: str  # of the pages
    alerts_endpoint: str | None


@contextmanager
def running_dashboard(options: Options, stop: threading.Event) -> Iterator[Running]:
    """It stops on leaving. A thread that fails sets `stop`, and its error is raised then."""
    state, keys = options.state, Keys(options.state)
    background = Background(options.background) if options.background else None
    if options.model:
        from engine.bundle import Bundle  # it brings numba

        Bundle.load(options.model)  # a mistake is told now, and not at the first photo
    with ExitStack() as stack:
        stack.enter_context(locked(state, "dashboard"))
        listener = stack.enter_context(closing(Listener(options.host, options.port, options.certificate, options.key)))
        login = None if listener.is_local else Login(state)
        if login and not options.certificate:
            log.warning("the pages are not encrypted, so the password crosses the network as it is; see --tls-cert")
        store = Store(stack.enter_context(opened_database(state, create=True)))
        receiver = stack.enter_context(closing(Receiver(options.bind, store, keys)))
        alerts = stack.enter_context(closing(_publisher(options.alerts, keys, stop))) if options.alerts else None
        uploads = stack.enter_context(closing(Uploads(store, options.model)))
        app = create_app(Board(store, receiver, uploads, background, login, options.banner))
        jobs: list[Callable[[], None]] = [
            lambda: receiver.serve(stop),
            lambda: keep_house(store, Announcer(alerts) if alerts else None, stop),
            lambda: listener.serve(app, stop),
        ]
        with ThreadPoolExecutor(len(jobs), "dashboard") as threads:
            started = [threads.submit(job) for job in jobs]
            for job in started:
                job.add_done_callback(lambda _: stop.set())
            try:
                yield Running(store, receiver.endpoint, listener.address, alerts.endpoint if alerts else None)
            finally:
                stop.set()
        for job in started:
            job.result()


def _publisher(endpoint: str, keys: Keys, stop: threading.Event) -> Publisher:
    try:
        return Publisher(endpoint, stop, lossless=False, keys=keys)
    except LinkError as error:
        raise LinkError(str(error).replace("--bind", "--alerts")) from None
