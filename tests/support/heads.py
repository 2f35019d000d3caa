"""The outputs of each kind of detector for two known objects, laid out as its exporter does it.

Each function returns an image's outputs by name. They share no code with the families.
"""

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save

HEIGHT, WIDTH = 128, 192
SCALE = np.array([WIDTH, HEIGHT] * 2)
LABELS = ["a", "b", "c"]
BOXES = np.array([[20.0, 30, 80, 100], [110, 10, 180, 60]])
SCORES, CLASS_IDS = np.array([0.9, 0.6]), np.array([2, 0])
# Five for each object: x, y and a score.
POINTS = np.dstack(
    [np.linspace(BOXES[:, :2], BOXES[:, 2:], 5, axis=1), np.tile(np.linspace(0.5, 0.9, 5), (2, 1))]
)


def write(path, outputs, side_input=None, dtype=TensorProto.FLOAT, has_batch=True, has_nms=False):
    """A network that gives these outputs for any image.

    With `side_input = "size"`, the output "boxes" is scaled by that input, as RT-DETR's is.
    """
    constants = {"axes": [1, 2, 3], "zero": np.float32(0), "flat": [-1], "twice": [1, 1, 2]}
    nodes = [
        helper.make_node("Cast", ["x"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("ReduceSum", ["floats", "axes"], ["total"], keepdims=0),
        helper.make_node("Mul", ["total", "zero"], ["zeros"]),
    ]
    inputs = [helper.make_tensor_value_info("x", dtype, [1, 3, HEIGHT, WIDTH])]
    if side_input:
        dims = [1, 2] if side_input == "size" else [1, 64, 64]
        inputs.insert(0, helper.make_tensor_value_info(side_input, TensorProto.INT64, dims))
    zeros = "zeros"
    if has_nms:
        constants |= {"box": np.ones((1, 1, 4), "f"), "score": np.ones((1, 1, 1), "f")}
        nodes += [
            helper.make_node("NonMaxSuppression", ["box", "score"], ["kept"]),
            helper.make_node("Size", ["kept"], ["none"]),
            helper.make_node("Cast", ["none"], ["nothing"], to=TensorProto.FLOAT),
            helper.make_node("Add", ["zeros", "nothing"], [zeros := "still_zeros"]),
        ]
    declared = []
    for name, values in outputs.items():
        kind = TensorProto.FLOAT if values.dtype.kind == "f" else TensorProto.INT64
        constants[f"{name}/values"] = values.astype(np.float32)
        constants[f"{name}/shape"] = [-1] * has_batch + [1] * values.ndim
        nodes.append(helper.make_node("Reshape", [zeros, f"{name}/shape"], [f"{name}/zeros"]))
        nodes.append(helper.make_node("Add", [f"{name}/zeros", f"{name}/values"], [f"{name}/sum"]))
        last = f"{name}/sum"
        if (side_input, name) == ("size", "boxes"):
            constants["second"] = [1]
            nodes += [
                helper.make_node("Cast", ["size"], ["wh"], to=TensorProto.FLOAT),
                helper.make_node("Unsqueeze", ["wh", "second"], ["row"]),
                helper.make_node("Tile", ["row", "twice"], ["whwh"]),
                helper.make_node("Mul", [last, "whwh"], [last := "scaled"]),
            ]
        nodes.append(helper.make_node("Cast", [last], [name], to=kind))
        declared.append(
            helper.make_tensor_value_info(name, kind, [1] * has_batch + [*values.shape])
        )
    used = {name for node in nodes for name in node.input}
    tensors = [numpy_helper.from_array(np.array(x), n) for n, x in constants.items() if n in used]
    graph = helper.make_graph(nodes, "test", inputs, declared, tensors)
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7), path)
    return path


