"""What runs inside Triton's Python models. Not public.

The builder copies this package into each repository, so it may import NumPy and Pillow only.
"""
