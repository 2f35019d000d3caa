"""Tells a detector's second box around one object from a second object in the same place."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from closeup._boxes import iou, share_inside
from closeup._objects import DetectedObject
from closeup._tracking import appearance
from closeup._tracking.tracklets import Detection, Tracklet
from closeup._types import Array

# The server's own limit for two labels. A rider and a motorcycle stay below it.
_ANY_LABEL_IOU, _SAME_LABEL_IOU = 0.85, 0.7
# Shares of a box that lie in another.
_INSIDE, _ATTACHED = 0.8, 0.1
# In IoU, and as a share of the other's score.
_BETTER_FIT, _FAINT = 0.1, 2 / 3
# A piece of an object is detected by itself for less long than this.
PIECE_SECONDS = 0.5


def merged(objects: Sequence[DetectedObject], pixels: Array) -> list[Detection]:
    """One detection for each object. `objects` come best first."""
    boxes = np.array([each.box for each in objects], float).reshape(-1, 4)
    class_ids = np.array([each.class_id for each in objects])
    limits = np.where(class_ids[:, np.newaxis] == class_ids, _SAME_LABEL_IOU, _ANY_LABEL_IOU)
    are_one = iou(boxes[:, np.newaxis], boxes) > limits
    return [
        Detection(
            found,
            boxes[index],
            appearance.colours(pixels, found.box),
            {found.class_id, *class_ids[are_one[index]].tolist()},
        )
        for index, found in enumerate(objects)
        if not are_one[index, :index].any()
    ]


def rejoined(
    tracklet: Tracklet, match: Detection, others: Sequence[Detection], pixels: Array
) -> tuple[Detection, Detection] | None:
    """The whole and the other piece, if the detector has split a track's object in two.

    That happens to a pickup's cab and bed. Two objects that had shared a box stay split.
    """
    expected = tracklet.motion.box
    for piece in others:
        if (
            tracklet.class_counts[piece.found.class_id]
            and share_inside(piece.box, expected) > _INSIDE
        ):
            both = np.array([match.box, piece.box])
            box = np.concatenate([both[:, :2].min(axis=0), both[:, 2:].max(axis=0)])
            if iou(box, expected) > iou(match.box, expected) + _BETTER_FIT:
                found = replace(match.found, box=tuple(box.tolist()))
                colours = appearance.colours(pixels, found.box)
                return Detection(found, box, colours, match.class_ids, is_joined=True), piece
    return None


def may_be_a_piece(detection: Detection, tracklets: Sequence[Tracklet], time: float) -> bool:
    """Whether it lies on the object of a track that is in view and has had its label.

    A faint detection, as of a load on a roof, need only reach onto an object that is much surer.
    """
    return any(
        share_inside(detection.box, each.detection.box)
        > (_ATTACHED if detection.found.score < _FAINT * each.found.score else _INSIDE)
        for each in tracklets
        if each.seen == time and each.class_counts[detection.found.class_id]
    )


def shadows(new: Tracklet, confirmed: Sequence[Tracklet]) -> bool:
    """Whether a new track may be a piece of an older one's object, or a second box around it."""
    if new.seen - new.start >= PIECE_SECONDS:
        box = new.detection.box
        confirmed = [x for x in confirmed if iou(box, x.detection.box) > _SAME_LABEL_IOU]
    return may_be_a_piece(new.detection, confirmed, new.seen)


def lies_within(detection: Detection, tracklets: Sequence[Tracklet], time: float) -> bool:
    """Whether it lies inside the box of a track that is in view and has had its label."""
    return any(
        share_inside(detection.box, each.detection.box) > _INSIDE
        for each in tracklets
        if each.seen == time and each.class_counts[detection.found.class_id]
    )
