"""Leaves no secret in clear when a top run ends, and undoes that for its resume."""

import asyncio
import logging
import os
import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from agentsrv.protocol import Status
from agentsrv.store import journal, late_masking, result_files, runs, work_files
from agentsrv.store.database import Database, Transaction
from agentsrv.supervisor.result_secrets import holds_secret
from agentsrv.supervisor.tree import Tree
from fexlang.errors import Code, FexError
from fexlang.secrets import Secrets

if TYPE_CHECKING:
    from agentsrv.supervisor.run import SupervisedRun
    from agentsrv.supervisor.supervisor import Supervisor

_log = logging.getLogger(__name__)


def is_due(run: "SupervisedRun") -> bool:
    """Whether a top run whose outcome is settled needs `protect`."""
    return bool(run.began and not run.supervisor.lease.lost and (run.tree.has_late_secret or _leaves_files(run)))


async def protect(run: "SupervisedRun") -> None:
    """Mask and encrypt what a top run leaves, before its end is recorded. A fault does not change its outcome."""
    supervisor, tree = run.supervisor, run.tree
    try:
        await _mask_late_secrets(supervisor, tree)
        if _leaves_files(run):
            await asyncio.to_thread(work_files.encrypt, supervisor.database, tree.journal, run.id)
    except (OSError, FexError) as error:
        _log.warning("run %s may have left a secret in clear: %s", run.id, error)


async def protect_left(supervisor: "Supervisor", trees: list[Tree]) -> None:
    """Mask and encrypt suspended work that is left to the next server, since it may end without one."""
    for tree in trees:
        try:
            await _mask_late_secrets(supervisor, tree)
        except (OSError, FexError) as error:
            _log.warning("run %s may have left a secret in clear: %s", tree.top, error)
    await protect_abandoned(supervisor.database)


async def protect_abandoned(database: Database) -> None:
    """Encrypt the work files of supervisors that have died."""
    try:
        await asyncio.to_thread(work_files.encrypt, database)
    except (OSError, FexError) as error:
        _log.warning("an interrupted run may have left a secret in clear: %s", error)


async def reopen(run: "SupervisedRun") -> list[str]:
    """Decrypt the work files at a resume's start, and return the secrets that the earlier runs declared."""
    supervisor, tree = run.supervisor, run.tree
    if tree.is_in_clear:
        return []
    secrets = await supervisor.writer.commit(partial(journal.secrets, journal_id=tree.journal))
    if tree.learn(secrets):  # a run that was killed has not masked its late ones
        tree.has_late_secret, tree.learnt_at = True, time.time()
    try:
        await asyncio.to_thread(work_files.decrypt, supervisor.database, tree.journal)
    except OSError as error:
        raise FexError(Code.FILE_ERROR, f"cannot decrypt the work files of run {tree.journal}: {error}") from None
    return secrets


async def reopen_adopted(run: "SupervisedRun") -> None:
    """Reopen the work that an earlier server left suspended, before any of its runs is woken."""
    if (tree := run.tree).is_adopted:
        tree.reopening = tree.reopening or asyncio.create_task(reopen(run))
        await tree.reopening


def _leaves_files(run: "SupervisedRun") -> bool:
    assert run.outcome
    return run.outcome.status is not Status.SUCCEEDED and not run.tree.is_in_clear


async def _mask_late_secrets(supervisor: "Supervisor", tree: Tree) -> None:
    if tree.has_late_secret:
        await supervisor.writer.commit(partial(_mask_rows, tree))
        await _guard_results(supervisor, tree)


def _mask_rows(tree: Tree, transaction: Transaction) -> None:
    late_masking.mask_work(transaction, tree.journal, tree.secrets, tree.learnt_at)
    if tree.plan.is_in_clear:  # again, since other hosts of a cluster may have gone on writing in clear
        runs.encrypt_work(transaction, tree.journal)


async def _guard_results(supervisor: "Supervisor", tree: Tree) -> None:
    project, keys = supervisor.project, supervisor.database.keys
    for result in await supervisor.read(
        partial(late_masking.results_until, journal=tree.journal, until=tree.learnt_at)
    ):
        path = project.absolute(result.path)
        if await asyncio.to_thread(_needs_guard, path, tree.secrets):
            guarded = project.relative(
                await asyncio.to_thread(result_files.guarded_copy, keys, path, Path(path).parent)
            )
            await supervisor.writer.commit(
                partial(late_masking.move_result, run=result.run, old=result.path, new=guarded)
            )
            os.unlink(path)


def _needs_guard(path: str, secrets: Secrets) -> bool:
    return not result_files.is_guarded(path) and os.path.exists(path) and holds_secret(path, secrets)
