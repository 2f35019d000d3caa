"""A running site's figures, for Prometheus."""

from collections.abc import Callable, Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from closeup.watch.camera import CameraWatcher
from closeup.watch.running import RunningSite

_Family = type[CounterMetricFamily | GaugeMetricFamily]
_OF_A_CAMERA: dict[str, tuple[_Family, str, Callable[[CameraWatcher], float]]] = {
    "up": (GaugeMetricFamily, "Whether it gives frames", lambda x: x.is_up),
    "frames": (CounterMetricFamily, "Frames that were tracked", lambda x: x.frames),
    "dropped_frames": (CounterMetricFamily, "Frames that were dropped", lambda x: x.dropped),
    "delay_seconds": (GaugeMetricFamily, "From a frame's arrival to its events", lambda x: x.delay),
}


class SiteMetrics(Collector):
    def __init__(self, site: RunningSite) -> None:
        self._site = site

    def collect(self) -> Iterator[Metric]:
        for name, (kind, meaning, value_of) in _OF_A_CAMERA.items():
            family = kind(f"closeup_camera_{name}", meaning, labels=["camera"])
            for each in self._site.cameras:
                family.add_metric([each.name], value_of(each))
            yield family
        outbox = self._site.outbox
        waiting = GaugeMetricFamily(
            "closeup_outbox_events", "Events that wait", labels=["receiver"]
        )
        discarded = CounterMetricFamily(
            "closeup_outbox_discarded_events", "Events past the outbox's limit", labels=["receiver"]
        )
        for name, length in outbox.lengths.items():
            waiting.add_metric([name], length)
            discarded.add_metric([name], outbox.discarded[name])
        yield from (waiting, discarded)
