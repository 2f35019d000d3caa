"""A TOML table whose keys are either set, or shown in a comment for the user to set."""

from typing import Any

import tomlkit

from closeup._text import printable

OPEN = "FILL IN"
_NOTE_COLUMN = 33


class CommentedTable:
    def __init__(self) -> None:
        self.toml = tomlkit.table()
        self.open_keys = 0

    def set(self, key: str, value: Any, note: str = "") -> None:
        item = tomlkit.item(value)
        if note:
            item.comment(printable(note)).trivia.comment_ws = _gap(f"{key} = {item.as_string()}")
        self.toml.add(key, item)

    def set_all(self, keys: dict[str, Any], note: str) -> None:
        for number, (key, value) in enumerate(keys.items()):
            self.set(key, value, "" if number else note)

    def example(self, key: str, value: Any, note: str = "") -> None:
        line = f"{key} = {written(value)}"
        self.comment(f"{line}{_gap(f'# {line}')}# {printable(note)}" if note else line)

    def ask(self, key: str, value: Any, question: str) -> None:
        self.open_keys += 1
        self.example(key, value, f"{OPEN}: {question}")

    def guess(self, key: str, value: Any, question: str) -> None:
        """A value that works, but that only the user can confirm."""
        self.open_keys += 1
        self.set(key, value, f"{OPEN}: {question}")

    def comment(self, text: str) -> None:
        self.toml.add(tomlkit.comment(text))


def written(value: Any) -> str:
    """As TOML writes it, on one line."""
    if isinstance(value, dict):
        inline = tomlkit.inline_table()
        inline.update(value)
        return inline.as_string()
    return str(tomlkit.item(value).as_string())


def _gap(line: str) -> str:
    return " " * max(_NOTE_COLUMN - len(line), 2)
