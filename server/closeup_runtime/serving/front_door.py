"""One photo's way through the public model."""

import functools

import numpy as np

from closeup_runtime.contract import document, parameters
from closeup_runtime.contract.errors import RequestError
from closeup_runtime.contract.parameters import Options
from closeup_runtime.serving.call import Call
from closeup_runtime.serving.reception import Services
from closeup_runtime.tensors import Array, text_tensor
from closeup_runtime.uploads import images
from closeup_runtime.uploads.images import Photo

# As pixels, a photo can't break DALI's batch. But they take shared memory, which Triton never
# gives back, so a larger one goes that way only on its last attempt.
_MOST_PIXELS_RESENT = 16_000_000


class FrontDoor:
    def __init__(self, services: Services, cascade: str, given_boxes: str) -> None:
        """The last two are the ensembles with and without the detector."""
        self._services = services
        self._cascade, self._given_boxes = cascade, given_boxes
        self._reader = images.Reader(services.settings.limits)

    def __call__(self, call: Call) -> Array:
        services = self._services
        if parameters.asks_for_description(call.request.parameters):
            # Callers wait for this answer, and Triton knows nothing of our BLS targets.
            if error := services.missing_model():
                raise error
            return text_tensor(document.describe(services.settings))
        options = parameters.parse(call.request.parameters, services.settings)
        photo = self._reader.read_header(call.request.inputs["IMAGE"].item())
        self._check_crops(options, photo)
        with services.admission.running(photo.pixels, call.check):
            result = self._run(call, options, photo)
        services.metrics.objects.observe(document.count_objects(result.item()))
        return result

    def _run(self, call: Call, options: Options, upload: Photo) -> Array:
        services, photo = self._services, upload
        ensemble = self._cascade if options.boxes is None else self._given_boxes
        sent = {"OPTIONS": text_tensor(options.to_json()), "TICKET": text_tensor(call.ticket)}

        def decode_here() -> None:
            nonlocal photo
            if photo is upload:
                services.metrics.fallbacks.increment(1)
                photo = self._reader.decode(upload)

        @functools.cache
        def examine() -> None:
            if upload.pixels <= _MOST_PIXELS_RESENT:
                decode_here()
            elif photo is upload:
                self._reader.load(upload)

        def send() -> Array:
            encoded = np.frombuffer(photo.file, np.uint8)[np.newaxis]
            return services.infer(ensemble, {"ENCODED": encoded, **sent}, "RESULT")

        if not upload.suits_dali:
            decode_here()
        return services.isolation.run(
            lambda: services.attempt(call, photo.pixels, send), examine, prepare_last=decode_here
        )

    def _check_crops(self, options: Options, photo: Photo) -> None:
        # Until it is decoded, a photo may still turn, so either side may be the longer.
        side = max(photo.size_wh)
        corners = np.array([each.box_xyxy for each in options.boxes or []]).reshape(-1, 4)
        sides = np.diff(corners.clip(0, side).reshape(-1, 2, 2), axis=1)[:, 0].clip(0)
        megapixels = np.minimum(sides.prod(axis=1), photo.pixels).sum() / 1e6
        limit = self._services.settings.limits.crop_megapixels
        if megapixels > limit:
            cause = f"the boxes cover {megapixels:,.1f} megapixels, and the limit is {limit:g}"
            raise RequestError("crops_too_large", cause)
