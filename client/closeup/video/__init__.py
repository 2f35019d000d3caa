"""Follows and counts the objects in videos and cameras. Running it needs the [video] extra."""

from closeup._tracking.lines import Line
from closeup._tracking.zones import Zone
from closeup.video.counts import Counts
from closeup.video.job import VideoJob, VideoSummary
from closeup.video.tracker import Tracker

__all__ = ["Counts", "Line", "Tracker", "VideoJob", "VideoSummary", "Zone"]
