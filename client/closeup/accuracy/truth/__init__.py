"""Reads the ground truth: COCO's JSON, YOLO's text files and folders of crops."""
