"""Reading users' text files, and writing files so that nobody sees half of one."""

import codecs
import errno
import itertools
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agentsrv.project import appending, own_writes
from agentsrv.project.leftovers import notes
from fexlang.errors import Code, FexError, Place
from fexlang.limits import refuse_large_file, refuse_large_text

_serial = itertools.count()
_MARK = os.urandom(4).hex()
"""Processes on two hosts that share a folder may have the same id."""


def read_text(path: str, shown: str) -> str:
    """Read a procedure's or synonym's text. `shown` is the path as messages give it."""
    try:
        with open(path, "rb", buffering=0) as file:
            refuse_large_file(os.fstat(file.fileno()).st_size, shown)
            content = file.read()
    except OSError as error:
        raise file_error("read", shown, error) from None
    text = decoded(content, shown)
    refuse_large_text(text, shown)
    return text


def decoded(content: bytes, shown: str, code: Code = Code.FILE_ERROR) -> str:
    try:
        return content.removeprefix(codecs.BOM_UTF8).decode()
    except UnicodeDecodeError as error:
        place = Place(shown, error.object.count(b"\n", 0, error.start) + 1)
        raise FexError(code, "this is not UTF-8 text; save the file as UTF-8", place=place) from None


class ExplainedError(OSError):
    """A file's error whose text is fit to be shown as it is."""


def os_error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def file_error(verb: str, shown: str, error: OSError, code: Code = Code.FILE_ERROR) -> FexError:
    cause = str(error) if isinstance(error, ExplainedError) else (error.strerror or str(error)).lower()
    return FexError(code, f"cannot {verb} {shown}: {cause}")


def followed(path: str) -> str:
    """The file that a link leads to, beside which its drafts belong."""
    return os.path.realpath(path) if os.path.islink(path) else path


class Draft:
    """An empty file beside its target, which `commit` puts in the target's place. Missing folders are made."""

    def __init__(self, target: str) -> None:
        if ":" in target.partition("/")[0]:  # it would become a local folder
            raise ExplainedError("this command cannot write to a location")
        own_writes.need(target)
        self.target = followed(target)
        self.is_committed = False
        folder = os.path.dirname(self.target)
        self.path = f"{folder}/.agentsrv-{_MARK}-{os.getpid()}-{next(_serial)}.tmp"
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_CLOEXEC
        notes.add(self.path)
        try:
            try:
                self.descriptor = os.open(self.path, flags, 0o666)
            except FileNotFoundError:
                os.makedirs(folder, exist_ok=True)
                self.descriptor = os.open(self.path, flags, 0o666)
        except OSError:
            notes.drop(self.path)
            raise

    def commit(
        self,
        *,
        append: bool = False,
        header_size: int = 0,
        line_end: bytes = b"",
        before_append: appending.BeforeAppend | None = None,
    ) -> None:
        """Replace the target or append to it. After content, the header is dropped and a lacking `line_end` added."""
        try:
            mode = os.stat(self.target).st_mode
        except FileNotFoundError:
            mode = None
        if append or (mode is not None and not stat.S_ISREG(mode)):
            # A pipe or a device is written to, never replaced.
            notes.add(self.path, appended_to=self.target)
            appending.append(self.path, self.target, header_size, line_end, before_append)
            self.discard()
            self.is_committed = True
            return
        if mode is not None:
            os.chmod(self.path, stat.S_IMODE(mode))
        os.replace(self.path, self.target)
        self.is_committed = True
        notes.drop(self.path)

    def discard(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self.path)
        notes.drop(self.path)


def put_on_disk(path: str) -> None:
    """Make a file's content, or a folder's names, outlast a power cut."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe must not wait for a writer
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def written_aside(target: str, *, append: bool = False, header_size: int = 0, line_end: bytes = b"") -> Iterator[str]:
    """A path to write instead of `target`. It replaces the target, or is added to it, only if all goes well."""
    with drafting(target) as draft:
        yield draft.path
        draft.commit(append=append, header_size=header_size, line_end=line_end)


@contextmanager
def drafting(target: str) -> Iterator[Draft]:
    """A draft to write by its path. It is discarded unless it has been committed."""
    draft = Draft(target)
    os.close(draft.descriptor)
    try:
        yield draft
    finally:
        if not draft.is_committed:
            draft.discard()


def link_or_copy(source: Path, target: Path) -> None:
    """Hard-link a file that never changes, or copy it: the work folders may have a disk of their own."""
    try:
        os.link(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with written_aside(str(target)) as draft:
            shutil.copyfile(source, draft)
