"""Writes the tuned closeup.toml, and loses nothing that happened to the file during the run."""

import codecs
import difflib
import itertools
import logging
import re
import shutil
from collections import Counter
from contextlib import suppress
from pathlib import Path

from closeup._outputs.guard import replacing
from closeup.tuning.config_file import ConfigFile
from closeup.tuning.report import Setting
from closeup_server.config import Layout
from closeup_server.errors import ConfigError
from closeup_server.files.text import decode

_ENCODINGS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    b"": "utf-8",
}
_LINE = re.compile(r"(?!\Z)([^\r\n]*)(\r\n|\r|\n|\Z)")

log = logging.getLogger(__name__)


def save(measured: ConfigFile, settings: dict[str, Setting], layout: Layout | None) -> Path:
    """Writes the file's `out`, or a new name beside it if that would lose something."""
    source, out = measured.source, measured.out
    if source == out:
        try:
            _update(measured, settings, layout)
        except (ConfigError, FileNotFoundError) as error:
            log.error("%s has changed, and can't be updated: %s", out, error)
        else:
            return out
    content = measured.text(settings, layout).encode()
    with suppress(OSError, UnicodeDecodeError):
        content = in_the_style_of(source.read_bytes(), content.decode()) if source else content
    numbered = (out.with_stem(f"{out.stem}-{n}") for n in itertools.count(2))
    path = out
    while True:
        with suppress(FileExistsError), path.open("xb") as file:
            file.write(content)
            return path
        log.warning("%s is left as it is.", path)
        path = next(numbered)


def in_the_style_of(original: bytes, text: str) -> bytes:
    """Encodes text as the original is. An old line keeps its ending; a new one gets the usual."""
    old, new = _LINE.findall(decode(original)), _LINE.findall(text)
    usual = next(iter(Counter(x for _, x in old if x).most_common()), ("\n",))[0]
    endings = [ending and usual for _, ending in new]
    matcher = difflib.SequenceMatcher(None, [x for x, _ in old], [x for x, _ in new], False)
    for old_start, new_start, count in matcher.get_matching_blocks():
        for step in range(count):
            endings[new_start + step] = old[old_start + step][1] or endings[new_start + step]
    mark = next(filter(original.startswith, _ENCODINGS))
    lines = (line + ending for (line, _), ending in zip(new, endings, strict=True))
    return mark + "".join(lines).encode(_ENCODINGS[mark])


def _update(measured: ConfigFile, settings: dict[str, Setting], layout: Layout | None) -> None:
    """Changes the file as it is now, whole or not at all. The user's own edits win."""
    now = ConfigFile(measured.out, measured.out, measured.calibration)
    if edited := now.edited_since(measured):
        log.warning("Left as you have edited it during the run: %s", ", ".join(sorted(edited)))
    wanted = {name: each for name, each in settings.items() if name not in edited}
    text = now.text(wanted, None if "layout" in edited else layout)
    with replacing(target := measured.out.resolve()) as partial:
        partial.write_bytes(in_the_style_of(target.read_bytes(), text))
        shutil.copymode(target, partial)
