"""The list of the families."""

from closeup_server.networks.detectors import (
    deepstream,
    detr,
    end_to_end,
    obb,
    rt_detr,
    scrfd,
    ssd,
    yolov5,
    yolov5_face,
    yolov6,
    yolov8,
    yolox,
    yunet,
)

# Those that an ONNX file can belong to.
FAMILIES = (
    *(yolox.FAMILY, yolox.DECODED, yolov5.FAMILY, yolov5_face.FAMILY),
    *(yolov6.FAMILY, yolov6.FIRST_VERSION, yolov8.FAMILY, yolov8.IN_ROWS),
    *(end_to_end.FAMILY, deepstream.FAMILY, obb.FAMILY, obb.FINISHED),
    *(detr.EXPORTED, rt_detr.FAMILY, rt_detr.ONE_OUTPUT),
    *(ssd.FAMILY, ssd.IN_PIXELS, ssd.WITH_NMS, yunet.FAMILY, scrfd.FAMILY),
)
# What `family` can be in closeup.toml.
NAMES = tuple(dict.fromkeys(name for each in FAMILIES for name in each.all_names))
