"""What finding by name costs, beside the default detector. docs/find.md has the figures.

python -m benchmarks.find PHOTOS [--rounds 5]
"""

import argparse
import json
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from tabulate import tabulate

from benchmarks import cascades, turns
from benchmarks.peers.plain import Found
from closeup import Client
from closeup_server.files.photo_files import find_photos, spread
from closeup_server.networks import coco

_DEFAULT = "YOLOX-Nano"
_ONE_NAME = 'names = ["person"]\n'
_TABLES = {
    _DEFAULT: 'model = "yolox-nano"',
    "1 name": _ONE_NAME,
    "80 names": f"names = {json.dumps(coco.LABELS)}",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of photos")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--photos", type=int, default=turns.CLIENTS, help="in a turn")
    args = parser.parse_args()
    files = [each.read_bytes() for each in spread(find_photos([args.folder]), args.photos)]
    with ExitStack() as stack:
        servers = {name: _serve(keys, stack) for name, keys in _TABLES.items()}
        contenders = {name: partial(_detect, each.client) for name, each in servers.items()}
        taken = turns.interleave(contenders, [files] * args.rounds, turns.CLIENTS)
        gigabytes = {name: each.gigabytes()[0] for name, each in servers.items()}
    rows = []
    for name, own in taken.items():
        ratios = [x.seconds / y.seconds for x, y in zip(own, taken[_DEFAULT], strict=True)]
        rate = len(files) / median(each.seconds for each in own)
        times = f"{median(ratios):.0f} ({min(ratios):.0f}-{max(ratios):.0f})"
        rows.append([name, f"{rate:.1f}", times, f"{gigabytes[name]:.1f}"])
    headers = ["Detector", "Photos a second", f"Time over {_DEFAULT}'s", "Memory, GB"]
    print(tabulate(rows, headers, "github", disable_numparse=True))


def _serve(keys: str, stack: ExitStack) -> cascades.Running:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    plan = cascades.plan_of(f"[detector]\n{keys}", folder)
    return stack.enter_context(cascades.serving(cascades.build(plan, folder)))


def _detect(client: Client, file: bytes) -> list[Found]:
    return [Found(list(each.box), each.class_id, 0) for each in client.predict(file).objects]


if __name__ == "__main__":
    main()
