"""Holding back Ctrl-C, which could land in a half-updated tally or between a fork and its record."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Interrupts:
    def __init__(self) -> None:
        self.pending = False
        self._allowed = False

    def _receive(self, *_: object) -> None:
        self.pending = True
        if self._allowed:
            raise KeyboardInterrupt

    @contextmanager
    def held(self) -> Iterator[None]:
        """Signals that would raise KeyboardInterrupt set `pending` instead."""
        numbers = [
            number
            for number in (signal.SIGINT, signal.SIGTERM)
            if threading.current_thread() is threading.main_thread()
            and signal.getsignal(number) is signal.default_int_handler
        ]
        for number in numbers:
            signal.signal(number, self._receive)
        try:
            yield
        finally:
            for number in numbers:
                signal.signal(number, signal.default_int_handler)

    @contextmanager
    def allowed(self) -> Iterator[None]:
        """For long work that may be abandoned at any point."""
        self._allowed = True
        try:
            yield
        finally:
            self._allowed = False
