"""From a configuration to a Triton model repository.

plan.py finds the files and settles every setting, through detector_plan.py and classifier_plan.py.
networks.py makes the ONNX graphs, and calibration.py and tuning.py make a classifier faster.
configs.py and pipelines.py adapt the committed sources, repository.py writes the folders, and
store.py puts them in place.
"""
