"""Runs the guard beside the supervisor, in the same process."""

import asyncio
import resource
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from closeup_runtime.settings import Limits
from closeup_runtime.supervisor.target import SupervisorError, Target

# A request takes two, and the supervisor must not run out. The usual soft limit is 1,024.
_OPEN_FILES = 1 << 16


@contextmanager
def guarding(
    target: Target, triton: Path, log: Callable[[str], None]
) -> Iterator[threading.Thread]:
    """Takes the target's HTTP port, and keeps it through Triton's restarts."""
    cascades = {each.name: Limits(**each.settings["limits"]) for each in target.cascades}
    try:
        listener = socket.create_server((target.http.host, target.http.port))
    except OSError as error:
        cause = "The HTTP port is in use. Choose another with --http-port."
        raise SupervisorError(cause) from error
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
    loop, stop = asyncio.new_event_loop(), asyncio.Event()

    def run() -> None:
        # aiohttp takes a while to import. Here it does so while Triton loads its models.
        from closeup_server.embedded.http_guard import proxy

        loop.run_until_complete(proxy.serve(listener, triton, cascades, log, stop))

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield thread
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()
