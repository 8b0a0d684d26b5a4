"""The agent of a console that was given none. It goes with its console or, after a kill, when another one starts."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import takewhile

from agentsrv import api
from agentsrv_client.client import Client
from agentsrv_client.console.storage import private_file, user_folder
from fexlang.errors import Code, FexError

ABANDONED_AFTER = timedelta(days=7)
"""For those of other users and hosts, whose locks cannot be seen."""

_PREFIX = "console-"
_NAME = re.compile(rf"{_PREFIX}[0-9a-f]{{12}}")


@contextmanager
def temporary_agent(client: Client) -> Iterator[str]:
    """Name a temporary agent, and drop it afterwards. A lock on a file of its name shows that its console lives."""
    name = _PREFIX + os.urandom(6).hex()
    with ExitStack() as cleanup:
        with suppress(OSError):  # with no home folder, age alone tells
            fcntl.flock(cleanup.enter_context(private_file(name).open()), fcntl.LOCK_EX)
        try:
            yield name
        finally:
            with suppress(FexError):  # a later console drops it
                _drop(client, name)


def drop_abandoned(client: Client) -> None:
    page = client.transport.ask(api.ListAgents(after=_PREFIX))
    for agent in takewhile(lambda agent: agent.name.startswith(_PREFIX), page.agents):
        if _NAME.fullmatch(agent.name):
            with suppress(FexError):  # another console is dropping it too
                if _is_abandoned(client, agent):
                    if agent.state == "busy":
                        client.cancel(agent.last_run)
                    _drop(client, agent.name)


def _is_abandoned(client: Client, agent: api.Agent) -> bool:
    try:
        with open(user_folder() / agent.name) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return True
    except BlockingIOError:
        return False
    except OSError:
        pass
    try:
        ended = client.get(agent.last_run).ended
    except FexError as error:
        return error.code == Code.NOT_FOUND  # older than the whole history
    return ended is not None and datetime.now(UTC) - ended > ABANDONED_AFTER


def _drop(client: Client, name: str) -> None:
    try:
        client.drop_agent(name)
    except FexError as error:
        if error.code != Code.NOT_FOUND:  # nothing was ever run in it
            raise
    with suppress(OSError):
        (user_folder() / name).unlink()
