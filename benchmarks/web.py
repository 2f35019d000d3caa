"""What `closeup web` costs beside gRPC, on one server: python -m benchmarks.web PHOTOS"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import quantiles
from typing import Any

import psutil
import urllib3

from benchmarks import cascades, turns
from benchmarks.peers.plain import Found

_PHOTOS_IN_A_TURN = 22


@contextmanager
def web_in_front_of(url: str) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-m", "closeup", "web", "--url", url, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield (
                re.findall(r"http://\S+", process.stdout.readline())[0],
                psutil.Process(process.pid),
            )
        finally:
            process.terminate()


def over_http(address: str) -> dict[str, turns.Predict]:
    pool = urllib3.PoolManager(maxsize=turns.CLIENTS)

    def post(**content: Any) -> list[Found]:
        objects = pool.request("POST", f"{address}/predict", **content).json()["objects"]
        return [
            Found(each["box"], each["class_id"], each["classifications"]["imagenet"][0]["class_id"])
            for each in objects
        ]

    return {
        "web, as the body": lambda file: post(body=file),
        "web, as a form": lambda file: post(fields={"image": ("photo.jpg", file)}),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of .jpg files")
    parser.add_argument("--rounds", type=int, default=10, help="at least 2")
    parser.add_argument("--size", type=int, default=_PHOTOS_IN_A_TURN, help="photos in a turn")
    args = parser.parse_args()
    files = [each.read_bytes() for each in sorted(args.photos.glob("*.jpg"))]
    rounds = [
        [files[(number * args.size + index) % len(files)] for index in range(args.size)]
        for number in range(args.rounds)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        repository = cascades.build(cascades.plan_of(cascades.FP32, Path(scratch)), Path(scratch))
        with (
            cascades.serving(repository) as running,
            web_in_front_of(running.client.url) as (address, web),
        ):
            before = sum(web.cpu_times()[:2])
            contenders = {"gRPC": running.predict, **over_http(address)}
            taken = turns.interleave(contenders, rounds, turns.CLIENTS)
            spent = sum(web.cpu_times()[:2]) - before

    for name, own in taken.items():
        rate = args.rounds * args.size / sum(each.seconds for each in own)
        shares = [x.seconds / y.seconds for x, y in zip(taken["gRPC"], own, strict=True)]
        low, middle, high = quantiles(shares, method="inclusive")
        crops = sum(each.crops for each in own)
        spread = f"{middle:.0%} of gRPC (quartiles {low:.0%} to {high:.0%})"
        print(f"{name}: {rate:.1f} photos/s, {spread}, {crops} crops")
    # Two of the contenders go through it, each with one more turn to warm up.
    photos = 2 * (args.rounds + 1) * args.size
    print(f"closeup web's own CPU time: {1000 * spent / photos:.1f} ms for a photo")


if __name__ == "__main__":
    main()
