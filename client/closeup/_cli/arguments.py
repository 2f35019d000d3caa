"""The command line's verbs and flags."""

import argparse
from collections.abc import Sequence
from pathlib import Path

_EXAMPLES = """examples:
  closeup predict photo.jpg --draw out/
  closeup serve --config closeup.toml
  closeup predict photos/ --url grpc://localhost:8001 --json
  closeup bench photos/ --concurrency 1,4,16
  closeup build --device gpu --out models/
"""


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _parser()
    args = parser.parse_args(argv)
    if args.verb not in ("predict", "bench"):
        return args
    names_a_server = args.url or getattr(args, "print_command", False)
    if names_a_server and args.config:
        parser.error("--config doesn't change the server at --url; name its cascade with --model")
    if args.model and not names_a_server:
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
    bench = verb("bench", "measure throughput and latency with NVIDIA's perf_analyzer")
    for each in (predict, bench):
        each.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a photo or a folder")
        each.add_argument("--url", help="a running server; without it, one is started for this run")
        each.add_argument("--model", metavar="NAME", help="the cascade at --url; default closeup")

    predict.add_argument("--json", action="store_true", help="print a line of JSON for each photo")
    predict.add_argument("--draw", type=Path, metavar="DIR", help="write annotated pictures there")

    bench.add_argument(
        "--concurrency",
        type=_levels,
        default="1,2,4,8,16",
        metavar="LIST",
        help="requests in flight, as a list or as START:END[:STEP]; default %(default)s",
    )
    bench.add_argument(
        "--requests",
        type=_count,
        default=100,
        metavar="N",
        help="the fewest to measure at each concurrency; default %(default)s",
    )
    bench.add_argument(
        "--out",
        type=Path,
        default="closeup-bench",
        metavar="DIR",
        help="for bench.json and bench.png; default %(default)s",
    )
    bench.add_argument(
        "--print-command",
        action="store_true",
        help="only write perf_analyzer's input.json there, and print how to run it",
    )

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

    for each in (predict, bench, serve, build):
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


def _count(text: str) -> int:
    if not (text.strip().isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def _levels(text: str) -> list[int]:
    if text.count(":") not in (1, 2):
        return sorted(set(map(_count, text.split(","))))
    start, end, *step = map(_count, text.split(":"))
    if end < start:
        raise argparse.ArgumentTypeError(f"{text!r} ends before it starts")
    return list(range(start, end + 1, *step))
