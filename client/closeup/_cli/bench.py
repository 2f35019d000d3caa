"""`closeup bench`."""

from argparse import Namespace

from closeup._cli import files, server
from closeup._errors import CloseupError, missing_extra


def bench(args: Namespace) -> None:
    try:
        from closeup_server.bench import command, perf_analyzer
    except ModuleNotFoundError as error:
        raise missing_extra(error, "bench") from error

    server.plain_grpc(args.url)
    photos = command.sample(files.find_photos(args.paths))
    if not photos:
        raise CloseupError("None of these files can be read.")
    load = (args.concurrency, args.requests, args.out)
    if args.print_command:
        command.print_command(photos, args.url or "localhost", args.model or "closeup", *load)
        return
    # Before a server is built and started for nothing.
    perf_analyzer.find()
    with server.reached(args) as (url, model):
        command.measure(photos, url, model, *load)
