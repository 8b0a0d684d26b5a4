"""A progress bar on the terminal for each step that is iterating, or that takes long."""

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from agentsrv import api
from agentsrv.durations import duration


class Bars:
    def __init__(self) -> None:
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[done]} [red]{task.fields[failed]}"),
            TimeRemainingColumn(),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._tasks: dict[object, TaskID] = {}

    def show(self, steps: list[api.Step]) -> None:
        current = {(step.name, step.started): step for step in steps}
        for key in self._tasks.keys() - current.keys():
            self._progress.remove_task(self._tasks.pop(key))
        for key, step in current.items():
            if key not in self._tasks:
                self._tasks[key] = self._progress.add_task(step.name, total=step.rows, done="", failed="")
            failed = f"{step.rows_failed} failed" if step.rows_failed else ""
            total = "?" if step.rows is None else step.rows
            done = f"{step.rows_done}/{total} rows" if step.rows or step.rows_done else duration(step.started, None)
            self._progress.update(self._tasks[key], total=step.rows, completed=step.rows_done, done=done, failed=failed)
        self._progress.start()
        self._progress.refresh()

    def hide(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()
