"""When a request is sent again, and how long a job waits for a server that restarts."""

import asyncio
import math
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from closeup._errors import (
    CloseupError,
    LastingError,
    ModelDownError,
    ServerError,
    UnavailableError,
)

Reply = TypeVar("Reply")
Attempt = Callable[[float], Awaitable[Reply]]

RESTART_SECONDS = 60
_FIRST_PAUSE_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 4
# A timer that fires this late shows that the process was suspended, as by Ctrl-Z.
_LATE_SECONDS = 2


class Retries:
    """Sends a request again when the server is unavailable.

    Each client has one, so that its requests wait for a restart together, and only once.
    """

    def __init__(self, address: str) -> None:
        self._address = address
        # Nobody waits for an address or a model's name that may be wrong.
        self.known_models: set[str] = set()
        self._down_since = math.inf

    async def send(
        self, model: str, once: Attempt[Reply], seconds: float, retries: int, patient: bool
    ) -> Reply:
        """Calls `once` with the seconds that are left. A patient request outlasts a restart."""
        clock, patient = asyncio.get_running_loop().time, patient and retries > 0
        deadline = clock() + seconds
        try:
            return await self._repeat(model, once, seconds, retries, patient)
        except UnavailableError:
            if not patient or clock() < deadline + _LATE_SECONDS:
                raise
        self._down_since = math.inf
        return await self._repeat(model, once, seconds, retries, patient)

    async def _repeat(
        self, model: str, once: Attempt[Reply], seconds: float, retries: int, patient: bool
    ) -> Reply:
        clock, attempt, failing_since = asyncio.get_running_loop().time, 0, math.inf
        deadline = clock() + seconds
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
                self.known_models |= {model} if error.code else set()
                if not isinstance(error, UnavailableError) or error.code == "timed_out":
                    self._down_since = math.inf
                    raise
                self._down_since = min(self._down_since, clock())
                # Its own clock runs on while others get through: it may be what ends the server.
                failing_since = min(failing_since, self._down_since)
                is_known = model in self.known_models
                waits = patient and is_known and clock() < failing_since + RESTART_SECONDS
                pause = back_off(attempt)
                if (attempt >= retries and not waits) or clock() + pause >= deadline:
                    if not isinstance(error, ModelDownError):
                        raise
                    if is_known:
                        raise UnavailableError(f"model_unavailable: {error}") from None
                    raise ServerError(str(error)) from None
            else:
                self.known_models.add(model)
                self._down_since = math.inf
                return reply
            await asyncio.sleep(pause)
            attempt += 1


def back_off(attempt: int) -> float:
    """The pause before a retry. Jitter keeps callers from all coming back at once."""
    usual = min(math.ldexp(_FIRST_PAUSE_SECONDS, min(attempt, 30)), _LONGEST_PAUSE_SECONDS)
    return usual * random.uniform(0.5, 1.5)
