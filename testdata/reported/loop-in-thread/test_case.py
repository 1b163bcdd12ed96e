import asyncio
import concurrent.futures
import threading

import pytest


@pytest.fixture
def loop():
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield loop
    loop.call_soon_threadsafe(loop.stop)
    thread.join()


def test_a_blocked_call_times_out_after_it_has_begun(loop):
    begun = []

    async def call():
        begun.append(True)
        await asyncio.sleep(1)

    with pytest.raises(concurrent.futures.TimeoutError):
        asyncio.run_coroutine_threadsafe(call(), loop).result(0.05)
    assert begun
