"""Which top run has which of the listeners' files, and when a file is used up. See `listener_messages.py`.

A file's state is `held`; then `used` and `discarded`; or `passed` to a later listening of the same work; or `lost` to
another run. Whether a held file is free, or waits, follows from its run's status and its listening's loads.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec import msgpack
from sqlalchemy import ColumnElement, Connection, Row, Select, exists, func, select

from agentsrv import listener_messages as said
from agentsrv.listener_messages import AtWork, Begun, Finishing, ListenerRequest, Taken, TakenFile, UsedFile
from agentsrv.protocol import Resumption, step_path
from agentsrv.store.database import Transaction
from agentsrv.store.schema import listener_files as files
from agentsrv.store.schema import listener_notes as notes
from agentsrv.store.schema import listenings, runs
from fexlang.errors import Code, FexError

_PATHS_IN_A_QUERY = 500
_decode = msgpack.Decoder(TakenFile).decode


def _noted_since(*kinds: str) -> ColumnElement[bool]:
    since = (notes.c.journal == listenings.c.journal) & (notes.c.last_listening >= listenings.c.id)
    return exists().where(since, notes.c.kind.in_(kinds)).correlate(listenings)


_MAY_HAVE_LOADED = listenings.c.has_loaded | (~listenings.c.is_stale & _noted_since("load"))
_HAS_FAILED = listenings.c.is_stale | _noted_since("failed", "forgiven")
_IS_IN_DOUBT = _HAS_FAILED | _noted_since("load") | listenings.c.is_read.is_(None)
_holder, _top = runs.alias(), runs.alias()
_FILES = select(
    files,
    listenings.c.journal,
    listenings.c.procedure,
    listenings.c.path.label("listening_path"),
    listenings.c.run,
    listenings.c.is_read,
    listenings.c.is_stale,
    listenings.c.is_released,
    _MAY_HAVE_LOADED.label("may_have_loaded"),
    _HAS_FAILED.label("has_failed"),
    _IS_IN_DOUBT.label("is_in_doubt"),
    exists().where(_holder.c.id == listenings.c.run, _holder.c.ended.is_(None)).label("run_is_live"),
    exists().where(_top.c.journal == listenings.c.journal, _top.c.ended.is_(None)).label("work_is_live"),
).join_from(files, listenings, files.c.listening == listenings.c.id)


def answer(request: ListenerRequest, journal: int, run: int, transaction: Transaction) -> bytes:
    own = listenings.c.journal == journal
    result: object = None
    match request:
        case said.HasListened():
            result = _has_listened(transaction, journal)
        case said.Listen():
            result = _listen(request, journal, run, transaction)
        case said.Take():
            result = _take(request, journal, run, transaction)
        case said.Reopen(procedure):
            _update(transaction, own & (listenings.c.procedure == procedure), run=run, is_read=None, is_stale=False)
        case said.EndReading(procedure, ids, is_complete):
            chosen = listenings.c.procedure == procedure if ids is None else listenings.c.id.in_(ids)
            _update(transaction, own & chosen, is_read=is_complete)
        case said.UseUp(ids):
            result = _use_up(transaction, _rows(transaction, listenings.c.id.in_(ids), "held", "used"))
        case said.Discarded():
            _set_state(transaction, request.files, "discarded")
        case said.Note():
            _note(request, journal, transaction)
        case said.EndLoad():
            _end_load(request, journal, transaction)
        case said.Checkpoint(path):
            _update(transaction, own & _under(listenings.c.procedure, path), is_checkpointed=True)
            failures = (notes.c.journal == journal) & (notes.c.kind == "failed") & _under(notes.c.path, path)
            transaction.execute(notes.update().where(failures).values(kind="forgiven"))
        case said.Finish():
            result = _finish(journal, transaction)
    return msgpack.encode(result)


def retry(transaction: Transaction, journal: int, path: str) -> None:
    """Forget the failures of the work under a path, which begins again."""
    if _has_listened(transaction, journal):
        _begin_again(transaction, journal, _under(notes.c.path, path), _under(listenings.c.procedure, path))


def resume(transaction: Transaction, journal: int, resumes: int, resumption: Resumption) -> None:
    """Take the files back. Raises if another run has had one, unless the step that took it is to run again."""
    if not _has_listened(transaction, journal):
        return
    own = listenings.c.journal == journal
    for row in _rows(transaction, own, "lost"):
        step = step_path(row.listening_path).partition("/")[0]
        if not resumption.runs_again(step):
            way = f"resume with --from {step} to listen again" if step else "run the procedure afresh"
            message = f"run {resumes} cannot be resumed as it was: run {row.lost_to} has since taken {row.path}; {way}"
            raise FexError(Code.WRONG_STATE, message)
        _remove(transaction, listenings.c.id == row.listening)
    _update(transaction, own, is_released=False)
    _begin_again(transaction, journal, notes.c.kind != "forgiven", ~listenings.c.is_checkpointed)
    for step in resumption.from_steps:
        retry(transaction, journal, step.lower())


def close(transaction: Transaction, journal: int, *, has_succeeded: bool) -> None:
    """Close work that nothing can resume, keeping only the files that wait and those still to be discarded."""
    own, waits = listenings.c.journal == journal, _MAY_HAVE_LOADED & ~listenings.c.is_released
    waiting = select(listenings.c.id).where(own, waits & _IS_IN_DOUBT if has_succeeded else waits)
    kept = (files.c.state == "used") | ((files.c.state == "held") & files.c.listening.in_(waiting))
    transaction.execute(files.delete().where(files.c.listening.in_(select(listenings.c.id).where(own)), ~kept))
    transaction.execute(listenings.delete().where(own, ~exists().where(files.c.listening == listenings.c.id)))
    _update(transaction, own, has_loaded=True)
    transaction.execute(notes.delete().where(notes.c.journal == journal))


def journals_among(connection: Connection, run_ids: Sequence[int]) -> Sequence[int]:
    return connection.scalars(select(listenings.c.journal).where(listenings.c.journal.in_(run_ids)).distinct()).all()


def waiting(connection: Connection) -> list[tuple[TakenFile, int]]:
    """Each file that waits for a run, with that run's id. It may have left its folder since."""
    held = _FILES.where(files.c.state == "held").order_by(files.c.path)
    rows = [row for row in connection.execute(held) if _waits(row)]
    last = {journal: _last_run(connection, journal) for journal in {row.journal for row in rows}}
    return [(_decode(row.file), last[row.journal]) for row in rows]


