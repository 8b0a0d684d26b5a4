"""The actions that need no procedure."""

import asyncio
import glob
import os
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from agentsrv import messages
from agentsrv.agent.agent import Agent
from agentsrv.agent.dialogue.frame import Frame
from agentsrv.agent.dialogue.numbers import number_in
from agentsrv.agent.flows import sending
from agentsrv.agent.flows.context import Context
from agentsrv.agent.flows.events import raise_event, wait_for_event
from agentsrv.agent.flows.outputs import with_output
from agentsrv.agent.shell import run_shell, shell_failure
from agentsrv.data.core.attempts import Attempt
from agentsrv.data.core.datasets import note_file
from agentsrv.data.repeating.target_notes import note_change
from agentsrv.flow import file_waits
from agentsrv.flow.host import Done, Task, Variables
from agentsrv.flow.totals import updated_by
from agentsrv.flow.waits import ForFiles, ForTime
from agentsrv.project import file_actions
from agentsrv.project.files import file_error
from agentsrv.project.finder import Finder
from agentsrv.project.folder import is_remote
from agentsrv.project.location_paths import is_web, located
from agentsrv.project.path_limits import limit_to
from agentsrv.project.zip_paths import split_member
from agentsrv.protocol import Status
from agentsrv.state import PathLimit
from fexlang.errors import Code, FexError
from fexlang.file_types import is_code, refuse_chosen_code
from fexlang.flows import nodes
from fexlang.nodes import Expression, walk
from fexlang.references import Variable
from fexlang.values import Marked, Piece, Value, origin_of, pieces_of, plain

_OF_A_FILE = ("&PATH", "&NAME", "&SIZE", "&MODIFIED", "&ROW_NUMBER")


async def perform(context: Context, action: nodes.Action, task: Task) -> Done:
    return await _ACTIONS[type(action)](context, action, task) or Done(Status.SUCCEEDED)


async def watch(context: Context, pattern: Expression, stable: float, variables: Variables) -> file_waits.Watch:
    """Make a watch for the files that match a pattern. Outside text in the pattern is not wild."""
    written, finder, project = await context.trimmed(pattern, variables), context.agent.finder, context.agent.project
    path, limit = finder.limited_path(written)
    escaped = "".join(glob.escape(piece.text) if piece.origin else piece.text for piece in pieces_of(written))
    if member := split_member(path)[1]:
        raise FexError(Code.NOT_SUPPORTED, f"a step cannot look for {member} in a zip file; name the zip file itself")
    if is_remote(path):
        from agentsrv.agent.flows.remote_watch import RemoteWatch

        return RemoteWatch(context, path if is_web(path, project) else plain(located(escaped, project)), stable)
    shown = project.relative(finder.unchecked_path(escaped))
    limits = tuple(each.folder for each in limit)
    return file_waits.Watch(str(project.root), shown, stable, partial(_inform, context), limits)


def _inform(context: Context, text: str) -> None:
    context.run.link.send(messages.Log("message", [text]))


def found_path(name: str, path: str, found_in: tuple[str, ...]) -> Value:
    """Make a variable's value of a path that a pattern has found."""
    return Marked((Piece(path, name, found_in=found_in),))


async def listing_timeout(context: Context, step: nodes.Step, variables: Variables) -> float | None:
    """The TIMEOUT of a step with FOR EACH FILE, unless it differs from file to file."""
    if not step.timeout or any(
        isinstance(node, Variable) and node.name.upper() in _OF_A_FILE for node in walk(step.timeout.amount)
    ):
        return None
    return await context.seconds(step.timeout, variables)


def _agent_for(task: Task, frame: Frame) -> Agent:
    frame.agent.attempt = Attempt(task.path, task.try_number)
    return frame.agent


async def _set(context: Context, action: nodes.Set, task: Task) -> Done:
    values: dict[str, Value] = {}
    draft = context.draft() if len(action.pairs) > 1 else None  # in which each value sees those before it
    for name, node in action.pairs:
        values[name] = await (draft or context).value(node, task.variables)
        if draft:
            draft.frame.assign(name, values[name])
    variables = {name: value for name, value in values.items() if name.startswith("&&")}
    others = {name: value for name, value in values.items() if name not in variables}
    return Done(Status.SUCCEEDED, globals=variables, locals=others, updated=updated_by(action))


async def _type(context: Context, action: nodes.Type, task: Task) -> None:
    text = await context.text(action.value, task.variables)
    context.run.link.send(messages.Log("output", text.split("\n")))


async def _command(context: Context, action: nodes.Command, task: Task) -> Done:
    line = await context.value(action.line, task.variables)
    ended = await context.blocking(lambda frame: run_shell(_agent_for(task, frame), line, capture=True))
    done = Done.failed(shell_failure(line, ended)) if ended.status else Done(Status.SUCCEEDED)
    return with_output(done, ended.output, context, task)


