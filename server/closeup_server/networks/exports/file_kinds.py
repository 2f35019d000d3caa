"""What people give in place of an ONNX file, and how to get one from it."""

import re
from pathlib import Path

_FROM_PYTORCH = (
    "Export it with `yolo export model=FILE format=onnx` if it is Ultralytics', "
    "or else with torch.onnx.export."
)
_FROM_TENSORFLOW = "Convert it with tf2onnx."
_ENGINE = (
    "a TensorRT engine, which can't be converted back. Give the ONNX file that it was built from, "
    "or export the original weights again."
)

# A pattern for the file's first bytes, and what that file is.
_BY_CONTENT = {
    rb"\Z": "an empty file. Download or export it again.",
    rb"version https://git-lfs": "a Git LFS pointer. Run `git lfs pull` to fetch the real file.",
    rb"\s*<(?i:!doctype|html)": "a web page. Download the file itself, not the page that shows it.",
    rb"PK\x03\x04.*data\.pkl|\x80[\x02-\x05]": f"a PyTorch checkpoint. {_FROM_PYTORCH}",
    rb"[pf]trt": _ENGINE,
    rb'....\x00{4}\{"': f"a safetensors file, which holds weights but no graph. {_FROM_PYTORCH}",
    rb"....TFL3": f"a TensorFlow Lite model. {_FROM_TENSORFLOW}",
    rb"\x89HDF": f"a Keras model. {_FROM_TENSORFLOW}",
}
_BY_SUFFIX = {
    **dict.fromkeys((".pt", ".pth", ".ckpt"), f"a PyTorch checkpoint. {_FROM_PYTORCH}"),
    **dict.fromkeys((".engine", ".plan", ".trt"), _ENGINE),
    **dict.fromkeys((".pb", ".keras"), f"a TensorFlow model. {_FROM_TENSORFLOW}"),
    ".zip": "an archive. Unpack it.",
}


def describe(path: Path) -> str:
    """For a file that ONNX can't read: what it is, then the remedy."""
    with path.open("rb") as file:
        start = file.read(512)
    for pattern, kind in _BY_CONTENT.items():
        if re.match(pattern, start, re.DOTALL):
            return kind
    unknown = "cut short, damaged, or of another kind. Download or export it again."
    return _BY_SUFFIX.get(path.suffix.lower(), unknown)
