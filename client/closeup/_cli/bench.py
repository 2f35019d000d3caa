"""`closeup bench`."""

from argparse import Namespace

from closeup._cli import files, server
from closeup._errors import CloseupError


def bench(args: Namespace) -> None:
    try:
        from closeup_server.bench import command, perf_analyzer
    except ModuleNotFoundError as error:
        raise server.missing(error, "bench") from error

    photos = command.sample(files.find_photos(args.paths))
    if not photos:
        raise CloseupError("None of these files can be read.")
    load = (args.concurrency, args.requests, args.out)
    if args.print_command:
        url = server.checked(args.url or "localhost")
        command.print_command(photos, url, args.model or "closeup", *load)
        return
    # Before a server is built and started for nothing.
    perf_analyzer.find()
    with server.reached(args) as (url, model):
        command.measure(photos, url, model, *load)
