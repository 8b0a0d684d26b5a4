"""Regular files on a disk of this machine."""

import os
import stat

from agentsrv.data.connectors.base import Location
from agentsrv.data.core.workspace import Workspace
from agentsrv.project import live_databases, own_writes


class Local(Location):
    def has(self, path: str, workspace: Workspace) -> bool:
        return os.path.isfile(path)

    def fetch(self, path: str, workspace: Workspace) -> str:
        workspace.truncations.before_file_use(path, workspace)
        own_writes.need(path)
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise OSError("it is neither a file nor a named pipe")
        live_databases.refuse(path)
        open(path, "rb").close()  # so that a refusal is reported here, with the file's name
        return path


LOCAL = Local()
