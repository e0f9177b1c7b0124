"""Defers Ctrl-C and SIGTERM, so that the training loop can finish its step and save a checkpoint."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def defer_signals() -> Iterator[list[int]]:
    """Yield a list to which SIGINT and SIGTERM are appended when they arrive. A second SIGINT raises at once.

    Only the main thread can handle signals. In another thread, the list stays empty.
    """
    received: list[int] = []

    def record_signal(signal_number: int, frame: object) -> None:
        if signal_number == signal.SIGINT and signal_number in received:
            raise KeyboardInterrupt
        received.append(signal_number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    deferred = (signal.SIGINT, signal.SIGTERM) if is_main_thread else ()
    previous_handlers = {signal_number: signal.signal(signal_number, record_signal) for signal_number in deferred}
    try:
        yield received
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
