"""The RUN and PYTHON actions: a procedure or a function in a new agent, or a stored procedure in this one."""

import asyncio
from collections.abc import Callable
from functools import partial

from msgspec import structs

from agentsrv.agent.agent import RETURN_CODE, Agent
from agentsrv.agent.commands import children
from agentsrv.agent.dialogue import interpreter
from agentsrv.agent.dialogue.error_rule import final_error
from agentsrv.agent.dialogue.frame import Reader
from agentsrv.agent.flows.context import Context
from agentsrv.agent.flows.python_steps import python_call, readable_by_arrow
from agentsrv.agent.flows.total_tracking import changes_and_updates, watched_copy
from agentsrv.agent.flows.versions import keep_version
from agentsrv.agent.parameters import in_every_spelling
from agentsrv.agent.passwords import declare_by_name, password_names
from agentsrv.agent.run import failure_of, globals_to_return, holds_to_return
from agentsrv.agent.threads import Job, off_loop
from agentsrv.data.core.attempts import Attempt
from agentsrv.flow.host import Done, Task, Variables
from agentsrv.flow.totals import updated_by
from agentsrv.flow.waits import ForChild
from agentsrv.protocol import Call, Failure, Outcome, Status
from agentsrv.state import Hold
from fexlang.errors import Code, FexError, Place, suggestion
from fexlang.flows.nodes import RunProcedure, RunPython
from fexlang.queues import queue_name
from fexlang.system_names import refuse_run_time
from fexlang.values import Value


async def run_in_child(context: Context, action: RunProcedure, task: Task) -> Done:
    step = task.step
    if isinstance(woken := task.wait, ForChild):
        outcome = await context.run.earlier_child(woken.ticket, task.path, context.agent.timed_out)
        return _done_by_child(context, action, task, woken.procedure, outcome)
    if isinstance(action, RunPython):
        callee = await python_call(context, action, task)
        holds = await readable_by_arrow(context, _lent(context.agent, action, task), task)
    else:
        path = await _find(context, action, task)
        callee = Call(path, context.agent.finder.name_of(path), versions=_versions(context, path, task))
        holds = _lent(context.agent, action, task)
    returning = (*action.returning_holds, "OUTROWS") if step.result_rows else action.returning_holds
    call = structs.replace(
        callee,
        parameters=await _parameters(context, action, task),
        single_instance=action.single_instance,
        timeout=task.timeout,
        queue=await queue_of(context, action, task.variables),
        position=task.position or "",
        path=task.path,
        try_number=task.try_number,
        is_begun=task.is_begun,
        sequence=task.sequence if action.returning_globals or action.returning_holds else 0,
        step=context.agent.step_path + step.name,
        row=task.batch.number if task.batch else None,
        retry_of=context.run.failed_children.pop(task.path, 0),
        halts_step=task.halts_step,
        window=task.window,
        holds=holds,
        returning_globals=action.returning_globals,
        returning_holds=returning,
        returned_from=dict(action.returned_from),
        return_folder=str(context.run.work.path) if returning else "",
        list_files=bool(step.result_files) or context.run.call.list_files,
    )
    if task.batch:
        given = call.parameters
        call.fields = tuple(name for name, value in task.batch.values.items() if given.get(name) is value)
    if call.function:
        call.password_names = declare_by_name(context.agent, call.parameters, call.fields)
    else:
        call.password_names = password_names(context.agent, call.name, call.parameters)
    task.wait = wait = ForChild(context.run.link.new_ticket(), call.procedure)
    outcome = await context.run.child(call, context.agent.timed_out, ticket=wait.ticket)
    return _done_by_child(context, action, task, call.procedure, outcome)


def _done_by_child(context: Context, action: RunProcedure, task: Task, procedure: str, outcome: Outcome) -> Done:
    done = Done.of(outcome)
    if action.returning_globals or action.returning_holds:
        done.updated = updated_by(action)
    if not done.succeeded:
        context.run.failed_children[task.path] = outcome.run
        error = failure_of(outcome, procedure)
        done.error, done.return_code = Failure.of(error), error.return_code
    return done


