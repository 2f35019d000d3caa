"""The server that a verb works with."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from closeup._address import Address
from closeup._errors import CloseupError
from closeup._local import server_commands


@contextmanager
def reached(args: Namespace) -> Iterator[tuple[str, str]]:
    """The URL and the model: those of --url and --model, or of a server started for this run."""
    if args.url is not None:
        yield args.url, args.model or "closeup"
        return
    commands = server_commands()
    hardware = (
        commands.Hardware(args.device, args.gpus) if "device" in args else commands.Hardware()
    )
    with commands.embedded_server(args.config, hardware) as embedded:
        yield embedded.grpc_url, embedded.model


def plain_grpc(url: str | None) -> str | None:
    """For the tools that call the inner models, which no proxy should pass on."""
    try:
        if url is not None and Address.parse(url).scheme != "grpc":
            raise ValueError("this command needs the gRPC port, as in grpc://localhost:8001")
    except ValueError as error:
        raise CloseupError(f"--url: {error}") from error
    return url
