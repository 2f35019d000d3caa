"""What 1080p cameras cost: python -m benchmarks.cameras road.mp4 --line X1,Y1,X2,Y2

docs/performance.md describes it.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from threading import Thread

import av
import cv2
import psutil
import requests
from tabulate import tabulate

from benchmarks import baseline, cascades, clips, lineup, video
from benchmarks.peers.plain import Files, Loop
from closeup import Client
from closeup.watch import Event
from closeup_server.machine.cores import usable_cores

_CLOSEUP = [sys.executable, "-m", "closeup"]
_FILES_AT_ONCE = 4
_SETTLING_SECONDS = 20


def track(command: list[str], url: str, clip: Path, line: str) -> tuple[float, int]:
    """The seconds that `closeup track` takes, and the crossings that it counts."""
    start = time.perf_counter()
    flags = [str(clip), f"--line={line}", f"--url={url}", "--json"]
    lines = subprocess.check_output([*command, "track", *flags], stderr=subprocess.DEVNULL)
    return time.perf_counter() - start, sum(
        len(json.loads(x)["crossings"]) for x in lines.splitlines()
    )


def beside_the_baseline(client: Client, other: Path, config: Path, clip: Path, line: str) -> None:
    with baseline.serving(other, config) as running:
        sides = {
            "This version": (_CLOSEUP, client.url),
            "Baseline": ([str(other)], running.client.url),
        }
        runs = defaultdict(list)
        # Symmetric, so that a drift in the machine's speed favours nobody.
        for name in [*sides, *reversed(sides)]:
            runs[name].append(track(*sides[name], clip, line))
    rows = [[name, *(x for run in own for x in run)] for name, own in runs.items()]
    print(
        tabulate(rows, ["closeup track", *["Seconds", "Crossings"] * 2], "github", floatfmt=".1f")
    )
    ours, theirs = (sum(seconds for seconds, _ in each) for each in runs.values())
    print(f"{theirs / ours:.2f} times as fast\n")


def write_site(path: Path, sources: list[str]) -> Path:
    path.write_text(
        "".join(f"cameras.{n}.source = {json.dumps(x)}\n" for n, x in enumerate(sources))
    )
    return path


def watched(client: Client, folder: Path, clip: Path) -> float:
    """The frames a second of `client.watch` on several copies of a clip."""
    site = write_site(folder / "files.toml", [str(clip.resolve())] * _FILES_AT_ONCE)
    with av.open(clip) as container:
        frames = _FILES_AT_ONCE * container.streams.video[0].frames
    start = time.perf_counter()
    list(client.watch(site))
    return frames / (time.perf_counter() - start)


def with_supervision(files: Files, clip: Path) -> float:
    cv2.setNumThreads(1)
    loop, start = Loop(files, threads=1), time.perf_counter()
    return len(list(video.each_track_once(loop, str(clip), Counter()))) / (
        time.perf_counter() - start
    )


def decoded(clip: Path) -> float:
    with av.open(clip) as container:
        start = time.perf_counter()
        return sum(1 for _ in container.decode(video=0)) / (time.perf_counter() - start)


def on_every_core(rate: Callable[[Path], float], clip: Path) -> float:
    with ProcessPoolExecutor(usable_cores(), get_context("spawn")) as pool:
        return sum(pool.map(rate, [clip] * usable_cores()))


def live(url: str, site: Path, seconds: float) -> list[object]:
    """Runs `closeup watch` on live cameras, and gives its drops, delays and memory."""
    command = [*_CLOSEUP, "watch", str(site), f"--url={url}", "--port=0", "--json"]
    pipes = subprocess.PIPE, subprocess.PIPE
    with subprocess.Popen(command, stdout=pipes[0], stderr=pipes[1], text=True) as process:
        assert process.stdout
        assert process.stderr
        page = re.findall(r"http://\S+", process.stderr.readline())[0]
        lateness: dict[str, list[float]] = defaultdict(list)

        def note_events() -> None:
            for event in map(Event.from_dict, map(json.loads, process.stdout or ())):
                lateness[event.event].append((datetime.now(UTC) - event.at).total_seconds())

        def metric(name: str) -> list[float]:
            text = requests.get(f"{page}/metrics", timeout=30).text
            return list(map(float, re.findall(rf"(?m)^closeup_camera_{name}\S* (\S+)$", text)))

        (reader := Thread(target=note_events)).start()
        try:
            time.sleep(_SETTLING_SECONDS)
            lateness.clear()
            before, delays, megabytes = (sum(metric("frames")), sum(metric("dropped"))), [], []
            for _ in range(round(seconds)):
                time.sleep(1)
                delays += metric("delay")
                megabytes.append(psutil.Process(process.pid).memory_info().rss / 1e6)
            tracked, dropped = sum(metric("frames")) - before[0], sum(metric("dropped")) - before[1]
            starts = median(lateness["start"] or [0])
        finally:
            process.terminate()
            reader.join()
    quarter = len(megabytes) // 4
    memory = ", ".join(f"{median(megabytes[n * quarter :][:quarter]):.0f}" for n in range(4))
    return [f"{dropped / (tracked + dropped):.1%}", median(delays), max(delays), starts, memory]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--line", required=True, help="in pixels of 1920x1080")
    parser.add_argument("--baseline", type=Path, help="another version's `closeup` program")
    parser.add_argument("--clips", type=Path, help="a folder that keeps the 1080p videos")
    parser.add_argument("--minutes", type=float, default=4, help="for the run with 16 cameras")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        made = clips.make(args.video, args.clips or scratch)
        files = lineup.unedited_files(scratch / "plain")
        repository = cascades.build(cascades.plan_of(cascades.FP32, scratch), scratch)
        with cascades.serving(repository) as running, clips.streaming(made) as url:
            client = running.client
            if args.baseline:
                config = scratch / "closeup.toml"
                beside_the_baseline(client, args.baseline, config, made.enlarged, args.line)
            contenders: dict[str, Callable[[Path], float]] = {
                "client.watch": partial(watched, client, scratch),
                "A loop with supervision": partial(on_every_core, partial(with_supervision, files)),
                "Decoding alone": partial(on_every_core, decoded),
            }
            held = {x: [y(z) / clips.FPS for z in made[1:]] for x, y in contenders.items()}
            table = [[name, *cameras] for name, cameras in held.items()]
            print(tabulate(table, ["Cameras", "Busy", "Still"], "github", floatfmt=".1f"), "\n")

            # With a fifth to spare, since traffic comes in bursts.
            most, rows = max(int(0.8 * held["client.watch"][0]), 1), []
            for busy, still, seconds in ((most, 0, 40), (1, 15, 60 * args.minutes)):
                sources = [f"{url}/busy"] * busy + [f"{url}/still"] * still
                site = write_site(scratch / f"{busy}-{still}.toml", sources)
                rows.append([busy, still, *live(client.url, site, seconds)])
            heads = [
                "Busy",
                "Still",
                "Dropped",
                "Median delay",
                "Longest",
                "Start event",
                "MB by quarter",
            ]
            print(tabulate(rows, heads, "github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
