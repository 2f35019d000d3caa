"""`closeup bench`."""

import logging
import shlex
from argparse import ArgumentParser, Namespace

from closeup_cli import flags, terminal
from closeup_cli.values import count, levels
from closeup_cli.verb import Verb

log = logging.getLogger(__name__)


def _add_flags(parser: ArgumentParser) -> None:
    flags.add_photos(parser)
    flags.add_url(parser)
    flags.add_model(parser)
    flag = parser.add_argument
    meaning = "requests in flight, as a list or as START:END[:STEP]; default %(default)s"
    flag("--concurrency", type=levels, default="1,2,4,8,16", metavar="LIST", help=meaning)
    meaning = "the fewest to measure at each concurrency; default %(default)s"
    flag("--requests", type=count, default=100, metavar="N", help=meaning)
    flags.add_out(parser, "closeup-bench", "bench.json and bench.png")
    meaning = "only write perf_analyzer's input.json there, and print how to run it"
    flag("--print-command", action="store_true", help=meaning)
    flags.add_config(parser)


def _check_server(args: Namespace) -> None:
    # No server is asked for --print-command, so --config may tell which models it has.
    names_a_server = not args.config if args.print_command else bool(args.url)
    flags.check_model(args, names_a_server)


def _run(args: Namespace) -> int:
    from closeup.throughput import measure_throughput, perf_analyzer_commands

    if args.print_command:
        commands = perf_analyzer_commands(**flags.arguments_of(perf_analyzer_commands, args))
        print(*map(shlex.join, commands), sep="\n")
    else:
        print(terminal.run_job(measure_throughput, args))
        log.info("The JSON and the plot are in %s", args.out)
    return 0


VERB = Verb(
    summary="measure throughput and latency with NVIDIA's perf_analyzer",
    examples=["bench photos/ --concurrency 1,4,16"],
    add_flags=_add_flags,
    run=_run,
    checks=[_check_server],
)
