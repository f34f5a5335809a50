"""The first thing that a local worker runs. It imports little, so as to take effect at once."""

import contextlib
import os
import signal
import threading

import psutil


def init_worker(parent: int) -> None:
    """Leave Ctrl-C to the parent's process, and end with that process even if it is killed."""

    def watch() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
