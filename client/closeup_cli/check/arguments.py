"""The flags of `closeup check`."""

from argparse import ArgumentParser, Namespace

from closeup_cli import flags, server
from closeup_cli.verb import Verb


def _add_flags(parser: ArgumentParser) -> None:
    flags.add_photos(parser)
    flags.add_url(parser)
    flags.add_out(parser, "closeup-check", "the sheets of crops")
    flags.add_config(parser)


def _run(args: Namespace) -> int:
    server.require_extra()
    from closeup_cli.check import command

    return command.run(args)


VERB = Verb(
    summary="compare the served cascade with a plain loop, stage by stage",
    examples=["check photos/ --config closeup.toml"],
    add_flags=_add_flags,
    run=_run,
)
