"""From a plan to a Triton model repository.

served_graphs.py makes the ONNX graphs, and forms.py and calibration.py make a classifier faster.
configs.py and pipelines.py adapt the committed sources, repository.py writes the folders, and
store.py puts them in place.
"""
