"""Names the Triton models that a cascade is made of."""

from closeup_runtime.models import Model, Models, Role
from closeup_server.plan.cascade_plan import Plan
from closeup_server.plan.detector_plan import DetectorPlan
from closeup_server.plan.sizing import Device


def of(plan: Plan, device: Device) -> Models:
    roles = [(Role.PREPROCESS, "")]
    if plan.detector:
        chain = [*_before_nms(plan.detector), Role.DETECTOR, *[Role.TO_HOST] * (device == "gpu")]
        tiles = [Role.TILE_CROP, Role.TILES] if plan.tiles else []
        roles += ((role, "") for role in (*chain, Role.FIND, *tiles))
    for name, part in plan.parts.items():
        roles += (
            (x, name) for x in (Role.CROP, *_before_nms(part.detector), Role.PART, Role.STAGE)
        )
    for name in plan.classifiers:
        roles += ((role, name) for role in (Role.CROP, Role.NETWORK, Role.STAGE))
    models = [Model("_".join(filter(None, (plan.name, *each))), *each) for each in roles]
    if plan.classifiers:
        models.append(Model(f"{plan.name}_{Role.CROPS_DOOR}", Role.CROPS_DOOR))
    return Models((*models, Model(plan.name, Role.FRONT_DOOR)))


def _before_nms(detector: DetectorPlan) -> list[Role]:
    if detector.decoder:
        return [Role.DETECTOR_NETWORK, Role.DECODER]
    return [Role.DETECTOR_NETWORK] if detector.execution.accelerator == "tensorrt" else []
