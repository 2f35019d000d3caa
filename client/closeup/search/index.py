"""An index that is open for searching."""

import json
import os
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from closeup import Client, CloseupError, DetectedObject, InvalidRequestError, Result
from closeup._images import file_of
from closeup._jobs.servers import Server, Session, open_session
from closeup._objects import by_name, classification
from closeup._types import Array, FilePath, ImageSource, Names
from closeup.search.entries import FeatureSource
from closeup.search.manifest import Manifest, cascade_of
from closeup.search.matches import Match, Matches, shown_path
from closeup.search.records import locate
from closeup_runtime.contract.errors import RequestError, quoted, suggestion
from closeup_runtime.contract.values import folded
from closeup_server import extras
from closeup_server.files.photo_files import is_crop

if TYPE_CHECKING:
    from closeup.search.table import Table
    from closeup_server.networks.text_queries import QueryEncoder

MOST_MATCHES = 1000
# An object that covers this much of a picture is what the picture is of.
_FILLING = 0.6


def table_type() -> type["Table"]:
    with extras.needed("search"):
        from closeup.search.table import Table
    return Table


class Index:
    """Searches what an `IndexJob` has stored, also while one is running. Threads may share it.

    >>> with Index("library") as index:
    ...     print(index.like_text("a red pickup", top=5))

    Each search gives the `top` best matches. With `classes`, only objects with those labels count.
    """

    def __init__(self, folder: FilePath, server: Server | None = None) -> None:
        """Only a search by picture needs a server. By default the index starts its own cascade."""
        self.folder = Path(folder)
        self._manifest = Manifest.read(self.folder)
        self._table = table_type()(self.folder, self._manifest.features)
        self._homes, self._lock, self._stack = (
            self._manifest.homes_at(self.folder),
            threading.Lock(),
            ExitStack(),
        )
        self.server = self._manifest.server(self.folder, server)
        """The given server, or the recorded one."""
        self._own_client = self.server if self.server is not server else None
        recorded = self._manifest.cascade_at(self.folder)
        self._cascade = recorded if isinstance(self.server, Client) else {}
        self._cascade |= cascade_of(self.server)

    @property
    def network(self) -> str:
        """The `Classifier.network` whose features it holds."""
        return self._manifest.network

    @property
    def labels(self) -> list[str]:
        """What `classes` can name."""
        return list(self._manifest.labels)

    @property
    def reads_text(self) -> bool:
        """Whether `like_text` works. It needs a text side, and the [server] extra."""
        try:
            with self._lock:
                return bool(self._encoder)
        except CloseupError:
            return False

    def __len__(self) -> int:
        return self._table.count()

    def like_text(self, text: str, *, top: int = 20, classes: Names | None = None) -> Matches:
        """Finds what these words describe. It needs a network with a text side, such as SigLIP."""
        class_ids = self._checked(top, classes)
        try:
            with self._lock:
                features = self._encoder.features(text)
        except RequestError as error:
            raise InvalidRequestError(str(error)) from None
        return Matches(self._nearest(features, top, class_ids))

    def like_picture(
        self,
        image: ImageSource,
        *,
        top: int = 20,
        classes: Names | None = None,
        object_number: int | None = None,
        rgb: bool = False,
    ) -> Matches:
        """Finds what is like an object in this picture. `Matches.used` says which one that was.

        `object_number` chooses it, from 1; with 0 the whole picture counts. By default it is an
        object that fills the picture, or else the surest, among `classes` if there is any such.
        """
        class_ids, file = self._checked(top, classes), file_of(image, rgb)
        with self._lock:
            client, cascade, parameters = self._session
        source = FeatureSource(cascade, self._manifest.classifier_in(cascade, self.folder))
        if object_number is None and isinstance(image, str | os.PathLike) and is_crop(Path(image)):
            object_number = None if cascade.classifiers[source.name].aligns else 0
        objects, used = [], None
        if object_number != 0:
            result = client.predict(file, classifiers=[source.name], **parameters)
            objects = list(source.objects_in(result.objects))
            used = _chosen(objects, object_number, class_ids, result)
        rows = (
            [used.features[source.name]]
            if used
            else client.features([file], classifier=source.name)
        )
        return Matches(self._nearest(np.array(rows[0]), top, class_ids), objects, used)

    def like_match(
        self, match: Match | int, *, top: int = 20, classes: Names | None = None
    ) -> Matches:
        """Finds what is like an earlier match, or the match with this `id`."""
        class_ids, number = (
            self._checked(top, classes),
            match.id if isinstance(match, Match) else match,
        )
        features = self._table.features_of(number) if 0 <= number < 2**63 else None
        if features is None:
            raise InvalidRequestError("parameter_invalid: this object is no longer in the index")
        return Matches(self._nearest(features, top, class_ids))

    def like_features(
        self, features: Sequence[float] | Array, *, top: int = 20, classes: Names | None = None
    ) -> Matches:
        """Finds what is like these features, which must be from the index's own network."""
        class_ids, vector = self._checked(top, classes), np.asarray(features, float)
        if vector.shape != (self._manifest.features,) or not np.isfinite(vector).all():
            cause = f"the features must be {self._manifest.features} finite numbers"
            raise InvalidRequestError(f"parameter_invalid: {cause}")
        return Matches(self._nearest(vector, top, class_ids))

    def close(self) -> None:
        """Stops the server, if it has started one."""
        self._stack.close()
        if isinstance(self._own_client, Client):
            self._own_client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    @cached_property
    def _session(self) -> Session:
        parameters = {x: y for x, y in self._manifest.parameters.items() if x != "classifiers"}
        return self._stack.enter_context(open_session(self.server, parameters))

    @cached_property
    def _encoder(self) -> "QueryEncoder":
        with extras.needed("server"):
            from closeup_server.networks.text_queries import QueryEncoder
            from closeup_server.plan.features import with_text_side

        model, config = self._cascade.get("features"), self._cascade.get("config")
        name = model if isinstance(model, str) else None
        if checkpoint := with_text_side(self._manifest.network, name, config and Path(config)):
            return QueryEncoder(checkpoint)
        raise InvalidRequestError(
            f"parameter_invalid: no text side is known for the network of {self.folder}. Search "
            "with a picture, or make an index with --features siglip-base. For a SigLIP of your "
            "own, pass the --config that names it."
        )

    def _checked(self, top: int, classes: Names | None) -> list[int] | None:
        """Refuses a wrong `top` or label. Returns the ids of the labels."""
        if not 1 <= top <= MOST_MATCHES:
            raise InvalidRequestError(f"parameter_invalid: top must be from 1 to {MOST_MATCHES}")
        class_ids, labels = [], self._manifest.labels
        for name in [classes] if isinstance(classes, str) else classes or ():
            own = [number for number, each in enumerate(labels) if folded(each) == folded(name)]
            if not own:
                cause = f"the index has no class {quoted(name)}; {suggestion(name, labels)}"
                raise InvalidRequestError(f"parameter_invalid: {cause}")
            class_ids += own
        return class_ids or None

    def _nearest(self, features: Array, top: int, class_ids: list[int] | None) -> list[Match]:
        return list(map(self._match, self._table.nearest(features, top, class_ids)))

    def _match(self, row: dict[str, Any]) -> Match:
        real = locate(self._homes, os.fsdecode(row["path"]))
        return Match(
            file=shown_path(real),
            box=tuple(row["box"]),
            similarity=round(row["similarity"], 4),
            classifications=by_name(classification, json.loads(row["classifications"])),
            **{key: row[key] for key in ("label", "time", "id", "thumbnail")},
        )


def _chosen(
    objects: list[DetectedObject], number: int | None, class_ids: list[int] | None, result: Result
) -> DetectedObject | None:
    def share(found: DetectedObject) -> float:
        x1, y1, x2, y2 = found.box
        return (x2 - x1) * (y2 - y1) / (result.width * result.height)

    if number is not None:
        if not 1 <= number <= len(objects):
            cause = f"the picture has no object {number}, since {len(objects)} were found in it"
            raise InvalidRequestError(f"parameter_invalid: {cause}")
        return objects[number - 1]
    wanted = [each for each in objects if each.class_id in (class_ids or ())] or objects
    filling = [each for each in wanted if share(each) >= _FILLING]
    return max(filling or wanted, key=lambda each: each.score, default=None)
