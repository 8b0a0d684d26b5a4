"""Runs an action until it succeeds or its tries are used up."""

import asyncio
import time

from agentsrv.flow.host import Done, Host, Task, Tries
from agentsrv.flow.journal import Journal
from agentsrv.flow.totals import Totals, without
from agentsrv.flow.waits import ForNextTry
from agentsrv.protocol import Status
from fexlang.errors import Code, FexError


async def try_task(host: Host, journal: Journal, totals: Totals, task: Task) -> Done:
    """Try a task until it succeeds or has no tries left, and apply the last try's changes. A resume skips a success."""
    step = task.step
    if journal.resuming and not task.wait:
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
    if (tries := task.tries) is None:
        retries = await host.count(step.retries, task.variables, 0) if step.retries else 0
        tries = task.tries = Tries(retries, await host.seconds(step.delay, task.variables) if step.delay else 0)
        task.timeout = await host.seconds(step.timeout, task.variables) if step.timeout else None
        if task.timeout == 0:
            raise FexError(Code.BAD_FLOW, "a TIMEOUT must be longer than 0")
    while True:
        if isinstance(task.wait, ForNextTry):
            await asyncio.sleep(task.wait.until - time.time())
            task.wait = None
            await journal.forget(task.position)
            task.try_number, task.is_begun = await journal.begin_try(task.path), False
        is_last = tries.failed == tries.retries
        task.halts_step = is_last and task.batch is not None and not step.keep_going
        done = await _once(host, totals, task, tries)
        if not done.started:
            return tries.last_failure or done
        if is_last or not done.error or done.error.code == Code.CHOICE_NEEDED:
            return done
        tries.failed, tries.last_failure, tries.began = tries.failed + 1, done, time.time()
        row = f", row {task.batch.number}," if task.batch else ""
        heading = f"step {step.name}{row} failed on try {tries.failed} of {tries.retries + 1}:"
        host.log("warning", [heading, *done.error.lines()])
        task.wait = ForNextTry(tries.began + tries.delay)


async def _once(host: Host, totals: Totals, task: Task, tries: Tries) -> Done:
    started = time.monotonic()
    if task.wait:
        started -= time.time() - tries.began
        task.deadline = task.timeout and tries.began + task.timeout
    else:
        task.sequence, tries.began = totals.next_sequence(), time.time()
    try:
        timed_here = task.timeout is not None and not task.step.starts_child
        done = await (_in_time(host, task) if timed_here else host.perform(task))
    except (FexError, OSError) as error:
        done = Done.failed(host.locate(error, task.step))
    finally:
        task.wait = task.deadline = None
    done.sequence = task.sequence
    done.milliseconds = done.milliseconds or round((time.monotonic() - started) * 1000)
    return done


async def _in_time(host: Host, task: Task) -> Done:
    try:
        async with asyncio.timeout(None if task.deadline else task.timeout) as task.time_limit:
            return await host.perform(task)
    except TimeoutError:
        seconds = "second" if task.timeout == 1 else "seconds"
        message = f"the step {task.step.name} did not end within {task.timeout:g} {seconds}"
        late = FexError(Code.TIMED_OUT, message + (task.lacking and f": {task.lacking}"))
        return Done.failed(host.locate(late, task.step), Status.TIMED_OUT)
