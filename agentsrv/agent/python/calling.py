"""Calls a step's function, and turns whatever goes wrong in it into the step's error."""

import asyncio
import importlib
import inspect
import os
import traceback
from contextlib import suppress

from agentsrv.agent.agent import Agent
from agentsrv.agent.cancelling import Cancelled
from agentsrv.agent.python.arguments import Arguments
from agentsrv.agent.python.importing import install_version, load_function
from agentsrv.agent.python.process import running_users_code
from agentsrv.agent.python.returning import keep_returned
from agentsrv.data.repeating.target_notes import note_change
from agentsrv.protocol import PythonFunction
from fexlang.errors import Code, FexError, Place
from fexlang.secrets import shortened

_LONGEST_MESSAGE = 2000
_OWN_FOLDERS = (os.path.dirname(__file__), importlib.__file__, "<frozen ")


def call_function(agent: Agent, step: PythonFunction) -> None:
    folder = os.path.normpath(agent.project.absolute(step.folder))
    if agent.run.call.holds or agent.run.call.returning_holds:
        # First, since the step's module may hide one that Arrow needs.
        importlib.import_module("agentsrv.data.connectors.arrow_tables")
    install_version(agent.run, step)
    note_change(agent)
    with running_users_code(agent):
        try:
            function = load_function(step, folder)
            arguments = Arguments(agent, step, function)
            arguments.gather()
            returned = function(**arguments.values)
            if inspect.iscoroutine(returned):
                returned = asyncio.run(returned)
            keep_returned(agent, returned, arguments.tables)
        except BaseException as error:
            if isinstance(error, Cancelled | MemoryError) or _is_ours(error):
                raise
            raise _failure(agent, error, folder) from None


def _is_ours(error: BaseException) -> bool:
    """Whether it is our own refusal. A function that uses our client may raise a FexError too."""
    frames = traceback.extract_tb(error.__traceback__)
    return isinstance(error, FexError) and frames[1].filename.startswith(_OWN_FOLDERS[0])


def _failure(agent: Agent, error: BaseException, folder: str) -> FexError:
    """Log an exception's traceback, less our own frames, and give an error at its last line beside the procedure."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_OWN_FOLDERS)]
    # By the way that its printing has taken, so that the two stay in order.
    with suppress(OSError), open(2, "w", encoding="utf-8", errors="backslashreplace", closefd=False) as log:
        log.writelines(report.format())
    lines = [(frame.filename, frame.lineno) for frame in report.stack]
    if isinstance(error, SyntaxError):
        lines.append((error.filename or "", error.lineno))
    own = [(file, line) for file, line in lines if file.startswith(folder + "/") and "/site-packages/" not in file]
    place = Place(agent.project.relative(own[-1][0]), own[-1][1] or 0) if own else None
    if isinstance(error, SystemExit):
        message = f"{agent.run.call.procedure} called sys.exit({error.code!r}); return, or raise an exception"
    else:
        text = error.msg if isinstance(error, SyntaxError) else str(report)
        message = f"{type(error).__name__}: {text}" if text else type(error).__name__
    message = message.replace("\0", r"\x00").encode(errors="backslashreplace").decode()
    return FexError(Code.PYTHON_FAILED, shortened(message, _LONGEST_MESSAGE), place=place)
