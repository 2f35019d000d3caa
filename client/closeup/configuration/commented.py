"""A TOML table whose keys are either set, or shown in a comment for the user to set."""

from typing import Any

import tomlkit

from closeup import printable

_HEAD = "A key that is commented out shows an example. docs/configuration.md has them all."
_OPEN = "FILL IN"
_NOTE_COLUMN = 33


class CommentedTable:
    def __init__(self) -> None:
        self.toml = tomlkit.table()
        self.open_keys: list[str] = []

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
        self.open_keys.append(key)
        self.example(key, value, f"{_OPEN}: {question}")

    def guess(self, key: str, value: Any, question: str) -> None:
        """Sets a value that works, but that only the user can confirm."""
        self.open_keys.append(key)
        self.set(key, value, f"{_OPEN}: {question}")

    def comment(self, text: str) -> None:
        self.toml.add(tomlkit.comment(text))


def document(tables: dict[str, CommentedTable]) -> str:
    """Joins the tables, by their dotted names, into the text of a closeup.toml."""
    texts = (f"[{name}]\n{each.toml.as_string()}" for name, each in tables.items())
    return "\n".join([f'# {_HEAD}\nname = "closeup"\n', *texts])


def written(value: Any) -> str:
    """Gives a value as TOML writes it, on one line."""
    if isinstance(value, dict):
        inline = tomlkit.inline_table()
        inline.update(value)
        return inline.as_string()
    return str(tomlkit.item(value).as_string())


def _gap(line: str) -> str:
    return " " * max(_NOTE_COLUMN - len(line), 2)
