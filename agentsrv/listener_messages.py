"""What a worker tells its supervisor about listeners' files. The store decides by it whose they are.

A listening is one request's wait for files. Every path of work here is an `Attempt.path`, or goes on from one.
"""

from typing import Literal

from msgspec import Struct


def is_under(path: str, other: str) -> bool:
    """Whether a path is the other one, or goes on from it."""
    return not other or path == other or path.startswith((f"{other}/", f"{other}["))


def shown_path(location: bytes) -> str:
    """Decode a file's path as the store and the log have it."""
    return location.decode(errors="backslashreplace")


class TakenFile(Struct, frozen=True):
    """A file as it was when a listening took it. Paths are from the project folder, if they lie inside."""

    location: bytes
    """A sender may give a name that is no UTF-8 text."""
    digest: str
    stamp: tuple[int, ...]
    archive: str
    """The folder to move it to when it is used up; empty if it is kept."""
    trigger: bytes = b""
    trigger_stamp: tuple[int, ...] = ()

    @property
    def path(self) -> str:
        return shown_path(self.location)

    def has_trigger_of(self, other: "TakenFile") -> bool:
        """Whether both have the same trigger file, going by its time alone, which a copy of the project keeps."""
        return not (self.trigger_stamp and other.trigger_stamp) or self.trigger_stamp[-1] == other.trigger_stamp[-1]


class UsedFile(Struct, frozen=True):
    """A file that is used up, and is still to be discarded."""

    listening: int
    file: TakenFile
    is_leftover: bool = False
    """Whether a run was cut off while it discarded the file, so that it may have been moved already."""


class _Request(Struct, tag=True):
    pass


class AtWork(Struct, frozen=True):
    """What the asking run knows of its own listenings."""

    procedure: str
    """The path of the procedure or iteration that asks."""
    busy: tuple[str, ...] = ()
    """Those whose files it must leave alone."""


class Listen(_Request):
    """Begin a listening. Answered with a `Begun`."""

    path: str
    source: str
    """The folder and the pattern."""
    at_work: AtWork


class Begun(Struct):
    listening: int
    used: list[UsedFile] = []
    """What listening again has used up."""
    earlier: list[tuple[TakenFile, bool]] | None = None
    """If it repeats a listening whose rows may have been loaded: its files, and whether each is used up."""


class Take(_Request):
    """Take files for a listening. Answered with a `Taken`."""

    listening: int
    at_work: AtWork
    files: list[TakenFile]
    dropped: list[str] = []
    """The paths of files that it gives back first."""


class Taken(Struct):
    paths: list[str] = []
    waiting: dict[str, int] = {}
    """The files that wait for a run, and its id."""
    used: list[UsedFile] = []


class Reopen(_Request):
    """Says that a resumed iteration goes on with the rows that it had stored."""

    procedure: str


class EndReading(_Request):
    procedure: str
    listenings: list[int] | None
    """None for all of the procedure's."""
    is_complete: bool
    """Whether the last row was reached."""


class UseUp(_Request):
    """Use up listenings' files, once the command that read them has committed. Answered with a list of `UsedFile`."""

    listenings: list[int]


class Discarded(_Request):
    files: list[tuple[int, str]]
    """The listening and the path of each."""


class Note(_Request):
    """Says that a `load` is about to commit, or a load, step or child has `failed`, for the listenings begun so far."""

    path: str
    kind: Literal["load", "failed"]


class EndLoad(_Request):
    path: str
    is_committed: bool


class Checkpoint(_Request):
    """Says that a resume will not repeat the work done so far under that path."""

    path: str


class HasListened(_Request):
    """Ask whether anything under the top run, or under one that it resumes, has listened."""


class Finish(_Request):
    """Says that the top run is about to succeed. Answered with a `Finishing`."""


class Finishing(Struct):
    used: list[UsedFile] = []
    unloaded: list[str] = []
    unfinished: list[str] = []
    """Files that were not read to the end."""
    waiting: list[str] = []


ListenerRequest = (
    HasListened | Listen | Take | Reopen | EndReading | UseUp | Discarded | Note | EndLoad | Checkpoint | Finish
)
