"""The `closeup` command."""

import errno
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence

from closeup._errors import CloseupError
from closeup._local import server_commands
from closeup_cli import arguments, tools

_TOOLS = {"init": tools.init, "check": tools.check, "eval": tools.evaluate}
_AS_FOR_SIGPIPE = 141
_FULL_DISK = (
    "\nThe disk is full. Free some space, or use another disk: XDG_CACHE_HOME moves Closeup's "
    "cache, and TMPDIR its working files."
)

log = logging.getLogger(__name__)


def main() -> None:
    # Both stop the command the way Ctrl-C does, so that the server is cleaned up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label or a file name may hold what the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    for name in ("closeup", "closeup_cli", "closeup_server"):
        logging.getLogger(name).addHandler(logging.StreamHandler())
        logging.getLogger(name).setLevel(logging.INFO)
    sys.exit(run(sys.argv[1:]))


def run(argv: Sequence[str]) -> int:
    """Runs one command and returns its exit status."""
    args = arguments.parse(argv)
    try:
        if args.verb == "predict":
            from closeup_cli.predict.command import predict

            return predict(args)
        if args.verb in _TOOLS:
            return _TOOLS[args.verb](args)
        if args.verb == "bench":
            from closeup_cli.bench.verb import bench

            bench(args)
            return 0
        commands = server_commands()
        if args.verb == "build":
            hardware = commands.Hardware(args.device, args.gpus, args.engine_cache)
            commands.build(args.config, hardware, args.out, args.shared)
        else:
            ports = (args.http_port, args.grpc_port, args.metrics_port)
            commands.serve(args.config, commands.Hardware(args.device, args.gpus), args.host, ports)
    except KeyboardInterrupt:
        return 0 if args.verb == "serve" else 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader has seen enough. This keeps Python from complaining as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _AS_FOR_SIGPIPE
    except (CloseupError, OSError) as error:
        is_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        log.error("closeup: %s%s", error, _FULL_DISK if is_full else "")
        return 1
    return 0