async def run_here(context: Context, action: RunProcedure, task: Task, on_main_thread: Callable[[Job], None]) -> Done:
    """Run a stored procedure on a copy of the state, so that steps beside it never see half of its changes."""
    path, parameters = await _find(context, action, task), await _parameters(context, action, task)
    call = Call(
        path,
        context.agent.finder.name_of(path),
        parameters=parameters,
        position=task.position or "",
        is_begun=task.is_begun,
        holds=_lent(context.agent, action, task),
    )
    before = context.agent.state.copy()
    before.holds.update(call.holds)
    before.globals[RETURN_CODE] = "0"
    agent = context.agent.branch(watched_copy(before, context.agent.state))
    agent.versions = _versions(context, path, task)
    agent.baseline = before
    agent.attempt = Attempt(task.path, task.try_number)
    context.run.sessions.begin_try(task.path, before)
    agent.step_path += task.step.name + "/"
    if task.time_limit:
        agent.time_limits += (task.time_limit,)
    earlier_calls = set(context.run.uncollected)
    try:
        async with context.run.slot.working():
            interpret = partial(_interpret, agent, call)
            error = await off_loop(interpret, agent.scope, on_main_thread)
    except asyncio.CancelledError:
        if agent.timed_out():
            await children.stop(agent, context.run.uncollected.keys() - earlier_calls)
        raise
    done = Done.failed(error) if error else Done(Status.SUCCEEDED)
    for started, launch in context.run.uncollected.items():
        if launch.position and started not in earlier_calls:
            launch.owner = task.position or launch.position
            done.left_running += (launch.position,)
    state = agent.state
    state.globals[RETURN_CODE] = "0"
    if task.step.result_rows and (rows := state.holds.pop("OUTROWS", None)):
        done.holds["OUTROWS"] = rows
    done.changes, done.updated = changes_and_updates(state, before)
    done.changes.values.globals.pop(RETURN_CODE, None)
    done.updated = tuple(name for name in done.updated if name != RETURN_CODE)
    done.statistics, done.files = dict(agent.counts), tuple(agent.files_written)
    agent.counters.report(done)
    if not error:
        own_names, file = dict(action.returned_from), agent.project.relative(path)
        done.globals = globals_to_return(action.returning_globals, own_names, state, file)
        done.holds |= holds_to_return(action.returning_holds, own_names, state, file)
    return done


def _interpret(agent: Agent, call: Call) -> FexError | None:
    try:
        reader = Reader.of_file(agent, call.name)
        interpreter.call(agent, reader, in_every_spelling(agent, reader, call.parameters), call)
    except FexError as error:
        return error
    except interpreter.Quit as leaving:  # it ends the step, as it would end a child
        if leaving.status:
            return leaving.as_error(agent.project.relative(call.name))
    failure = final_error(agent)
    return failure.at(Place(reader.file)) if failure and not failure.places else failure


async def queue_of(context: Context, action: RunProcedure, variables: Variables) -> str:
    return queue_name(await context.text(action.queue, variables), action.queue.offset) if action.queue else ""


async def _find(context: Context, action: RunProcedure, task: Task) -> str:
    return context.agent.finder.called(await context.value(action.name, task.variables), context.frame.reader.folder)


def _versions(context: Context, path: str, task: Task) -> dict[str, str]:
    if task.batch is None:
        return {}
    if (key := (task.step.name, path)) not in context.versions:
        context.versions[key] = keep_version(context.frame_with({}).agent, path)
    return context.versions[key]


async def _parameters(context: Context, action: RunProcedure, task: Task) -> dict[str, Value]:
    """Work out a call's parameters: WITH's, and a row's fields or the &ERROR_ variables that WITH does not name."""
    if not action.parameters:
        return dict(task.variables)
    given = await context.pairs(action.parameters, task.variables)
    refuse_run_time(given)
    hidden = {name.upper() for name in given}
    return {name: value for name, value in task.variables.items() if name.upper() not in hidden} | given


def _lent(agent: Agent, action: RunProcedure, task: Task) -> dict[str, Hold]:
    holds = agent.state.holds
    for name in action.using:
        if name not in holds:
            raise FexError(Code.SYNONYM_NOT_FOUND, f"there is no HOLD file {name} to lend{suggestion(name, holds)}")
    lent = {name: holds[name] for name in action.using}
    return lent | {"INROWS": task.batch.rows} if task.batch else lent
