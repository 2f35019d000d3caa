"""A cascade with every shape that a data set can hold, and a photo for it."""

import json

from support import cascades, heads, networks, photos, shapes

# YAML would take the first for false, and Label Studio a part of the second for a variable.
ODD_LABELS = ["no", '$5 <b> & "l\'été": #猫', "007"]
# Two discs of one colour are one object in two pieces.
_PICTURE = shapes.discs((640, 480), red=(40, 60, 200, 220), green=(240, 200, 624, 456))
_PICTURE.paste(photos.COLOURS["red"], (60, 260, 160, 320))
PHOTO = photos.encode(_PICTURE)

_CONFIG = f"""
[detector]
model = "paint.onnx"
labels = {json.dumps(networks.PAINT_LABELS)}
classes = ["red", "green"]
if_empty = "photo"

[parts.ship]
model = "ships.onnx"
of = "green"

[parts.pose]
model = "pose.onnx"
labels = {json.dumps([ODD_LABELS[1], ODD_LABELS[2], ODD_LABELS[0]], ensure_ascii=False)}
of = "green"

[classifiers.level]
model = "level.onnx"
labels = {json.dumps([f"level {n}" for n in range(256)])}
classes = "red"
min_size = 50
mean = 0.5
std = 0.25
color_order = "rgb"
interpolation = "linear"
"""


def write_config(folder):
    shapes.paint_segmenter(folder / "paint.onnx")
    shapes.ship_detector(folder / "ships.onnx")
    poses = heads.yolov8_pose()
    poses["output0"][-1] *= 0.5  # The last point is hidden.
    heads.write(folder / "pose.onnx", poses)
    networks.with_metadata(folder / "pose.onnx", task="pose", kpt_shape=[heads.POINTS.shape[1], 3])
    networks.level_classifier(folder / "level.onnx", channel=0)
    (folder / "closeup.toml").write_text(_CONFIG)
    return folder / "closeup.toml"


def serve(config_file):
    return cascades.serve(cascades.build(config_file, layout="fused"))
