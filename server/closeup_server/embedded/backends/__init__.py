"""Python-based stand-ins for Triton's `dali` and `onnxruntime` backends, which its wheel lacks.

Each *_backend.py is copied in as a backend's model.py. They run the real libraries, and enforce
the rules that the native backends' source sets, so that a breach shows up here first. On a GPU,
where they are untested, tensors pass through the host between two models.
"""
