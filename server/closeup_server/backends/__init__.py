"""Python-based stand-ins for Triton's `dali` and `onnxruntime` backends, which its wheel lacks.

Each file is loaded by itself as a backend's model.py. They run the real libraries, on the CPU,
and refuse what the native backends refuse, so that a repository that works here loads there.
"""
