"""The receiver of OpenLineage events, as a target of the outbox. Each top run has two: its start and its end."""

from collections.abc import Sequence
from datetime import UTC, datetime
from http import HTTPStatus
from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy import Connection, Row

from agentsrv.project.folder import Project
from agentsrv.protocol import Status
from agentsrv.store import datasets, outbox
from agentsrv.supervisor.outbox.target import NotSentError, Target
from agentsrv.supervisor.outbox.wording import error_of
from fexlang.secrets import Mask

if TYPE_CHECKING:
    from openlineage.client.event_v2 import RunEvent

_ENDPOINT = "/api/v1/lineage"
_SECONDS, _PATIENT_SECONDS = 2, 20
_STATES = {Status.SUCCEEDED: "COMPLETE", Status.CANCELLED: "ABORT", Status.REFUSED: "ABORT"}
_REFUSED_FOR_GOOD = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY)


class _Event(NamedTuple):
    state: str
    time: float
    run: int
    submitted: float
    run_time: float
    procedure: str
    error: str
    inputs: list[tuple[str, str]]
    outputs: list[tuple[str, str]]


class LineageTarget(Target):
    channel = key = "lineage"
    name = "the lineage receiver"

    def __init__(self, project: Project) -> None:
        self._project = project
        self._settings = project.config.lineage

    def batch_size(self, waiting: int) -> int:
        return 1

    def describe(self, entries: Sequence[Row[Any]]) -> str:
        return "a lineage event"

    def compose(self, entries: Sequence[Row[Any]], address: str, mask: Mask, connection: Connection) -> list[_Event]:
        return [event for entry in entries if (event := _event_for(entry, mask, connection))]

    def prepare(self) -> None:
        try:
            import_module("openlineage.client.facet_v2")
        except ImportError:
            raise NotSentError("it needs an extra; install it with: pip install 'agentsrv[lineage]'") from None

    def send(self, items: Sequence[_Event], *, is_patient: bool) -> str:
        import requests
        from openlineage.client.serde import Serde

        url, key = self._settings.url.rstrip("/"), self._settings.api_key
        # Not by the library's transport: after a redirect that sends a GET, which succeeds without the event.
        answer = requests.post(
            url if url.endswith("/lineage") else url + _ENDPOINT,
            Serde.to_json(self._run_event(items[0])).encode(),
            headers={"Content-Type": "application/json", **({"Authorization": f"Bearer {key}"} if key else {})},
            timeout=_PATIENT_SECONDS if is_patient else _SECONDS,
            allow_redirects=False,
        )
        said = f"it answers {answer.status_code} {answer.reason}"
        if answer.status_code in _REFUSED_FOR_GOOD:  # kept, it would hold up all later events
            return f"was refused, and is dropped: {said}"
        if answer.status_code >= HTTPStatus.MULTIPLE_CHOICES:
            raise NotSentError(said)
        return ""

    def _run_event(self, event: _Event) -> "RunEvent":
        from openlineage.client import event_v2, facet_v2
        from openlineage.client.uuid import generate_static_uuid

        producer, namespace = f"pkg:pypi/agentsrv@{version('agentsrv')}", self._settings.namespace
        # Made from what the store has, so that it is the same for both events, whichever process sends them.
        run_id = generate_static_uuid(datetime.fromtimestamp(event.submitted, UTC), f"{event.run}".encode())
        facets: dict[str, facet_v2.RunFacet] = {
            "nominalTime": facet_v2.nominal_time_run.NominalTimeRunFacet(_moment(event.run_time), producer=producer)
        }
        if event.error:
            facets["errorMessage"] = facet_v2.error_message_run.ErrorMessageRunFacet(
                event.error, "FOCUS", producer=producer
            )
        kind = facet_v2.job_type_job.JobTypeJobFacet("BATCH", "AGENTSRV", "JOB", producer=producer)
        return event_v2.RunEvent(
            eventType=event_v2.RunState(event.state),
            eventTime=_moment(event.time),
            producer=producer,
            run=event_v2.Run(str(run_id), facets),
            job=event_v2.Job(namespace, event.procedure, {"jobType": kind}),
            inputs=[event_v2.InputDataset(*each) for each in event.inputs],
            outputs=[event_v2.OutputDataset(*each) for each in event.outputs],
        )


def _event_for(entry: Row[Any], mask: Mask, connection: Connection) -> _Event | None:
    """Read what an entry tells of. None if its run has just left the history."""
    if not (run := outbox.run_of(entry, connection)):
        return None
    shared = run.id, run.submitted, run.run_time, mask(run.procedure)
    if entry.kind == "began":
        return _Event("START", run.submitted, *shared, "", [], [])
    used = datasets.of_run(connection, run.id)
    inputs, outputs = (
        [(mask(each.namespace), mask(each.name)) for each in used if each.is_written == is_written]
        for is_written in (False, True)
    )
    return _Event(_STATES.get(run.status, "FAIL"), run.ended, *shared, mask(error_of(run)), inputs, outputs)


def _moment(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat()
