"""Watches a site's cameras, and sends events as they happen. It needs the [watch] extra."""

from closeup.watch.events import Event
from closeup.watch.job import WatchJob

__all__ = ["Event", "WatchJob"]
