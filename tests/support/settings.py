"""A cascade's settings, for the tests of the Python models' logic that need no server."""

from closeup_runtime.models import Model, Models, Role
from closeup_runtime.settings import Classifier, Detector, Fitting, Limits, Route, Settings, Stage

STAGE = Stage("stage", Fitting((8, 8), "stretch"), most_windows=4, instances=2)
WHOLE_BOX = Route(None, [0, 0, 1, 1], 0, 0)
LABELS = ["person", "crane", "cat, tabby", "crane", "[other]"]
SETTINGS = Settings(
    name="c",
    build="0",
    models=Models(
        (
            Model("c_detector", Role.DETECTOR),
            Model("c_find", Role.FIND),
            Model("c_crops", Role.CROPS_DOOR),
            Model("c", Role.FRONT_DOOR),
        )
    ),
    detector=Detector(Fitting((416, 416), "centred"), LABELS, None, 0.3, {2: 0.6}),
    classifiers={"make": Classifier(WHOLE_BOX, STAGE, "classes", ["a", "b"], 2, 0.1)},
    limits=Limits(),
)
