"""How well a track and what is seen now fit each other. 0 means that they don't."""

import numpy as np

from closeup._boxes import centres, grown, iou, sizes
from closeup._tracking import appearance
from closeup._tracking.tracklets import Detection, Sighting, Tracklet
from closeup._types import Array

# Another label makes a match less likely, but labels flicker.
_OTHER_LABEL = 0.8
_MOST_DOUBT = 0.5
# For an object that has stayed in its place, and for one that has moved its own length.
_MOST_COLOUR_DISTANCES, _MOST_GROWTHS = (0.2, 0.4), (1.5, 2.5)
# In lengths of the object: from one frame to the next, and from the way that it was going.
_LONGEST_LEAP, _WIDEST_DETOUR = 3, 1
# In lengths a second.
_SLOW = 0.5


def of_overlaps(tracklets: list[Tracklet], detections: list[Detection], least_iou: float) -> Array:
    """The fit of each track and detection, by where the track's motion has taken it."""
    boxes = np.array([each.box for each in detections])
    expected = np.array([each.motion.box for each in tracklets])[:, np.newaxis]
    # Both boxes grow with the doubt, so that they still meet when frames lie far apart.
    doubts = np.minimum([[[each.motion.doubt]] for each in tracklets], _MOST_DOUBT)
    overlaps = iou(grown(expected, doubts), grown(boxes, doubts))
    labels = [[x.found.class_id] for x in tracklets], [x.found.class_id for x in detections]
    weights = np.where(np.equal(*labels), 1, _OTHER_LABEL) * [x.found.score for x in detections]
    gains: Array = weights * overlaps * (overlaps >= least_iou)
    return gains


def of_a_leap(tracklet: Tracklet, detection: Detection) -> float:
    """The fit of a detection and a track of one frame, whose speed is not known yet."""
    size = np.maximum(tracklet.size, sizes(detection.box))
    lengths = np.linalg.norm(centres(detection.box) - centres(tracklet.detection.box)) / size.max()
    if lengths > _LONGEST_LEAP or _growth(tracklet.size, sizes(detection.box)) > _MOST_GROWTHS[1]:
        return 0
    return look_alike(tracklet, detection) / (1 + float(lengths))


def of_a_return(lost: Tracklet, new: Tracklet) -> float:
    """The fit of a lost track and one that began later.

    The last boxes of an object that goes behind a wall give a wrong size and speed. So it is also
    sought from its last full view.
    """
    if new.start <= lost.seen or not look_alike(lost, new.detection):
        return 0
    full, last = lost.full_view, lost.last_view
    # A box that has shrunk on both sides has receded instead.
    was_cut = _growth(full.size, last.size) <= _MOST_GROWTHS[0]
    is_ahead = (centres(new.first_box) - last.centre) @ full.velocity > 0
    return max(_of_a_way(last, new), _of_a_way(full, new) if was_cut and is_ahead else 0)


def _of_a_way(start: Sighting, new: Tracklet) -> float:
    """The fit of a path out of sight, on which an object may stop or go twice as fast."""
    size = np.maximum(start.size, new.size)
    before, now = start.velocity / size, new.motion.velocity / size
    way = before * (new.start - start.time)
    growth = np.interp(np.linalg.norm(way), (0, 1), _MOST_GROWTHS)
    if _growth(start.size, sizes(new.detection.box)) > growth:
        return 0
    # What comes the opposite way, or much faster, is more likely another object.
    if before @ now < -(_SLOW**2) or np.linalg.norm(now) > 2 * (np.linalg.norm(before) + _SLOW):
        return 0
    offset = (centres(new.first_box) - start.centre) / size
    share = np.clip(offset @ way / max(way @ way, 1e-9), 0, 2)
    if np.linalg.norm(offset - share * way) > _WIDEST_DETOUR:
        return 0
    return 1 / (1 + float(np.linalg.norm(offset - way)))


def look_alike(tracklet: Tracklet, detection: Detection) -> bool:
    """Whether the colours agree. More may change if the object has moved."""
    moved = np.linalg.norm(
        (centres(detection.box) - centres(tracklet.detection.box)) / tracklet.size
    )
    limit = np.interp(moved, (0, 1), _MOST_COLOUR_DISTANCES)
    return bool(appearance.distance(tracklet.colours, detection.colours) <= limit)


def _growth(a: Array, b: Array) -> float:
    """The ratio of two sizes, by the side that agrees best. A wall may cut the other."""
    return float(np.maximum(a / b, b / a).min())
