"""`closeup build`."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from closeup_cli import flags, server
from closeup_cli.verb import Verb

log = logging.getLogger(__name__)


def _add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write it")
    parser.add_argument(
        "--shared", action="store_true", help="add the cascade to a repository with other models"
    )
    flags.add_device(parser)
    parser.add_argument(
        "--engine-cache",
        default="/tmp",
        metavar="DIR",
        help="a folder on the server for TensorRT's engines; default %(default)s",
    )
    flags.add_config(parser)


def _run(args: Namespace) -> int:
    server.require_extra()
    from closeup_server import local
    from closeup_server.files import folders

    device, out = args.device, args.out
    hardware = local.Hardware(device, args.gpus, args.engine_cache)
    instructions = local.build(args.config, hardware, out, args.shared)
    untested = " It is untested on a GPU." if device == "gpu" else ""
    log.info("Wrote a Triton model repository for the %s to %s.%s", device.upper(), out, untested)
    if not folders.suits_triton(out.resolve()):
        log.warning("Triton can load it only under a path of letters, digits and _ . - /")
    print(instructions)
    return 0


VERB = Verb(
    summary="write a Triton model repository",
    examples=["build --device gpu --out models/"],
    add_flags=_add_flags,
    run=_run,
    checks=[flags.check_device],
)
