"""What a verb declares, and the parser that is made from the verbs."""

import re
from argparse import Action, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn

from closeup import mask_secrets

_URL = re.compile(r"\w[\w+]*://\S*[^\s'\"),]")


@dataclass(frozen=True)
class Verb:
    """A subcommand. All are loaded for `--help`, so each imports its job only when it runs."""

    summary: str
    examples: Sequence[str]
    add_flags: Callable[[ArgumentParser], None]
    # Returns the exit status.
    run: Callable[[Namespace], int]
    # Each raises a ValueError if the flags don't go together.
    checks: Sequence[Callable[[Namespace], object]] = ()


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # It may quote a camera's URL, with its password, that was taken for a flag's value.
        super().error(_URL.sub(lambda found: mask_secrets(found[0]), message))


def parser_for(verbs: Mapping[str, Verb]) -> ArgumentParser:
    root = _Parser(
        prog="closeup",
        description="Detect objects, then classify each one, with NVIDIA Triton.",
        epilog=_examples(verb.examples[0] for verb in verbs.values()),
        formatter_class=RawDescriptionHelpFormatter,
        # An abbreviation that works today could break when a flag is added.
        allow_abbrev=False,
    )
    root.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    parsers = root.add_subparsers(dest="verb", required=True, metavar="COMMAND")
    for name, verb in verbs.items():
        parser = parsers.add_parser(
            name,
            help=verb.summary,
            description=verb.summary,
            epilog=_examples(verb.examples),
            formatter_class=RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        verb.add_flags(parser)
    return root


class _Version(Action):
    """Prints the version. Reading the package's metadata takes a while, so only when asked."""

    def __call__(self, parser: ArgumentParser, *_arguments: object) -> None:
        from importlib.metadata import version

        print(f"closeup {version('closeup')}")
        parser.exit()


def _examples(lines: Iterable[str]) -> str:
    return "\n  closeup ".join(["examples:", *lines])
