"""Other people's ONNX files: read, checked, and adapted to one form. No step relies on node names.

export.py reads a file, and adapt.py turns it into a Network.
"""
