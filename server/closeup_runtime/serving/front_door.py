"""One photo's way through the public model."""

import ctypes
import functools

import numpy as np

from closeup_runtime.cascade import tiles
from closeup_runtime.contract import document, options
from closeup_runtime.contract.document import Findings
from closeup_runtime.contract.errors import RequestError
from closeup_runtime.contract.options import Options
from closeup_runtime.serving import metrics
from closeup_runtime.serving.call import Call
from closeup_runtime.serving.reception import Services
from closeup_runtime.uploads import images
from closeup_runtime.uploads.images import Photo

# As pixels, a photo can't break DALI's batch. But they take shared memory, which Triton never
# gives back, so a larger one goes that way only on its last attempt.
_MOST_PIXELS_RESENT = 16_000_000


class FrontDoor:
    def __init__(self, services: Services) -> None:
        self._services = services
        images.set_up_pillow(services.settings.limits)
        self._reader = images.Reader(services.settings.limits)

    def __call__(self, call: Call) -> str:
        services, given = self._services, call.request.parameters
        if options.asks_for_description(given, services.settings):
            # Callers wait for this answer, and Triton knows nothing of our BLS targets.
            if error := services.missing_model():
                raise error
            return document.describe(services.settings)
        asked = options.for_a_photo(given, services.settings)
        photo = self._reader.read_header(call.request.inputs["IMAGE"].item())
        if asked.boxes:
            self._check_crops([each.box_xyxy for each in asked.boxes], photo)
        if asked.boxes is None and (tiling := services.settings.detector.tiling):
            tiles.check(photo.size_hw, tiling.side, services.settings.limits)
        with services.admission.running(photo.pixels, call.check):
            try:
                findings = self._run(call, asked, photo)
            finally:
                if photo.pixels > _MOST_PIXELS_RESENT:
                    # If Pillow had to decode it, the C library would keep that memory for good.
                    ctypes.CDLL(None).malloc_trim(0)
        services.metrics.observe(metrics.OBJECTS, len(findings.objects))
        return document.write(services.settings, findings)

    def _run(self, call: Call, asked: Options, upload: Photo) -> Findings:
        services, photo = self._services, upload

        def decode_here() -> None:
            nonlocal photo
            if photo is upload:
                services.metrics.add(metrics.FALLBACKS)
                photo = self._reader.decode(upload)

        @functools.cache
        def examine() -> None:
            if upload.pixels <= _MOST_PIXELS_RESENT:
                decode_here()
            elif photo is upload:
                self._reader.load(upload)

        def send() -> Findings:
            return services.dispatcher.photo(photo.file, photo.size_hw, asked, call.check)

        if not upload.suits_dali:
            decode_here()
        return services.isolation.run(
            lambda: services.attempt(call, photo.pixels, send), examine, prepare_last=decode_here
        )

    def _check_crops(self, boxes_xyxy: list[list[float]], photo: Photo) -> None:
        # Until it is decoded, a photo may still turn, so either side may be the longer.
        corners = np.clip(boxes_xyxy, 0, max(photo.size_wh))
        sides = np.diff(corners.reshape(-1, 2, 2), axis=1)[:, 0].clip(0)
        megapixels = np.minimum(sides.prod(axis=1), photo.pixels).sum() / 1e6
        limit = self._services.settings.limits.crop_megapixels
        if megapixels > limit:
            cause = f"the boxes cover {megapixels:,.1f} megapixels, and the limit is {limit:g}"
            raise RequestError("crops_too_large", cause)
