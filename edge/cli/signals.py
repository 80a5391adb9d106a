"""Ctrl-C and SIGTERM."""

import os
import signal
import threading
import time

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
GRACE_S = 1.5
SHOW_CURSOR = b"\x1b[?25h"


def stop_on_signal() -> threading.Event:
    """An event that either signal sets. If the process is still there after the grace, it ends regardless.

    Python runs handlers only between two of the main thread's instructions, which may be stuck in a driver or a
    compiler. So a thread of its own reads the signal from the wake-up pipe.
    """
    stop = threading.Event()
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)

    def watch() -> None:
        while os.read(reading, 1)[0] not in STOP_SIGNALS:
            pass
        stop.set()
        time.sleep(GRACE_S)
        if os.isatty(2):
            os.write(2, SHOW_CURSOR)  # a progress display hides it
        os._exit(0)

    threading.Thread(target=watch, name="signals", daemon=True).start()
    return stop
