import itertools
import os
import re
import shutil
import signal
import socket
import stat
import time
from contextlib import closing
from datetime import timedelta

import psutil
import pytest

from agentsrv_client.console import temporary
from tests.clients.console.terminal import Terminal
from tests.projects import Project, until
from tests.servers import Server

FILES = {
    "sales.csv": "STATE,AMOUNT\n" + "".join(f"S{number % 2},{1000 + number}\n" for number in range(200)),
    "greet.fex": "-TYPE hello &WHO",
    "prod.prf": "-SET &&SITE = 'paris';",
    "hostile.txt": "<b>\x1b]0;title\x07\x1b[31mred\n",
}


class Desk:
    """A project, with or without a server, and the consoles that are open on it."""

    def __init__(self, project, environment):
        project.write(FILES)
        self.project = project
        self.root = project.root
        kept = {name: value for name, value in environment.items() if name not in ("LESS", "PAGER", "COLUMNS", "LINES")}
        self.environment = kept | {"XDG_STATE_HOME": str(self.root / ".state"), "TERM": "xterm"}
        self.terminals = []

    def open(self, *arguments):
        self.terminals.append(Terminal(self.root, self.environment, *arguments))
        return self.terminals[-1]

    def piped(self, text, *arguments):
        return self.project.command("console", *arguments, input=text, env=self.environment)

    def agents(self):
        return [agent.name for agent in self.project.client.agents()]

    def close(self):
        for terminal in self.terminals:
            terminal.close()
        self.project.close()


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    with closing(Desk(Project(tmp_path_factory.mktemp("alone")), os.environ)) as desk:
        yield desk


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("served")).start()
    with closing(Desk(server, server.environment)) as desk:
        yield desk