def waiting_paths(connection: Connection, journal: int) -> list[str]:
    """The files that wait for one top run and its resumes."""
    held = _FILES.where(listenings.c.journal == journal, files.c.state == "held").order_by(files.c.path)
    return [row.path for row in connection.execute(held) if _waits(row)]


def release(transaction: Transaction, run: int) -> list[str]:
    """Free the files that wait for a run, which may have left the history. Returns their paths."""
    found = transaction.execute(select(runs.c.journal).where(runs.c.id == run)).scalar()
    journal = found or run
    rows = _rows(transaction, listenings.c.journal == journal, "held")
    if any(row.work_is_live for row in rows):
        last = _last_run(transaction.connection, journal)
        raise FexError(Code.WRONG_STATE, f"run {last} is at work on its files; cancel it first")
    if not (paths := sorted(row.path for row in rows if _waits(row))):
        raise FexError(Code.NOT_FOUND, f"no file waits for run {run}")
    _update(transaction, listenings.c.journal == journal, is_released=True)
    completed = select(runs.c.id).where(runs.c.journal == journal, runs.c.status == "succeeded")
    if found is None or transaction.execute(completed).first():
        close(transaction, journal, has_succeeded=False)
    return paths


def _has_listened(transaction: Transaction, journal: int) -> bool:
    return bool(transaction.execute(select(listenings.c.id).where(listenings.c.journal == journal).limit(1)).first())


