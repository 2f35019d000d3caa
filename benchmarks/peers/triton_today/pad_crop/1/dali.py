from nvidia.dali import fn, pipeline_def, types
from nvidia.dali.data_node import DataNode
from nvidia.dali.plugin.triton import autoserialize


@autoserialize
@pipeline_def(batch_size=1, num_threads=1, device_id=None)
def pad_crop() -> DataNode:
    padded = fn.external_source(name="PADDED", dtype=types.UINT8, ndim=3, layout="HWC")
    size = fn.external_source(name="SIZE", dtype=types.FLOAT, ndim=1)
    bgr = fn.resize(padded, roi_start=[0, 0], roi_end=size, size=[224, 224], antialias=False)
    rgb = fn.color_space_conversion(bgr, image_type=types.BGR, output_type=types.RGB)
    return fn.crop_mirror_normalize(
        rgb, mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]
    )
