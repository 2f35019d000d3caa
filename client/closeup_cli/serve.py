"""`closeup serve`."""

import ipaddress
import logging
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from closeup_cli import flags, server
from closeup_cli.values import address, port
from closeup_cli.verb import Verb

log = logging.getLogger(__name__)


def _add_flags(parser: ArgumentParser) -> None:
    flags.add_device(parser)
    parser.add_argument(
        "--host",
        type=address,
        default="127.0.0.1",
        metavar="ADDRESS",
        help="default %(default)s; read SECURITY.md before you choose one that others can reach",
    )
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
    server.require_extra()
    from closeup_server import local
    from closeup_server.embedded.ports import Ports

    if not ipaddress.ip_address(args.host).is_loopback:
        log.warning(
            "Warning: %s lets other machines reach this server. It has no authentication, and "
            "its Triton (2.51) has published vulnerabilities, among them remote code execution. "
            "To serve a network, use NVIDIA's container: see docs/deployment.md and SECURITY.md.",
            args.host,
        )
    hardware = local.Hardware(args.device, args.gpus)
    ports = Ports(args.http_port, args.grpc_port, args.metrics_port)
    with local.embedded_server(args.config, hardware, ports, args.host) as embedded:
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
