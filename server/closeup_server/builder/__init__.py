"""From a configuration to a Triton model repository.

plan.py finds the files and settles every setting, networks.py makes the ONNX graphs, configs.py
patches the committed configs, repository.py writes the folders, and store.py puts them in place.
"""
