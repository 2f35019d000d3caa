"""The `closeup` command."""

import errno
import io
import logging
import os
import signal
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module

from closeup import CloseupError, mask_secrets
from closeup_cli import terminal
from closeup_cli.verb import Verb, parser_for

_NAMES = (
    "predict",
    "track",
    "watch",
    "index",
    "search",
    "serve",
    "web",
    "build",
    "check",
    "eval",
    "tune",
    "bench",
    "init",
)
VERBS: dict[str, Verb] = {name: import_module(f"closeup_cli.verbs.{name}").VERB for name in _NAMES}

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
    _stop_on_hangup()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label or a file name may hold what the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    for logger in terminal.LOGGERS:
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logging.INFO)
    sys.exit(run(sys.argv[1:]))


def _stop_on_hangup() -> None:
    """Makes SIGHUP act as SIGTERM does, unless `nohup` has turned it off."""
    if sys.platform == "win32" or signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        return
    terminals = list(filter(os.isatty, (1, 2)))

    def hang_up(*_arguments: object) -> None:
        # Both the shell and the system send one, and a second would cut the clean-up short.
        signal.signal(signal.SIGHUP, lambda *_: None)
        # So would a failed write to the terminal that has gone.
        for descriptor in terminals:
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        signal.raise_signal(signal.SIGTERM)

    signal.signal(signal.SIGHUP, hang_up)


def run(argv: Sequence[str]) -> int:
    """Runs one command and returns its exit status."""
    try:
        args = parse(argv)
        return VERBS[args.verb].run(args)
    except KeyboardInterrupt:
        # It may have come between making a request and sending it.
        warnings.filterwarnings("ignore", "coroutine .* was never awaited")
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader has seen enough. This keeps Python from complaining as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _AS_FOR_SIGPIPE
    except (CloseupError, OSError) as error:
        is_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        log.error("closeup: %s%s", error, _FULL_DISK if is_full else "")
        return 1


def parse(argv: Sequence[str]) -> Namespace:
    """Reads a command line, and exits with the status 2 for wrong usage."""
    parser = parser_for(VERBS)
    args, unknown = parser.parse_known_args(argv)
    if unknown:
        # One may be a camera's URL, with its password.
        parser.error(f"unrecognized arguments: {' '.join(map(mask_secrets, unknown))}")
    try:
        for check_flags in VERBS[args.verb].checks:
            check_flags(args)
    except ValueError as error:
        parser.error(str(error))
    return args
