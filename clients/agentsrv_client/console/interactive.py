"""A console at a terminal."""

from importlib.metadata import version

from prompt_toolkit.application import create_app_session
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.output import create_output

from agentsrv import api
from agentsrv.durations import duration
from agentsrv.protocol import Status
from agentsrv_client.cli import summary
from agentsrv_client.console.completing import FexCompleter
from agentsrv_client.console.editor import make_editor, open_history
from agentsrv_client.console.names import Names
from agentsrv_client.console.session import Leave, Session
from agentsrv_client.console.splitting import Entry, split
from fexlang.errors import FexError

_MOST_WATCHED = 20_000
"""Longer text is not split again at every key."""


def converse(session: Session, where: str) -> int:
    """Run a console at a terminal, and return its exit status."""
    # Standard output may be a file, which is for the runs' output alone.
    with create_app_session(output=create_output(always_prefer_tty=True)):
        return _Conversation(session, where).run()


class _Conversation:
    def __init__(self, session: Session, where: str) -> None:
        self._session = session
        self._where = where
        self._completer = FexCompleter(Names(session.client, session.agent))
        self._editor = make_editor(open_history(session.screen.say), self._completer, self._toolbar)

    def run(self) -> int:
        session = self._session
        if not self._set_up():
            return 1
        session.screen.say(f"agentsrv {version('agentsrv')} on {self._where}\nType help for help. Ctrl-D leaves.")
        while True:
            self._completer.names = Names(session.client, session.agent)
            try:
                name = "agentsrv" if session.is_temporary else session.agent
                self._run(self._editor.prompt([("class:prompt", f"{name}> ")]))
            except KeyboardInterrupt:
                pass
            except (EOFError, Leave):
                return 0
            except FexError as error:  # the server may be back for the next command
                session.complain(error)

    def _set_up(self) -> bool:
        """Have a new agent run its profiles now, so that their names can be completed and their faults seen."""
        session = self._session
        if session.has_agent(session.agent):
            return True
        ready = session.enter(Entry("", 1))
        session.last = None
        return ready

    def _run(self, text: str) -> None:
        entries = split(text, final=True).entries
        for done, entry in enumerate(entries, 1):
            if not self._session.enter(entry) or entry.stops:
                if done < len(entries) and not entry.stops:
                    self._session.screen.say(f"Nothing from line {entries[done].line} on was run.", "yellow")
                return

    def _toolbar(self) -> StyleAndTextTuples:
        session, text = self._session, self._editor.default_buffer.text
        agent = "temporary agent" if session.is_temporary else f"agent {session.agent}"
        waiting = split(text).waiting if "\n" in text and len(text) < _MOST_WATCHED else None
        if waiting:
            how = "an empty line" if waiting.optional else "Alt-Enter"
            return [("", f" {agent} | waiting for {waiting.reason}; {how} runs it as it is")]
        if run := session.last:
            style = "" if run.status is Status.SUCCEEDED else "class:bottom-toolbar.failed"
            return [("", f" {agent} | "), (style, _result(run))]
        return [("", f" {agent} | Tab completes, Ctrl-R searches the history")]


def _result(run: api.Run) -> str:
    parts = [f"run {run.id} {run.status.replace('_', ' ')}", duration(run.started, run.ended)]
    if run.error and run.status is Status.FAILED:
        parts.append(f"FOC{run.error.code:03}")
    return ", ".join(filter(None, [*parts, *summary.counted(run)]))
