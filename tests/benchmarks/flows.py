"""The cost of a step in short and long chains."""

import tempfile
from pathlib import Path

from tests.benchmarks.harness import Figure, seconds, seconds_in_turns
from tests.projects import Project

ACTIONS = {
    "SET": "SET &&N = &&N + 1",
    "stored procedure": "EX add",
    "new agent": "RUN add WITH &&N = &&N RETURNING &&N",
}
ROUNDS = 7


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
        project.close()
    return figures
