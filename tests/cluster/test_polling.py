import asyncio

from agentsrv.cluster.polling import Polling


async def test_only_many_runs_with_quick_replies_are_polled_for_and_only_until_they_end():
    polls = asyncio.Queue()
    polling = Polling(lambda: polls.put_nowait(None))
    assert not polling.add(under_way=1000)
    for _ in range(20):
        polling.note_reply()
    assert (polling.add(under_way=2), polling.add(under_way=1000)) == (False, True)
    for _ in range(3):  # although no more replies come
        await asyncio.wait_for(polls.get(), 60)
    polling.remove()
    polls = asyncio.Queue()
    await asyncio.sleep(0.05)
    assert polls.empty()
