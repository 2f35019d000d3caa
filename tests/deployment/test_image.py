"""As much of the image as runs without Docker, in the environment that the Dockerfile leaves.

Its Python has NumPy 2, under which the only Triton at hand corrupts tensors. So that Triton gets
NumPy 1, and what would meet NumPy 2 in the container is run under it separately: the supervisor,
the pipelines' definitions and the public models. NVIDIA's native backends don't use NumPy.
"""

import io
import json
import pickle
import shutil
import signal
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest
import tritonclient.grpc
from PIL import Image as Picture

from closeup import Client
from closeup_cli.main import run
from closeup_server.embedded import launch
from closeup_server.embedded.ports import Ports, claim
from support import cascades, door_host, native_rules, networks, photos
from support.checks import until
from support.image import DOCKERFILE, NVIDIA_S_VARIABLES, Image, instructions, variables

PHOTO = photos.painted((320, 240), red=(8, 8, 108, 88), blue=(160, 96, 300, 200))
CASCADE = f"""
    [detector]
    model = "detector.onnx"
    family = "yolox"
    labels = {json.dumps(networks.PAINT_LABELS)}
    [classifiers.level]
    model = "level.onnx"
    labels = {json.dumps([f"level {n}" for n in range(256)])}
    mean = 0.5
    std = 0.25
    interpolation = "linear"
    resize = "pad"
    margin = 0.1
    min_size = 20
    top_k = 3
    [classifiers.vector]
    model = "level.onnx"
    output = "features"
    mean = 0.5
    std = 0.25
    interpolation = "bicubic"
    resize = "center_crop"
    region = [0, 0, 1, 0.6]
    classes = ["red"]
"""


@pytest.fixture(scope="module")
def config_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    networks.paint_detector(folder / "detector.onnx", "yolox", size_hw=(128, 128))
    networks.level_classifier(folder / "level.onnx", channel=0)
    (folder / "closeup.toml").write_text(CASCADE)
    return folder / "closeup.toml"


@pytest.fixture(scope="module")
def image(config_file, tmp_path_factory):
    image = Image(tmp_path_factory.mktemp("image"), cascades.build(config_file))
    assert image.run("python3", "-c", "import numpy; print(numpy.__version__)").stdout[0] == "2"
    assert image.run("python3", "-c", "import closeup_server").returncode
    return image


def is_healthy(image):
    return not image.run(*instructions("HEALTHCHECK")[0]).returncode


@contextmanager
def container(image):
    """As `docker run`, on free ports of the loopback. Gives the address for gRPC."""
    ports = claim(Ports())
    flags = [f"--{name}-address=127.0.0.1" for name in ports._fields]
    flags += [f"--{name}-port={port}" for name, port in ports._asdict().items()]
    command = image.command([*instructions("ENTRYPOINT")[0], *instructions("CMD")[0], *flags])
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **image.options()) as process:
        try:
            assert process.stdout.readline() == "closeup: ready\n"
            yield f"127.0.0.1:{ports.grpc}"
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0


@pytest.fixture(scope="module")
def address(image):
    assert not is_healthy(image)
    with container(image) as address:
        yield address
    assert not is_healthy(image)


def test_the_dockerfile_keeps_nvidia_s_variables():
    ours = variables()
    for name, theirs in NVIDIA_S_VARIABLES.items():
        assert f":{theirs}:" in f":{ours[name]}:" if name.endswith("PATH") else ours[name] == theirs


def test_the_image_has_the_embedded_server_s_settings(monkeypatch):
    monkeypatch.setattr("os.environ", {})
    embedded, ours = launch.environment("gpu"), variables()
    differing = {x for x in embedded if not x.endswith("PATH") and ours.get(x) != embedded[x]}
    assert differing == {
        # The native backends' threads share one process, and would all wait for that arena.
        "MALLOC_ARENA_MAX",
        # Only our backend frees DALI's buffers after a huge photo. The native one would keep them.
        "DALI_HOST_BUFFER_SHRINK_THRESHOLD",
    }


