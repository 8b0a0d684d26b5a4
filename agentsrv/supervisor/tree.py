"""The state that a top run shares with its descendants: journal, secrets, output, and events for followers."""

import asyncio
from collections.abc import Iterable

from agentsrv.store import journal
from agentsrv.store.database import Transaction
from agentsrv.store.runs import Plan
from fexlang.secrets import Secrets

_MOST_KEPT_LINES = 100
_LONGEST_KEPT_LINE = 1000


class Tree:
    def __init__(self, plan: Plan, secrets: Secrets) -> None:
        self.plan = plan
        self.day = plan.day.isoformat() if plan.day else None
        self.secrets = secrets.plus()
        self.is_in_clear = plan.is_in_clear
        """As in the plan, until a run declares a secret after all."""
        self.declared: set[str] = set()
        """Those of its secrets that its runs have met. They are in the journal too."""
        self.has_late_secret = False
        """Whether one of them may be in what was logged or published before `learnt_at`."""
        self.learnt_at = 0.0
        self.has_stored_values = False
        """Whether any run's record has parameters or a row's values."""
        self.datasets: set[tuple[object, ...]] = set()
        """Some of those that are stored already, so that the rows of a fan-out cost no write."""
        self.top = 0
        self.journal = 0
        self.unfinished = 0
        """How many descendants have not ended."""
        self.is_adopted = False
        """Whether an earlier server began it."""
        self.reopening: asyncio.Task[list[str]] | None = None
        self.has_had_urgent_runs = False
        self.logged_bytes = 0
        self.has_leftovers = plan.resumes is not None
        """Whether a run that did not succeed may have left its work folder."""
        self.latest_error = ""
        """The first line of the error with which the log ends, if it does."""
        self.output: list[str] | None = None
        """While the top run has no more to show than a few lines: those. A waiting client is then told from memory."""
        self._news: asyncio.Event | None = None

    def learn(self, secrets: Iterable[str]) -> list[str]:
        """Add secrets to those declared, and return the new ones."""
        new = [each for each in secrets if each not in self.declared]
        self.declared.update(new)
        self.secrets.add(*new)
        return new

    @property
    def has_shown_anything(self) -> bool:
        return bool(self.logged_bytes or self.has_stored_values or self.has_leftovers or self.output is None)

    def record(self, position: str, entry: bytes, transaction: Transaction) -> None:
        """Write a journal entry. It is encrypted if it may hold a secret."""
        in_clear = self.is_in_clear and not self.secrets.are_in(entry)
        journal.record(transaction, self.journal, position, entry, in_clear=in_clear)

    def keep_output(self, lines: list[str]) -> None:
        kept = self.output
        if kept is None or len(kept) + len(lines) > _MOST_KEPT_LINES or max(map(len, lines)) > _LONGEST_KEPT_LINE:
            self.output = None
        else:
            kept += lines

    def news(self) -> asyncio.Event:
        """Give an event that is set when the next log line or ending anywhere in the tree has been stored."""
        if self._news is None:
            self._news = asyncio.Event()
        return self._news

    def announce(self) -> None:
        if self._news:
            self._news.set()
            self._news = None
