"""All that can be checked of a GPU repository without a GPU."""

import ctypes
import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from google.protobuf import json_format

from closeup.accuracy.check.tallies import ON_A_GPU
from closeup_cli.main import run
from closeup_runtime.engines import configured, dali
from closeup_runtime.engines.onnx_runtime import OnnxRuntimeSession
from closeup_server import local
from closeup_server.build import dali_graph, served_graphs
from closeup_server.embedded import gpus
from closeup_server.errors import StartError
from closeup_server.files import folders
from closeup_server.graphs import fp16, resnet
from closeup_server.networks import catalogue
from closeup_server.networks.downloads import fetch
from closeup_server.plan.execution import Execution
from support import cascades, cuda_kernels, native_rules, networks, photos
from support.checks import assert_same, at_once

TENSORRT = 'precision = "fp16"\naccelerator = "tensorrt"\n'


def build(config_file, *flags):
    out = config_file.with_name("gpu")
    return run(["build", "--config", str(config_file), "--device=gpu", f"--out={out}", *flags])


def with_detector_keys(config_file, keys):
    config_file.write_text(config_file.read_text().replace("family", f"{keys}family"))
    return config_file


@pytest.fixture(scope="module")
def tensorrt(tmp_path_factory):
    config_file = cascades.write_config(tmp_path_factory.mktemp("trt"), classifier_keys=TENSORRT)
    text = config_file.read_text().replace('"green.onnx"', '"green.onnx"\nresize = "pad"')
    config_file.write_text(text.replace('"red.onnx"', '"red.onnx"\nresize = "center_crop"'))
    assert build(with_detector_keys(config_file, TENSORRT), "--gpus=2,0", "--engine-cache=/e") == 0
    return config_file.with_name("gpu")


def test_every_kind_of_build_obeys_the_native_rules(tensorrt, tmp_path):
    native_rules.check(tensorrt)
    for number, keys in enumerate(['padding = "least"\n', ""]):
        (folder := tmp_path / str(number)).mkdir()
        config_file = with_detector_keys(cascades.write_config(folder), keys)
        config_file.write_text(config_file.read_text() + "[limits]\nobjects = 7")
        native_rules.check(cascades.build(config_file))
    assert build(config_file) == 0
    native_rules.check(config_file.with_name("gpu"))


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("closeup_find", "[301, 6]", "[300, 6]"),
        ("closeup_to_host", "KIND_CPU", "KIND_GPU"),
        ("closeup_detector_network", "trt_engine_cache_enable", "trt_op_types_to_exclude"),
        ("closeup_crop_red", "allow_ragged_batch: true", ""),
        ("closeup_detector", "kind: KIND_GPU", ""),
        ("closeup_crop_red", '"TENSOR"\n  }', '"CROPS"\n  }'),
    ],
)
def test_those_rules_catch_a_planted_fault(tensorrt, tmp_path, file, old, new):
    config = shutil.copytree(tensorrt, tmp_path / "copy") / file / "config.pbtxt"
    config.write_text(config.read_text().replace(old, new))
    with pytest.raises(AssertionError):
        native_rules.check(tmp_path / "copy")


def test_tensorrt_gets_the_network_and_cuda_the_boxes(tensorrt):
    configs = native_rules.configs_in(tensorrt)
    accelerated = {
        name: each.optimization.execution_accelerators.gpu_execution_accelerator
        for name, each in configs.items()
    }
    assert {name for name, each in accelerated.items() if each} == {
        *("closeup_detector_network", "closeup_network_green", "closeup_network_red")
    }
    options = accelerated["closeup_detector_network"][0].parameters
    assert options["trt_engine_cache_path"].startswith("/e/closeup_detector_network-")
    assert (options["precision_mode"], options["trt_profile_min_shapes"]) == (
        "FP16",
        "TENSOR:1x3x640x640",
    )
    assert configs["closeup_preprocess"].instance_group[0].gpus == [0, 2]
    assert {x.batch_size for x in configs["closeup_detector"].model_warmup} == {1, 2, 4, 8, 16}

    config = json_format.MessageToDict(
        configs["closeup_detector_network"], preserving_proto_field_name=True
    )
    embedded = configured.providers(config, gpu=2)
    assert list(embedded) == ["tensorrt", "cuda"]
    assert (embedded["tensorrt"]["trt_fp16_enable"], embedded["cuda"]["device_id"]) == ("True", "2")


def test_tensorrt_gets_a_graph_that_is_fp16_itself(tensorrt):
    """TensorRT 11 has no flag for it, and refuses a node whose inputs differ in type."""
    model = onnx.load(tensorrt / "closeup_detector_network/1/model.onnx")
    kinds = {each.name: each.data_type for each in model.graph.initializer}
    layers = [node for node in model.graph.node if node.op_type == "MatMul"]
    assert {kinds[each.input[1]] for each in layers} == {onnx.TensorProto.FLOAT16}
    onnx.checker.check_model(model, full_check=True)


