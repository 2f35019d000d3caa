"""When a request is sent again, and how long a job waits for a server that restarts."""

import asyncio
import math
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from closeup._errors import CloseupError, LastingError, UnavailableError

Reply = TypeVar("Reply")

RESTART_SECONDS = 60
_FIRST_PAUSE_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 4
# A timer that fires this late shows that the process was suspended, as by Ctrl-Z.
_LATE_SECONDS = 2


class Retries:
    """One for each client, so that its requests wait for a restart together, and only once."""

    def __init__(self, address: str) -> None:
        self._address = address
        # Nobody waits for an address that may be wrong.
        self.is_known_server = False
        self._down_since = math.inf

    async def send(
        self, once: Callable[[float], Awaitable[Reply]], seconds: float, retries: int, patient: bool
    ) -> Reply:
        """`once` takes the seconds that are left. A patient request outlasts a restart."""
        clock, patient = asyncio.get_running_loop().time, patient and retries > 0
        deadline = clock() + seconds
        try:
            return await self._until(deadline, once, seconds, retries, patient)
        except UnavailableError:
            if not patient or clock() < deadline + _LATE_SECONDS:
                raise
        self._down_since = math.inf
        return await self._until(clock() + seconds, once, seconds, retries, patient)

    async def _until(
        self,
        deadline: float,
        once: Callable[[float], Awaitable[Reply]],
        seconds: float,
        retries: int,
        patient: bool,
    ) -> Reply:
        clock, attempt, failing_since = asyncio.get_running_loop().time, 0, math.inf
        while True:
            try:
                async with asyncio.timeout_at(deadline):
                    reply = await once(deadline - clock())
            except TimeoutError:
                message = f"{self._address} did not answer within {seconds:g} s."
                raise UnavailableError(message) from None
            except LastingError as error:
                raise UnavailableError(str(error)) from None
            except CloseupError as error:
                # Only a Closeup server gives a code.
                self.is_known_server |= error.code is not None
                if not isinstance(error, UnavailableError) or error.code == "timed_out":
                    self._down_since = math.inf
                    raise
                self._down_since = min(self._down_since, clock())
                # Its own clock runs on while others get through: it may be what ends the server.
                failing_since = min(failing_since, self._down_since)
                waits = (
                    patient and self.is_known_server and clock() < failing_since + RESTART_SECONDS
                )
                pause = back_off(attempt)
                if (attempt >= retries and not waits) or clock() + pause >= deadline:
                    raise
            else:
                self.is_known_server, self._down_since = True, math.inf
                return reply
            await asyncio.sleep(pause)
            attempt += 1


def back_off(attempt: int) -> float:
    """Jittered, so that callers who were refused together don't come back together."""
    usual = min(math.ldexp(_FIRST_PAUSE_SECONDS, min(attempt, 30)), _LONGEST_PAUSE_SECONDS)
    return usual * random.uniform(0.5, 1.5)
