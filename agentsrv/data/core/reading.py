"""Tracks a running request's bad records, the versions of the files that it has read, and its work files."""

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, TypeVar

from agentsrv.data.core.file_versions import Version
from agentsrv.state import Hold

if TYPE_CHECKING:
    from agentsrv.data.core.relation import Column

Answer = TypeVar("Answer")


class Reading:
    """What one request has read so far."""

    def __init__(self, error_limit: int = 0, rejects: str = "") -> None:
        self.error_limit = error_limit
        self.rejects = rejects
        self.rejected = 0
        self.left_out = 0
        """The rows that could be read, but that a load has rejected."""
        self.rejected_records: list[Hold] = []
        self.rejected_columns: tuple[Column, ...] = ()
        """The columns of a REJECTS file with no rows, if they are not the usual ones."""
        self.may_repeat = False
        """Whether the request can be run again, so that a scan may check its file while reading, and fail the query."""
        self.is_unchecked = False
        """Whether a scan has left its checks to the query."""
        self.versions: set[Version] = set()
        self.scratch: list[str] = []
        """Work files that only this request needs."""
        self._made: dict[Hashable, Any] = {}

    @property
    def allows_bad_records(self) -> bool:
        return bool(self.error_limit or self.rejects)

    def once(self, key: Hashable, make: Callable[[], Answer]) -> Answer:
        """Make a thing once for the request: a source may be opened twice, but its pipe can be read only once."""
        if key not in self._made:
            self._made[key] = make()
        made: Answer = self._made[key]
        return made
