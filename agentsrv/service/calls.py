"""Checks what a client asked to run, and makes a call of it."""

import hashlib
import os
import re
import zlib
from collections.abc import Mapping

import msgspec

from agentsrv.api import StartRun, SubmitRun
from agentsrv.project import confinement
from agentsrv.project.finder import Finder
from agentsrv.protocol import Call
from agentsrv.service import procedures
from fexlang.connectors import USUAL_ENDINGS, without_compression
from fexlang.errors import Code, FexError
from fexlang.file_names import source_in
from fexlang.limits import MAXIMUM_VALUE_LENGTH
from fexlang.queues import queue_name
from fexlang.system_names import refuse_run_time
from fexlang.values import Marked, Piece, Value

_AGENT_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}")
_VARIABLE = re.compile(r"&{0,2}\w[\w#?]*")


def agent_name(name: str) -> str:
    """Check an agent's name and put it in lower case: it becomes a folder's, and file systems differ on case."""
    if not _AGENT_NAME.fullmatch(name):
        rule = "use up to 64 letters, digits, `_`, `-` and `.`, and begin with neither of the last two"
        raise _bad(f"{name!r} cannot name an agent: {rule}")
    return name.lower()


def event_values(values: Mapping[str, object]) -> dict[str, str]:
    for name in values:
        if not re.fullmatch(r"\w+", name):
            raise _bad(f"{name!r} cannot name a value of an event: use letters, digits and `_`")
    return {name: str(value) for name, value in values.items()}


def make_call(request: SubmitRun, finder: Finder | None, *, confined: bool, as_admin: bool) -> Call:
    """Make a request's call. If `confined`, no name may leave the project. With no finder, the agent finds them."""
    if (request.procedure is None) == (request.text is None):
        raise _bad("give either a procedure or text to run")
    if request.parallel is not None and request.each is None:
        raise _bad("parallel needs each, which names the rows")
    if request.each and request.procedure is None:
        raise _bad("each needs a procedure to run for each row, not text")
    for name in filter(None, (request.procedure, request.each)):
        if confined or "\0" in name:
            confinement.check_spelling(name)
    call = Call(
        text=request.text,
        parameters=_parameters(request.parameters, as_admin),
        agent=request.agent and agent_name(request.agent),
        profile=request.profile,
        each=request.each,
        parallel=request.parallel,
        single_instance=request.single_instance,
        timeout=request.timeout,
        queue=queue_name(request.queue) if request.queue else "",
        console=request.console,
        replies=request.replies or "",
    )
    if finder is None:
        call.procedure, call.to_find = request.procedure or "", "inside" if confined else "anywhere"
        return call
    if request.procedure is not None:
        path = procedures.existing(request.procedure, finder) if request.strict else finder.procedure(request.procedure)
        call.name = os.path.normpath(path)
        call.procedure = finder.name_of(call.name)
        if confined:
            confinement.check_procedure(request.procedure, call.name, request.each, finder)
    elif request.text is not None:
        # The same text has the same name, so that it too can be a single instance.
        call.procedure = f"text-{zlib.crc32(request.text.encode()):08x}"
    if request.profile:
        check_profile(request.profile, finder, confined=confined)
    return call


def check_profile(name: str, finder: Finder, *, confined: bool) -> None:
    if confined or "\0" in name:
        confinement.check_every_meaning(name, finder, str(finder.project.root))


def restrict_to_operator(call: Call, finder: Finder, *, resumed: bool) -> None:
    """Refuse all but what an operator may choose: a stored procedure in a new agent, and its local variables."""
    if call.text is not None:
        deed = "run text"
    elif call.agent:
        deed = "use a named agent"
    elif source_in(call.each or "").connection:
        deed = "take rows from a table that no synonym describes"
    elif os.path.splitext(without_compression(call.each or ""))[1].lower() not in ("", ".mas", *USUAL_ENDINGS):
        deed = "take rows from a file that is neither a synonym nor a data file"
    elif not resumed and any(name.startswith("&&") for name in call.parameters):
        deed = "set a global variable"
    else:
        if call.to_find:
            call.to_find = "stored"
        else:
            confinement.check_stored(call.name, finder)
        return
    raise FexError(Code.NOT_ALLOWED, f"only the role admin may {deed}")


def digest(request: StartRun) -> str:
    """Digest a request, equally for two that ask for the same run whether or not they wait for it."""
    fields = msgspec.to_builtins(request)
    fields.pop("wait", None)
    return hashlib.sha256(msgspec.json.encode(fields, order="sorted")).hexdigest()


def _parameters(given: Mapping[str, object], as_admin: bool) -> dict[str, Value]:
    parameters: dict[str, Value] = {}
    seen = set()
    for name, value in given.items():
        if not _VARIABLE.fullmatch(name):
            raise _bad(
                f"{name!r} cannot name a parameter: use letters, digits, `_`, `#` and `?`, after && for a global"
            )
        variable = name if name.startswith("&") else f"&{name}"
        if variable.upper() in seen:
            raise _bad(f"the parameter {name} is given twice")
        seen.add(variable.upper())
        if len(text := str(value)) > MAXIMUM_VALUE_LENGTH:
            raise _bad(f"the parameter {name} has more than {MAXIMUM_VALUE_LENGTH:,} characters")
        parameters[variable] = Marked((Piece(text, variable, from_admin=as_admin),))
    refuse_run_time(parameters)
    return parameters


def _bad(message: str) -> FexError:
    return FexError(Code.BAD_PARAMETER, message)
