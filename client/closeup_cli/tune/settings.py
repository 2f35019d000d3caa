"""The ways to run one network that this machine supports."""

from typing import NamedTuple

from closeup_server.config import Precision
from closeup_server.plan.execution import Execution


class Setting(NamedTuple):
    precision: Precision = "fp32"
    accelerator: str | None = None
    trims_padding: bool = False

    def __str__(self) -> str:
        runtime = "OpenVINO " if self.accelerator else ""
        return f"{runtime}{self.precision.upper()}{', least padding' * self.trims_padding}"


PLAIN = Setting()
# From the nearest to FP32 to the farthest.
_OTHERS = (
    Setting("fp32", "openvino"),
    Setting("bf16", "openvino"),
    Setting("int8"),
    Setting("int8", "openvino"),
)


def supported() -> list[Setting]:
    return [x for x in _OTHERS if not Execution(x.precision, x.accelerator).lacking_here("")]
