import threading
from contextlib import contextmanager

import pytest

from agentsrv.data.core import duckdb_session
from agentsrv.data.core.duckdb_session import execute, literal
from fexlang.errors import Code, FexError
from tests.data.requests.desk import Desk


def test_a_small_run_leaves_the_database_open_but_none_of_its_tables(tmp_path):
    opening = "SELECT current_setting('temp_directory')"
    with Desk(tmp_path) as desk:
        first = execute(desk, opening).value()
        execute(desk, "CREATE TEMP TABLE mine AS SELECT 1")
    with Desk(tmp_path) as desk:
        assert execute(desk, opening).value() == first
        with pytest.raises(FexError, match="mine"):
            execute(desk, "FROM mine")
    assert not desk.project.work_folder(0).exists()


@pytest.mark.parametrize(
    ("query", "code", "message"),
    [
        ("SELECT error('(FOC282) too big')", 282, "too big"),
        ("SELECT CAST('x' AS INT)", Code.RESULT_DOES_NOT_FIT, "'x'"),
        ("SELECT 9223372036854775807 + 1", Code.ARITHMETIC_ERROR, "Overflow"),
    ],
)
def test_errors_are_numbered(desk, query, code, message):
    with pytest.raises(FexError, match=message) as caught:
        execute(desk, query).fetchall()
    assert caught.value.code == code


def test_the_memory_limit_holds_and_is_named(tmp_path):
    (tmp_path / "agentsrv.toml").write_text("[agents]\nmemory_mb = 64\n")
    with Desk(tmp_path) as desk, pytest.raises(FexError, match=r"64 MB.*memory_mb"):
        execute(desk, "SELECT len(list(i)) FROM range(30000000) numbers(i)").fetchall()


def test_no_extension_is_downloaded(desk):
    assert execute(desk, "SELECT current_setting('autoinstall_known_extensions')").value() is False


def test_a_query_can_be_interrupted(desk):
    @contextmanager
    def interruptible(interrupt):
        def keep_interrupting():
            while not ended.wait(0.01):
                interrupt()

        ended = threading.Event()
        thread = threading.Thread(target=keep_interrupting)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    desk.interruptible = interruptible
    with pytest.raises(FexError) as caught:
        execute(desk, "SELECT sum(hash(i)) FROM range(1000000000000) numbers(i)").fetchall()
    assert caught.value.code == Code.CANCELLED


def test_any_text_is_one_literal(desk):
    text = "it's \\ \0 ; --"
    assert execute(desk, f"SELECT {literal(text)}").value() == text


def test_heavy_work_closes_the_database_and_so_frees_its_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(duckdb_session, "_HEAVY_SECONDS", 0)
    with Desk(tmp_path) as desk:
        execute(desk, "CREATE TABLE large AS FROM range(1000)")
    with Desk(tmp_path) as desk, pytest.raises(FexError, match="large"):
        execute(desk, "FROM large")


def test_only_a_long_statement_is_planned_without_a_search_for_repeats(desk):
    def calls_in_plan(padding):
        query = f"EXPLAIN (FORMAT json) SELECT sin(i) + 1, sin(i) + 2 FROM range(9) numbers(i) {padding}"
        return execute(desk, query).fetchall()[0][1].count("sin(")

    assert [calls_in_plan(padding) for padding in ("", " " * 40_000, "")] == [1, 2, 1]
