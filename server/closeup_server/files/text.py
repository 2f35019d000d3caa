"""Reads text as editors on any system save it."""

import codecs
from collections.abc import Callable
from pathlib import Path

from closeup_server.errors import ConfigError


def read_text(path: Path) -> str:
    """With any line ending."""
    try:
        text = decode(path.read_bytes())
    except OSError as error:
        raise ConfigError(f"Can't read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    # UTF-16 without its mark passes for UTF-8.
    if "\0" in text:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def decode(data: bytes, otherwise: Callable[[bytes], str] = bytes.decode) -> str:
    """UTF-16 with a byte order mark, as PowerShell writes it, and by default otherwise UTF-8."""
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return (data.decode("utf-16") if is_utf16 else otherwise(data)).removeprefix("\ufeff")
