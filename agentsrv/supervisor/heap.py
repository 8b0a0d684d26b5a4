"""Gives freed memory back to the system. glibc keeps it for each thread, so a busy server would creep upwards."""

import time

_EVERY_SECONDS = 10


class Heap:
    def __init__(self) -> None:
        self._trimmed = time.monotonic()

    def trim(self) -> None:
        if time.monotonic() - self._trimmed > _EVERY_SECONDS:
            import ctypes

            self._trimmed = time.monotonic()
            if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
                malloc_trim(ctypes.c_size_t(0))
