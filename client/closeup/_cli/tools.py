"""`closeup init`, `closeup check` and `closeup eval`. They need the [server] extra."""

from argparse import Namespace

from closeup._cli import files, server


def init(args: Namespace) -> int:
    server.commands()
    from closeup_server import starter

    starter.write(args.detector, args.classifiers, args.out)
    return 0


def check(args: Namespace) -> int:
    commands = server.commands()
    from closeup_server.check import command

    photos, url = files.find_photos(args.paths), _url(args)
    plan = commands.local_plan(args.config)
    with commands.serving(plan, url) as address:
        return command.check(plan, address, photos, args.out)


def evaluate(args: Namespace) -> int:
    server.commands()
    try:
        from closeup_server.evaluation import command
    except ModuleNotFoundError as error:
        raise server.missing(error, "eval") from error

    truth = {"coco": args.coco, "yolo": args.yolo, "classifier": args.classifier}
    return command.evaluate(args.photos, args.config, _url(args), args.out, **truth)


def _url(args: Namespace) -> str | None:
    return None if args.url is None else server.checked(args.url)
