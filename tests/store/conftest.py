from contextlib import closing
from functools import partial

import pytest

from agentsrv.project.folder import Project
from agentsrv.protocol import Call
from agentsrv.store import runs
from agentsrv.store.opening import open_store
from agentsrv.store.writer import Writer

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
