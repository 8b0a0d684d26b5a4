"""A flow whose steps all wait, as a plain value."""

from msgspec import Struct

from agentsrv.flow.host import Task, Tries
from agentsrv.flow.progress import Settled
from agentsrv.flow.waits import Wait
from agentsrv.protocol import Failure, StepState
from fexlang.flows.nodes import Step


class WaitingTask(Struct):
    step: str
    position: str | None
    path: str
    try_number: int
    timeout: float | None
    sequence: int
    has_counted: bool
    lacking: str
    tries: Tries
    wait: Wait

    @classmethod
    def of(cls, task: Task) -> "WaitingTask":
        assert task.tries and task.wait
        return cls(
            task.step.name,
            task.position,
            task.path,
            task.try_number,
            task.timeout,
            task.sequence,
            task.has_counted,
            task.lacking,
            task.tries,
            task.wait,
        )

    def task(self, step: Step) -> Task:
        return Task(
            step,
            self.position,
            self.path,
            self.try_number,
            {},
            timeout=self.timeout,
            sequence=self.sequence,
            has_counted=self.has_counted,
            lacking=self.lacking,
            tries=self.tries,
            wait=self.wait,
        )


class FlowSnapshot(Struct):
    tasks: list[WaitingTask]
    states: dict[str, StepState]
    undecided: dict[str, int]
    handlers: list[str]
    failure: tuple[str, Failure, int] | None
    """The first that counts, with its step and its return code."""
    path: str
    sequence: int
    is_resuming: bool
    settled: dict[str, Settled]
    to_pass_over: set[str]
    repeated: set[str]
