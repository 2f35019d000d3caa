"""Which family an export belongs to, from its metadata and its output."""

from closeup_server.errors import BuildError
from closeup_server.graphs.graph import Network, Size
from closeup_server.networks.detectors.families import FAMILIES
from closeup_server.networks.detectors.family import Family
from closeup_server.networks.exports import adapt
from closeup_server.networks.exports.export import Export

_OTHER_TASKS = {
    "pose": "a pose model",
    "segment": "a segmentation model",
    "obb": "a detector of rotated boxes",
    "classify": "a classifier",
}


def load(export: Export, size_hw: Size) -> Network:
    task = export.metadata.task or "detect"
    if task != "detect":
        kind = _OTHER_TASKS.get(task, f"a model for the task {task!r}")
        raise BuildError(f"{export.path} is {kind}. [detector] needs an export for detection.")
    if export.metadata.head == "RTDETRDecoder":
        raise BuildError(f"{export.path} is an RT-DETR. {_supported()}")
    # Early YOLOv5 exports also give their three raw feature maps.
    outputs = [name for name, dims in export.outputs.items() if len(dims) != 5]
    if len(outputs) != 1:
        raise BuildError(f"{export.path} has the outputs {export.listed_outputs()}. {_supported()}")
    return adapt.to_network(export, size_hw, outputs[0])


def candidates(export: Export, network: Network, named: str | None = None) -> list[Family]:
    """One or more."""
    fitting = [each for each in FAMILIES if each.fits(network)]
    if export.metadata.is_ultralytics and named != "yolox":
        fitting = [each for each in fitting if each.name != "yolox"]
    if not fitting:
        raise BuildError(f"{export.path} gives {[1, *network.output_dims]}. {_supported()}")
    return fitting


def is_certain(fitting: list[Family]) -> bool:
    return len(fitting) == 1 and fitting[0].is_distinctive


def family_of(export: Export, network: Network, named: str | None) -> Family:
    fitting = candidates(export, network, named)
    gives = f"{export.path} gives {[1, *network.output_dims]}"
    choices = " or ".join(f'"{each.name}"' for each in fitting)
    if named is None:
        if not is_certain(fitting):
            raise BuildError(
                f"{gives}, as several kinds of detector do, and its metadata doesn't say which "
                f"it is. If it is one, set detector.family = {choices}."
            )
        return fitting[0]
    allowed = [each for each in fitting if named in each.names]
    if not allowed:
        layouts = " or ".join(each.layout for each in FAMILIES if named in each.names)
        raise BuildError(
            f"{gives}, but a {named} detector gives {layouts} for an image. "
            f"It looks like {choices}."
        )
    return min(allowed, key=lambda each: each.names.index(named))


def _supported() -> str:
    layouts = "".join(f"\n  {each.name:<7} {each.layout}" for each in FAMILIES)
    return (
        "Closeup can't read that as boxes. Pose and segmentation models are not supported. "
        "A detector has one output, with boxes in pixels and scores from 0 to 1, "
        f"in one of these layouts:{layouts}"
    )
