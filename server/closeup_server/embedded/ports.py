"""The server's three ports."""

import errno
import socket
from contextlib import ExitStack
from typing import NamedTuple

from closeup_server.errors import StartError

# The default, because this Triton has published vulnerabilities.
LOOPBACK = "127.0.0.1"


class Ports(NamedTuple):
    """0 stands for any free port."""

    http: int = 0
    grpc: int = 0
    metrics: int = 0


def claim(wanted: Ports, address: str = LOOPBACK) -> Ports:
    """Checks the named ports and picks the others, before Triton spends time on its models."""
    claimed = {}
    with ExitStack() as stack:
        # Named ports first, so that a free pick can't take one of them.
        for name, port in sorted(wanted._asdict().items(), key=lambda item: item[1] == 0):
            try:
                listener = stack.enter_context(socket.create_server((address, port)))
            except OSError as error:
                if error.errno == errno.EADDRNOTAVAIL:
                    raise StartError(f"{address} is not an address of this machine.") from error
                state = "needs root" if isinstance(error, PermissionError) else "is in use"
                raise StartError(
                    f"Port {port} {state}. Choose another with --{name}-port."
                ) from error
            claimed[name] = listener.getsockname()[1]
    return Ports(**claimed)
