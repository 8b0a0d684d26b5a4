"""Pins the text of a step's procedure, so that all its rows run one version even if the file is replaced.

The text may spell a password, so it is kept in the journal. An empty file, named by the text's digest, says that the
version still applies: a row can look for that without asking the supervisor.
"""

import os
from contextlib import suppress

from agentsrv.agent.agent import Agent
from agentsrv.agent.dialogue.frame import Reader
from agentsrv.agent.parameters import readers_of
from agentsrv.agent.run import AgentRun
from agentsrv.data.core.attempts import digest_of
from agentsrv.flow.journal import version_of
from agentsrv.messages import Recall, Record
from agentsrv.project.files import read_text
from fexlang.errors import FexError

_MOST_REMEMBERED = 32
_texts: dict[str, str] = {}


def keep_version(agent: Agent, path: str) -> dict[str, str]:
    """Keep the procedure and what it includes, and give the versions' paths by those of their files.

    A file that cannot be read is left for the row to report.
    """
    versions: dict[str, str] = {}
    with suppress(FexError):
        for reader in readers_of(agent, Reader.of_file(agent, path))[0]:
            text = read_text(agent.project.absolute(reader.file), reader.file)
            path_of_version = agent.run.work.versions_folder(reader.file) / digest_of(text)
            agent.run.link.tell(Record(version_of(path_of_version.name), text.encode()))
            path_of_version.parent.mkdir(parents=True, exist_ok=True)
            path_of_version.touch()
            version = versions[reader.file] = agent.project.relative(path_of_version)
            agent.run.kept_texts[version] = text
    return versions


def fetch_versions(run: AgentRun) -> None:
    """Fetch the procedure texts that a starting row must run. A worker asks for each text only once."""
    if len(_texts) > _MOST_REMEMBERED:
        _texts.clear()
    for version in run.call.versions.values():
        if version not in _texts and (entry := run.demand(Recall(version_of(os.path.basename(version)))).entry):
            _texts[version] = entry.decode()
        if version in _texts:
            run.kept_texts[version] = _texts[version]
