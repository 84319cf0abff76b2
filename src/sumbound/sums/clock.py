"""The user's time, which stands still while code is loaded or compiled."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class _Loading(threading.local):
    seconds = 0.0


_loading = _Loading()


@contextmanager
def loading() -> Iterator[None]:
    before, start = _loading.seconds, time.monotonic()
    try:
        yield
    finally:
        _loading.seconds = before + time.monotonic() - start


def now() -> float:
    return time.monotonic() - _loading.seconds
