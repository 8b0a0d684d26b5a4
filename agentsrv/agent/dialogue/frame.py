"""One open procedure: its variables, its stack, and where it is reading."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import lru_cache
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from agentsrv.agent.agent import RETURN_CODE, Agent
from agentsrv.agent.dialogue.asking import ask, is_attended
from agentsrv.agent.dialogue.fields import is_field
from agentsrv.agent.dialogue.numbers import number_in
from agentsrv.agent.dialogue.system_variables import system_variable
from agentsrv.agent.passwords import declare_assigned
from agentsrv.data.core.attempts import digest_of
from agentsrv.messages import Lock
from agentsrv.project import live_databases
from agentsrv.project.files import read_text
from agentsrv.project.scripts import is_script, translated
from agentsrv.protocol import Call
from fexlang.errors import Code, FexError, Place, nearest, suggestion
from fexlang.file_types import is_code
from fexlang.holes import Holes
from fexlang.procedure import Procedure
from fexlang.prompts import question_for
from fexlang.stack import StackedLine
from fexlang.system_names import SYSTEM_NAMES, TIME_AND_DAY
from fexlang.values import Value, plain

if TYPE_CHECKING:
    from agentsrv.agent.flows.snapshots import Snapshot
    from fexlang.passwords.found import Passwords

Step = Callable[["Frame", int], int]
"""A compiled line. It is given its own index, and returns that of the line to run next."""


class Program(Procedure):
    """A procedure with the lines compiled so far. It is shared by every run of the same text."""

    def __init__(self, text: str, numbers: tuple[int, ...] = ()) -> None:
        """Split the text into lines. A translated text has the `numbers` of the lines that its own come from."""
        super().__init__(text)
        self.digest = digest_of(text)
        self.numbers = numbers
        if numbers:
            self.lines = [structs.replace(line, number=numbers[line.number - 1]) for line in self.lines]
        self.steps: list[Step | None] = [None] * len(self.lines)


program_of = lru_cache(maxsize=256)(Program)


class Loop(Struct):
    body: int
    again: Callable[[], bool]


class Reader:
    """A pass through one file: the procedure itself, or one that it includes."""

    def __init__(self, program: Program, file: str, folder: str | None) -> None:
        self.program = program
        self.file: str = file
        self.folder = folder
        self.includer: tuple[Reader, int] | None = None
        self.loops: dict[int, Loop] = {}
        """The open -REPEATs, by the index of their label."""
        self.passed: dict[str, int] = {}

    @classmethod
    def of_file(cls, agent: Agent, path: str) -> "Reader":
        if agent.run.dry_run and agent.frames:
            agent.run.dry_run.read_file()
        shown = agent.project.relative(path)
        if shown in agent.files_written and not is_code(path):
            # Only a file with one of those endings is kept free of outside text as it is written.
            message = f"this run has written {shown} as data, so it cannot be run; give it the ending .fex"
            raise FexError(Code.OUTSIDE_TEXT_REFUSED, message)
        if live_databases.is_live(path):
            raise FexError(Code.FILE_ERROR, f"cannot run {shown}: it is an open database")
        text = _kept_version(agent, shown)
        text = read_text(path, shown) if text is None else text
        if not is_script(path):
            return cls(program_of(text), shown, os.path.dirname(path))
        lines, numbers = zip(*translated(agent.project, path, text, shown).standing_alone(), strict=True)
        return cls(program_of("\n".join(lines), numbers), shown, os.path.dirname(path))

    def place(self, index: int) -> Place:
        return Place(self.file, self.program.lines[index].number)


def _kept_version(agent: Agent, file: str) -> str | None:
    """The text that a row's step first found, unless the run has written the file since."""
    if (copy := agent.versions.get(file)) and os.access(agent.project.absolute(copy), os.F_OK):
        return agent.run.kept_texts.get(copy)
    return None


