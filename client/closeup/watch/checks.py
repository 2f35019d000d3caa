"""Holds a site to its cameras' frames and to the cascade, before anything is watched."""

import threading
import time
from collections.abc import Collection, Iterator
from contextlib import closing, suppress

from closeup import Cascade, CloseupError
from closeup._sources.decoding import Video
from closeup.watch.alerts import NO_ANSWER
from closeup.watch.site import Alert, Camera, Site
from closeup_runtime.contract.errors import quoted, suggestion
from closeup_runtime.contract.values import folded

# A camera that takes longer holds up no other, and is checked when its first frame comes.
_PROBE_SECONDS = 3


def against_frames(site: Site) -> list[str]:
    """Opens each camera that has lines or zones, and names the points outside its frames."""
    problems: list[str] = []

    def probe(name: str, camera: Camera) -> None:
        with suppress(CloseupError), closing(Video(camera.source, camera.ca_file)) as video:
            if first := next(video.frames(), None):
                problems.extend(outside(name, camera, *video.as_frame(*first).size_wh))

    probes = [
        threading.Thread(target=probe, args=[name, each], name="closeup", daemon=True)
        for name, each in site.cameras.items()
        # A pipe can be read only once.
        if (each.lines or each.zones) and (not each.file or each.file.is_file())
    ]
    deadline = time.monotonic() + _PROBE_SECONDS
    for each in probes:
        each.start()
    for each in probes:
        each.join(max(deadline - time.monotonic(), 0))
    return sorted(problems)


def outside(name: str, camera: Camera, width: int, height: int) -> Iterator[str]:
    shapes = {f"lines.{x}": [y[:2], y[2:]] for x, y in camera.lines.items()}
    for key, points in {
        **shapes,
        **{f"zones.{x}": y.points for x, y in camera.zones.items()},
    }.items():
        for x, y in [(x, y) for x, y in points if x > width or y > height][:1]:
            yield (
                f"cameras.{name}.{key}: the point {x:g}, {y:g} lies outside the frame, "
                f"which is {width}x{height}"
            )


def against_cascade(site: Site, cascade: Cascade) -> list[str]:
    """Names the labels that the cascade lacks, and the alerts that could never fire."""
    problems: list[str] = []
    for name, camera in site.cameras.items():
        problems += _unknown(f"cameras.{name}.classes", "label", camera.classes, cascade.labels)
        stages = [*cascade.classifiers, *cascade.parts]
        problems += _unknown(
            f"cameras.{name}.classifiers", "classifier", camera.classifiers, stages
        )
    for name, alert in site.alerts.items():
        cameras = [each for x, each in site.cameras.items() if name in site.alerts_of(x)]
        own = _unknown(f"alerts.{name}.label", "label", alert.label, cascade.labels)
        own += _unknown_answers(f"alerts.{name}.answers", alert, cascade)
        if not own and not any(_can_fire(alert, each, cascade) for each in cameras):
            own.append(
                f"alerts.{name} could never fire: its label and its answers don't go with "
                "its cameras' classes and classifiers, or with the classes that those see"
            )
        problems += own
    return problems


def _unknown(key: str, what: str, names: list[str] | None, choices: Collection[str]) -> list[str]:
    known = set(map(folded, choices))
    return [
        f"{key}: there is no {what} {quoted(each)}; {suggestion(each, choices)}"
        for each in names or ()
        if folded(each) not in known
    ]


def _unknown_answers(key: str, alert: Alert, cascade: Cascade) -> list[str]:
    labels = {x: y.labels for x, y in cascade.classifiers.items() if y.output != "features"}
    labels |= {name: each.labels for name, each in cascade.parts.items()}
    problems = _unknown(key, "classifier", list(alert.answers), labels)
    for name, answers in alert.answers.items():
        # Text has no labels, so it may be anything.
        if choices := labels.get(folded(name)):
            problems += _unknown(f"{key}.{name}", "answer", answers, [*choices, NO_ANSWER])
    return problems


def _can_fire(alert: Alert, camera: Camera, cascade: Cascade) -> bool:
    """Whether some label passes the camera, the alert, and the route of each answer."""
    routes: list[list[str] | None] = [camera.classes, alert.label]
    for name in map(folded, alert.answers):
        part = name if name in cascade.parts else cascade.classifiers[name].part
        routes.append(cascade.parts[part].of if part else cascade.classifiers[name].classes)
        if camera.classifiers is not None:
            running = list(map(folded, camera.classifiers))
            brought = [y.part for x, y in cascade.classifiers.items() if x in running]
            if name not in (*running, *brought):
                return False
    given = [set(map(folded, each)) for each in routes if each]
    return not given or bool(set.intersection(*given))