def _listen(request: said.Listen, journal: int, run: int, transaction: Transaction) -> Begun:
    own, procedure = listenings.c.journal == journal, request.at_work.procedure
    same_source = own & (listenings.c.source == request.source)
    query = select(listenings.c.id, _MAY_HAVE_LOADED.label("may_have_loaded"))
    if earlier := transaction.execute(query.where(own, listenings.c.path == request.path)).first():
        this = listenings.c.id == earlier.id
        # One that found nothing may wait again, unless its procedure went on to load the files of a later one.
        from_here = same_source & (listenings.c.procedure == procedure) & (listenings.c.id >= earlier.id)
        if earlier.may_have_loaded and transaction.execute(_FILES.where(from_here, _MAY_HAVE_LOADED).limit(1)).first():
            _update(transaction, this, run=run, is_read=None, is_stale=False, is_checkpointed=False)
            rows = transaction.execute(select(files).where(files.c.listening == earlier.id)).all()
            return Begun(earlier.id, earlier=[(_decode(row.file), row.state in ("used", "discarded")) for row in rows])
        _remove(transaction, this)
    finished = [row for row in _rows(transaction, same_source, "held") if _is_finished(row)]
    used = _use_up(transaction, [row for row in finished if not _is_at_work(row, run, request.at_work)])
    flags = dict.fromkeys(("has_loaded", "is_stale", "is_checkpointed", "is_released"), False)
    values = {"journal": journal, "run": run, "procedure": procedure, "path": request.path, "source": request.source}
    added = transaction.execute(listenings.insert().values(values | flags).returning(listenings.c.id)).scalar_one()
    return Begun(added, used)


def _take(request: said.Take, journal: int, run: int, transaction: Transaction) -> Taken:
    for path in request.dropped:
        transaction.execute(files.delete().where(files.c.listening == request.listening, files.c.path == path))
    known, paths = defaultdict(list), [file.path for file in request.files]
    for start in range(0, len(paths), _PATHS_IN_A_QUERY):
        for row in _rows(transaction, files.c.path.in_(paths[start : start + _PATHS_IN_A_QUERY]), "held", "used"):
            known[row.path].append(row)
    taken, added = Taken(), []
    for file in request.files:
        holder = next((row for row in known[file.path] if _is_same(_decode(row.file), file)), None)
        if holder is None or _take_from(holder, request.at_work, journal, run, taken, transaction):
            taken.paths.append(file.path)
            added.append({"listening": request.listening, "path": file.path, "file": msgpack.encode(file)})
    if added:
        transaction.execute(files.insert().values(state="held"), added)
    return taken


def _take_from(row: Row[Any], at_work: AtWork, journal: int, run: int, taken: Taken, transaction: Transaction) -> bool:
    """Whether the file's holder gives it up. If not, `taken` is told what the asker should know."""
    key = [(row.listening, row.path)]
    if row.state == "used":
        if not row.run_is_live:
            taken.used.append(UsedFile(row.listening, _decode(row.file), is_leftover=True))
    elif row.journal == journal:
        if _is_at_work(row, run, at_work):
            return False
        if not row.may_have_loaded or not (row.is_read or row.is_in_doubt):
            _set_state(transaction, key, "passed")
            return True
        if row.has_failed and not row.is_stale:
            taken.waiting[row.path] = _last_run(transaction.connection, journal)
    elif _waits(row):
        taken.waiting[row.path] = _last_run(transaction.connection, row.journal)
    elif not row.work_is_live:
        _set_state(transaction, key, "lost", lost_to=_last_run(transaction.connection, journal))
        return True
    return False


def _finish(journal: int, transaction: Transaction) -> Finishing:
    finishing, finished = Finishing(), []
    for row in _rows(transaction, listenings.c.journal == journal, "held", "used"):
        if row.state == "used" or _is_finished(row):
            finished.append(row)
        elif not row.may_have_loaded:
            finishing.unloaded.append(row.path)
        else:
            (finishing.waiting if row.is_in_doubt else finishing.unfinished).append(row.path)
    finishing.used = _use_up(transaction, finished)
    return finishing


def _note(note: said.Note, journal: int, transaction: Transaction) -> None:
    if last := transaction.execute(select(func.max(listenings.c.id)).where(listenings.c.journal == journal)).scalar():
        transaction.execute(notes.insert().values(journal=journal, path=note.path, kind=note.kind, last_listening=last))


