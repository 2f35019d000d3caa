"""The job that `closeup watch` runs."""

import logging
import threading
from collections.abc import Callable, Collection, Generator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from attrs import define, field

from closeup import LocalServer
from closeup._jobs import reads
from closeup._jobs.job import optional_path
from closeup._jobs.servers import Server, open_session
from closeup._outputs import destinations
from closeup._outputs.guard import Outputs, OverwriteError
from closeup._progress import ignore
from closeup._sources import playlists
from closeup._types import FilePath
from closeup.watch.events import Event, Kind
from closeup.web import origins
from closeup_server import extras

if TYPE_CHECKING:
    from closeup.watch.receivers import Receiver
    from closeup.watch.site import Site

log = logging.getLogger(__name__)


def _path(path: FilePath) -> Path:
    return Path(path)


@define
class WatchJob:
    """Watches the cameras of a site's file, and sends their events to its receivers.

    >>> for event in WatchJob("site.toml", snapshots="snapshots/").events(client):
    ...     print(event)
    """

    site: Path = field(converter=_path)
    out: Path | None = field(default=None, converter=optional_path, kw_only=True)
    """A file to which each event is appended, as a line of JSON."""
    snapshots: Path | None = field(default=None, converter=optional_path, kw_only=True)
    """A folder for the events' pictures."""
    outbox: Path | None = field(default=None, converter=optional_path, kw_only=True)
    """Where events wait to be sent. By default it is the site's file with .outbox added."""
    port: int | None = field(default=None, kw_only=True)
    """Serves the page and /metrics there. 0 picks a free one."""
    host: str = field(default="127.0.0.1", kw_only=True)
    """The page's IPv4 address. Whoever can reach it sees the cameras."""
    allow_origins: list[str] = field(default=(), converter=origins.parse, kw_only=True)
    """The names that the page is reached by, besides its address."""
    failed: dict[str, str] = field(init=False, factory=dict)
    """After a run, each file that could not be read to its end, and why."""

    def events(
        self,
        server: Server,
        *,
        stop: threading.Event | None = None,
        on_ready: Callable[[str | None], object] = ignore,
    ) -> Generator[Event, None, None]:
        """Yields each event as it happens, from a `Client`'s server or a `LocalServer`.

        It ends when `stop` is set, or when all files have ended and their events are delivered.
        Ctrl-C ends the open tracks first. `on_ready` is given the page's URL, if there is one.
        """
        return self._events(server, [stop], on_ready)

    def _events(
        self,
        server: Server,
        stops: list[threading.Event | None],
        on_ready: Callable[[str | None], object] = ignore,
    ) -> Generator[Event, None, None]:
        with extras.needed("watch"):
            from closeup.watch import checks, dashboard, running
            from closeup.watch.outbox import Outbox
            from closeup.watch.site import invalid, load
            from closeup.watch.snapshots import SnapshotFolder
            from closeup.web.hosting import Listener

        site, secrets = load(self.site)
        outbox_file = self.outbox or self.site.with_name(f"{self.site.name}.outbox")
        outputs, receivers = self._guard(server, site, outbox_file), self._receivers(site)
        if problems := checks.against_frames(site):
            raise invalid(self.site, problems)
        with ExitStack() as stack:
            stack.enter_context(destinations.locked(outbox_file, "--outbox"))
            listener = None
            if self.port is not None:
                listener = stack.enter_context(Listener(self.host, self.port, self.allow_origins))
            if isinstance(server, LocalServer):
                server = stack.enter_context(server.connect())
            own_server = server._running_server
            client, cascade, _ = stack.enter_context(open_session(server, {}))
            if problems := checks.against_cascade(site, cascade):
                raise invalid(self.site, problems)
            kinds: dict[str, Collection[str]]
            kinds = dict.fromkeys([running.CALLER, *receivers], get_args(Kind))
            kinds |= dict.fromkeys(kinds.keys() & {"webhook", "broker"}, site.send.events)
            outbox = stack.enter_context(
                closing(Outbox(outbox_file, kinds, site.limits.outbox_events))
            )
            folder = None
            if self.snapshots:
                folder = SnapshotFolder(self.snapshots, site.limits.snapshots_mib, outputs)
            run = running.RunningSite(site, secrets, outbox, folder)
            if listener:
                stack.enter_context(listener.serving(dashboard.create(run, listener.access)))
            on_ready(listener.url if listener else None)

            def is_stopped() -> bool:
                return any(x and x.is_set() for x in stops) or bool(
                    own_server and own_server.has_ended
                )

            yield from run.events(client, receivers, is_stopped)
            # Nobody else would start it again, so the run fails, and a service manager can.
            if own_server and own_server.has_ended:
                own_server.wait()
            self.failed = {x.name: x.failure for x in run.cameras if x.failure and x.is_a_recording}

    def _guard(self, server: Server, site: "Site", outbox_file: Path) -> Outputs:
        """Raises unless the outputs can be written, and none is a file that the run reads."""
        files = [each.file for each in site.cameras.values() if each.file]
        read = [self.site, *(path for each in files for path in playlists.files_read(each))]
        certificates = [each.ca_file for each in site.cameras.values()] + [site.send.ca_file]
        outputs = Outputs([*read, *certificates, *reads.of_server(server)])
        outputs.check(self.out)
        if outputs.is_read(outbox_file) or (
            self.out and self.out.resolve() == outbox_file.resolve()
        ):
            raise OverwriteError(f"The outbox would overwrite {outbox_file}. Give another name.")
        if self.snapshots:
            destinations.check(self.snapshots)
        if self.out:
            destinations.make(self.out.parent)
            with destinations.writing(self.out):
                self.out.open("ab").close()
        return outputs

    def _receivers(self, site: "Site") -> dict[str, "Receiver"]:
        """Each by the name that the outbox keeps its events under."""
        with extras.needed("watch"):
            from closeup.watch.mqtt import Broker
            from closeup.watch.receivers import EventFile, Webhook

        receivers: dict[str, Receiver] = {"file": EventFile(self.out)} if self.out else {}
        if site.send.webhook:
            receivers["webhook"] = Webhook(site.send.webhook, site.send.headers, site.send.ca_file)
        if site.send.mqtt:
            receivers["broker"] = Broker(site.send.mqtt, site.send.ca_file)
        return receivers
