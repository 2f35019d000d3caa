"""What kind of source a name means, and how it is shown."""

import itertools
import os
import re

_URL = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
_RAW_PASSWORD = re.compile(r"[\w+]+://[^/]*:.*[/?#].*@")
_SECRETS = (
    # Up to the last @, since people type passwords that hold @, / or # as they are.
    re.compile(r"^(?:[\w+]+:/+)?(.*)@", re.DOTALL),
    # Some cameras take theirs in the path or the query, and so do signed links.
    re.compile(r"(?:pass|pw|pas\b|token|key|secret|auth|sig|credential)[\w-]*=([^&]*)", re.I),
)


def is_url(source: str) -> bool:
    return bool(_URL.match(source))


def is_camera(source: str) -> bool:
    if source.isascii() and source.isdecimal():
        return not os.path.isfile(source)  # noqa: PTH113
    return source.startswith(("/dev/video", "/dev/v4l/"))


def has_a_raw_password(source: str) -> bool:
    """One of its characters ends a URL's host before the @."""
    return bool(_RAW_PASSWORD.match(source))


def shown(source: str) -> str:
    """With *** for credentials. What names no file may be a mistyped URL, so it counts as one."""
    if os.path.exists(source):  # noqa: PTH110
        return source
    spans = [found.span(1) for pattern in _SECRETS for found in pattern.finditer(source)]
    runs = itertools.groupby(enumerate(source), lambda x: any(a <= x[0] < b for a, b in spans))
    return "".join("***" if is_secret else "".join(x for _, x in run) for is_secret, run in runs)