async def _file_action(context: Context, action: nodes.FileAction, task: Task) -> Done:
    finder, project = context.agent.finder, context.agent.project
    names = [await context.trimmed(node, task.variables) for node in (action.path, action.target) if node]
    path, target = finder.unchecked_path(names[0]), finder.unchecked_path(names[1]) if action.target else None

    def act(frame: Frame) -> str | None:
        limit = finder.checked_limit(names[0], path)
        if action.verb in ("DELETE FILE", "MOVE FILE"):
            _check_link_itself(path, limit, finder)
        try:
            if not (is_remote(path) or is_remote(target or "")):
                if target:
                    _check_target(names, path, target, file_actions.final_target(path, target), finder)
                note_change(_agent_for(task, frame))
                return file_actions.act(action.verb, path, target, action.may_exist)
            from agentsrv.data.connectors.locations.remote import file_steps

            final = target and file_steps.final_target(path, target, frame.agent)
            if target and final and not is_remote(target):
                _check_target(names, path, target, final, finder)
            note_change(_agent_for(task, frame))
            return file_steps.act(action.verb, path, final, action.may_exist, frame.agent)
        except OSError as error:
            shown = " to ".join(project.relative(each) for each in (path, target) if each)
            failure = file_error(action.verb.lower(), shown, error)
            if isinstance(error, FileExistsError) and action.verb.endswith("FILE"):
                failure.message += "; REPLACE would overwrite it"
            elif isinstance(error, FileNotFoundError) and "*" in path:
                failure.message += f"; for a pattern, write {action.verb} &PATH ... FOR EACH FILE IN 'pattern'"
            raise FexError(failure.code, failure.message) from None

    written = await context.blocking(act)
    if target and written:
        note_file(context.agent, path)
        note_file(context.agent, written, is_written=True)
    return Done(Status.SUCCEEDED, files=(project.relative(written),) if written else ())


def _check_link_itself(path: str, limit: PathLimit, finder: Finder) -> None:
    """Check that a link's own folder is within the limit: a delete or a move changes the link, not its target."""
    if limit and os.path.islink(path):
        finder.check(os.path.dirname(path), limit)


def _check_target(names: list[Value], path: str, target: str, final: str, finder: Finder) -> None:
    """Check the target of a copy or a move. Into a folder the file takes its name, which may be outside text."""
    project = finder.project
    limit = finder.checked_limit(names[1], target)
    finder.check(final, limit)
    _check_link_itself(final, limit, finder)
    if final != target and (origin := origin_of(names[0])):
        finder.check(final, limit_to(target, origin, project))
    for place in (final, os.path.realpath(final)):
        could_run = place.startswith(finder.application_root + "/") or os.path.dirname(place) == str(project.root)
        if could_run or not is_code(path):
            refuse_chosen_code(project.relative(place), *names)


async def _wait_for_files(context: Context, action: nodes.WaitForFiles, task: Task) -> Done | None:
    seconds_left = task.deadline and task.deadline - time.time()
    is_overdue = seconds_left is not None and seconds_left <= 0

    def pausing(wait: ForFiles | None) -> None:
        if is_overdue:  # it has had its last look
            raise TimeoutError
        task.wait = wait

    if isinstance(woken := task.wait, ForFiles):
        root, task.wait = str(context.agent.project.root), None
        watches = [file_waits.Watch.from_state(each, root, partial(_inform, context)) for each in woken.watches]
    else:
        stable = await context.seconds(action.stable, task.variables)
        watches = [await watch(context, pattern, stable, task.variables) for pattern in action.patterns]
    if task.deadline and is_overdue and not action.gone:
        await asyncio.sleep(max([await each.close_at(task.deadline) for each in watches]))
    async with asyncio.timeout(None if is_overdue else seconds_left):
        if action.gone:
            await file_waits.until_gone(watches, pausing)
            return None
        try:
            path = await file_waits.until_present(watches, pausing)
        except (asyncio.CancelledError, TimeoutError):
            task.lacking = "; ".join(each.lacking for each in watches if each.lacking)
            raise
    name = task.step.variable("FILE")
    value = found_path(name, file_waits.fit_for_a_variable(path), watches[0].found_in)
    context.agent.finder.checked_limit(value, context.agent.project.absolute(path))
    return Done(Status.SUCCEEDED, globals={name: value})


async def _wait(context: Context, action: nodes.Wait, task: Task) -> None:
    if isinstance(task.wait, ForTime):
        until = task.wait.until
    else:
        until = await context.seconds(action.duration, task.variables) + time.time()
        task.wait = ForTime(until)
    await asyncio.sleep(min(until, task.deadline or until) - time.time())
    if task.deadline and task.deadline < until:
        raise TimeoutError


async def _mail(context: Context, action: nodes.Mail, task: Task) -> None:
    from agentsrv.agent.commands.mail import attachment, send_letter
    from agentsrv.mail import Letter

    to, subject, body = [await context.text(node, task.variables) for node in (action.to, action.subject, action.body)]
    paths = [context.agent.finder.path(await context.trimmed(node, task.variables)) for node in action.attachments]

    def send(frame: Frame) -> None:
        send_letter(Letter(to, subject, body, tuple(attachment(path, frame.agent) for path in paths)), frame.agent)

    await context.blocking(send)


async def _stop(context: Context, action: nodes.Stop, task: Task) -> None:
    text = plain(await context.trimmed(action.value, task.variables)) if action.value else ""
    if action.fails:
        code = number_in(text)
        if isinstance(code, int) and 0 < abs(code) < 2**31:
            raise FexError(Code.FLOW_FAILED, f"the step {task.step.name} failed the flow with {code}", return_code=code)
        raise FexError(Code.FLOW_FAILED, text or f"the step {task.step.name} failed the flow")
    if text:
        context.run.link.send(messages.Log("message", text.split("\n")))


_ACTIONS: dict[type, Callable[[Context, Any, Task], Awaitable[Done | None]]] = {
    nodes.Set: _set,
    nodes.Type: _type,
    nodes.Command: _command,
    nodes.FileAction: _file_action,
    nodes.WaitForFiles: _wait_for_files,
    nodes.Wait: _wait,
    nodes.RaiseEvent: raise_event,
    nodes.WaitForEvent: wait_for_event,
    nodes.Mail: _mail,
    nodes.Notify: sending.notify,
    nodes.Post: sending.post,
    nodes.Stop: _stop,
}
