"""Has all rows of a step run one version of their procedure, however its file is replaced meanwhile."""

from contextlib import suppress
from pathlib import Path

from agentsrv.agent.agent import Agent
from agentsrv.agent.dialogue.frame import Reader
from agentsrv.agent.parameters import readers_of
from agentsrv.data.core.attempts import digest_of
from agentsrv.project.files import written_aside
from fexlang.errors import FexError


def keep_version(agent: Agent, path: str) -> dict[str, str]:
    """Copy the procedure and what it includes, and give the copies' paths by those of their files.

    A file that cannot be read is left for the row to report.
    """
    copies: dict[str, str] = {}
    with suppress(FexError):
        for reader in readers_of(agent, Reader.of_file(agent, path))[0]:
            content = Path(agent.project.absolute(reader.file)).read_bytes()
            copy = agent.run.work.versions_folder(reader.file) / digest_of(content)
            if not copy.exists():
                with written_aside(str(copy)) as draft:
                    Path(draft).write_bytes(content)
            copies[reader.file] = agent.project.relative(copy)
    return copies
