"""The LanceDB table of an index. Only this file needs the [search] extra.

A file has a row for each entry, or one row without a vector if it has none. New rows come together
with a tombstone for each file that they replace, and the next commit deletes that file with its
tombstone. Filters hold only whole numbers, never a name or a label.
"""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from closeup import CloseupError
from closeup._outputs.destinations import DestinationError
from closeup._types import Array
from closeup.photos.progress_file import Stamp
from closeup.search.records import Entry, FileRecord, new_id

# Its warnings are about its own tuning, and errors reach us as exceptions.
os.environ.setdefault("LANCEDB_LOG", "off")

import lancedb
import pyarrow as pa
from lancedb.index import Bitmap, IvfRq, IvfSq

Answer = TypeVar("Answer")
Row = dict[str, Any]
Files = Sequence[tuple[FileRecord, Sequence[Entry]]]

NAME = "objects"
# Up to here every vector is compared.
EXACT_ROWS = 20_000

_FILE_COLUMNS = {
    "file_id": pa.int64(),
    # As bytes, since a file's name need not be text.
    "path": pa.binary(),
    "root_depth": pa.int32(),
    "disk_id": pa.int64(),
    "size": pa.int64(),
    "modified_ns": pa.int64(),
    "sha256": pa.binary(),
}
_ENTRY_COLUMNS = {
    "label": pa.string(),
    "class_id": pa.int32(),
    "score": pa.float64(),
    "box": pa.list_(pa.float64()),
    "time": pa.float64(),
    "classifications": pa.string(),
    "thumbnail": pa.binary(),
}
_SCHEMA = pa.schema({"id": pa.int64(), "number": pa.int32(), **_FILE_COLUMNS, **_ENTRY_COLUMNS})
_OF_A_MATCH = ["id", "path", *_ENTRY_COLUMNS, "_distance"]
_CACHE_BYTES = {"index_cache_size_bytes": 1 << 30, "metadata_cache_size_bytes": 128 << 20}
# Larger fragments would be written again whenever a few rows are added.
_COMPACTION = {"target_rows_per_fragment": 16_384, "num_threads": 1, "batch_size": 2048}
_CANDIDATES = 60
_TOMBSTONE = -1
_IS_AN_ENTRY = "class_id IS NOT NULL"
_ERRORS = (OSError, RuntimeError, ValueError)
_RETRIES = 10


class Version(NamedTuple):
    """The table as one commit has left it."""

    table: Any
    number: int
    # The files that have a tombstone.
    dropped: list[int]

    def where(self, *conditions: str) -> str:
        """A filter that also leaves out the dropped files."""
        live = [f"NOT {_among('file_id', self.dropped)}"] if self.dropped else []
        return " AND ".join([*conditions, *live])


