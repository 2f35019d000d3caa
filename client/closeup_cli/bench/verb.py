"""`closeup bench`."""

from argparse import Namespace

from closeup._errors import CloseupError, missing_extra
from closeup_cli import server
from closeup_server.files import photo_files


def bench(args: Namespace) -> None:
    try:
        from closeup_cli.bench import command, perf_analyzer
    except ModuleNotFoundError as error:
        raise missing_extra(error, "bench") from error

    server.plain_grpc(args.url)
    photos = command.sample(photo_files.find_photos(args.paths))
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
