"""Connects a job to its server."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from closeup import Cascade, Client, CloseupError, LocalServer
from closeup._local import timeout_for
from closeup._transport.address import Address
from closeup._transport.calls import plain_parameters

if TYPE_CHECKING:
    from closeup_server.plan.cascade_plan import Plan

Server: TypeAlias = Client | LocalServer

# For asking a server something when any photo will do.
ONE_PIXEL = b"P5 1 1 255 \0"

log = logging.getLogger(__name__)


class Session(NamedTuple):
    """A job's own client, what it is connected to, and the parameters of the job's requests."""

    client: Client
    cascade: Cascade
    parameters: dict[str, Any]


@contextmanager
def client_settings(server: Server) -> Iterator[dict[str, Any]]:
    """Gives the keywords for a new client of `server`, which it starts if that is local."""
    if isinstance(server, Client):
        yield server._settings
    else:
        with server.connect() as client:
            yield client._settings


@contextmanager
def open_session(server: Server, parameters: Mapping[str, Any]) -> Iterator[Session]:
    """Connects, and has the server check the parameters. The client waits through a restart."""
    given = plain_parameters(parameters)
    with client_settings(server) as settings:
        # Few retries, so that a wrong address fails quickly.
        hasty: dict[str, Any] = settings | {"retries": min(settings["retries"], 1)}
        with Client(**hasty) as client:
            cascade = client.describe()
        asks_for_none = {name.strip().lower() for name in given.get("classifiers", ())} == {"none"}
        if asks_for_none and "none" not in (*cascade.classifiers, *cascade.parts):
            given["classifiers"] = []
        with make_patient(Client(**settings)) as client:
            if given:
                client.predict(ONE_PIXEL, **given)
            yield Session(client, cascade, given)


def make_patient(client: Client) -> Client:
    """Makes every call of a client wait for its server's restart. That server has answered."""
    client._core.expect_restarts()
    return client


def check_url(url: str | None, needs_grpc: bool = False) -> None:
    """Refuses a malformed URL. A job that `needs_grpc` talks to Triton with no proxy in between."""
    try:
        if url is not None and Address.parse(url).scheme != "grpc" and needs_grpc:
            raise ValueError("this command needs the gRPC port, as in grpc://localhost:8001")
    except ValueError as error:
        raise CloseupError(f"--url: {error}") from error


@contextmanager
def serving(plan: "Plan", url: str | None) -> Iterator[Client]:
    """Gives a patient client for `url`, or without one for a server that it starts for `plan`."""
    from closeup_server import local

    with ExitStack() as stack:
        address = url or stack.enter_context(local.server_for(plan)).grpc_url
        timeout = timeout_for(plan.limits.request_seconds)
        client = stack.enter_context(Client(address, model=plan.name, timeout=timeout))
        if url and client.predict(ONE_PIXEL).build not in plan.builds():
            log.warning(
                "The server at %s was built from other weights or settings than --config "
                "gives, or by another version of Closeup.",
                url,
            )
        yield make_patient(client)
