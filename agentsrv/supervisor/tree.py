"""What a top run shares with all its descendants, and how clients hear of their progress."""

import asyncio

from agentsrv.store.runs import Plan
from agentsrv.supervisor.secrets import Secrets


class Tree:
    def __init__(self, plan: Plan, secrets: Secrets) -> None:
        self.plan = plan
        self.secrets = secrets
        self.top = 0
        self.journal = 0
        self.has_leftovers = plan.resumes is not None
        """Whether a run that did not succeed may have left its work folder."""
        self.latest_error = ""
        """The first line of the error with which the log ends, if it does."""
        self._news: asyncio.Event | None = None

    def news(self) -> asyncio.Event:
        """Set when the next log line or ending anywhere in the tree has been stored."""
        if self._news is None:
            self._news = asyncio.Event()
        return self._news

    def announce(self) -> None:
        if self._news:
            self._news.set()
            self._news = None
