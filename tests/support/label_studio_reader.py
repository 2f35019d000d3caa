"""Does to a data set what Label Studio does: python label_studio_reader.py FOLDER EXPORT_FORMAT

It validates the configuration and the tasks, accepts each prediction, and exports into FOLDER.
It runs in an environment of its own, since Label Studio's SDK needs NumPy 2.
"""

import json
import os
import sys
from pathlib import Path

folder, export_format = Path(sys.argv[1]).resolve(), sys.argv[2]
os.environ["LOCAL_FILES_DOCUMENT_ROOT"] = str(folder)

from label_studio_sdk.converter import Converter  # noqa: E402
from label_studio_sdk.label_interface import LabelInterface  # noqa: E402

config = (folder / "label_config.xml").read_text()
interface = LabelInterface(config)
interface.validate()
tasks = json.loads((folder / "tasks.json").read_text())
for number, task in enumerate(tasks):
    assert interface.validate_task({"data": task["data"]})
    assert (folder / task["data"]["image"].removeprefix("/data/local-files/?d=")).is_file()
    (prediction,) = task.pop("predictions")
    assert not (errors := interface.validate_prediction(prediction, return_errors=True)), errors
    task |= {"id": number, "annotations": [{"id": number, "result": prediction["result"]}]}
(accepted := folder / "accepted.json").write_text(json.dumps(tasks))
Converter(config, str(folder)).convert(str(accepted), str(folder), export_format, is_dir=False)
