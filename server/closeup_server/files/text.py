"""Reads text as editors on any system save it."""

import codecs
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from closeup_server.errors import ConfigError

# Any white space, and the characters without a width that text from a web page brings along.
_UNSEEN = r"[\s\0\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]"
_NO_BREAK_SPACE = re.compile(r"[\xa0\u2007\u202f]")
_CURLY_QUOTE = re.compile("[=[,] *[\u2018\u201a\u201c\u201e]")
_SEEN_PART = re.compile(rf"{_UNSEEN}*+(.*(?!{_UNSEEN}).)?", re.DOTALL)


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


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = ' Its curly quotes must be straight ones: "' if _CURLY_QUOTE.search(text) else ""
        hint += " It holds a no-break space, which must be a plain one." if "\xa0" in text else ""
        raise ConfigError(f"{path} is not valid TOML: {error}.{hint}") from error


def decode(data: bytes, otherwise: Callable[[bytes], str] = bytes.decode) -> str:
    """UTF-16 with a byte order mark, as PowerShell writes it, and by default otherwise UTF-8."""
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return (data.decode("utf-16") if is_utf16 else otherwise(data)).removeprefix("\ufeff")


def trimmed(name: str) -> str:
    """A name without the invisible characters around it, and with plain spaces inside."""
    found = _SEEN_PART.match(name)
    return _NO_BREAK_SPACE.sub(" ", (found and found[1]) or "")
