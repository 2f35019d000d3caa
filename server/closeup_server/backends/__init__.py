"""Python-based stand-ins for Triton's `dali` and `onnxruntime` backends, which its wheel lacks.

Each *_backend.py is copied in as a backend's model.py. They run the real libraries, on the CPU,
and enforce the rules that the native backends' source sets, so that a breach shows up here first.
"""
