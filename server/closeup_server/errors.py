"""Failures that the user can put right. Each message gives the cause and the remedy."""

from closeup_runtime.contract.base_error import CloseupError


class ConfigError(CloseupError):
    """closeup.toml, or a file that it names, is wrong."""


class DownloadError(CloseupError):
    """A catalogue file could not be fetched."""


class BuildError(CloseupError):
    """A network can't be served, or the repository can't be written."""


class StartError(CloseupError):
    """The embedded server can't start, or has stopped."""
