"""Runs Triton, restarts it when a model's process dies or hangs, and drains it before a stop.

Triton does none of this by itself. Only the standard library is used, to keep the process small.
"""
