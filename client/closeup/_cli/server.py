"""The server that a verb works with. The embedded one needs the [server] extra."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from closeup._client import Client
from closeup._errors import CloseupError


def commands() -> ModuleType:
    from closeup_server.embedded import host

    # First, because on another platform the extra can't be installed at all.
    host.check_platform()
    try:
        from closeup_server import commands
    except ModuleNotFoundError as error:
        raise missing(error, "server", ", or use --url") from error
    return commands


def missing(error: ModuleNotFoundError, extra: str, otherwise: str = "") -> CloseupError:
    return CloseupError(
        f"This command needs the [{extra}] extra, and {error.name} is not installed. "
        f'Run `pip install ".[{extra}]"` in the Closeup folder{otherwise}.'
    )


@contextmanager
def reached(args: Namespace) -> Iterator[tuple[str, str]]:
    """The URL and the model: those of --url and --model, or of a server started for this run."""
    if args.url is not None:
        yield checked(args.url), args.model or "closeup"
        return
    with commands().embedded_server(args.config) as embedded:
        yield embedded.grpc_url, embedded.model


def checked(url: str) -> str:
    try:
        Client(url).close()
    except ValueError as error:
        raise CloseupError(f"--url: {error}") from error
    return url
