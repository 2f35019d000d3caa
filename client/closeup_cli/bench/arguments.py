"""The flags of `closeup bench`."""

from argparse import ArgumentParser, Namespace

from closeup_cli import flags
from closeup_cli.values import count, levels
from closeup_cli.verb import Verb


def _add_flags(parser: ArgumentParser) -> None:
    flags.add_photos(parser)
    flags.add_url(parser)
    flags.add_model(parser)
    parser.add_argument(
        "--concurrency",
        type=levels,
        default="1,2,4,8,16",
        metavar="LIST",
        help="requests in flight, as a list or as START:END[:STEP]; default %(default)s",
    )
    parser.add_argument(
        "--requests",
        type=count,
        default=100,
        metavar="N",
        help="the fewest to measure at each concurrency; default %(default)s",
    )
    flags.add_out(parser, "closeup-bench", "bench.json and bench.png")
    parser.add_argument(
        "--print-command",
        action="store_true",
        help="only write perf_analyzer's input.json there, and print how to run it",
    )
    flags.add_config(parser)


def _check_server(args: Namespace) -> None:
    # No server is asked for --print-command, so --config may tell which models it has.
    is_described = args.print_command and args.config
    flags.check_model(
        args, names_a_server=not is_described and bool(args.url or args.print_command)
    )


def _run(args: Namespace) -> int:
    from closeup_server import extras

    with extras.needed("bench"):
        from closeup_cli.bench import command

    return command.run(args)


VERB = Verb(
    summary="measure throughput and latency with NVIDIA's perf_analyzer",
    examples=["bench photos/ --concurrency 1,4,16"],
    add_flags=_add_flags,
    run=_run,
    checks=[_check_server],
)