class Rows:
    """A box for each anchor. Two hold the objects, and a third repeats the first."""

    def __init__(self, anchors=1, classes=3, queries=None):
        grid = [
            (x, y, s) for s in (8, 16, 32) for y in range(0, HEIGHT, s) for x in range(0, WIDTH, s)
        ]
        grid = np.repeat(np.array(grid, float), anchors, axis=0)
        self.random = np.random.default_rng(0)
        grid = grid[self.random.choice(len(grid), queries)] if queries else grid
        self.places, self.strides, count = grid[:, :2], grid[:, 2:], len(grid)

        self.xyxy = np.c_[self.places - 1, self.places + self.strides].clip(0)
        self.scores = self.random.uniform(0.001, 0.02, (count, classes))
        self.points = np.tile(np.c_[self.places, np.full(count, 0.1)][:, None], (1, 5, 1))
        # On different levels. A network with queries repeats nothing.
        rows, objects = [count - 3, 7, 9][: 2 if queries else 3], [0, 1, 0][: 2 if queries else 3]
        self.xyxy[rows], self.points[rows] = BOXES[objects], POINTS[objects]
        self.scores[rows, CLASS_IDS[objects] % classes] = [*SCORES, 0.8][: len(rows)]

        self.cxcywh = np.c_[
            (self.xyxy[:, :2] + self.xyxy[:, 2:]) / 2, self.xyxy[:, 2:] - self.xyxy[:, :2]
        ]
        self.best, self.class_ids = self.scores.max(axis=1), self.scores.argmax(axis=1)
        self.xy, self.xys = self.points[..., :2].reshape(count, -1), self.points.reshape(count, -1)
        self.order = np.argsort(-self.best)
        self.objectness = np.sqrt(self.best)[:, None]
        self.given_an_object = self.scores / self.objectness

    def in_strides(self, xy):
        return (xy - np.tile(self.places, xy.shape[1] // 2)) / self.strides

    def by_level(self, **tables):
        """Under names and in an order that tell nothing."""
        parts = [x[self.strides[:, 0] == s] for x in tables.values() for s in (8, 16, 32)]
        return {f"out{n}": parts[i] for n, i in enumerate(self.random.permutation(len(parts)))}

    def masks(self):
        return self.random.normal(size=(len(self.best), 8)), self.random.normal(size=(8, 16, 24))


def logit(probabilities):
    return np.log(probabilities / (1 - probabilities))


def yolov5(scale=1):
    rows = Rows(anchors=3)
    return {"output": np.c_[rows.cxcywh / scale, rows.objectness, rows.given_an_object]}


def yolov5_face(classes=3):
    rows = Rows(anchors=3, classes=classes)
    return {"output": np.c_[rows.cxcywh, rows.objectness, rows.xy, rows.given_an_object]}


def yolov5_segmentation():
    weights, prototypes = Rows(anchors=3).masks()
    return {"output0": np.c_[yolov5()["output"], weights], "output1": prototypes}


def yolov6(classes=3):
    rows = Rows(classes=classes)
    return {"outputs": np.c_[rows.cxcywh, np.ones_like(rows.best), rows.scores]}


def yolov8(scale=1):
    rows = Rows()
    return {"output0": np.c_[rows.cxcywh / scale, rows.scores].T}


def yolov8_segmentation():
    weights, prototypes = Rows().masks()
    return {"output0": np.r_[yolov8()["output0"], weights.T], "output1": prototypes}


def yolov8_in_rows(classes=3):
    rows = Rows(classes=classes)
    return {"output": np.c_[rows.cxcywh, rows.scores]}


def yolov8_pose(has_scores=True):
    rows = Rows()
    return {"output0": np.c_[rows.cxcywh, rows.scores, rows.xys if has_scores else rows.xy].T}


def yolov9():
    """The first output is that of the auxiliary branch."""
    main = yolov8()["output0"]
    return {"output0": main * [[1], [1], [1], [1], [0], [0], [0]], "1876": main}


def yolo26_pose():
    rows = Rows(queries=50)
    return {"output0": np.c_[rows.xyxy, rows.best, rows.class_ids, rows.xys][rows.order]}


def yolo26_segmentation():
    rows = Rows(queries=50)
    weights, prototypes = rows.masks()
    found = np.c_[rows.xyxy, rows.best, rows.class_ids, weights][rows.order]
    return {"output0": found, "output1": prototypes}


def deepstream(classes=3, anchors=1):
    rows = Rows(anchors, classes)
    return {"output": np.c_[rows.xyxy, rows.best, rows.class_ids]}


def early_deepstream():
    rows = Rows()
    ids = rows.class_ids[:, None].astype(float)
    return {"boxes": rows.cxcywh, "scores": rows.best[:, None], "classes": ids}


def yolo_nas(classes=3):
    rows = Rows(classes=classes)
    return {"scores": rows.scores, "boxes": rows.xyxy}


def yolo_nas_with_nms():
    """In the batch format, which fills unused rows with -1."""
    padding = ((0, 8), (0, 0))
    boxes = np.pad(BOXES, padding, constant_values=-1)
    scores, ids = (np.pad(x, padding[0], constant_values=-1) for x in (SCORES, CLASS_IDS))
    return {"count": np.array([2]), "boxes": boxes, "scores": scores, "classes": ids}


def ultraface():
    rows = Rows()
    return {"scores": np.c_[1 - rows.scores.sum(axis=1), rows.scores], "boxes": rows.xyxy / SCALE}


def detr():
    rows = Rows(queries=50)
    logits = np.log(np.c_[rows.scores, 1 - rows.scores.sum(axis=1)]) + 3
    return {"logits": logits, "pred_boxes": rows.cxcywh / SCALE}


def rf_detr(spare=None, classes=3):
    """`spare` is the place of a column that is no class."""
    rows = Rows(queries=50, classes=classes)
    logits = logit(rows.scores)
    logits = logits if spare is None else np.insert(logits, spare, -8, axis=1)
    return {"dets": rows.cxcywh / SCALE, "labels": logits}


def rt_detr():
    rows = Rows(queries=50)
    found = {"labels": rows.class_ids, "boxes": rows.xyxy / SCALE, "scores": rows.best}
    return {name: each[rows.order] for name, each in found.items()}


def ultralytics_rt_detr():
    rows = Rows(queries=50)
    return {"output0": np.c_[rows.cxcywh / SCALE, rows.scores]}


def yunet():
    rows = Rows(classes=1)
    boxes = np.c_[rows.in_strides(rows.cxcywh[:, :2]), np.log(rows.cxcywh[:, 2:] / rows.strides)]
    # The score is the root of their product.
    both = {"cls": rows.scores**0.5, "obj": rows.scores**1.5}
    return rows.by_level(**both, bbox=boxes, kps=rows.in_strides(rows.xy))


def scrfd(has_points=True):
    rows = Rows(anchors=2, classes=1)
    distances = rows.in_strides(rows.xyxy) * [-1, -1, 1, 1]
    points = {"kps": rows.in_strides(rows.xy)} if has_points else {}
    return rows.by_level(score=rows.scores, bbox=distances, **points)
