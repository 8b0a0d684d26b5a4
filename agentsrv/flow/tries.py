"""Runs an action until it succeeds or its tries are used up."""

import asyncio
import time

from agentsrv.flow.host import Done, Host, Task
from agentsrv.flow.journal import Journal
from agentsrv.flow.totals import Totals, without
from agentsrv.protocol import Status
from fexlang.errors import Code, FexError


async def try_task(host: Host, journal: Journal, totals: Totals, task: Task) -> Done:
    """Try a task until it succeeds or has no tries left, and apply the last try's changes. A resume skips a success."""
    step = task.step
    if journal.resuming:
        if recalled := await journal.recall(task.position, Done):
            if await journal.have_succeeded(recalled.left_running):
                host.apply(totals.without_restored(recalled))
                return recalled
            await journal.forget(task.position)
        task.is_begun = await journal.has_flow(task.position)
    try:
        done = await _until_success(host, journal, totals, task)
        if done.succeeded and not task.has_counted:
            totals.refuse_disorder(task, done)
    except FexError as error:
        return Done.failed(host.locate(error, step))
    if done.updated and not done.succeeded:  # a resume would add its part to the totals again
        done = without(done, done.updated)
    host.apply(totals.without_restored(done) if task.has_counted else done)
    if done.succeeded and task.batch and not step.starts_child:
        await journal.record(task.position, done)
    return done


async def _until_success(host: Host, journal: Journal, totals: Totals, task: Task) -> Done:
    step = task.step
    retries = await host.count(step.retries, task.variables, 0) if step.retries else 0
    delay = await host.seconds(step.delay, task.variables) if step.delay else 0
    task.timeout = await host.seconds(step.timeout, task.variables) if step.timeout else None
    if task.timeout == 0:
        raise FexError(Code.BAD_FLOW, "a TIMEOUT must be longer than 0")
    halts = task.batch is not None and not step.keep_going
    task.halts_step = halts and not retries
    done = await _once(host, totals, task)
    for number in range(1, retries + 1):
        if not (done.error and done.started) or done.error.code == Code.CHOICE_NEEDED:
            break
        row = f", row {task.batch.number}," if task.batch else ""
        host.log("warning", [f"step {step.name}{row} failed on try {number} of {retries + 1}:", *done.error.lines()])
        await asyncio.sleep(delay)
        await journal.forget(task.position)
        task.try_number, task.is_begun = await journal.begin_try(task.path), False
        task.halts_step = halts and number == retries
        earlier, done = done, await _once(host, totals, task)
        if not done.started:
            return earlier
    return done


async def _once(host: Host, totals: Totals, task: Task) -> Done:
    started = time.monotonic()
    task.sequence = totals.next_sequence()
    try:
        timed_here = task.timeout is not None and not task.step.starts_child
        done = await (_in_time(host, task) if timed_here else host.perform(task))
    except (FexError, OSError) as error:
        done = Done.failed(host.locate(error, task.step))
    done.sequence = task.sequence
    done.milliseconds = done.milliseconds or round((time.monotonic() - started) * 1000)
    return done


async def _in_time(host: Host, task: Task) -> Done:
    try:
        async with asyncio.timeout(task.timeout) as task.time_limit:
            return await host.perform(task)
    except TimeoutError:
        seconds = "second" if task.timeout == 1 else "seconds"
        message = f"the step {task.step.name} did not end within {task.timeout:g} {seconds}"
        late = FexError(Code.TIMED_OUT, message + (task.lacking and f": {task.lacking}"))
        return Done.failed(host.locate(late, task.step), Status.TIMED_OUT)
