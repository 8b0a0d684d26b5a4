import threading
from contextlib import ExitStack, closing
from functools import partial

import pytest
from sqlalchemy import select

from agentsrv.processes import Renewal
from agentsrv.project.config import Config, Store
from agentsrv.project.folder import Project
from agentsrv.protocol import Call
from agentsrv.store import runs, schema
from agentsrv.store.database import dead
from agentsrv.store.liveness import Presence
from agentsrv.store.opening import open_store
from agentsrv.store.writer import Writer
from tests.store.outages import Relay

add_run = partial(runs.add, call=Call(procedure="p"), owner="me", parent=None, top=None, running=False)


@pytest.fixture
def folder(tmp_path, store_setting):
    (tmp_path / "agentsrv.toml").write_text(store_setting)
    return Project.open(tmp_path)


@pytest.fixture
def store(folder):
    with closing(open_store(folder)) as store:
        yield store


@pytest.fixture
async def writer(store):
    writer = Writer(store)
    yield writer
    await writer.close()


class Member:
    """What a supervisor has of the store."""

    def __init__(self, stack, root, url, seconds=30):
        project = Project(root, Config(store=Store(url, seconds)))
        self.presence = stack.enter_context(closing(Presence(project)))
        self.owner, self.told = self.presence.owner, threading.Event()
        self.store = stack.enter_context(closing(open_store(project)))
        self.lease = stack.enter_context(closing(self.store.join(self.owner, self.told.set, Renewal.close)))
        self.write = stack.enter_context(closing(self.store.transaction(leased=True))).atomically

    def sees_dead(self, other):
        return bool(self.store.read(partial(dead, owners=[other.owner])))

    def run_ids(self):
        return self.store.read(lambda connection: connection.scalars(select(schema.runs.c.id).order_by("id")).all())


@pytest.fixture
def relay(store_url):
    with closing(Relay(store_url)) as relay:
        yield relay


@pytest.fixture
def join(tmp_path, relay):
    with ExitStack() as stack:
        yield partial(Member, stack, tmp_path)
