"""From a plan to a Triton model repository.

served_graphs.py makes the ONNX graphs, and calibration.py makes a classifier's INT8 form.
configs.py and pipelines.py adapt the committed sources, repository.py writes the folders, and
store.py puts them in place.
"""
