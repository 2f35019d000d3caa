"""The policy of waiting for a restart, on a clock that jumps over every pause."""

import asyncio

import pytest

from closeup import CloseupError, InvalidRequestError, ServerError, UnavailableError
from closeup._transport.grpc import translate
from closeup._transport.retries import Retries


class Server:
    """Refuses connections between two times."""

    def __init__(self, down_from, down_until):
        self.now, self.tries = 0, 0
        self._down = down_from, down_until
        self._policy = Retries("there")

    def ask(self, patient=True, retries=4, once=None):
        async def send():
            loop = asyncio.get_running_loop()
            loop.time = lambda: self.now
            return await self._policy.send("closeup", once or self.once, 120, retries, patient)

        async def sleep(seconds):
            self.now += seconds

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(asyncio, "sleep", sleep)
            return asyncio.run(send())

    async def once(self, _seconds):
        self.tries += 1
        if self._down[0] <= self.now < self._down[1]:
            raise UnavailableError("No server answers.")
        return "answer"


def known(down_until):
    server = Server(1, down_until)
    server.ask()
    server.now, server.tries = 1, 0
    return server


def test_a_job_outlasts_a_restart():
    assert known(down_until=55).ask() == "answer"


@pytest.mark.parametrize(("options", "tries"), [({"patient": False}, 5), ({"retries": 0}, 1)])
def test_a_single_call_and_no_retries_do_not_wait(options, tries):
    server = known(down_until=55)
    with pytest.raises(UnavailableError):
        server.ask(**options)
    assert server.tries == tries


def test_nobody_waits_for_an_address_that_has_never_answered():
    server = Server(0, 55)
    with pytest.raises(UnavailableError):
        server.ask()
    assert server.tries == 5


def test_a_server_that_stays_away_is_waited_for_only_once():
    server = known(down_until=1e9)
    with pytest.raises(UnavailableError):
        server.ask()
    assert 61 <= server.now <= 67
    server.tries = 0
    with pytest.raises(UnavailableError):
        server.ask()
    assert server.tries == 5


def test_a_request_that_ran_out_of_time_while_suspended_is_sent_again():
    server = known(down_until=0)

    async def suspended(seconds):
        if server.now < 1000:
            server.now = 1000
            raise TimeoutError
        return await server.once(seconds)

    assert server.ask(once=suspended) == "answer"


def fails_with(status, message, has_answered):
    """The error that a caller gets, and the number of tries."""
    server = known(down_until=0) if has_answered else Server(0, 0)

    async def once(_seconds):
        server.tries += 1
        raise translate("there", f"StatusCode.{status}", message)

    with pytest.raises(CloseupError) as raised:
        server.ask(patient=False, once=once)
    return type(raised.value), raised.value.code, server.tries


# Triton's own words, and some that no Triton has used.
TEXTS = ["Stub process 'a' is not healthy.", "'a' has no available versions", "TLS certificate", ""]


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize(
    ("status", "code", "has_answered", "outcome"),
    [
        ("UNAVAILABLE", "", False, (UnavailableError, None, 5)),
        ("UNAVAILABLE", "overloaded: ", True, (UnavailableError, "overloaded", 5)),
        ("UNAVAILABLE", "timed_out: ", True, (UnavailableError, "timed_out", 1)),
        ("INTERNAL", "", True, (UnavailableError, "model_unavailable", 5)),
        ("NOT_FOUND", "", True, (UnavailableError, "model_unavailable", 5)),
        ("NOT_FOUND", "", False, (ServerError, None, 5)),
        ("INTERNAL", "model_unavailable: ", False, (UnavailableError, "model_unavailable", 5)),
        ("INTERNAL", "internal: ", True, (ServerError, "internal", 1)),
        (
            "INVALID_ARGUMENT",
            "parameter_invalid: ",
            True,
            (InvalidRequestError, "parameter_invalid", 1),
        ),
        ("UNAUTHENTICATED", "", True, (ServerError, None, 1)),
    ],
)
def test_the_status_and_the_code_decide_whatever_the_text(
    status, code, has_answered, outcome, text
):
    assert fails_with(status, code + text, has_answered) == outcome
