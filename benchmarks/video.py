"""Tracking beside two plain loops: python -m benchmarks.video road.mp4

docs/performance.md describes it.
"""

import argparse
import itertools
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import supervision
import tritonclient.grpc
from tabulate import tabulate

from benchmarks import cascades, lineup
from benchmarks.peers.plain import Array, Loop
from closeup import Client, Track

CLOSEUP = "closeup track"
EVERY_OBJECT = "Plain loop, every object classified"
ONCE = "Plain loop, supervision's tracker, each track classified once"
# Symmetric, so that a drift in the machine's speed favours nobody. The slow one runs once.
_ORDER = (CLOSEUP, ONCE, EVERY_OBJECT, ONCE, CLOSEUP)
_WARM_UP_FRAMES = 16

# It counts its tracks and its classified crops, and yields after each frame.
Contender = Callable[[Counter[str]], Iterator[None]]


def read(video: str) -> Iterator[Array]:
    capture = cv2.VideoCapture(video)
    while (frame := capture.read()[1]) is not None:
        yield frame


def every_object(loop: Loop, video: str, counts: Counter[str]) -> Iterator[None]:
    for frame in read(video):
        counts["crops"] += len(loop.classify(frame, loop.detect(frame)[0]))
        yield


def each_track_once(loop: Loop, video: str, counts: Counter[str]) -> Iterator[None]:
    tracker = supervision.ByteTrack(frame_rate=cv2.VideoCapture(video).get(cv2.CAP_PROP_FPS))
    classes: dict[int, int] = {}
    for frame in read(video):
        boxes, class_ids, scores = loop.detect(frame)
        found = supervision.Detections(
            np.reshape(boxes, (-1, 4)), confidence=scores, class_id=np.array(class_ids, int)
        )
        tracked = tracker.update_with_detections(found)
        new = tracked[~np.isin(tracked.tracker_id, list(classes))]
        classes.update(zip(new.tracker_id, loop.classify(frame, new.xyxy.tolist()), strict=True))
        counts.update(tracks=len(new), crops=len(new))
        yield


def closeup(client: Client, video: str, counts: Counter[str]) -> Iterator[None]:
    with tritonclient.grpc.InferenceServerClient(client.url.removeprefix("grpc://")) as triton:

        def crops() -> int:
            (stats,) = triton.get_inference_statistics("closeup_network_imagenet").model_stats
            return int(stats.inference_count)

        before = crops()
        for event in client.track(video):
            if isinstance(event, Track):
                counts["tracks"] += 1
            else:
                yield
        counts["crops"] += crops() - before


def race(contenders: dict[str, Contender]) -> dict[str, Counter[str]]:
    for contender in contenders.values():
        list(itertools.islice(contender(Counter()), _WARM_UP_FRAMES))
    totals: dict[str, Counter[str]] = {name: Counter() for name in contenders}
    for name in _ORDER:
        start = time.perf_counter_ns()
        frames = len(list(contenders[name](totals[name])))
        totals[name].update(frames=frames, runs=1, ns=time.perf_counter_ns() - start)
    return totals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        loop = Loop(lineup.unedited_files(Path(scratch, "plain")), threads=0)
        repository = cascades.build(cascades.plan_of(cascades.FP32, Path(scratch)), Path(scratch))
        with cascades.serving(repository) as running:
            contenders: dict[str, Contender] = {
                CLOSEUP: partial(closeup, running.client, args.video),
                ONCE: partial(each_track_once, loop, args.video),
                EVERY_OBJECT: partial(every_object, loop, args.video),
            }
            totals = race(contenders)
    rates = {name: 1e9 * each["frames"] / each["ns"] for name, each in totals.items()}
    rows = [
        [name, rates[name], rates[CLOSEUP] / rates[name]]
        + [each[x] // each["runs"] for x in ("tracks", "crops")]
        + [each["crops"] / each["tracks"] if each["tracks"] else None]
        for name, each in totals.items()
    ]
    heads = ["", "Frames a second", "Closeup's lead", "Tracks", "Crops", "Crops for a track"]
    print(tabulate(rows, heads, "github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