def test_the_detector_in_two_parts_equals_the_whole(tmp_path):
    plan = cascades.plan_of(cascades.write_config(tmp_path)).detector
    (whole,) = served_graphs.detector(replace(plan, execution=Execution("fp16")), False, 300)
    first, last = served_graphs.detector(
        replace(plan, execution=Execution("fp16", "tensorrt")), False, 300
    )
    tensor = np.random.default_rng(0).uniform(0, 255, (2, 3, 640, 640)).astype("f")
    expected = outputs(whole.model, tensor)
    for ours, theirs in zip(
        outputs(last.model, *outputs(first.model, tensor)), expected, strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)
    assert expected[0][:, 0, 4].all()


def test_the_pipelines_serialise_as_the_native_backend_does_it(tensorrt, tmp_path):
    copy = shutil.copytree(tensorrt, tmp_path / "copy")
    definitions = sorted(copy.glob("*/1/dali.py"))
    subprocess.run([sys.executable, "-c", native_rules.SERIALISE, *definitions], check=True)
    *crops, preprocess = (each.with_suffix(".py.graph").read_bytes() for each in definitions)
    for graph in (*crops, preprocess):
        dali_graph.check(graph)
    # A protobuf string comes after its length.
    assert [b"\x03gpu" in each for each in crops] + [b"\x05mixed" in preprocess] == [True] * 3


def test_a_stage_takes_its_frame_on_the_gpu(tensorrt):
    for name in ("green", "red"):
        graph = dali.serialize(tensorrt / f"closeup_crop_{name}/1/dali.py")
        assert dali_graph.devices(graph)["FRAME"] == "gpu"
        assert b"WarpAffine" in graph


def test_the_way_of_a_gpu_build_runs_on_the_cpu(tmp_path, paint):
    """Its ensembles and its front door, which here takes every frame for one on a GPU."""
    config_file = cascades.write_config(tmp_path)
    assert build(config_file) == 0
    repository = config_file.with_name("gpu")
    edits = {
        "*/config.pbtxt": ("KIND_GPU", "KIND_CPU"),
        "*/1/settings.json": ('"gpu"', '"cpu"'),
        "*/1/closeup_runtime/triton.py": ("tensor.is_cpu()", 'tensor.name() != "FRAME"'),
        "*/1/closeup_runtime/frame_store.py": ("CLOSEUP_FRAME_STORE", "UNUSED"),
    }
    for pattern, (old, new) in edits.items():
        paths = [each for each in repository.glob(pattern) if old in each.read_text()]
        assert paths, pattern
        for path in paths:
            path.write_text(path.read_text().replace(old, new))

    files = [photos.crowd(70)[0], photos.painted((640, 480), red=(9, 9, 99, 99))]
    with cascades.serve(repository) as served:
        for file, result in zip(files, at_once(served.predict, files), strict=True):
            assert_same(result, paint.predict(file))
        assert served.counts("to_host")[0] >= 2


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("return frame,", "return frame.cpu(),"),
        ("padded(scaled(frame,", "padded(scaled(fn.copy(frame.cpu()).gpu(),"),
        ("fn.cast(placement[1],", "fn.cast(frame.shape()[:2],"),
        ("output_size=placement[2]", "output_size=fn.copy(placement[2].gpu()).cpu()"),
    ],
    ids=["an output", "an input", "a shape", "a named argument"],
)
def test_a_planted_way_back_to_the_cpu_is_caught(tensorrt, tmp_path, old, new):
    definition = shutil.copytree(tensorrt / "closeup_preprocess/1", tmp_path / "1") / "dali.py"
    definition.write_text(definition.read_text().replace(old, new))
    with pytest.raises(ValueError, match="takes GPU data to the CPU"):
        dali_graph.check(dali.serialize(definition))


def test_a_gpu_build_runs_that_check(tmp_path, monkeypatch, caplog):
    pipelines = shutil.copytree(folders.DALI_PIPELINES, tmp_path / "pipelines")
    crop = pipelines / "crop.py"
    crop.write_text(crop.read_text().replace("return tensor", "return tensor.cpu()"))
    monkeypatch.setattr(folders, "DALI_PIPELINES", pipelines)
    assert build(cascades.write_config(tmp_path)) == 1
    assert "In crop.py, an output takes GPU data" in caplog.text


