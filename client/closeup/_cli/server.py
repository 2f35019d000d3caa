"""The one way from the SDK to the server's package, which needs the [server] extra."""

from types import ModuleType

from closeup._errors import CloseupError


def commands() -> ModuleType:
    from closeup_server.embedded import host

    # First, because on another platform the extra can't be installed at all.
    host.check_platform()
    try:
        from closeup_server import commands
    except ModuleNotFoundError as error:
        raise CloseupError(
            f"This command needs the server, and {error.name} is not installed. "
            'Run `pip install ".[server]"` in the Closeup folder, or use `predict --url`.'
        ) from error
    return commands
