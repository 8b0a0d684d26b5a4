import pytest


@pytest.fixture
def enter(project):
    """Runs each command as the console does, and gives all their output."""

    def run_each(*commands):
        runs = [project.client.run(text=command, agent="lasting", console=True) for command in commands]
        return [line.rstrip() for run in runs for line in run.output]

    yield run_each
    project.client.drop_agent("lasting")


def test_writes_add_up_until_the_file_is_closed(project, enter):
    project.write({"out.txt": "old\n"})
    enter("FILEDEF OUT DISK out.txt", "-WRITE OUT a", "-TYPO x", "-SET &B = 'b';", "-WRITE OUT &B")
    assert project.read("out.txt") == "a\nb\n"
    enter("SET ALL = ON", "-WRITE OUT NOCLOSE c", "-RUN", "-WRITE OUT d", "SET ALL = OFF", "-WRITE OUT e")
    assert project.read("out.txt") == "c\nd\ne\n"
    enter("-CLOSE OUT", "-WRITE OUT f")
    assert project.read("out.txt") == "f\n"


def test_a_write_that_was_abandoned_or_redefined_is_not_carried_on(project, enter):
    project.write({"out.txt": "old\n", "other.txt": "old\n"})
    enter("FILEDEF OUT DISK out.txt", "-WRITE OUT a\n-TYPE &NONE", "-WRITE OUT b")
    project.client.run(text="FILEDEF OUT DISK other.txt", agent="lasting")
    enter("-WRITE OUT c")
    assert (project.read("out.txt"), project.read("other.txt")) == ("b\n", "c\n")


def test_reads_keep_their_place(project, enter):
    project.write({"rows.csv": "K\na\nb\n"})
    read, show = "-READ IN &K.A1.", "-TYPE &K &IORETURN"
    assert enter("FILEDEF IN DISK rows.csv", read, read, show, read, read, show, "-RUN", read, show) == [
        *("a 0", "b 1", "K 0")
    ]
    read = "-READFILE rows"
    assert enter(read, show, "-RUN", read, show, read, show, "-CLOSE rows", read, show) == ["a 0", "b 0", "b 1", "a 0"]


def test_defaults_and_return_codes_last(enter):
    assert enter("-DEFAULT &A = 1", "-DEFAULT &A = 2", "! exit 3", "-TYPE &A &RETCODE") == ["2 3"]
