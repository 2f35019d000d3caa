"""Chooses the cascade of an `IndexJob`, and holds it to the one that the index was made with."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from closeup import Cascade, Client, CloseupError, LocalServer
from closeup._jobs.servers import Server
from closeup.search.entries import FeatureSource
from closeup.search.manifest import FILE_NAME, Manifest, cascade_of

log = logging.getLogger(__name__)


class CascadeChoice:
    """What one run asks for, beside what the index in `folder` has recorded, if there is one."""

    def __init__(self, folder: Path, features: str | None) -> None:
        self._folder, self._features = folder, features
        self.earlier = Manifest.read(folder) if (folder / FILE_NAME).exists() else None

    def parameters(self, given: dict[str, Any]) -> dict[str, Any]:
        """Those of the first run. Others are refused, since they would hold for some files only."""
        given = {key: sorted(x) if isinstance(x, list) else x for key, x in given.items()}
        if not self.earlier:
            return given
        for key, value in given.items():
            if (recorded := self.earlier.parameters.get(key)) != value:
                flag = f"--{key.replace('_', '-')}"
                made = f"without {flag}" if recorded is None else f"with {flag} {recorded!r}"
                raise CloseupError(
                    f"{self._folder} was made {made}. Leave {flag} out, or give another --out."
                )
        return self.earlier.parameters

    def server(self, given: Server | None) -> Server:
        if isinstance(given, Client):
            return given
        local = given or LocalServer()
        local = replace(local, features=self._features or local.features or not self.earlier)
        return self.earlier.server(self._folder, local) if self.earlier else local

    def differs(self, server: Server) -> bool:
        """Whether the index has recorded another server."""
        return bool(self.earlier and cascade_of(server) != self.earlier.cascade_at(self._folder))

    def record(
        self, server: Server, cascade: Cascade, parameters: dict[str, Any]
    ) -> tuple[FeatureSource, Manifest]:
        """Refuses a cascade that doesn't fit the index, and writes down one that does."""
        earlier, recorded = self.earlier, cascade_of(server)
        source = self._as_before(earlier, cascade) if earlier else self._for_new(server, cascade)
        # A cascade that can be started here outlasts a server's address.
        if earlier and "url" in recorded and "url" not in earlier.cascade:
            recorded = earlier.cascade_at(self._folder)
        classifier = cascade.classifiers[source.name]
        manifest = Manifest(
            network=classifier.network or "",
            features=classifier.features or 0,
            labels=source.labels,
            build=cascade.build,
            parameters=parameters,
            homes=earlier.homes if earlier else [],
        ).at(self._folder, recorded)
        if manifest != earlier:
            manifest.write(self._folder)
        return source, manifest

    def record_place(self) -> None:
        """Writes down where an index is, if it has been moved."""
        if self.earlier and (homes := self.earlier.homes_at(self._folder)) != self.earlier.homes:
            replace(self.earlier, homes=homes).write(self._folder)

    def _as_before(self, earlier: Manifest, cascade: Cascade) -> FeatureSource:
        named = {x: each for x, each in cascade.classifiers.items() if x == self._features}
        among = replace(cascade, classifiers=named) if named else cascade
        source = FeatureSource(cascade, earlier.classifier_in(among, self._folder))
        if earlier.labels != source.labels:
            raise CloseupError(
                f"This detector has other labels than the one that {self._folder} was made with. "
                "Use that one, or give another --out."
            )
        if earlier.build != cascade.build:
            log.warning(
                "The cascade's settings or device differ from the last run's. Its features are the "
                "same, so the files that are in the index stay as they are."
            )
        return source

    def _for_new(self, server: Server, cascade: Cascade) -> FeatureSource:
        giving = [name for name, each in cascade.classifiers.items() if each.network]
        if not giving:
            raise CloseupError(
                "This server gives no features. Its closeup.toml needs a classifier with "
                'output = "features", and a build by this version of Closeup. Or leave --url out.'
            )
        names = [self._features or cascade_of(server).get("features")]
        # A running server takes no model, so there --features must name a classifier.
        if not (self._features and isinstance(server, Client)):
            names += ["features", *giving * (len(giving) == 1)]
        if name := next((each for each in names if each in giving), None):
            return FeatureSource(cascade, name)
        raise CloseupError(f"--features must name one of these classifiers: {', '.join(giving)}.")
