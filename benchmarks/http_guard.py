"""Throughput over HTTP through the guard, as a share of that on Triton's own socket.

One server and one client serve both sides, in turns. The exit status is 1 under the target.
"""

import argparse
import asyncio
import base64
import json
import random
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import quantiles

import aiohttp

from benchmarks import cascades
from benchmarks.turns import CLIENTS
from closeup_server import local
from closeup_server.embedded import guardian
from closeup_server.files.photo_files import find_photos, spread

_TARGET = 0.95
_PHOTOS_IN_A_TURN = 32

# The route, the headers and the body for a file.
Form = Callable[[bytes], tuple[str, dict[str, str], bytes]]


def _binary(file: bytes) -> tuple[str, dict[str, str], bytes]:
    """As the SDK and tritonclient send it."""
    element = len(file).to_bytes(4, "little") + file
    tensor = {"name": "IMAGE", "datatype": "BYTES", "shape": [1, 1]}
    head = json.dumps({"inputs": [{**tensor, "parameters": {"binary_data_size": len(element)}}]})
    return "infer", {"Inference-Header-Content-Length": str(len(head))}, head.encode() + element


def _plain_json(file: bytes) -> tuple[str, dict[str, str], bytes]:
    return "generate", {}, json.dumps({"IMAGE": base64.b64encode(file).decode()}).encode()


async def _turn(session: aiohttp.ClientSession, form: Form, files: list[bytes]) -> float:
    async def send(route: str, headers: dict[str, str], body: bytes) -> None:
        async with session.post(f"/v2/models/closeup/{route}", data=body, headers=headers) as reply:
            reply.raise_for_status()
            await reply.read()

    requests = list(map(form, files))
    start = time.perf_counter()
    await asyncio.gather(*(send(*each) for each in requests))
    return time.perf_counter() - start


async def _compare(running: cascades.Running, form: Form, files: list[bytes], rounds: int) -> float:
    private = str(guardian.triton_socket(running.log.parent))
    connectors = aiohttp.TCPConnector(limit=CLIENTS), aiohttp.UnixConnector(private, limit=CLIENTS)
    guarded, direct = (aiohttp.ClientSession(running.http_url, connector=x) for x in connectors)
    seconds: dict[aiohttp.ClientSession, list[float]] = {guarded: [], direct: []}
    chance = random.Random(0)
    async with guarded, direct:
        # Unmeasured, so that every buffer has grown.
        await _turn(guarded, form, files)
        for number in range(rounds):
            photos = chance.sample(files, min(_PHOTOS_IN_A_TURN, len(files)))
            for session in (guarded, direct) if number % 2 else (direct, guarded):
                seconds[session].append(await _turn(session, form, photos) / len(photos))

    share = sum(seconds[direct]) / sum(seconds[guarded])
    low, _, high = quantiles(x / y for x, y in zip(seconds[direct], seconds[guarded], strict=True))
    print(
        f"{rounds / sum(seconds[guarded]):.1f} photos/s through the guard, "
        f"{rounds / sum(seconds[direct]):.1f} without: {share:.3f} "
        f"(quartiles {low:.2f} to {high:.2f})"
    )
    return share


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.http_guard", description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of photos")
    parser.add_argument("--rounds", type=int, default=20, help="at least 2")
    parser.add_argument("--config", type=Path, help="a closeup.toml whose name is closeup")
    args = parser.parse_args()
    files = [each.read_bytes() for each in spread(find_photos([args.photos]), 110)]

    shares = []
    with tempfile.TemporaryDirectory() as scratch:
        repository = cascades.build(local.local_plan(args.config), Path(scratch))
        with cascades.serving(repository) as running:
            for name, form in (("Binary tensors", _binary), ("Plain JSON", _plain_json)):
                print(name, end=": ", flush=True)
                shares.append(asyncio.run(_compare(running, form, files, args.rounds)))
    return 0 if min(shares) >= _TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
