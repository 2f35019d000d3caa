"""Reads text as editors on any system save it."""

import codecs
from pathlib import Path

from closeup_server.errors import ConfigError


def read_text(path: Path) -> str:
    """UTF-8, or UTF-16 with a byte order mark as PowerShell writes it, with any line ending."""
    try:
        data = path.read_bytes()
        is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except OSError as error:
        raise ConfigError(f"Can't read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")
