"""The jobs that need an extra import without it, and ask for it when they are called."""

import subprocess
import sys

PROGRAM = """
import sys
sys.modules.update(dict.fromkeys(
    "pydantic onnx onnxruntime matplotlib pycocotools tomlkit yaml pooch rattler".split()
))
from closeup import CloseupError, accuracy, configuration, repository, throughput, tuning
for job in (
    lambda: accuracy.check_cascade("a"),
    lambda: accuracy.evaluate_detector("a", coco="b"),
    lambda: accuracy.evaluate_classifier("a"),
    lambda: configuration.write_config("a"),
    lambda: repository.build_repository("a"),
    lambda: tuning.tune_cascade("a", "b"),
    lambda: throughput.measure_throughput("a", out="b"),
):
    try:
        job()
    except CloseupError as error:
        print(str(error).split()[3])
"""


def test_each_job_names_its_extra(tmp_path):
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True, cwd=tmp_path)
    assert printed.split() == ["[server]"] * 6 + ["[bench]"]
