import asyncio
from types import SimpleNamespace

from agentsrv.agent.slot import Slot
from agentsrv.data.connectors.databases.sessions import Sessions
from agentsrv.messages import Waiting


async def test_a_slot_granted_just_as_its_step_is_stopped_is_given_back():
    sent = []

    async def granted_too_late(request):
        sent.append(request)
        raise asyncio.CancelledError

    slot = Slot(SimpleNamespace(loop=asyncio.get_running_loop(), send=sent.append, ask=granted_too_late), Sessions())

    async def step():
        async with slot.working():
            pass

    slot.leave()
    slot.offer()
    await asyncio.wait([asyncio.ensure_future(step())])
    slot.offer()
    assert sent[-1] == Waiting()
