"""Writes results as they come, and keeps the record from which a run can be resumed.

The record is JSON Lines: the run's settings, then each finished photo with the output's length.
"""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tqdm import tqdm

from closeup import CloseupError, Result
from closeup_cli.predict import paths
from closeup_cli.predict.formats import Format

_FORMAT = 1


Entry = dict[str, Any]


class Output:
    def __init__(
        self,
        form: Format,
        write: Callable[[str, Entry | None], None],
        earlier: Iterable[Entry] = (),
        has_text: bool = False,
    ) -> None:
        self._form, self._write, self._has_text = form, write, has_text
        self._earlier = {each["file"]: each for each in earlier}
        self.stems = {x: str(each["stem"]) for x, each in self._earlier.items() if each.get("stem")}

    def is_finished(self, photo: Path) -> bool:
        entry = self._earlier.get(paths.key(photo))
        return entry is not None and not entry.get("undrawn")

    def add(self, photo: Path, result: Result, stem: str | None, undrawn: bool) -> None:
        """A photo that lacked only its pictures gets no second result."""
        text = "" if paths.key(photo) in self._earlier else self._form.render(photo, result)
        entry = {"file": paths.key(photo), "stem": stem, "undrawn": undrawn}
        self._write(self._form.separator + text if text and self._has_text else text, entry)
        self._has_text |= bool(text)


@contextmanager
def to_standard_output(form: Format) -> Iterator[Output]:
    def write(text: str, _entry: Entry | None = None) -> None:
        # Takes the progress bar out of the way. Python would double a CSV's \r on Windows.
        with tqdm.external_write_mode(sys.stdout):
            print(text.replace("\r\n", "\n") if os.name == "nt" else text, end="", flush=True)

    write(form.head)
    try:
        yield Output(form, write)
    finally:
        write(form.tail)


@contextmanager
def to_file(form: Format, path: Path, settings: dict[str, Any], resume: bool) -> Iterator[Output]:
    record_path = path.with_name(f"{path.name}.progress")
    settings = {"format": _FORMAT, **settings}
    is_resumed = resume and path.exists() and path.stat().st_size > 0
    entries = _finished(path, record_path, settings) if is_resumed else []
    head = _bytes(("\ufeff" if settings["output"] == "csv" else "") + form.head)
    end = entries[-1]["end"] if entries else 0

    path.parent.mkdir(parents=True, exist_ok=True)
    # Written anew, without the line that an interruption may have cut.
    partial = record_path.with_suffix(".partial")
    partial.write_text("".join(json.dumps(each) + "\n" for each in (settings, *entries)))
    partial.replace(record_path)
    with path.open("ab") as file, record_path.open("a", buffering=1) as record:

        def write(text: str, entry: Entry | None) -> None:
            nonlocal end
            content = _bytes(text)
            file.write(content)
            file.flush()
            end += len(content)
            if entry:
                record.write(json.dumps({**entry, "end": end}) + "\n")

        file.truncate(end)
        if not end:
            write(head.decode(), None)
        try:
            yield Output(form, write, entries, has_text=end > len(head))
        finally:
            write(form.tail, None)


def _finished(path: Path, record_path: Path, settings: dict[str, Any]) -> list[Entry]:
    lines: list[Any] = []
    with suppress(FileNotFoundError, ValueError), record_path.open(encoding="utf-8-sig") as record:
        for line in filter(str.strip, record):
            lines.append(json.loads(line))
    if not lines or not isinstance(lines[0], dict):
        raise CloseupError(f"Can't resume {path} without its {record_path.name}.")
    for key, value in settings.items():
        if lines[0].get(key) != value:
            raise CloseupError(
                f"Can't resume {path}: its {key} was {lines[0].get(key)!r}, and is now {value!r}. "
                "Write to another file, or leave out --resume to start again."
            )
    # After a power cut, the record can be ahead of the results.
    length = path.stat().st_size
    entries = (each for each in lines[1:] if isinstance(each, dict) and "file" in each)
    return [each for each in entries if isinstance(each.get("end"), int) and each["end"] <= length]


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
