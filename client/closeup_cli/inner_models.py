"""Calls a served cascade's inner models, for the tools that look at one stage at a time."""

from tritonclient.grpc import InferenceServerException, InferInput

from closeup import CloseupError
from closeup._address import Address, Connection
from closeup._grpc import connect
from closeup_runtime.tensors import Array

_TIMEOUT_SECONDS = 300


class InnerModels:
    def __init__(self, url: str, cascade: str) -> None:
        self._triton = connect(Connection(Address.parse(url), {}))
        self._cascade = cascade

    def infer(self, role: str, name: str, sample: Array) -> dict[str, Array]:
        """Sends one UINT8 sample as the input `name` of the model CASCADE_role."""
        model = f"{self._cascade}_{role}"
        tensor = InferInput(name, [1, *sample.shape], "UINT8").set_data_from_numpy(sample[None])
        try:
            reply = self._triton.infer(model, [tensor], client_timeout=_TIMEOUT_SECONDS)
        except InferenceServerException as error:
            raise CloseupError(f"The call to {model} failed: {error.message()}") from error
        return {each.name: reply.as_numpy(each.name)[0] for each in reply.get_response().outputs}

    def close(self) -> None:
        self._triton.close()
