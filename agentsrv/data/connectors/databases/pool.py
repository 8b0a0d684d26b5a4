"""The worker's open connections that no run is using. None holds anything that a run has set up."""

import threading
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentsrv.data.connectors.engines.generic.driver import Driver

# Long enough for the next row of an iteration, and short enough that idle workers use up no server's connections.
_LINGER_SECONDS = 2.0

_lock = threading.Lock()
_idle: dict[str, tuple["Driver", float]] = {}
_sweeping = False


def take(url: str) -> "Driver | None":
    with _lock:
        driver, _ = _idle.pop(url, (None, 0))
    if driver and not driver.is_reusable():
        driver.close()
        return None
    return driver


def give_back(url: str, driver: "Driver") -> None:
    global _sweeping
    with _lock:
        replaced, _ = _idle.get(url, (None, 0))
        _idle[url] = driver, time.monotonic()
        if not _sweeping:
            _sweeping = True
            threading.Thread(target=_sweep, name="connections-idle", daemon=True).start()
    if replaced:
        replaced.close()


def _sweep() -> None:
    global _sweeping
    while True:
        time.sleep(_LINGER_SECONDS / 2)
        with _lock:
            for url, (driver, since) in list(_idle.items()):
                if time.monotonic() - since > _LINGER_SECONDS:
                    del _idle[url]
                    driver.close()
            if not _idle:
                _sweeping = False
                return
