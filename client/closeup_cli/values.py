"""The types of the flags' values."""

import argparse
import ipaddress
import math
from contextlib import suppress

from closeup import mask_secrets


def address(text: str) -> str:
    try:
        return str(ipaddress.IPv4Address("127.0.0.1" if text == "localhost" else text))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not an IPv4 address") from None


def port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**16):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


def count(text: str) -> int:
    if not (text.strip().isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def percent(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (value := float(text.strip().removesuffix("%"))) < 100:
            return value
    raise argparse.ArgumentTypeError(f"{text!r} is not a percentage from 0 to 99")


def levels(text: str) -> list[int]:
    if text.count(":") not in (1, 2):
        return sorted(set(map(count, text.split(","))))
    start, end, *step = map(count, text.split(":"))
    if end < start:
        raise argparse.ArgumentTypeError(f"{text!r} ends before it starts")
    return list(range(start, end + 1, *step))


def header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not colon:
        raise argparse.ArgumentTypeError("a header is written 'NAME: VALUE'")
    return name.strip(), value.strip()


def indices(text: str) -> tuple[int, ...]:
    parts = [each.strip() for each in text.split(",")]
    if not all(each.isdecimal() and len(each) < 4 for each in parts):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of numbers such as 0,2")
    return tuple(sorted(set(map(int, parts))))


def rate(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{mask_secrets(text)!r} is not a number above 0")


def quality(text: str) -> int:
    if count(text) > 100:
        raise argparse.ArgumentTypeError(f"{text!r} is not from 1 to 100")
    return count(text)


def names(text: str) -> list[str]:
    return [name for name in map(str.strip, text.split(",")) if name]


def filled(text: str) -> str:
    """Refuses an unset variable of the shell, which would stand for the working folder."""
    if not text:
        raise argparse.ArgumentTypeError("it is empty")
    return text
