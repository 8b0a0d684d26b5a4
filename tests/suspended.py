"""Finding out which runs are suspended, which nothing that a client sees tells."""

from contextlib import closing

from sqlalchemy import select

from agentsrv.project.folder import Project
from agentsrv.store.opening import open_store
from agentsrv.store.schema import journal
from tests.projects import until

AT_ONCE = "[agents]\nsuspend_after_seconds = 0\n"
NEVER = "[agents]\nsuspend_after_seconds = 86400\n"


def _ids(connection):
    positions = connection.scalars(select(journal.c.position).where(journal.c.position.like("!suspended %")))
    return {int(position.split()[1]) for position in positions if "/" not in position}


def suspended(project):
    with closing(open_store(Project.open(project.root))) as database:
        return database.read(_ids)


def until_suspended(project, first, count=1):
    """Wait until so many runs, from that id on, are suspended."""
    with closing(open_store(Project.open(project.root))) as database:
        until(lambda: sum(run >= first for run in database.read(_ids)) == count)
