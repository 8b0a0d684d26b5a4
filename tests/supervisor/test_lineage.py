"""OpenLineage events, as a real receiver gets them. Each must have the form that the specification asks for."""

import uuid
from datetime import datetime
from typing import Annotated, Literal

import msgspec
import pytest
from msgspec import Meta, Struct, field
from sqlalchemy import make_url

from tests.receivers import Receiver

COPY = "TABLE FILE {} PRINT * ON TABLE {} END\n-RUN\n"

Address = Annotated[str, Meta(pattern=r"^[a-z][a-z0-9+.-]*:\S+$")]
Moment = Annotated[datetime, Meta(tz=True)]
Name = Annotated[str, Meta(min_length=1)]


class Facet(Struct, rename="camel"):
    producer: Address = field(name="_producer")
    schema: Address = field(name="_schemaURL")


class NominalTime(Facet):
    nominal_start_time: Moment


class ErrorMessage(Facet):
    message: Name
    programming_language: Name


class JobType(Facet):
    processing_type: Literal["BATCH", "STREAMING", "SERVICE"]
    integration: Name


class RunFacets(Struct, rename="camel", forbid_unknown_fields=True):
    nominal_time: NominalTime
    error_message: ErrorMessage | None = None


class Run(Struct, rename="camel"):
    run_id: uuid.UUID
    facets: RunFacets


class Named(Struct):
    namespace: Name
    name: Name


class Job(Named):
    facets: dict[Literal["jobType"], JobType]


class RunEvent(Struct, rename="camel"):
    """What version 2 of OpenLineage requires of an event, and of the facets that we send."""

    event_type: Literal["START", "COMPLETE", "ABORT", "FAIL"]
    event_time: Moment
    producer: Address
    schema: Annotated[str, Meta(pattern=r"^https://openlineage\.io/spec/2-.*/RunEvent$")] = field(name="schemaURL")
    run: Run
    job: Job
    inputs: list[Named]
    outputs: list[Named]


@pytest.fixture
def receiver(new_project):
    with Receiver() as receiver:
        receiver.settings = f'[lineage]\nurl = "http://{receiver.address}"\napi_key = "k3y-of-the-shop"\n'
        new_project.write({"agentsrv.toml": receiver.settings, "a.csv": "ID,CITY\n1,Oslo\n2,Rome\n"})
        yield receiver
    msgspec.convert([each.json for each in receiver.tries], list[RunEvent])


def events(project, receiver):
    project.close()
    return [each.json for each in receiver.taken]


def datasets(event, project):
    """The inputs and the outputs, without the project's folder."""
    return [
        sorted(f"{each['namespace']} {each['name']}".replace(f"{project.root}/", "") for each in event[side])
        for side in ("inputs", "outputs")
    ]


def test_a_run_has_a_start_and_an_end_with_what_it_used(new_project, receiver):
    new_project.write({"notes.txt": "x\n", "never.csv": "A\n1\n", "out/all.csv": "ID,CITY\n0,Bonn\n"})
    ran = new_project.run(
        COPY.format("a", "HOLD AS h")
        + COPY.format("h", "LOAD towns IN local APPEND")
        + COPY.format("h", "LOAD out/all.csv APPEND")
        + "SQL SQLLITE CREATE TABLE big AS WITH t AS (SELECT * FROM TOWNS) SELECT * FROM t; END\n"
        + COPY.format("big IN local", "HOLD AS out/big FORMAT PARQUET")
        + "FILEDEF n DISK notes.txt\nFILEDEF w DISK out/w.txt\n-RUN\n-READ n &X.A1.\n-WRITE w &X\n"
        + "PROCESS FLOW\nSTEP c COPY FILE 'a.csv' TO 'out/c.csv'\nEND\n-EXIT\n"
        + COPY.format("never", "HOLD")
    )
    assert ran.run.status == "succeeded", ran.stderr
    start, end = events(new_project, receiver)
    assert (start["eventType"], end["eventType"]) == ("START", "COMPLETE")
    assert uuid.UUID(start["run"]["runId"]) == uuid.UUID(end["run"]["runId"])
    assert datetime.fromisoformat(start["eventTime"]) < datetime.fromisoformat(end["eventTime"])
    assert (end["job"]["namespace"], end["job"]["name"]) == ("agentsrv", "main")
    tables = ["sqlite://.agentsrv/local.db main.big", "sqlite://.agentsrv/local.db main.towns"]
    assert datasets(end, new_project) == [
        ["file a.csv", "file notes.txt", *tables],
        ["file out/all.csv", "file out/big.parquet", "file out/c.csv", "file out/w.txt", *tables],
    ]
    assert {(x.path, x.headers["Authorization"]) for x in receiver.tries} == {
        ("/api/v1/lineage", "Bearer k3y-of-the-shop")
    }


