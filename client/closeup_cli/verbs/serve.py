"""`closeup serve`."""

import logging
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from closeup import LocalServer
from closeup_cli import flags
from closeup_cli.values import port
from closeup_cli.verb import Verb

log = logging.getLogger(__name__)


def _add_flags(parser: ArgumentParser) -> None:
    flags.add_device(parser)
    flags.add_host(parser, "read SECURITY.md before you choose one that others can reach")
    for name, default in (("http", 8000), ("grpc", 8001), ("metrics", 8002)):
        parser.add_argument(
            f"--{name}-port",
            type=port,
            default=default,
            metavar="N",
            help="default %(default)s; 0 picks a free one",
        )
    flags.add_config(parser)


def _run(args: Namespace) -> int:
    # Ctrl-C is how this verb is meant to end.
    with suppress(KeyboardInterrupt):
        _serve(args)
    return 0


def _serve(args: Namespace) -> None:
    server = LocalServer(args.config, device=args.device, gpus=args.gpus)
    with server.start(args.host, args.http_port, args.grpc_port, args.metrics_port) as embedded:
        print(
            f"The model {embedded.model} is ready. Ctrl-C stops it.",
            f"  gRPC     {embedded.grpc_url}",
            f"  HTTP     {embedded.http_url}/v2/models/{embedded.model}",
            f"  metrics  {embedded.metrics_url}",
            f"  log      {embedded.log_path}",
            sep="\n",
            flush=True,
        )
        try:
            embedded.wait()
        except KeyboardInterrupt:
            log.info("Finishing the accepted requests. Ctrl-C again stops at once.")
            embedded.drain()


VERB = Verb(
    summary="serve the cascade on this machine, over gRPC and HTTP",
    examples=["serve --config closeup.toml"],
    add_flags=_add_flags,
    run=_run,
    checks=[flags.check_device],
)
