"""Puts the outbox's entries into words for people."""

import socket
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, Row

from agentsrv.project.folder import Project
from agentsrv.protocol import Failure, Status
from agentsrv.store import listenings, logs
from agentsrv.store.database import database_of
from agentsrv.store.outbox import run_of
from fexlang.secrets import Mask

_MOST_STEPS = 20
_MOST_FILES = 20
_LONGEST_SUMMARY = 200
_EVENTS = {
    "began": "began",
    "ended": "ended",
    "missed": "missed a firing",
    "broken": "cannot run on its schedule",
    "late": "is late",
    "notify": "sent a message",
    Status.SUCCEEDED: "left files that wait",
    Status.FAILED: "failed",
    Status.TIMED_OUT: "timed out",
}


class Alert(NamedTuple):
    event: str
    """What happened, as in `nightly failed`."""
    title: str
    body: str
    summary: str
    """All that matters on one line, for a long burst."""
    is_failure: bool = True


def alert_for(entry: Row[Any], address: str, mask: Mask, connection: Connection) -> Alert | None:
    """Word an entry. None if its run has just left the history."""
    run = run_of(entry, connection)
    if entry.run and not run:
        return None
    event, title = _event(entry, run), title_of(entry, run)
    day = run.day if run else entry.day
    link = f"{address}/runs/{run.id}" if run else f"{address}/schedules"
    facts = {"Day": day, "Link": link, "Project": project_name(database_of(connection).project)}
    if run and entry.kind == "ended":
        files = listenings.waiting_paths(connection, run.journal)
        cause = mask("\n\n".join(filter(None, [error_of(run), _steps(run, connection), _files(files)])))
        facts |= {"Submitted": _moment(run.submitted), "Ended": _moment(run.ended)}
        advice = _advice(run, has_files=bool(files))
    else:
        cause, advice = mask(entry.text), ""
    dated = f"{title}, day {day}" if day else title
    summary = f"{dated}: {_cut(' '.join(cause.split()), _LONGEST_SUMMARY)} {link}"
    if entry.kind == "notify":
        return Alert(mask(event), mask(dated), cause, mask(summary), is_failure=False)
    # The facts come first, since a service cuts off what is too long for it.
    listed = "\n".join(f"{name + ':':<11}{value}" for name, value in facts.items() if value)
    body = "\n\n".join(filter(None, [f"{title}.", listed, cause, advice])) + "\n"
    return Alert(mask(event), mask(title), mask(body), mask(summary))


def title_of(entry: Row[Any], run: Row[Any] | None) -> str:
    return f"{_event(entry, run)} (run {run.id})" if run else _event(entry, run)


def as_one(alerts: Sequence[Alert], longest: int) -> tuple[str, str]:
    """Make a title and a body of a burst: whole alerts if they fit in so many characters, or else a line for each."""
    if len(alerts) == 1:
        return f"agentsrv: {alerts[0].title}", alerts[0].body
    counts = Counter(alert.event for alert in alerts)
    events = ", ".join(event + (f" {count:,} times" if count > 1 else "") for event, count in counts.items())
    title = f"agentsrv: {len(alerts):,} alerts: {_cut(events, _LONGEST_SUMMARY)}"
    bodies = [alert.body if alert.is_failure else f"{alert.title}\n{alert.body}\n" for alert in alerts]
    if len(whole := "\n".join(bodies)) <= longest:
        return title, whole
    # Each event comes once before any comes twice, so that a thousand of one do not hide another.
    first = {alert.event: alert for alert in reversed(alerts)}
    rest = "... and {:,} more, which `agentsrv runs` and the runs' logs have"
    lines: list[str] = []
    size = len(rest)
    for alert in sorted(alerts, key=lambda alert: first[alert.event] is not alert):
        if (size := size + len(alert.summary) + 1) > longest and lines:
            return title, "\n".join([*lines, rest.format(len(alerts) - len(lines))])
        lines.append(alert.summary)
    return title, "\n".join(lines)


def trial(project: Project, address: str) -> Alert:
    body = f"This is a trial alert from {project_name(project)}. Nothing is wrong.\n{address}\n"
    return Alert("a trial", "a trial alert", body, body, is_failure=False)


def project_name(project: Project) -> str:
    return f"{project.root} on {socket.gethostname()}"


def _event(entry: Row[Any], run: Row[Any] | None) -> str:
    what = run.status if run and entry.kind == "ended" and entry.channel != "lineage" else entry.kind
    return f"{run.procedure if run else entry.procedure} {_EVENTS.get(what, f'was {what}')}"


def error_of(run: Row[Any]) -> str:
    return "\n".join(msgspec.json.decode(run.error, type=Failure).lines()) if run.error else ""


def _steps(run: Row[Any], connection: Connection) -> str:
    steps = [step for step in logs.steps_of(connection, [run.id])[run.id] if step.status != "succeeded"]
    lines = []
    for step in sorted(steps, key=lambda step: step.status != "failed")[:_MOST_STEPS]:
        state = {"running": "was cut off", "pending": "did not start"}.get(step.status, step.status)
        lines.append(f"Step {step.name} {state}{': ' if step.note else ''}{step.note}")
    return "\n".join(lines)


def _files(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - _MOST_FILES:,} more" if len(paths) > _MOST_FILES else ""
    listed = ", ".join(paths[:_MOST_FILES]) + more
    return f"These files wait, and no other run takes them, since it may have loaded them: {listed}" if paths else ""


def _advice(run: Row[Any], *, has_files: bool) -> str:
    lines = [f"To see its log: agentsrv log {run.id}"]
    if run.status not in (Status.REFUSED, Status.SUCCEEDED):
        lines.append(f"To do what is left: agentsrv resume {run.id}")
    if has_files:
        lines.append(f"To let the next run load the files again: agentsrv listeners release {run.id}")
    return "\n".join(lines)


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}..."


def _moment(time: float) -> str:
    return f"{datetime.fromtimestamp(time).astimezone():%Y-%m-%d %H:%M:%S %Z}"
