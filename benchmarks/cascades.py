"""Closeup, built from the lines of closeup.toml that a user would write."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.peers.plain import Found
from closeup import Client
from closeup_server import config, cpu
from closeup_server.builder import plan, store
from closeup_server.builder.plan import Plan
from closeup_server.cores import usable_cores
from closeup_server.embedded.server import EmbeddedServer
from closeup_server.sizing import size_for

FP32 = '[classifiers.imagenet]\nmodel = "resnet18"\n'


def settings(calibration: Path) -> dict[str, str]:
    """Each precision and runtime that this CPU can serve."""
    int8 = f'{FP32}precision = "int8"\ncalibration = {json.dumps(str(calibration.resolve()))}\n'
    openvino = 'accelerator = "openvino"\n'
    texts = {"FP32": FP32, "INT8": int8, "OpenVINO INT8": int8 + openvino}
    if cpu.features().bf16:
        texts["OpenVINO BF16"] = f'{FP32}precision = "bf16"\n{openvino}'
    return texts


def plan_of(text: str, folder: Path) -> Plan:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "closeup.toml").write_text(text)
    return plan.make(config.load(folder / "closeup.toml"), folder, "cpu", allow_fallback=False)


def build(cascade: Plan, folder: Path) -> Path:
    store.build(cascade, size_for("cpu", usable_cores()), folder / "repository")
    return folder / "repository"


def classifier_file(repository: Path) -> Path:
    return repository / "closeup_classifier_imagenet/1/model.onnx"


@dataclass(frozen=True)
class Running:
    client: Client
    processes: list[psutil.Process]

    def predict(self, file: bytes) -> list[Found]:
        return [
            Found(list(each.box), each.class_id, each.classifications["imagenet"][0].class_id)
            for each in self.client.predict(file).objects
        ]


@contextmanager
def serving(repository: Path) -> Iterator[Running]:
    others = set(psutil.Process().children(recursive=True))
    with (
        EmbeddedServer(repository, "closeup") as server,
        Client(server.grpc_url, timeout=600) as client,
    ):
        yield Running(client, list(set(psutil.Process().children(recursive=True)) - others))
