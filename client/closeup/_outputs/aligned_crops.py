"""Cuts crops as a classifier that aligns saw them."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from closeup import Classifier, CloseupError, DetectedObject
from closeup_runtime.cascade import alignment
from closeup_runtime.settings import Size


@dataclass(frozen=True)
class Aligner:
    template: alignment.Points
    size_hw: Size

    def crop(self, picture: Image.Image, found: DetectedObject) -> Image.Image | None:
        """The aligned crop, black outside the photo. None if its points make no picture."""
        window = alignment.onto(found.points, self.template, self.size_hw) if found.points else None
        if window is None:
            return None
        matrix = np.ravel(window)
        return picture.transform(
            self.size_hw[::-1],
            Image.Transform.PERSPECTIVE,
            (matrix[:8] / matrix[8]).tolist(),
            Image.Resampling.BILINEAR,
        )


def aligner_for(classifier: Classifier) -> Aligner | None:
    """A classifier's aligner, or None if it sees plain boxes."""
    if not classifier.aligns:
        return None
    if not (classifier.template and classifier.size):
        raise CloseupError(
            "This server doesn't say how it aligns the crops. Build its repository again."
        )
    height, width = classifier.size
    return Aligner(classifier.template, (height, width))