def test_tables_in_postgresql_have_the_conventional_names(new_project, receiver, store_url):
    new_project.write({"agentsrv.toml": f'{receiver.settings}[connections]\ndw = "{store_url}"'})
    new_project.run("SQL SQLPSTGR CREATE TABLE one AS SELECT 1 AS n; END\n" + COPY.format("a", "LOAD two IN dw APPEND"))
    update = "CREATE SYNONYM cities FOR two AT dw\nSQL UPDATE cities SET ID = 3; END"
    ran = new_project.run(COPY.format("one IN dw", "LOAD three IN dw APPEND") + update)
    assert ran.run.status == "succeeded", ran.stderr
    url = make_url(store_url)
    schema = url.query["options"].rpartition("=")[2]
    one, two, three = (
        f"postgres://{url.host}:{url.port or 5432} {url.database}.{schema}.{name}" for name in ("one", "two", "three")
    )
    _, first, _, second = events(new_project, receiver)
    assert datasets(first, new_project) == [["file a.csv"], [one, two]]
    assert one in datasets(second, new_project)[0] and datasets(second, new_project)[1] == [three, two]


def test_a_failure_has_its_error_masked_and_no_output_that_was_not_written(new_project, receiver):
    new_project.run(COPY.format("a", "LOAD t IN local APPEND") + "SQL SQLLITE CREATE UNIQUE INDEX u ON t (id); END")
    new_project.run(COPY.format("a", "LOAD t IN local APPEND"))
    new_project.run("PROCESS FLOW\nSTEP a FAIL 'no k3y-of-the-shop'\nEND")
    *_, refused, _, failed = events(new_project, receiver)
    assert refused["eventType"] == "FAIL" and datasets(refused, new_project) == [["file a.csv"], []]
    assert failed["run"]["facets"]["errorMessage"]["message"].endswith("no ****")


def test_a_cancelled_run_is_aborted_and_has_the_time_that_it_was_for(new_project, receiver):
    run = new_project.client.run(text="! sleep 60", at="2031-03-07 02:30Z", wait=False)
    new_project.client.cancel(run)
    start, end = msgspec.convert(events(new_project, receiver), list[RunEvent])
    assert (start.event_type, end.event_type) == ("START", "ABORT")
    assert end.run.facets.nominal_time.nominal_start_time == datetime.fromisoformat("2031-03-07 02:30Z")


def test_a_fan_out_sends_two_events_and_a_folder_stands_for_its_many_files(new_project, receiver):
    new_project.write({"row.fex": "FILEDEF w DISK out/&NUMBER...txt\n-RUN\n-WRITE w x\n", "out/keep": ""})
    ran = new_project.run("PROCESS FLOW\nSTEP a RUN row FOR EACH NUMBER FROM 1 TO 230\nEND")
    assert ran.run.status == "succeeded", ran.stderr
    _, end = events(new_project, receiver)
    assert len(end["outputs"]) == 201 and "file out" in datasets(end, new_project)[1]


def test_a_receiver_that_was_down_gets_all_events_in_order(new_project, receiver):
    receiver.status = 503
    assert [new_project.command("run", "-c", "-TYPE x").returncode for _ in range(2)] == [0, 0]
    receiver.status = 200
    new_project.command("runs")
    assert [each.json["eventType"] for each in receiver.taken] == ["START", "COMPLETE"] * 2
    assert len({each.json["run"]["runId"] for each in receiver.taken}) == 2


def test_an_event_that_is_refused_holds_up_no_other(new_project, receiver):
    receiver.status = 422
    assert "was refused, and is dropped" in new_project.command("run", "-c", "-TYPE x").stderr
    assert len(receiver.tries) == 2