def outputs(model, tensor):
    """Rounds after each FP16 node, as a GPU does. ONNX Runtime's CPU would stay in FP32."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    nodes = []
    for node in list(model.graph.node):
        halves = [name for name in node.output if name.endswith("/fp16")]
        node.output[:] = [f"{name}/raw" if name in halves else name for name in node.output]
        nodes += [node, *(onnx.helper.make_node("Identity", [f"{x}/raw"], [x]) for x in halves)]
    model.graph.CopyFrom(
        onnx.helper.make_graph(
            nodes, "", model.graph.input, model.graph.output, model.graph.initializer
        )
    )
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return session.run(None, {model.graph.input[0].name: tensor})


def batch_of(data, side, count):
    paths = [data / "dog.jpg", *sorted((data / "imagenet").glob("*.jpg"))[:: 106 // count]]
    bgr = np.array([cv2.resize(cv2.imread(str(path)), (side, side)) for path in paths])
    return bgr.transpose(0, 3, 1, 2).astype("f")


def test_yolox_in_fp16_finds_the_same_objects_and_decodes_in_fp32(data, yolox_file):
    plan = local.local_plan(None).detector
    (exact,), (half,) = (
        served_graphs.detector(replace(plan, execution=Execution(x)), False, 300)
        for x in ("fp32", "fp16")
    )
    tensor = batch_of(data, 416, 7)
    (boxes, scores, class_ids), (half_boxes, half_scores, half_ids) = (
        (rows[..., :4], rows[..., 4], rows[..., 5])
        for (rows,) in (outputs(each.model, tensor) for each in (exact, half))
    )

    sure = scores > 0.4
    assert sure.sum() >= 8
    np.testing.assert_array_equal(half_ids[sure], class_ids[sure])
    assert 1e-4 < abs(half_scores - scores)[sure].max() < 0.01 <= ON_A_GPU.score / 2
    assert abs(half_boxes - boxes)[sure].max() < 1.5
    in_fp16 = {node.op_type for node in half.model.graph.node if "/fp16" in node.output[0]}
    assert "Conv" in in_fp16
    assert not in_fp16 & {"Exp", "TopK", "NonMaxSuppression", "Transpose"}
    assert cuda_kernels.host_steps(half.model) == {"NonMaxSuppression"}


def test_resnet_in_fp16_gives_the_same_scores(data):
    network = resnet.build(fetch(catalogue.CLASSIFIERS["resnet18"].weights))
    half = fp16.convert(network).model
    tensor = (batch_of(data, 224, 7)[:, ::-1] / 255 - 0.45) / 0.225
    exact, rounded = (np.exp(outputs(each, tensor)[0]) for each in (network.model, half))
    difference = abs(exact / exact.sum(1, keepdims=True) - rounded / rounded.sum(1, keepdims=True))
    # TF32 has the digits of FP16, but rounds in fewer places.
    assert 1e-5 < difference.max() < 0.005 <= ON_A_GPU.value / 2
    assert half.ByteSize() < 0.51 * network.model.ByteSize()
    assert cuda_kernels.host_steps(half) == set()


@pytest.mark.parametrize("family", ["yolov5", "yolov8", "yolo26"])
def test_what_we_add_to_any_detector_has_cuda_kernels(tmp_path, family):
    config_file = with_detector_keys(cascades.write_config(tmp_path, "yolov8"), TENSORRT)
    networks.paint_detector(tmp_path / "detector.onnx", family, size_hw=(128, 128))
    config_file.write_text(config_file.read_text().replace('"yolov8"', f'"{family}"'))
    _, ours = served_graphs.detector(cascades.plan_of(config_file).detector, False, 3000)
    assert cuda_kernels.host_steps(ours.model) <= {"NonMaxSuppression"}


@pytest.mark.parametrize(
    ("verb", "keys", "message"),
    [
        ("serve", 'precision = "fp16"', "is for a GPU. Remove it, or pass --device gpu"),
        ("serve", 'accelerator = "openvin"', "not installed; did you mean 'openvino'"),
        ("build", 'accelerator = "CUDAExecutionProvider"', "are for `closeup serve`"),
    ],
)
def test_a_setting_for_another_server(tmp_path, caplog, verb, keys, message):
    config_file = cascades.write_config(tmp_path, classifier_keys=keys)
    ports = [f"--{name}-port=0" for name in ("http", "grpc", "metrics")]
    flags = ports if verb == "serve" else [f"--out={tmp_path / 'out'}"]
    assert run([verb, f"--config={config_file}", *flags]) == 1
    assert message in caplog.text


@pytest.mark.skipif(gpus.seem_present(), reason="needs a machine without a GPU")
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_unusable_device_or_provider_is_never_a_run_on_the_cpu(tensorrt, caplog):
    assert run(["predict", __file__, "--device=gpu"]) == 1
    assert "Leave out --device gpu" in caplog.text
    model = tensorrt / "closeup_network_red/1/model.onnx"
    with pytest.raises(RuntimeError, match="CUDAExecutionProvider can't start"):
        OnnxRuntimeSession(model, 1, {"cuda": {}})
    assert list(OnnxRuntimeSession(model, 1, {"cpu": {}}).outputs) == ["OUTPUT"]


@pytest.mark.parametrize(
    ("version", "wanted", "message"),
    [
        (12_080, (), "is for CUDA 12"),
        (13_000, (2,), "no GPU 2: they are 0 to 1"),
        (13_000, (1,), ""),
    ],
)
def test_what_the_driver_says(monkeypatch, version, wanted, message):
    def giving(value):
        return lambda pointer: setattr(pointer.contents, "value", value)

    driver = SimpleNamespace(
        cuInit=lambda _: 0,
        cuDeviceGetCount=giving(2),
        cuDriverGetVersion=giving(version),
        cuDeviceGetName=lambda buffer, _, index: setattr(buffer, "value", b"card %d" % index),
    )
    monkeypatch.setattr(ctypes, "CDLL", lambda _: driver)
    if message:
        with pytest.raises(StartError, match=message):
            gpus.claim(wanted)
    else:
        assert gpus.claim(wanted) == {1: "card 1"}
