"""The way of photos through the public model."""

import ctypes
from collections.abc import Generator, Sequence
from dataclasses import replace

import numpy as np

from closeup_runtime.cascade import tiles
from closeup_runtime.cascade.runner import Check, Upload
from closeup_runtime.contract import document, masks, options
from closeup_runtime.contract.errors import RequestError
from closeup_runtime.contract.options import Options
from closeup_runtime.serving import metrics
from closeup_runtime.serving.call import Call
from closeup_runtime.serving.metrics import Metrics
from closeup_runtime.serving.reception import Services
from closeup_runtime.serving.task import Task
from closeup_runtime.uploads import images
from closeup_runtime.uploads.images import Photo

# As pixels, a photo can't break DALI's batch. But in the ensemble they take shared memory, which
# Triton never gives back, so a larger one goes that way only on its last attempt.
_MOST_PIXELS_RESENT = 16_000_000


class PhotoTask(Task):
    def __init__(
        self, call: Call, photo: Photo, asked: Options, reader: images.Reader, counts: Metrics
    ) -> None:
        super().__init__(call, photo.pixels)
        self.photo, self.options, self.goes_alone = photo, asked, not photo.suits_dali
        self._reader, self._metrics = reader, counts
        self._is_decoded = self._is_examined = False

    def prepare(self) -> None:
        if not self.photo.suits_dali:
            self._decode_here()

    def examine(self) -> None:
        if self.pixels <= _MOST_PIXELS_RESENT:
            self._decode_here()
        elif not self._is_decoded and not self._is_examined:
            self._is_examined = True
            self._reader.load(self.photo)

    def prepare_last(self) -> None:
        self._decode_here()

    def clean_up(self) -> None:
        # Its bitmap must not outlive its place among the pixels in flight.
        self.photo = replace(self.photo, file=b"")
        if self.pixels > _MOST_PIXELS_RESENT:
            # If Pillow had to decode it, the C library would keep that memory for good.
            ctypes.CDLL(None).malloc_trim(0)

    def _decode_here(self) -> None:
        if not self._is_decoded:
            self._metrics.add(metrics.FALLBACKS)
            self.photo, self._is_decoded = self._reader.decode(self.photo), True


class FrontDoor:
    def __init__(self, services: Services) -> None:
        self._services = services
        images.set_up_pillow(services.settings.limits)
        self._reader = images.Reader(services.settings.limits)
        self._defaults = options.for_a_photo({}, services.settings)

    def read(self, call: Call) -> PhotoTask | str:
        services, given = self._services, call.request.parameters
        # Triton itself refuses this only where the model has no dynamic batcher.
        if (count := call.request.inputs["IMAGE"].size) != 1:
            cause = f"IMAGE holds {count} photos; send each in a request of its own"
            raise RequestError("request_malformed", cause)
        if options.asks_for_description(given, services.settings):
            # Callers wait for this answer, and Triton knows nothing of our BLS targets.
            if error := services.missing_model():
                raise error
            return document.describe(services.settings)
        asked = self._defaults if given == {} else options.for_a_photo(given, services.settings)
        photo = self._reader.read_header(call.request.inputs["IMAGE"].item())
        if asked.masks:
            masks.check_size(photo.size_hw)
        if asked.boxes:
            self._check_crops([each.box_xyxy for each in asked.boxes], photo)
        if asked.boxes is None and (tiling := services.settings.detector.tiling):
            tiles.check(photo.size_hw, tiling.side, services.settings.limits)
        return PhotoTask(call, photo, asked, self._reader, services.metrics)

    def run(
        self, tasks: Sequence[PhotoTask], check: Check
    ) -> Generator[tuple[Task, str], None, None]:
        services = self._services
        uploads = [Upload(each.photo.file, each.photo.size_hw) for each in tasks]
        for place, findings in services.dispatcher.photos(
            uploads, [x.options for x in tasks], check
        ):
            services.metrics.observe(metrics.OBJECTS, len(findings.objects))
            task = tasks[place]
            yield task, document.write(services.settings, findings, task.options.masks)

    def _check_crops(self, boxes_xyxy: list[list[float]], photo: Photo) -> None:
        # Until it is decoded, a photo may still turn, so either side may be the longer.
        corners = np.clip(boxes_xyxy, 0, max(photo.size_wh))
        sides = np.diff(corners.reshape(-1, 2, 2), axis=1)[:, 0].clip(0)
        megapixels = np.minimum(sides.prod(axis=1), photo.pixels).sum() / 1e6
        limit = self._services.settings.limits.crop_megapixels
        if megapixels > limit:
            cause = f"the boxes cover {megapixels:,.1f} megapixels, and the limit is {limit:g}"
            raise RequestError("crops_too_large", cause)
