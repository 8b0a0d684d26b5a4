"""Transactions on PostgreSQL that overlap, since they lock only rows."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date
from functools import partial

import pytest
from sqlalchemy import text

from agentsrv.protocol import Call, Outcome, Status
from agentsrv.store import claims, following, journal, logs, placements, runs
from agentsrv.store.database import InDoubt, Prepared
from tests.projects import until
from tests.store.conftest import add_run

FLUSH = Prepared(text("SELECT 1"), locks="rows")


@pytest.fixture
def pair(join, store_url):
    return join(store_url), join(store_url)


@pytest.fixture
def threads():
    with ThreadPoolExecutor(2) as threads:
        yield threads


@contextmanager
def left_open(threads, member, work):
    """Gives the future of a concurrent transaction that has sent its work, and commits when the block ends."""
    sent, may_commit = threading.Event(), threading.Event()

    def slowly(transaction):
        result = work(transaction)
        transaction.rows(FLUSH, {})
        sent.set()
        assert may_commit.wait(60)
        return result

    future = threads.submit(member.write, slowly, concurrent=True)
    try:
        until(lambda: sent.is_set() or future.done())
        yield future
    finally:
        may_commit.set()
    future.result()


def waits_for_a_lock(member):
    query = text("SELECT count(*) FROM pg_locks WHERE NOT granted AND objid = hashtext(current_schema())::oid")
    return member.store.read(lambda connection: connection.scalar(query))


def place(member, *queues, agent=None):
    def work(transaction):
        for queue in queues:
            call = Call(procedure="p", queue=queue, agent=agent)
            run = add_run(transaction, call=call, owner=member.owner, parent=0, top=0)
            placements.add(transaction, run, member.owner, 1, placements.Parcel(call, 0, 0))

    member.write(work)


def claim(member, *queues, slots=1):
    return partial(claims.claim, host=member.owner, name="w", queues=queues, slots=slots)


def taken(found):
    return [each.run for each in found.taken]


def say(line):
    return partial(logs.append, run=1, top=1, kind="output", lines=[line])


def test_a_claim_skips_the_runs_that_another_is_claiming_without_waiting(pair, threads):
    a, b = pair
    place(a, *"qqqqq")
    with left_open(threads, a, claim(a, "q", slots=2)) as first:
        assert taken(b.write(claim(b, "q", slots=9), concurrent=True)) == [3, 4, 5]
    assert taken(first.result()) == [1, 2]
    assert not taken(b.write(claim(b, "q"), concurrent=True))


def test_a_claim_names_the_queues_whose_runs_it_has_hidden_from_others(pair, threads):
    a, b = pair
    place(a, "east", "west")
    with left_open(threads, a, claim(a, "east", "west")) as first:
        assert not taken(b.write(claim(b, "west"), concurrent=True))
    assert (taken(first.result()), first.result().passed_over) == ([1], {"west"})


def test_a_named_agent_goes_to_one_of_two_claims(pair, threads):
    place(pair[0], *"qqq", agent="desk")
    found = threads.map(lambda member: member.write(claim(member, "q", slots=2), concurrent=True), pair)
    assert sorted(map(taken, found)) == [[], [1]]


@pytest.mark.parametrize("has_sent", [False, True])
def test_a_free_read_waits_for_every_other_transaction(pair, threads, has_sent):
    def read(transaction):
        say("once")(transaction)
        if has_sent:
            transaction.rows(FLUSH, {})
        return journal.recall(transaction, 1, "a")

    a, b = pair
    with left_open(threads, a, partial(journal.record, journal_id=1, position="a", entry=b"x")):
        reading = threads.submit(b.write, read, concurrent=True)
        until(lambda: waits_for_a_lock(a))
    assert reading.result() == b"x"
    assert a.store.read(lambda connection: connection.scalar(text("SELECT count(*) FROM log"))) == 1


def test_two_predecessors_that_end_together_make_their_follower_due(pair, threads):
    def begin(transaction):
        following.follow(transaction, "report", "after", ["a", "b"])
        for call in (Call(procedure="a"), Call(procedure="b")):
            run = add_run(transaction, call=call, given=runs.Given("2026-03-02"))
            runs.make_top(transaction, run, runs.Plan(call, 0), stays_queued=False)

    def end(run, transaction):
        runs.end(transaction, run, Outcome(Status.SUCCEEDED), run)
        following.note_success(transaction, run)

    a, b = pair
    a.write(begin)
    with left_open(threads, a, partial(end, 1)):
        second = threads.submit(b.write, partial(end, 2), concurrent=True)
        until(lambda: second.done() or waits_for_a_lock(a))
    second.result()
    assert a.store.read(partial(following.waiting, procedure="report", schedule="after")) == [(2, date(2026, 3, 2))]


def test_a_follower_skips_no_line_that_commits_late(pair, threads):
    def follow():
        for _, first, lines in b.store.read(partial(logs.page_of_all, after=seen[-1][0], limit=9)).fragments:
            seen.append((first, *lines))

    a, b = pair
    seen = [(0, "")]
    slow = """
        CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.5); RETURN NULL; END';
        CREATE TRIGGER pause AFTER INSERT ON log FOR EACH ROW WHEN (NEW.lines = '["slow"]') EXECUTE FUNCTION pause()"""
    a.write(lambda transaction: (add_run(transaction), transaction.execute(text(slow))))
    with left_open(threads, a, say("open")):
        b.write(say("first"), concurrent=True)
        follow()
    late = threads.submit(a.write, say("slow"), concurrent=True)
    until(lambda: b.store.read(lambda connection: connection.scalar(text("SELECT last_value FROM log_id_seq"))) == 3)
    b.write(say("last"), concurrent=True)
    follow()
    late.result()
    follow()
    assert [line for _, line in seen[1:]] == ["first", "open", "slow", "last"]


def test_two_transactions_in_a_deadlock_both_take_effect(pair, threads):
    both_began, tries = threading.Barrier(2), []

    def work(positions, transaction):
        is_first_try = positions not in tries
        tries.append(positions)
        for position in positions:
            journal.record(transaction, 1, position, positions.encode())
            transaction.rows(FLUSH, {})
            if is_first_try and position == positions[0]:
                both_began.wait(60)

    list(threads.map(lambda member, order: member.write(partial(work, order), concurrent=True), pair, ["ab", "ba"]))
    assert len(tries) == 3
    assert set(pair[0].write(partial(journal.entries, journal_id=1, prefix="", after="", limit=9)).values()) == {
        tries[-1].encode()
    }


def test_ids_that_are_drawn_together_and_alone_never_meet(pair, threads):
    def add_many(member, new_runs):
        three = lambda transaction: [add_run(transaction) for _ in range(3)]  # noqa: E731
        return [run for _ in range(20) for run in member.write(three, concurrent=True, new_runs=new_runs)]

    together, alone = threads.map(add_many, pair, [3, 0])
    assert sorted(together + alone) == pair[0].run_ids() == list(range(1, 121))


def test_a_notice_that_fails_after_the_commit_is_not_taken_for_a_rollback(pair):
    def work(transaction):
        add_run(transaction)
        transaction.run(Prepared(text("SELECT pg_notify('', '')"), locks="nothing"), {})

    with pytest.raises(InDoubt):
        pair[0].write(work)
    assert pair[1].run_ids() == [1]


@pytest.mark.parametrize(
    "odd", ["'; COMMIT; --", "\\'\\", "%s %(run)s %%", "\0\1", "é\U0001f600'\\" * 300_000], ids=range(5)
)
def test_any_text_and_bytes_pass_through_statements_that_travel_together(pair, odd):
    entry = bytes(range(256)) + odd.encode()

    def work(transaction):
        run = add_run(transaction, call=Call(procedure="p", profile=odd))
        say(odd)(transaction)
        journal.record(transaction, run, odd[:99], entry, in_clear=True)

    a, b = pair
    a.write(work, concurrent=True, new_runs=1)
    assert b.store.read(partial(runs.get, run=1)).profile == odd
    assert b.store.read(partial(logs.page_of_all, after=0, limit=9)).fragments[0].lines == [odd]
    assert b.write(partial(journal.recall, journal_id=1, position=odd[:99])) == entry
