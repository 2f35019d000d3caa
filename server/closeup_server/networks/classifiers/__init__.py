"""Where classifiers come from: the catalogue, timm, or the user's own ONNX file."""
