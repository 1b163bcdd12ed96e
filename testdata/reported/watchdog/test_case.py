import asyncio


class Session:
    def __init__(self):
        self.expired = []

    def open(self, name):
        self.watchdog = asyncio.create_task(self._expire(name))

    async def _expire(self, name):
        await asyncio.sleep(0.05)
        await asyncio.sleep(0.001)
        self.expired.append(name)


def test_an_idle_chain_expires():
    async def scenario():
        session = Session()
        session.open("chain")
        await asyncio.sleep(0.15)
        return list(session.expired)

    assert asyncio.run(scenario()) == ["chain"]
