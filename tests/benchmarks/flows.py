"""The cost of a step in short and long chains, and the memory of flows that wait."""

import tempfile
from pathlib import Path

import psutil

from tests.benchmarks.harness import Figure, seconds, seconds_in_turns
from tests.projects import Project, until

ACTIONS = {
    "SET": "SET &&N = &&N + 1",
    "stored procedure": "EX add",
    "new agent": "RUN add WITH &&N = &&N RETURNING &&N",
}
ROUNDS = 7
WAITING = 200


def chain(project, action, length):
    """Writes one, and returns what runs it."""
    steps = [f"STEP s{number} {action}" + (f" AFTER s{number - 1}" if number else "") for number in range(length)]
    project.write({f"chain{length}.fex": "\n".join(["-SET &&N = 0;", "PROCESS FLOW", *steps, "END", "-TYPE &&N"])})

    def run():
        assert project.client.run(f"chain{length}").output == [str(length)]

    return run


def milliseconds_a_step(project, action):
    """In a chain of 100, in one of 1,000, and in the first run of that: the seconds that 1,000 steps take."""
    short, long = chain(project, action, 100), chain(project, action, 1000)
    short()
    first = seconds(long, repeat=1)
    # Ten short chains take as long as one long one, and so meet as many disturbances.
    return [*seconds_in_turns([lambda: [short() for _ in range(10)], long], ROUNDS), first]


def megabytes():
    """Proportional set size, in which a page that processes share counts once."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(process.memory_full_info().pss for process in processes) / 2**20


def waiting_flows(project):
    client = project.client
    project.write({"main.fex": "PROCESS FLOW\nSTEP hear WAIT FOR EVENT 'go'\nEND\n"})
    before = megabytes()
    runs = [client.run("main", wait=False) for _ in range(WAITING)]
    until(lambda: sum(1 for _ in client.runs(status="waiting", page_size=1000)) == WAITING, 300)
    used = megabytes() - before
    client.raise_event("go")
    assert all(client.get(run.id, wait=True).status == "succeeded" for run in runs)
    return [
        Figure(f"{WAITING} flows waiting at once", used, "MiB"),
        Figure("each waiting flow", used / WAITING, "MiB"),
    ]


def run():
    figures = []
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        project.write({"add.fex": "-SET &&N = &&N + 1;\n"})
        for name, action in ACTIONS.items():
            short, long, first = milliseconds_a_step(project, action)
            figures += [
                Figure(f"{name}, chain of 100", short, "ms a step"),
                Figure(f"{name}, chain of 1,000", long, "ms a step"),
                Figure(f"{name}, chain of 1,000, first run with its parsing", first, "ms a step"),
                Figure(f"{name}, 1,000 / 100", long / short, "times", at_least=0.7, at_most=1.3),
            ]
        figures += waiting_flows(project)
        project.close()
    return figures
