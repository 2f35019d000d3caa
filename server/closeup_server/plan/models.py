"""Names the Triton models that a cascade is made of."""

from closeup_runtime.models import Model, Models, Role
from closeup_server.plan.cascade_plan import Plan
from closeup_server.plan.sizing import Device


def of(plan: Plan, device: Device) -> Models:
    is_needed = {
        Role.PREPROCESS: True,
        Role.DETECTOR_NETWORK: plan.detector.execution.accelerator == "tensorrt",
        Role.DETECTOR: True,
        Role.TO_HOST: device == "gpu",
        Role.FIND: True,
    }
    models = [Model(f"{plan.name}_{role}", role) for role in is_needed if is_needed[role]]
    for stage in plan.classifiers:
        roles = (Role.CROP, Role.NETWORK, Role.STAGE)
        models += (Model(f"{plan.name}_{role}_{stage}", role, stage) for role in roles)
    if plan.classifiers:
        models.append(Model(f"{plan.name}_{Role.CROPS_DOOR}", Role.CROPS_DOOR))
    return Models((*models, Model(plan.name, Role.FRONT_DOOR)))
