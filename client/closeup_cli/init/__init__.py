"""`closeup init`: a commented closeup.toml, from what the ONNX files say of themselves."""
