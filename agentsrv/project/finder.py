"""Finds procedures, synonyms and data files along an agent's application path."""

import os
import re
from collections.abc import Iterator, Sequence

from agentsrv.project.folder import STATE_FOLDER, Project, is_remote
from agentsrv.project.listings import file_in, folder_in, listing, rare_file_in
from agentsrv.project.location_paths import located, refuse_remote
from agentsrv.project.path_limits import PROJECT, check_limit, limit_of, safe_path
from agentsrv.state import AgentState, Boundary, FileDef, Hold, PathLimit
from fexlang.connectors import COMPRESSIONS, USUAL_ENDINGS, ZIP, data_endings, without_compression
from fexlang.errors import Code, FexError, suggestion
from fexlang.values import Value, origin_of, pieces_of, plain, without_trailing_blanks

PROCEDURE_ENDINGS = (".fex", ".focexec", ".scl")
PROFILE_ENDINGS = (".prf",)
TEMPORARY_APPLICATIONS = ("FOCCACHE/", "FOCTEMP/", "_EDATEMP/")
FIRST_PATH = (".",)
"""Stands for the path that an agent starts with."""

# Every name that is not found pays for each folder on the path, and output folders may have thousands.
MOST_NESTED = 200
_PACKED_ENDINGS = (*COMPRESSIONS, ZIP)
_COMMON_PROFILE = "edasprof.prf"
_IBFS = re.compile(r"\AIBFS:/+(WFC/Repository|EDA/[^/]+)/", re.IGNORECASE)


