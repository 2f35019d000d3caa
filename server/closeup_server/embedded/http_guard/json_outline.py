"""Refuses the JSON that crashes Triton: deep nesting, a huge shape, and `classification`.

The text is not parsed, because millions of values would take Python seconds and gigabytes. Only its
outline is read: the strings, and the brackets between them. Triton finds any other mistake.
"""

import math
import re

from closeup_server.embedded.http_guard.refusal import malformed

MOST_DEPTH = 16
MOST_STRINGS = 10_000

_AS_SQUARE = bytes.maketrans(b"{}", b"[]")
_NO_BRACKET = bytes(set(range(256)) - set(b"[]{}"))
# JSON may write any letter as an escape.
_SHAPE, _CLASSIFICATION = (
    re.compile(b"".join(rb"(?:%c|\\u00(?i:%x))" % (letter, letter) for letter in key))
    for key in (b"shape", b"classification")
)
_ANY_VALUE = re.compile(rb"\s*+:")
_ARRAY_VALUE = re.compile(rb"\s*+:\s*+\[([^\]]*+)")
_MOST_SHAPE_BYTES = 1000


def check(text: bytes, body_bytes: int) -> None:
    """`body_bytes` counts the binary tensors after the text too."""
    if b"\\" in text:
        text = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    parts = text.split(b'"', 2 * MOST_STRINGS + 1)
    if len(parts) > 2 * MOST_STRINGS + 1:
        raise malformed(f"the body is not JSON, or has more than {MOST_STRINGS:,} strings")
    _check_depth(b"".join(parts[::2]))
    for string, after in zip(parts[1::2], parts[2::2], strict=False):
        if _SHAPE.fullmatch(string) and (shape := _ARRAY_VALUE.match(after)):
            _check_shape(shape[1], body_bytes)
        # Triton divides by the size of an element, which for BYTES is 0.
        if _CLASSIFICATION.fullmatch(string) and _ANY_VALUE.match(after):
            raise malformed(
                "Triton's classification (class_count) can't rank a document; use top_k"
            )


def _check_depth(between_strings: bytes) -> None:
    brackets = between_strings.translate(_AS_SQUARE, _NO_BRACKET)
    # Each pass removes the innermost level.
    for _ in range(MOST_DEPTH):
        brackets = brackets.replace(b"[]", b"")
    if brackets:
        raise malformed(f"the body is not JSON, or is nested more than {MOST_DEPTH} deep")


def _check_shape(sides: bytes, body_bytes: int) -> None:
    """Triton allocates a tensor before it counts the values, and each takes at least a byte."""
    if len(sides) > _MOST_SHAPE_BYTES:
        raise malformed(f"a tensor's shape has more than {_MOST_SHAPE_BYTES:,} characters")
    if math.prod(int(side) or 1 for side in re.findall(rb"\d+", sides)) > body_bytes:
        raise malformed("a tensor's shape asks for more values than the body holds")
