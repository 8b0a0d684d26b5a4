"""How the journal names a table or a file that a command changes."""

from msgspec import Struct, structs

from agentsrv.data.core.workspace import Workspace
from agentsrv.project.path_limits import real_path


class TargetName(Struct, frozen=True):
    shown: str
    """As the procedure has it, which stays the same when a connection's address is corrected."""
    place: str
    """The very table or file."""
    bare: str
    """The same for every name that might mean it."""
    is_file: bool = False

    @classmethod
    def of_file(cls, path: str, workspace: Workspace) -> "TargetName":
        place = workspace.project.relative(real_path(path, workspace.project))
        return cls(workspace.project.relative(path), place, place, is_file=True)

    def narrowed_to(self, part: str) -> "TargetName":
        """The name for a note about one column, or about the rows with one digest."""
        return structs.replace(self, bare=f"{self.bare} {part}")


ANY_TARGET = TargetName("", "", "")
ANY_TABLE = TargetName("", "", "any table")
