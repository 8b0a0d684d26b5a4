"""Refuses a delete that a foreign key would carry to rows which the command did not name."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import exc

from agentsrv.data.connectors.databases.session import Session
from agentsrv.data.connectors.engines.generic.driver import cause_of
from agentsrv.data.connectors.engines.schema import ForeignKey, TableName
from fexlang.errors import Code, FexError

_ALL_ROWS = "1 = 1"


@contextmanager
def guarded_delete(
    session: Session, table: TableName, command: str, *, everything: bool, where: str = "", alias: str = ""
) -> Iterator[int | None]:
    """Wrap a statement that deletes from the table. It may fail afterwards too, so it needs an open transaction.

    `where` is the statement's condition, in which the table has its own name or the `alias`. Without it or
    `everything`, deleting a row that refers to another row of the same table is refused too.

    Yields the number of rows that are deleted, if the statement's own count may fall short: some engines leave
    out a named row that the table's key to itself has reached first.
    """
    delete = _Delete(session, table, command, _ALL_ROWS if everything else where, alias)
    keys, are_all = session.catalog.cascading_keys(table)
    if not keys and are_all:
        yield None
        return
    session.loader.keep_out_writers(table)  # so that no row comes to refer to the table meanwhile
    named = delete.count(delete.where or _ALL_ROWS)
    if named and not are_all:
        raise delete.unknown(
            "a foreign key or a trigger that this account cannot see may follow its deletes",
            "grant it SELECT on the tables that refer to this one, or REFERENCES ON *.*; a view also needs SHOW VIEW",
        )
    # Where the rows that go are not known, a key's rows are counted before and after.
    counted: list[tuple[ForeignKey, int]] = []
    for key in keys if named else ():
        if key.has_hidden_rows:
            raise delete.unknown(f"row security hides rows of {key.child}", "use an account that sees them all")
        if everything and (key.from_target or key.from_part):
            continue
        if not (key.to_target and delete.where):
            counted.append((key, delete.referring(key)))
        elif delete.reaches(key):
            raise delete.refusal(key)
    total = delete.count(_ALL_ROWS) if delete.where and any(key.from_target for key in keys) else None
    yield None if total is None else named
    for key, before in counted:
        # A row that is set to its default still refers to one, so no count would show it.
        if before and (key.action == "SET DEFAULT" or delete.referring(key) != before):
            raise delete.refusal(key)
    if total is not None and delete.count(_ALL_ROWS) != total - named:
        message = f"{command} is undone, since a trigger or the key of {table} to itself changed which rows it deleted"
        raise FexError(Code.LOAD_REFUSED, message)


def guard_drop(session: Session, table: TableName, command: str) -> None:
    """Refuse to drop a table if that changes another. Most engines refuse it themselves."""
    if session.catalog.drop_follows_keys:
        delete = _Delete(session, table, command, _ALL_ROWS, "")
        for key in session.catalog.cascading_keys(table)[0]:
            if key.to_target and not key.from_target and delete.reaches(key):
                raise delete.refusal(key)


class _Delete:
    """The queries and the messages about one statement."""

    def __init__(self, session: Session, table: TableName, command: str, where: str, alias: str) -> None:
        self.session, self.table, self.command, self.where = session, table, command, where
        self._target = f"{session.driver.quoted(table)} {alias}"
        self._for_update, self._for_share = session.loader.for_update, session.loader.for_share

    def count(self, condition: str) -> int:
        query = f"SELECT count(*) FROM {self._target} WHERE {condition}{self._for_update}"
        return int(self.session.driver.run(query).scalar_one())

    def referring(self, key: ForeignKey) -> int:
        """Count the child's rows that refer to any row."""
        present = " AND ".join(f"{self.session.driver.quoted(column)} IS NOT NULL" for column in key.columns)
        return self._count_in(key, f"{self.session.driver.quoted(key.child)} WHERE {present}{self._for_share}")

    def reaches(self, key: ForeignKey) -> bool:
        """Whether a row that is to stay refers to one that is to go."""
        staying = self.session.driver.quoted(key.child)
        if key.from_target:
            staying = f"{self._target} WHERE CASE WHEN {self.where} THEN 1 ELSE 0 END = 0"
        parents = self._select(key.parent_columns, f"{self._target} WHERE {self.where}")
        joined = f"({parents}) p JOIN ({self._select(key.columns, staying)}) c"
        for form in self.session.catalog.key_conversions:
            same = " AND ".join(f"{form.format(f'p.k{at}')} = c.k{at}" for at in range(len(key.columns)))
            if self._count_in(key, f"{joined} ON {same}"):
                return True
        return False

    def _select(self, columns: Sequence[str], rows: str) -> str:
        listed = ", ".join(f"{self.session.driver.quoted(column)} AS k{at}" for at, column in enumerate(columns))
        return f"SELECT {listed} FROM {rows}{self._for_share}"

    def _count_in(self, key: ForeignKey, rows: str) -> int:
        try:
            return int(self.session.driver.run(f"SELECT count(*) FROM {rows}").scalar_one())
        except exc.DBAPIError as error:
            if error.connection_invalidated:
                raise
            cause = f"{key.child} has a foreign key with ON DELETE {key.action}, and reading it failed"
            raise self.unknown(cause, cause_of(error)) from None

    def refusal(self, key: ForeignKey) -> FexError:
        child = key.child.name if key.child.name != self.table.name else key.child
        reached = f"other rows of {self.table}" if key.from_target else child
        way_on = "delete or change the rows that refer to the deleted ones first"
        if self.command == "REPLACE":
            way_on = f"use MERGE, or {way_on}"
        message = (
            f"{self.command} would also change {reached}, whose foreign key follows deletes in {self.table} "
            f"with ON DELETE {key.action}; {way_on}"
        )
        return FexError(Code.LOAD_REFUSED, message)

    def unknown(self, cause: str, advice: str) -> FexError:
        message = f"{self.command} could change more than it names in {self.table}, since {cause}; {advice}"
        return FexError(Code.LOAD_REFUSED, message)
