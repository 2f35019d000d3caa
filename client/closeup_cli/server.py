"""The server that a verb works with."""

import logging
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from closeup import Client, CloseupError
from closeup._address import Address
from closeup_cli import cascade_flags

if TYPE_CHECKING:
    from closeup_server.plan.cascade_plan import Plan

# For asking a server something when any photo will do.
ONE_PIXEL = b"P5 1 1 255 \0"

log = logging.getLogger(__name__)


def require_extra() -> None:
    """Comes before any import that needs the [server] extra."""
    from closeup_server import extras

    extras.require_server()


@contextmanager
def reached(args: Namespace) -> Iterator[tuple[str, str]]:
    """The URL and the model: those of --url and --model, or of a server started for this run."""
    if args.url is not None:
        yield args.url, args.model or "closeup"
        return
    require_extra()
    from closeup_server import local
    from closeup_server.config.changes import Changes

    changes = Changes(**cascade_flags.given(args))
    hardware = local.Hardware(args.device, args.gpus) if "device" in args else local.Hardware()
    with local.embedded_server(args.config, hardware, changes=changes) as embedded:
        yield embedded.grpc_url, embedded.model


@contextmanager
def serving(plan: "Plan", url: str | None) -> Iterator[str]:
    """`url` if there is one, and otherwise that of a server started for this run."""
    from closeup_server import local

    if url is None:
        with local.server_for(plan) as embedded:
            yield embedded.grpc_url
        return
    with Client(url, model=plan.name) as client:
        if client.predict(ONE_PIXEL).build not in plan.builds():
            log.warning(
                "The server at %s was built from other weights or settings than --config "
                "gives, or by another version of Closeup.",
                url,
            )
    yield url


def plain_grpc(url: str | None) -> str | None:
    """For the verbs that measure a server directly, with no proxy in between."""
    try:
        if url is not None and Address.parse(url).scheme != "grpc":
            raise ValueError("this command needs the gRPC port, as in grpc://localhost:8001")
    except ValueError as error:
        raise CloseupError(f"--url: {error}") from error
    return url
