"""A site whose one camera is a short video of a red and a green patch."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from closeup.watch import WatchJob
from support import videos
from support.checks import until

# Red's bottom edge is in the zone from 0.5 to 1.2 s.
GATE = """
[cameras.gate]
source = "gate.mp4"
classes = ["red"]
lines = { entry = [0, 120, 320, 120] }
zones = { yard = [[0, 100], [150, 100], [150, 165], [0, 165]] }
"""
KINDS = ["start", "enter", "cross", "leave", "end"]


def write(text=GATE):
    if not Path("gate.mp4").exists():
        videos.write("gate.mp4", videos.passing())
    Path("site.toml").write_text(text)
    return "site.toml"


def live(name, port, rest=""):
    return f'[cameras.{name}]\nsource = "http://user:s3cret@127.0.0.1:{port}"\n{rest}\n'


@contextmanager
def watching(client, text, **options):
    """Runs a job in a thread, and gives its `events` so far, its `url` and its `done` future."""
    run, stop = SimpleNamespace(events=[], url=False), threading.Event()
    run.kinds = lambda camera="gate": [x.event for x in run.events if x.camera == camera]
    job = WatchJob(write(text), **options)
    events = job.events(client, stop=stop, on_ready=lambda url: setattr(run, "url", url))
    with ThreadPoolExecutor(1) as pool:
        run.done = pool.submit(lambda: [run.events.append(each) for each in events])
        try:
            until(lambda: run.url is not False or run.done.done())
            yield run
        finally:
            stop.set()
            run.done.result()
