"""The flags that several verbs take."""

from argparse import ArgumentParser, Namespace, _ActionsContainer
from collections.abc import Callable
from pathlib import Path
from typing import Any

from closeup_cli.values import address, indices


def add_config(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        type=Path,
        metavar="FILE",
        help="a closeup.toml; without it, YOLOX-Nano and ResNet-18",
    )


def add_photos(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a photo or a folder")


def add_out(parser: ArgumentParser, default: str, content: str) -> None:
    parser.add_argument(
        "--out", type=Path, default=default, metavar="DIR", help=f"for {content}; default {default}"
    )


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--device", choices=("cpu", "gpu"), default="cpu", help="default cpu; gpu is untested"
    )
    parser.add_argument(
        "--gpus", type=indices, default=(), metavar="LIST", help="as 0,2; default all"
    )


def check_device(args: Namespace) -> None:
    if args.gpus and args.device != "gpu":
        raise ValueError("--gpus needs --device gpu")


def add_url(parser: ArgumentParser) -> None:
    parser.add_argument("--url", help="a running server; without it, one is started for this run")


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument("--model", metavar="NAME", help="the cascade at --url; default closeup")


def check_model(args: Namespace, names_a_server: bool) -> None:
    if names_a_server and args.config:
        raise ValueError(
            "--config doesn't change the server at --url; name its cascade with --model"
        )
    if args.model and not names_a_server:
        raise ValueError("--model names a cascade at --url; choose networks with --config")


def add_host(parser: ArgumentParser, warning: str) -> None:
    meaning = f"default %(default)s; {warning}"
    parser.add_argument(
        "--host", type=address, default="127.0.0.1", metavar="ADDRESS", help=meaning
    )


def add_report(parser: _ActionsContainer) -> None:
    meaning = "write one page with the counts and the crops, least sure first"
    parser.add_argument("--report", type=Path, metavar="FILE.html", help=meaning)


def arguments_of(job: Callable[..., object], args: Namespace) -> dict[str, Any]:
    """The flags that were given and that have the name of one of a job's arguments."""
    import inspect

    names = inspect.signature(job).parameters
    return {
        name: value for name, value in vars(args).items() if name in names and value is not None
    }


def add_allow_origin(parser: ArgumentParser) -> None:
    meaning = "a site that may call it, or a name that it is reached by; may be repeated"
    flag = parser.add_argument
    flag("--allow-origin", dest="allow_origins", action="append", metavar="ORIGIN", help=meaning)