@pytest.fixture(scope="module", params=["alone", "served"])
def desk(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def console(desk):
    """One console for many tests, since starting it is most of their time."""
    terminal = desk.open("--profile", "prod")
    terminal.ready()
    yield terminal
    terminal.type("\x04")
    assert terminal.exit_status() == 0
    assert not [name for name in desk.agents() if name.startswith("console-")]


def test_locals_globals_and_figures_last(console):
    console.enter("-SET &A = 6 *\r7;", "2| - 7;")
    console.enter("TABLE FILE sales\rSUM AMOUNT BY STATE\rEND", "S1     110000")
    assert re.fullmatch(r"temporary agent \| run \d+ succeeded, .*200 rows read", console.toolbar)
    console.enter("-TYPE &A &&SITE &LINES", "42 paris 2")


def test_an_unfinished_command_waits_and_can_be_forced_or_discarded(console):
    console.ready()
    console.type("-REPEAT done 2 TIMES\r")
    console.see("waiting for the label -DONE")
    console.type("\x03")
    console.enter("TABLE FILE sales\r\x1b", "this command has no END")


def test_an_error_points_at_its_place(console):
    console.enter("TABLE FILE sales\rPRINT AMONT\rEND", "line 2: (FOC003)")
    assert "  2 | PRINT AMONT\n            ^^^^^\n" in console.text
    assert "failed" in console.toolbar


def test_pasted_commands_run_in_order_up_to_an_error(console):
    pasted = "EX greet WHO=a\r-TYPE after\rEX nosuch\r-SET &&NEVER = 1;\r"
    console.enter(f"\x1b[200~{pasted}\x1b[201~", "Nothing from line 4 on was run")
    assert "hello a\nafter\nline 3: (FOC227)" in console.text
    console.enter("-TYPE is &&NEVER.EXISTS", "is 0")


def test_completion_and_colour(console):
    console.enter("TABLE FILE sales\rSUM AMOUNT\rON TABLE HOLD AS total\rEND", "4| END")
    console.enter("-TYPE held &LINES", "held 1")
    console.type("TABLE FILE total\rPRINT am")
    console.wait(lambda: re.search(r"PRINT am.*\n +AMOUNT ", console.text))
    keyword = console.screen.buffer[console.screen.cursor.y][console.screen.cursor.x - 4]
    assert (keyword.data, keyword.fg) == ("T", "blue")
    console.type("\t\r\rEND\r")
    console.see("219900")
    console.ready()


def test_ctrl_c_cancels_the_run_and_keeps_the_state(desk, console):
    console.enter("-SET &KEPT = 'yes';", "succeeded")
    console.type("! echo $$ > pid; exec sleep 600\r")
    shell = int(until(lambda: console.wait((desk.root / "pid").exists) or desk.project.read("pid")))
    console.type("\x03")
    console.see("Cancelled.")
    assert not psutil.pid_exists(shell) or psutil.Process(shell).status() == psutil.STATUS_ZOMBIE
    console.enter("-TYPE kept &KEPT", "kept yes")


def test_a_prompt_is_answered_or_cancelled(console):
    console.enter("-PROMPT &SIZE.(S,L).Which size?.\rx\rl", "Which size? (S, L): l")
    assert "That is not one of S, L." in console.text
    console.enter("EX greet\r&SIZE", "hello &SIZE")
    console.type("-PROMPT &SIZE.Again.\r")
    console.see("Again:")
    console.type("\x03")
    console.enter("-TYPE size &SIZE", "size L")


def test_values_are_shown_as_text(console):
    console.enter("! cat hostile.txt", r"<b>\x1b]0;title\x07\x1b[31mred")
    assert b"\x1b]0;title" not in console.received


@pytest.mark.skipif(not shutil.which("less"), reason="needs less")
def test_a_long_table_is_paged(console):
    console.ready()
    console.type("TABLE FILE sales\rPRINT AMOUNT\rEND\r")
    console.see("q leaves")
    assert "1001" in console.text and "1199" not in console.text
    console.type("G")
    console.see("1199")
    console.type("q")
    console.ready()


def test_a_result_that_is_not_printed_is_named(console):
    console.enter(
        "TABLE FILE sales\rSUM AMOUNT\rON TABLE PCHOLD FORMAT XLSX\rEND", "To get the result: agentsrv results"
    )


def test_help_and_switching_agents(console):
    console.enter("help", "Topics:")
    console.enter("\\procedures", "\ngreet\n")
    console.enter("\\synonyms", "\nsales\n")
    console.enter("help upper", "UPPER(text)")
    console.enter("-SET &MINE = 1;", "succeeded")
    console.enter("\\agent Other", "a new agent")
    console.enter("-TYPE is &MINE.EXISTS &&SITE", "other> -TYPE is &MINE.EXISTS &&SITE\nis 0 paris")
    console.enter("\\agents", "*  other")
    console.enter("\\agent no/good", "cannot name an agent")
    console.enter("\\agent", "Now in the temporary agent")
    console.enter("-TYPE is &MINE", "is 1")


def test_piped_input_goes_on_after_an_error(desk):
    text = "-SET &A = 2;\nTABLE FILE nosuch\nPRINT X\nEND\n-PROMPT &B\nEX greet WHO=&A\n-EXIT\n-TYPE never"
    ran = desk.piped(text, "--agent", "piped")
    assert (ran.returncode, ran.stdout) == (1, "hello 2\n")
    assert re.findall(r"line (\d): \(FOC(\d+)", ran.stderr) == [("2", "205"), ("5", "295")]
    assert "piped" in desk.agents()


def test_the_history_is_private_has_no_passwords_and_can_be_searched(alone):
    first = alone.open("--agent", "keeper")
    first.enter("-SET &PASSWORD = 'hunter2';", "succeeded")
    first.enter("-TYPE needle &PASSWORD.LENGTH", "needle 7")
    first.enter("-REPEAT l 2 TIMES\r-TYPE needle\r-l", "needle\nneedle")
    first.type("exit\r")
    assert first.exit_status() == 0
    history = alone.root / ".state/agentsrv/history"
    assert stat.S_IMODE(history.stat().st_mode) == 0o600 and "hunter2" not in history.read_text()
    second = alone.open("--agent", "keeper")
    second.enter("\x12NEEDLE\r", "needle\nneedle")
    second.process.kill(signal.SIGTERM)
    assert second.exit_status() == 128 + signal.SIGTERM


def test_a_killed_consoles_agent_goes_with_its_run_and_a_live_ones_stays(served, monkeypatch):
    before = set(served.agents())
    killed = served.open()
    killed.ready()
    killed.type("-PROMPT &A.Waiting.\r")
    killed.see("Waiting:")
    (name,) = set(served.agents()) - before
    monkeypatch.setenv("XDG_STATE_HOME", served.environment["XDG_STATE_HOME"])
    temporary.drop_abandoned(served.project.client)
    assert name in served.agents()
    killed.process.kill(signal.SIGKILL)
    killed.exit_status()
    assert served.piped("-TYPE a").stdout == "a\n"
    assert set(served.agents()) == before


def test_a_hang_up_cancels_the_run_and_drops_the_agent(served):
    before = set(served.agents())
    terminal = served.open()
    terminal.ready()
    terminal.type("-PROMPT &A.Waiting.\r")
    terminal.see("Waiting:")
    terminal.process.kill(signal.SIGHUP)
    assert terminal.exit_status() == 128 + signal.SIGHUP
    assert set(served.agents()) == before and served.project.client.get("last").status == "cancelled"


def test_the_agent_of_a_console_elsewhere_goes_by_age(project, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    names = ["console-0123456789ab", "console-mine"]
    for name in names:
        project.client.run(text="", agent=name)

    def left():
        temporary.drop_abandoned(project.client)
        return [agent.name for agent in project.client.agents() if agent.name in names]

    assert left() == names
    monkeypatch.setattr(temporary, "ABANDONED_AFTER", timedelta(0))
    assert left() == ["console-mine"]
    project.client.drop_agent("console-mine")


def test_tables_are_listed_and_completed(console):
    console.enter("SQL IN local\rCREATE TABLE IF NOT EXISTS stock AS SELECT 77 AS quantity;\rEND", "succeeded")
    console.enter("\\connections", "SQLLITE")
    console.enter("\\tables local", "stock")
    console.enter("\\tables locl", "did you mean local?")
    console.type("TABLE FILE sto")
    # The one table that fits is put in, if its name has come in time.
    press_until(console, itertools.repeat("\t"), lambda: "FILE stock IN local" in console.text)
    console.type("\rPRINT qu")
    take(console, "a", "QUANTITY")
    console.type("\rEND\r")
    console.see("77")
    console.ready()


def press_until(console, keys, condition):
    for each in itertools.islice(keys, 20):
        console.type(each)
        deadline = time.monotonic() + 3
        console.wait(lambda: condition() or time.monotonic() > deadline)  # noqa: B023
        if condition():
            return
    raise AssertionError(console.text)


def take(console, letter, name):
    """Type one more letter, again and again until the menu has the name, and choose that."""
    keys = itertools.chain([letter], itertools.repeat("\x7f" + letter))
    press_until(console, keys, lambda: re.search(rf"{letter}\n +{name} ", console.text))
    console.type("\t\r")


def test_a_database_that_does_not_answer_holds_nothing_up(desk):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        mute.settimeout(60)
        console = desk.open()
        url = f"postgresql://nobody@127.0.0.1:{mute.getsockname()[1]}/none"
        console.enter(f"ENGINE SQLPSTGR SET CONNECTION_ATTRIBUTES mute '{url}'", "succeeded")
        console.type("SQL IN mute SELECT * FROM a")
        console.see("FROM a")
        with mute.accept()[0]:
            console.type("\x03")
            console.ready()
            console.type("TABLE FILE sales\rSUM am")
            take(console, "o", "AMOUNT")
            console.type("\rEND\r")
            console.see("219900")
            console.ready()
            console.type("\x04")
            assert console.exit_status() == 0
