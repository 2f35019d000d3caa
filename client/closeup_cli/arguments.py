"""The command line's verbs and flags."""

import argparse
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from closeup_cli.predict import arguments as predict_arguments
from closeup_cli.values import address, count, indices, levels, port

_EXAMPLES = {
    "predict": [
        "predict photo.jpg --draw out/",
        "predict photos/ --out results.csv --resume",
        "predict 'photos/**/*.jpg' --classes person --crops people/",
        "predict photos/ --url grpc://localhost:8001 --json | jq .file",
        "predict - < photo.jpg",
    ],
    "serve": ["serve --config closeup.toml"],
    "init": ["init detector.onnx classifier.onnx"],
    "check": ["check photos/ --config closeup.toml"],
    "eval": ["eval photos/ --coco instances.json", "eval crops/ --classifier"],
    "bench": ["bench photos/ --concurrency 1,4,16"],
    "build": ["build --device gpu --out models/"],
}


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _parser()
    args = parser.parse_args(argv)
    if getattr(args, "gpus", ()) and args.device != "gpu":
        parser.error("--gpus needs --device gpu")
    if args.verb == "predict":
        if args.url and args.device != "cpu":
            parser.error("--device doesn't change the server at --url")
        predict_arguments.settle(parser, args)
    if args.verb not in ("predict", "bench"):
        return args
    names_a_server = args.url or getattr(args, "print_command", False)
    if names_a_server and args.config:
        parser.error("--config doesn't change the server at --url; name its cascade with --model")
    if args.model and not names_a_server:
        parser.error("--model names a cascade at --url; choose networks with --config")
    return args


class _Version(argparse.Action):
    """Reading the package's metadata takes a while, so only when asked."""

    def __call__(self, parser: ArgumentParser, *_arguments: object) -> None:
        from importlib.metadata import version

        print(f"closeup {version('closeup')}")
        parser.exit()


def _parser() -> ArgumentParser:
    root = ArgumentParser(
        prog="closeup",
        description="Detect objects, then classify each one, with NVIDIA Triton.",
        epilog=_examples([each[0] for each in _EXAMPLES.values()]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    root.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    verbs = root.add_subparsers(dest="verb", required=True, metavar="COMMAND")

    def verb(name: str, summary: str) -> ArgumentParser:
        # An abbreviation that works today could break when a flag is added.
        return verbs.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=_examples(_EXAMPLES[name]),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    verbs_with_a_cascade = (
        _predict(verb("predict", "find and classify the objects in photos")),
        _serve(verb("serve", "serve the cascade on this machine, over gRPC and HTTP")),
        _build(verb("build", "write a Triton model repository")),
        _check(verb("check", "compare the served cascade with a plain loop, stage by stage")),
        _eval(verb("eval", "measure a detector's mAP or a classifier's accuracy")),
        _bench(verb("bench", "measure throughput and latency with NVIDIA's perf_analyzer")),
    )
    for each in verbs_with_a_cascade:
        each.add_argument(
            "--config",
            type=Path,
            metavar="FILE",
            help="a closeup.toml; without it, YOLOX-Nano and ResNet-18",
        )
    _init(verb("init", "write a closeup.toml for your own ONNX files"))
    return root


def _predict(verb: ArgumentParser) -> ArgumentParser:
    predict_arguments.add(verb)
    _add_device(verb)
    _add_server(verb, any_model=True)
    return verb


def _serve(verb: ArgumentParser) -> ArgumentParser:
    _add_device(verb)
    verb.add_argument(
        "--host",
        type=address,
        default="127.0.0.1",
        metavar="ADDRESS",
        help="default %(default)s; read SECURITY.md before you choose one that others can reach",
    )
    for name, default in (("http", 8000), ("grpc", 8001), ("metrics", 8002)):
        verb.add_argument(
            f"--{name}-port",
            type=port,
            default=default,
            metavar="N",
            help="default %(default)s; 0 picks a free one",
        )
    return verb


def _build(verb: ArgumentParser) -> ArgumentParser:
    verb.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write it")
    verb.add_argument(
        "--shared", action="store_true", help="add the cascade to a repository with other models"
    )
    _add_device(verb)
    verb.add_argument(
        "--engine-cache",
        default="/tmp",
        metavar="DIR",
        help="a folder on the server for TensorRT's engines; default %(default)s",
    )
    return verb


def _check(verb: ArgumentParser) -> ArgumentParser:
    _add_photos(verb)
    _add_server(verb, any_model=False)
    _add_out(verb, "closeup-check", "the sheets of crops")
    return verb


def _eval(verb: ArgumentParser) -> ArgumentParser:
    verb.add_argument("photos", type=Path, metavar="FOLDER", help="the labelled photos")
    truth = verb.add_mutually_exclusive_group(required=True)
    truth.add_argument("--coco", type=Path, metavar="FILE", help="their boxes, as COCO's JSON")
    truth.add_argument("--yolo", type=Path, metavar="DIR", help="their boxes, as YOLO text files")
    truth.add_argument(
        "--classifier",
        nargs="?",
        const="",
        metavar="NAME",
        help="FOLDER holds a folder of crops for each class of this classifier, or of the only one",
    )
    _add_server(verb, any_model=False)
    _add_out(verb, "closeup-eval", "the figures and the confusion matrix")
    return verb


def _bench(verb: ArgumentParser) -> ArgumentParser:
    _add_photos(verb)
    _add_server(verb, any_model=True)
    verb.add_argument(
        "--concurrency",
        type=levels,
        default="1,2,4,8,16",
        metavar="LIST",
        help="requests in flight, as a list or as START:END[:STEP]; default %(default)s",
    )
    verb.add_argument(
        "--requests",
        type=count,
        default=100,
        metavar="N",
        help="the fewest to measure at each concurrency; default %(default)s",
    )
    _add_out(verb, "closeup-bench", "bench.json and bench.png")
    verb.add_argument(
        "--print-command",
        action="store_true",
        help="only write perf_analyzer's input.json there, and print how to run it",
    )
    return verb


def _init(verb: ArgumentParser) -> None:
    verb.add_argument("detector", type=Path, metavar="DETECTOR.onnx")
    verb.add_argument("classifiers", nargs="*", type=Path, metavar="CLASSIFIER.onnx")
    verb.add_argument(
        "--out", type=Path, default="closeup.toml", metavar="FILE", help="default %(default)s"
    )


def _add_photos(verb: ArgumentParser) -> None:
    verb.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a photo or a folder")


def _add_device(verb: ArgumentParser) -> None:
    verb.add_argument(
        "--device", choices=("cpu", "gpu"), default="cpu", help="default cpu; gpu is untested"
    )
    verb.add_argument(
        "--gpus", type=indices, default=(), metavar="LIST", help="as 0,2; default all"
    )


def _add_server(verb: ArgumentParser, any_model: bool) -> None:
    verb.add_argument("--url", help="a running server; without it, one is started for this run")
    if any_model:
        verb.add_argument("--model", metavar="NAME", help="the cascade at --url; default closeup")


def _add_out(verb: ArgumentParser, default: str, content: str) -> None:
    verb.add_argument(
        "--out", type=Path, default=default, metavar="DIR", help=f"for {content}; default {default}"
    )


def _examples(lines: list[str]) -> str:
    return "\n  closeup ".join(["examples:", *lines])
