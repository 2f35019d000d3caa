"""Names the Triton models that a cascade is made of."""

from closeup_runtime.models import Model, Models, Role
from closeup_server.config import Layout
from closeup_server.plan.cascade_plan import Plan
from closeup_server.plan.detector_plan import DetectorPlan
from closeup_server.plan.sizing import Device


def of(plan: Plan, device: Device) -> Models:
    """Those of the ensemble. In the fused layout they are its steps."""
    roles = [(Role.PREPROCESS, "")]
    if plan.detector:
        to_host = [Role.TO_HOST] if (device, plan.layout) == ("gpu", "ensemble") else []
        chain = [*_before_nms(plan.detector, plan.layout), Role.DETECTOR, *to_host]
        tiles = [Role.TILE_CROP, Role.TILES] if plan.tiles else []
        roles += ((role, "") for role in (*chain, Role.FIND, *tiles))
    for name, part in plan.parts.items():
        before_nms = _before_nms(part.detector, plan.layout)
        roles += ((x, name) for x in (Role.CROP, *before_nms, Role.PART, Role.STAGE))
    for name in plan.classifiers:
        roles += ((role, name) for role in (Role.CROP, Role.NETWORK, Role.STAGE))
    models = [Model("_".join(filter(None, (plan.name, *each))), *each) for each in roles]
    return Models((*models, *_doors(plan)))


def around_steps(plan: Plan) -> Models:
    """The models that Triton loads in the fused layout."""
    return Models((Model(f"{plan.name}_{Role.INSPECT}", Role.INSPECT), *_doors(plan)))


def _doors(plan: Plan) -> list[Model]:
    crops = [Model(f"{plan.name}_{Role.CROPS_DOOR}", Role.CROPS_DOOR)] if plan.classifiers else []
    return [*crops, Model(plan.name, Role.FRONT_DOOR)]


def _before_nms(detector: DetectorPlan, layout: Layout) -> list[Role]:
    if detector.decoder:
        return [Role.DETECTOR_NETWORK, Role.DECODER]
    if layout == "fused":
        return [Role.DETECTOR_NETWORK] if detector.has_nms_in_a_graph else []
    return [Role.DETECTOR_NETWORK] if detector.execution.accelerator == "tensorrt" else []
