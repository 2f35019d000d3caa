"""Networks that fail, or never return, on a picture of one pure colour."""

import onnx

from support import networks

# A value of 255 in the classifiers' input.
_FULL = 2.0


def set_in_classifier(path, *, breaks_on, hangs_on, gives_nan_on):
    """Each is a channel. The first two happen to the whole batch."""
    model = onnx.load(path)
    output = model.graph.output[0].name
    _rename(model, output, "healthy")
    body = f"""
        pooled_ = GlobalAveragePool(images)  means_ = Flatten(pooled_)
        away = Sub(means_, full)  distance = Abs(away)  room = Sub(distance, near)
        a = Gather <axis = 1> (room, breaks_on)  a_full = Less(a, one_zero)
        index = Cast <to = 7> (a_full)  picked = Gather(one_zero, index)
        b = Gather <axis = 1> (room, gives_nan_on)  root = Sqrt(b)  nan_or_zero = Sub(root, root)
        c = Gather <axis = 1> (room, hangs_on)  c_least = ReduceMin <keepdims = 0> (c)
        go = Less(c_least, zero)
        spun = Loop(forever, go, one_zero) <body = spin (int64 i, bool on, float[1] x)
            => (bool still, float[1] y) {{ still = Identity(on)  y = Identity(x) }}>
        extra = Sum(picked, nan_or_zero, spun)  {output} = Add(healthy, extra)
    """
    channels = {"breaks_on": [breaks_on], "hangs_on": [hangs_on], "gives_nan_on": [gives_nan_on]}
    numbers = {"full": _FULL, "near": 0.01, "zero": 0.0, "one_zero": [0.0], "forever": 2**62}
    trap = onnx.load(networks.save(path, [1], body, **numbers, **channels))
    model.graph.node.extend(trap.graph.node)
    model.graph.initializer.extend(trap.graph.initializer)
    onnx.save(model, path)


def _rename(model, old, new):
    for node in model.graph.node:
        node.output[:] = [new if name == old else name for name in node.output]
