"""The PYTHON action, as its flow prepares it: which function, in which version, with which HOLD files."""

from msgspec import msgpack

from agentsrv.agent.flows.context import Context
from agentsrv.agent.flows.results import in_own_format
from agentsrv.data.core.attempts import digest_of
from agentsrv.flow.host import Task
from agentsrv.flow.journal import version_of
from agentsrv.messages import Record
from agentsrv.project.python_modules import local_sources
from agentsrv.protocol import Call, PythonFunction
from agentsrv.state import Hold
from fexlang.errors import Code, FexError
from fexlang.flows.nodes import RunPython
from fexlang.nodes import Text
from fexlang.python_names import split_function_name
from fexlang.values import origin_of, plain


async def python_call(context: Context, action: RunPython, task: Task) -> Call:
    """Start the call of a step's function. All rows of a step get the version that the first one got."""
    context.agent.project.refuse_programs_in_test("Python steps")
    written = await context.trimmed(action.name, task.variables)
    if origin := origin_of(written):
        message = f"{origin} came from outside the procedure, so it may not choose the Python function"
        raise FexError(Code.OUTSIDE_TEXT_REFUSED, f"{message}; use .TRUSTED if it may", offset=action.name.offset)
    key = (task.step.name, plain(written))
    if task.batch is None or key not in context.python_calls:
        context.python_calls[key] = _call(context, action, plain(written))
    return context.python_calls[key]


def _call(context: Context, action: RunPython, name: str) -> Call:
    module, function = split_function_name(name, action.name.offset)
    project = context.agent.project
    folder = context.frame.reader.folder or str(project.root)
    version = ""
    if sources := local_sources(folder, module):
        entry = msgpack.encode(sorted(sources.items()))
        version = digest_of(entry)
        context.run.link.tell(Record(version_of(version), entry))
    given = tuple(name for name, _ in action.parameters)
    quoted = tuple(name for name, value in action.parameters if isinstance(value, Text))
    called = PythonFunction(module, function, project.relative(folder), version, given, quoted)
    return Call(procedure=f"{module}:{function}", function=called)


async def readable_by_arrow(context: Context, holds: dict[str, Hold], task: Task) -> dict[str, Hold]:
    """Copy the HOLD files that Arrow cannot read as they are, such as CSV. The rows of a step share each copy."""
    from agentsrv.data.connectors.holds import is_parquet_work_file

    for name, hold in holds.items():
        if not (hold.rows or is_parquet_work_file(hold, context.agent.project)):
            holds[name] = await _copy_of(context, hold, task.step.name)
    return holds


async def _copy_of(context: Context, hold: Hold, step: str) -> Hold:
    async with context.copying:
        if (step, hold) not in context.hold_copies:
            context.hold_copies[step, hold] = await context.with_data(lambda frame: in_own_format(hold, frame.agent))
    return context.hold_copies[step, hold]
