"""Either client behind one blocking face, so that one suite covers both."""

import asyncio
from contextlib import contextmanager

from closeup import AsyncClient, Client
from support.checks import at_once


class Blocking(Client):
    def together(self, images):
        return at_once(self.predict, images)

    def close_during(self, image, condition):
        """The outcome of a call, when another thread closes the client once `condition` holds."""
        return at_once(
            lambda x: x(), [lambda: self.predict(image), lambda: (condition(), self.close())]
        )[0]


class Awaited:
    def __init__(self, runner, url, **options):
        self._run, self._client = runner.run, AsyncClient(url, **options)

    def __getattr__(self, name):
        return lambda *args, **keywords: self._run(getattr(self._client, name)(*args, **keywords))

    def predict_many(self, images, **keywords):
        async def step():
            return await anext(outcomes, None)

        async def close():
            await outcomes.aclose()

        outcomes = self._client.predict_many(images, **keywords)
        try:
            while (outcome := self._run(step())) is not None:
                yield outcome
        finally:
            self._run(close())

    def together(self, images):
        return self._gather(*map(self._client.predict, images))

    def close_during(self, image, condition):
        async def close():
            await asyncio.to_thread(condition)
            await self._client.close()

        return self._gather(self._client.predict(image), close())[0]

    def _gather(self, *calls):
        async def gather():
            return await asyncio.gather(*calls, return_exceptions=True)

        return self._run(gather())


@contextmanager
def connected(kind, url, **options):
    with asyncio.Runner() as runner:
        client = Blocking(url, **options) if kind == "sync" else Awaited(runner, url, **options)
        try:
            yield client
        finally:
            client.close()
