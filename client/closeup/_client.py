"""The synchronous client."""

import json
from collections.abc import Iterable
from typing import Self

from closeup._request import ImageSource, encode_parameters, read_image
from closeup._results import Result


class Client:
    """A connection to a Closeup cascade. Threads may share it.

    >>> with Client("grpc://localhost:8001") as client:
    ...     result = client.predict("dog.jpg")
    """

    def __init__(
        self, url: str = "grpc://localhost:8001", *, model: str = "closeup", timeout: float = 120
    ) -> None:
        """`model` is the cascade's name, and `timeout` the seconds that one call may take."""
        # gRPC and NumPy load only now, which keeps `closeup --help` quick.
        from closeup._grpc import GrpcTransport

        self._transport = GrpcTransport(url)
        self._model = model
        self._timeout = timeout

    def predict(
        self,
        image: ImageSource,
        *,
        min_score: float | None = None,
        classes: str | Iterable[str] | None = None,
        max_objects: int | None = None,
        classifiers: str | Iterable[str] | None = None,
        top_k: int | None = None,
        **per_classifier: float,
    ) -> Result:
        """Finds and classifies the objects in a photo: a path, its bytes, or a binary file.

        A keyword that is left out takes the server's value. One classifier's own parameters are
        written `**{"imagenet.top_k": 5, "imagenet.min_score": 0.1}`.
        """
        for key in per_classifier:
            if "." not in key:
                raise TypeError(f"predict() got an unexpected keyword argument {key!r}")
        parameters = encode_parameters(
            {
                "min_score": min_score,
                "classes": classes,
                "max_objects": max_objects,
                "classifiers": classifiers,
                "top_k": top_k,
                **per_classifier,
            }
        )
        document = self._transport.infer(self._model, read_image(image), parameters, self._timeout)
        return Result.from_dict(json.loads(document))

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()
