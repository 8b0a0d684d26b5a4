"""Logs that are long, wide or endless."""

import tracemalloc

from agentsrv import api


def test_a_log_goes_on_after_any_line_with_none_lost_or_repeated(project):
    run = project.run("-UNIX seq 12000\n").run
    lines = list(project.client.log(run.id))
    assert [line.text for line in lines] == [str(number) for number in range(1, 12001)]
    for seen in (0, 1, 998, 999, 1000, 4999, 6999, 7000, 11998, 11999):
        page = project.client.transport.ask(api.ReadLog(run.id, lines[seen].id))
        assert page.lines == lines[seen + 1 : seen + 1 + api.MOST_LOG_LINES]
        assert page.more == (seen < 6999) != page.ended


def test_wide_lines_come_in_pages_of_bounded_size(project):
    project.write({"wide.txt": ("x" * 50_000 + "\n") * 400})
    run = project.run("-UNIX cat wide.txt\n").run
    sizes = [sum(len(line.text) for line in page.lines) for page in project.client.log_pages(run.id)]
    assert sum(sizes) == 20_000_000
    assert max(sizes) < 400_000


def test_a_runs_output_reads_only_the_start_of_a_wide_result(project):
    project.write({"wide.csv": "T\n" + ("x" * 30_000 + "\n") * 900})
    run = project.run("TABLE FILE wide\nPRINT T\nON TABLE PCHOLD FORMAT CSV\nEND\n").run
    tracemalloc.start()
    try:
        assert project.client.get(run.id).output_truncated
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()
