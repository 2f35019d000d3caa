"""Says which extra is missing. It imports nothing that could be missing itself."""

from collections.abc import Iterator
from contextlib import contextmanager

from closeup_runtime.contract.base_error import CloseupError
from closeup_server.embedded import host


def require_server() -> None:
    """After this, any module of the server can be imported."""
    # First, because on another platform the extra can't be installed at all.
    host.check_platform()
    with needed("server", ", or use a running server's URL"):
        import closeup_server.local  # noqa: F401


@contextmanager
def needed(extra: str, otherwise: str = "") -> Iterator[None]:
    """Around the imports that need it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise CloseupError(
            f"This needs the [{extra}] extra, and {error.name} is not installed. "
            f'Run `pip install ".[{extra}]"` in the Closeup folder{otherwise}.'
        ) from error
