"""The flag --report."""

import os
from argparse import ArgumentTypeError, _ActionsContainer
from pathlib import Path


def add(parser: _ActionsContainer) -> None:
    meaning = "write one page with the counts and the crops, least sure first"
    parser.add_argument("--report", type=_page, metavar="FILE.html", help=meaning)


def _page(text: str) -> Path:
    """The suffix keeps `--report *.jpg` from overwriting a photo."""
    if Path(text).suffix.lower() not in (".html", ".htm") or os.path.isdir(text):  # noqa: PTH112
        raise ArgumentTypeError(f"{text!r} is not the name of a file that ends in .html")
    return Path(text)
