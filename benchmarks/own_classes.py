"""`examples` and `names` in each precision, on whole photos. docs/own-classes.md has the figures.

python -m benchmarks.own_classes FOLDER [--rounds 5]

FOLDER holds examples/, known/ and others/, each with a folder for each class. With --rounds it
also times them beside transformers with PyTorch, from a file's bytes to its label.
"""

import argparse
import json
import random
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from tabulate import tabulate

from benchmarks import cascades
from benchmarks.turns import CLIENTS
from closeup import Client
from closeup_server.machine.cores import usable_cores

Classify = Callable[[list[bytes]], list[str]]
Photos = dict[str, list[bytes]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["examples", "names"])
    parser.add_argument("--settings", nargs="+", help='such as FP32 "OpenVINO BF16"; default: all')
    parser.add_argument("--rounds", type=int, default=0, help="timed turns; these need PyTorch")
    parser.add_argument("--photos", type=int, default=48, help="in a timed turn")
    args = parser.parse_args()
    for kind in [args.only] if args.only else ["examples", "names"]:
        _measure(kind, args)


def _measure(kind: str, args: argparse.Namespace) -> None:
    examples, known, others = (_read(args.folder / x) for x in ("examples", "known", "others"))
    value = str(args.folder.resolve() / "examples") if kind == "examples" else list(examples)
    table = f'detector.model = "none"\n[classifiers.own]\n{kind} = {json.dumps(value)}\n'
    peers = _peers(kind, examples) if args.rounds else {}
    files = [file for each in known.values() for file in each][: args.photos]
    rows = []
    for name, text in cascades.settings(args.folder / "examples").items():
        if args.settings and name not in args.settings:
            continue
        text = text.replace(cascades.FP32, table)
        # One server at a time: SigLIP takes gigabytes in each.
        with ExitStack() as stack:
            ours = _served(text, stack)
            row = {kind: name, "right": _right(ours, known)}
            if kind == "examples":
                row["others refused"] = _right(ours, {"": [x for y in others.values() for x in y]})
            row |= _speeds(ours, peers, files, args.rounds) if peers else {}
        if kind == "examples":
            with ExitStack() as stack:
                row["unknown = false"] = _right(_served(f"{text}unknown = false", stack), known)
        rows.append(row)
    if peers:
        rows.append({kind: "PyTorch FP32", "right": _right(next(iter(peers.values())), known)})
    print(tabulate(rows, "keys", "github"), flush=True)


def _read(folder: Path) -> Photos:
    classes = sorted(folder.iterdir())
    return {each.name: [x.read_bytes() for x in sorted(each.iterdir())] for each in classes}


def _served(text: str, stack: ExitStack) -> Classify:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    repository = cascades.build(cascades.plan_of(text, folder), folder)
    client = stack.enter_context(cascades.serving(repository)).client
    pool = stack.enter_context(ThreadPoolExecutor(CLIENTS))
    return lambda files: list(pool.map(partial(_label, client), files))


def _label(client: Client, file: bytes) -> str:
    ranked = client.predict(file).objects[0].classifications["own"]
    return ranked[0].label if ranked else ""


def _right(classify: Classify, photos: Photos) -> str:
    right = sum(classify(files).count(label) for label, files in photos.items())
    return f"{right} of {sum(map(len, photos.values()))}"


def _peers(kind: str, examples: Photos) -> dict[str, Classify]:
    """The ways to give PyTorch the cores. The fastest counts."""
    from benchmarks.peers import with_transformers as peer

    classify = peer.from_examples(examples) if kind == "examples" else peer.from_names([*examples])
    cores = usable_cores()
    return {
        f"{workers} x {threads} threads, batch {batch}": peer.spread(
            classify, workers, threads, batch
        )
        for workers, threads, batch in ((1, cores, 8), (cores, 1, 1), (cores, 1, 4))
    }


def _speeds(
    ours: Classify, peers: dict[str, Classify], files: list[bytes], rounds: int
) -> dict[str, str]:
    contenders, order = {"": ours, **peers}, random.Random(0)
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    for classify in contenders.values():
        classify(files[:CLIENTS])
    for _ in range(rounds):
        for name in order.sample(list(contenders), len(contenders)):
            start = time.perf_counter()
            contenders[name](files)
            rates[name].append(len(files) / (time.perf_counter() - start))
    best = max(peers, key=lambda name: median(rates[name]))
    ratios = [x / y for x, y in zip(rates[""], rates[best], strict=True)]
    return {
        "photos/s": f"{median(rates['']):.1f}",
        "PyTorch's best": f"{median(rates[best]):.1f} ({best})",
        "ratio": f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
    }


if __name__ == "__main__":
    main()
