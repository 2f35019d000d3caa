"""`closeup init`, `closeup check` and `closeup eval`. They need the [server] extra."""

from argparse import Namespace

from closeup._errors import missing_extra
from closeup._local import server_commands
from closeup_cli import server
from closeup_server.files import photo_files


def init(args: Namespace) -> int:
    server_commands()
    from closeup_cli.init import command as starter

    starter.write(args.detector, args.classifiers, args.out)
    return 0


def check(args: Namespace) -> int:
    commands = server_commands()
    from closeup_cli.check import command

    photos, url = photo_files.find_photos(args.paths), server.plain_grpc(args.url)
    plan = commands.local_plan(args.config)
    with commands.serving(plan, url) as address:
        return command.check(plan, address, photos, args.out)


def evaluate(args: Namespace) -> int:
    server_commands()
    try:
        from closeup_cli.eval import command
    except ModuleNotFoundError as error:
        raise missing_extra(error, "eval") from error

    truth = {"coco": args.coco, "yolo": args.yolo, "classifier": args.classifier}
    return command.evaluate(
        args.photos, args.config, server.plain_grpc(args.url), args.out, **truth
    )
