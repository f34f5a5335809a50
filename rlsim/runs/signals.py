"""Signals that would end the process, held off until the file is whole."""

import contextlib
import signal
import threading
from collections.abc import Iterator

# A closed terminal, a scheduler's warnings, and Ctrl-Break. One that is ignored, as under nohup, stays so.
_OTHER_SIGNALS = [one for one in signal.Signals if one.name in ("SIGHUP", "SIGXCPU", "SIGUSR1", "SIGUSR2", "SIGBREAK")]


@contextlib.contextmanager
def deferring_signals() -> Iterator[threading.Event]:
    """A signal that would end the process sets the event, instead of striking in the middle of a write."""
    stop = threading.Event()
    wanted = [number for number in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(number) is not None]
    wanted += [number for number in _OTHER_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    if threading.current_thread() is not threading.main_thread():
        wanted = []
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in wanted}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
