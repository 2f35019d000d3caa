"""The command line's verbs and flags."""

import argparse
from collections.abc import Sequence
from pathlib import Path

_EXAMPLES = """examples:
  closeup predict photo.jpg --draw out/
  closeup serve --config closeup.toml
  closeup predict photos/ --url grpc://localhost:8001 --json
  closeup build --device gpu --out models/
"""


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _parser()
    args = parser.parse_args(argv)
    if args.verb == "predict" and args.url and args.config:
        parser.error("--config doesn't change the server at --url; name its cascade with --model")
    if args.verb == "predict" and args.model and not args.url:
        parser.error("--model names a cascade at --url; choose networks with --config")
    return args


def _parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="closeup",
        description="Detect objects, then classify each one, with NVIDIA Triton.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    verbs = root.add_subparsers(dest="verb", required=True, metavar="COMMAND")

    def verb(name: str, summary: str) -> argparse.ArgumentParser:
        # An abbreviation that works today could break when a flag is added.
        return verbs.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    predict = verb("predict", "find and classify the objects in photos")
    predict.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a photo or a folder")
    predict.add_argument("--url", help="a running server; without it, one is started for this run")
    predict.add_argument("--model", metavar="NAME", help="the cascade at --url; default closeup")
    predict.add_argument("--json", action="store_true", help="print a line of JSON for each photo")
    predict.add_argument("--draw", type=Path, metavar="DIR", help="write annotated pictures there")

    serve = verb("serve", "serve the cascade on this machine, over gRPC and HTTP")
    for name, port in (("http", 8000), ("grpc", 8001), ("metrics", 8002)):
        serve.add_argument(
            f"--{name}-port",
            type=_port,
            default=port,
            metavar="N",
            help="default %(default)s; 0 picks a free one",
        )

    build = verb("build", "write a Triton model repository")
    build.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write it")
    build.add_argument("--device", choices=("cpu", "gpu"), default="cpu", help="default cpu")

    for each in (predict, serve, build):
        each.add_argument(
            "--config",
            type=Path,
            metavar="FILE",
            help="a closeup.toml; without it, YOLOX-Nano and ResNet-18",
        )
    return root


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**16):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)