class Finder:
    """Finds files along an agent's application path. All paths that it returns are absolute."""

    def __init__(self, project: Project, state: AgentState | None = None, own_runs: tuple[int, ...] = ()) -> None:
        """Search by the path in `state`. Outside text may lead into the work folders of `own_runs`."""
        self._own_runs = own_runs
        self.project = project
        self.state = state or AgentState()
        procedures = project.absolute("procedures")
        self.application_root = procedures if os.path.isdir(procedures) else str(project.root)

    def application_names(self) -> list[str]:
        folders = listing(self.application_root).folders
        return [folders[name] for name in sorted(folders)]

    def application(self, name: str) -> str | None:
        """The folder of an application, which may be nested: `sales/europe`."""
        first, *nested = name.strip("/").split("/")
        if any(part[:1] in ("", ".") for part in (first, *nested)):
            return None
        mapped = self.state.mapped_applications.get(first.upper())
        folder = self.project.absolute(mapped) if mapped else folder_in(self.application_root, first)
        for part in nested:
            folder = folder and folder_in(folder, part)
        return folder

    def folders(self, beside: str | None = None, *, nested: bool = True) -> Iterator[str]:
        """Where a bare name is looked for, in order. `beside` is the running procedure's own folder."""
        if beside:
            yield beside
        expand = _with_nested if nested else iter
        for name in self.state.path or FIRST_PATH:
            if name in FIRST_PATH:
                yield self.application_root
                yield from expand([f"{self.application_root}/{name}" for name in self.application_names()])
            elif folder := self.application(name):
                yield from [folder] if name.endswith("/") else expand([folder])

    def temporary(self, name: str) -> str | None:
        """A file that EDAPUT has written for this agent alone. The name has its ending."""
        hold = self.state.holds.get(hold_key(name)) if "." in name else None
        return self.project.absolute(hold.path) if hold and not hold.master else None

    def find_data(self, name: str, folder: str | None = None) -> str | None:
        """A data file, by a name that may lack its ending."""
        packed = _PACKED_ENDINGS if name.lower().endswith(_PACKED_ENDINGS) else ()
        return self.find(name, USUAL_ENDINGS, folder) or self.find(name, (*data_endings(), *packed), folder)

    def find_source(self, name: str, folder: str | None = None) -> str | None:
        """A Master File or a data file."""
        return self.find(name, (".mas", *USUAL_ENDINGS), folder) or self.find_data(name, folder)

    def source_names(self, folder: str | None = None) -> list[str]:
        return self.names((".mas", *data_endings()), folder)

    def find(self, name: str, endings: Sequence[str], beside: str | None = None) -> str | None:
        """The first file called `name` or `app/name`, in any case, with one of the endings."""
        application, _, stem = name.rpartition("/")
        names = [stem] if stem.lower().endswith(tuple(endings)) else [stem + ending for ending in endings]
        whole = (f"{application}/{each}".lstrip("/") for each in names)
        if self.state.holds and (temporary := next(filter(None, map(self.temporary, whole)), None)):
            return temporary
        # A stray profile in some archive must not run.
        on_path = self.folders(beside, nested=endings != PROFILE_ENDINGS)
        folders = filter(None, [self.application(application)]) if application else on_path
        return next((path for folder in folders for each in names if (path := file_in(folder, each))), None)

    def names(self, endings: Sequence[str], beside: str | None = None) -> list[str]:
        """What `find` could find, as bare names and as `app/name`."""
        found = []
        for folder in self.folders(beside):
            for file in listing(folder).files.values():
                if file.lower().endswith(tuple(endings)):
                    found += [os.path.splitext(without_compression(file))[0], self.name_of(f"{folder}/{file}")]
        return list(dict.fromkeys(found))

    def find_procedure(self, name: str, beside: str | None = None) -> str | None:
        """The file of a procedure given by name, by its path from the project folder, or by a FILEDEF."""
        name = _IBFS.sub("", name)
        if is_remote(name):
            return self.find(name, PROCEDURE_ENDINGS, beside)
        path = self.find(name, PROCEDURE_ENDINGS, beside) if not name.startswith("/") else None
        if path is None and os.path.splitext(name)[1] and os.path.isfile(self.project.absolute(name)):
            path = self.project.absolute(name)
        if path is None and (filedef := self.state.filedefs.get(name.upper())):
            path = self.file_of(filedef) if filedef.path.lower().endswith(PROCEDURE_ENDINGS) else None
        return path

    def procedure(self, name: str, beside: str | None = None) -> str:
        path = self.find_procedure(name, beside)
        if path is None or is_remote(path):
            if path or name.partition(":")[0].lower() in self.project.sites or "://" in name:
                refuse_remote(path or name, "a procedure", self.project)
            hint = suggestion(name.removesuffix(".fex"), self.names(PROCEDURE_ENDINGS, beside))
            raise FexError(Code.PROCEDURE_NOT_FOUND, f"there is no procedure {self.project.relative(name)}{hint}")
        return path

    def called(self, written: Value, beside: str | None) -> str:
        """Find the procedure that another names. Outside text may choose among procedures, but not make data one."""
        path, origin = self.procedure(safe_path(written).strip(), beside), origin_of(written)
        if origin and not path.lower().endswith(PROCEDURE_ENDINGS) and _ends_outside(written):
            message = f"{origin} came from outside the procedure, so it may name only a .fex, .focexec or .scl file"
            raise FexError(Code.OUTSIDE_TEXT_REFUSED, f"{message}, not {self.project.relative(path)}")
        filedef = self.state.filedefs.get(plain(written).strip().upper())
        if not (filedef and path == self.project.absolute(filedef.path)):  # that has a limit of its own
            self.check_found(written, path, beside)
        return path

    def profiles(self, name: str | None) -> tuple[str, ...]:
        """What a new agent runs first: the common profile if there is one, and the one named."""
        folders = dict.fromkeys(self.folders(str(self.project.root), nested=False))
        common = next((path for folder in folders if (path := rare_file_in(folder, _COMMON_PROFILE))), None)
        return tuple(dict.fromkeys(filter(None, [common, name and self.profile(name)])))

    def profile(self, name: str) -> str:
        root = str(self.project.root)
        if path := self.find(name, PROFILE_ENDINGS, root):
            return path
        hint = suggestion(name, self.names(PROFILE_ENDINGS, root))
        raise FexError(Code.PROCEDURE_NOT_FOUND, f"there is no profile {name}.prf{hint}")

    def name_of(self, path: str) -> str:
        """A file's name in the history: `app/name`, without its ending."""
        shown = self.project.relative(path.removeprefix(self.application_root + "/"))
        return os.path.splitext(without_compression(shown))[0]

    def path(self, written: Value) -> str:
        """The file that a path in a procedure means, provided that it is within its limit. It need not exist."""
        return self.limited_path(written)[0]

    def limited_path(self, written: Value) -> tuple[str, PathLimit]:
        """Give the file that a path means together with its limit, for a path that is used later."""
        path = self.unchecked_path(written)
        return path, self.checked_limit(written, path)

    def unchecked_path(self, written: Value) -> str:
        """Resolve one of several candidate paths, unchecked. The one that is chosen must go through `checked_limit`."""
        text = self.project.mapped(safe_path(located(written, self.project)))
        if is_remote(text):
            return text
        first, slash, rest = text.partition("/")
        if first and slash and (application := self.application(first)):
            return f"{application}/{rest}"
        return self.temporary(text) or self.project.absolute(text)

    def checked_limit(self, written: Value, path: str, searched: str = PROJECT) -> PathLimit:
        """Check that the file which a path or a name has led to is within its limit, and return that limit."""
        if (isinstance(written, str) and not self.state.application_limits) or self._is_work_file(path):
            return ()
        if is_remote(path):  # `located` has held it to its location
            return (Boundary(origin, path.partition("/")[0]),) if (origin := origin_of(written)) else ()
        limit = limit_of(located(written, self.project), path, self.project, searched)
        for name, inherited in self.state.application_limits.items():
            if f"{path}/".startswith(self.project.absolute(self.state.mapped_applications[name]) + "/"):
                limit = inherited + limit
        self.check(path, limit)
        return limit

    def check_found(self, written: Value, path: str, beside: str | None = None) -> PathLimit:
        """Check a found file's limit, and return it. A bare name may be in an application outside the project."""
        searched = PROJECT
        if not isinstance(written, str) and "/" not in plain(written):
            first = path.removeprefix(self.application_root + "/").partition("/")[0]
            mapped = map(self.project.absolute, self.state.mapped_applications.values())
            for folder in (beside, *mapped, first and f"{self.application_root}/{first}"):
                if folder and path.startswith(folder + "/"):
                    is_elsewhere = self.project.relative(os.path.realpath(folder) + "/").startswith("/")
                    searched = folder if is_elsewhere else PROJECT
                    break
        return self.checked_limit(written, path, searched)

    def check(self, path: str, limit: PathLimit) -> None:
        check_limit(path, limit, self.project, self._own_runs)

    def file_of(self, named: FileDef | Hold) -> str:
        """The file of a FILEDEF or a HOLD, provided that it is still within its limit."""
        path = self.project.absolute(named.path)
        self.check(path, named.limit)
        return path

    def _is_work_file(self, path: str) -> bool:
        """Whether it is one of the agent's own, which a name may find and which no link can replace."""
        shown = self.project.relative(path)
        return shown.startswith(f"{STATE_FOLDER}/") and any(hold.path == shown for hold in self.state.holds.values())


def access_file_of(master: str) -> str | None:
    folder, name = os.path.split(os.path.abspath(master))
    return file_in(folder, name[:-4] + ".acx")


def file_key(name: str) -> str:
    """Make the key under which `sales` and `app/sales` share their FILEDEF, DEFINEs, JOINs and filters."""
    return name.rpartition("/")[2].upper()


def hold_key(name: str) -> str:
    """The name under which an agent knows a HOLD file. Our work folder stands in for FOCUS's temporary applications."""
    key = name.upper()
    return key.partition("/")[2] if key.startswith(TEMPORARY_APPLICATIONS) else key


def _ends_outside(written: Value) -> bool:
    """Whether a name ends in outside text. In `&NAME.sql` the author has chosen the ending."""
    return bool(pieces_of(without_trailing_blanks(written))[-1].origin)


def _with_nested(folders: list[str]) -> Iterator[str]:
    """The folders, and then the applications inside them, level by level."""
    yield from folders
    room = MOST_NESTED
    for parent in folders:
        inner = listing(parent).folders
        if len(inner) <= room:
            room -= len(inner)
            nested = [f"{parent}/{inner[name]}" for name in sorted(inner)]
            yield from nested
            folders += nested
