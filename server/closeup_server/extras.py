"""Says which extra is missing. It imports nothing that could be missing itself."""

from closeup_runtime.contract.base_error import CloseupError
from closeup_server.embedded import host


def require_server() -> None:
    """After this, any module of the server can be imported."""
    # First, because on another platform the extra can't be installed at all.
    host.check_platform()
    try:
        import closeup_server.local  # noqa: F401
    except ModuleNotFoundError as error:
        raise missing(error, "server", ", or use a running server's URL") from error


def missing(error: ModuleNotFoundError, extra: str, otherwise: str = "") -> CloseupError:
    return CloseupError(
        f"This needs the [{extra}] extra, and {error.name} is not installed. "
        f'Run `pip install ".[{extra}]"` in the Closeup folder{otherwise}.'
    )
