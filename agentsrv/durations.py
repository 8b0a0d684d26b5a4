"""A length of time in words."""

from datetime import UTC, datetime


def seconds_between(started: datetime, ended: datetime | None) -> float:
    """Count the seconds from start to end, or until now if it has not ended."""
    return max(((ended or datetime.now(UTC)) - started).total_seconds(), 0)


def duration(started: datetime | None, ended: datetime | None) -> str:
    return "" if started is None else in_words(seconds_between(started, ended))


def in_words(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