class Table:
    """Each read sees the latest commit, also one of another process."""

    def __init__(self, folder: Path, width: int) -> None:
        self._folder, self._width = folder, width
        self._seen = Version(None, -1, [])
        with _reading(folder):
            # Absolute, or a folder called s3: or db: would be a place on the network.
            self._database = lancedb.connect(
                os.path.realpath(folder), session=lancedb.Session(**_CACHE_BYTES)
            )

    @classmethod
    def for_writing(cls, folder: Path, width: int) -> Self:
        """Makes the table if there is none, and finishes a commit that was cut short."""
        table = cls(folder, width)
        schema = _SCHEMA.append(pa.field("vector", pa.list_(pa.float32(), width)))
        with _writing(folder):
            table._database.create_table(NAME, schema=schema, exist_ok=True)
        table.commit([], table.latest().dropped)
        return table

    def latest(self) -> Version:
        """It can be read until the next `optimise`."""
        return self._read(lambda version: version)

    def files(self) -> list[FileRecord]:
        def read(version: Version) -> list[FileRecord]:
            query = version.table.search().where(version.where("number = 0"))
            batches = query.select(list(_FILE_COLUMNS)).to_batches()
            return [_file(row) for each in batches for row in each.to_pylist()]

        return self._read(read)

    def entries_of(self, file_ids: Collection[int], version: Version) -> dict[int, list[Entry]]:
        """The entries that each of these files had in that version."""
        with _reading(self._folder):
            where = version.where(_among("file_id", file_ids), _IS_AN_ENTRY)
            rows = version.table.search().where(where).to_arrow().sort_by("number")
        found = defaultdict(list)
        for row, vector in zip(rows.drop(["vector"]).to_pylist(), self._vectors(rows), strict=True):
            fields = {name: row[name] for name in _ENTRY_COLUMNS}
            found[row["file_id"]].append(Entry(**fields, features=vector))
        return found

    def count(self) -> int:
        """The number of entries."""
        return int(self._read(lambda x: x.table.count_rows(x.where(_IS_AN_ENTRY))))

    def features_of(self, entry_id: int) -> Array | None:
        def read(version: Version) -> pa.Table:
            where = version.where(_among("id", [entry_id]))
            return version.table.search().where(where).select(["vector"]).to_arrow()

        return next(iter(self._vectors(self._read(read))), None)

    def nearest(self, features: Array, top: int, class_ids: Sequence[int] | None) -> list[Row]:
        """The most similar entries, best first, each with its `similarity`."""

        def read(version: Version) -> list[Row]:
            query = version.table.search(_unit(features), "vector").distance_type("dot")
            # The vector index only picks candidates. Their own vectors then rank them.
            query = query.search_effort(1).refine_factor(max(_CANDIDATES // top, 2))
            if where := version.where(*[_among("class_id", class_ids)] if class_ids else []):
                query = query.where(where, prefilter=True)
            return list(query.select(_OF_A_MATCH).limit(top).to_arrow().to_pylist())

        return [row | {"similarity": 1 - row["_distance"]} for row in self._read(read)]

    def commit(self, files: Files, dropped: Collection[int] = ()) -> None:
        """Adds these files and drops those ids, all at once or not at all."""
        with _writing(self._folder):
            table = self._database.open_table(NAME)
            # `merge_insert` would do both in one step, but reads the whole table into memory.
            if files:
                table.add(self._rows(files, dropped), on_bad_vectors="null")
            if dropped:
                table.delete(_among("file_id", dropped))

    def optimise(self) -> None:
        """Joins small commits, keeps the vector index current, and frees the space of old rows."""
        is_large = self.count() > EXACT_ROWS
        with _writing(self._folder), warnings.catch_warnings():
            # It warns of other writers, whom the lock keeps out. A reader tries again.
            warnings.simplefilter("ignore", UserWarning)
            table = self._database.open_table(NAME)
            table.optimize(
                cleanup_older_than=timedelta(0),
                delete_unverified=True,
                compaction_options=_COMPACTION,
            )
            # With one bit for each value, words miss three of their ten best matches: a text is
            # far from every picture, so small errors decide. RaBitQ needs a multiple of 8 values.
            kind = IvfSq if self._width % 8 else partial(IvfRq, num_bits=5)
            # Lance splits the partitions as they grow, so it is trained only once.
            vectors = kind("dot", sample_rate=64, max_iterations=15)
            indexed = {name for each in table.list_indices() for name in each.columns}
            for column, config in (("vector", vectors), ("class_id", Bitmap())):
                if is_large and column not in indexed:
                    table.create_index(column, config=config)

    def _rows(self, files: Files, dropped: Collection[int]) -> pa.Table:
        rows: list[Row] = [{"number": _TOMBSTONE, "file_id": each} for each in dropped]
        for file, entries in files:
            shared = _file_row(file)
            for number, fields in enumerate([each._asdict() for each in entries] or [{}]):
                rows.append({"id": new_id(), "number": number, **shared, **fields})
        nothing = np.zeros(self._width)
        vectors = pa.FixedSizeListArray.from_arrays(
            _unit(np.array([row.get("features", nothing) for row in rows])).ravel(),
            self._width,
            mask=pa.array(["features" not in row for row in rows]),
        )
        return pa.Table.from_pylist(rows, _SCHEMA).append_column("vector", vectors)

    def _vectors(self, rows: pa.Table) -> Array:
        return np.asarray(rows["vector"].combine_chunks().flatten()).reshape(-1, self._width)

    def _read(self, read: Callable[[Version], Answer]) -> Answer:
        """Reads again if a writer has just freed the files of the version that was being read."""
        with _reading(self._folder):
            for _ in range(_RETRIES):
                with suppress(*_ERRORS):
                    return read(self._open())
            return read(self._open())

    def _open(self) -> Version:
        table, seen = self._database.open_table(NAME), self._seen
        if table.version == seen.number:
            return seen._replace(table=table)
        tombstones = table.search().where(f"number = {_TOMBSTONE}").select(["file_id"]).to_arrow()
        self._seen = seen = Version(table, table.version, tombstones["file_id"].to_pylist())
        return seen


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except _ERRORS as error:
        raise CloseupError(f"Can't read the index {folder}: {_cause(error)}") from error


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except _ERRORS as error:
        raise DestinationError(f"Can't write to {folder}: {_cause(error)}") from error


def _among(column: str, numbers: Collection[int]) -> str:
    return f"{column} IN ({', '.join(f'{each:d}' for each in numbers)})"


def _unit(features: Array) -> Array:
    lengths = np.linalg.norm(features.astype(float), axis=-1, keepdims=True)
    return np.asarray(features / np.maximum(lengths, 1e-30), np.float32)


def _file_row(file: FileRecord) -> Row:
    place = (os.fsencode(file.path), file.root_depth, file.disk_id)
    return dict(zip(_FILE_COLUMNS, (file.file_id, *place, *file.stamp, file.sha256), strict=True))


def _file(row: Row) -> FileRecord:
    return FileRecord(
        os.fsdecode(row["path"]),
        row["root_depth"],
        row["disk_id"],
        Stamp(row["size"], row["modified_ns"]),
        row["sha256"],
        row["file_id"],
    )


def _cause(error: Exception) -> str:
    """The system's own words if there are any, without the places in Lance's source."""
    if found := re.search(r"os error (\d+)|Os \{ code: (\d+)", str(error)):
        return f"{os.strerror(int(found[1] or found[2]))}."
    return re.sub(r",? (location: )?\S+\.rs:\d+(:\d+)?", "", str(error))[:400]
