"""Keeps one run from taking the processes, memory or disk that all the others need."""

import os
import resource
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import msgpack

from agentsrv.messages import Submit
from agentsrv.project.config import Agents
from agentsrv.supervisor.pool import Worker
from agentsrv.supervisor.run import SupervisedRun
from fexlang.errors import Code, FexError, Place

if TYPE_CHECKING:
    from agentsrv.supervisor.supervisor import Supervisor

MOST_QUEUED_MEGABYTES = 1024
_MEGABYTES_FOR_A_WAITING_AGENT = 16
"""What one is taken to need until it has been measured."""
_MEASURING_SECONDS = 0.005
_SPARE_MEGABYTES = 256
_WORN_MEGABYTES = 1024
_SPARE_DESCRIPTORS = 256


class Limits:
    def __init__(self, supervisor: "Supervisor") -> None:
        self._supervisor = supervisor
        self._config = config = supervisor.project.config
        self._queued_bytes = 0
        self._sizes: dict[int, int] = {}
        machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
        self._most_megabytes = _most_megabytes(config.agents, machine)
        self._most_waiting = config.limits.waiting_agents or machine // _MEGABYTES_FOR_A_WAITING_AGENT
        self._most_waiting_megabytes = config.limits.waiting_mb or machine // 2
        self._measured: dict[Worker, int] = {}
        """The megabytes of waiting runs' workers, the stalest first."""
        self._waiting_megabytes = 0
        processes = config.agents.maximum + self._most_waiting
        self.most_connections = _make_room_for_descriptors(processes, config.limits.waiting_clients)

    def check_queue(self) -> None:
        """Raise if a client's next run must be turned away."""
        if (count := len(self._supervisor.live)) >= self._config.server.queue_limit:
            raise FexError(Code.QUEUE_FULL, f"{count:,} runs have not ended; try again later")
        if self._queued_bytes >> 20 >= MOST_QUEUED_MEGABYTES:
            message = f"the runs that have not ended have {MOST_QUEUED_MEGABYTES:,} MB of text and parameters"
            raise FexError(Code.QUEUE_FULL, f"{message}; try again later")

    def remember(self, run: SupervisedRun) -> None:
        self._sizes[run.id] = size = len(msgpack.encode(run.call))
        self._queued_bytes += size

    def forget(self, run: SupervisedRun) -> None:
        self._queued_bytes -= self._sizes.pop(run.id, 0)

    def check_child(self, parent: SupervisedRun, request: Submit) -> None:
        limits = self._config.limits
        if parent.depth >= limits.child_depth:
            setting = "child_depth"
            cause = f"child runs are nested more than {limits.child_depth} deep"
        elif parent.tree.unfinished >= limits.unfinished_children:
            setting = "unfinished_children"
            cause = f"more than {limits.unfinished_children:,} child runs have not ended"
        else:
            self.may_log(parent, 0)  # in a cluster, what its children have logged is known only when they end
            return
        _fail_tree(parent, f"{cause}; does {request.call.procedure} start itself for ever?", setting, request.place)

    def may_log(self, run: SupervisedRun, size: int) -> bool:
        run.tree.logged_bytes += size
        if run.tree.logged_bytes <= (most := self._config.limits.log_mb) << 20:
            return True
        cause = f"the run and its children have logged more than {most:,} MB; write data to a file with HOLD"
        _fail_tree(run, cause, "log_mb")
        return False

    def may_wait(self, run: SupervisedRun) -> bool:
        """Whether a run may wait; one too many fails. Holding new runs back could hold back the one all wait for."""
        most = self._most_waiting
        if run.stopped:
            return True
        if self._waiting_megabytes > self._most_waiting_megabytes and run.worker not in self._measured:
            cause = f"the processes of waiting agents take more than {self._most_waiting_megabytes:,} MB already"
            _fail_tree(run, cause, "waiting_mb")
            return False
        if len(self._supervisor.pool.workers) <= most:
            return True
        if sum(not (other.has_slot or other.stopped) for other in self._runs_with_a_process()) < most:
            return True
        _fail_tree(run, f"{most:,} agents are waiting already, and each keeps a process", "waiting_agents")
        return False

    def watch_memory(self) -> None:
        """Kill workers that use too much memory. Measuring from outside covers all that grows, even in a library."""
        for run in self._runs_with_a_process():
            if run.has_slot and run.worker and run.worker.session:
                used, most = _own_megabytes(run.worker.session), self._most_megabytes
                # What its caches keep must not count against a later run.
                run.worker.is_worn |= used > min(most // 2, _WORN_MEGABYTES)
                if used > most:
                    message = f"the agent grew past {most:,} MB; if it needs more, raise memory_mb under [agents]"
                    run.fail(FexError(Code.OUT_OF_MEMORY, message))
                    run.worker.kill()

    def measure_waiting(self) -> None:
        """Add up the memory of waiting runs' processes. An exact figure is slow to get, so each call renews a few."""
        waiting = {run.worker for run in self._runs_with_a_process() if run.worker and not run.has_slot}
        measured = self._measured = {worker: size for worker, size in self._measured.items() if worker in waiting}
        deadline = time.monotonic() + _MEASURING_SECONDS
        for worker in [*waiting.difference(measured), *measured] if self._may_be_near_limit(len(waiting)) else ():
            if time.monotonic() > deadline:
                break
            measured.pop(worker, None)
            measured[worker] = _unshared_megabytes(worker.session) if worker.session else 0
        unmeasured = len(waiting) - len(measured)
        self._waiting_megabytes = sum(measured.values()) + unmeasured * _MEGABYTES_FOR_A_WAITING_AGENT

    def _may_be_near_limit(self, waiting: int) -> bool:
        return waiting * self._most_megabytes > self._most_waiting_megabytes

    def _runs_with_a_process(self) -> list[SupervisedRun]:
        """List the runs that have a worker. A worker query has one too, but is no run."""
        return [worker.tenant for worker in self._supervisor.pool.workers if isinstance(worker.tenant, SupervisedRun)]


def _most_megabytes(agents: Agents, machine: int) -> int:
    """Work out a worker's memory limit: well above what DuckDB is given, since it overshoots."""
    if agents.memory_mb:
        return 2 * agents.memory_mb + _SPARE_MEGABYTES
    return max(machine // min(agents.maximum, 4), 2048)


def _fail_tree(run: SupervisedRun, cause: str, setting: str, place: Place | None = None) -> None:
    """Fail a run's whole tree, or a procedure that starts itself twice would go on in 2 ** depth other branches."""
    run.fail_tree(FexError(Code.LIMIT_EXCEEDED, f"{cause} (the limit is {setting} under [limits])", place=place))


def _own_megabytes(pid: int) -> int:
    """Measure a process's memory, without the files that it has mapped, which the system can take back."""
    import psutil

    try:
        memory = psutil.Process(pid).memory_info()
    except psutil.Error:
        return 0
    return (memory.rss - getattr(memory, "shared", 0)) >> 20


def _unshared_megabytes(pid: int) -> int:
    """Measure the memory that a process shares with no other, such as the template that it was forked from."""
    import psutil

    try:
        return psutil.Process(pid).memory_full_info().uss >> 20
    except psutil.Error:
        return 0


def _make_room_for_descriptors(processes: int, waiting_clients: int) -> int:
    """Raise the limit on open files to what the limits need. Return how many clients' connections fit."""
    own = 2 * processes + _SPARE_DESCRIPTORS
    connections = 2 * waiting_clients + _SPARE_DESCRIPTORS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < (wanted := min(own + connections, hard)):
        with suppress(ValueError, OSError):  # macOS has a lower ceiling than it says
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    return min(connections, max(soft - own, soft // 2))
