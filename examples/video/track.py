"""Tracks and classifies the objects in a video file, or in what a camera sees.

    python track.py video.mp4 --out tracked.mp4
    python track.py 0 --show

It needs a running `closeup serve`, and `pip install opencv-python supervision trackers`.
"""

import argparse
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import cv2
import supervision as sv

from closeup import Client

Frame = Any


def newest_frames(capture: cv2.VideoCapture, pace: float) -> Iterator[tuple[int, Frame]]:
    """Numbered frames. Those that go by while the caller is busy are dropped, so it never lags.

    A file has to be played at its `pace`, in seconds a frame. A camera keeps its own.
    """
    newest: list[tuple[int, Frame]] = []
    changed, ended = threading.Condition(), threading.Event()

    def read() -> None:
        start, number = time.monotonic(), 0
        while not ended.is_set() and (frame := capture.read()[1]) is not None:
            with changed:
                newest[:] = [(number, frame)]
                changed.notify()
            number += 1
            ended.wait(start + number * pace - time.monotonic())
        with changed:
            ended.set()
            changed.notify()

    reader = threading.Thread(target=read)
    reader.start()
    try:
        while True:
            with changed:
                changed.wait_for(lambda: newest or ended.is_set())
                if not newest:
                    return
                numbered = newest.pop()
            yield numbered
    finally:
        ended.set()
        reader.join()


def tracker() -> Callable[[sv.Detections], sv.Detections]:
    """supervision's ByteTrack has moved to the package `trackers`, which needs NumPy 2."""
    if hasattr(sv, "ByteTrack"):
        return sv.ByteTrack().update_with_detections
    from trackers import ByteTrackTracker

    return ByteTrackTracker().update


def captions(tracked: sv.Detections) -> list[str]:
    columns = [values for key, values in tracked.data.items() if key.endswith(("name", ".label"))]
    rows = zip(tracked.tracker_id, *columns, strict=True)
    return [" ".join([f"#{number}", *filter(None, labels)]) for number, *labels in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description="Tracks and classifies the objects in a video.")
    parser.add_argument("source", help="a video file, a stream's URL, or a camera's number")
    parser.add_argument("--url", default="grpc://localhost:8001")
    parser.add_argument("--out", help="an .mp4 file for the annotated frames")
    parser.add_argument("--show", action="store_true", help="in a window; Esc stops")
    args = parser.parse_args()

    capture = cv2.VideoCapture(int(args.source) if args.source.isdecimal() else args.source)
    if not capture.isOpened():
        parser.error(f"OpenCV can't open {args.source}")
    rate = capture.get(cv2.CAP_PROP_FPS) or 30
    size = [int(capture.get(x)) for x in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)]
    writer = None
    if args.out:
        if Path(args.out).resolve() == Path(args.source).resolve():
            parser.error("--out would overwrite the video")
        writer = cv2.VideoWriter(args.out, cv2.VideoWriter.fourcc(*"mp4v"), rate, size)
        if not writer.isOpened():
            parser.error(f"OpenCV can't write {args.out}")
    frames = newest_frames(capture, pace=1 / rate if Path(args.source).is_file() else 0)
    track, written = tracker(), 0

    with Client(args.url) as client, closing(frames), ExitStack() as cleanup:
        if writer:
            cleanup.callback(writer.release)
        client.wait_until_ready()
        for number, frame in frames:
            tracked = track(client.predict(frame).to_supervision())
            # A track has no number until it has been seen twice.
            tracked = tracked[tracked.tracker_id >= 0]
            print(f"frame {number}: {', '.join(captions(tracked))}")
            by_track = {"color_lookup": sv.ColorLookup.TRACK}
            frame = sv.BoxAnnotator(**by_track).annotate(frame, tracked)
            frame = sv.LabelAnnotator(**by_track).annotate(frame, tracked, captions(tracked))
            # It stands in for the dropped frames too, which keeps the video's length.
            while writer and written <= number:
                writer.write(frame)
                written += 1
            if args.show:
                cv2.imshow("Closeup", frame)
                if cv2.waitKey(1) == 27:
                    break


if __name__ == "__main__":
    main()
