"""The policy of waiting for a restart, on a clock that jumps over every pause."""

import asyncio

import pytest

from closeup import InvalidRequestError, ServerError, UnavailableError
from closeup._grpc import translate
from closeup._retries import Retries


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
            return await self._policy.send(once or self.once, 120, retries, patient)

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


@pytest.mark.parametrize(
    ("message", "kind", "code"),
    [
        ("Stub process 'closeup_0_0' is not healthy.", UnavailableError, "model_unavailable"),
        ("model_unavailable: a model has died", UnavailableError, "model_unavailable"),
        ("internal: an inner model failed", ServerError, "internal"),
    ],
)
def test_a_dead_model_is_worth_a_retry_whatever_its_status(message, kind, code):
    error = translate("there", "StatusCode.INTERNAL", message)
    assert (type(error), error.code) == (kind, code)


def test_a_caller_s_own_text_does_not_pass_for_a_fault():
    message = "parameter_invalid: no class 'Stub unhealthy'"
    assert type(translate("there", "StatusCode.INVALID_ARGUMENT", message)) is InvalidRequestError
