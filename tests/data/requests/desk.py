"""Runs requests in the test's own process, on real files and the real DuckDB, with no supervisor round them."""

import uuid
from contextlib import nullcontext

from agentsrv.agent.agent import Agent
from agentsrv.data.commands import requests
from agentsrv.data.connectors.databases.sessions import Sessions
from agentsrv.data.core.attempts import Attempt
from agentsrv.data.core.lineage import Lineage
from agentsrv.data.core.truncations import Truncations
from agentsrv.data.listeners.claims import Claims
from agentsrv.messages import Answer, Start
from agentsrv.project.finder import Finder
from agentsrv.project.folder import Project
from agentsrv.protocol import Call
from agentsrv.state import AgentState
from fexlang.errors import Place
from fexlang.settings import find_setting
from fexlang.stack import StackedLine, next_command


class Desk:
    """A `Workspace` that keeps what it is given. Leaving it ends its run."""

    folder = None
    journal = 0
    resumption = None
    place = Place("test", 1)

    def __init__(self, root):
        self.project = Project.open(root)
        self.state = AgentState()
        self.finder = Finder(self.project, self.state)
        self.sessions = Sessions()
        self.claims = Claims(Start(0, Call("test.fex", "test"), 0), self.ask_journal, calls=tuple)
        self.attempt = Attempt()
        self.truncations = Truncations()
        self.lineage = Lineage()
        self.readings = []
        self.output = []
        self.counts = {}
        self._releases = []

    reading, run_state, prepared_rows = Agent.reading, Agent.run_state, Agent.prepared_rows

    def __enter__(self):
        return self

    def __exit__(self, *_):
        while self._releases:
            self._releases.pop()()

    def run(self, text):
        """Run TABLE, MATCH, DEFINE and JOIN commands, and return the lines that they show."""
        self.output = []
        lines = [StackedLine(line, Place("test", number)) for number, line in enumerate(text.split("\n"), 1)]
        command, position = next_command(lines, 0)
        while command:
            getattr(requests, command.word.lower())(command, self)
            command, position = next_command(lines, position)
        return self.output

    def setting(self, name):
        return self.state.settings.get(name, find_setting(name)[1].default)

    def variable(self, name):
        return None

    def marked(self, word):
        return word

    def work_file(self, ending):
        folder = self.project.work_folder(0)
        folder.mkdir(parents=True, exist_ok=True)
        return folder / f"{uuid.uuid4().hex}{ending}"

    def journal_file(self, ending):
        return self.work_file(ending)

    def ask_journal(self, request):
        """It has no journal, so no try finds an earlier one."""
        return Answer(0)

    tell_journal = ask_journal
    is_at_test_line = False

    def hide(self, *secrets):
        """It has no log to keep them out of."""

    def site(self):
        return "", ""

    def reads_hold(self, hold):
        pass

    def keep(self, name, hold):
        self.state.holds[name.upper()] = hold

    def wrote(self, path):
        pass

    def publish(self, name, path, media_type, *, shown):
        self.output += path.read_text().splitlines()

    def log(self, kind, lines):
        if kind == "output":
            self.output += lines

    def count(self, statistics, **totals):
        self.counts = statistics

    def interruptible(self, interrupt):
        return nullcontext()

    def when_idle(self, release):
        self._releases.append(release)
