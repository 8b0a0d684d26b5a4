"""Finds the faults of a flow whose syntax is right."""

from collections import Counter
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from fexlang.errors import Code, FexError, suggestion
from fexlang.flows.nodes import Flow, Post, RunProcedure, RunPython, Step, Stop
from fexlang.flows.timetable import schedule_faults


def faults_in(flow: Flow) -> Iterator[FexError]:
    for schedule in flow.schedules:
        yield from schedule_faults(schedule)
    steps: dict[str, Step] = {}
    for step in flow.steps:
        if steps.setdefault(step.name, step) is not step:
            yield _fault(f"there is already a step called {step.name}", step.offset)
    for step in flow.steps:
        yield from (_fault(f"in the step {step.name}, {cause}", step.offset) for cause in _conflicts(step))
        for dependency in step.after:
            earlier = steps.get(dependency.step)
            if earlier is None:
                hint = suggestion(dependency.step, steps)
                yield _fault(f"there is no step called {dependency.step}{hint}", dependency.offset)
            elif earlier.on_error and not step.on_error:
                message = f"{step.name} comes after the ON ERROR step {earlier.name}, so it needs ON ERROR too"
                yield _fault(message, dependency.offset)
    try:
        TopologicalSorter({name: [each.step for each in step.after] for name, step in steps.items()}).prepare()
    except CycleError as cycle:
        names = cycle.args[1]
        yield _fault(f"these steps wait for each other: {' -> '.join(names)}", steps[names[0]].offset)


def _conflicts(step: Step) -> Iterator[str]:
    if step.iteration is None:
        clauses = {
            "PARALLEL": step.parallel,
            "KEEP GOING": step.keep_going,
            "RESULTS": step.results,
            "RESULT ROWS": step.result_rows,
            "RESULT FILES": step.result_files,
        }
        yield from (f"{clause} needs FOR EACH" for clause, given in clauses.items() if given)
    elif isinstance(step.action, Stop):
        yield "STOP and FAIL cannot be repeated with FOR EACH"
    if isinstance(step.action, Post):
        keys = Counter(name.lstrip("&") for name, _ in step.action.parameters)
        yield from (f"WITH has the key {key} twice" for key, count in keys.items() if count > 1)
    if step.result_rows and not isinstance(step.action, RunProcedure):
        yield "RESULT ROWS needs a procedure to run"
    if isinstance(step.action, RunPython) and step.action.stored:
        yield "a Python function always runs in a new agent, never AS STORED PROCEDURE"
    elif isinstance(step.action, RunProcedure) and step.action.stored:
        if step.parallel:
            yield "a stored procedure runs in this one agent, so it cannot be PARALLEL"
        if step.action.queue:
            yield "a stored procedure runs in this one agent, so it cannot be ON QUEUE"
        if step.action.single_instance:
            yield "SINGLE INSTANCE needs a new agent; put it in the header of the procedure's own flow instead"


def _fault(message: str, offset: int) -> FexError:
    return FexError(Code.BAD_FLOW, message, offset=offset)