class Frame:
    def __init__(self, agent: Agent, reader: Reader, variables: dict[str, Value | int]) -> None:
        self.agent: Agent = agent
        self.reader: Reader = reader
        """Within an -INCLUDE it is the included file's, while `file` and `has_flow` stay the procedure's own."""
        self.file: str = reader.file
        self.has_flow = bool(reader.program.flows)
        self.locals = variables
        """Whole numbers stay `int`, which spares a loop from spelling and reading them on every pass."""
        self.defaulted: dict[str, bool] = {}
        """The locals that only a -DEFAULT has set; true for those that it hid."""
        self.stack: list[StackedLine] = []
        self.holes: Holes = ()
        """Those of the statement that .EVAL has put together."""
        self.command_place: Place | None = None
        """That of the stacked command which it runs, or ran last."""
        self.includes = 0
        self.echoing = False
        self.position: str | None = None
        """Where this procedure's flow is in the journal; None if it is not recorded."""
        self.call: Call | None = None
        """How it was called, if it is a run's own procedure or a step's."""
        self.resuming = False
        """Its flow goes on from what the journal holds."""
        self.is_at_checkpoint = False
        """It has gone straight to its block."""
        self.outdated: set[str] = set()
        """The globals and HOLD files that it finds different from the run that is being resumed."""
        self.earlier_values: dict[str, str] = {}
        """If the lines above its block run again: the variables as they left them before."""
        self.block_turns = 0
        self.locks: list[Lock] = []
        """Those of its block's header that it holds."""
        self.woken: Snapshot | None = None
        """What it had when its run was suspended, until it is back at that place."""
        self.in_console = False
        self.passwords: Passwords | None = None
        """Only if some of its variables hold a password."""
        self.until_exit = ExitStack()
        """The transactions of COMMIT_AT_EXIT."""

    @property
    def is_test(self) -> bool:
        """Whether it is a test's own procedure, and not one that the test runs."""
        return self.position == "" and self.agent.project.is_test

    @property
    def may_be_begun(self) -> bool:
        """Whether the journal may hold a checkpoint of it."""
        return self.position == "" or bool(self.position and self.call and self.call.is_begun)

    def find(self, name: str) -> Value | None:
        value = self.agent.state.globals.get(name) if name[1] == "&" else self.locals.get(name)
        if value is None:
            return system_variable(name, self)
        return str(value) if isinstance(value, int) else value

    def get(self, name: str, offset: int | None = None) -> Value:
        value = self.find(name)
        if value is None and is_attended(self.agent):
            value = ask(self.agent, name, question_for(name, self.reader.program.lines), may_decline=True)
            if value is not None:
                self.assign(name, value)
        if value is None:
            known = [*self.locals, *self.agent.state.globals, *filter(None, [nearest(name, SYSTEM_NAMES, cutoff=0.75)])]
            raise FexError(Code.VARIABLE_HAS_NO_VALUE, f"{name} has no value{suggestion(name, known)}", offset=offset)
        return value

    def assign(self, name: str, value: Value | int) -> None:
        if self.passwords:
            declare_assigned(self, name, value)
        if name[1] == "&":
            state = self.agent.state
            state.globals[name] = str(value) if isinstance(value, int) else value
            state.defaulted.pop(name, None)
            if name == RETURN_CODE and number_in(plain(state.globals[name])) == 0:
                self.agent.unforgiven_error = None
        else:
            if is_field(name, value) and name in self.locals and not is_field(name, self.locals[name]):
                self.locals[_behind_field(name)] = self.locals[name]
            self.locals[name] = value
            self.defaulted.pop(name, None)

    def assign_default(self, name: str, value: Value, hidden: bool) -> None:
        state = self.agent.state
        if name in TIME_AND_DAY:  # they always have a value, and a default would hide what --at gave
            return
        if name[1] != "&":
            if name not in self.locals or name in self.defaulted:
                self.locals[name] = value
                self.defaulted[name] = hidden
            elif is_field(name, self.locals[name]):
                self.locals.setdefault(_behind_field(name), value)
        elif name not in state.globals or name in state.defaulted:
            state.globals[name] = value
            state.defaulted[name] = hidden

    def switch(self, name: str) -> str | None:
        """What &ECHO or &STACK is set to, in capitals, whether or not a field of that name hides it."""
        value = self.locals.get(name)
        if value is not None and is_field(name, value):
            value = self.locals.get(_behind_field(name))
        if value is None:
            return None
        return str(value) if isinstance(value, int) else plain(value).strip().upper()

    def suspecting_run(self, error: FexError) -> FexError:
        """Add to a file's error that a -RUN may be missing, if the command that makes it may still be stacked."""
        if self.stack and not error.places:
            cause, *nearest = error.message.partition("; did you mean")
            hint = f"; a -RUN may be missing, since the lines from {self.stack[0].place} are still on the stack"
            error.message = "".join([cause, hint, *nearest])
        return error

    def local_values(self) -> dict[str, Value]:
        return {name: str(value) if isinstance(value, int) else value for name, value in self.locals.items()}


def _behind_field(name: str) -> str:
    """Name the local that keeps a switch which a field hides.

    No procedure can spell it. As a local it outlasts a console's command and a resume."""
    return f"switch {name}"