def test_an_image_without_dali_fails_while_it_is_built(image):
    (check,) = (each for each in instructions("RUN") if "-c" in each)
    passed = image.run(*check)
    assert passed.returncode == 0, passed.stderr
    replacing = DOCKERFILE.replace(":${PYTHONPATH}", "")
    assert "No module named 'nvidia'" in image.run(*check, dockerfile=replacing).stderr


def test_the_entry_point_serves_and_the_health_check_passes(image, address):
    until(lambda: is_healthy(image))
    with Client(address) as client:
        assert sorted(client.predict(PHOTO).labels) == ["blue", "red"]


def test_the_pipelines_are_the_same_under_numpy_2(image, config_file, tmp_path):
    shutil.copytree(config_file.with_name("repository"), tmp_path / "cpu")
    assert run(["build", f"--config={config_file}", "--device=gpu", f"--out={tmp_path}/gpu"]) == 0
    definitions = sorted(tmp_path.glob("*/*/1/dali.py"))
    assert len(definitions) >= 6

    def graphs(numpy):
        ended = image.run("python3", "-c", native_rules.SERIALISE, *definitions, numpy=numpy)
        assert ended.returncode == 0, ended.stderr
        return [each.with_suffix(".py.graph").read_bytes() for each in definitions]

    assert graphs(numpy=2) == graphs(numpy=1)


def saved(pixels, kind):
    file = io.BytesIO()
    Picture.fromarray(pixels).save(file, kind)
    return file.getvalue()


def test_the_public_models_answer_the_same_under_numpy_2(image, address, tmp_path):
    rgb = np.asarray(Picture.open(io.BytesIO(PHOTO)))
    uploads = [
        *((PHOTO, x) for x in ({}, {"max_objects": 1}, {"min_score": "0.999"})),
        (PHOTO, {"boxes": "[[8, 8, 108.5, 88], [-5, 0, 9, 9], [300, 200, 900, 900]]"}),
        (photos.crowd(40)[0], {}),
        # Pillow and NumPy decode these.
        (saved(rgb, "GIF"), {}),
        *(
            (saved(levels, "TIFF"), {"boxes": "[[0, 0, 100, 80]]"})
            for levels in (rgb[..., 0].astype(np.uint16) * 16, rgb[..., 0].astype(np.float32) / 255)
        ),
        (photos.cut_short(), {}),
    ]
    requests = [("closeup", {"IMAGE": np.array([[x]], object)}, given) for x, given in uploads]
    crops = [rgb[:90, :50], rgb[100:130, 100:]]
    inputs = {
        "PIXELS": np.concatenate([each.ravel() for each in crops])[np.newaxis],
        "SIZES": np.array([[each.shape[:2] for each in crops]], np.int32),
    }
    requests += [("closeup_crops", inputs, {"classifier": x}) for x in ("level", "vector")]
    (tmp_path / "requests").write_bytes(pickle.dumps(requests))

    def under_numpy_1(triton, request):
        try:
            text = door_host.ask(triton, *request)["RESULT"].item()
        except tritonclient.grpc.InferenceServerException as error:
            return error.message()
        return json.loads(text, parse_float=lambda x: pytest.approx(float(x), abs=2e-4))

    with tritonclient.grpc.InferenceServerClient(address) as triton:
        expected = [under_numpy_1(triton, each) for each in requests]
    (refusal,) = (each for each in expected if isinstance(each, str))
    assert refusal.startswith("image_truncated")

    host = ["python3", "-P", "-W", "error::RuntimeWarning", door_host.__file__]
    ended = image.run(*host, "/models", address, tmp_path / "requests")
    assert (ended.returncode, ended.stderr) == (0, "")
    assert list(map(json.loads, ended.stdout.splitlines())) == expected
