"""A detector's served graph, run without a server."""

import numpy as np

from closeup.accuracy.check.plain_detector import PlainObject
from closeup_runtime.cascade import windows
from closeup_runtime.cascade.heads import boxes
from closeup_runtime.engines.onnx_runtime import OnnxRuntimeSession
from closeup_runtime.settings import Selection
from closeup_server.build import served_graphs


def served_objects(plan, tensor, rgb):
    """`tensor` is the detector's input for the photo `rgb`."""
    (network,) = served_graphs.detector(plan, True, 20)
    session = OnnxRuntimeSession(network.model.SerializeToString(), 1)
    # Second in a batch, after a blank image.
    batch = np.stack([np.zeros_like(tensor), tensor] if network.batches else [tensor])
    rows = session.run(["OUTPUT"], {"TENSOR": batch})[0][-1]
    assert rows.shape == network.output_dims == (len(rows), plan.fields.width)

    height, width, _ = rgb.shape
    window = windows.onto_all((height, width), plan.fitting(None))
    selection = Selection(
        plan.min_score, plan.class_min_scores, plan.class_ids, 20, plan.drops_doubles
    )
    ((found, _),) = boxes.read(
        rows[None], window, windows.all_of((height, width)), [selection], plan.reader
    )
    return [
        PlainObject(x.box_xyxy, x.class_id, plan.labels[x.class_id], x.score, 0, x.points or ())
        for x in found
    ]
