"""Time zones, as SQL for DuckDB. An instant is held as the TIMESTAMP that a clock in UTC shows."""

import re
from itertools import chain

from msgspec import Struct

from agentsrv.data.core.duckdb_session import literal
from fexlang.errors import Code, FexError
from fexlang.formats import Format

ZONED = "TIMESTAMP WITH TIME ZONE"
OFFSET = "(?:Z| UTC| ?[-+](?:[01][0-9]|2[0-3])(?::?[0-5][0-9])?)"
"""The shape of what follows a time to make it an instant."""


def in_utc(zoned: str) -> str:
    """An instant from a TIMESTAMPTZ. A cast would go by the agent's own zone."""
    return f"make_timestamp(epoch_us({zoned}))"


def from_local_time(clock: str) -> str:
    """An instant from a time by the agent's clock."""
    return in_utc(f"CAST({clock} AS TIMESTAMPTZ)")


def with_zone(instant: str) -> str:
    """A TIMESTAMPTZ from an instant."""
    return f"make_timestamptz(epoch_us({instant}))"


def has_offset(text: str) -> str:
    """Whether ISO text ends in a zone. The usual spelling with none is spared the pattern."""
    is_usual = f"strlen({text}) = 19 AND {text}[17] = ':'"
    return f"CASE WHEN {is_usual} THEN false ELSE regexp_matches({text}, '[0-9][:][0-9.]+{OFFSET}$') END"


def instant_in(text: str) -> str:
    """The instant that ISO text with a zone spells, or NULL. DuckDB takes no blank before an offset."""
    return in_utc(f"TRY_CAST(replace(replace({text}, ' +', '+'), ' -', '-') AS TIMESTAMPTZ)")


def moment_in_utc(text: str) -> str:
    """The TIMESTAMP that ISO text spells, or NULL. A cast alone would drop an offset."""
    return f"CASE WHEN {has_offset(text)} THEN {instant_in(text)} ELSE TRY_CAST({text} AS TIMESTAMP) END"


class Zone(Struct, frozen=True):
    """A database session's zone. Of this one nothing is known, so it converts no time."""

    name: str = "a zone that is not known"

    @property
    def is_known(self) -> bool:
        return type(self) is not Zone

    @property
    def spelling(self) -> str:
        """What `zone_spelt` reads."""
        return "UNKNOWN"

    def instant(self, clock: str) -> str:
        """The instant at which the zone's clocks show that time."""
        return "CAST(NULL AS TIMESTAMP)"

    def clock(self, instant: str) -> str:
        """The time that the zone's clocks show at that instant."""
        return "CAST(NULL AS TIMESTAMP)"


class NamedZone(Zone, frozen=True):
    """A zone of the IANA database. Of an hour that is repeated, the second is meant, as in PostgreSQL."""

    @property
    def spelling(self) -> str:
        return self.name

    def instant(self, clock: str) -> str:
        return in_utc(f"timezone({literal(self.name)}, {clock})")

    def clock(self, instant: str) -> str:
        return f"timezone({literal(self.name)}, {with_zone(instant)})"


class OffsetZone(Zone, frozen=True):
    """A zone that is known by its offsets. Of an hour that is repeated, the first is meant, as in MariaDB."""

    offsets: tuple[int, ...] = (0,)
    """The seconds by which its clocks are ahead of UTC: at first, and after each change."""
    changes: tuple[int, ...] = ()
    """In seconds since 1970."""

    @property
    def spelling(self) -> str:
        """The first offset, and then each change with its offset: `3600/1932598800/7200`."""
        numbers = (self.offsets[0], *chain.from_iterable(zip(self.changes, self.offsets[1:], strict=True)))
        return "/".join(map(str, numbers)) if any(numbers) else ""

    def instant(self, clock: str) -> str:
        by_the_clock = [change + before for change, before in zip(self.changes, self.offsets, strict=False)]
        return f"({clock} - {self._offset(clock, by_the_clock)})"

    def clock(self, instant: str) -> str:
        return f"({instant} + {self._offset(instant, list(self.changes))})"

    def _offset(self, moment: str, changes: list[int]) -> str:
        if not changes:
            return f"to_seconds({self.offsets[0]})"
        passed = f"len(list_filter({changes}, lambda change: change <= epoch({moment})))"
        return f"to_seconds({list(self.offsets)}[{passed} + 1])"


UTC = OffsetZone("UTC")


def zone_spelt(spelling: str) -> Zone:
    if not re.fullmatch(r"-?\d{1,6}(/\d{1,12}/-?\d{1,6})*", spelling):
        return Zone() if spelling == Zone().spelling else NamedZone(spelling)
    numbers = tuple(map(int, spelling.split("/")))
    return OffsetZone(spelling, numbers[::2], numbers[1::2])


def as_its_source_showed(instant: str, format: Format) -> str:
    """The time for a place that holds no zone: that of the session which the instant was read in, or else UTC's."""
    if not format.source_zone:
        return instant
    if not (zone := zone_spelt(format.source_zone)).is_known:
        message = "the zone of its database session is not known, so an instant can go only where a zone is kept"
        raise FexError(Code.RESULT_DOES_NOT_FIT, message)
    return zone.clock(instant)


def fixed_zone(seconds: int) -> Zone:
    hours, minutes = divmod(abs(seconds) // 60, 60)
    return OffsetZone(f"the zone {'-' if seconds < 0 else '+'}{hours:02}:{minutes:02}", (seconds,)) if seconds else UTC