def _end_load(request: said.EndLoad, journal: int, transaction: Transaction) -> None:
    this = (notes.c.journal == journal) & (notes.c.kind == "load") & (notes.c.path == request.path)
    if request.is_committed:
        _count_as_committed(transaction, journal, this)
    else:
        _note(said.Note(request.path, "failed"), journal, transaction)
    transaction.execute(notes.delete().where(this))


def _count_as_committed(transaction: Transaction, journal: int, chosen: ColumnElement[bool]) -> None:
    loads = (notes.c.journal == journal) & (notes.c.kind == "load") & chosen
    if last := transaction.execute(select(func.max(notes.c.last_listening)).where(loads)).scalar():
        earlier = (listenings.c.journal == journal) & (listenings.c.id <= last)
        _update(transaction, earlier & ~listenings.c.has_loaded & ~listenings.c.is_stale, has_loaded=True)


def _begin_again(
    transaction: Transaction, journal: int, old_notes: ColumnElement[bool], repeated: ColumnElement[bool]
) -> None:
    _count_as_committed(transaction, journal, old_notes)
    transaction.execute(notes.delete().where(notes.c.journal == journal, old_notes))
    _update(transaction, (listenings.c.journal == journal) & repeated, is_stale=True)


def _use_up(transaction: Transaction, rows: Sequence[Row[Any]]) -> list[UsedFile]:
    _set_state(transaction, [(row.listening, row.path) for row in rows], "used")
    return [UsedFile(row.listening, _decode(row.file), is_leftover=row.state == "used") for row in rows]


def _is_same(known: TakenFile, seen: TakenFile) -> bool:
    return known.digest == seen.digest and known.has_trigger_of(seen)


def _is_finished(row: Row[Any]) -> bool:
    return bool(row.is_read and row.may_have_loaded and not row.is_in_doubt)


def _waits(row: Row[Any]) -> bool:
    return bool(row.may_have_loaded and not (row.work_is_live or row.is_released))


def _is_at_work(row: Row[Any], run: int, asker: AtWork) -> bool:
    """Whether the listening of the same work that has the file may still load it. A caller waits for its callee."""
    if row.is_stale or not row.run_is_live:
        return False
    if row.is_read is None or (row.run == run and row.procedure in asker.busy):
        return True
    return bool(row.run != run and not said.is_under(asker.procedure, row.procedure))


def _under(column: ColumnElement[str], path: str) -> ColumnElement[bool]:
    """Test in SQL what `listener_messages.is_under` does: whether a path is at or below another."""
    if not path:
        return column.is_not(None)
    return (column == path) | func.substr(column, 1, len(path) + 1).in_([f"{path}/", f"{path}["])


def _last_run(connection: Connection, journal: int) -> int:
    return connection.scalar(select(func.max(runs.c.id)).where(runs.c.journal == journal)) or journal


def _rows(transaction: Transaction, condition: ColumnElement[bool], *states: str) -> Sequence[Row[Any]]:
    query: Select[Any] = _FILES.where(condition, files.c.state.in_(states))
    return transaction.execute(query.order_by(files.c.path)).all()


def _update(transaction: Transaction, condition: ColumnElement[bool], **values: object) -> None:
    transaction.execute(listenings.update().where(condition).values(values))


def _set_state(transaction: Transaction, keys: Sequence[tuple[int, str]], state: str, **values: object) -> None:
    paths = defaultdict(list)
    for listening, path in keys:
        paths[listening].append(path)
    for listening, its_paths in paths.items():
        chosen = (files.c.listening == listening) & files.c.path.in_(its_paths)
        transaction.execute(files.update().where(chosen).values(state=state, **values))


def _remove(transaction: Transaction, condition: ColumnElement[bool]) -> None:
    """Delete listenings. One with a file still to discard only loses its name, lest that file be taken for new."""
    chosen = select(listenings.c.id).where(condition)
    transaction.execute(files.delete().where(files.c.listening.in_(chosen), files.c.state != "used"))
    _update(transaction, condition, path="")
    transaction.execute(listenings.delete().where(condition, ~exists().where(files.c.listening == listenings.c.id)))
