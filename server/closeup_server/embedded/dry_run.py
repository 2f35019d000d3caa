"""Sends work through the Python models, which Triton can't warm: BLS is refused during a load."""

from pathlib import Path

import numpy as np
from tritonclient.grpc import InferenceServerClient, InferInput
from tritonclient.utils import np_to_triton_dtype

from closeup_runtime import parameters
from closeup_runtime.settings import MAX_OBJECTS, Settings
from closeup_runtime.tensors import Tensors, text_tensor

_TIMEOUT_SECONDS = 300


def run(address: str, repository: Path, model: str) -> None:
    """Raises InferenceServerException if any stage fails."""
    photo = (repository / f"{model}_preprocess/warmup/gradient.jpg").read_bytes()
    with InferenceServerClient(address, channel_args=[("grpc.enable_http_proxy", 0)]) as client:

        def send(name: str, inputs: Tensors) -> None:
            tensors = [
                InferInput(key, each.shape, np_to_triton_dtype(each.dtype)).set_data_from_numpy(
                    each
                )
                for key, each in inputs.items()
            ]
            client.infer(name, tensors, client_timeout=_TIMEOUT_SECONDS)

        send(model, {"IMAGE": np.array([[photo]], dtype=object)})
        # No photo is sure to hold an object for every detector, so one is made up.
        send(f"{model}_dispatch", one_object(Settings.read(repository / model / "1")))


def one_object(settings: Settings) -> Tensors:
    whole = [0, 0, 32, 32]
    choices = [
        *(each.route.class_ids for each in settings.classifiers.values()),
        settings.class_ids,
    ]
    class_id = next(filter(None, choices), [0])[0]
    return {
        "IMAGE": np.zeros((1, 32, 32, 3), np.uint8),
        "PLACEMENT": np.array([whole], np.int32),
        "BOXES": np.full((1, MAX_OBJECTS, 4), whole, np.float32),
        "SCORES": np.ones((1, MAX_OBJECTS), np.float32),
        "CLASS_IDS": np.full((1, MAX_OBJECTS), class_id, np.int32),
        "COUNT": np.ones((1, 1), np.int32),
        "CUTOFF": np.zeros((1, 1), np.float32),
        "OPTIONS": text_tensor(parameters.parse({}, settings).to_json()),
    }
