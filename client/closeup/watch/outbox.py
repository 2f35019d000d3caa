"""Keeps each event in SQLite until its receiver has taken it."""

import json
import logging
import sqlite3
import threading
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from closeup._outputs.destinations import DestinationError
from closeup.watch.events import Event

# "Clos", and the format's version.
_APPLICATION, _FORMAT = 0x436C6F73, 1
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE waiting (
        number INTEGER PRIMARY KEY AUTOINCREMENT, receiver TEXT, is_alert INTEGER, event TEXT
    );
    CREATE INDEX in_order ON waiting (receiver, number);
    CREATE INDEX alerts_last ON waiting (receiver, is_alert, number);
    CREATE TABLE cameras_down (camera TEXT PRIMARY KEY);
    PRAGMA application_id = {_APPLICATION};
    PRAGMA user_version = {_FORMAT};
    COMMIT;
"""

log = logging.getLogger(__name__)


class Outbox:
    """A queue for each receiver. Threads may share it, and the caller keeps other processes off.

    `receivers` has the kinds of event that each takes. What waits for any other stays as it is.
    """

    def __init__(self, path: Path, receivers: Mapping[str, Collection[str]], limit: int) -> None:
        self._path, self._receivers, self._limit = path, receivers, limit
        self._changed = threading.Condition()
        with self._using():
            self._database = sqlite3.connect(path, check_same_thread=False)
            try:
                self._prepare()
            except BaseException:
                self._database.close()
                raise
            rows = self._database.execute("SELECT receiver, count(*) FROM waiting GROUP BY 1")
            self.lengths = Counter(dict.fromkeys(receivers, 0) | dict(rows.fetchall()))
            self.cameras_down = {x for (x,) in self._database.execute("SELECT * FROM cameras_down")}
        self.discarded = Counter(dict.fromkeys(receivers, 0))

    @property
    def unsent(self) -> dict[str, int]:
        """The number of events that wait for each of this run's receivers, if any do."""
        return {name: self.lengths[name] for name in self._receivers if self.lengths[name]}

    def add(self, events: Sequence[Event]) -> None:
        with self._using(), self._database as database:
            for event in events:
                text = json.dumps(event.to_dict())
                for name in (x for x, kinds in self._receivers.items() if event.event in kinds):
                    row = name, event.event == "alert", text
                    database.execute("INSERT INTO waiting VALUES (NULL, ?, ?, ?)", row)
                    self.lengths[name] += 1
                    self._keep_to_the_limit(name)
                if event.event == "camera_down":
                    database.execute("REPLACE INTO cameras_down VALUES (?)", [event.camera])
                elif event.event == "camera_up":
                    database.execute("DELETE FROM cameras_down WHERE camera = ?", [event.camera])
            self._changed.notify_all()

    def first(self, receiver: str, seconds: float) -> tuple[int, Event] | None:
        """A receiver's oldest event with its number. It waits up to `seconds` for one."""
        query = "SELECT number, event FROM waiting WHERE receiver = ? ORDER BY number LIMIT 1"
        with self._using():
            if not self._changed.wait_for(lambda: self.lengths[receiver], seconds):
                return None
            number, text = self._database.execute(query, [receiver]).fetchone()
        return number, Event.from_dict(json.loads(text))

    def remove(self, receiver: str, number: int) -> None:
        with self._using(), self._database as database:
            removed = database.execute("DELETE FROM waiting WHERE number = ?", [number])
            self.lengths[receiver] -= removed.rowcount

    def close(self) -> None:
        with self._using():
            self._database.close()

    def _prepare(self) -> None:
        application, version, pages = (
            self._database.execute(f"PRAGMA {each}").fetchone()[0]
            for each in ("application_id", "user_version", "page_count")
        )
        if pages and application != _APPLICATION:
            raise sqlite3.DatabaseError("it is another program's database")
        if version > _FORMAT:
            raise sqlite3.DatabaseError("a newer Closeup wrote it")
        if not pages:
            self._database.executescript(_SCHEMA)
        # A commit then outlasts SIGKILL, and yet no camera waits for the disk.
        self._database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")

    def _keep_to_the_limit(self, receiver: str) -> None:
        if (excess := self.lengths[receiver] - self._limit) <= 0:
            return
        if not self.discarded[receiver]:
            message = "%d events wait for the %s, so the oldest are discarded, and alerts last."
            log.error(message, self._limit, receiver)
        oldest = "SELECT number FROM waiting WHERE receiver = ? ORDER BY is_alert, number LIMIT ?"
        self._database.execute(
            f"DELETE FROM waiting WHERE number IN ({oldest})", [receiver, excess]
        )
        self.lengths[receiver] -= excess
        self.discarded[receiver] += excess

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._changed:
                yield
        except sqlite3.Error as error:
            raise DestinationError(f"Can't keep events in {self._path}: {error}.") from error
